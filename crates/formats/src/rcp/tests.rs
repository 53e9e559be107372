use tracedock_model::Dispatch;
use tracedock_model::limits::Limits;

use crate::testing::{Loaded, fixture, read, read_run, read_within};

fn text(name: &str) -> String {
    String::from_utf8(fixture(&format!("rcp/{name}"))).unwrap()
}

fn totals(loaded: &Loaded, name: &str) -> (usize, i64) {
    let spans = loaded.events.spans.iter().filter(|span| loaded.catalog.site(span.site).name == name);
    (spans.clone().count(), spans.filter_map(|span| span.duration_ns).sum())
}

fn counters<'a>(loaded: &'a Loaded, dispatch: &Dispatch) -> Vec<(&'a str, f64)> {
    dispatch.counters.iter().map(|&(id, value)| (loaded.catalog.counter(id).name.as_str(), value)).collect()
}

#[test]
fn an_opencl_trace_gives_calls_commands_markers_and_flows() {
    let loaded = read(text("ocl.atp")).unwrap();
    let counts = loaded.counts();
    assert_eq!((loaded.format, loaded.state()), ("rcp", "complete"));
    assert_eq!((counts.spans, counts.flows, counts.dispatches), (24, 6, 4));
    assert_eq!(totals(&loaded, "saxpy"), (3, 1_235_040));
    assert_eq!(totals(&loaded, "CL_COMMAND_WRITE_BUFFER"), (1, 12_480));
    assert_eq!((totals(&loaded, "step").0, totals(&loaded, "last step")), (2, (1, 442_954)));

    let span = |id| loaded.events.spans.iter().find(|span| span.detail.as_ref().is_some_and(|it| it.id == id)).unwrap();
    let flow = &loaded.events.flows[1];
    let call = span(flow.from.span_id);
    let kernel = span(flow.to.span_id);
    assert_eq!(call.detail.as_ref().unwrap().attributes.to_map()["result"], "CL_SUCCESS");
    assert_eq!(loaded.catalog.track(kernel.track).name, "gfx906 queue 0");
    assert_eq!((kernel.depth, kernel.self_ns), (Some(0), Some(410_080)));
}

#[test]
fn the_environment_stays_out_of_the_metadata() {
    let metadata = read(text("ocl.atp")).unwrap().about.metadata;
    assert_eq!(metadata["arguments"], "--n=4096 --mode fast");
    assert!(!format!("{metadata:?}").contains("not-for-metadata"));
}

#[test]
fn an_hsa_trace_gives_kernels_with_their_launch_shape() {
    let loaded = read(text("hsa.atp")).unwrap();
    assert_eq!((loaded.state(), loaded.counts().spans, loaded.counts().flows), ("complete", 16, 1));
    assert_eq!(totals(&loaded, "void ops::gemm<float, 16, true>"), (3, 185_340));
    assert_eq!(totals(&loaded, "async-copy"), (1, 33_700));
    let dispatch = &loaded.events.dispatches[0];
    assert_eq!((&dispatch.grid[..], &dispatch.workgroup[..]), (&[4096, 1, 1][..], &[256, 1, 1][..]));

    let older = read(text("hsa_codexl_v31.atp")).unwrap();
    assert_eq!((older.state(), totals(&older, "vector_copy")), ("complete", (2, 109_640)));
}

#[test]
fn values_that_overflow_their_columns_are_told_apart() {
    let text = "TraceFileVersion=3.2\n=====hsa Timestamp Output=====\n7\n1\n\
                126  hsa_amd_profiling_convert_tick_to_system_domain1000 1025\n\
                =====ocl Timestamp Output=====\n7\n1\n\
                66 clEnqueueNDRangeKernel 1 2 4592 CL_COMMAND_NDRANGE_KERNEL 1 2 3 9 0 0x1 0 0x2 \
                Intel(R)_Core(TM)_i7_CPU_@_3.40GHz0x20C4D80 scale {8,8} {NULL}\n";
    let loaded = read(text).unwrap();
    assert_eq!(totals(&loaded, "hsa_amd_profiling_convert_tick_to_system_domain"), (1, 25));
    assert_eq!((loaded.state(), totals(&loaded, "scale")), ("complete", (1, 6)));
    assert_eq!(loaded.events.dispatches[0].grid, [8, 8]);
}

#[test]
fn a_cut_trace_keeps_its_whole_rows_and_is_partial() {
    let whole = text("ocl.atp");
    let loaded = read(&whole[..whole.find("86400306003747").unwrap() + 5]).unwrap();
    assert_eq!((loaded.state(), loaded.counts().spans), ("partial", 8));
    assert_eq!(read(whole.trim_end()).unwrap().state(), "complete");
}

#[test]
fn a_marker_that_never_ends_is_an_open_span() {
    let loaded =
        read("TraceFileVersion=3.2\n=====Perfmarker Output=====\n7\n1\nclBeginPerfMarker a 5 my app\n").unwrap();
    assert_eq!((loaded.state(), loaded.counts().open_spans, loaded.reported("unbalanced_markers")), ("complete", 1, 1));
}

#[test]
fn a_counter_table_reads_the_same_with_any_separator() {
    let commas = text("ocl.csv");
    for table in
        [commas.replace(',', ";").replace('.', ","), commas.replace(',', "\t"), commas.replace(',', "~"), commas]
    {
        let loaded = read(&table).unwrap();
        assert_eq!((loaded.state(), loaded.counts().dispatches, loaded.counts().spans), ("complete", 4, 0));
        assert_eq!(Vec::from_iter(loaded.folded("gpu_time")), [("reduce".into(), 88_320), ("saxpy".into(), 1_235_040)]);
        let first = &loaded.events.dispatches[0];
        assert_eq!(counters(&loaded, first), [("Wavefronts", 64.0), ("VALUBusy", 12.5), ("FetchSize", 32.06)]);
        assert_eq!((first.duration_ns, &first.grid[..]), (Some(410_080), &[4096, 1, 1][..]));
    }
}

#[test]
fn the_oldest_counter_table_lists_copies_that_are_not_dispatches() {
    let text = "Method, ExecutionOrder, GlobalWorkSize, GroupWorkSize, KernelTime, LocalMem, MemTransferSize, ALU\n\
                BufHostToDevice, 1, , , , , 4096, \nblur_x, 2, {64; 2; 1}, {8; 1; 1}, 1.5, 0,, 7.25\n";
    let loaded = read(text).unwrap();
    let [dispatch] = &loaded.events.dispatches[..] else { panic!("one kernel ran") };
    assert_eq!((loaded.folded("gpu_time")["blur_x"], &dispatch.grid[..]), (1_500_000, &[64, 2, 1][..]));
}

#[test]
fn the_files_of_a_run_give_one_dispatch_for_each_launch() {
    let [trace, table, occupancy] = ["ocl.atp", "ocl.csv", "ocl.occupancy"].map(text);
    let files = [("a.atp", trace.as_bytes()), ("b.csv", table.as_bytes()), ("c.occupancy", occupancy.as_bytes())];
    let loaded = read_run(&files).unwrap();
    assert_eq!((loaded.counts().spans, loaded.counts().dispatches), (24, 4));
    let last = &loaded.events.dispatches[3];
    assert_eq!(counters(&loaded, last)[2..], [("FetchSize", 16.0), ("Kernel occupancy", 50.0)]);
    assert_eq!(read_run(&files[1..]).unwrap().counts().dispatches, 4);

    let [trace, table] = ["hsa.atp", "hsa.csv"].map(text);
    let with = |name| read_run(&[("a.atp", trace.as_bytes()), (name, table.as_bytes())]).unwrap().counts().dispatches;
    assert_eq!((with("a.csv"), with("other.csv")), (5, 8));
}

#[test]
fn an_occupancy_table_with_fewer_rows_than_announced_is_partial() {
    let table = text("ocl.occupancy");
    assert_eq!(read(&table).unwrap().state(), "complete");
    assert_eq!(read(&table[..table.find("4107,").unwrap()]).unwrap().state(), "partial");
}

#[test]
fn a_run_that_saw_no_kernel_is_empty_and_names_the_likely_cause() {
    let table = text("ocl.csv");
    for end in ["Method", "saxpy__"] {
        let loaded = read(&table[..table.find(end).unwrap()]).unwrap();
        assert_eq!(loaded.state(), "empty");
        assert!(loaded.diagnostics[0].message.contains("see only OpenCL"));
    }
}

#[test]
fn a_trace_reads_the_same_whatever_ends_its_lines() {
    for line_end in ["\r", "\r\n", "\r\r\n"] {
        let trace: String = text("ocl.atp").lines().flat_map(|line| [line, line_end]).collect();
        // No line is as long as this limit, though the file is.
        let limits = Limits { max_record_size: 1000, ..Limits::default() };
        let loaded = read_within(limits, format!("Nightly run{line_end}{trace}")).unwrap();
        assert_eq!((loaded.state(), loaded.counts().spans), ("complete", 24), "{line_end:?}");
        assert_eq!(totals(&loaded, "saxpy"), (3, 1_235_040), "{line_end:?}");
    }
}

#[test]
fn a_row_of_units_is_no_dispatch() {
    let table = |unit| format!("Method,ExecutionOrder,GlobalWorkSize,Time\n,-,items,{unit}\nsaxpy,1,{{64 1 1}},0.5\n");
    let loaded = read(table("ms")).unwrap();
    assert_eq!((loaded.counts().dispatches, loaded.folded("gpu_time")["saxpy"]), (1, 500_000));
    assert!(read(table("s")).err().unwrap().to_string().contains("Time is in s"));
}
