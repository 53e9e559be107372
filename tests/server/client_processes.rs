//! `tracedock run` with more than one process.

use std::io::Read;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::{Value, json};

use crate::harness::commands::{Printed, Running, User, with_user};
use crate::harness::tracy::{FRAGILE, Port, RELEASES, build};
use crate::harness::{assert_has, column, tool, wait_for};

fn processes(release: &str, flags: &[&str]) -> String {
    build(release, "processes", flags).to_str().unwrap().to_owned()
}

/// In the script, `$P` is the workload.
fn script(user: &User, flags: &[&str], script: &str) -> Command {
    let mut command = user.command(&[&["run", "--json"], flags, &["sh", "-c", script]].concat());
    command.env("P", processes("0.13.1", &[]));
    command
}

#[track_caller]
fn run_script(user: &User, status: i32, text: &str) -> Printed {
    Running::start(&mut script(user, &[], text)).expect(status)
}

#[track_caller]
fn assert_whole(printed: &Printed, programs: usize) {
    let whole = json!({"state": "complete", "counts": {"spans": 1}});
    assert_has(&printed.sessions().into(), vec![whole; programs].into());
}

fn has_diagnostic(session: &Value, code: &str) -> bool {
    session["diagnostics"].as_array().unwrap().iter().any(|diagnostic| diagnostic["code"] == code)
}

#[track_caller]
fn wait_for_line(user: &User, file: &str) -> String {
    wait_for(file, || std::fs::read_to_string(user.path(file)).ok()?.strip_suffix('\n').map(str::to_owned))
}

fn pid_in(user: &User, file: &str) -> Pid {
    Pid::from_raw(wait_for_line(user, file).parse().unwrap()).unwrap()
}

/// The helper sleeps for a minute, so a run that ends before it has not waited for it.
fn kill_running_helper(user: &User) {
    kill_process(pid_in(user, "helpers"), Signal::KILL).expect("the helper outlives the run");
}

/// Runs the command in namespaces of its own, as a user with no privileges there. It has loopback and no server.
fn isolated(user: &User, arguments: &[&str]) -> Running {
    tool(&["apt", "iproute2"]);
    let inner = user.command(arguments);
    let mut command = Command::new("unshare");
    command.args([
        "-rn",
        "sh",
        "-c",
        r#"ip link set lo up && exec unshare --map-user=1000 --map-group=1000 "$@""#,
        "sh",
    ]);
    command.arg(inner.get_program()).args(inner.get_args()).current_dir(user.path("")).stdin(Stdio::null());
    command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    Running::start(command.env("TRACEDOCK_WAIT", "0s").env("P", processes("0.13.1", &[])))
}

fn flushed(user: &User) -> Value {
    user.run(0, &["flush", "--json"]).json()["items"].take()
}

#[test]
fn a_program_that_dies_while_its_helper_holds_its_socket_keeps_its_zone() {
    with_user(|_, user| {
        let session = user.run(128 + 15, &["run", "--json", &processes("0.13.1", &[]), "helper", "kill"]).session();
        assert_has(&session, json!({"state": "partial", "end_reason": "client_vanished", "counts": {"spans": 1}}));
        kill_running_helper(user);
    });
}

#[test]
fn a_program_after_one_that_left_a_helper_gets_its_session() {
    with_user(|_, user| {
        let printed = run_script(user, 0, "$P helper return; $P one");
        assert_whole(printed.says("the run ended while sleep (process"), 2);
        kill_running_helper(user);
    });
}

#[test]
fn a_program_that_becomes_another_gets_a_session_for_each() {
    with_user(|_, user| {
        let mut sessions = run_script(user, 4, "exec $P exec $P one").sessions();
        sessions.sort_by_key(|session| session["state"].to_string());
        assert_eq!(column(&sessions, "end_reason"), json!(["finished", "client_vanished"]));
        assert!(sessions.iter().all(|session| session["counts"]["spans"] == 1));
    });
}

#[test]
fn more_programs_at_once_than_tracy_has_ports_each_get_a_session() {
    with_user(|_, user| {
        // None ends before all have been connected to.
        let text = "for n in $(seq 24); do $P until go & done; wait";
        let mut run = Running::start(&mut script(user, &[], text));
        wait_for("all programs", || (run.printed().stdout.matches("waiting").count() == 24).then_some(()));
        user.write("go", "");
        assert_whole(&run.expect(0), 24);
        assert_whole(&run_script(user, 0, "for n in $(seq 8); do $P one & done; wait"), 8);
    });
}

#[test]
fn every_release_takes_a_port_from_the_kernel() {
    with_user(|_, user| {
        let twice = |(release, _)| format!("{0} one & {0} one &", processes(release, &[]));
        assert_whole(&run_script(user, 0, &format!("{} wait", RELEASES.map(twice).concat())), 2 * RELEASES.len());
    });
}

#[test]
fn the_orphan_of_a_launcher_is_captured() {
    with_user(|_, user| {
        for flags in [&["--linger", "80s"][..], &["--linger", "80s", "--no-output"]] {
            let text = "setsid sh -c '(sleep 0.3; $P one) &' >/dev/null 2>&1";
            assert_whole(&Running::start(&mut script(user, flags, text)).expect(0), 1);
        }
    });
}

#[test]
fn a_program_that_chooses_its_port_is_captured_and_its_other_ports_are_left_alone() {
    with_user(|_, user| {
        let ports = [Port::reserve(), Port::reserve()];
        let text = format!("OWN_PORT={} $P one; $P server {}", ports[0].number, ports[1].number);
        assert_whole(&run_script(user, 0, &text), 2);
    });
}

#[test]
fn a_program_that_finds_its_chosen_port_taken_is_reported() {
    with_user(|_, user| {
        let port = Port::reserve();
        let text = format!(
            "export TRACY_PORT={}; $P until go & read _; $P until go & read _; kill $!; :>go; wait",
            port.number
        );
        let mut run = Running::start(script(user, &[], &text).stdin(Stdio::piped()));
        run.wait_for_stdout("waiting");
        std::io::Write::write_all(&mut run.process.stdin.as_ref().unwrap(), b"\n").unwrap();
        wait_for("the notice", || run.printed().stderr.contains("is not being captured").then_some(()));
        drop(run.process.stdin.take());
        let session = run.expect(4).says("its port was taken").session();
        assert!(has_diagnostic(&session, "tracy_program_missed") && session["counts"]["spans"] == 1);
    });
}

#[test]
fn a_short_program_that_finds_its_chosen_port_taken_is_reported() {
    with_user(|_, user| {
        let port = Port::reserve();
        let text =
            format!("export OWN_PORT={}; $P until go >first & until [ -s first ]; do sleep 0.05; done", port.number);
        let printed = run_script(user, 4, &format!("{text}; $P one; :>go; wait"));
        assert!(has_diagnostic(&printed.says("its port was taken").session(), "tracy_program_missed"));
    });
}

#[test]
fn a_program_that_leaves_at_once_without_its_destructors_is_reported() {
    with_user(|_, user| {
        run_script(user, 4, "$P quit").says("Tracy program processes").says("was not captured");
        // Another program that sleeps as Tracy does at its start is not taken for one.
        assert_whole(&run_script(user, 0, "sleep 0.2; $P one"), 1);
    });
}

#[test]
fn a_program_whose_main_thread_has_ended_is_captured() {
    with_user(|_, user| assert_whole(&run_script(user, 0, "$P headless"), 1));
}

#[test]
fn an_on_demand_program_that_outlives_the_run_exits_after_a_long_stop() {
    with_user(|_, user| {
        let fragile = processes("0.13.1", FRAGILE);
        let text = format!("({fragile} until go & echo $! >program; wait $!; echo $? >status) & read _; true");
        let mut run = Running::start(script(user, &["--linger", "0s"], &text).stdin(Stdio::piped()));
        run.wait_for_stdout("waiting");
        drop(run.process.stdin.take());
        run.process.wait().unwrap();
        let program = pid_in(user, "program");
        kill_process(program, Signal::STOP).unwrap();
        // This is longer than the silence after which a program is taken to have said goodbye.
        std::thread::sleep(std::time::Duration::from_secs(12));
        kill_process(program, Signal::CONT).unwrap();
        user.write("go", "");
        assert_eq!(wait_for_line(user, "status"), "0");
    });
}

#[test]
fn the_status_is_the_programs_whatever_it_or_the_runs_parent_does_with_signals() {
    with_user(|_, user| {
        let tracedock = env!("CARGO_BIN_EXE_tracedock");
        let launch = |wrapper: &[&str], text: &str| {
            let mut command = Command::new(wrapper[0]);
            command.args(&wrapper[1..]).args([tracedock, "run", "--url", &user.url, "--spool"]).arg(user.path("spool"));
            command.env("XDG_CONFIG_HOME", user.path(".config"));
            Running::start(command.args(["sh", "-c", text]).current_dir(user.path("")).stdin(Stdio::null()))
        };
        for _ in 0..10 {
            launch(&["setsid"], "trap '' TERM; kill 0; exit 7").expect(7);
        }
        launch(&["env", "--ignore-signal=CHLD"], "exit 7").expect(7);
        launch(&["env", "--ignore-signal=HUP"], "kill -HUP $$; exit 7").expect(7);
    });
}

#[test]
fn ctrl_c_reaches_a_program_once_also_in_a_process_group_of_its_own() {
    const TERMINAL: &str = "
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
seen = b''
while b'ready' not in seen:
    seen += os.read(terminal, 100)
os.write(terminal, b'\\x03')
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    const PROGRAM: &str = "
import os, signal, sys
if sys.argv[1] == 'own':
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print('ready', flush=True)
signal.sigwait([signal.SIGINT])
sys.exit(8 if signal.sigtimedwait([signal.SIGINT], 1) else 7)";
    with_user(|_, user| {
        for group in ["ours", "own"] {
            let mut command = Command::new("python3");
            command.args(["-c", TERMINAL, env!("CARGO_BIN_EXE_tracedock"), "run", "--url", &user.url, "--spool"]);
            command.arg(user.path("spool")).args(["python3", "-c", PROGRAM, group]).current_dir(user.path(""));
            Running::start(command.env("XDG_CONFIG_HOME", user.path(".config"))).expect(7);
        }
    });
}

#[test]
fn one_term_ends_the_program_and_the_run_while_the_server_is_away() {
    let port = Port::reserve();
    let user = User::new(&format!("http://{}", port.address()));
    let mut run = Running::start(&mut script(&user, &["--wait", "1h"], "exec $P until go"));
    run.wait_for_stdout("waiting");
    run.signal(Signal::TERM);
    run.expect(128 + 15).says("the capture is spooled");
}

#[test]
fn a_program_that_starts_after_the_run_has_ended_exits_and_nothing_is_left_behind() {
    with_user(|_, user| {
        let fragile = processes("0.13.1", FRAGILE);
        let late = format!("until [ -e go ]; do sleep 0.05; done; $P one && {fragile} until go; echo $? >status");
        let text = format!("echo $PPID >supervisor; ({late}) >/dev/null 2>&1 3>&- &");
        let inner = script(user, &["--linger", "0s"], &text);
        // All of the run's files lead to one pipe, which must close while the background process lives.
        let mut command = Command::new("sh");
        command.args(["-c", r#"exec "$@" 2>&1 3>&1"#, "sh"]).arg(inner.get_program()).args(inner.get_args());
        command.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let mut run = command.current_dir(user.path("")).stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut pipe = run.stdout.take().unwrap();
        let reader = std::thread::spawn(move || pipe.read_to_end(&mut Vec::new()));
        wait_for("the pipe to close", || reader.is_finished().then_some(()));
        assert_eq!(run.wait().unwrap().code(), Some(3));

        user.write("go", "");
        assert_eq!(wait_for_line(user, "status"), "0");
        let stat = format!("/proc/{}/stat", pid_in(user, "supervisor"));
        let is_running = || std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z"));
        wait_for("the supervisor to end", || (!is_running()).then_some(()));
    });
}

#[test]
fn a_program_that_outlives_the_run_is_partial_and_exits() {
    for flags in [&[], FRAGILE] {
        with_user(|_, user| {
            let program = processes("0.13.1", flags);
            let text = format!("({program} until go; echo $? >status) & read _; true");
            let mut run = Running::start(script(user, &["--linger", "1s"], &text).stdin(Stdio::piped()));
            run.wait_for_stdout("waiting");
            drop(run.process.stdin.take());
            let session = run.expect(4).session();
            assert_has(&session, json!({"end_reason": "stopped_by_request", "counts": {"spans": 1}}));
            user.write("go", "");
            assert_eq!(wait_for_line(user, "status"), "0");
        });
    }
}

#[test]
fn programs_exit_after_their_run_was_killed() {
    with_user(|_, user| {
        let text = format!("{} until go && $P one; echo $? >status", processes("0.13.1", FRAGILE));
        let mut run = Running::start(&mut script(user, &["--no-output"], &text));
        wait_for("the capture", || run.printed().stderr.contains("capturing").then_some(()));
        run.signal(Signal::KILL);
        run.process.wait().unwrap();
        user.write("go", "");
        assert_eq!(wait_for_line(user, "status"), "0");
    });
}

#[test]
fn a_program_in_other_namespaces_is_captured() {
    with_user(|_, user| {
        assert_whole(&run_script(user, 0, "unshare -rn $P one; unshare -rnpf $P one"), 2);
        isolated(user, &["run", "sh", "-c", "unshare -rn $P one"]).expect(5);
        assert_has(&flushed(user), json!([{"state": "complete", "counts": {"spans": 1}}]));
    });
}

#[test]
fn a_program_that_cannot_be_reached_does_not_wait_and_is_reported() {
    with_user(|_, user| {
        // The network namespace belongs to a user namespace that no process is in any more.
        let command = ["run", "sh", "-c", "exec unshare -rn unshare -r $P one"];
        isolated(user, &command).expect(4).says("its network namespace cannot be entered").says("was killed");
        assert!(has_diagnostic(&flushed(user)[0], "tracy_program_missed"));
    });
}

#[test]
fn a_program_that_hides_its_sockets_or_has_no_environment_is_captured() {
    with_user(|_, user| {
        // Like a privileged program, one that its user cannot read shows nothing of itself in /proc.
        let text = "cp $P hidden; chmod 100 hidden; ./hidden one & ./hidden one & $P one; wait; env -i $P until .";
        isolated(user, &["run", "sh", "-c", text]).expect(5);
        assert_has(&flushed(user), vec![json!({"state": "complete", "counts": {"spans": 1}}); 4].into());
    });
}

#[test]
fn a_fixed_port_reaches_a_program_that_the_command_did_not_start() {
    with_user(|_, user| {
        let port = Port::reserve();
        let number = port.number.to_string();
        let text = "echo $TRACY_PORT >port; read _; $P one";
        let mut run = Running::start(script(user, &["--tracy-port", &number], text).stdin(Stdio::piped()));
        assert_eq!(wait_for_line(user, "port"), number);
        assert!(port.run(processes("0.13.1", &[]).as_ref(), &["one"]).wait().success());
        drop(run.process.stdin.take());
        assert_whole(&run.expect(0), 2);
    });
}

#[test]
fn a_run_within_a_run_keeps_its_own_programs() {
    with_user(|server, user| {
        let inner = env!("CARGO_BIN_EXE_tracedock");
        run_script(user, 0, &format!("{inner} run --name inner $P one; $P one"));
        assert_eq!(column(&server.items("sessions"), "name"), json!(["processes", "inner"]));
    });
}

#[test]
fn a_signal_ends_a_run_that_waits_for_background_processes_and_for_the_server() {
    let port = Port::reserve();
    for signal in [Signal::TERM, Signal::INT] {
        let user = User::new(&format!("http://{}", port.address()));
        let text = "echo $$ >shell; $P helper return";
        let mut run = Running::start(&mut script(&user, &["--linger", "1h", "--wait", "1h"], text));
        let shell = pid_in(&user, "shell");
        wait_for("the program to end", || test_kill_process(shell).err());
        // A signal that comes together with the program's end may be the one that ended it, and counts for less.
        std::thread::sleep(std::time::Duration::from_secs(2));
        run.signal(signal);
        run.expect(5).says("sending was interrupted");
        kill_running_helper(&user);
    }
}

#[test]
fn a_signal_ends_a_run_whose_output_nobody_reads() {
    with_user(|_, user| {
        let mut command = script(user, &[], "head -c 100000 /dev/zero; echo $$ >shell; exec sleep 600");
        let mut run = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        pid_in(user, "shell");
        kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        assert_eq!(wait_for("the run to end", || run.try_wait().unwrap()).code(), Some(128 + 15));
    });
}
