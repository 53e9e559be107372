//! The client against a server that is away, dies, hangs or loses its answers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::commands::{Running, User};
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Server, assert_has, column, on_both_databases, path, wait_for};

fn flood() -> String {
    build("0.15.0", "flood", &[]).to_str().unwrap().to_owned()
}

fn user_of(port: &Port) -> User {
    User::new(&format!("http://{}", port.address()))
}

fn serve(database: &Database, port: &Port) -> Server {
    Server::start(database, &["--listen", &port.address()])
}

/// Gives the URL of a server that handles each connection like this.
fn mock(handle: impl Fn(TcpStream) + Clone + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (connection, handle) in listener.incoming().flatten().zip(std::iter::repeat(handle)) {
            std::thread::spawn(move || handle(connection));
        }
    });
    url
}

#[test]
fn a_file_that_is_cut_short_while_the_server_is_away_is_partial_once_flushed() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let mut file = std::fs::File::create(user.path("cpu.txt")).unwrap();
    file.write_all(b"main;a 1\n").unwrap();
    user.run(4, &["push", "--follow", "--idle", "1ms", "--wait", "0s", "cpu.txt"]).says("the capture is spooled");

    let server = serve(&database, &port);
    user.run(0, &["flush"]).says("is partial");
    let cut = json!({"state": "partial", "end_reason": "writer_still_running", "counts": {"samples": 1}});
    assert_has(&server.items("sessions").into(), json!([cut]));
}

#[test]
fn a_server_killed_in_the_middle_of_a_run_ends_with_exactly_the_emitted_zones() {
    on_both_databases(|database| {
        let port = Port::reserve();
        let user = user_of(&port);
        let mut server = serve(database, &port);
        let script = format!("FLOOD_COUNTS=1 {} 300000 2; read _; true", flood());
        let mut run = Running::start(user.command(&["run", "sh", "-c", &script]).stdin(Stdio::piped()));
        wait_for("some zones", || server.items("sessions").pop().filter(|session| session["counts"]["spans"] != 0));
        server.stop(Signal::KILL);
        run.wait_for_stdout("zones 300000");
        drop(run.process.stdin.take());

        let server = serve(database, &port);
        let printed = run.expect(0);
        let [session] = server.items("sessions").try_into().unwrap();
        assert_has(&session, json!({"state": "complete", "counts": {"spans": 300_000, "open_spans": 0}}));
        let stats = server.items(&format!("{}/stats?sort=name", Api::path_of(&session)));
        let stored: Vec<_> =
            stats.iter().map(|item| format!("{} {}", item["name"].as_str().unwrap(), item["count"])).collect();
        let emitted: Vec<_> =
            printed.stdout.lines().filter(|line| line.starts_with("zone_") && !line.ends_with(" 0")).collect();
        assert_eq!(stored, emitted);
    });
}

#[test]
fn with_no_server_captures_are_spooled_and_flush_sends_each_once() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let spooled = user.run(5, &["run", "--json", "--wait", "0s", &flood(), "1000", "1"]);
    spooled.says("cannot reach").says("tracedock flush");
    user.run(5, &["run", "--wait", "0s", "--collect", "out", "sh", "-c", "echo 'main;a 1' > out"]);
    user.write("out", "main;b 1\nmain;c 1\n");
    user.run(5, &["push", "--wait", "0s", "out"]);
    std::fs::remove_file(user.path("out")).unwrap();
    user.run(3, &["run", "--wait", "0s", "true"]).says("nothing was captured");
    user.run(5, &["flush", "--wait", "0s"]).says("stays in the spool");

    let server = serve(&database, &port);
    let flushed = user.run(0, &["flush", "--json"]).json();
    let expected = json!([
        {"id": spooled.session()["id"], "state": "complete", "counts": {"spans": 1000}},
        {"state": "complete", "counts": {"samples": 1}},
        {"state": "complete", "counts": {"samples": 2}},
        {"state": "empty"},
    ]);
    assert_has(&flushed["items"], expected);
    user.run(0, &["flush"]).says("nothing waits");
    assert_eq!((server.items("sessions").len(), user.spooled()), (4, vec![]));
}

#[test]
fn a_full_spool_keeps_the_names_and_counts_what_it_drops() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let printed = user.run(4, &["run", "--wait", "0s", "--spool-size", "600KiB", &flood(), "300000", "1"]);
    assert_eq!(printed.stdout, "zones 300000\n");
    assert!(user.spooled().iter().sum::<u64>() < 640 << 10);

    let server = serve(&database, &port);
    let session = user.run(0, &["flush", "--json"]).says("the spool was full").json()["items"][0].take();
    assert_has(&session, json!({"state": "partial", "end_reason": "spool_full"}));
    let kept = session["counts"]["spans"].as_u64().unwrap();
    let dropped = session["diagnostics"][0]["count"].as_u64().unwrap();
    assert!(kept < 300_000 && kept + dropped >= 300_000, "{session}");
    let stats = server.items(&format!("{}/stats", Api::path_of(&session)));
    assert!(stats.iter().all(|item| item["name"].as_str().unwrap().starts_with("zone_")));
}

#[test]
fn a_spool_that_cannot_be_written_costs_nothing_while_the_server_works() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    user.write("spool", "a file in the way");
    user.run(4, &["run", "--wait", "0s", "--collect", "out", "sh", "-c", "echo 'a;b 1' > out"]).says("is lost");
    let _server = serve(&database, &port);
    assert_eq!(user.run(0, &["run", "--json", &flood(), "1000", "1"]).session()["counts"]["spans"], 1000);
}

#[test]
fn with_no_spool_a_program_that_outruns_the_server_loses_nothing() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let address = server.url.replace("http://", "");
    let program_ended = Arc::new(std::sync::OnceLock::new());
    let is_at_full_speed = program_ended.clone();
    let user = User::new(&mock(move |mut client| {
        let mut upstream = TcpStream::connect(&address).unwrap();
        let mut from = upstream.try_clone().unwrap();
        let mut to = client.try_clone().unwrap();
        std::thread::spawn(move || io::copy(&mut from, &mut to));
        let mut request = [0; 1 << 16];
        while let Ok(count @ 1..) = client.read(&mut request) {
            upstream.write_all(&request[..count]).unwrap();
            if is_at_full_speed.get().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(30));
            }
        }
    }));
    user.write("spool", "a file in the way");
    let program = build("0.13.1", "processes", &[]);
    let mut run =
        user.start(&["run", "--json", "sh", "-c", "\"$0\" noise 1000; echo ended", program.to_str().unwrap()]);
    run.wait_for_stdout("ended");
    program_ended.set(()).unwrap();
    assert_has(&run.expect(0).session(), json!({"state": "complete", "counts": {"messages": 1000}}));
}

#[test]
fn flush_sends_only_what_was_meant_for_its_server_unless_told_otherwise() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let other_port = Port::reserve();
    let user = user_of(&port);
    let other_url = format!("http://{}", other_port.address());
    user.write("out", "main;a 1\n");
    user.run(5, &["push", "--wait", "0s", "--name", "theirs", "--url", &other_url, "out"]);
    user.run(5, &["push", "--wait", "0s", "--name", "ours", "out"]);

    let server = serve(&database, &port);
    let flushed = user.run(5, &["flush", "--json"]).says(&format!("it was meant for {other_url}")).json();
    let left = json!({"items": [{"name": "ours"}], "still_spooled": 1, "for_other_servers": [{"url": other_url}]});
    assert_has(&flushed, left);
    assert_eq!(column(&server.items("sessions"), "name"), json!(["ours"]));
    assert_has(&user.run(0, &["flush", "--json", "--any-server"]).json()["items"], json!([{"name": "theirs"}]));
}

#[test]
fn flush_leaves_a_running_command_alone_and_ends_the_session_of_a_killed_one() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let server = serve(&database, &port);
    let script = format!("{} 1000 1; read _", flood());
    let mut run = Running::start(user.command(&["run", "sh", "-c", &script]).stdin(Stdio::piped()));
    wait_for("the zones", || server.items("sessions").pop().filter(|session| session["counts"]["spans"] == 1000));
    user.run(0, &["flush"]).says("nothing waits");
    run.signal(Signal::KILL);
    run.process.wait().unwrap();
    let flushed = user.run(0, &["flush", "--json"]).json();
    assert_has(
        &flushed["items"],
        json!([{"state": "partial", "end_reason": "relay_stopped", "counts": {"spans": 1000}}]),
    );
}

#[test]
fn only_a_second_signal_after_the_program_has_ended_stops_the_sending() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let [impatient, patient] = [user_of(&port), user_of(&port)];
    let interrupt = |user: &User| {
        let run = user.start(&["run", "--collect", "out", "sh", "-c", "echo 'main;a 1' > out"]);
        wait_for("the spooled file", || (user.spooled().len() > 3).then_some(()));
        run.signal(Signal::INT);
        wait_for("the notice", || run.printed().stderr.contains("interrupt again").then_some(()));
        run
    };
    let mut run = interrupt(&impatient);
    run.signal(Signal::INT);
    run.expect(5).says("sending was interrupted");

    let mut run = interrupt(&patient);
    let _server = serve(&database, &port);
    run.expect(0).says("is complete: 1 sample");
}

#[test]
fn a_server_that_never_answers_does_not_hold_the_run() {
    let user = User::new(&mock(|mut connection| drop(io::copy(&mut connection, &mut io::sink()))));
    user.run(5, &["run", "--wait", "0s", &flood(), "1000", "1"]).says("timed out");
}

#[test]
fn retry_after_is_honoured() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let user = User::new(&mock(move |mut connection| {
        let mut method = [0; 4];
        connection.read_exact(&mut method).unwrap();
        // A client whose request is slow to be answered asks whether the server is alive.
        let is_health_check = method == *b"GET ";
        counted.fetch_add((!is_health_check).into(), SeqCst);
        let status = if is_health_check { "200 OK" } else { "503 Busy\r\nRetry-After: 3600" };
        let answer = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
        connection.write_all(answer.as_bytes()).unwrap();
        drop(io::copy(&mut connection, &mut io::sink()));
    }));
    user.run(3, &["run", "--wait", "1s", "true"]).says("answers 503");
    assert_eq!(requests.load(SeqCst), 1);
}

#[test]
fn requests_whose_answers_are_lost_are_repeated_and_store_nothing_twice() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let address = server.url.replace("http://", "");
    let answers = Arc::new(AtomicUsize::new(0));
    let user = User::new(&mock(move |mut client| {
        let mut upstream = TcpStream::connect(&address).unwrap();
        let mut from = client.try_clone().unwrap();
        let mut to = upstream.try_clone().unwrap();
        std::thread::spawn(move || io::copy(&mut from, &mut to));
        let mut answer = [0; 1 << 16];
        while let Ok(count @ 1..) = upstream.read(&mut answer) {
            let is_lost = answer.starts_with(b"HTTP/") && answers.fetch_add(1, SeqCst).is_multiple_of(2);
            if is_lost || client.write_all(&answer[..count]).is_err() {
                break;
            }
        }
        client.shutdown(Shutdown::Both).ok();
    }));
    let script = format!("{} 1000 1; echo 'main;a 1' > out", flood());
    user.run(0, &["run", "--collect", "out", "sh", "-c", &script]);
    user.run(0, &["push", "out"]);
    let counts = column(&server.items("sessions"), "counts");
    assert_has(&counts, json!([{"samples": 1}, {"samples": 1}, {"spans": 1000}]));
}

#[test]
fn a_followed_file_can_be_queried_while_it_grows_and_outlasts_a_restart() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let mut server = serve(&database, &port);
    let log = std::fs::read(path("tests/fixtures/strace/threads.strace")).unwrap();
    let mut push = user.start(&["push", "--json", "--follow", "log"]);
    let mut file = std::fs::File::create(user.path("log")).unwrap();
    let (first, rest) = log.split_at(log.len() / 2);
    file.write_all(first).unwrap();
    wait_for("live spans", || {
        server.items("sessions?state=live").pop().filter(|session| session["counts"]["spans"] != 0)
    });

    server.stop(Signal::KILL);
    file.write_all(rest).unwrap();
    let server = serve(&database, &port);
    wait_for("a new session", || (push.printed().stderr.matches("following at").count() > 1).then_some(()));
    push.signal(Signal::INT);
    let session = push.expect(0).json();
    assert_eq!(server.items("sessions").len(), 1);
    let counts = server.get(&server.upload(log))["counts"].take();
    assert_has(&session, json!({"name": "log", "format": "strace", "state": "complete", "counts": counts}));
}

#[test]
fn a_followed_file_that_is_replaced_while_the_server_is_away_keeps_what_was_sent_and_reports_the_loss() {
    let log = std::fs::read_to_string(path("tests/fixtures/strace/threads.strace")).unwrap();
    for (was_sending, status, state) in [(true, 4, "partial"), (false, 3, "empty")] {
        let database = Database::sqlite();
        let port = Port::reserve();
        let user = user_of(&port);
        user.write("log", &log);
        let server = was_sending.then(|| serve(&database, &port));
        let mut push = user.start(&["push", "--follow", "log"]);
        if let Some(mut server) = server {
            wait_for("spans", || server.items("sessions").pop().filter(|session| session["counts"]["spans"] != 0));
            server.stop(Signal::KILL);
        } else {
            wait_for("a failure", || push.printed().stderr.contains("trying again").then_some(()));
        }
        user.write("next", "main;a 1\n");
        std::fs::rename(user.path("next"), user.path("log")).unwrap();
        let server = serve(&database, &port);
        wait_for("a new session", || {
            (push.printed().stderr.matches("following at").count() > usize::from(was_sending)).then_some(())
        });
        push.signal(Signal::INT);
        push.expect(status).says("the file was replaced");
        let sessions = server.items("sessions");
        let mut states: Vec<_> = sessions.iter().map(|session| session["state"].as_str().unwrap()).collect();
        states.sort();
        assert_eq!(states, ["complete", state]);
    }
}

#[test]
fn a_partial_session_sets_the_status_even_if_the_next_followed_file_is_only_spooled() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let mut server = serve(&database, &port);
    user.write("trace.json", r#"[{"name":"a","ph":"X","ts":0,"dur":1,"pid":1,"tid":1},{"name":"#);
    let mut push = user.start(&["push", "--follow", "--wait", "0s", "trace.json"]);
    let wait_for_notes = |text, count| {
        wait_for(text, || (push.printed().stderr.matches(text).count() == count).then_some(()));
    };
    wait_for_notes("following at", 1);
    user.write("next.txt", "main;a 1\n");
    std::fs::rename(user.path("next.txt"), user.path("trace.json")).unwrap();
    wait_for_notes("following at", 2);

    server.stop(Signal::KILL);
    push.signal(Signal::TERM);
    push.expect(4).says("is partial").says("the upload is spooled");
}

#[test]
fn an_answer_that_is_no_session_holds_no_command_and_loses_no_capture() {
    let user = User::new(&mock(|mut connection| {
        // A streamed body is read to its end first, since an early answer would cut it off.
        let mut request = Vec::new();
        let mut part = [0; 1 << 16];
        while let Ok(count @ 1..) = connection.read(&mut part) {
            request.extend_from_slice(&part[..count]);
            if request.ends_with(b"\r\n0\r\n\r\n") || !String::from_utf8_lossy(&request).contains("chunked") {
                break;
            }
        }
        connection.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}").unwrap();
        drop(io::copy(&mut connection, &mut io::sink()));
    }));
    let complaint = "does not answer like Tracedock";
    user.run(5, &["run", "--wait", "1h", "--collect", "out", "sh", "-c", "echo 'main;a 1' > out"]).says(complaint);
    user.run(1, &["push", "--wait", "1h", "out"]).says(complaint);
    user.run(1, &["push", "--wait", "1h", "--follow", "--idle", "1ms", "out"]).says(complaint);
    let input = std::fs::File::open(user.path("out")).unwrap();
    Running::start(user.command(&["push", "--wait", "1h", "--follow"]).stdin(input)).expect(5).says(complaint);
    assert_eq!(user.run(5, &["flush", "--wait", "1h", "--json"]).says(complaint).json()["still_spooled"], 2);
}

#[test]
fn a_refused_token_keeps_the_capture_for_a_better_one() {
    let database = Database::sqlite();
    let create = ["token", "create", "--database", &database.url, "--name", "ci", "--scope", "ingest"];
    let token = Running::start(Server::command().args(create)).expect(0).stdout;
    let server = Server::start(&database, &[]);
    let user = User::new(&server.url);
    user.run(5, &["run", "--collect", "out", "sh", "-c", "echo 'main;a 1' > out"]).says("TRACEDOCK_TOKEN");
    user.run(1, &["push", "out"]).says("TRACEDOCK_TOKEN");
    assert_has(&user.run(0, &["flush", "--json", "--token", &token]).json()["items"], json!([{"state": "complete"}]));
}

#[test]
fn a_spool_of_the_first_release_is_sent() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = user_of(&port);
    let folder = "spool/1700000000000-0123456789abcdef0123456789abcdef";
    let copy = format!("{folder}/copy.file");
    let file = json!({"name": "out", "path": user.path(&copy), "offset": 0, "bytes": 9, "modified": null});
    let upload = json!({"files": [file], "format": null, "key": "01234567-89ab-4def-8123-456789abcdef"});
    let request = json!({"upload": {"session": {"name": "old", "labels": {}}, "upload": upload}});
    user.write(&copy, "main;a 1\n");
    user.write(&format!("{folder}/server"), &user.url);
    user.write(&format!("{folder}/0.request"), format!("{request}\n"));

    let _server = serve(&database, &port);
    let stored = json!([{"name": "old", "state": "complete", "counts": {"samples": 1}}]);
    assert_has(&user.run(0, &["flush", "--json"]).json()["items"], stored);
}
