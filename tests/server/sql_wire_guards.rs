//! Who may connect over the Postgres protocol, what a connection may hold, and what stops a statement.

use std::process::Command;

use rustix::process::{Signal, geteuid};
use serde_json::json;

use crate::connections::make_certificate;
use crate::harness::commands::Running;
use crate::harness::sql_wire::{Client, SqlServer};
use crate::harness::{Database, Random, on_both_databases, tool, wait_for};

const ENDLESS: &str = "SELECT max(value % 7) FROM generate_series(1, 1000000000000000)";
const LONG_ANSWER: &str = "SELECT repeat('x', 1000) || value FROM generate_series(1, 1000000000)";
/// With these, a statement is answered only once the one before has stopped, and none stops because its time is up.
const ONE_AT_A_TIME: [&str; 4] = ["--max-scans", "1", "--query-timeout", "1h"];

#[track_caller]
fn expect_login(psql: &mut Command, refusal: Option<&str>) {
    let printed = Running::start(psql.args(["-c", "SELECT 1"])).expect(if refusal.is_some() { 2 } else { 0 });
    assert!(printed.stderr.contains(refusal.unwrap_or_default()), "{}", printed.stderr);
}

/// Returns once the server has worked for a second after `start`, which only a running statement makes it do.
fn until_busy<T>(server: &SqlServer, start: impl FnOnce() -> T) -> T {
    let ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", server.http.pid())).unwrap();
        stat.split(' ').nth(13).unwrap().parse::<u64>().unwrap()
    };
    let before = ticks();
    let started = start();
    wait_for("the statement to run", || (ticks() > before + 100).then_some(()));
    started
}

fn start_endless(server: &SqlServer, password: &str) -> Client {
    let mut client = server.log_in(password);
    until_busy(server, || client.send(b'Q', format!("{ENDLESS}\0")));
    client
}

fn cancel(server: &SqlServer, key: &[u8]) {
    let mut request = server.connect();
    request.send_untagged(&[&80_877_102u32.to_be_bytes(), key].concat());
    assert_eq!(request.read_message(), None);
}

#[test]
fn the_password_is_a_token_that_may_read_and_revoking_it_ends_its_connections() {
    on_both_databases(|database| {
        let server = SqlServer::start(database, &[]);
        let mut tokenless = server.log_in("");
        let admin = database.token("admin", "admin");
        assert_eq!(tokenless.read_reply().state, "28000");

        let reader = database.token("reader", "read");
        let api = server.http.with_token(&admin);
        let share = api.send("POST", &format!("{}/shares", api.create(json!({}))), "{}").expect(201);
        for (password, refusal) in [
            (&*reader, None),
            ("", Some("no password supplied")),
            ("wrong", Some("the password must be a token")),
            (&database.token("sender", "ingest"), Some("needs the read scope")),
            (share["secret"].as_str().unwrap(), Some("a share link cannot")),
        ] {
            expect_login(&mut server.psql(password, ""), refusal);
        }
        let mut hasty = server.connect();
        hasty.start("");
        assert_eq!(hasty.query("SELECT 1").tags, "RE");

        let connections = [server.log_in(&reader), start_endless(&server, &reader)];
        database.expect_success(&["token", "revoke", "reader"]);
        for mut client in connections {
            let reply = client.read_reply();
            assert_eq!([reply.tags, reply.state], ["E", "28000"]);
        }
        assert!(!server.http.log().contains(&reader));
    });
}

#[test]
fn beyond_loopback_it_starts_only_with_a_token_and_is_never_open() {
    tool(&["apt", "iproute2", "postgresql-client"]);
    let database = Database::sqlite();
    // In a network namespace of its own, 0.0.0.0 is only that namespace's loopback.
    let is_root = geteuid().is_root();
    let serve = || {
        let mut command = Command::new("unshare");
        command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args((!is_root).then_some("--map-root-user"));
        command.args(["--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh", env!("CARGO_BIN_EXE_tracedock")]);
        command.args(["serve", "--database", &database.url, "--sql-listen", "0.0.0.0:8471"]);
        command
    };
    assert!(Running::start(&mut serve()).expect(1).stderr.contains("loopback only, not on 0.0.0.0:8471"));

    let token = database.token("reader", "read");
    let server = SqlServer::spawn(&mut serve());
    let psql = |password: &str| {
        let mut command = Command::new("nsenter");
        command.env_clear().env("PATH", "/usr/bin:/bin").args(["--net", "--target", &server.http.pid().to_string()]);
        command.args(if is_root { &[][..] } else { &["--user", "--preserve-credentials"] });
        command.args(["psql", "-Xw", &format!("postgresql://anyone:{password}@127.0.0.1:8471")]);
        command
    };
    expect_login(&mut psql(&token), None);
    // This is more than revoking does, and would open a server on loopback.
    database.sql("DELETE FROM tokens");
    wait_for("the token to stop", || (!psql(&token).args(["-c", ""]).output().unwrap().status.success()).then_some(()));
    expect_login(&mut psql(""), Some("no password supplied"));
}

#[test]
fn with_a_certificate_it_needs_tls_before_a_password_and_picks_up_a_renewal() {
    tool(&["apt", "openssl"]);
    let database = Database::sqlite();
    let token = database.token("reader", "read");
    let folder = database.folder.path();
    let old = make_certificate(folder, "old.pem");
    let [certificate, key] = ["certificate.pem", "key.pem"].map(|name| folder.join(name).display().to_string());
    let server = SqlServer::start(&database, &["--tls-cert", &certificate, "--tls-key", &key]);
    let trusting =
        |root: &std::path::Path| server.psql(&token, &format!("sslmode=verify-ca&sslrootcert={}", root.display()));
    expect_login(&mut trusting(&old), None);

    let mut plain = server.connect();
    plain.start("");
    let reply = plain.read_reply();
    assert_eq!([reply.tags, reply.state], ["E", "28000"]);

    let new = make_certificate(folder, "new.pem");
    expect_login(&mut trusting(&old), Some("certificate verify failed"));
    expect_login(&mut trusting(&new), None);
}

#[test]
fn a_statement_stops_at_ctrl_c_when_its_client_leaves_and_when_the_server_stops() {
    let database = Database::sqlite();
    let mut server = SqlServer::start(&database, &ONE_AT_A_TIME);
    let mut other = server.log_in("");
    let mut psql = until_busy(&server, || Running::start(server.psql("", "").args(["-c", ENDLESS])));
    psql.signal(Signal::INT);
    assert!(psql.expect(1).stderr.contains("57014"));
    // A request that comes between queries stops neither.
    cancel(&server, &other.key);
    assert_eq!(other.rows("SELECT 1"), ["1"]);

    drop(start_endless(&server, ""));
    assert_eq!(other.rows("SELECT 1"), ["1"]);

    let mut running = start_endless(&server, "");
    cancel(&server, &[&running.key[..4], &other.key[4..]].concat());
    assert!(server.http.stop(Signal::TERM).success());
    assert_eq!([running.read_reply().state, other.read_reply().state], ["57P01"; 2]);
    assert!(!server.http.log().contains("cut off"));
}

#[test]
fn a_statement_obeys_the_query_timeout() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &["--query-timeout", "1s"]);
    let reply = server.log_in("").query(ENDLESS);
    assert!(reply.state == "57014" && reply.message.contains("--query-timeout"), "{reply:?}");
}

#[test]
fn a_client_that_stops_taking_rows_is_cut_off_and_frees_its_slot() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[&ONE_AT_A_TIME[..], &["--write-timeout", "1s"]].concat());
    let mut deaf = server.log_in("");
    deaf.send(b'Q', format!("{LONG_ANSWER}\0"));
    wait_for("the cut", || server.http.log().contains("--write-timeout").then_some(()));
    assert_eq!(deaf.read_reply().tags, "T");

    let mut slow = server.log_in("");
    slow.parse("", LONG_ANSWER);
    slow.bind("", "");
    slow.execute("", 1);
    slow.send(b'H', "");
    assert_eq!([(); 4].map(|()| slow.read_message().unwrap().0), *b"12Ds");
    // This waits for the slot. The rest of the answer is then lost, but not the connection.
    assert_eq!(server.log_in("").rows("SELECT 1"), ["1"]);
    slow.execute("", 1);
    assert!(slow.sync().message.contains("--write-timeout"));
    assert_eq!(slow.rows("SELECT 1"), ["1"]);
}

#[test]
fn a_login_or_a_message_must_come_in_time_and_a_pooled_connection_may_idle() {
    let database = Database::sqlite();
    let token = database.token("reader", "read");
    let server = SqlServer::start(&database, &["--header-timeout", "2s", "--idle-timeout", "1s"]);
    let mut pooled = server.log_in(&token);
    let mut halting = server.log_in(&token);
    halting.write(b"Q\0\0\0\x10SELECT");
    let mut silent = server.connect();
    let mut without_password = server.connect();
    without_password.start("");
    assert_eq!([silent.read_reply().tags, without_password.read_reply().tags], ["", "R"]);
    assert!(halting.read_reply().message.contains("--idle-timeout"));
    assert_eq!(pooled.rows("SELECT 1"), ["1"]);
}

#[test]
fn past_the_limit_of_connections_a_cancel_request_and_http_still_work() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &["--max-connections", "1"]);
    let mut running = start_endless(&server, "");
    expect_login(&mut server.psql("", ""), Some("--max-connections"));
    assert_eq!(server.http.fetch("sessions").status, 200);
    cancel(&server, &running.key);
    assert_eq!(running.read_reply().state, "57014");
}

#[test]
fn messages_statements_and_portals_are_bounded() {
    let database = Database::sqlite();
    let token = database.token("reader", "read");
    let server = SqlServer::start(&database, &[]);
    let mut clients = [server.connect(), server.connect(), server.log_in(&token)];
    clients[0].write(&10_001u32.to_be_bytes());
    clients[1].start("");
    clients[1].write(b"p\0\x01\0\0");
    clients[2].write(b"Q\0\x20\0\x01");
    assert_eq!(clients.map(|mut client| client.read_reply().state), ["54000"; 3]);

    let mut client = server.log_in(&token);
    let mut count_until_refused = |send: &dyn Fn(&mut Client, &str)| {
        client.rows("DISCARD ALL");
        client.parse("", "BEGIN");
        (0..2000).for_each(|number| send(&mut client, &number.to_string()));
        let reply = client.sync();
        assert_eq!(reply.state, "54000");
        reply.tags.len() - "1EZ".len()
    };
    assert_eq!(count_until_refused(&|client, name| client.parse(name, "COMMIT")), 1023);
    assert_eq!(count_until_refused(&|client, name| client.parse(name, &" ".repeat(10_000))), 419);
    assert_eq!(count_until_refused(&|client, name| client.bind(name, "")), 1024);
}

#[test]
fn damaged_messages_never_cause_a_panic() {
    let database = Database::sqlite();
    let server = SqlServer::start(&database, &[]);
    let messages: [(u8, &[u8]); 7] = [
        (b'P', b"a\0SHOW timezone\0\0\x01\0\0\0\x14"),
        (b'B', b"b\0a\0\0\x01\0\x01\0\x01\0\0\0\x02ab\0\x01\0\x01"),
        (b'D', b"Sa\0"),
        (b'D', b"Pb\0"),
        (b'E', b"b\0\0\0\0\x01"),
        (b'C', b"Sa\0"),
        (b'Q', b"SET jit = 'a'; BEGIN\0"),
    ];
    let mut random = Random(1);
    for _ in 0..300 {
        let mut client = server.log_in("");
        let mut messages = messages.map(|(tag, body)| (tag, body.to_vec()));
        let (_, body) = &mut messages[random.below(7)];
        let place = random.below(body.len());
        match random.below(3) {
            0 => body.truncate(place),
            _ => body[place] = [0, 1, 0x7f, 0xff][random.below(4)],
        }
        messages.iter().for_each(|(tag, body)| client.send(*tag, body));
        client.send(b'X', "");
        while client.read_message().is_some() {}
    }
    assert_eq!(server.log_in("").rows("SELECT 1"), ["1"]);
}
