mod events;
mod files;

use serde_json::{Value, json};

use crate::testing::{Loaded, read};

/// A processed profile of one thread, with one sample in `main` and two in `main;work`.
fn processed() -> Value {
    let thread = json!({
        "name": "app", "processName": "shop", "pid": "7.1", "tid": 8,
        "stringArray": ["main", "work", "app.c", "libapp.so"],
        "resourceTable": {"name": [3], "lib": [0]},
        "funcTable": {"name": [0, 1], "resource": [0, 0], "fileName": [null, 2], "lineNumber": [null, 10]},
        "frameTable": {"func": [0, 1], "address": [16, 32], "line": [null, 12]},
        "stackTable": {"prefix": [null, 0], "frame": [0, 1]},
        "samples": {"stack": [0, 1, 1], "time": [1, 2, 3.5], "weight": null, "weightType": "samples"},
    });
    let library =
        json!({"name": "libapp.so", "debugName": "libapp.so", "breakpadId": "0123456789ABCDEF0123456789ABCDEF0"});
    json!({"meta": {"preprocessedProfileVersion": 49, "startTime": 0}, "libs": [library], "threads": [thread]})
}

fn load(profile: &Value) -> Loaded {
    read(profile.to_string()).unwrap()
}

/// Every site as `NAME FILE:LINE`, sorted.
fn sites(loaded: &Loaded) -> Vec<String> {
    let mut sites: Vec<_> =
        loaded.catalog.sites().map(|(_, it)| format!("{} {}:{}", it.name, it.file, it.line)).collect();
    sites.sort();
    sites
}
