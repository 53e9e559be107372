//! `push`, the commands that read, the public Rust client and the Python example.

use std::fs::File;
use std::io::Write;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use serde_json::json;
use tracedock::client::{Batch, Client, Error, NewSession, State};

use crate::harness::commands::{Running, User, with_user};
use crate::harness::tracy::Port;
use crate::harness::{assert_has, column, path, wait_for};

#[test]
fn push_takes_files_a_folder_or_a_pipe() {
    with_user(|server, user| {
        user.write("run/a.txt", "main;a 1\n");
        user.write("run/more/b.txt", "main;b 2\n");
        user.write("run/.hidden", "main;c 4\n");
        let page =
            user.run(0, &["push", "run/a.txt", "--label", "k=v"]).says("a.txt is complete: 1 sample").stdout.clone();
        assert_has(
            &user.run(0, &["show", "--json", page.trim()]).json(),
            json!({"name": "a.txt", "labels": {"k": "v"}}),
        );
        assert_has(&user.run(0, &["push", "--json", "run"]).json(), json!({"name": "run", "counts": {"samples": 2}}));
        for flags in
            [&["push", "--json", "--name", "piped"][..], &["push", "--json", "--name", "piped", "--follow", "-"]]
        {
            let pushed =
                Running::start(user.command(flags).stdin(File::open(user.path("run/a.txt")).unwrap())).expect(0);
            assert_has(&pushed.json(), json!({"name": "piped", "format": "folded", "state": "complete"}));
        }
        // A sibling test's fork can hold a file that this process wrote open, and would pass for its writer.
        Running::start(Command::new("cp").args([user.path("run/a.txt"), user.path("closed.txt")])).expect(0);
        user.run(0, &["push", "--follow", "--idle", "1ms", "closed.txt"]).says("1 sample");
        let writer = Running::start(&mut Command::new("true"));
        user.run(0, &["push", "--follow", "--pid", &writer.process.id().to_string(), "run/a.txt"]).says("1 sample");
        assert_eq!(server.items("sessions").len(), 6);
    });
}

#[test]
fn the_status_of_push_tells_what_became_of_the_file() {
    with_user(|server, user| {
        let trace = std::fs::read(path("tests/fixtures/chrome-json/node.json")).unwrap();
        user.write("cut.json", &trace[..trace.len() / 2]);
        user.write("short.json", "{}\n");
        user.write("junk", "%%\n");
        let page = user.run(4, &["push", "cut.json"]).says("is partial").stdout.trim().to_owned();
        for command in [&["stats"][..], &["top"], &["flamegraph"], &["compare", &page], &["download", "-o", "-"]] {
            user.run(0, &[command, &[&page]].concat()).says("cut.json is partial; `tracedock show ");
        }
        user.run(3, &["push", "short.json"]).says("is empty");
        user.run(1, &["push", "junk"]).says("none of the formats");
        user.run(1, &["push", "--follow", "--idle", "1ms", "junk"]).says("none of the formats");
        user.run(1, &["push", "absent"]).says("cannot read absent");
        user.run(1, &["push", "--follow", "--idle", "1ms", "absent"]).says("absent never appeared");
        assert_eq!((server.items("sessions").len(), user.spooled()), (2, vec![]));
    });
}

#[test]
fn sessions_are_read_and_removed_by_the_start_of_their_id() {
    with_user(|server, user| {
        let spans = json!({"spans": [
            {"name": "frame", "start_ns": 0, "duration_ns": 2_000_000_000},
            {"name": "draw\u{1b}[2J", "start_ns": 0, "duration_ns": 1500},
        ]});
        for (id, branch) in [("abcd1000", "main"), ("abcd2000", "topic")] {
            let id = format!("{id}-0000-4000-8000-000000000000");
            server.record(json!({"id": id, "name": "render", "labels": {"branch": branch}}), spans.clone());
        }
        let listed = user.run(0, &["ls", "-s", "{branch=\"main\"}"]).stdout;
        assert!(
            matches!(*listed.lines().collect::<Vec<_>>(), [_, row] if row.starts_with("abcd1000") && row.ends_with("render  branch=main"))
        );
        assert_eq!(user.run(0, &["ls", "--json"]).json(), server.get("sessions"));
        user.run(0, &["ls", "-n", "1"]).says("there are more");
        assert!(user.run(0, &["show", "ABCD2"]).stdout.contains("Duration  2.00 s\nEvents    2 spans\n"));
        let stats = "\
COUNT    TOTAL  INCLUSIVE     SELF     MEAN      MIN      P50      P90      P99      MAX  NAME
    1   2.00 s     2.00 s   2.00 s   2.00 s   2.00 s   2.00 s   2.00 s   2.00 s   2.00 s  frame
    1  1.50 µs    1.50 µs  1.50 µs  1.50 µs  1.50 µs  1.50 µs  1.50 µs  1.50 µs  1.50 µs  draw\\u{1b}[2J
";
        assert_eq!(user.run(0, &["stats", "abcd1"]).stdout, stats);
        assert!(user.run(0, &["top", "abcd1"]).stdout.contains(" 2.00 s  100.0%   2.00 s  100.0%  frame\n"));

        user.run(1, &["show", "abcd"]).says("give more of the id");
        user.run(1, &["rm", "abcd1", "ffff"]).says("`tracedock ls` lists them");
        user.run(0, &["rm", "abcd2"]);
        assert_eq!(column(&server.items("sessions"), "labels"), json!([{"branch": "main"}]));
    });
}

#[test]
fn a_followed_file_that_is_replaced_keeps_its_session_and_gets_another() {
    with_user(|server, user| {
        user.write("cpu.txt", "main;a 1\n");
        let mut push = user.start(&["push", "--follow", "cpu.txt"]);
        let wait_for_sessions =
            |count| wait_for("a session", || (server.items("sessions").len() == count).then_some(()));
        wait_for_sessions(1);
        user.write("next.txt", "main;b 1\nmain;c 1\n");
        std::fs::rename(user.path("next.txt"), user.path("cpu.txt")).unwrap();
        wait_for_sessions(2);
        push.signal(Signal::TERM);
        push.expect(0);
        let complete = |samples| json!({"state": "complete", "counts": {"samples": samples}});
        assert_has(&server.items("sessions").into(), json!([complete(2), complete(1)]));
    });
}

#[test]
fn following_that_ends_while_the_writer_is_still_there_is_partial() {
    with_user(|_, user| {
        let cut = json!({"state": "partial", "end_reason": "writer_still_running", "counts": {"samples": 1}});
        let mut file = File::create(user.path("cpu.txt")).unwrap();
        file.write_all(b"main;a 1\n").unwrap();
        let printed = user.run(4, &["push", "--json", "--follow", "--idle", "1ms", "cpu.txt"]);
        assert_has(&printed.says("(--idle), but cpu.txt was still open for writing").json(), cut.clone());

        let mut writer = Running::start(Command::new("cat").stdin(Stdio::piped()));
        let pid = writer.process.id().to_string();
        let (reader, mut pipe) = std::io::pipe().unwrap();
        let mut push = Running::start(user.command(&["push", "--json", "--follow", "--pid", &pid]).stdin(reader));
        // This is more than a pipe holds, so the first line has been taken when it returns.
        pipe.write_all(format!("main;a 1{}", "\n".repeat(2 << 20)).as_bytes()).unwrap();
        drop(writer.process.stdin.take());
        assert_has(&push.expect(4).says("(--pid), but the pipe was still open").json(), cut);
    });
}

#[test]
fn a_mistyped_database_is_made_only_for_a_new_token_and_never_in_silence() {
    let user = User::new("");
    let token =
        |status, words: &[&str]| user.run(status, &[&["token"], words, &["--database", "sqlite://typo.db"]].concat());
    token(1, &["list"]).says("there is no Tracedock database at");
    token(1, &["revoke", "ci"]).says("there is no Tracedock database at");
    assert!(!user.path("typo.db").exists());
    let create = ["create", "--name", "ci", "--scope", "read"];
    assert_eq!(token(0, &create).says("made a new database at sqlite:///").stdout.lines().count(), 1);
    assert_eq!(token(0, &create).stderr, "");
}

#[test]
fn download_converts_and_never_overwrites_unasked() {
    with_user(|server, user| {
        user.write("in/cpu.txt", "main;a 1\n");
        let id = user.run(0, &["push", "--json", "in/cpu.txt"]).json()["id"].as_str().unwrap().to_owned();
        user.run(0, &["download", &id]);
        assert_eq!(std::fs::read(user.path("cpu.txt")).unwrap(), b"main;a 1\n");
        user.run(1, &["download", &id]).says("cpu.txt exists");
        user.run(1, &["download", &id, "-f", "gif", "-o", "x"]).says("choose from");
        assert!(!user.path("x").exists());
        let converted = user.run(0, &["download", &id, "-f", "speedscope", "-o", "-"]).stdout;
        assert_eq!(converted, server.fetch(&format!("sessions/{id}/download?format=speedscope")).text());
    });
}

#[test]
fn errors_say_what_to_do_and_hide_passwords() {
    let port = Port::reserve();
    let user = User::new(&format!("http://{}/prefix/", port.address()));
    user.run(1, &["ls"]).says("/prefix: Connection refused").says("start `tracedock serve`");
    user.run(1, &["ls", "--url", "localhost:8470"]).says("it should look like http://");
    let printed = user.run(1, &["ls", "--url", &format!("http://me:hunter2@{}", port.address())]);
    assert!(!printed.says("TRACEDOCK_TOKEN").stderr.contains("hunter2"));
    assert!(user.run(0, &["completions", "bash"]).stdout.contains("--collect"));
}

#[test]
fn the_rust_client_streams_uploads_asks_and_deletes() {
    with_user(|server, _| {
        let client = Client::new(&server.url, None).unwrap();
        let mut stream = client.stream(&NewSession::named("render").label("branch", "main")).unwrap();
        stream
            .send(Batch::new().span("main", "frame", 0, 10).message("main", "hello", 1).counter("load", 0.5, 2))
            .unwrap();
        assert_eq!(client.session(&stream.id()[..8]).unwrap().state, State::Live);
        let session = stream.finish().unwrap();
        assert_eq!((session.state, &*session.labels["branch"]), (State::Complete, "main"));
        assert_eq!(["spans", "messages", "counter_points"].map(|kind| session.counts[kind]), [1, 1, 1]);
        client.delete(&session.id).unwrap();
        assert!(matches!(client.session(&session.id), Err(Error::Refused { status: 404, .. })));

        let mut stream = client.stream(&NewSession::default()).unwrap();
        assert!(!stream.send(&json!({"spnas": []})).unwrap_err().is_transient());
        stream.send(Batch::new().span("main", "frame", 0, 10)).unwrap();
        assert_eq!(stream.finish().unwrap().state, State::Partial);

        let uploaded = client.upload(&NewSession::default(), &[path("tests/fixtures/folded")]).unwrap();
        assert_eq!((&*uploaded.format, uploaded.state), ("folded", State::Complete));
    });
}

#[test]
fn the_python_example_streams_a_whole_session() {
    with_user(|server, _| {
        let mut python = Command::new("python3");
        Running::start(python.arg(path("examples/stream.py")).env("TRACEDOCK_URL", &server.url).env("no_proxy", "*"))
            .expect(0);
        assert_has(&server.items("sessions")[0], json!({"state": "complete", "counts": {"spans": 20}}));
    });
}

#[test]
fn rm_deletes_nothing_if_a_session_is_pinned_unless_it_is_forced() {
    with_user(|server, user| {
        let sessions = [(); 2].map(|()| server.create(json!({})));
        server.send("PATCH", &sessions[1], r#"{"pinned": true}"#).expect(200);
        let [plain, pinned] = sessions.each_ref().map(|session| session.trim_start_matches("sessions/"));
        user.run(1, &["rm", plain, pinned]).says("is pinned; --force deletes it");
        assert_eq!(server.items("sessions").len(), 2);
        user.run(0, &["rm", "--force", plain, pinned]);
        assert_eq!(server.items("sessions").len(), 0);
    });
}
