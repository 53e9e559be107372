//! cProfile, yappi, Callgrind and Xdebug, against their own readers.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use regex::Regex;
use serde_json::json;

use crate::harness::{Database, Server, assert_has, path, tool};
use crate::programs::isolated;

fn output(command: &mut Command, folder: &Path) -> String {
    let output = command.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn upload(server: &Server, file: &Path, format: &str) -> String {
    let session = server.upload(std::fs::read(file).unwrap());
    assert_has(&server.get(&session), json!({"format": format, "state": "complete", "diagnostics": []}));
    session
}

#[test]
fn cprofile_and_yappi_agree_with_their_own_readers() {
    type Row = (String, u32, String, i64, f64, f64);
    let folder = tempfile::tempdir().unwrap();
    let mut python = isolated(tool(&["python", "yappi"]).join("bin/python"));
    let printed = output(python.arg(path("tests/outside/call_graphs/profiled.py")), folder.path());
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    for (file, rows) in serde_json::from_str::<BTreeMap<String, Vec<Row>>>(&printed).unwrap() {
        let session = upload(&server, &folder.path().join(&file), "pstats");
        let [times, calls] =
            ["time", "calls"].map(|it| server.items(&format!("{session}/lines?metric={it}&limit=10000")));
        assert!(rows.len() > 50);
        // Built-in functions have no line.
        for (source, line, name, count, own, total) in rows.into_iter().filter(|row| row.1 > 0) {
            let is_it =
                |item: &&serde_json::Value| item["file"] == source && item["line"] == line && item["function"] == name;
            let [own, total] = [own, total].map(|seconds| (seconds * 1e9).round() as i64);
            assert_has(times.iter().find(is_it).unwrap(), json!({"self": own, "total": total}));
            assert_has(calls.iter().find(is_it).unwrap(), json!({"self": count}));
        }
    }
}

/// The cost of each function by its name, which several may share.
type Costs = Vec<(String, i64)>;

/// The own costs and the totals in the session's default metric.
fn read_with_tracedock(folder: &Path) -> [Costs; 2] {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = upload(&server, &folder.join("profile.out"), "callgrind");
    let items = server.items(&format!("{session}/top?limit=10000"));
    ["self", "total"].map(|key| {
        items.iter().map(|item| (item["name"].as_str().unwrap().to_owned(), item[key].as_i64().unwrap())).collect()
    })
}

/// What `callgrind_annotate` lists with `view`. Where that has calls below a function, they are added to it.
fn read_with_annotate(folder: &Path, event: &str, view: &str) -> Costs {
    let flags = ["--threshold=100", "--auto=no", "--show-percs=no", &format!("--show={event}"), view, "profile.out"];
    let table = output(isolated("callgrind_annotate").args(flags), folder);
    let row = Regex::new(r"(?m)^ *([\d,]+) +([*>]?) *(?:php:internal|[^: ]*):(.*?)(?: \[.*\])?$").unwrap();
    let mut costs = Costs::new();
    for (_, [cost, mark, name]) in row.captures_iter(&table).map(|row| row.extract()) {
        if mark != ">" {
            costs.push((name.to_owned(), 0));
        }
        costs.last_mut().unwrap().1 += cost.replace(',', "").parse::<i64>().unwrap();
    }
    costs
}

/// Compares the own cost of every function, and the largest total that each of `outer_functions` has.
fn assert_same_costs(ours: [Costs; 2], theirs: [Costs; 2], outer_functions: &[&str]) {
    let by_name = |rows: Costs, join: fn(i64, i64) -> i64| {
        let mut costs = BTreeMap::new();
        for (name, cost) in rows.into_iter().filter(|(_, cost)| *cost > 0) {
            costs.entry(name).and_modify(|known| *known = join(*known, cost)).or_insert(cost);
        }
        costs
    };
    let [(our_own, our_totals), (their_own, their_totals)] =
        [ours, theirs].map(|[own, totals]| (by_name(own, i64::saturating_add), by_name(totals, i64::max)));
    assert_eq!(our_own, their_own);
    for &name in outer_functions {
        assert_eq!(our_totals[name], their_totals[name], "{name}");
    }
}

#[test]
fn callgrind_agrees_with_callgrind_annotate() {
    tool(&["apt", "valgrind"]);
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--tool=callgrind", "--callgrind-out-file=profile.out", "--dump-instr=yes", "--collect-jumps=yes"];
    output(isolated("valgrind").args(flags).arg("sort").arg(path("README.md")), folder.path());
    let theirs = ["--inclusive=no", "--inclusive=yes"].map(|view| read_with_annotate(folder.path(), "Ir", view));
    assert_same_costs(read_with_tracedock(folder.path()), theirs, &["(below main)", "exit"]);
}

#[test]
fn xdebug_agrees_with_callgrind_annotate() {
    tool(&["apt", "php-cli", "php-xdebug", "valgrind"]);
    let folder = tempfile::tempdir().unwrap();
    let settings = ["mode=profile", "output_dir=.", "profiler_output_name=profile.out", "use_compression=0"];
    let settings = settings.map(|setting| format!("-dxdebug.{setting}"));
    output(isolated("php").args(settings).arg(path("tests/outside/call_graphs/sorted.php")), folder.path());
    // Xdebug rounds each figure by itself. So the calls to a function can differ from its own cost with that of its calls,
    // and its total is the larger.
    let theirs = [&["--inclusive=no"][..], &["--inclusive=yes", "--tree=calling"]].map(|views| {
        let costs = views.iter().flat_map(|view| read_with_annotate(folder.path(), "Time_(10ns)", view));
        costs.map(|(name, tens_of_ns)| (name, 10 * tens_of_ns)).collect()
    });
    assert_same_costs(read_with_tracedock(folder.path()), theirs, &["{main}", "build", "php::usort", "php::array_map"]);
}
