//! Debian's OpenJDK records a program, and its own reader says what the recording holds.

use std::collections::{BTreeMap, HashSet};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Api, Database, Server, assert_has, column, path, tool, wait_for};
use crate::programs::{Background, isolated};

const SECRET: &str = "swordfish";
const TLAB_EVENTS: &str = "jdk.ObjectAllocationInNewTLAB#enabled=true,jdk.ObjectAllocationOutsideTLAB#enabled=true";

fn java() -> Command {
    tool(&["apt", "default-jdk-headless"]);
    let mut java = isolated("java");
    java.args(["-XX:+UseG1GC", "-Xlog:jfr+startup=off", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]);
    java
}

/// The workload, with a secret in its environment, its properties and its arguments.
fn workload(folder: &Path, recording: &str, length_ms: u32) -> Command {
    let mut java = java();
    let mut javac = isolated("javac");
    assert!(javac.arg("-d").arg(folder).arg(path("tests/outside/java/Workload.java")).status().unwrap().success());
    java.current_dir(folder).env("API_KEY", SECRET).arg(format!("-Dpassword={SECRET}"));
    java.arg("-XX:FlightRecorderOptions:repository=repository");
    java.arg(format!("-XX:StartFlightRecording:settings=profile,{recording}"));
    java.args(["Workload", &length_ms.to_string(), SECRET]);
    java
}

/// For each metric, the sorted events: time, thread, line, stack and value.
type Events = BTreeMap<String, Vec<(i64, String, i64, String, i64)>>;

fn read_with_jdk(file: &Path) -> Events {
    let output = java().arg(path("tests/outside/java/Totals.java")).arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let mut events = Events::new();
    for row in String::from_utf8(output.stdout).unwrap().lines() {
        let [metric, value, time_ns, thread, line, stack] = row.split('\t').collect::<Vec<_>>()[..] else { panic!() };
        let number = |text: &str| text.parse().unwrap();
        let event = (number(time_ns), thread.to_owned(), number(line), stack.to_owned(), number(value));
        events.entry(metric.to_owned()).or_default().push(event);
    }
    events.values_mut().for_each(|events| events.sort());
    events
}

/// A thread's first sample weighs all that it had allocated. It loses its stack if that is over ten times any later one.
fn set_apart_earlier_allocations(events: &mut Events) {
    let mut threads = HashSet::new();
    let samples = events.get_mut("alloc_sampled").unwrap().iter_mut();
    let (first, later): (Vec<_>, Vec<_>) = samples.partition(|(_, thread, ..)| threads.insert(thread.clone()));
    let heaviest = later.iter().map(|(.., bytes)| *bytes).max().unwrap();
    for (.., line, stack, _) in first.into_iter().filter(|(.., bytes)| bytes / 10 > heaviest) {
        *line = 0;
        *stack = "[before the recording]".to_owned();
    }
}

fn sum(events: &Events, metric: &str) -> i64 {
    events[metric].iter().map(|(.., value)| value).sum()
}

/// Compares every sample. The JDK converts ticks through a float, so its nanoseconds may be one less or more.
fn assert_same_samples(api: &Api, session: &Value, metric: &str, expected: &Events, their_metric: &str) {
    let start_ns = session["started_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64;
    let rows = api.sql(&format!(
        "SELECT time_ns, track, line, stack, value FROM samples WHERE session_id = '{}' AND metric = '{metric}' \
         ORDER BY time_ns",
        session["id"].as_str().unwrap()
    ));
    let expected = &expected[their_metric];
    assert_eq!(rows.as_array().unwrap().len(), expected.len(), "{metric}");
    let mut unmatched = expected.clone();
    for row in rows.as_array().unwrap() {
        let number = |index: usize| row[index].as_i64().unwrap_or(0);
        let text = |index: usize| row[index].as_str().unwrap_or_default();
        let mut frames: Vec<String> = serde_json::from_str(text(3)).unwrap_or_default();
        frames.reverse();
        let own_stack = frames.join(";");
        let place = unmatched.iter().position(|(time_ns, thread, line, stack, value)| {
            let is_close = (start_ns + number(0) - time_ns).abs() < 1_000_000 && (number(4) - value).abs() <= 1;
            // The JDK's reader does not always find the stack of a wait that began in the previous chunk.
            let is_same_stack = (number(2), &own_stack) == (*line, stack) || (stack.is_empty() && metric == "delay");
            is_close && text(1) == thread && is_same_stack
        });
        unmatched.remove(place.unwrap_or_else(|| panic!("{metric}: {row} is not like {:?}", unmatched[0])));
    }
}

#[test]
fn every_sample_is_the_one_that_the_jdk_reads_and_no_secret_comes_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let recording = format!("filename=run.jfr,{TLAB_EVENTS}");
    assert!(workload(folder.path(), &recording, 1500).output().unwrap().status.success());
    let bytes = std::fs::read(folder.path().join("run.jfr")).unwrap();
    let expected = read_with_jdk(&folder.path().join("run.jfr"));
    assert!(expected.contains_key("alloc_sampled"), "the file has allocations that must not count twice");

    let database = Database::sqlite();
    let token = database.token("admin", "admin");
    let server = Server::start(&database, &[]);
    let api = server.with_token(&token);
    let address = api.upload(bytes.clone());
    let session = api.get(&address);
    assert_has(&session, json!({"format": "jfr", "state": "complete"}));
    assert!(!session["diagnostics"].to_string().contains("missing_frames"), "{session}");
    for metric in ["samples", "delay", "park_time", "sleep_time"] {
        assert_same_samples(&api, &session, metric, &expected, metric);
    }
    assert_same_samples(&api, &session, "alloc_space", &expected, "alloc_tlab");
    assert!(expected["samples"].iter().any(|(.., stack, _)| stack.starts_with("[truncated];Workload.descend;")));
    assert_eq!(api.items(&format!("{address}/top"))[0]["name"], "Workload.compute");
    assert!(!api.items(&format!("{address}/lines?file=Workload")).is_empty());

    let pauses = column(&api.items(&format!("{address}/spans")), "duration_ns");
    let pauses: Vec<_> = pauses.as_array().unwrap().iter().map(|pause| pause.as_i64().unwrap()).collect();
    assert_eq!(pauses.len(), expected["pause"].len());
    assert!((pauses.iter().sum::<i64>() - sum(&expected, "pause")).abs() <= pauses.len() as i64);

    assert!(String::from_utf8_lossy(&bytes).contains(SECRET));
    for part in ["", "/download?format=chrome-json", "/download?format=csv&table=samples"] {
        let reply = api.fetch(&format!("{address}{part}"));
        assert!(reply.status == 200 && !reply.text().contains(SECRET), "{part}");
    }
    let link = api.send("POST", &format!("{address}/shares"), "{}").expect(201);
    let guest = server.with_token(link["secret"].as_str().unwrap());
    guest.fetch(&format!("{address}/download?format=original")).expect_problem(403, "forbidden", "include_private");
}

#[test]
fn a_killed_jvm_leaves_what_it_had_flushed() {
    let folder = tempfile::tempdir().unwrap();
    let mut jvm = Background(workload(folder.path(), "disk=true", 600_000).stdout(Stdio::piped()).spawn().unwrap());
    let repository = BufReader::new(jvm.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let chunks = || {
        let files = folder.path().join(&repository).read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = files.collect();
        files.sort();
        files
    };
    // This byte of a chunk's header counts its flushes.
    let has_flushes = |chunk| std::fs::read(chunk).unwrap().get(64).is_some_and(|count| (3..255).contains(count));
    wait_for("two flushes of the second chunk", || chunks().get(1).cloned().is_some_and(has_flushes).then_some(()));
    drop(jvm);

    // The JDK's reader waits for a chunk to be finished. With the count cleared, it reads as far as the last flush.
    let killed: Vec<_> = chunks().iter().map(|chunk| std::fs::read(chunk).unwrap()).collect();
    let mut repaired = killed.clone();
    let flushed_bytes = u64::from_be_bytes(repaired[1][8..16].try_into().unwrap());
    repaired[1].truncate(flushed_bytes as usize);
    repaired[1][64] = 0;
    std::fs::write(folder.path().join("repaired.jfr"), repaired.concat()).unwrap();
    let mut expected = read_with_jdk(&folder.path().join("repaired.jfr"));
    set_apart_earlier_allocations(&mut expected);

    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let address = server.upload(killed.concat());
    assert_has(&server.get(&address), json!({"state": "partial", "end_reason": "truncated"}));
    let top = server.get(&format!("{address}/top"));
    assert_eq!(top["items"][0]["name"], "Workload.compute");
    assert!(top["total"].as_i64().unwrap() >= sum(&expected, "samples"));
    let repaired = server.get(&server.upload(repaired.concat()));
    assert_same_samples(&server, &repaired, "alloc_space", &expected, "alloc_sampled");
}
