use std::io::Write;

use itertools::Itertools;
use tracedock_model::Span;
use tracedock_model::limits::Limits;

use crate::common::protobuf::Encoder;
use crate::testing::{Loaded, fixture, read, read_run, read_within};

const GEMM: &str = "void gemm<float, 16>(float*, int)";
/// When the run of process 4100 starts. An `f64` cannot hold it.
const START_NS: u64 = 9_100_000_000_000_001;
const CSV_FILES: &[&str] = &[
    "4100_kernel_trace.csv",
    "4100_memory_copy_trace.csv",
    "4100_memory_allocation_trace.csv",
    "4100_kernel_stats.csv",
    "4100_domain_stats.csv",
    "4100_hip_api_trace.csv",
    "4100_marker_api_trace.csv",
    "4100_counter_collection.csv",
    "4100_agent_info.csv",
];

fn bytes(name: &str) -> Vec<u8> {
    if name.ends_with(".pftrace") { pftrace() } else { fixture(&format!("rocprof/{name}")) }
}

fn text(name: &str) -> String {
    String::from_utf8(bytes(name)).unwrap()
}

fn run_of(names: &[&str]) -> Loaded {
    let files: Vec<_> = names.iter().map(|name| bytes(name)).collect();
    read_run(&names.iter().copied().zip(files.iter().map(Vec::as_slice)).collect::<Vec<_>>()).unwrap()
}

fn texts(files: &[(&str, &str)]) -> Loaded {
    read_run(&files.iter().map(|(name, text)| (*name, text.as_bytes())).collect::<Vec<_>>()).unwrap()
}

/// Sorted, as `track: name duration`.
fn spans(loaded: &Loaded) -> Vec<String> {
    let describe = |span: &Span| {
        let track = loaded.catalog.track(span.track);
        format!("{}: {} {}", track.name, loaded.catalog.site(span.site).name, span.duration_ns.unwrap())
    };
    loaded.events.spans.iter().map(describe).sorted().collect()
}

/// Sorted, as `from > to`, by the ids of the spans at their ends.
fn flows(loaded: &Loaded) -> Vec<String> {
    let name = |id: Option<u64>| {
        let span = loaded.events.spans.iter().find(|span| span.detail.as_ref().unwrap().id == id).unwrap();
        &loaded.catalog.site(span.site).name
    };
    let flows = loaded.events.flows.iter();
    flows.map(|flow| format!("{} > {}", name(flow.from.span_id), name(flow.to.span_id))).sorted().collect()
}

fn counters(loaded: &Loaded) -> Vec<String> {
    let readings = loaded.events.dispatches.iter().flat_map(|dispatch| &dispatch.counters);
    readings.map(|&(id, value)| format!("{} {value}", loaded.catalog.counter(id).name)).sorted().collect()
}

/// The calls and kernels of process 4100.
fn pftrace() -> Vec<u8> {
    let slices = [
        (1, "hip_api", "hipMemcpy", 2, 1000, 9000),
        (1, "hip_api", "hipGraphLaunch", 3, 10_000, 14_000),
        (1, "hip_api", "hipDeviceSynchronize", 5, 15_000, 60_000),
        (2, "kernel_dispatch", "void gemm<float, 16>(float*, int) [clone .kd]", 3, 20_000, 45_001),
        (2, "kernel_dispatch", "relu(float*) [clone .kd]", 3, 44_000, 52_000),
    ];
    let mut trace = Encoder::default();
    trace.message(1, |packet| {
        packet.message(60, |track| track.uint(1, 1).message(4, |it| it.uint(1, 4100).uint(2, 4100)))
    });
    trace.message(1, |packet| {
        packet.message(60, |track| track.uint(1, 2).bytes(2, "COMPUTE AGENT [1] QUEUE [0] (GPU)"))
    });
    for (track, category, name, id, start_ns, end_ns) in slices {
        let start_ns = START_NS + start_ns;
        let end_ns = START_NS + end_ns;
        let delta_ns = end_ns - start_ns;
        let notes =
            [("begin_ns", start_ns), ("end_ns", end_ns), ("delta_ns", delta_ns), ("tid", 4100), ("corr_id", id)];
        trace.message(1, |packet| {
            packet.uint(8, start_ns).uint(10, 1).message(11, |event| {
                let event = event.uint(9, 1).uint(11, track).bytes(22, category).bytes(23, name);
                notes.iter().fold(event, |event, (key, value)| event.message(4, |it| it.bytes(10, key).uint(3, *value)))
            })
        });
        trace.message(1, |packet| packet.uint(8, end_ns).uint(10, 1).message(11, |end| end.uint(9, 2).uint(11, track)));
    }
    trace.as_bytes().to_vec()
}

fn assert_is_process_4100(loaded: &Loaded) {
    assert_eq!((loaded.format, loaded.state(), &loaded.diagnostics[..]), ("rocprof", "complete", &[][..]));
    let expected = [
        "Agent 1 allocations: MEMORY_ALLOCATION_ALLOCATE 700",
        "Agent 1 copies: MEMORY_COPY_HOST_TO_DEVICE 5000",
        "Agent 1 queue 1: relu(float*) 8000",
        "Agent 1 queue 1: void gemm<float, 16>(float*, int) 25001",
        "thread 4100: hipDeviceSynchronize 45000",
        "thread 4100: hipGraphLaunch 4000",
        "thread 4100: hipMemcpy 8000",
        "thread 4100: step \"one\" 60500",
    ];
    assert_eq!(spans(loaded), expected);
    let gemm = format!("hipGraphLaunch > {GEMM}");
    assert_eq!(flows(loaded), ["hipGraphLaunch > relu(float*)", &gemm, "hipMemcpy > MEMORY_COPY_HOST_TO_DEVICE"]);
    assert_eq!(counters(loaded), ["SQ_WAVES 4096", "SQ_WAVES 64", "VALUBusy 12.25", "VALUBusy 61.5"]);
    let marks: Vec<_> = loaded.events.messages.iter().map(|mark| (mark.text.as_str(), mark.time_ns)).collect();
    assert_eq!(marks, [("launched", Some(14_000))]);
    assert_eq!((loaded.counts().dispatches, loaded.counts().samples), (2, 0));

    let dispatch = &loaded.events.dispatches[0];
    assert_eq!((&dispatch.grid[..], &dispatch.workgroup[..]), (&[512, 512, 1][..], &[16, 16, 1][..]));
    assert_eq!((dispatch.duration_ns, &dispatch.attributes.to_map()["vgprs"]), (Some(25_001), &24.into()));
    let queue = loaded.catalog.track(dispatch.track.unwrap());
    assert_eq!((queue.process.as_str(), queue.pid), ("Agent 1 (gfx90a)", Some(4100)));
    let mut kernels = loaded.events.spans.iter().filter(|span| Some(span.track) == dispatch.track);
    assert!(kernels.all(|span| span.self_ns == span.duration_ns), "kernels overlap without nesting");
}

#[test]
fn every_form_of_a_v3_run_gives_the_same_session() {
    assert_is_process_4100(&run_of(CSV_FILES));
    for name in ["4100_results.json", "4100_results.db"] {
        let loaded = read(bytes(name)).unwrap();
        assert_is_process_4100(&loaded);
        assert_eq!(loaded.about.metadata["command"], "./train --fast");
        let mut attributes = loaded.events.spans.iter().map(|span| span.detail.as_ref().unwrap().attributes.as_json());
        assert!(attributes.any(|json| json.contains(r#""arguments":{"sizeBytes":"65536"}"#)), "{name}");
        assert!(!format!("{:?}", loaded.about.metadata).contains("not-for-metadata"));
    }
}

#[test]
fn all_the_forms_together_count_nothing_twice_in_any_order() {
    let mut names = [CSV_FILES, &["4100_results.pftrace", "4100_results.json", "4100_results.db"]].concat();
    assert_is_process_4100(&run_of(&names[..10]));
    assert_is_process_4100(&run_of(&names));
    names.reverse();
    assert_is_process_4100(&run_of(&names));
}

#[test]
fn a_pftrace_supplies_what_the_other_files_lack() {
    let loaded = run_of(&["4100_results.pftrace", "4100_counter_collection.csv"]);
    let counts = loaded.counts();
    assert_eq!((counts.spans, counts.dispatches, counts.flows, counters(&loaded).len()), (5, 2, 2, 4));
    assert_eq!(read(pftrace()).unwrap().counts().spans, 5);
}

#[test]
fn json_with_sorted_keys_reads_the_same() {
    let document: serde_json::Value = serde_json::from_slice(&bytes("4100_results.json")).unwrap();
    let text = serde_json::to_string_pretty(&document).unwrap();
    assert!(text.find("\"kernel_dispatch\"") < text.find("\"kernel_symbols\""));
    assert_is_process_4100(&read(text).unwrap());
}

#[test]
fn ranks_with_equal_times_and_ids_stay_apart() {
    let [calls, copies] = ["4100_hip_api_trace.csv", "4100_memory_copy_trace.csv"].map(text);
    let other_calls = calls.replace("4100", "4200");
    let loaded = texts(&[
        ("rank0_memory_copy_trace.csv", &copies),
        ("rank1_memory_copy_trace.csv", &copies),
        ("rank0_hip_api_trace.csv", &calls),
        ("rank1_hip_api_trace.csv", &other_calls),
    ]);
    let pid = |track| loaded.catalog.track(track).pid.unwrap();
    let ends: Vec<_> = loaded.events.flows.iter().map(|flow| (pid(flow.from.track), pid(flow.to.track))).collect();
    assert_eq!((loaded.counts().spans, &ends[..]), (8, &[(4100, 4100), (4200, 4200)][..]));
}

#[test]
fn counter_passes_are_separate_executions_even_with_one_pid() {
    let first = text("4100_counter_collection.csv");
    let second = first.replace("91000000000", "91000000007");
    let loaded =
        texts(&[("pmc_1/4100_counter_collection.csv", &first), ("pmc_2/4100_counter_collection.csv", &second)]);
    let [a, _, b, _] = &loaded.events.dispatches[..] else { panic!("each pass has two dispatches") };
    assert_ne!(a.track, b.track);
}

#[test]
fn counters_without_times_join_their_kernel_by_correlation_id() {
    let readings = "Correlation_Id,Dispatch_Id,Agent_Id,Process_Id,Kernel_Name,Counter_Name,Counter_Value\n\
                    4,1,1,9,\"f\",\"SQ_WAVES\",2.0\n4,1,1,9,\"f\",\"SQ_WAVES\",3.0\n";
    let kernels =
        "Kind,Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\nKERNEL_DISPATCH,1,f,4,10,15\n";
    let loaded = texts(&[("9_kernel_trace.csv", kernels), ("9_counter_collection.csv", readings)]);
    assert_eq!((spans(&loaded), counters(&loaded)), (vec!["Agent 1 kernels: f 5".into()], vec!["SQ_WAVES 5".into()]));
    assert_eq!(loaded.counts().dispatches, 1);
}

#[test]
fn v1_json_and_sqlite_give_exact_times_alone_and_together() {
    let kernel = "scale(float*, int) [clone .kd]";
    for names in [&["v1.json"][..], &["v1.db"], &["v1.db", "v1.csv", "v1.json"]] {
        let loaded = run_of(names);
        let expected = [
            &format!("GPU 0 queue 0: {kernel} 7250"),
            "copies: async-copy 12000",
            "thread 52: hipLaunchKernel 3000",
            "thread 52: hipMemcpy 19000",
            "thread 52: hsa_amd_memory_async_copy 2228",
            "thread 52: hsa_dispatch 0",
            "thread 52: step 59500",
        ];
        assert_eq!(spans(&loaded), expected, "{names:?}");
        assert_eq!(flows(&loaded), ["hsa_amd_memory_async_copy > async-copy", &format!("hsa_dispatch > {kernel}")]);
        assert_eq!((loaded.state(), counters(&loaded)), ("complete", vec!["Wavefronts 64".into()]));
    }
}

#[test]
fn an_early_v1_trace_has_lanes_in_place_of_pids() {
    let text = r#"{ "traceEvents":[{}
        ,{"ph":"X","pid":"2","tid":"77","ts":"1","dur":"2","args":{"BeginNs":"1000","EndNs":"3000","pid":"2","tid":"77","Name":"hipLaunchKernel"}}
        ,{"ph":"X","pid":"6","tid":"1","ts":"5","dur":"1","args":{"BeginNs":"5000","EndNs":"6001","dev-id":"0","queue-id":"0","Name":"f()","pid":"6","tid":"1","proc-id":"77"}}
        ,{"ts":3,"ph":"s","id":0,"pid":2,"tid":77},{"ts":5,"ph":"t","id":0,"pid":6,"tid":1}]}"#;
    let loaded = read(text).unwrap();
    assert_eq!(flows(&loaded), ["hipLaunchKernel > f()"]);
    assert_eq!(Vec::from_iter(loaded.catalog.tracks().map(|(_, track)| track.pid)), [Some(77); 2]);
}

#[test]
fn the_files_of_a_v2_run_are_joined_by_their_suffix() {
    let ops = "Domain,Operation,Kernel_Name,Start_Timestamp,Stop_Timestamp,Correlation_ID\n\n\
               HIP_OPS_DOMAIN,KernelExecution,\"f(int, int)\",30,45,1\nHIP_OPS_DOMAIN,CopyDeviceToHost,,50,52,0\n";
    let api =
        "Domain,Function,Start_Timestamp,End_Timestamp,Correlation_ID\n\nHIP_API_DOMAIN,hipLaunchKernel,10,20,1\n";
    let marks = "Domain,ROCTX_ID,Message,Timestamp\n\nROCTX_DOMAIN,0,ready, steady,5\n";
    let loaded = texts(&[("hcc_ops_trace_31.csv", ops), ("hip_api_trace_31.csv", api), ("roctx_trace_31.csv", marks)]);
    assert_eq!(spans(&loaded), ["calls: hipLaunchKernel 10", "copies: CopyDeviceToHost 2", "kernels: f(int, int) 15"]);
    assert_eq!(flows(&loaded), ["hipLaunchKernel > f(int, int)"]);
    assert_eq!(loaded.events.messages[0].text, "ready, steady");
}

#[test]
fn the_rows_of_a_devices_chiplets_are_one_dispatch() {
    let text = "Dispatch_ID,GPU_ID,Kernel_Name,Start_Timestamp,End_Timestamp,XCC_Index,SQ_WAVES,VALUBusy\n\
                0,2,f,10,20,0,3,40\n0,2,f,10,20,1,4,60\n";
    let loaded = read(text).unwrap();
    assert_eq!((loaded.counts().spans, counters(&loaded)), (1, vec!["SQ_WAVES 7".into(), "VALUBusy 50".into()]));
}

#[test]
fn rows_may_lack_the_two_handles_that_their_header_names() {
    let loaded = read(text("v1.csv").replace("\"0x0\",\"0x7f00\",", "")).unwrap();
    assert_eq!((loaded.state(), loaded.events.spans[0].duration_ns), ("complete", Some(7250)));
}

#[test]
fn bad_times_cost_the_span_and_never_the_counters() {
    for (times, state, code) in [
        ("8.1097E+14,8.1097E+14", "partial", "bad_times"),
        ("0,900", "complete", "impossible_times"),
        ("900,800", "complete", "impossible_times"),
    ] {
        let loaded = read(format!("Index,KernelName,gpu-id,SQ_WAVES,BeginNs,EndNs\n0,f,0,8,{times}\n")).unwrap();
        assert_eq!((loaded.state(), loaded.reported(code), loaded.counts().spans), (state, 1, 0));
        assert_eq!(counters(&loaded), ["SQ_WAVES 8"]);
    }
    let early = read("Index,KernelName,gpu-id,DispatchNs,BeginNs,EndNs\n0,f,0,500,100,900\n").unwrap();
    assert_eq!((early.counts().spans, early.reported("begins_before_dispatch")), (1, 1));
}

#[test]
fn stats_are_a_profile_of_what_was_not_traced_and_a_check_of_the_rest() {
    let stats = run_of(&["4100_domain_stats.csv", "4100_kernel_stats.csv"]);
    assert_eq!(Vec::from_iter(stats.folded("time")), [("relu(float*)".into(), 8000), (GEMM.into(), 25_001)]);
    assert_eq!((stats.counts().spans, run_of(&["4100_domain_stats.csv"]).folded("calls")["KERNEL_DISPATCH"]), (0, 2));

    let stats =
        "Name,Calls,TotalDurationNs,AverageNs,Percentage\nscale(float*, int).kd,2,9,4,50.0\nhipFree,3,9,3,50.0\n";
    let loaded = texts(&[("v1.stats.csv", stats), ("v1.csv", &text("v1.csv"))]);
    assert_eq!(Vec::from_iter(loaded.folded("calls")), [("hipFree".into(), 3)]);
    assert_eq!(loaded.reported("stats_differ"), 1);
}

#[test]
fn a_list_of_devices_is_complete_and_a_run_with_no_rows_is_empty() {
    let agents = read(bytes("4100_agent_info.csv")).unwrap();
    assert_eq!((agents.state(), &agents.about.metadata["devices"][1]["name"]), ("complete", &"gfx90a".into()));

    let header = "Dispatch_ID,Kernel_Name\n";
    let nothing = texts(&[("a.csv", header), ("b.csv", &text("4100_agent_info.csv"))]);
    assert_eq!((nothing.state(), nothing.reported("no_events")), ("empty", 1));
    let stub = read(r#",{"args":{"name":"COPY"},"ph":"M","pid":1,"name":"process_name","sort_index":0}"#).unwrap();
    assert_eq!((stub.state(), stub.reported("no_api_trace")), ("empty", 1));
}

#[test]
fn a_cut_file_keeps_what_came_before_the_cut() {
    for (name, cut, spans) in [
        ("4100_kernel_trace.csv", 50, 1),
        ("4100_hip_api_trace.csv", 5, 2),
        ("4100_results.json", 90, 7),
        ("4100_results.db", 512, 7),
    ] {
        let whole = bytes(name);
        let loaded = read(&whole[..whole.len() - cut]).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans), ("partial", spans), "{name}");
    }
}

#[test]
fn dispatches_beyond_the_memory_limit_are_recorded_early() {
    let rows: String = (1..=500).map(|index| format!("{index},f,0,1\n")).collect();
    let limits = Limits { max_reader_memory: 64 << 10, ..Limits::default() };
    let loaded = read_within(limits, format!("Index,KernelName,gpu-id,SQ_WAVES\n{rows}")).unwrap();
    assert_eq!((loaded.state(), loaded.counts().dispatches), ("complete", 500));
}

#[test]
fn nothing_that_a_database_defines_is_run() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&bytes("v1.db")).unwrap();
    let changes = "CREATE VIEW KFD AS SELECT 1 AS BeginNs, 2 AS EndNs, 'from a view' AS Name;
                   ALTER TABLE KERN ADD COLUMN Generated AS (length(KernelName));
                   PRAGMA journal_mode = WAL";
    rusqlite::Connection::open(file.path()).unwrap().execute_batch(changes).unwrap();
    let loaded = read(std::fs::read(file.path()).unwrap()).unwrap();
    assert_eq!((loaded.state(), spans(&loaded)), ("complete", spans(&run_of(&["v1.db"]))));
    assert_eq!(counters(&loaded), ["Wavefronts 64"]);
}

#[test]
fn a_row_of_sums_from_a_spreadsheet_is_not_counted() {
    let kernels = read("Index,KernelName,gpu-id,BeginNs,EndNs\n0,f,0,10,20\nTotal,,,10,20\n").unwrap();
    assert_eq!((kernels.state(), kernels.counts().dispatches), ("complete", 1));
    let stats = read("Name,Calls,TotalDurationNs\ntotal,1,50\nf,2,30\nTotal,3,80\n").unwrap();
    assert_eq!(Vec::from_iter(stats.folded("time")), [("f".into(), 30), ("total".into(), 50)]);
}

#[test]
fn a_counter_with_no_value_does_not_split_its_dispatch() {
    let header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp";
    for value in ["nan", "", "inf"] {
        let loaded = read(format!("{header}\n1,1,f,VALUBusy,{value},10,30\n1,1,f,SQ_WAVES,8,10,30\n")).unwrap();
        assert_eq!((loaded.counts().spans, loaded.counts().dispatches), (1, 1), "{value}");
        assert_eq!(loaded.events.dispatches[0].counters.iter().map(|(_, value)| *value).collect::<Vec<_>>(), [8.0]);
    }
}

#[test]
fn times_with_a_fraction_are_rounded() {
    let kernels =
        read("Index,KernelName,gpu-id,BeginNs,EndNs\n0,f,0,5000000000000010.25,5000000000000030.75\n").unwrap();
    assert_eq!((kernels.state(), kernels.events.spans[0].duration_ns), ("complete", Some(21)));
    let stats = read("Name,Calls,TotalDurationNs\nf,2,30.5\n").unwrap();
    assert_eq!((stats.state(), stats.folded("time")["f"]), ("complete", 31));
}

#[test]
fn a_row_of_units_is_no_record_and_other_units_of_time_are_refused() {
    let with_units = |name: &str, units: &str| text(name).replacen('\n', &format!("\n{units}\n"), 1);
    let kernels = |unit| with_units("4100_kernel_trace.csv", &format!(",,,,,,,,-,{unit},{unit},B{}", ",".repeat(10)));
    let loaded = read(kernels("[ns]").repeat(2)).unwrap();
    assert_eq!((loaded.state(), loaded.reported("units_row")), ("complete", 1));
    assert_eq!(loaded.counts(), read(text("4100_kernel_trace.csv").repeat(2)).unwrap().counts());
    let loaded = read(kernels("ns")).unwrap();
    assert_eq!((loaded.counts().dispatches, loaded.events.dispatches[0].duration_ns), (2, Some(25_001)));

    let stats = read(with_units("4100_kernel_stats.csv", ",-,ns,ns,%,ns,ns,ns")).unwrap();
    assert_eq!((stats.state(), stats.folded("time")[GEMM]), ("complete", 25_001));
    let refusal = read(kernels("(µs)")).err().unwrap().to_string();
    assert!(refusal.contains("line 2 says that Start_Timestamp is in µs"), "{refusal}");
}
