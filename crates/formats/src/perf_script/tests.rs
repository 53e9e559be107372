use super::*;
use crate::testing::{Loaded, fixture, read};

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
        ("page-faults/period=50,no-inherit/u", "page-faults"),
        ("sched:sched_switch", "sched:sched_switch"),
        ("cpu_core/cycles:Pu/", "cpu_core/cycles/"),
        ("cpu/event=0x3c,freq=99/pp", "cpu/event=0x3c/"),
    ] {
        assert_eq!(event_name(event), name);
    }
}

#[test]
fn a_tracepoint_keeps_its_fields_and_lost_records_are_a_loss() {
    let text = "sh 5 [001] 7.000001: sched:sched_process_exit: comm=sh pid=5\n\tffffffff813793bc do_exit+0x9bc ([k])\n\n\
                sh 5 [001] 7.000002: PERF_RECORD_LOST lost 12\n";
    let loaded = read(text).unwrap();
    assert_eq!(loaded.folded("samples")["do_exit"], 1);
    let labels = loaded.events.samples[0].labels.to_map();
    assert_eq!([&labels["event"], &labels["trace"]], ["sched:sched_process_exit", "comm=sh pid=5"]);
    assert_eq!((loaded.state(), loaded.reported("producer_lost_data")), ("partial", 12));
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

#[test]
fn every_sign_of_lost_events_makes_the_session_partial() {
    for (line, state) in [
        ("sh 5 7.000002: PERF_RECORD_LOST_SAMPLES", "partial"),
        ("sh 5 7.000002: PERF_RECORD_LOST_SAMPLES lost 3", "partial"),
        ("PERF_RECORD_LOST lost 1", "partial"),
        ("Processed 3178 events and lost 11 chunks!", "partial"),
        ("\0".repeat(4096).as_str(), "partial"),
        ("sh 5 7.000002: PERF_RECORD_LOST_SAMPLES lost 0", "complete"),
        ("sh 5 PERF_RECORD_COMM: sh:5/5", "complete"),
    ] {
        let loaded = read(format!("sh 5 7.000001: 10 cycles:\n\t1a leaf (/a)\n\n{line}\n")).unwrap();
        assert_eq!((loaded.state(), total(&loaded, "samples")), (state, 1), "{line}");
    }
}

#[test]
fn fields_around_the_frame_are_no_part_of_its_name() {
    for fields in [
        "     559b5139e172 add+0x11 (/a) ilen: 3 insn: 83 e8 01",
        "     559b5139e172 add insn: 83 e8 01",
        "     559b5139e172 add+0x11 (/a (deleted)) ABI:2    AX:0x722    BX:0x2b2a ",
        "     559b5139e172 add+0x11 (/a)               0 N/A 4K",
        "     559b5139e172 add+0x11        1a2b3c4d",
        "     559b5139e172 add+0x11 (/a) 0x4011a0/0x401190/P/-/-/0  0x4011b0/0x401100/M/-/-/0 ",
        "               0     559b5139e172 add",
        "    5561d1e2a018 table+0x0 (/a)               0 ffffffff8187cfb8 add+0x228 ([kernel.kallsyms])",
        "      1e05080021 |OP N/A|LVL N/A or N/A|BLK  N/A     559b5139e172 add+0x11 (/a)",
        "     559b5139e172 add+0x11 (/a)\n  a.c:3 insn: 83 e8 01",
        "    5561d1e2a018 table+0x0 (/a)\n\t            1172 add+0x11 (/a)\n ilen: 3 insn: 83 e8 01",
        "\n\t            1172 add+0x11 (/a)\n\n|3        double add(double x) {",
    ] {
        let loaded = read(format!("w 700 [001] U     5.000001:   10 cycles: {fields}\n").repeat(2)).unwrap();
        assert_eq!(Vec::from_iter(loaded.folded("cycles")), [("add".to_owned(), 20)], "{fields}");
        let (_, track) = loaded.catalog.tracks().next().unwrap();
        assert_eq!((track.tid, loaded.diagnostics.len()), (Some(700), 0), "{fields}");
    }
}

#[test]
fn samples_are_read_without_a_time_or_an_event() {
    for (columns, name, tid, period) in [
        ("io pool 1   700 ", "io pool 1", Some(700), None),
        ("io pool 1 12974 cycles: ", "io pool 1", Some(12974), None),
        ("w 12974/12975 [000] ", "w", Some(12975), None),
        ("w 12974    2004008 ", "w", Some(12974), Some("period")),
        ("w    2004008 ", "w", None, Some("period")),
        ("   2004008 cycles: ", "", None, Some("cycles")),
        ("w cycles: ", "w", None, None),
        ("w ", "w", None, None),
        ("", "", None, None),
    ] {
        let with_graph = format!("{columns}\n\t            1162 add\n\t            11bf main\n\n");
        let without = format!("{columns}     559b5139e172 add\n");
        for (text, stack) in [(with_graph, "main;add"), (without, "add")] {
            let loaded = read(text.repeat(2)).unwrap();
            assert_eq!(Vec::from_iter(loaded.folded("samples")), [(stack.to_owned(), 2)], "{text}");
            let track = loaded.catalog.track(loaded.events.samples[0].track.unwrap());
            assert_eq!((&*track.name, track.tid, loaded.diagnostics.len()), (name, tid, 0), "{text}");
            assert!(period.is_none_or(|metric| total(&loaded, metric) == 4_008_016), "{text}");
        }
    }
}

#[test]
fn other_tables_with_addresses_are_not_taken_for_samples() {
    for text in ["0000000000401136 T main\n0000000000401150 T add\n", "-rw-r--r-- 1 me me    1234567 Dec 31 a.out\n"] {
        assert!(read(text).is_err(), "{text}");
    }
}

#[test]
fn the_reference_time_gives_the_wall_clock() {
    let text = "# reference time: 2026-12-31 10:36:23.250000 = 1798713383.250000 (TOD) = 355.000000000 (monotonic)\n\
                w 5 356.000000: 10 cycles:\n\t1a leaf (/a)\n";
    assert_eq!(read(text).unwrap().about.started_at_unix_ns, 1_798_713_384_250_000_000);
}

#[test]
fn a_damaged_frame_is_not_taken_for_a_header() {
    let loaded = read("w 700 \n\t            1162 add\n?? mul\n\t            11bf main\n\n".repeat(2)).unwrap();
    assert_eq!((loaded.folded("samples")["main;add"], loaded.reported("skipped_line")), (2, 2));
}

#[test]
fn a_symbol_that_is_named_like_a_record_is_a_frame() {
    for symbol in ["on_PERF_RECORD_MMAP", "PERF_RECORD_LOST_handler"] {
        let loaded = read(format!("sh 5 7.000001: 10 cycles: 401a2b {symbol}+0x1 (/a)\n")).unwrap();
        assert_eq!((loaded.state(), loaded.folded("cycles")[symbol]), ("complete", 10));
    }
}

#[test]
fn a_time_may_have_a_decimal_comma() {
    let loaded = read("sh 5 10,000100: 7 cycles:\n\t1a f (/a)\n\nsh 5 10,000350: 8 cycles:\n\t1a f (/a)\n").unwrap();
    assert_eq!((total(&loaded, "cycles"), loaded.events.samples[1].time_ns), (15, Some(250_000)));
}
