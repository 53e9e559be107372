use serde_json::{Value, json};
use tracedock_model::{Level, Span};

use crate::testing::{Loaded, fixture, read, read_growing, read_run};

fn load(name: &str) -> Loaded {
    read(fixture(&format!("strace/{name}.strace"))).unwrap()
}

fn calls<'a>(log: &'a Loaded, name: &str) -> Vec<&'a Span> {
    log.events.spans.iter().filter(|span| log.catalog.site(span.site).name == name).collect()
}

fn attributes(span: &Span) -> Value {
    span.detail.as_ref().unwrap().attributes.to_map().into()
}

fn messages(log: &Loaded, is_output: bool) -> Vec<&str> {
    log.events.messages.iter().filter(|message| message.is_output == is_output).map(|message| &*message.text).collect()
}

fn tracks(log: &Loaded) -> Vec<(&str, Option<i64>)> {
    log.catalog.tracks().map(|(_, track)| (&*track.name, track.pid)).collect()
}

const PRINTED: [&str; 5] = ["No module named 'plots'", "loss(train) = 15", "say \"hi", "f(x) = 5", "12 (done"];

#[test]
fn calls_and_errors_agree_with_the_table_that_strace_printed() {
    let log = load("threads");
    assert_eq!((log.format, log.state(), log.counts().spans, log.counts().open_spans), ("strace", "complete", 13, 0));
    let failed = log.events.spans.iter().filter(|span| attributes(span)["errno"] == "ENOENT");
    assert_eq!(failed.map(|span| &*log.catalog.site(span.site).name).collect::<Vec<_>>(), ["access", "execve"]);
    assert_eq!(log.counts().samples, 0);
    assert_eq!(log.about.started_at_unix_ns, 1_798_174_728_138_500_000);
    assert_eq!(tracks(&log), [("job 22088", Some(22088)), ("job 22089", Some(22088)), ("job 22090", Some(22090))]);
}

#[test]
fn an_unfinished_call_and_its_resumption_are_one_span() {
    let log = load("threads");
    let [span] = calls(&log, "read")[..] else { panic!("one read") };
    assert_eq!((span.start_ns, span.duration_ns, span.self_ns), (Some(1_313_000), Some(50_135_000), Some(50_135_000)));
    assert_eq!(attributes(span), json!({"args": "3<pipe:[26479]>, \"tick\", 4", "ret": 4}));
}

#[test]
fn a_path_that_imitates_a_result_is_not_taken_for_one() {
    let log = load("threads");
    let span = calls(&log, "openat")[0];
    assert_eq!((span.duration_ns, &attributes(span)["ret"]), (Some(79_000), &json!(5)));
    assert_eq!(attributes(span)["note"], r"</srv/demo/st/odd) = 5 \0741.0\76.txt>");
}

#[test]
fn exits_and_signals_are_messages() {
    let log = load("threads");
    let exit = log.events.messages.iter().find(|message| message.text == "exited with 127").unwrap();
    assert_eq!((exit.level, log.catalog.track(exit.track.unwrap()).tid), (Some(Level::Warning), Some(22090)));
    assert!(messages(&log, false).iter().any(|text| text.starts_with("SIGCHLD {") && text.contains("si_status=127")));
}

#[test]
fn lines_with_and_without_an_id_find_their_task() {
    let log = load("stderr");
    assert_eq!((log.state(), log.counts().spans), ("complete", 13));
    assert_eq!(tracks(&log), [("job 22094", Some(22094)), ("job 22095", Some(22094)), ("job 22096", Some(22096))]);
    let clone = "child_stack=NULL, flags=CLONE_CHILD_CLEARTID|CLONE_CHILD_SETTID|SIGCHLD, child_tidptr=0x2f26e690";
    assert_eq!(attributes(calls(&log, "clone")[0])["args"], clone);
    assert_eq!(messages(&log, true), PRINTED);
}

#[test]
fn output_inside_a_call_is_kept_apart_from_it() {
    let clean = String::from_utf8(fixture("strace/output.strace")).unwrap();
    let unpadded = regex::Regex::new(" += ").unwrap().replace_all(&clean, " = ");
    let pasted = format!("It fails like this:\r\n\r\n$ strace ./job\r\n{}$ ", unpadded.replace('\n', "\r\n"));
    for text in [&clean, &pasted] {
        let log = read(text).unwrap();
        assert_eq!((log.state(), log.counts().spans), ("complete", 9));
        assert!(messages(&log, true).windows(5).any(|lines| lines == PRINTED));
        let wait = calls(&log, "wait4")[0];
        assert_eq!(attributes(wait)["args"], "-1, [{WIFEXITED(s) && WEXITSTATUS(s) == 127}], 0, NULL");
        assert_eq!((wait.start_ns, wait.duration_ns), (None, None));
        assert_eq!(attributes(calls(&log, "write")[2]), json!({"args": "2, \"12 (done\", 8", "ret": 8}));
        assert_eq!((log.reported("no_timestamps"), log.reported("no_durations")), (1, 1));
    }
}

#[test]
fn output_between_calls_is_never_a_call() {
    let log =
        read("close(3) = 0\nloss(train) = 15\n    open(path,\n50%close(4) = 0\nnewcall(1) = -1 EPERM (No)\n").unwrap();
    assert_eq!(messages(&log, true), ["loss(train) = 15", "    open(path,", "50%"]);
    assert_eq!((log.state(), calls(&log, "close").len(), calls(&log, "newcall").len()), ("complete", 2, 1));
}

#[test]
fn a_number_before_output_does_not_make_it_the_line_of_a_task() {
    let log = read("close(3) = 0\n7 read(the manual\n1[pid 9] close(4) = 0\n").unwrap();
    assert_eq!((log.state(), messages(&log, true)), ("complete", vec!["7 read(the manual", "1"]));
    assert_eq!(tracks(&log), [("task 9", Some(9))]);
}

#[test]
fn a_call_may_have_output_both_before_it_and_inside_it() {
    let log =
        read("[pid 7] close(3) = 0\n[pid 8] close(3) = 0\nopen(x\n7open(y[pid 7] close(4inside\n) = 0\n").unwrap();
    assert_eq!((log.state(), log.counts().spans), ("complete", 3));
    assert_eq!(messages(&log, true), ["open(x", "7open(y", "inside"]);
    let log = read("[pid 7] close(3) = 0\n50%[pid 7] close(4strace: Process 8 attached\n) = 0\n").unwrap();
    assert_eq!((log.counts().spans, messages(&log, true)), (2, vec!["50%"]));
}

#[test]
fn colours_no_break_spaces_and_carriage_returns_change_nothing() {
    let text = String::from_utf8(fixture("strace/threads.strace")).unwrap();
    let coloured = text.replace("read", "\x1b[32mread\x1b[0m");
    for copied in [coloured, text.replace(' ', "\u{a0}"), text.replace('\n', "\r")] {
        let log = read(copied).unwrap();
        assert_eq!((log.state(), log.events.spans), ("complete", load("threads").events.spans));
    }
}

#[test]
fn the_files_of_each_task_are_one_run() {
    let files = ["task.22108", "task.22106", "task.22107"].map(|name| (name, fixture(&format!("strace/{name}"))));
    let log = read_run(&files.each_ref().map(|(name, bytes)| (*name, &bytes[..]))).unwrap();
    assert_eq!((log.state(), log.counts().spans), ("complete", 13));
    assert_eq!(tracks(&log), [("job 22106", Some(22106)), ("job 22107", Some(22106)), ("job 22108", Some(22108))]);
    assert_eq!(calls(&log, "read")[0].start_ns, Some(1_124_000));
}

#[test]
fn a_table_alone_is_a_profile() {
    let log = load("table");
    assert_eq!((log.state(), log.counts().spans), ("complete", 0));
    assert_eq!(["calls", "errors"].map(|metric| log.folded(metric).values().sum::<i64>()), [13, 2]);
    assert_eq!((log.folded("time")["wait4"], log.folded("errors")["execve"]), (50_604_000, 1));

    let chosen = read("syscall errors calls\n---- ---\nread 7\naccess 2 3\n---- ---\ntotal 2 10\n").unwrap();
    assert_eq!((chosen.folded("calls")["read"], chosen.folded("errors")["access"]), (7, 2));
    assert_eq!(read(&fixture("strace/table.strace")[..300]).unwrap().state(), "partial");
}

#[test]
fn frames_become_the_stack_of_the_line_above() {
    let log = load("stacks");
    let stack = &calls(&log, "access")[0].detail.as_ref().unwrap().stack;
    let frames: Vec<_> = stack.iter().map(|&id| log.catalog.site(id)).map(|site| (&*site.name, &*site.file)).collect();
    assert_eq!(frames, [("access", "/srv/demo/st/job"), ("start_thread", "/srv/demo/st/job")]);
    let signal = log.events.messages.iter().find(|message| message.text.starts_with("SIGCHLD")).unwrap();
    assert_eq!((signal.stack.len(), signal.time_ns), (2, Some(51_675_000)));
    assert_eq!(messages(&log, true), [""; 0]);
}

#[test]
fn a_time_of_day_runs_on_past_midnight() {
    let log = read("23:59:59.900000 close(3) = 0\n00:00:00.100000 close(4) = 0\n").unwrap();
    assert_eq!(log.events.spans[1].start_ns, Some(200_000_000));
}

#[test]
fn an_execve_in_a_thread_resumes_under_the_leader() {
    let text = "7 pause( <unfinished ...>\n8 execve(\"/bin/true\", [], 0x1 <unfinished ...>\n7 <... pause resumed>) = ?\n\
                7 +++ superseded by execve in pid 8 +++\n7 <... execve resumed>) = 0\n\
                7 read(0, 0x1, 4) = ? ERESTARTSYS (To be restarted if SA_RESTART is set)\n7 +++ killed by SIGINT +++\n";
    let log = read(text).unwrap();
    assert_eq!((log.state(), log.counts().spans, log.counts().open_spans), ("complete", 2, 1));
    assert_eq!(attributes(calls(&log, "execve")[0])["args"], "\"/bin/true\", [], 0x1");
    assert_eq!(attributes(calls(&log, "read")[0])["errno"], "ERESTARTSYS");
}

#[test]
fn an_excerpt_may_resume_a_call_that_it_never_started() {
    let log = read("7 10:00:05.000000 <... read resumed>\"a\", 1) = 1 <2.000000>\n").unwrap();
    assert_eq!((log.state(), log.events.spans[0].start_ns), ("complete", Some(-2_000_000_000)));
}

#[test]
fn a_cut_log_is_partial_and_keeps_its_open_calls() {
    let whole = String::from_utf8(fixture("strace/threads.strace")).unwrap();
    let log = read(&whole[..whole.find(" <0.050135>").unwrap()]).unwrap();
    assert_eq!((log.state(), log.counts().spans, log.counts().open_spans), ("partial", 3, 1));
    assert_eq!(log.diagnostics[0].message, "line 5 is cut short, so the log ends early");
    assert_eq!(read(whole.trim_end()).unwrap().state(), "complete");
}

#[test]
fn a_notice_alone_is_the_reason_for_an_empty_session() {
    let log = read("strace: Can't stat './job': No such file or directory\n").unwrap();
    assert_eq!(log.state(), "empty");
    assert_eq!(log.diagnostics[0].message, "strace said: Can't stat './job': No such file or directory");
}

#[test]
fn a_growing_log_shows_its_calls_and_where_the_program_waits() {
    let pieces: [&[u8]; 3] = [b"close(3) = 0\n", b"read(0, ", b"\"a\", 1) = 1\n"];
    let (seen, log) = read_growing(&super::Strace, &pieces);
    assert_eq!(Vec::from_iter(seen.iter().map(|counts| (counts.spans, counts.open_spans))), [(1, 0), (1, 1), (2, 0)]);
    assert_eq!((log.state(), log.counts().open_spans), ("complete", 0));
}

#[test]
fn the_longest_duration_before_the_earliest_time_does_not_overflow() {
    let log = read("00:00:01 close(3) = 0 <0.1>\n23:59:00 <... read resumed>) = 0 <9223372036.8>\n").unwrap();
    assert_eq!(calls(&log, "read")[0].duration_ns, Some(9_223_372_036_800_000_000));
}
