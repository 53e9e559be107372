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

/// Compares the own cost of every function with that of `callgrind_annotate`, and the totals of `outer_functions`.
/// One of the file's `event` is `scale` of the session's default metric.
fn assert_agrees_with_annotate(folder: &Path, event: &str, scale: i64, outer_functions: &[&str]) {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let session = upload(&server, &folder.join("profile.out"), "callgrind");
    let top = server.get(&format!("{session}/top?limit=10000"));
    let ours = |key: &str| {
        let items = top["items"].as_array().unwrap().iter();
        items.map(|item| (item["name"].as_str().unwrap().to_owned(), item[key].as_i64().unwrap())).collect::<Vec<_>>()
    };
    let row = Regex::new(r"(?m)^ *([\d,]+) +(?:php:internal|[^: ]*):(.*?)(?: \[.*\])?$").unwrap();
    let theirs = |inclusive: &str| {
        let event = format!("--show={event}");
        let flags = ["--threshold=100", "--auto=no", "--show-percs=no", &event, inclusive, "profile.out"];
        let table = output(isolated("callgrind_annotate").args(flags), folder);
        let cost = |text: &str| text.replace(',', "").parse::<i64>().unwrap() * scale;
        row.captures_iter(&table).map(|row| (row[2].to_owned(), cost(&row[1]))).collect()
    };
    let by_name = |rows: Vec<(String, i64)>, join: fn(i64, i64) -> i64| {
        let mut costs = BTreeMap::new();
        for (name, cost) in rows.into_iter().filter(|(_, cost)| *cost > 0) {
            costs.entry(name).and_modify(|known| *known = join(*known, cost)).or_insert(cost);
        }
        costs
    };
    assert_eq!(by_name(ours("self"), i64::saturating_add), by_name(theirs("--inclusive=no"), i64::saturating_add));
    let [ours, theirs] = [ours("total"), theirs("--inclusive=yes")].map(|rows| by_name(rows, i64::max));
    for &name in outer_functions {
        assert_eq!(ours[name], theirs[name], "{name}");
    }
}

#[test]
fn callgrind_agrees_with_callgrind_annotate() {
    tool(&["apt", "valgrind"]);
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--tool=callgrind", "--callgrind-out-file=profile.out", "--dump-instr=yes", "--collect-jumps=yes"];
    output(isolated("valgrind").args(flags).arg("sort").arg(path("README.md")), folder.path());
    assert_agrees_with_annotate(folder.path(), "Ir", 1, &["(below main)", "exit"]);
}

#[test]
fn xdebug_agrees_with_callgrind_annotate() {
    tool(&["apt", "php-cli", "php-xdebug", "valgrind"]);
    let folder = tempfile::tempdir().unwrap();
    let settings = ["mode=profile", "output_dir=.", "profiler_output_name=profile.out", "use_compression=0"];
    let settings = settings.map(|setting| format!("-dxdebug.{setting}"));
    output(isolated("php").args(settings).arg(path("tests/outside/call_graphs/sorted.php")), folder.path());
    assert_agrees_with_annotate(folder.path(), "Time_(10ns)", 10, &["build", "php::usort", "php::array_map"]);
}
