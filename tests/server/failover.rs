//! A real standby is promoted, and the database's address moves to it while the server runs on.

use serde_json::json;

use crate::harness::{Api, Database, Postgres, Proxy, Server, assert_has, column, wait_for};

struct Pair {
    server: Server,
    /// The database's address, as the server knows it.
    proxy: Proxy,
    database: Database,
    primary: Postgres,
    standby: Postgres,
}

impl Pair {
    /// The standby has the session "before".
    fn start() -> Self {
        let primary = Postgres::start();
        let mut standby = Postgres::start();
        let database = primary.database();
        standby.control(&format!("follow {}", primary.url));
        let proxy = Proxy::start(&[primary.address()]);
        let server = Server::start(&database.at(&proxy.address), &[]);
        record(&server, "before");
        let written = database.sql("SELECT CAST(pg_current_wal_lsn() - '0/0' AS BIGINT)");
        let replica = database.at(&standby.address());
        let replayed = || replica.sql("SELECT CAST(pg_last_wal_replay_lsn() - '0/0' AS BIGINT)");
        wait_for("the standby to catch up", || (replayed() >= written).then_some(()));
        Self { server, proxy, database, primary, standby }
    }

    fn assert_recovers(&self) {
        let create = || self.server.send("POST", "sessions", json!({"name": "probe"}).to_string());
        let probe = wait_for("a write", || Some(create()).filter(|reply| reply.status == 201)).expect(201);
        assert_eq!(self.server.send("DELETE", &Api::path_of(&probe), "").status, 204);
        // More requests than the pools have connections, so that none of the old ones can hide.
        for _ in 0..20 {
            assert_eq!(self.server.send("DELETE", &self.server.create(json!({})), "").status, 204);
            assert_eq!(self.server.fetch("/readyz").status, 200);
        }
        record(&self.server, "after");
        assert_eq!(column(&self.server.items("sessions"), "name"), json!(["after", "before"]));
        let promoted = self.database.at(&self.standby.address());
        assert!(promoted.expect_success(&["verify"]).contains("2 sessions"));
    }
}

fn record(api: &Api, name: &str) {
    let session = api.record(json!({"name": name}), json!({"spans": [{"name": "a", "start_ns": 0, "duration_ns": 5}]}));
    assert_has(&api.get(&session), json!({"state": "complete", "counts": {"spans": 1}}));
}

#[test]
fn the_server_leaves_a_primary_that_came_back_as_a_standby() {
    let mut pair = Pair::start();
    pair.primary.control("stop");
    pair.standby.control("promote");
    pair.primary.control(&format!("follow {}", pair.standby.url));

    // The address has not moved yet, so the server's new connections are all read-only.
    pair.server.send("POST", "sessions", "{}").expect_problem(503, "unavailable", "read-only");
    pair.server.fetch("/readyz").expect_problem(503, "unavailable", "read-only");
    assert_eq!(column(&pair.server.items("sessions"), "name"), json!(["before"]));

    pair.proxy.route_new_connections_to(&[pair.standby.address()]);
    pair.assert_recovers();
}

#[test]
fn the_server_leaves_a_primary_that_went_silent() {
    let mut pair = Pair::start();
    // The locks keep a query of each kind of background work under way at the moment of the failure.
    pair.database.holding("BEGIN; LOCK TABLE sessions, blocks, tokens", || {
        for query in ["SELECT id, writer FROM sessions%", "SELECT 1 FROM blocks%", "%FROM tokens%"] {
            pair.database.wait_for_backend(&format!("wait_event = 'relation' AND query LIKE '{query}'"));
        }
        pair.primary.control("freeze");
    });
    pair.standby.control("promote");
    pair.proxy.route_new_connections_to(&[pair.standby.address()]);
    wait_for("readiness", || (pair.server.fetch("/readyz").status == 200).then_some(()));
    pair.assert_recovers();

    let promoted = pair.database.at(&pair.standby.address());
    let wait_until_empty = |table| {
        wait_for(table, || (promoted.sql(&format!("SELECT count(*) FROM {table}")) == 0).then_some(()));
    };
    let sessions: Vec<_> = pair.server.items("sessions").iter().map(Api::path_of).collect();
    pair.server.put_batch(&sessions[0], 1, json!({"messages": [{"text": "late"}]}).to_string());
    wait_until_empty("tail");
    sessions.iter().for_each(|session| assert_eq!(pair.server.send("DELETE", session, "").status, 204));
    wait_until_empty("blocks");
    promoted.token("admin", "admin");
    wait_for("the token to close the server", || (pair.server.fetch("sessions").status == 401).then_some(()));
}
