//! What `tracedock run` finds with no `--collect`, and what `run` and `push` convert. The real profilers are in the
//! second tier.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::commands::{Running, User, with_user};
use crate::harness::tracy::Port;
use crate::harness::{Api, assert_has, column, path, tool};

/// Writes a Chrome trace with one span to the file in `$1`. The span is named after the process, so no two are equal.
const PROFILER: &str = r#"printf '[{"ph": "X", "name": "work %s", "ts": 1, "dur": 5}]' $$ > "$1""#;

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(path("tests/fixtures").join(name)).unwrap()
}

fn codes(session: &Value) -> Value {
    column(session["diagnostics"].as_array().unwrap(), "code")
}

fn shell(user: &User, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    Running::start(shell.args(["-c", script]).current_dir(user.path(""))).expect(0).stdout
}

fn commit_all(user: &User) -> String {
    tool(&["apt", "git"]);
    let commit = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a";
    shell(user, &format!("git init -qb topic && git add . && {commit} && git rev-parse HEAD")).trim().to_owned()
}

/// A command that finds the user's `bin` folder first.
fn with_tools(user: &User, arguments: &[&str]) -> Command {
    let mut command = user.command(arguments);
    command.env("PATH", format!("{}:{}", user.path("bin").display(), std::env::var("PATH").unwrap()));
    command
}

/// The stand-in records its arguments in `arguments`.
fn install_perf(user: &User, body: &str) {
    std::fs::create_dir_all(user.path("bin")).unwrap();
    user.write_script("bin/perf", &format!("printf '%s\\n' \"$@\" > arguments\n{body}"));
}

#[test]
fn a_profile_that_nothing_names_is_found_each_time_that_it_is_written() {
    with_user(|_, user| {
        user.write_script("profiler", PROFILER);
        user.write("old.json", fixture("chrome-json/node.json"));
        for name in ["result.json", "out/deep/result.json"] {
            user.write_script("bench", &format!("mkdir -p out/deep; echo 'done 3' > bench.log; ./profiler {name}"));
            for _ in 0..2 {
                let session = user.run(0, &["run", "--json", "./bench"]).session();
                assert_has(&session, json!({"name": "bench", "state": "complete", "counts": {"spans": 1}}));
            }
        }
    });
}

#[test]
fn an_output_is_found_outside_the_working_folder() {
    with_user(|_, user| {
        let elsewhere = tempfile::tempdir().unwrap();
        let elsewhere = elsewhere.path().display();
        user.write_script("profiler", &format!("shift; {PROFILER}"));
        let direct = user.run(0, &["run", "--json", "./profiler", "-o", &format!("{elsewhere}/a b.json")]).session();
        assert_eq!(direct["counts"]["spans"], 1);

        // Only the command line of the inner process has the path.
        user.write_script("slow", &format!("sleep 1; shift; {PROFILER}"));
        user.write_script("bench", &format!("name=inner; ./slow --output {elsewhere}/$name.json"));
        assert_eq!(user.run(0, &["run", "--json", "./bench"]).session()["counts"]["spans"], 1);
    });
}

#[test]
fn logs_tables_and_programs_are_not_profiles() {
    with_user(|_, user| {
        let script = r#"
            printf 'passed 12\nfailed 0\n' > results.txt
            printf 'sort;small;seconds 3\nsort;large;seconds 9\n' > table.csv
            echo 'saw mkdir("a", 0777) = 0' > a.log; echo 'mkdir("a", 0777) = 0' > b.log
            echo '[]' > empty.json; echo '[{"lake": "Erie", "ph": 7.9}]' > water.json
            echo '<svg></svg>' > chart.svg; cp /bin/true app.test"#;
        user.write_script("bench", script);
        let printed = user.run(3, &["run", "--json", "./bench", "-o", "results.txt", "--out", "table.csv"]);
        printed.says("if table.csv holds folded stacks, name it with --collect");
        assert_eq!(printed.session()["state"], "empty");
    });
}

#[test]
fn an_input_is_not_sent_when_it_is_read_touched_copied_moved_or_checked_out() {
    with_user(|_, user| {
        user.write("committed.json", fixture("chrome-json/viztracer.json"));
        commit_all(user);
        user.write("data/input.json", fixture("chrome-json/node.json"));
        user.write_script("profiler", PROFILER);
        shell(user, "./profiler packed.json && gzip packed.json");
        for script in [
            "zcat packed.json.gz > unpacked.json",
            "cat data/input.json > /dev/null",
            "seq 100000 > numbers; touch data/input.json",
            "cp data/input.json copy.json",
            "mkdir build; cp -r data build",
            "mv copy.json moved.json",
            "rm committed.json; git checkout -q committed.json",
            "git clone -q . clone",
        ] {
            user.write_script("bench", script);
            for command in [&["./bench"][..], &["sh", "-c", &format!("rm -rf build clone; {script} || true")]] {
                let session = user.run(3, &[&["run", "--json", "--"], command].concat()).session();
                assert_eq!(session["state"], "empty", "{script}");
            }
        }
    });
}

#[test]
fn a_profile_that_another_process_writes_meanwhile_is_not_sent() {
    with_user(|_, user| {
        user.write_script("profiler", &format!("echo ready; read _; seq 100000; shift; {PROFILER}"));
        for (output, status, spans) in [("mine.json", 0, 1), ("/dev/null", 3, 0)] {
            let mut command = user.command(&["run", "--json", "./profiler", "-o", output]);
            let mut run = Running::start(command.stdin(Stdio::piped()));
            run.wait_for_stdout("ready");
            // It is larger than all that the run writes, on a file system that does not tell files from pipes.
            let padding = " ".repeat(1 << 20) + output;
            user.write("theirs.json", [&fixture("chrome-json/node.json"), padding.as_bytes()].concat());
            drop(run.process.stdin.take());
            let printed = run.expect(status);
            assert_eq!(printed.session()["counts"]["spans"], spans);
            assert_eq!(printed.stderr.contains("the run did not write it"), status == 3);
        }
    });
}

#[test]
fn two_runs_in_one_folder_each_send_their_own_profile() {
    with_user(|server, user| {
        let write = r#"printf '[{"ph": "X", "name": "%s", "ts": 1, "dur": 5}]%9000s' "$2" '' > "$2""#;
        let meet = "touch $2.ready; until [ -e a.ready -a -e b.ready ]; do sleep 0.01; done";
        user.write_script("profiler", &format!("{meet}; {write}; until [ -e a -a -e b ]; do sleep 0.01; done"));
        let runs = ["a", "b"].map(|name| (name, user.start(&["run", "--json", "./profiler", "-o", name])));
        for (name, mut run) in runs {
            let stats = server.items(&format!("{}/stats", Api::path_of(&run.expect(0).session())));
            assert_eq!(column(&stats, "name"), json!([name]));
        }
    });
}

#[test]
fn each_format_gets_a_session_and_a_copy_of_a_profile_counts_once() {
    with_user(|_, user| {
        user.write_script("profiler", PROFILER);
        let script = "./profiler a.json; ./profiler b.json; cp a.json latest.json; gzip -k b.json
 echo 'main;f 2' > c.folded";
        user.write_script("bench", script);
        let sessions = user.run(0, &["run", "--json", "./bench"]).sessions();
        let expected = json!([{"name": "bench (chrome-json)", "counts": {"spans": 2}},
            {"name": "bench (folded)", "counts": {"samples": 1}}]);
        assert_has(&sessions.into(), expected);
    });
}

#[test]
fn every_one_of_many_small_profiles_is_sent() {
    with_user(|_, user| {
        user.write_script("bench", r#"for n in $(seq 60); do sleep 0.01; echo "main;f$$;g$n 1" > $n.folded; done"#);
        // The second run overwrites the files.
        for _ in 0..2 {
            let printed = user.run(0, &["run", "--json", "./bench"]);
            assert_has(&printed.says("sending 1.folded, 10.folded").session(), json!({"counts": {"samples": 60}}));
        }
    });
}

#[test]
fn a_session_is_partial_if_a_file_of_its_format_may_be_the_runs_and_is_left_out() {
    with_user(|_, user| {
        user.write("theirs.folded", "main;g 1\n".repeat(10000));
        let write = "seq -f 'main;f%g 1' 10000 > mine.folded; echo ready; read _ || true";
        user.write_script("bench", &format!("echo 'main;f 1' > first.folded; sleep 1; {write}"));
        let mut run = Running::start(user.command(&["run", "--json", "./bench"]).stdin(Stdio::piped()));
        run.wait_for_stdout("ready");
        // At that moment the run wrote enough for either file, but not for both.
        shell(user, "touch -m -r mine.folded theirs.folded");
        drop(run.process.stdin.take());
        let printed = run.expect(4);
        assert_has(&printed.says("theirs.folded was left out").session(), json!({"state": "partial"}));
    });
}

#[test]
fn inputs_and_derived_files_are_left_out_beside_a_named_output() {
    with_user(|_, user| {
        user.write_script("profiler", &format!("sleep 0.1; shift; {PROFILER}"));
        let script =
            "./profiler in in.json; ./profiler -o a.json; ./profiler -o b.json; ./profiler -o all.json a.json b.json";
        let printed = user.run(0, &["run", "--json", "sh", "-c", script]);
        printed.says("sending a.json, b.json\n").says("in.json was left out").says("all.json was left out");
        assert_has(&printed.session(), json!({"state": "complete", "counts": {"spans": 2}}));
    });
}

#[test]
fn a_profile_that_was_recorded_before_the_run_is_an_input() {
    with_user(|_, user| {
        let trace = r#"printf '[{"ph": "X", "name": "a", "ts": %s000000, "dur": 5}]'"#;
        user.write_script("bench", &format!("{trace} $(($(date +%s) + $1)) > a.json"));
        user.run(3, &["run", "./bench", "-60"]).says("a.json was left out, since it was recorded before the run began");
        user.run(0, &["run", "./bench", "1"]);
    });
}

#[test]
fn a_profile_with_no_events_fails_a_run_only_if_it_is_alone_or_damaged() {
    with_user(|_, user| {
        let root = r#""callFrame": {"functionName": "(root)", "url": ""}, "selfSize": 0, "id": 1, "children": []"#;
        user.write("heap", format!(r#"{{"head": {{{root}}}, "samples": []}}"#));
        let run = |status, script: &str| {
            user.write_script("bench", script);
            user.run(status, &["run", "--json", "--budget", "self(f) < 5", "./bench", "-o", "a.heapprofile"])
        };
        run(3, "cat heap > $2");
        let printed = run(0, "cat heap > $2; echo 'main;f 1' > a.folded").sessions();
        assert_has(&printed.into(), json!([{"state": "complete"}, {"state": "empty"}, {"verdict": "pass"}]));
        run(4, "head -c -4 heap > $2; echo 'main;f 2' > a.folded");
    });
}

#[test]
fn a_program_that_only_mentions_perf_record_is_left_alone() {
    with_user(|_, user| {
        assert_eq!(user.run(3, &["run", "echo", "perf", "record", "done"]).stdout, "perf record done\n");
        user.write_script("bench", "# to profile: perf record -g ./spin\necho done > /dev/stdout");
        assert_eq!(user.run(3, &["run", "./bench"]).stdout, "done\n");
    });
}

#[test]
fn what_a_converter_prints_is_masked() {
    with_user(|server, user| {
        install_perf(user, "printf 'app 1/1 5.000000001: 1 cycles:\\n\\t1 f_0a1b2c3d4e5f+0x1 (app)\\n\\n'");
        for command in
            [&["run", "--json", "sh", "-c", "echo PERFILE2 > perf.data"][..], &["push", "--json", "perf.data"]]
        {
            let printed = Running::start(with_tools(user, command).env("API_KEY", "0a1b2c3d4e5f")).expect(0);
            let session = if command[0] == "run" { printed.session() } else { printed.json() };
            assert_eq!(server.items(&format!("{}/top", Api::path_of(&session)))[0]["name"], "f_************");
        }
    });
}

#[test]
fn a_recording_that_is_not_read_fails_the_run_with_the_way_out() {
    with_user(|_, user| {
        user.write_script("profiler", PROFILER);
        let run = |status, script: &str| {
            user.write_script("bench", &format!("rm -f *.svg *.out; {script}"));
            user.run(status, &["run", "--json", "./bench"])
        };
        let svg = "echo '<svg><!--Flame graph stack visualization.-->";
        let printed = run(3, &format!("{svg}py-spy record' > a.svg"));
        assert_eq!(codes(&printed.says("--format speedscope").session()), json!(["unknown_file", "nothing_captured"]));

        let printed = run(4, "printf 'go 1.26 trace\\0\\0\\0' > trace.out; ./profiler a.json");
        assert_has(&printed.says("go tool trace").session(), json!({"state": "partial", "counts": {"spans": 1}}));

        // A picture of a profile that is sent is no loss.
        run(0, &format!("./profiler a.json; {svg}' > a.svg"));
    });
}

#[test]
fn a_build_of_many_files_does_not_hide_the_profile() {
    with_user(|_, user| {
        user.write_script("profiler", PROFILER);
        user.write_script("bench", "./profiler a.json; mkdir build; cd build; seq 6000 | split -l 1 -a 4");
        assert_eq!(user.run(0, &["run", "--json", "./bench"]).session()["counts"]["spans"], 1);
    });
}

#[test]
fn perf_data_is_converted_whatever_its_name_and_without_its_command_line() {
    with_user(|server, user| {
        user.write("samples", fixture("perf-script/two-events.txt"));
        let header = "# ========\n# cmdline : perf record app 'a\nhunter2'\n# ========\n#\n";
        install_perf(user, &format!("printf %s \"{header}\"; grep -v '^#' samples"));
        let expected = server.get(&server.upload_fixture("perf-script/two-events.txt"))["counts"].take();

        let name = "--x; touch $(echo y)";
        user.write(name, "PERFILE2");
        let pushed = Running::start(&mut with_tools(user, &["push", "--json", "--", name])).expect(0).json();
        assert_has(&pushed, json!({"name": name, "format": "perf-script", "counts": expected, "diagnostics": []}));
        let arguments = std::fs::read_to_string(user.path("arguments")).unwrap();
        assert!(arguments.ends_with(&format!("-i\n{}\n", user.path(name).canonicalize().unwrap().display())));

        let script = "echo PERFILE2 > perf.data";
        for flags in [&[][..], &["--collect", "perf.data"]] {
            let mut command = with_tools(user, &[&["run", "--json"], flags, &["sh", "-c", script]].concat());
            assert_eq!(Running::start(&mut command).expect(0).session()["counts"], expected);
        }
        server.send("POST", "uploads", "PERFILE2").expect_problem(422, "unreadable", "`tracedock push perf.data`");
    });
}

#[test]
fn a_tool_that_fails_or_is_missing_is_an_error_and_the_recording_stays() {
    with_user(|server, user| {
        user.write("samples", fixture("perf-script/two-events.txt"));
        install_perf(user, "cat samples; echo 'failed to process type: 9' >&2; exit 1");
        user.write("perf.data", "PERFILE2");
        Running::start(&mut with_tools(user, &["push", "perf.data", "samples"])).expect(1).says("process type: 9");
        user.write("heap.bin", "memray\0");
        for (name, advice) in [("perf.data", "install perf"), ("heap.bin", "pip install memray")] {
            Running::start(user.command(&["push", name]).env("PATH", user.path("absent"))).expect(1).says(advice);
        }
        assert_eq!(server.items("sessions").len(), 0);

        let mut piped = with_tools(user, &["push"]);
        piped.env("TMPDIR", user.path("bin")).stdin(std::fs::File::open(user.path("perf.data")).unwrap());
        let printed = Running::start(&mut piped).expect(1);
        let kept = printed.stderr.lines().find_map(|line| line.split_once("is kept in ")).unwrap().1;
        assert_eq!(std::fs::read(kept).unwrap(), b"PERFILE2");

        let mut command = with_tools(user, &["run", "--json", "sh", "-c", "echo PERFILE2 > new.data"]);
        let session = Running::start(&mut command).expect(3).says("cannot convert new.data").session();
        assert_eq!(codes(&session), json!(["conversion_failed", "nothing_captured"]));
        assert!(user.path("perf.data").exists() && user.path("new.data").exists());
    });
}

#[test]
fn a_conversion_outlasts_its_command_while_the_server_is_away() {
    with_user(|server, user| {
        user.write("samples", fixture("perf-script/two-events.txt"));
        install_perf(user, "cat samples");
        let closed = Port::reserve();
        let away = |status, arguments: &[&str]| {
            let mut command = with_tools(user, arguments);
            command
                .env("TRACEDOCK_URL", format!("http://127.0.0.1:{}", closed.number))
                .env("TRACEDOCK_WAIT", "0s")
                .env("TMPDIR", user.path("bin"));
            Running::start(&mut command).expect(status)
        };
        away(5, &["run", "--spool-size", "1B", "sh", "-c", "echo PERFILE2 > perf.data"]);
        away(1, &["push", "--spool-size", "1B", "perf.data"]).says("no room for the converted file");
        away(5, &["push", "perf.data"]);
        user.run(0, &["flush", "--any-server"]);
        assert_eq!(column(&server.items("sessions"), "state"), json!(["complete", "complete"]));
    });
}

#[test]
fn push_labels_a_session_with_its_commit_and_branch() {
    with_user(|_, user| {
        user.write("a.folded", "main;f 1\n");
        let mut command = user.command(&["push", "--json", "a.folded"]);
        let pushed = Running::start(command.env("GITHUB_SHA", "9f2c").env("GITHUB_REF_NAME", "main")).expect(0).json();
        assert_eq!(pushed["labels"], json!({"commit": "9f2c", "branch": "main"}));

        let commit = commit_all(user);
        let pushed = user.run(0, &["push", "--json", "--label", "branch=mine", "a.folded"]).json();
        assert_eq!(pushed["labels"], json!({"commit": commit, "branch": "mine"}));
    });
}
