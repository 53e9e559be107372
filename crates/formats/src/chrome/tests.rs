use itertools::Itertools;
use proptest::prelude::*;
use serde_json::json;
use tracedock_model::limits::Limits;
use tracedock_model::{Counter, Flow, FlowEnd, Message, Point, Sample, Site, Span, Track, TrackKind};

use super::EXPORT;
use crate::testing::{self, Loaded, fixture, read};

/// Reads events that are written with single quotes.
fn events(list: &str) -> Loaded {
    read(format!("[{}]", list.replace('\'', "\""))).unwrap()
}

/// The name, start and duration of each span, in that order.
pub fn spans(loaded: &Loaded) -> Vec<(&str, i64, Option<i64>)> {
    let describe = |span: &Span| (&*loaded.catalog.site(span.site).name, span.start_ns.unwrap(), span.duration_ns);
    loaded.events.spans.iter().map(describe).sorted().collect()
}

fn totals(loaded: &Loaded) -> Vec<(&str, u64, i64)> {
    loaded.stats().into_iter().map(|(name, stats)| (name, stats.count, stats.durations.total_ns)).collect()
}

fn links(loaded: &Loaded) -> Vec<(i64, i64)> {
    loaded.events.flows.iter().map(|flow| (flow.from.time_ns, flow.to.time_ns)).sorted().collect()
}

#[test]
fn viztracer_gives_calls_with_their_files_and_the_wall_clock() {
    let loaded = read(fixture("chrome-json/viztracer.json")).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("chrome-json", "complete"));
    assert!(totals(&loaded).contains(&("fib (app.py:2)", 25, 52_728)));
    assert!(loaded.catalog.sites().any(|(_, site)| site.file == "app.py" && site.line == 2));
    assert_eq!(loaded.about.started_at_unix_ns, 1_798_173_410_056_466_495 + 1_937_347_375_191);
    assert!(loaded.events.sources.iter().any(|source| source.file == "app.py" && source.text.contains("def fib(n)")));
}

#[test]
fn node_gives_pairs_counters_and_names_that_come_last() {
    let loaded = read(fixture("chrome-json/node.json")).unwrap();
    assert_eq!(loaded.state(), "complete");
    assert!(totals(&loaded).contains(&("time::work", 1, 62_598_000)));
    assert_eq!(loaded.events.points.iter().map(|point| point.value).collect::<Vec<_>>(), [1.0, 2.0]);
    assert_eq!(loaded.catalog.counter(loaded.events.points[0].counter).name, "count::reads.data");
    assert!(loaded.catalog.tracks().any(|(_, track)| track.name == "JavaScriptMainThread"));
    assert!(loaded.catalog.tracks().all(|(_, track)| track.process == "node"));
}

#[test]
fn begins_and_ends_pair_by_time_and_keep_every_nanosecond() {
    let loaded = events(
        "{'ph':'E','ts':1790000000000009.001,'args':{'b':2}},
         {'ph':'B','name':'inner','ts':'1790000000000001.003','args':{'a':1}},
         {'ph':'B','name':'outer','ts':1.79e15},
         {'ph':'E','tid':2,'ts':1790000000000005}",
    );
    assert_eq!(spans(&loaded), [("inner", 1003, Some(7998)), ("outer", 0, None)]);
    assert_eq!(loaded.events.spans[0].detail.as_ref().unwrap().attributes.as_json(), r#"{"a":1,"b":2}"#);
    assert_eq!(loaded.about.started_at_unix_ns, 1_790_000_000_000_000_000);
    assert_eq!((loaded.state(), loaded.reported("unmatched_end"), loaded.counts().open_spans), ("complete", 1, 1));
}

/// Events of one thread, each written as its phase, its name if it has one, `@` and its time: `Bmain@0 E@5`.
fn edges(list: &str) -> Loaded {
    let event = |edge: &str| {
        let (name, time) = edge[1..].split_once('@').unwrap();
        format!("{{'ph':'{}','name':'{name}','id':1,'ts':{time}e-3}}", &edge[..1])
    };
    events(&list.split(' ').map(event).join(","))
}

#[test]
fn pairs_with_the_same_times_nest_in_the_order_of_their_begins() {
    for list in ["Bx@0 By@0 Bz@0 Ez@9 Ey@9 Ex@9", "Bx@0 By@0 Bz@0 Ex@9 E@9 E@9", "bx@0 by@0 bz@0 ez@9 ey@9 ex@9"] {
        let mut loaded = edges(list);
        loaded.events.spans.sort_by_key(Span::order);
        let names: Vec<_> = loaded.events.spans.iter().map(|span| &loaded.catalog.site(span.site).name).collect();
        assert_eq!(names, ["x", "y", "z"], "{list}");
        assert!(loaded.events.spans.iter().all(Span::awaits_nesting));
    }
}

#[test]
fn an_end_finds_its_own_begin_where_times_tie() {
    for list in ["Bx@0 Ex@4 By@0 Ey@9", "Bx@0 E@4 By@0 E@9", "By@0 Bx@0 E@4 E@9", "bx@0 e@4 by@0 e@9"] {
        assert_eq!(spans(&edges(list)), [("x", 0, Some(4)), ("y", 0, Some(9))], "{list}");
    }
    for list in ["By@4 E@9 Bx@0 E@4", "Bx@0 By@4 Ex@4 Ey@9", "Bx@0 E@4 By@4 E@9"] {
        assert_eq!(spans(&edges(list)), [("x", 0, Some(4)), ("y", 4, Some(5))], "{list}");
    }
    assert_eq!(spans(&edges("Bx@0 By@4 E@4 E@9")), [("x", 0, Some(9)), ("y", 4, Some(0))]);
}

#[test]
fn a_lost_or_stray_end_costs_no_other_span() {
    assert_eq!(spans(&edges("Bx@0 By@1 Ex@9")), [("x", 0, Some(9)), ("y", 1, None)]);
    assert_eq!(spans(&edges("Bx@0 By@1 Ex@5 Ey@9")), [("x", 0, Some(5)), ("y", 1, Some(8))]);
    let stray = edges("Bx@0 Ez@3 Ex@9");
    assert_eq!((spans(&stray), stray.reported("unmatched_end")), (vec![("x", 0, Some(9))], 1));
}

#[test]
fn an_end_ahead_of_its_begin_makes_a_span_of_no_length_unless_another_follows() {
    let swapped = edges("Bx@0 Ey@4 By@4 Ex@9");
    assert_eq!((spans(&swapped), swapped.diagnostics.len()), (vec![("x", 0, Some(9)), ("y", 4, Some(0))], 0));
    assert_eq!(spans(&edges("Ey@0 By@0 Ey@9")), [("y", 0, Some(9))]);
    assert_eq!(spans(&edges("Ez@0 By@0 E@9")), [("y", 0, Some(9))]);
}

#[test]
fn ends_that_are_named_freely_close_the_innermost_span() {
    let pairs: Vec<_> = (0..3000).map(|pair| format!("Bx@{} Edone@{}", 10 * pair, 10 * pair + 3)).collect();
    let loaded = edges(&pairs.join(" "));
    assert_eq!((totals(&loaded), loaded.reported("misnamed_end")), (vec![("x", 3000, 9000)], 3000));
}

#[test]
fn the_old_async_phases_give_spans_and_steps() {
    let loaded = edges("Sx@0 Sy@1 Tx@2 Fy@3 Fx@9");
    assert_eq!((spans(&loaded), loaded.counts().messages), (vec![("x", 0, Some(9)), ("y", 1, Some(2))], 1));
    assert_ne!(loaded.events.spans[0].track, loaded.events.spans[1].track);
}

#[test]
fn counters_of_another_id_or_process_stay_apart() {
    let point = |name, pid, id| format!(r#"{{"ph":"C","name":"{name}","pid":{pid},"id":"{id}","args":{{"n":1}}}}"#);
    let first = format!("[{},{},{}]", point("pool", 1, "a"), point("pool", 1, "b"), point("heap", 1, ""));
    let second = format!("[{},{}]", point("heap", 2, "0x0"), point("heap", 1, ""));
    let loaded = testing::read_run(&[("first", first.as_bytes()), ("second", second.as_bytes())]).unwrap();
    let names: Vec<_> = loaded.events.points.iter().map(|point| &loaded.catalog.counter(point.counter).name).collect();
    assert_eq!(names, ["pool[a].n", "pool[b].n", "heap.n (pid 1)", "heap.n (pid 2)", "heap.n (pid 1)"]);
}

#[test]
fn the_chunks_of_a_v8_profile_are_samples_of_the_thread_that_started_it() {
    let loaded = events(
        "{'ph':'P','name':'ProfileChunk','id':1,'pid':1,'tid':8,'ts':90,'args':{'data':{'timeDeltas':[7,1],
            'cpuProfile':{'nodes':[{'id':2,'parent':1,'callFrame':{'functionName':'g'}}],'samples':[2,1]}}}},
         {'ph':'P','name':'ProfileChunk','id':1,'pid':1,'tid':8,'ts':70,'args':{'data':{'timeDeltas':[3],
            'cpuProfile':{'nodes':[{'id':1,'callFrame':{'functionName':'f'}}],'samples':[1]}}}},
         {'ph':'P','name':'Profile','id':1,'pid':1,'tid':5,'ts':50,'args':{'data':{'startTime':9999}}},
         {'ph':'I','name':'CpuProfile','pid':2,'tid':6,'ts':99,'args':{'data':{'cpuProfile':{'startTime':60,
            'nodes':[{'id':1,'callFrame':{'functionName':'h'}}],'samples':[1,1],'timeDeltas':[0,2]}}}}",
    );
    assert_eq!(json!(loaded.folded("wall")), json!({"f": 7000, "f;g": 1000, "h": 2000}));
    let place = |sample: &Sample| (loaded.catalog.track(sample.track.unwrap()).tid.unwrap(), sample.time_ns.unwrap());
    let places: Vec<_> = loaded.events.samples.iter().map(place).sorted().collect();
    assert_eq!(places, [(5, 3000), (5, 10_000), (5, 11_000), (6, 10_000), (6, 12_000)]);
    assert_eq!((loaded.state(), loaded.diagnostics.len(), loaded.counts().messages), ("complete", 0, 0));
}

fn with_frames(samples: &str) -> Loaded {
    let frames = "{'7':{'name':'draw(http://host:80/a.js:12:3)','parent':1},'1':{'name':'[root]'}}";
    read(format!("{{'traceEvents':[],'samples':[{samples}],'stackFrames':{frames}}}").replace('\'', "\"")).unwrap()
}

#[test]
fn samples_last_until_the_next_of_their_thread() {
    let loaded = with_frames("{'tid':1,'ts':'0','sf':7},{'tid':2,'ts':'1','sf':1},{'tid':1,'ts':'5','sf':'1'}");
    assert_eq!(json!(loaded.folded("wall")), json!({"[root]": 0, "[root];draw": 5000}));
    assert_eq!((loaded.state(), loaded.folded("samples")["[root]"]), ("complete", 2));
    assert!(loaded.catalog.sites().any(|(_, site)| site.file == "http://host:80/a.js" && site.line == 12));
}

#[test]
fn samples_keep_their_weights_and_an_unknown_frame_is_a_loss() {
    let loaded = with_frames("{'name':'cycles','sf':7,'weight':300},{'name':'misses','sf':9,'weight':'2'}");
    assert_eq!((loaded.folded("cycles")["[root];draw"], loaded.folded("misses")[""]), (300, 2));
    assert_eq!((loaded.state(), loaded.reported("missing_frames")), ("partial", 1));
}

#[test]
fn a_span_with_no_usable_duration_is_open() {
    let loaded = events("{'ph':'X','name':'a','ts':0},{'ph':'X','name':'b','ts':1,'dur':-1}");
    assert_eq!((loaded.counts().spans, loaded.counts().open_spans, loaded.reported("missing_time")), (0, 2, 2));
}

#[test]
fn async_spans_pair_by_id_and_name_across_threads() {
    let loaded = events(
        "{'ph':'b','name':'get','id':'0x1f','tid':1,'ts':0}, {'ph':'b','name':'dns','id':31,'ts':1},
         {'ph':'b','name':'get','id':2,'ts':2}, {'ph':'e','name':'get','id':31,'pid':9,'ts':3},
         {'ph':'e','name':'get','id':31,'tid':2,'ts':4}, {'ph':'e','name':'dns','id':31,'ts':5},
         {'ph':'b','name':'get','id2':{'global':3},'pid':'','ts':6}, {'ph':'e','id2':{'global':3},'pid':9,'ts':9}",
    );
    let expected = [("dns", 1000, Some(4000)), ("get", 0, Some(4000)), ("get", 2000, None), ("get", 6000, Some(3000))];
    assert_eq!(spans(&loaded), expected);
    assert_eq!(loaded.catalog.tracks().filter(|(_, track)| track.kind == TrackKind::Async).count(), 2);
}

#[test]
fn many_async_operations_at_once_share_a_bounded_number_of_tracks() {
    let mut edges = (0..500).map(|id| format!("{{'ph':'b','id':{id},'ts':{id}}},{{'ph':'e','id':{id},'ts':1000}}"));
    let loaded = events(&edges.join(","));
    assert_eq!((loaded.counts().spans, loaded.catalog.tracks().len()), (500, 65));
    assert_eq!(loaded.events.spans.iter().filter(|span| !span.awaits_nesting()).count(), 436);
}

#[test]
fn flows_link_consecutive_events_of_one_id() {
    let loaded = events(
        "{'ph':'f','bp':'e','id':1,'ts':3}, {'ph':'s','id':1,'ts':0}, {'ph':'t','id':1,'ts':2},
         {'ph':'f','bp':'e','id':2,'ts':4}, {'ph':'s','id':2,'cat':'other','ts':1},
         {'ph':'f','bp':'e','id':3,'ts':5}, {'ph':'s','id':3,'ts':6}",
    );
    assert_eq!(links(&loaded), [(0, 2000), (2000, 3000), (6000, 5000)]);
    assert_eq!(loaded.reported("unmatched_flow"), 2);
}

#[test]
fn a_flow_end_binds_to_the_next_span_unless_it_says_otherwise() {
    let loaded = events(
        "{'ph':'X','tid':2,'ts':9,'dur':1}, {'ph':'X','tid':2,'ts':7,'dur':1}, {'ph':'X','tid':1,'ts':0,'dur':9},
         {'ph':'s','id':1,'tid':1,'ts':1}, {'ph':'f','id':1,'tid':2,'ts':3},
         {'ph':'s','id':2,'tid':1,'ts':2}, {'ph':'f','id':2,'tid':2,'ts':4},
         {'ph':'s','id':3,'tid':1,'ts':3}, {'ph':'f','id':3,'tid':2,'ts':20}",
    );
    assert_eq!(links(&loaded), [(1000, 7000), (2000, 7000), (3000, 20_000)]);
}

#[test]
fn one_span_can_cause_many() {
    let loaded = events(
        "{'ph':'X','ts':0,'dur':1,'bind_id':'a','flow_out':true},
         {'ph':'X','ts':2,'dur':1,'bind_id':'a','flow_in':true}, {'ph':'B','ts':4,'bind_id':'a','flow_in':true}",
    );
    assert_eq!(links(&loaded), [(0, 2000), (0, 4000)]);
}

#[test]
fn what_is_not_read_is_counted() {
    let loaded = events("{'ph':'C','name':'m','ts':0,'args':{'a':'1.5','b':NaN}},{'ph':'O','ts':0},{'ph':'O'},{}");
    assert_eq!((loaded.state(), loaded.counts().counter_points), ("complete", 1));
    assert_eq!((loaded.reported("skipped_events"), loaded.reported("skipped_values")), (2, 1));
}

const SPAN: &str = r#"{"ph":"X","name":"a","ts":1,"dur":2,"args":{"k":{"x":1}}}"#;

#[test]
fn the_shape_of_a_file_decides_its_state() {
    for (text, state, spans) in [
        ("[@,@", "complete", 2),
        ("[@,@,\n", "complete", 2),
        ("@\n@\n", "complete", 2),
        ("@],@", "partial", 2),
        ("[@][@]", "complete", 2),
        ("[@]\ndone\n", "complete", 1),
        ("[@,{\"ph\":", "partial", 1),
        ("[@],@]", "partial", 2),
        (r#"{"traceEvents":[@,@"#, "partial", 2),
        (r#"{"traceEvents":[@]"#, "partial", 1),
        (r#"{"a":1,"traceEvents":[@],"b":oops}"#, "partial", 1),
        (r#"{"traceEvents":[]}"#, "empty", 0),
        ("[]", "empty", 0),
    ] {
        let loaded = read(text.replace('@', SPAN)).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans), (state, spans), "{text}");
        assert!(state == "complete" || !loaded.diagnostics.is_empty(), "{text}");
    }
}

#[test]
fn a_file_with_no_whole_event_is_refused_with_the_byte() {
    let refusal = |text: &str| read(text).err().unwrap().to_string();
    assert_eq!(refusal(r#"{"traceEvents":[{"ph":"X""#), "the JSON is cut short at byte 25");
    assert_eq!(refusal(r#"{"traceEvents":[{"ph" "X"}]}"#), "expected ':' at byte 22, found '\\\"'");
    assert!(refusal("[1, 2]").contains("none of the formats"));
}

#[test]
fn damage_costs_only_the_event_that_it_is_in() {
    for damaged in [r#"{"ph":"X","name":"open"#, r#"{"ph":"X","args":{"a":{"b":1}"#, "\0\0\0", "printed {text}"] {
        let text = format!(r#"{{"traceEvents":[{SPAN},{damaged},{SPAN},{SPAN}],"beginningOfTime":5}}"#);
        let loaded = read(text).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans), ("partial", 3), "{damaged}");
        assert_eq!((loaded.reported("invalid_json"), loaded.about.started_at_unix_ns), (1, 6000), "{damaged}");
    }
}

#[test]
fn recovery_from_deep_damage_ends() {
    let loaded = read(format!("[{SPAN},{}!,{SPAN}]", r#"{"a":"#.repeat(20_000))).unwrap();
    assert_eq!(loaded.counts().spans, 2);
}

#[test]
fn begins_that_never_end_are_bounded() {
    let text = format!("[{SPAN},{}]", r#"{"ph":"B","ts":1},"#.repeat(1000));
    let loaded = testing::read_within(Limits { max_reader_memory: 10_000, ..Limits::default() }, text).unwrap();
    assert!(loaded.diagnostics.first_loss().unwrap().message.contains("--max-reader-memory"));
}

#[test]
fn the_files_of_a_run_share_one_clock() {
    let file = |zero| format!(r#"{{"traceEvents":[{SPAN}],"beginningOfTime":{zero}}}"#);
    let loaded = testing::read_run(&[("a", file(100).as_bytes()), ("b", file(150).as_bytes())]).unwrap();
    assert_eq!(spans(&loaded), [("a", 0, Some(2000)), ("a", 50_000, Some(2000))]);
    assert_eq!((loaded.about.started_at_unix_ns, loaded.catalog.tracks().len()), (101_000, 2));
}

#[test]
fn an_export_reads_back_the_same() {
    let example = include_bytes!("../../../../examples/trace.json").to_vec();
    for file in [fixture("chrome-json/viztracer.json"), fixture("chrome-json/node.json"), example] {
        let loaded = read(file).unwrap();
        let again = read(EXPORT.to_bytes(&loaded)).unwrap();
        assert_eq!((again.state(), spans(&again)), ("complete", spans(&loaded)));
        assert_eq!(again.counts(), tracedock_model::Counts { sources: 0, ..loaded.counts() });
        assert_eq!(again.about.started_at_unix_ns, loaded.about.started_at_unix_ns);
    }
}

#[test]
fn an_export_carries_what_the_format_has_no_field_for() {
    let loaded = testing::recorded(|recorder| {
        let track = recorder.track(&Track::new("queue \"0\"", TrackKind::Gpu));
        let site = recorder.site(&Site::at("a\\b", "<string>", 3));
        recorder.push(Span::new(track, site, -1500, 1));
        recorder.push(Span { track, site, duration_ns: Some(7), ..Span::default() });
        recorder.push(Span::open(track, site, None));
        recorder.push(Message { text: "line\n".into(), ..Message::default() });
        recorder.push(Flow { name: "f".into(), from: FlowEnd::at(track, 5), to: FlowEnd::at(track, 2) });
        for (name, builtin) in [("plain", false), ("a.b.c", false), ("dot.", true)] {
            recorder.push(Point { builtin, ..Point::new(recorder.counter(&Counter::new(name, "")), 0, 0.1) });
        }
    });
    let text = String::from_utf8(EXPORT.to_bytes(&loaded)).unwrap();
    assert!(text.contains(r#""source":"<string>:3""#) && !text.contains(r#""ts":-"#));
    serde_json::from_str::<serde_json::Value>(&text).unwrap();

    let again = read(text).unwrap();
    assert_eq!((again.counts(), totals(&again)), (loaded.counts(), totals(&loaded)));
    assert!(again.catalog.counters().eq(loaded.catalog.counters()));
    assert!(again.catalog.tracks().any(|(_, track)| track.name == "queue \"0\"" && track.kind == TrackKind::Gpu));
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(24))]

    #[test]
    fn exported_spans_nest_on_every_thread(times in prop::collection::vec((0i64..200, 0i64..900), 1..300)) {
        let loaded = testing::record(Limits::default(), |recorder| {
            let track = recorder.track(&Track::default());
            let site = recorder.site(&Site::named("a"));
            times.iter().for_each(|&(start, extra)| recorder.push(Span::new(track, site, start, extra / 100 * extra)));
            Ok("test")
        });
        let loaded = loaded.unwrap();
        let again = read(EXPORT.to_bytes(&loaded)).unwrap();
        prop_assert_eq!(spans(&again), spans(&loaded));

        let on_threads = again.events.spans.iter().filter(|span| again.catalog.track(span.track).kind == TrackKind::Thread);
        let bounds = |span: &Span| (span.track, span.start_ns.unwrap(), span.start_ns.unwrap() + span.duration_ns.unwrap());
        let bounds: Vec<_> = on_threads.map(bounds).collect();
        for (track, start, end) in &bounds {
            prop_assert!(!bounds.iter().any(|other| other.0 == *track && start < &other.1 && other.1 < *end && *end < other.2));
        }
    }
}

#[test]
fn time_that_two_v8_profiles_of_one_thread_cover_counts_once() {
    let profile = |id, tid, start, name| {
        format!(
            "{{'ph':'P','name':'Profile','id':{id},'pid':1,'tid':{tid},'ts':{start},'args':{{'data':{{'timeDeltas':[0,10,10,10],
             'cpuProfile':{{'nodes':[{{'id':1,'callFrame':{{'functionName':'{name}'}}}}],'samples':[1,1,1,1]}}}}}}}}"
        )
    };
    let loaded = events(&[profile(1, 5, 15, "late"), profile(2, 5, 0, "early"), profile(3, 6, 0, "other")].join(","));
    assert_eq!(json!(loaded.folded("wall")), json!({"early": 30_000, "late": 10_000, "other": 30_000}));
    assert_eq!((loaded.state(), loaded.reported("overlapping_profiles")), ("complete", 2));
}

#[test]
fn the_weights_of_a_runs_files_share_one_resolution() {
    let file = |weight| {
        format!(r#"{{"traceEvents":[],"samples":[{{"sf":1,"weight":{weight}}}],"stackFrames":{{"1":{{"name":"f"}}}}}}"#)
    };
    let loaded = testing::read_run(&[("a", file(100.0).as_bytes()), ("b", file(1.5).as_bytes())]).unwrap();
    assert_eq!(loaded.folded("weight_millionths")["f"], 101_500_000);
}

#[test]
fn the_kernels_of_pytorch_are_dispatches_whose_grid_counts_work_items() {
    let loaded = events(
        "{'ph':'X','cat':'kernel','name':'cuda','ts':1,'dur':2,'args':{'correlation':1,'grid':[8,2,1],'block':[32,4,1]}},
         {'ph':'X','cat':'kernel','name':'rocm','ts':4,'dur':1,
          'args':{'correlation':2,'kind':'Dispatch Kernel','grid':[512,1,1],'block':[64,1,1]}},
         {'ph':'X','cat':'gpu_memcpy','name':'copy','ts':6,'dur':1,'args':{'correlation':3}},
         {'ph':'X','cat':'kernel','name':'sys_read','ts':8,'dur':1}",
    );
    let dispatches = loaded.events.dispatches.iter();
    let shapes = dispatches.map(|it| json!([loaded.catalog.site(it.site).name, it.start_ns, it.grid, it.workgroup]));
    assert_eq!(
        shapes.collect_vec(),
        [json!(["cuda", 0, [256, 8, 1], [32, 4, 1]]), json!(["rocm", 3000, [], [64, 1, 1]])]
    );
    assert_eq!(spans(&loaded)[1], ("cuda", 0, Some(2000)));
}
