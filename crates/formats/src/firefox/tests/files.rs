//! Versions, layouts, damage and the symbol file.

use std::io::Read;

use serde_json::{Value, json};
use tracedock_model::limits::Limits;

use super::{load, processed, sites};
use crate::testing::{Loaded, fixture, read, read_run, read_within};

fn self_samples(loaded: &Loaded, name: &str) -> i64 {
    loaded.folded("samples").iter().filter(|(stack, _)| stack.rsplit(';').next() == Some(name)).map(|it| it.1).sum()
}

fn inflated(name: &str) -> String {
    let mut text = String::new();
    flate2::read::GzDecoder::new(&fixture(name)[..]).read_to_string(&mut text).unwrap();
    text
}

/// The value as text, with the keys of every object in falling order.
fn reversed(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(reversed).collect::<Vec<_>>().join(",\n")),
        Value::Object(members) => {
            let mut members: Vec<_> =
                members.iter().map(|(key, it)| format!("{}: {}", json!(key), reversed(it))).collect();
            members.sort_by(|left, right| right.cmp(left));
            format!("{{ {} }}", members.join(", "))
        }
        scalar => scalar.to_string(),
    }
}

#[test]
fn weights_are_added_and_the_viewers_upgrade_to_its_newest_version_changes_nothing() {
    let loaded = read(fixture("firefox/render.json.gz")).unwrap();
    assert_eq!((loaded.format, loaded.state(), loaded.counts().samples), ("firefox", "complete", 190));
    assert_eq!(loaded.folded("samples").values().sum::<i64>(), 208);
    assert_eq!(["shade", "fib", "blur", ""].map(|name| self_samples(&loaded, name)), [91, 64, 52, 1]);
    let upgraded = read(fixture("firefox/render-v75.json.gz")).unwrap();
    assert_eq!((upgraded.folded("samples"), sites(&upgraded)), (loaded.folded("samples"), sites(&loaded)));
    assert_eq!(upgraded.about.range.bounds(), loaded.about.range.bounds());
}

#[test]
fn firefox_gives_its_processes_on_one_clock() {
    let loaded = read(fixture("firefox/gecko.json.gz")).unwrap();
    assert_eq!((loaded.state(), loaded.counts().samples, self_samples(&loaded, "fib")), ("complete", 122, 18));
    assert!(sites(&loaded).contains(&"fib file:///srv/demo/page.html:1".to_owned()));
    assert!(loaded.catalog.sites().any(|(_, site)| site.name.starts_with("0x") && site.file == "libxul.so"));
    let measure = loaded.events.spans.iter().find(|span| loaded.catalog.site(span.site).name == "my-fib").unwrap();
    assert_eq!(loaded.catalog.track(measure.track).process, "file:// Content");
    assert_eq!(measure.duration_ns, Some(43_669_047));
    assert_eq!(loaded.about.started_at_unix_ns + measure.start_ns.unwrap(), 1_798_787_930_879_494_000 + 2_833_658_347);
}

#[test]
fn the_order_of_keys_changes_nothing() {
    for name in ["firefox/render.json.gz", "firefox/render-v75.json.gz", "firefox/gecko.json.gz"] {
        let loaded = read(fixture(name)).unwrap();
        let value: Value = serde_json::from_str(&inflated(name)).unwrap();
        for other in [read(reversed(&value)).unwrap(), load(&value)] {
            assert_eq!(
                (other.folded("samples"), other.counts()),
                (loaded.folded("samples"), loaded.counts()),
                "{name}"
            );
        }
    }
}

#[test]
fn each_versions_tables_give_the_same_stacks() {
    let mut profile = processed();
    let check = |profile: &mut Value, version: i64| {
        profile["meta"]["preprocessedProfileVersion"] = version.into();
        let loaded = load(profile);
        assert_eq!(json!(loaded.folded("samples")), json!({"main": 1, "main;work": 2}), "{version}");
        assert_eq!(sites(&loaded), ["main libapp.so:0", "work app.c:12"], "{version}");
        assert_eq!(loaded.state(), "complete", "{version}");
    };
    let share = |profile: &mut Value, key: &str| {
        profile["shared"][key] = profile["threads"][0].as_object_mut().unwrap().remove(key).unwrap();
    };
    check(&mut profile, 49);
    share(&mut profile, "stringArray");
    // With this word, `shared` looks like speedscope's.
    profile["shared"]["stringArray"].as_array_mut().unwrap().push("frames".into());
    check(&mut profile, 56);
    profile["shared"]["sources"] = json!({"filename": [2]});
    profile["threads"][0]["funcTable"] = json!({"name": [0, 1], "resource": [0, 0], "source": [null, 0]});
    check(&mut profile, 58);
    ["stackTable", "frameTable", "funcTable", "resourceTable"].into_iter().for_each(|key| share(&mut profile, key));
    check(&mut profile, 60);
    profile["shared"]["stackTable"] = json!({"prefixOffset": [0, 1], "frame": [0, 1]});
    check(&mut profile, 66);
    profile["shared"]["frameTable"] = json!({"func": [0, 1], "flags": [0, 16], "line": [0, 12]});
    profile["shared"]["funcTable"] = json!({"name": [0, 1], "flags": [4, 12], "resource": [0, 0], "source": [0, 0]});
    check(&mut profile, 75);
}

#[test]
fn an_unknown_version_is_refused_wherever_it_is_given() {
    for (meta, mention) in [
        (json!({"version": 24, "preprocessedProfileVersion": 76}), "version 76 of the Firefox Profiler's processed"),
        (json!({"version": 24, "preprocessedProfileVersion": 40}), "open it at profiler.firefox.com"),
        (json!({"version": 37}), "version 37 of the Firefox Profiler's Gecko"),
        (json!({}), "no version"),
    ] {
        let mut profile = processed();
        profile["meta"] = meta;
        for text in [profile.to_string(), reversed(&profile)] {
            assert!(read(text).err().unwrap().to_string().contains(mention), "{mention}");
        }
    }
}

#[test]
fn a_cut_keeps_the_threads_before_it_and_never_adds_samples() {
    let whole = inflated("firefox/render.json.gz");
    let second_thread = whole.match_indices("\"frameTable\"").nth(1).unwrap().0;
    for length in (second_thread..whole.len()).step_by(97) {
        let loaded = read(&whole[..length]).unwrap();
        assert_eq!((loaded.state(), self_samples(&loaded, "fib")), ("partial", 64), "{length}");
        assert!(loaded.folded("samples").values().sum::<i64>() <= 208);
    }
}

#[test]
fn stacks_that_point_nowhere_or_at_themselves_are_a_loss() {
    let mut profile = processed();
    profile["threads"][0]["stackTable"] = json!({"prefix": [0, 0], "frame": [0, 9]});
    profile["threads"][0]["samples"]["stack"] = json!([0, 1, 5]);
    let loaded = load(&profile);
    assert_eq!(json!(loaded.folded("samples")), json!({"": 1, "main": 1, "main;(unknown)": 1}));
    assert_eq!((loaded.state(), loaded.reported("missing_frames")), ("partial", 3));
}

#[test]
fn memory_is_that_of_one_thread_and_is_limited() {
    let mut profile = processed();
    profile["threads"][0]["samples"] = json!({"stack": vec![1; 2000], "timeDeltas": vec![1; 2000]});
    profile["threads"] = vec![profile["threads"][0].take(); 10].into();
    let text = format!(r#"{{"meta": {}, "libs": [], "threads": {}}}"#, profile["meta"], profile["threads"]);
    let within = |max_reader_memory| read_within(Limits { max_reader_memory, ..Limits::default() }, &text);
    assert_eq!(within(50_000).unwrap().counts().samples, 20_000);
    assert!(within(20_000).err().unwrap().to_string().contains("--max-reader-memory"));
    let nested = format!(r#"{{"meta": {{"version": 34, "markerSchema": []}}, {}"#, r#""processes": [{"#.repeat(9999));
    assert!(read(nested).err().unwrap().to_string().contains("nested more than 8 deep"));
}

#[test]
fn addresses_stay_as_written_and_the_way_to_symbols_is_given() {
    let loaded = read(fixture("firefox/crc-unsymbolicated.json.gz")).unwrap();
    assert_eq!((loaded.state(), self_samples(&loaded, "0x14ef")), ("complete", 24));
    assert!(loaded.diagnostics[0].message.contains("--unstable-presymbolicate"));
}

#[test]
fn the_symbol_file_names_the_addresses_of_its_own_build() {
    let mut profile = processed();
    profile["threads"][0]["stringArray"] = json!(["0x10", "0x20", "", "libapp.so"]);
    profile["threads"][0]["funcTable"]["fileName"] = json!([null, null]);
    let profile = profile.to_string();
    let inlined = json!([{"function": 3, "file": 4, "line": 2}, {"function": 2, "file": 5, "line": 9}]);
    let library = json!({
        "debug_name": "libapp.so", "debug_id": "01234567-89ab-cdef-0123-456789abcdef",
        "symbol_table": [{"rva": 0, "symbol": 1}, {"rva": 24, "symbol": 2, "frames": inlined}],
        "known_addresses": [[16, 0], [32, 1]],
    });
    let strings = ["UNKNOWN", "main", "work", "mix", "mix.h", "app.c"];
    let symbols = json!({"string_table": strings, "data": [library]}).to_string();
    let mut files = [("profile.json", profile.as_bytes()), ("profile.syms.json", symbols.as_bytes())];
    for _ in 0..2 {
        let loaded = read_run(&files).unwrap();
        assert_eq!(json!(loaded.folded("samples")), json!({"main": 1, "main;work": 2}));
        assert_eq!(sites(&loaded), ["main libapp.so:0", "work app.c:0"]);
        assert!(loaded.diagnostics.is_empty());
        files.reverse();
    }

    let with = |symbols: &str| read_run(&[files[0], ("other", symbols.as_bytes())]).unwrap();
    assert_eq!(with(&symbols.replace("01234567-", "11234567-")).reported("no_symbols"), 2);
    assert_eq!(with(&symbols[..symbols.len() - 9]).state(), "partial");
    for alone in [read(&symbols), read_run(&files[1..])] {
        assert!(alone.err().unwrap().to_string().contains("samply's symbol file"));
    }
}

#[test]
fn other_json_with_such_keys_is_not_taken() {
    let refusal = read(r#"{"threads": 4, "samples": 100, "counters": []}"#).err().unwrap().to_string();
    assert!(refusal.contains("none of the formats"), "{refusal}");
}
