//! Real programs under the flight recorder.

use serde_json::{Value, json};

use crate::harness::commands::with_user;
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Server, assert_has, wait_for};
use crate::rotation::{ended_parts, parts, start_recording};

fn number(part: &Value) -> u64 {
    part["part"]["number"].as_u64().unwrap()
}

fn kept_for<'a>(parts: &'a [Value], reason: &str) -> Vec<&'a Value> {
    parts.iter().filter(|part| part["kept"].as_array().is_some_and(|kept| kept.contains(&json!(reason)))).collect()
}

/// The parts, once the window has moved on from one that is kept for `reason`.
fn wait_until_passed(api: &Api, recording: &str, reason: &str) -> Vec<Value> {
    let has_passed = |parts: &Vec<Value>| {
        let Some(kept) = kept_for(parts, reason).pop() else { return false };
        parts.windows(2).any(|pair| number(&pair[0]) >= number(kept) && number(&pair[1]) > number(&pair[0]) + 1)
    };
    wait_for("the window to pass", || Some(parts(api, recording)).filter(has_passed))
}

fn has_round(api: &Api, part: &Value, round: u32) -> bool {
    !api.items(&format!("{}/spans?name=round&attribute=value={round}&from_ns=0", Api::path_of(part))).is_empty()
}

#[test]
fn a_hitch_outlasts_the_window_with_the_part_before_it() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let request = json!({"rotate_seconds": 0.2, "keep_seconds": 0.6, "keep_if": "max(Frame) > 1400ms"});
    let recording = start_recording(&server, &port, request);
    let _program = port.run(&build("0.13.1", "soak", &[]), &["0", "hitch", "400"]);
    let parts = wait_until_passed(&server, &recording, "keep_if");
    let is_of_hitch = |part: &&Value| has_round(&server, part, 400) || has_round(&server, part, 401);
    let hitch = kept_for(&parts, "keep_if").into_iter().find(is_of_hitch).unwrap();
    let slowest = &server.items(&format!("{}/frames", Api::path_of(hitch)))[0]["slowest"][0];
    assert!(slowest["duration_ns"].as_i64() >= Some(1_500_000_000) && slowest["start_ns"].as_i64() < Some(0));
    assert!(kept_for(&parts, "before_keep_if").iter().any(|part| number(part) + 1 == number(hitch)));

    // The first part, whose id the recording has, is not needed to stop it.
    server.send("DELETE", &format!("sessions/{recording}"), "");
    assert_eq!(server.fetch(&format!("sessions/{recording}")).status, 404);
    let last = server.send("POST", &format!("tracy/captures/{recording}/stop"), "").expect(200);
    assert_eq!(last["end_reason"], "stopped_by_request");
}

#[test]
fn the_start_of_a_hang_outlasts_the_window() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let recording = start_recording(&server, &port, json!({"rotate_seconds": 0.2, "keep_seconds": 0.6}));
    let _program = port.run(&build("0.15.0", "soak", &[]), &["0", "hang", "100"]);
    let hangs = |part: &Value| has_round(&server, part, 100) && part["counts"]["spans"] == 0;
    wait_for("the hang", || parts(&server, &recording).last().filter(|part| hangs(part)).map(drop));
    let parts = wait_until_passed(&server, &recording, "stall");
    let last_frame = |part: &&Value| part["counts"]["frames"] != 0 && has_round(&server, part, 99);
    assert!(kept_for(&parts, "stall").iter().any(last_frame), "{parts:#?}");
}

#[test]
fn run_keeps_the_parts_before_a_crash() {
    let binary = build("0.13.1", "soak", &[]);
    with_user(|server, user| {
        let flags = ["run", "--json", "--rotate", "200ms", "--keep", "600ms", "--"];
        let last = user.run(134, &[&flags[..], &[binary.to_str().unwrap(), "0", "crash", "500"]].concat()).session();
        let recording = last["labels"]["recording_id"].as_str().unwrap();
        let is_judged = |parts: &Vec<Value>| kept_for(parts, "crash").len() >= 2;
        let parts = wait_for("the verdict", || Some(ended_parts(server, recording)).filter(is_judged));
        assert!(parts.len() as u64 <= number(&last), "some part has left the window");
        assert_has(kept_for(&parts, "crash").pop().unwrap(), json!({"id": last["id"], "end_reason": "client_crashed"}));
    });
}
