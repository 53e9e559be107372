use serde_json::{Value, json};

use crate::testing::{Loaded, fixture, read, read_run};

const THREAD: &str = "MainThread\0<thread>\x00140000000000000";
const MAIN: &str = "main\0a.py\x003\x01l4";
const WORK: &str = "work\0a.py\x007\x01cJob\x01l9";

fn self_ns(loaded: &Loaded, name: &str) -> i64 {
    loaded.folded("time").iter().filter(|(stack, _)| stack.rsplit(';').next() == Some(name)).map(|it| it.1).sum()
}

fn session(start: f64) -> String {
    let records = json!([[[THREAD, MAIN], 0.25], [[THREAD, MAIN, WORK], 0.5], [[THREAD, MAIN, WORK, "[await]"], 1]]);
    json!({"frame_records": records, "start_time": start, "duration": 2, "sample_count": 3}).to_string()
}

fn call(function: &str, time: f64, children: &[Value]) -> Value {
    json!({"function": function, "file_path": "a.py", "file_path_short": "a.py", "time": time, "children": children})
}

fn page(start: f64) -> String {
    let frame = |identifier: &str, time: f64, children: &[Value]| json!({"identifier": identifier, "time": time, "children": children});
    let work = frame(WORK, 1.5, &[frame("[self]", 0.5, &[]), frame("[await]", 1.0, &[])]);
    let tree = frame(THREAD, 1.75, &[frame(MAIN, 1.75, &[work])]);
    let data = json!({"session": {"start_time": start, "duration": 2}, "frame_tree": tree});
    format!(
        "<!DOCTYPE html><script>var pyinstrumentHTMLRenderer=0</script><script>const sessionData = {data};</script>"
    )
}

#[test]
fn a_deep_json_report_gives_self_times() {
    let loaded = read(fixture("pyinstrument/report.json.gz")).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("pyinstrument", "complete"));
    // Times are printed to the microsecond.
    assert!(loaded.folded("time").values().sum::<i64>().abs_diff(459_661_167) < 20_000);
    assert!(self_ns(&loaded, "load").abs_diff(65_546_615) < 2000);
    assert_eq!(self_ns(&loaded, "[self]"), 0);
    assert!(loaded.events.samples.iter().any(|sample| sample.stack.len() > 128));
    assert_eq!(loaded.events.duration_ns, Some(461_010_000));
    assert_eq!(loaded.about.started_at_unix_ns, 1_798_567_032_739_433_000);
}

#[test]
fn a_session_file_weighs_each_sample_by_its_time() {
    let loaded = read(fixture("pyinstrument/fetch-async.pyisession")).unwrap();
    assert_eq!((loaded.state(), loaded.counts().samples), ("complete", 10));
    assert!(self_ns(&loaded, "checksum").abs_diff(168_008_816) < 10);
    assert!(self_ns(&loaded, "[await]").abs_diff(181_004_859) < 10);
    assert!(loaded.catalog.sites().any(|(_, site)| site.name == "checksum" && site.line == 9));
    assert!(loaded.catalog.tracks().all(|(_, track)| track.name == "MainThread"));
}

#[test]
fn a_page_agrees_with_its_session_file() {
    let expected = json!({"main": 250_000_000, "main;work": 500_000_000, "main;work;[await]": 1_000_000_000});
    assert_eq!(json!(read(page(5.0)).unwrap().folded("time")), expected);
    let loaded = read(session(5.0)).unwrap();
    assert_eq!(json!(loaded.folded("time")), expected);
    let times: Vec<_> = loaded.events.samples.iter().filter_map(|sample| sample.time_ns).collect();
    assert_eq!(times, [0, 250_000_000, 750_000_000]);
}

#[test]
fn a_session_counts_once_whatever_forms_it_comes_in() {
    let report = json!({"start_time": 5.000001, "duration": 2, "root_frame": call("main", 1.75, &[])}).to_string();
    let (page, same, other) = (page(5.0000004), session(5.0000004), session(9.0));
    let files = [("a.json", &report), ("a.html", &page), ("a.pyisession", &same), ("b.pyisession", &other)];
    let loaded = read_run(&files.map(|(name, text)| (name, text.as_bytes()))).unwrap();
    assert_eq!((loaded.state(), loaded.reported("duplicate_file")), ("complete", 2));
    assert_eq!((self_ns(&loaded, "main"), self_ns(&loaded, "work")), (500_000_000, 1_000_000_000));
}

#[test]
fn a_cut_tree_does_not_pass_missing_calls_off_as_their_callers_time() {
    let done = call("done", 1.0, &[]);
    let loaded = read(format!(r#"{{"root_frame": {{"function": "main", "time": 9, "children": [{done}, {{"#)).unwrap();
    assert_eq!((loaded.state(), json!(loaded.folded("time"))), ("partial", json!({"main;done": 1_000_000_000})));
}

#[test]
fn a_cut_session_keeps_its_whole_samples() {
    let whole = session(5.0);
    let loaded = read(&whole[..whole.find("[await]").unwrap()]).unwrap();
    assert_eq!((loaded.state(), loaded.counts().samples, loaded.reported("truncated")), ("partial", 2, 1));
}

#[test]
fn a_run_too_short_for_a_sample_says_so() {
    let loaded = read(r#"{"start_time": 5, "duration": 0.0001, "sample_count": 0, "root_frame": null}"#).unwrap();
    assert_eq!((loaded.state(), loaded.reported("no_events")), ("empty", 1));
}
