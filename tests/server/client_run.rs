//! `tracedock run` with a server that works.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::commands::{Running, with_user};
use crate::harness::tracy::{FRAGILE, Port, build};
use crate::harness::{Api, assert_has, column, path, tool, wait_for};

fn workload(release: &str, name: &str, flags: &[&str]) -> String {
    build(release, name, flags).to_str().unwrap().to_owned()
}

fn codes(session: &Value) -> Value {
    column(session["diagnostics"].as_array().unwrap(), "code")
}

#[test]
fn a_short_tracy_program_is_captured_whole_with_the_facts_of_its_run() {
    with_user(|server, user| {
        let features = workload("0.13.1", "features", &[]);
        let mut command = user.command(&["run", "--label", "suite=a,b", "--", &features]);
        command.env("GITHUB_SHA", "9f2c").env("GITHUB_REF_NAME", "main").env("DEPLOY_KEY", "hunter2");
        let printed = Running::start(&mut command).expect(0);

        let [listed] = server.items("sessions").try_into().unwrap();
        let session = server.get(&Api::path_of(&listed));
        assert_has(
            &session,
            json!({"name": "features", "format": "tracy", "state": "complete", "exit_status": 0,
                "labels": {"suite": "a,b", "commit": "9f2c", "branch": "main"},
                "counts": {"spans": 1056 + 15, "messages": 16, "open_spans": 0}, "metadata": {"command": features}}),
        );
        assert!(session["labels"]["host"].is_string() && !session.to_string().contains("hunter2"));
        assert_eq!(server.items(&format!("{}/stats?name=inner", Api::path_of(&session)))[0]["count"], 600);
        printed.says(&format!("{}/{}", server.url, Api::path_of(&session))).says("is complete: 1,071 spans");
        assert_eq!((&*printed.stdout, user.spooled()), ("", vec![]));
    });
}

#[test]
fn a_script_gets_a_session_for_each_tracy_program_in_turn_or_on_a_port_of_its_own() {
    with_user(|_, user| {
        let flood = workload("0.15.0", "flood", &[]);
        let fragile = workload("0.10.0", "endings", FRAGILE);
        let port = Port::reserve();
        let script =
            format!("{flood} 1 1; {fragile} sample; TRACY_PORT={} {flood} 30 1 & {flood} 20 1; wait", port.number);
        let sessions = user.run(0, &["run", "--json", "sh", "-c", &script]).sessions();
        let mut spans: Vec<_> = sessions.iter().map(|session| session["counts"]["spans"].as_u64().unwrap()).collect();
        spans.sort_unstable();
        assert_eq!(spans, [1, 20, 30, 100]);
        assert_eq!(column(&sessions, "state"), json!(["complete", "complete", "complete", "complete"]));
    });
}

#[test]
fn a_crash_keeps_the_zones_and_the_signal() {
    with_user(|_, user| {
        let session = user.run(128 + 6, &["run", "--json", &workload("0.15.0", "endings", &[]), "crash"]).session();
        assert_has(
            &session,
            json!({"state": "partial", "end_reason": "client_crashed", "exit_signal": 6, "counts": {"spans": 100}}),
        );
    });
}

#[test]
fn a_program_of_an_unknown_tracy_release_is_released() {
    with_user(|_, user| {
        let client = "
import socket, threading
def work():
    with open('/proc/thread-self/comm', 'w') as name:
        name.write('Tracy Profiler')
    listener = socket.create_server(('127.0.0.1', 0), backlog=4)
    known = False
    while not known:
        with listener.accept()[0] as peer:
            known = peer.recv(12) == b'TracyPrf' + bytes([57, 0, 0, 0])
            peer.send(bytes([1 if known else 2]))
threading.Thread(target=work).start()";
        user.run(4, &["run", "python3", "-c", client]).says("unknown Tracy protocol");
    });
}

#[test]
fn input_output_and_status_pass_through_and_both_ends_of_the_output_are_kept() {
    with_user(|server, user| {
        let mut command = user.command(&["run", "sh", "-c", "cat; seq 100000; exit 7"]);
        let mut run = Running::start(command.stdin(Stdio::piped()));
        run.process.stdin.take().unwrap().write_all(b"first\0\n").unwrap();
        let printed = run.expect(7);
        let expected: String =
            ["first\0\n".to_owned()].into_iter().chain((1..=100_000).map(|n| format!("{n}\n"))).collect();
        assert!(printed.stdout == expected);

        let session = server.get(&Api::path_of(&server.items("sessions")[0]));
        let metadata = json!({"output_head": expected[..32_768], "output_tail": expected[expected.len() - 32_768..],
            "command": "sh -c 'cat; seq 100000; exit 7'"});
        assert_has(&session, json!({"state": "empty", "exit_status": 7, "metadata": metadata}));
    });
}

#[test]
fn recorded_output_is_shown_with_a_gap_only_where_some_is_left_out() {
    with_user(|_, user| {
        let shown = |lines| {
            let printed = user.run(3, &["run", "--json", "seq", lines]);
            let shown = user.run(0, &["show", "--output", printed.session()["id"].as_str().unwrap()]).stdout;
            shown.split_once("\nOutput\n").unwrap().1.to_owned()
        };
        assert!(shown("10000") == (1..=10_000).map(|n| format!("{n}\n")).collect::<String>());
        assert_eq!(shown("20000").matches("\n[...]\n").count(), 1);
    });
}

#[test]
fn a_signal_reaches_the_program() {
    with_user(|_, user| {
        let mut run = user.start(&["run", "--json", "sh", "-c", "echo ready; exec sleep 600"]);
        run.wait_for_stdout("ready");
        run.signal(Signal::TERM);
        assert_has(&run.expect(128 + 15).session(), json!({"exit_signal": 15, "metadata": {"output_head": "ready\n"}}));
    });
}

#[test]
fn a_closed_pipe_ends_the_program_as_it_would_alone() {
    with_user(|server, user| {
        let mut run = user.command(&["run", "yes"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(run.stderr.take());
        BufReader::new(run.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        assert_eq!(wait_for("the run to end", || run.try_wait().unwrap()).code(), Some(128 + 13));
        assert_eq!(server.items("sessions")[0]["exit_signal"], 13);
    });
}

#[test]
fn a_process_left_in_the_background_neither_holds_up_the_run_nor_loses_its_output() {
    with_user(|_, user| {
        let script = "exec 3<&0; (read _ <&3; echo late) &";
        let mut run = Running::start(user.command(&["run", "sh", "-c", script]).stdin(Stdio::piped()));
        run.expect(3);
        drop(run.process.stdin.take());
        run.wait_for_stdout("late");
    });
}

#[test]
fn a_missing_program_or_a_bad_label_is_named() {
    with_user(|_, user| {
        user.run(127, &["run", "./absent"]).says("cannot run ./absent: No such file");
        user.run(1, &["run", "--label", "=x", "touch", "ran"]).says("a label needs a name");
        assert!(!user.path("ran").exists());
    });
}

#[test]
fn only_the_files_that_the_run_wrote_are_collected() {
    with_user(|server, user| {
        user.write("out/stale.txt", "main;stale 100\n");
        user.write("out/again.txt", "main;old 1\n");
        let script = "echo 'main;new 2' > out/again.txt; mkdir out/sub; echo 'main;deep 3' > out/sub/a.txt";
        let session = user.run(0, &["run", "--json", "--collect", "out/*", "sh", "-c", script]).session();
        assert_has(&session, json!({"format": "folded", "state": "complete"}));
        let top = server.items(&format!("{}/top", Api::path_of(&session)));
        assert_eq!(column(&top, "name"), json!(["deep", "new", "main"]));

        user.run(3, &["run", "--collect", "out/*", "true"]).says("stale files from before the run were left out: 3");
        user.run(3, &["run", "--collect", "junk", "sh", "-c", "echo '%%' > junk"]).says("none of the formats");
    });
}

#[test]
fn a_glob_may_end_in_two_stars_or_be_a_name_with_brackets() {
    with_user(|_, user| {
        let script = "mkdir -p out/sub; echo 'a 1' > out/a; echo 'b 1' > out/sub/b; echo 'c 1' > 'c[1]'";
        let printed = user.run(0, &["run", "--json", "--collect", "out/**", "--collect", "c[1]", "sh", "-c", script]);
        assert_has(&printed.session(), json!({"counts": {"samples": 3}, "diagnostics": []}));
    });
}

#[test]
fn a_file_that_is_empty_or_unreadable_is_named() {
    with_user(|_, user| {
        let collect = |status, script| user.run(status, &["run", "--json", "--collect", "*.txt", "sh", "-c", script]);
        let printed = collect(3, ": > a.txt");
        printed.says("the run left a.txt empty").says("wrote only empty files that match *.txt;");
        assert_eq!(codes(&printed.session()), json!(["empty_file", "nothing_captured"]));

        let printed = collect(4, ": > b.txt; echo 'main;c 1' > c.txt");
        let session = printed.says("the run left b.txt empty").session();
        assert_has(&session, json!({"state": "partial", "end_reason": "empty_file", "counts": {"samples": 1}}));

        let printed = collect(4, "head -c 4096 /dev/zero > zero.txt; echo 'main;e 1' > e.txt");
        assert_eq!(codes(&printed.says("zero.txt: the file is zeroed").session()), json!(["empty_file"]));

        let printed = collect(4, "echo Nettrace > net.txt; echo 'main;f 1' > f.txt");
        assert_eq!(codes(&printed.says("net.txt: the file is a .NET trace").session()), json!(["unknown_file"]));

        let printed = collect(0, ": > stderr.txt; echo 'Dear diary' > notes.txt; echo 'main;g 1' > g.txt");
        assert_eq!(codes(&printed.session()), json!(["unknown_file", "empty_file"]));

        let printed = collect(4, "ln -s circle.txt circle.txt; echo 'main;d 1' > d.txt");
        let session = printed.says("cannot read circle.txt").session();
        assert_has(&session, json!({"state": "partial", "end_reason": "unreadable_file", "counts": {"samples": 1}}));
    });
}

#[test]
fn a_file_that_is_named_with_no_wildcard_is_a_result_that_must_be_written() {
    with_user(|_, user| {
        for (name, script, code) in [
            ("stderr.log", ": > stderr.log", "empty_file"),
            ("./notes.txt", "echo 'Dear diary' > notes.txt", "unknown_file"),
            ("b.json", "true", "missing_file"),
        ] {
            let script = format!("rm -f a; echo \"main;f$$ 1\" > a; {script}");
            let session =
                user.run(4, &["run", "--json", "--collect", "a", "--collect", name, "sh", "-c", &script]).session();
            assert_eq!(codes(&session), json!([code]));
            assert!(session["diagnostics"][0]["file"].as_str().unwrap().contains(name.trim_start_matches("./")));
        }
    });
}

#[test]
fn the_empty_file_of_a_task_is_no_loss_only_among_the_files_of_strace() {
    with_user(|_, user| {
        let collect = |status, script| user.run(status, &["run", "--json", "--collect", "*.[0-9]", "sh", "-c", script]);
        let traced = collect(0, "echo 'mkdir(\"a\", 0777) = 0' > t.log.7; : > t.log.8").session();
        assert_has(&traced, json!({"state": "complete", "counts": {"spans": 1}}));
        assert_eq!(codes(&collect(4, "echo 'main;a 1' > rank.0; : > rank.1").session()), json!(["empty_file"]));
    });
}

#[test]
fn what_a_file_held_before_the_run_is_left_out_if_the_command_appends_and_else_reported() {
    with_user(|_, user| {
        let collect = |flags: &[&str], script| {
            user.run(0, &[&["run", "--json", "--collect", "log"], flags, &["sh", "-c", script]].concat()).session()
        };
        let outcome = |samples, code| json!({"counts": {"samples": samples}, "diagnostics": [{"code": code}]});
        user.write("log", "main;a 1\nmain;b 1\n");
        assert_has(&collect(&[], "echo 'main;c 1' >> ./log"), outcome(1, "appended_file"));
        // With no room in the spool the file is sent from where it is.
        assert_has(&collect(&["--spool-size", "1B"], "echo 'main;d 1' >> log"), outcome(1, "appended_file"));
        assert_has(&collect(&[], "echo 'main;e 1' | tee -a log"), outcome(5, "earlier_contents"));
        let anew = collect(&[], "seq 9 | sed 's/.*/main;f& 1/' > log");
        assert_has(&anew, json!({"counts": {"samples": 9}, "diagnostics": []}));
    });
}

#[test]
fn real_strace_that_appends_gives_each_run_its_own_calls_and_one_with_no_file_is_told_so() {
    tool(&["apt", "strace"]);
    with_user(|server, user| {
        for _ in 0..2 {
            let session = user.run(0, &["run", "--json", "strace", "-ttt", "-TAolog", "true"]).session();
            assert_eq!(server.items(&format!("{}/stats?name=execve", Api::path_of(&session)))[0]["count"], 1);
        }
        user.run(3, &["run", "strace", "true"]).says("strace writes a file only when it is given one");
    });
}

#[test]
fn real_strace_is_found_by_its_option_and_labelled_from_git() {
    tool(&["apt", "strace", "git"]);
    with_user(|server, user| {
        let setup = "git init -qb topic && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
        let mut git = Command::new("sh");
        git.args(["-c", &format!("{setup} && git rev-parse HEAD")]).current_dir(user.path(""));
        let commit = Running::start(git.env_clear().env("PATH", std::env::var_os("PATH").unwrap())).expect(0).stdout;

        let session = user.run(0, &["run", "--json", "strace", "-ttt", "-T", "-o", "log", "mkdir", "made"]).session();
        let labels = json!({"branch": "topic", "commit": commit.trim()});
        assert_has(&session, json!({"name": "strace", "format": "strace", "state": "complete", "labels": labels}));
        assert_eq!(server.items(&format!("{}/stats?name=execve", Api::path_of(&session)))[0]["count"], 1);
    });
}

#[test]
fn amd_profilers_have_their_usual_files_found_but_not_their_programs() {
    with_user(|_, user| {
        let fixtures = path("tests/fixtures").display().to_string();
        let cases = [
            (
                "rocprofv3",
                "-d out --kernel-trace -- true",
                format!("mkdir -p out/h; cp {fixtures}/rocprof/4100_*_trace.csv out/h"),
            ),
            ("rocprof", "--stats true -o other.csv", format!("cp {fixtures}/rocprof/v1.csv results.csv")),
            ("rcprof", "-o result.atp -C true", format!("cp {fixtures}/rcp/hsa.csv result.csv")),
        ];
        for (profiler, options, script) in cases {
            user.write_script(profiler, &script);
            let command = format!("run --json ./{profiler} {options}");
            let session = user.run(0, &command.split(' ').collect::<Vec<_>>()).session();
            assert_eq!(session["format"], if profiler == "rcprof" { "rcp" } else { "rocprof" });
        }
    });
}

#[test]
fn rcprof_that_exits_0_with_no_result_is_a_failure_with_a_cause() {
    with_user(|_, user| {
        user.write("result.csv", std::fs::read(path("tests/fixtures/rcp/ocl.csv")).unwrap());
        user.write_script("rcprof", "echo 'Failed to generate profile result /srv/job/result.csv.'");
        let printed = user.run(3, &["run", "--json", "./rcprof", "-o", "result.atp", "-p", "-w", ".", "run.sh"]);
        printed.says("-p and -t see only OpenCL").says("stale files");
        assert_eq!(printed.session()["state"], "empty");
        assert_eq!(codes(&printed.session()), json!(["rcprof_no_result", "nothing_captured"]));
    });
}

#[test]
fn the_cause_of_a_rocprof_failure_is_found_wherever_it_was_printed() {
    with_user(|_, user| {
        let script = "echo 'rocprof: line 30: /opt/bin/rocm_agent_enumerator: No such file or directory' >&2
            seq 20000 >&2; echo 'rocprof(v1) is not supported on this device.' >&2; seq 20000 >&2; exit 1";
        user.write_script("rocprof", script);
        let session = user.run(1, &["run", "--json", "./rocprof", "true"]).session();
        assert_eq!(
            codes(&session),
            json!(["rocm_agent_enumerator_missing", "rocprof_unsupported_device", "nothing_captured"])
        );
        assert!(session["metadata"]["output_head"].as_str().unwrap().starts_with("rocprof: line 30"));

        for (message, code) in
            [("bad block name GRBM", "rocprof_bad_block_name"), ("[WinError 123]", "scalene_bad_file_name")]
        {
            assert_eq!(codes(&user.run(3, &["run", "--json", "echo", message]).session())[0], code);
        }
    });
}

#[test]
fn collecting_takes_each_new_file_once_and_json_starts_its_own_line() {
    with_user(|_, user| {
        user.write("out/old.txt", "main;old 1\n");
        let script = "echo 'main;new 1' > out/run.txt; ln -s run.txt out/latest.txt; chmod 600 out/old.txt; printf x";
        let printed = user.run(0, &["run", "--json", "--collect", "out/*", "--", "sh", "-c", script]);
        let session: Value = printed.stdout.lines().last().unwrap().parse().unwrap();
        assert_has(&session, json!({"state": "complete", "counts": {"samples": 1}}));
    });
}
