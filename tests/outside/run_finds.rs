//! Real profilers under `tracedock run` with no `--collect`. Each total is compared with the profiler's own reader.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::go;
use crate::harness::commands::{Printed, Running, User, with_user};
use crate::harness::{Api, Server, assert_has, column, path, tool};
use crate::programs::isolated;

const WORK_PY: &str = include_str!("run_finds/work.py");
const WORK_C: &str = "volatile long sum;
void spin(long turns) { while (turns--) sum += turns; }
int main(int count, char **words) { spin(count > 1 ? 100000 : 200000000); }";

fn text(file: PathBuf) -> String {
    file.to_str().unwrap().to_owned()
}

fn python_tool(environment: &str, name: &str) -> String {
    text(tool(&["python", environment]).join("bin").join(name))
}

/// Runs a script in the user's folder, without Tracedock.
fn shell(user: &User, script: &str) -> String {
    let mut shell = isolated("sh");
    shell.args(["-ec", script]).env("HOME", user.path("")).current_dir(user.path(""));
    Running::start(&mut shell).expect(0).stdout
}

/// The number that a script prints, which is never 0.
#[track_caller]
fn figure(user: &User, script: &str) -> i64 {
    let printed = shell(user, script);
    printed.trim().parse().ok().filter(|number| *number > 0).unwrap_or_else(|| panic!("{script} printed {printed:?}"))
}

#[track_caller]
fn run(user: &User, command: &[&str]) -> Printed {
    user.run(0, &[&["run", "--json", "--"], command].concat())
}

fn total(server: &Server, session: &Value, metric: &str) -> Value {
    server.get(&format!("{}/top?metric={metric}", Api::path_of(session)))["total"].take()
}

fn names(server: &Server, session: &Value) -> Vec<Value> {
    server.items(&format!("{}/top", Api::path_of(session))).iter().map(|item| item["name"].clone()).collect()
}

fn compile(user: &User) {
    tool(&["apt", "gcc", "libc6-dev"]);
    user.write("work.c", WORK_C);
    shell(user, "gcc -g -fno-omit-frame-pointer -o work work.c");
}

#[test]
fn py_spy_is_found_in_each_format_that_is_read_and_its_picture_is_explained() {
    let py_spy = python_tool("py-spy", "py-spy");
    let python = python_tool("py-spy", "python");
    with_user(|server, user| {
        user.write("work.py", WORK_PY);
        // py-spy names its file after the program's path.
        std::os::unix::fs::symlink(&python, user.path("python")).unwrap();
        // py-spy may fail when it reaps a program that has ended, which is after it has written its file.
        let record = |flags: &str| format!("{py_spy} record {flags} -- ./python work.py || true");
        let session = run(user, &["sh", "-c", &record("-f raw")]).session();
        assert_eq!(total(server, &session, "samples"), figure(user, "awk '{ n += $NF } END { print n }' *.txt"));

        let session = run(user, &["sh", "-c", &record("-f speedscope")]).session();
        let count = "import json, sys; print(sum(len(p['samples']) for p in json.load(sys.stdin)['profiles']))";
        assert_eq!(total(server, &session, "samples"), figure(user, &format!("cat *.json | {python} -c \"{count}\"")));

        user.run(3, &["run", "sh", "-c", &record("")]).says("py-spy's flame graph").says("--format speedscope");
    });
}

#[test]
fn viztracer_is_found_under_its_default_name() {
    let viztracer = python_tool("viztracer", "viztracer");
    with_user(|_, user| {
        user.write("work.py", WORK_PY);
        let session = run(user, &[&viztracer, "work.py"]).session();
        let count = "import json; print(sum(e['ph'] == 'X' for e in json.load(open('result.json'))['traceEvents']))";
        assert_eq!(session["counts"]["spans"], figure(user, &format!("python3 -c \"{count}\"")));
    });
}

#[test]
fn cprofile_is_found_by_its_option_and_when_the_program_dumps_it() {
    with_user(|server, user| {
        user.write("work.py", WORK_PY);
        user.write("own.py", "import cProfile\ncProfile.run('import work', 'own.prof')\n");
        let calls =
            |file| figure(user, &format!("python3 -c \"import pstats; print(pstats.Stats('{file}').total_calls)\""));
        let session = run(user, &["python3", "-m", "cProfile", "-o", "work.prof", "work.py"]).session();
        assert_eq!(total(server, &session, "calls"), calls("work.prof"));
        let session = run(user, &["python3", "own.py"]).session();
        assert_eq!(total(server, &session, "calls"), calls("own.prof"));
        user.run(3, &["run", "python3", "-m", "cProfile", "work.py"]).says("cProfile writes a file only with -o");
    });
}

#[test]
fn pyinstrument_is_found_with_no_option_and_as_a_page() {
    let pyinstrument = python_tool("pyinstrument", "pyinstrument");
    let python = python_tool("pyinstrument", "python");
    with_user(|server, user| {
        user.write("work.py", WORK_PY);
        let session = run(user, &[&pyinstrument, "work.py"]).session();
        // Its reports leave out the samples of its own frames, so this asks its session.
        let time = "import sys, pyinstrument.session as s; print(s.Session.load(sys.argv[1]).root_frame(False).time)";
        let report = shell(user, &format!("{python} -c '{time}' .local/share/pyinstrument/reports/*"));
        let seconds: f64 = report.trim().parse().unwrap();
        assert!((total(server, &session, "time").as_f64().unwrap() / 1e9 - seconds).abs() < 1e-5);

        assert_eq!(run(user, &[&pyinstrument, "-o", "page.html", "work.py"]).session()["format"], "pyinstrument");
    });
}

#[test]
fn memray_is_converted_by_the_python_that_ran_it_and_keeps_its_figures() {
    let memray = python_tool("memray", "memray");
    with_user(|server, user| {
        user.write("work.py", WORK_PY);
        user.write_script("bench", &format!("{memray} run work.py"));
        let session = run(user, &["./bench"]).session();
        let stats: Value = shell(user, &format!("{memray} stats --json -o s *.bin >&2; cat s")).parse().unwrap();
        assert_eq!(total(server, &session, "peak_space"), stats["metadata"]["peak_memory"]);
        assert_eq!(total(server, &session, "alloc_space"), stats["total_bytes_allocated"]);
        assert_eq!(total(server, &session, "alloc_objects"), stats["total_num_allocations"]);
        let leaks =
            format!("{memray} transform csv --leaks -o l *.bin >&2; awk -F, '{{ n += $3 }} END {{ print n }}' l");
        assert_eq!(total(server, &session, "leaked_space"), figure(user, &leaks));
        assert!(names(server, &session).contains(&json!("hoard")));

        let session = run(user, &[&memray, "run", "--native", "--aggregate", "-o", "few", "work.py"]).session();
        let peak = format!("{memray} transform csv -o p few >&2; awk -F, '{{ n += $3 }} END {{ print n }}' p");
        assert_eq!(total(server, &session, "peak_space"), figure(user, &peak));

        user.write("killed.py", "import os, time, work\ntime.sleep(0.1)\nos.kill(os.getpid(), 9)\n");
        let session = user.run(128 + 9, &["run", "--json", &memray, "run", "-o", "cut", "killed.py"]).session();
        assert_has(&session, json!({"state": "partial", "end_reason": "truncated"}));

        shell(user, &format!("{memray} run --aggregate --no-compress -o whole work.py; head -c -1000 whole > part"));
        let mut push = user.command(&["push", "part"]);
        Running::start(push.env("PATH", memray.trim_end_matches("memray"))).expect(4).says("part ends early");

        let mut push = user.command(&["push", "--json", "few"]);
        let pushed = Running::start(push.env("PATH", memray.trim_end_matches("memray"))).expect(0).json();
        assert_has(&pushed, json!({"name": "few", "format": "pprof", "state": "complete"}));
        let raw = std::fs::read(user.path("few")).unwrap();
        server.send("POST", "uploads", raw).expect_problem(422, "unreadable", "a Memray capture");
    });
}

#[test]
fn node_gives_a_session_for_its_cpu_profile_and_one_for_its_heap_profile() {
    with_user(|server, user| {
        user.write("work.js", "globalThis.kept = []; for (let i = 0; i < 1e6; i++) kept.push({ i });");
        let elsewhere = tempfile::tempdir().unwrap();
        let folder = elsewhere.path().display();
        let command = ["node", "--cpu-prof", &format!("--cpu-prof-dir={folder}"), "--heap-prof", "work.js"];
        let sessions = run(user, &command).sessions();
        assert_eq!(column(&sessions, "name"), json!(["node (cpuprofile)", "node (heapprofile)"]));
        let read = |files: &str| shell(user, &format!("cat {files}")).parse::<Value>().unwrap();
        let samples = read(&format!("{folder}/*"))["samples"].as_array().unwrap().len();
        assert_eq!(total(server, &sessions[0], "samples"), samples);

        fn bytes(node: &Value) -> i64 {
            node["selfSize"].as_i64().unwrap() + node["children"].as_array().unwrap().iter().map(bytes).sum::<i64>()
        }
        assert_eq!(total(server, &sessions[1], "inuse_space"), bytes(&read("*.heapprofile")["head"]));
    });
}

#[test]
fn go_test_gives_its_profile_and_not_its_binary_and_its_trace_is_explained() {
    with_user(|server, user| {
        user.write("go.mod", "module example.com/work\n");
        let test = "package work\nimport (\"testing\"; \"time\")\n\
            func TestSpin(t *testing.T) { for start := time.Now(); time.Since(start) < time.Second; {} }";
        user.write("work_test.go", test);
        go::install(user);
        go::shell(user, "./go test -vet=off");
        let session = run(user, &["./go", "test", "-vet=off", "-cpuprofile", "cpu.out"]).session();
        assert_has(&session, json!({"format": "pprof", "state": "complete", "diagnostics": []}));
        let samples = r"./go tool pprof -top -sample_index=samples cpu.out | sed -n 's/.*% of \([0-9]*\) total/\1/p'";
        assert_eq!(total(server, &session, "samples"), figure(user, samples));

        user.run(3, &["run", "./go", "test", "-vet=off", "-trace", "trace.out"]).says("a Go execution trace");
    });
}

/// This needs root or a `kernel.perf_event_paranoid` of at most 2, and otherwise fails with perf's own message.
#[test]
fn perf_record_is_converted_by_run_and_by_push_and_its_text_does_not_count_again() {
    tool(&["apt", "linux-perf", "make"]);
    with_user(|server, user| {
        compile(user);
        // The software clock is there in a virtual machine too.
        let session = run(user, &["sh", "-c", "perf record -e cpu-clock:u -g ./work && perf script > text"]).session();
        let report =
            |line: &str| figure(user, &format!("perf report --stdio --stats | awk '/{line}/ {{ print $3; exit }}'"));
        let samples = report("SAMPLE events");
        assert_eq!(total(server, &session, "samples"), samples);
        let count = figure(user, "perf report --stdio | awk '/^# Event count/ { print $NF }'");
        assert_eq!(total(server, &session, "cpu-clock"), count);
        assert_eq!(names(server, &session)[0], "spin");

        for files in [&["perf.data"][..], &["perf.data", "text"]] {
            let pushed = user.run(0, &[&["push", "--json"], files].concat()).json();
            assert_eq!(total(server, &pushed, "samples"), samples);
        }
        user.write_script("bench", "perf record -e cpu-clock:u ./work");
        for command in [&["perf", "record", "-e", "cpu-clock:u", "./work"][..], &["./bench"]] {
            let session = run(user, command).session();
            assert_eq!(total(server, &session, "samples"), report("SAMPLE events"));
        }
        user.write("Makefile", "all:\n\tperf record -e cpu-clock:u ./work briefly\n");
        user.run(3, &["run", "make"]).says("give perf record -o perf.data");

        user.write_script("twice", "for n in 1 2; do perf record -e cpu-clock:u ./work; done; echo done > /dev/stdout");
        let printed = run(user, &["./twice"]);
        printed.says("perf.data.old was left out").says("sending perf.data.txt.zst\n");

        shell(user, "perf record -e cpu-clock:u -g -o - ./work > piped");
        user.run(0, &["push", "piped"]);
        for bytes in [4, 1001] {
            shell(user, &format!("head -c -{bytes} piped > part"));
            user.run(4, &["push", "part"]).says("part ends within a record");
        }

        shell(user, "head -c 3000 perf.data > cut.data");
        user.run(1, &["push", "cut.data"]).says("cannot convert cut.data");
    });
}

/// `samply record` refuses the usual `kernel.perf_event_paranoid` of 2, so this has it import a recording of perf's.
#[test]
fn samply_is_found_with_its_symbols_outside_the_working_folder() {
    tool(&["apt", "linux-perf"]);
    let samply = text(tool(&["conda", "samply", "samply=0.13.1"]));
    with_user(|server, user| {
        compile(user);
        let elsewhere = tempfile::tempdir().unwrap();
        let file = text(elsewhere.path().join("work.json"));
        shell(user, "perf record -e cpu-clock:u -g ./work");
        // Only `record` writes the symbol file, so a script makes one where samply would.
        let symbols = text(path("tests/outside/json_profilers/symbol_file.py"));
        let script = format!("{samply} import -s -o $2 perf.data && python3 {symbols} work $2 ${{2%.json}}.syms.json");
        user.write_script("record", &script);
        let session = run(user, &["./record", "-o", &file]).session();
        let profile: Value = shell(user, &format!("cat {file}")).parse().unwrap();
        let weights =
            profile["threads"].as_array().unwrap().iter().flat_map(|thread| thread["samples"]["weight"].as_array());
        assert_eq!(total(server, &session, "samples"), weights.flatten().filter_map(Value::as_i64).sum::<i64>());
        assert_eq!(names(server, &session)[0], "spin");
    });
}

#[test]
fn callgrind_is_found_and_massif_is_explained() {
    tool(&["apt", "valgrind"]);
    with_user(|server, user| {
        compile(user);
        let session = run(user, &["valgrind", "--tool=callgrind", "./work", "briefly"]).session();
        let totals = "callgrind_annotate callgrind.out.* | awk '/PROGRAM TOTALS/ { print $1 }' | tr -d ,";
        assert_eq!(total(server, &session, "Ir"), figure(user, totals));
        user.run(3, &["run", "valgrind", "--tool=massif", "./work", "briefly"]).says("a Massif heap profile");
    });
}

#[test]
fn a_flight_recording_is_found_under_its_default_name() {
    tool(&["apt", "default-jdk-headless"]);
    with_user(|server, user| {
        let work = "class Work { static long sum; public static void main(String[] words) {
            for (long i = 1; i < 300_000_000L; i++) sum += sum % i + 1; } }";
        user.write("Work.java", work);
        shell(user, "javac Work.java");
        let session = run(user, &["java", "-XX:StartFlightRecording=dumponexit=true", "Work"]).session();
        assert_has(&session, json!({"format": "jfr", "state": "complete"}));
        let samples = "jfr summary *.jfr | awk '$1 == \"jdk.ExecutionSample\" { print $2 }'";
        assert_eq!(total(server, &session, "samples"), figure(user, samples));
    });
}

#[test]
fn a_flight_recording_is_sent_without_its_secrets_and_stays_valid() {
    tool(&["apt", "default-jdk-headless"]);
    with_user(|_, user| {
        // The JDK puts a string that it meets again into a pool.
        let work = r#"class Work { static long sum; public static void main(String[] words) throws Exception {
            for (int i = 0; i < 4; i++) new ProcessBuilder("true", "--login", "child-hush", "\u20ac").start().waitFor();
            for (long i = 1; i < 100_000_000L; i++) sum += sum % i + 1; } }"#;
        user.write("Work.java", work);
        shell(user, "javac Work.java");
        let java = "java -Ddb.password=property-hush -XX:StartFlightRecording=filename=a.jfr Work argument-hush";
        user.write_script("bench", &format!("PGPASSWORD=variable-hush {java}"));
        let of_run = run(user, &["./bench"]).session();
        let pushed = user.run(0, &["push", "--json", "a.jfr"]).json();
        shell(user, "gzip -k a.jfr");
        let packed = user.run(0, &["push", "--json", "a.jfr.gz"]).json();

        let original = shell(user, "jfr print a.jfr");
        assert!(
            ["child", "property", "argument", "variable"].iter().all(|kind| original.contains(&format!("{kind}-hush")))
        );
        let figures =
            |file: &str| shell(user, &format!("jfr summary {file}; jfr print --events ExecutionSample {file}"));
        for session in [of_run, pushed, packed] {
            user.run(0, &["download", session["id"].as_str().unwrap(), "-o", "sent"]);
            shell(user, "gzip -cdf < sent > sent.jfr; if grep -aq hush sent.jfr; then exit 1; fi");
            assert!(shell(user, "jfr print sent.jfr").contains("key = \"PGPASSWORD\"\n  value = \"*************\""));
            assert_eq!(figures("sent.jfr"), figures("a.jfr"));
            assert_eq!(session["state"], "complete");
        }
    });
}
