//! Real profilers that write JSON. Our figures are compared with those of each one's own reader.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::commands::User;
use crate::harness::{Api, Database, Server, assert_has, path, tool};
use crate::programs::isolated;

/// A server, and a folder for the profilers to write to.
struct Bench {
    user: User,
    server: Server,
    _database: Database,
}

impl Bench {
    fn new() -> Self {
        let database = Database::sqlite();
        let server = Server::start(&database, &[]);
        Self { user: User::new(&server.url), server, _database: database }
    }

    /// Runs a program in the folder, and returns what it printed.
    #[track_caller]
    fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> String {
        let folder = self.user.path("");
        let output = isolated(program).args(arguments).current_dir(&folder).env("HOME", &folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Uploads files as one session, and returns the self cost of each name in its default metric.
    #[track_caller]
    fn push(&self, format: &str, files: &[&str]) -> BTreeMap<String, i64> {
        let session = self.user.run(0, &[&["push", "--json"], files].concat()).json();
        assert_has(&session, json!({"format": format, "state": "complete"}));
        let mut costs = BTreeMap::new();
        for item in self.server.items(&format!("{}/top?limit=1000", Api::path_of(&session))) {
            *costs.entry(item["name"].as_str().unwrap().to_owned()).or_default() += item["self"].as_i64().unwrap();
        }
        costs.retain(|_, cost| *cost != 0);
        costs
    }
}

fn script(name: &str) -> String {
    path(&format!("tests/outside/json_profilers/{name}")).to_str().unwrap().to_owned()
}

#[test]
fn pyinstrument_agrees_with_its_own_reader_in_every_form() {
    for environment in ["pyinstrument", "pyinstrument-4"] {
        let python = tool(&["python", environment]).join("bin/python");
        let bench = Bench::new();
        let printed: Value = serde_json::from_str(&bench.run(python, &[&script("record.py")])).unwrap();
        let all = ["run.json", "run.html", "run.pyisession"];
        for (files, form) in [(&all[..1], "json"), (&all[1..2], "html"), (&all[2..], "session"), (&all, "session")] {
            let mut ours = bench.push("pyinstrument", files);
            // pyinstrument counts waiting as the self time of the function that awaits.
            *ours.entry("sleep".to_owned()).or_default() += ours.remove("[await]").unwrap();
            let theirs: BTreeMap<String, i64> = serde_json::from_value(printed[form].clone()).unwrap();
            assert!(theirs["spin"] > 100_000_000, "{theirs:?}");
            // The trees round each of some hundred times to the microsecond.
            let slack_ns = if form == "session" { 1000 } else { 300_000 };
            for name in ours.keys().chain(theirs.keys()) {
                let cost = |costs: &BTreeMap<String, i64>| costs.get(name).copied().unwrap_or(0);
                assert!(cost(&ours).abs_diff(cost(&theirs)) < slack_ns, "{environment} {form} {ours:?} {theirs:?}");
            }
        }
    }
}

#[test]
fn nodes_threads_add_up_and_a_second_picture_of_a_heap_replaces_the_first() {
    if Command::new("node").arg("--version").output().is_err() {
        tool(&["apt", "nodejs"]);
    }
    let bench = Bench::new();
    let sizes = |files: &[&str]| -> BTreeMap<String, i64> {
        serde_json::from_str(&bench.run("node", &[&[&*script("heap.mjs"), "sizes"], files].concat())).unwrap()
    };
    bench.run("node", &["--heap-prof", "--heap-prof-interval=4096", &script("heap.mjs"), "threads"]);
    let names = bench.user.path("").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name.ends_with(".heapprofile")).collect();
    let threads: Vec<_> = names.iter().map(String::as_str).collect();
    assert_eq!(threads.len(), 2);
    assert!(sizes(&threads)["keepRows"] > 1_000_000);
    assert_eq!(bench.push("heapprofile", &threads), sizes(&threads));

    bench.run("node", &[&script("heap.mjs"), "pictures"]);
    assert_eq!(bench.push("heapprofile", &["late.heapprofile", "early.heapprofile"]), sizes(&["late.heapprofile"]));
}

/// `samply record` needs `kernel.perf_event_paranoid` at 1 or lower, and `perf record` of user code does not. So samply
/// converts perf's recording, and perf's own count is the reference.
#[test]
fn samplys_profile_agrees_with_perf() {
    if Command::new("perf").arg("--version").output().is_err() {
        tool(&["apt", "linux-perf"]);
    }
    let samply = tool(&["conda", "samply", "samply=0.13.1"]);
    let bench = Bench::new();
    bench.run("cc", &["-O1", "-pthread", "-o", "spin", &script("spin.c")]);
    let record = "record --no-buildid-cache --sample-cpu -e cpu-clock:u -F 500 -o perf.data ./spin";
    bench.run("perf", &record.split(' ').collect::<Vec<_>>());
    let symbols = bench.run("perf", &["script", "-i", "perf.data", "-F", "ip,sym"]);
    let in_function = |name: &str| symbols.lines().filter(|line| line.ends_with(&format!(" {name}"))).count() as i64;
    assert!(in_function("hot") > 0 && in_function("cold") > 0, "{symbols}");

    bench.run(&samply, &["import", "--save-only", "-o", "profile.json", "perf.data"]);
    let by_address = bench.push("firefox", &["profile.json"]);
    assert_eq!(by_address.values().sum::<i64>(), symbols.lines().count() as i64);
    bench.run(&samply, &["import", "--save-only", "--per-cpu-threads", "-o", "cpus.json.gz", "perf.data"]);
    assert_eq!(bench.push("firefox", &["cpus.json.gz"]), by_address);

    // Only `samply record` writes the symbol file, so it is made from `nm`.
    bench.run("python3", &[&script("symbol_file.py"), "spin", "profile.json", "profile.syms.json"]);
    let ours = bench.push("firefox", &["profile.syms.json", "profile.json"]);
    assert_eq!((ours["hot"], ours["cold"]), (in_function("hot"), in_function("cold")));
}
