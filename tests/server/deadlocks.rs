//! What a real Tracy client's deadlock shows, while it lasts and after the program is killed.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::commands::{User, with_user};
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, assert_has, wait_for};

const SECOND_NS: i64 = 1_000_000_000;

/// Waits until both threads have been stuck for so long, checks who holds what, and gives the shorter wait.
fn deadlock(server: &Api, session: &str, least_ns: i64) -> i64 {
    let waited_ns = |lock: &Value| lock["open_waits"][0]["elapsed_ns"].as_i64().unwrap_or(0);
    let mut locks = wait_for("the deadlock", || {
        let locks = server.items(&format!("{session}/locks"));
        (locks.len() == 2 && locks.iter().all(|lock| waited_ns(lock) >= least_ns)).then_some(locks)
    });
    locks.sort_by_key(|lock| lock["name"].to_string());
    let lock = |name, holder, waiter| {
        json!({"name": name, "waits": {"count": 1, "open": 1}, "holds": {"count": 0, "open": 1},
            "open_holds": [{"track": holder, "duration_ns": null}], "open_waits": [{"track": waiter, "held_by": [{"track": holder}]}]})
    };
    assert_has(&json!(locks), json!([lock("cache", "loader", "saver"), lock("disk", "saver", "loader")]));

    let start_ns = locks.iter().map(|lock| lock["open_waits"][0]["start_ns"].as_i64().unwrap()).max().unwrap();
    let inside = format!("from_ns={}&to_ns={}", start_ns + least_ns / 4, start_ns + least_ns / 2);
    for (kind, count) in [("frame", 1), ("lock_hold", 2), ("lock_wait", 2)] {
        assert_eq!(server.items(&format!("{session}/intervals?kind={kind}&{inside}")).len(), count, "{kind}");
    }
    let copy = server.upload(server.fetch(&format!("{session}/download?format=tracy&{inside}")).body);
    let open = json!({"waits": {"open": 1}, "holds": {"open": 1}});
    assert_has(&json!(server.items(&format!("{copy}/locks"))), json!([open, open]));
    assert_has(&server.get(&copy), json!({"counts": {"open_spans": 2}}));
    locks.iter().map(waited_ns).min().unwrap()
}

fn printed_locks(user: &User, session: &str) -> String {
    let printed =
        user.run(0, &["locks", session.trim_start_matches("sessions/"), "--from-ns", "0", "--range", "overlaps"]);
    printed.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_deadlock_names_each_waiter_and_holder_and_grows_while_the_program_is_silent() {
    with_user(|server, user| {
        let port = Port::reserve();
        let session = server.start_capture(&port);
        let program = port.run(&build("0.15.0", "deadlock", &[]), &[]);
        let waited_ns = deadlock(server, &session, SECOND_NS);
        let printed = printed_locks(user, &session);
        assert!(printed.contains("s loader holds cache") && printed.contains("s loader waits for disk"), "{printed}");

        // A client reports the machine's CPU usage ten times a second, and a stopped one not even that.
        program.signal(Signal::STOP);
        let waited_ns = deadlock(server, &session, waited_ns + 3 * SECOND_NS);
        assert_eq!(server.get(&session)["state"], "live");

        drop(program);
        server.wait_until_ended(&session);
        deadlock(server, &session, waited_ns);
    });
}

#[test]
fn so_does_one_under_the_run_command() {
    with_user(|server, user| {
        let binary = build("0.15.0", "deadlock", &[]);
        let mut run = user.start(&["run", "--", binary.to_str().unwrap()]);
        let session = wait_for("the session", || server.items("sessions").first().map(Api::path_of));
        let waited_ns = deadlock(server, &session, SECOND_NS);
        assert_eq!(server.get(&session)["state"], "live");

        run.signal(Signal::TERM);
        run.expect(143);
        deadlock(server, &session, waited_ns);
    });
}
