//! Files on different clocks, uploaded together.

use crate::testing::{Loaded, fixture, read_run};

const SECOND_NS: i64 = 1_000_000_000;
/// A wall-clock time in 2026.
const NOW_S: i64 = 1_798_000_000;

fn chrome(start_s: i64, zero_unix_s: Option<i64>) -> String {
    let base = zero_unix_s.map(|zero| format!(r#","baseTimeNanoseconds":{}"#, zero * SECOND_NS)).unwrap_or_default();
    let start_us = start_s * 1_000_000;
    format!(r#"{{"traceEvents":[{{"ph":"X","name":"chrome","pid":1,"tid":1,"ts":{start_us},"dur":5}}]{base}}}"#)
}

fn perf(time_s: i64) -> String {
    format!("w 5 {time_s}.000000: 10 cycles:\n\t1a leaf (/a)\n\n")
}

fn strace(stamp: impl std::fmt::Display) -> String {
    format!("{stamp}.000000 getpid() = 5 <0.000010>\n")
}

/// The files are named 0, 1 and so on, and must be given in the order that their formats are read in.
fn read(files: &[String]) -> Loaded {
    let names = ["0.dat", "1.dat", "2.dat"];
    read_run(&names.into_iter().zip(files.iter().map(String::as_bytes)).collect::<Vec<_>>()).unwrap()
}

#[track_caller]
fn assert_placed(files: &[String], offsets_s: &[i64], doubts: &[&str]) {
    let loaded = read(files);
    let spans = loaded.events.spans.iter().map(|span| span.start_ns);
    let offsets_ns: Vec<_> = spans.chain(loaded.events.samples.iter().map(|sample| sample.time_ns)).flatten().collect();
    assert_eq!(offsets_ns, Vec::from_iter(offsets_s.iter().map(|offset_s| offset_s * SECOND_NS)));
    assert_eq!(Vec::from_iter(loaded.diagnostics.iter().map(|diagnostic| diagnostic.code.as_str())), doubts);
    assert_eq!(loaded.state(), "complete");
}

#[test]
fn files_that_know_the_time_of_day_are_aligned_by_it() {
    let files = [chrome(500, Some(NOW_S - 500)), strace(NOW_S + 3)];
    assert_placed(&files, &[0, 3], &[]);
    assert_eq!(read(&files).about.started_at_unix_ns, NOW_S * SECOND_NS);
    assert_placed(&[chrome(NOW_S, None), chrome(0, Some(NOW_S - 2))], &[0, -2], &[]);
    assert_placed(&[chrome(0, Some(NOW_S)), chrome(0, Some(NOW_S + 7200))], &[0, 7200], &[]);
    assert_placed(&[strace(NOW_S), perf(NOW_S + 200_000)], &[0, 200_000], &["distant_file"]);
}

#[test]
fn files_that_share_a_clock_stay_aligned() {
    assert_placed(&[chrome(500, None), perf(502)], &[0, 2], &[]);
    assert_placed(&[chrome(0, None), chrome(30, None)], &[0, 30], &[]);
    assert_placed(&[perf(90_000), perf(80_000)], &[0, -10_000], &["distant_file"]);
    // The first file relates the machine's uptime to the time of day.
    assert_placed(&[chrome(500, Some(NOW_S - 500)), strace(NOW_S + 3), perf(501)], &[0, 3, 1], &[]);
}

#[test]
fn a_file_whose_clock_is_unrelated_starts_at_zero_and_is_named() {
    for files in [
        [chrome(NOW_S, None), perf(500)],
        [chrome(500, None), chrome(NOW_S, None)],
        [chrome(500, None), strace(NOW_S)],
        [chrome(0, None), perf(50)],
        [chrome(0, None), chrome(0, None)],
        [chrome(0, Some(NOW_S)), strace(NOW_S - 10_000_000)],
        [perf(500), perf(900_000)],
        [strace(NOW_S), strace("10:30:00")],
        [strace("10:30:00"), strace(NOW_S)],
    ] {
        assert_placed(&files, &[0, 0], &["unaligned_clock"]);
        assert!(read(&files).diagnostics[0].message.starts_with("1.dat: "));
    }
    assert_placed(&[chrome(NOW_S, None), perf(500), perf(504)], &[0, 0, 4], &["unaligned_clock"]);
}

#[test]
fn a_tracy_file_is_aligned_to_the_second() {
    let tracy = fixture("tracy-file/shop-0.14.0.tracy");
    let started_s = read_run(&[("a", &tracy)]).unwrap().about.started_at_unix_ns / SECOND_NS;
    let loaded = read_run(&[("a", &tracy), ("b", strace(started_s + 2).as_bytes())]).unwrap();
    assert_eq!(loaded.events.spans.last().unwrap().start_ns, Some(2 * SECOND_NS));
    assert_eq!(loaded.reported("coarse_clock"), 1);
}

#[test]
fn a_file_that_knows_both_clocks_relates_those_that_are_read_before_it() {
    let reference =
        format!("# reference time: 2026-12-23 04:26:40.000000 = {NOW_S}.000000 (TOD) = 500.000000000 (monotonic)");
    let files = [chrome(500, None), strace(NOW_S + 3), format!("{reference}\n{}", perf(501))];
    assert_placed(&files, &[0, 3, 1], &[]);
    assert_eq!(read(&files).about.started_at_unix_ns, NOW_S * SECOND_NS);
}

#[test]
fn the_rocprof_files_of_each_clock_stay_aligned_and_start_at_zero() {
    let kernels = |times_s: &[i64]| {
        let row = |time_s: &i64| format!("KERNEL_DISPATCH,1,1,k,{},{}\n", time_s * SECOND_NS, time_s * SECOND_NS + 5);
        let rows: String = times_s.iter().map(row).collect();
        format!("Kind,Agent_Id,Queue_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n{rows}")
    };
    assert_placed(&[kernels(&[502]), kernels(&[2_000_000]), kernels(&[500])], &[2, 0, 0], &["unaligned_clock"]);
    assert_placed(&[kernels(&[NOW_S]), kernels(&[500]), kernels(&[503])], &[0, 0, 3], &["unaligned_clock"]);

    let long_run = read(&[kernels(&Vec::from_iter((1..=2000).map(|step| step * 500))), kernels(&[999_999])]);
    assert_eq!(long_run.events.spans.last().unwrap().start_ns, Some(999_499 * SECOND_NS));
    assert_eq!(long_run.reported("unaligned_clock"), 0);
}

#[test]
fn rcp_traces_are_placed_by_their_clocks() {
    let trace = |time_s: i64| {
        let start_ns = time_s * SECOND_NS;
        format!("TraceFileVersion=3.2\n=====ocl Timestamp Output=====\n7\n1\n3 clFinish {start_ns} {}\n", start_ns + 5)
    };
    assert_placed(&[trace(500), trace(2_000_000), trace(502)], &[0, 0, 2], &["unaligned_clock"]);
}
