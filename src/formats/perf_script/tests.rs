use super::*;
use crate::formats::testing::{Loaded, fixture, read};

fn total(loaded: &Loaded, metric: &str) -> i64 {
    loaded.folded(metric).values().sum()
}

#[test]
fn two_events_match_perf_report_with_and_without_call_graphs() {
    for file in ["perf-script/two-events.txt", "perf-script/no-call-graph.txt"] {
        let loaded = read(fixture(file)).unwrap();
        assert_eq!((loaded.format, loaded.state(), loaded.diagnostics.len()), ("perf-script", "complete", 0));
        assert_eq!(["samples", "cpu-clock", "page-faults"].map(|metric| total(&loaded, metric)), [47, 464_646_460, 25]);
        assert!(loaded.folded("cpu-clock").keys().all(|stack| stack.ends_with("hash")));
        let on_pool = |sample: &&Sample| loaded.catalog.track(sample.track.unwrap()).name == "io pool 1";
        assert_eq!(loaded.events.samples.iter().filter(on_pool).count(), 23);
    }
}

#[test]
fn a_sample_keeps_its_time_thread_cpu_and_source_lines() {
    let loaded = read(fixture("perf-script/two-events.txt")).unwrap();
    let sample = &loaded.events.samples[1];
    assert_eq!(sample.time_ns, Some(889_778_566 - 880_640_130));
    assert_eq!(sample.labels.as_json(), r#"{"comm":"spin","cpu":0}"#);
    let track = loaded.catalog.track(sample.track.unwrap());
    assert_eq!((track.pid, track.tid), (Some(23348), Some(23348)));
    assert_eq!(loaded.catalog.site(sample.stack[0]), &Site::at("hash", "spin.c", 4));
    assert_eq!(loaded.catalog.metric(sample.values[1].0), &Metric::sum("cpu-clock", "ns"));
}

#[test]
fn headers_are_read_with_any_columns() {
    let task = || Header { comm: "a: b 1", tid: Some(7), ..Header::default() };
    let timed = || Header { time_ns: Some(2_000_003_000), ..task() };
    for (line, header) in [
        ("a: b 1 7 2.000003: cycles:u: ", Header { event: Some("cycles:u"), ..timed() }),
        ("a: b 1 -1/7 [-01] 2.000003: 9 ", Header { pid: Some(-1), period: Some(9), ..timed() }),
        ("a: b 1 7 2.000003: 401136 main (/a)", Header { rest: "401136 main (/a)", ..timed() }),
        ("a: b 1 7 [003] 9 cycles: ", Header { cpu: Some(3), period: Some(9), event: Some("cycles"), ..task() }),
    ] {
        assert_eq!(Header::parse(line), Some(header), "{line}");
    }
}

#[test]
fn symbols_keep_their_own_brackets() {
    for (line, symbol, binary) in [
        ("\t 11c1 (anonymous namespace)::f+0x38 (/a (deleted))", "(anonymous namespace)::f", Some("/a (deleted)")),
        (
            "\tffff8100 Grid<a, b>::operator()+0x1 ([kernel.kallsyms])",
            "Grid<a, b>::operator()",
            Some("[kernel.kallsyms]"),
        ),
        ("\t 0 [unknown] ([unknown])", "[unknown]", Some("[unknown]")),
        ("\t 1a f(int)", "f(int)", None),
    ] {
        assert_eq!(Frame::parse(line), Some(Frame { symbol, binary }));
    }
}

#[test]
fn events_lose_only_what_says_how_they_were_sampled() {
    for (event, name) in [
        ("task-clock:ppp", "task-clock"),
        ("page-faults/period=50/u", "page-faults"),
        ("sched:sched_switch", "sched:sched_switch"),
        ("cpu_core/cycles:Pu/", "cpu_core/cycles/"),
        ("cpu/event=0x3c,freq=99/pp", "cpu/event=0x3c/"),
    ] {
        assert_eq!(event_name(event), name);
    }
}

#[test]
fn a_tracepoint_keeps_its_fields_and_lost_records_are_a_warning() {
    let text = "sh 5 [001] 7.000001: sched:sched_process_exit: comm=sh pid=5\n\tffffffff813793bc do_exit+0x9bc ([k])\n\n\
                sh 5 [001] 7.000002: PERF_RECORD_LOST lost 12\n";
    let loaded = read(text).unwrap();
    assert_eq!(loaded.folded("samples")["do_exit"], 1);
    let labels = loaded.events.samples[0].labels.to_map();
    assert_eq!([&labels["event"], &labels["trace"]], ["sched:sched_process_exit", "comm=sh pid=5"]);
    assert_eq!((loaded.state(), loaded.reported("producer_lost_data")), ("complete", 1));
}

#[test]
fn text_that_stops_inside_a_line_is_partial() {
    let text = "sh 5 7.000001: 10 cycles:\n\t1a leaf (/a)\n\t1b main (/a)";
    for whole in [text.to_owned(), text.replace('\n', "\r")] {
        let loaded = read(whole).unwrap();
        assert_eq!((loaded.state(), loaded.folded("cycles")["main;leaf"]), ("complete", 10));
    }
    let cut = read(&text[..text.len() - 7]).unwrap();
    assert_eq!((cut.state(), cut.folded("cycles")["leaf"]), ("partial", 10));
}
