//! Server-sent events.

use std::io::{BufRead, BufReader, Lines};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Api, Database, Reply, Server, assert_has, on_both, on_both_databases, wait_for};

struct Follower {
    lines: Lines<BufReader<reqwest::blocking::Response>>,
    last_id: String,
}

impl Follower {
    /// An empty `last_id` starts afresh.
    fn new(server: &Api, path: &str, last_id: &str) -> Self {
        let response = server.request("GET", path).header("Last-Event-ID", last_id).send().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { lines: BufReader::new(response).lines(), last_id: last_id.to_owned() }
    }

    /// The data of the next event of this name.
    fn next_named(&mut self, wanted: &str) -> Value {
        self.find(|(name, _)| name == wanted).unwrap().1
    }

    fn texts(&mut self, count: usize) -> Vec<Value> {
        self.filter(|(name, _)| name == "message").take(count).map(|(_, data)| data["text"].clone()).collect()
    }
}

impl Iterator for Follower {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let mut event = (String::new(), Value::Null);
        for line in self.lines.by_ref().map(Result::unwrap) {
            match line.split_once(": ") {
                Some(("event", name)) => event.0 = name.to_owned(),
                Some(("data", data)) => event.1 = data.parse().unwrap(),
                Some(("id", id)) => self.last_id = id.to_owned(),
                _ if line.is_empty() && !event.0.is_empty() => return Some(event),
                _ => {}
            }
        }
        None
    }
}

/// The later a message comes, the earlier its time.
fn messages(numbers: std::ops::Range<i64>) -> String {
    let message = |number: i64| json!({"text": number.to_string(), "time_ns": -number});
    json!({"messages": numbers.map(message).collect::<Vec<_>>()}).to_string()
}

fn texts(numbers: std::ops::Range<i64>) -> Vec<String> {
    numbers.map(|number| number.to_string()).collect()
}

#[test]
fn a_follower_gets_each_message_once_across_compaction_an_added_file_and_a_restart() {
    on_both_databases(|database| {
        let mut server = Server::start(database, &[]);
        let session = server.create(json!({"name": "render"}));
        let events = format!("{session}/events");
        let mut follower = Follower::new(&server, &events, "");
        assert_has(&follower.next_named("session"), json!({"name": "render", "state": "live"}));
        server.put_batch(&session, 1, messages(0..3));
        assert_eq!(follower.next_named("session")["counts"]["messages"], 3);
        assert_eq!(follower.texts(2), texts(0..2));
        let midway = follower.last_id.clone();

        assert!(server.stop(Signal::TERM).success());
        assert_eq!(follower.map(|(name, _)| name).collect::<Vec<_>>(), ["message"]);
        assert!(!server.log().contains("cut off"));

        let server = Server::start(database, &[]);
        server.put_batch(&session, 0, messages(3..5));
        let file = json!([{"ph": "i", "name": "5", "ts": 1, "pid": 1, "tid": 1}]);
        assert!(server.send("POST", &format!("{session}/files"), file.to_string()).status < 300);
        assert_eq!(database.sql("SELECT count(*) FROM tail"), 0);
        server.put_batch(&session, 2, messages(6..5000));
        let mut follower = Follower::new(&server, &events, &midway);
        assert_eq!(follower.texts(4998), texts(2..5000));
        let mut latecomer = Follower::new(&server, &format!("{events}?messages=2"), "");

        server.put_batch(&session, 3, messages(5000..5001));
        server.finish(&session, 4);
        assert_eq!(latecomer.texts(usize::MAX), texts(4998..5001));
        let (told, rest): (Vec<_>, Vec<_>) = follower.partition(|(name, _)| name == "session");
        assert_eq!(told.last().unwrap().1["state"], "complete");
        assert_has(&json!(rest), json!([["message", {"text": "5000", "time_ns": -5000}], ["end", {}]]));
    });
}

#[test]
fn a_position_holds_while_small_blocks_are_merged() {
    on_both(|server| {
        let session = server.create(json!({}));
        let mut last_id = String::new();
        for number in 0..20 {
            server.put_batch(&session, number as usize, messages(number * 2..number * 2 + 2));
            // Each finish makes a block.
            server.finish(&session, number as usize + 1);
            let mut follower = Follower::new(server, &format!("{session}/events"), &last_id);
            assert_eq!(follower.texts(usize::MAX), texts(number * 2..number * 2 + 2));
            last_id = follower.last_id;
        }
    });
}

#[test]
fn new_sessions_are_announced_once_each_and_a_follower_resumes_past_deleted_ones() {
    on_both(|server| {
        let create = |name: &str, branch: &str| server.create(json!({"name": name, "labels": {"branch": branch}}));
        create("old", "main");
        let path = r#"events?selector={branch="main"}"#;
        let mut follower = Follower::new(server, path, "");
        follower.next_named("ready");
        create("elsewhere", "topic");
        create("first", "main");
        assert_eq!(follower.next_named("session")["name"], "first");

        assert_eq!(server.send("DELETE", &create("deleted", "main"), "").status, 204);
        create("second", "main");
        assert_eq!(Follower::new(server, path, &follower.last_id).next_named("session")["name"], "second");
    });
}

#[test]
fn a_follower_sees_what_another_server_writes_and_waits_for_a_slow_creation() {
    let database = Database::postgres();
    let writing = Server::start(&database, &[]);
    let reading = Server::start(&database, &[]);
    let mut follower = Follower::new(&reading, "events", "");

    // The first session gets its key and then stalls before its commit, while the other server creates the second.
    database.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql \
         AS 'BEGIN PERFORM pg_advisory_xact_lock(1, 1); RETURN NEW; END'",
    );
    database.sql(
        "CREATE TRIGGER stall BEFORE INSERT ON labels FOR EACH ROW WHEN (NEW.value = 'slow') EXECUTE FUNCTION stall()",
    );
    let api = Api::clone(&writing);
    let (slow, quick) = database.holding("SELECT pg_advisory_lock(1, 1)", || {
        let slow = std::thread::spawn(move || api.create(json!({"name": "slow"})));
        database.wait_for_backend("wait_event = 'advisory'");
        let quick = reading.create(json!({"name": "quick"}));
        // The follower has found the gap.
        database.wait_for_backend("query LIKE 'SELECT pg_try_advisory_xact_lock(8470%'");
        (slow, quick)
    });
    slow.join().unwrap();
    assert_eq!([(); 2].map(|()| follower.next_named("session")["name"].clone()), ["slow", "quick"]);

    let mut follower = Follower::new(&reading, &format!("{quick}/events"), "");
    writing.put_batch(&quick, 0, messages(0..2));
    assert_eq!(follower.texts(2), texts(0..2));
}

#[test]
fn followers_are_bounded_and_told_why_a_stream_cannot_go_on() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--max-followers", "1"]);
    let session = server.create(json!({}));
    let events = format!("{session}/events");
    let resumed = Reply::from(server.request("GET", &events).header("Last-Event-ID", "7"));
    resumed.expect_problem(400, "invalid_request", "Last-Event-ID");

    let follower = Follower::new(&server, "events", "");
    server.fetch(&events).expect_problem(429, "overloaded", "--max-followers");
    drop(follower);
    let accepted = || server.request("GET", &events).send().ok().filter(|response| response.status() == 200);
    let response = wait_for("the slot to be free", accepted);
    assert_eq!(server.send("DELETE", &session, "").status, 204);
    let follower = Follower { lines: BufReader::new(response).lines(), last_id: String::new() };
    assert_has(&json!(follower.last()), json!(["error", {"code": "not_found"}]));
    server.fetch(&events).expect_problem(404, "not_found", "no session");
}
