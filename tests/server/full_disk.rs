//! A disk that fills up. SQLite gets a real one of 32 MiB, which only its server sees.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;

use reqwest::blocking::multipart::{Form, Part};
use serde_json::json;
use tempfile::TempDir;

use crate::flight_recorder::recording::{Recording, heavy};
use crate::harness::tracy::{Port, Program, build};
use crate::harness::{Api, Database, Reply, Server, assert_has, column, on_both_databases, wait_for};
use crate::quotas::member;
use crate::retention::noisy_batch;
use crate::tracy_finding::add_target;
use crate::uploads::trace;

struct SmallDisk {
    server: Server,
    /// The file system, as it is reached from outside the server's mount namespace.
    root: PathBuf,
    _mount_point: TempDir,
}

impl SmallDisk {
    fn start() -> Self {
        Self::start_with(&[])
    }

    /// The disk is the server's working folder.
    fn start_with(variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let script = r#"mount -t tmpfs -o size=32m tmpfs "$1" && cd "$1" && exec "$2" serve --database "sqlite://$1/test.db" \
            --listen 127.0.0.1:0 --min-free-space 8MiB"#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]).arg(folder.path());
        command.arg(Server::command().get_program()).env_clear().env("PATH", std::env::var("PATH").unwrap());
        let server = Server::spawn(command.envs(variables.iter().copied())).0;
        let root = PathBuf::from(format!("/proc/{}/root{}", server.pid(), folder.path().display()));
        Self { server, root, _mount_point: folder }
    }

    /// As another program would. The size is bounded, so that no other disk can ever be filled.
    fn fill(&self, bytes: usize) -> std::io::Result<()> {
        File::create(self.root.join("other"))?.write_all(&vec![1; bytes])
    }
}

/// A program that has some zones stored, and goes on until it is released.
pub fn start_capture(api: &Api, port: &Port) -> (Program, String) {
    let program = port.run(&build("0.15.0", "endings", &[]), &["steady"]);
    let session = api.start_capture(port);
    // A name may be stored a commit later than its zones.
    let is_named = || !api.items(&format!("{session}/stats?name=plain")).is_empty();
    api.wait_until(&session, "zones", |session| session["counts"]["spans"].as_u64() > Some(100) && is_named());
    (program, session)
}

#[track_caller]
pub fn assert_released(api: &Api, (mut program, session): (Program, String)) -> serde_json::Value {
    assert!(program.wait().success());
    let ended = api.wait_until_ended(&session);
    assert_has(&ended, json!({"state": "partial", "end_reason": "storage_failed"}));
    assert_has(&api.items(&format!("{session}/stats?name=plain&from_ns=0")).into(), json!([{"count": 100}]));
    ended
}

fn put(api: &Api, session: &str, number: u64) -> Reply {
    api.send("PUT", &format!("{session}/batches/{number}"), noisy_batch(number, 1 << 20).to_string())
}

#[test]
fn at_the_floor_new_data_is_refused_and_deleting_makes_room() {
    let disk = SmallDisk::start();
    let server = &disk.server;
    let port = Port::reserve();
    let stream = server.create(json!({}));
    put(server, &stream, 0).expect(201);
    let large = server.record(json!({}), noisy_batch(0, 4 << 20));
    // A deletion has the freed tail and the write-ahead log given back, which would later lift the disk off the floor.
    assert_eq!(server.send("DELETE", &server.create(json!({})), "").status, 204);
    let size = |file| disk.root.join(file).metadata().map_or(0, |file| file.len());
    let is_settled = || size("test.db-wal") == 0 && size("test.db") < 6 << 20 && size("test.db.reserve") > 0;
    wait_for("the files to settle", || is_settled().then_some(()));
    let capture = start_capture(server, &port);
    let free = rustix::fs::statvfs(&disk.root).unwrap();
    disk.fill((free.f_bavail * free.f_frsize + size("test.db-wal")) as usize - (7 << 20)).unwrap();

    put(server, &stream, 1).expect_problem(507, "storage_full", "--min-free-space");
    server.send("POST", "sessions", "{}").expect_problem(507, "storage_full", "the database's disk");
    server.send("POST", "uploads", trace(1)).expect_problem(507, "storage_full", "delete sessions");
    assert!(assert_released(server, capture)["diagnostics"].to_string().contains("nearly full"));
    let target = add_target(server, &port);
    assert!(port.run(&build("0.15.0", "endings", &[]), &["steady"]).wait().success());
    let is_explained = |detail: String| detail.contains("let go") && detail.contains("nearly full");
    wait_for("the reason", || is_explained(server.items("tracy/targets")[0]["detail"].to_string()).then_some(()));
    assert_eq!(server.send("DELETE", &target, "").status, 204);
    assert_has(&put(server, &stream, 0).expect(200), json!({"repeated": true}));
    server.create(json!({"id": server.get(&stream)["id"]}));
    assert_eq!(server.items(&format!("{large}/messages")).len(), 1);
    assert_has(&server.finish(&stream, 2), json!({"state": "partial", "counts": {"messages": 1}}));

    assert_eq!(server.send("DELETE", &large, "").status, 204);
    wait_for("room", || (put(server, &stream, 1).status == 201).then_some(()));
    assert_has(&server.get(&stream), json!({"state": "complete", "counts": {"messages": 2}}));
}

#[test]
fn a_sort_in_sql_stops_short_of_filling_the_disk() {
    let disk = SmallDisk::start_with(&[("TRACEDOCK_QUERY_MEMORY", "32MiB"), ("TMPDIR", ".")]);
    let sort = "SELECT value FROM range(20000000) ORDER BY value % 1000, value DESC";
    disk.server.send("POST", "sql", sort).expect_problem(507, "storage_full", "temporary folder");
    wait_for("room", || (disk.server.send("POST", "sessions", "{}").status == 201).then_some(()));
}

#[test]
fn a_disk_that_another_program_fills_to_the_last_byte_is_survived() {
    let disk = SmallDisk::start();
    let server = &disk.server;
    let port = Port::reserve();
    let capture = start_capture(server, &port);
    let kept = server.upload(trace(100));
    let doomed = server.record(json!({}), noisy_batch(0, 500_000));
    let stream = server.create(json!({}));
    server.put_batch(&stream, 0, noisy_batch(0, 9).to_string());
    let reserve = disk.root.join("test.db.reserve");
    wait_for("the reserve", || reserve.exists().then_some(()));
    assert_eq!(disk.fill(33 << 20).unwrap_err().kind(), ErrorKind::StorageFull);

    put(server, &stream, 1).expect_problem(507, "storage_full", "full");
    assert_eq!(server.fetch(&format!("{kept}/download")).text(), trace(100));
    assert_released(server, capture);
    wait_for("the deletion", || (server.send("DELETE", &doomed, "").status == 204).then_some(()));
    assert_has(&server.finish(&stream, 1), json!({"state": "complete", "counts": {"messages": 1}}));

    disk.fill(0).unwrap();
    assert_has(&server.get(&server.upload(trace(5))), json!({"state": "complete", "counts": {"spans": 5}}));
    assert_eq!(column(&server.items("sessions"), "state"), json!(["complete", "complete", "complete", "partial"]));
}

#[test]
fn a_temporary_folder_at_the_floor_refuses_files() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--min-free-space", "1000PiB"]);
        let which = if database.sqlite_file().is_some() { "the database's disk" } else { "temporary folder" };
        let form = Form::new().part("file", Part::text(trace(1)).file_name("a.json"));
        Reply::from(server.request("POST", "uploads").multipart(form)).expect_problem(507, "storage_full", which);
        assert!(server.items("sessions").is_empty());
    });
}

/// Its disk cannot be filled safely, so triggers raise the error that it gives then.
#[test]
fn postgres_with_a_full_disk_refuses_new_data_until_it_has_room() {
    let database = Database::postgres();
    let server = Server::start(&database, &[]);
    let port = Port::reserve();
    let capture = start_capture(&server, &port);
    let kept = server.upload(trace(100));
    let doomed = server.upload(trace(1));
    let stream = server.create(json!({}));
    put(&server, &stream, 0).expect(201);
    database.sql("CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'");
    for table in ["tail", "blobs"] {
        database.sql(&format!("CREATE TRIGGER is_full BEFORE INSERT ON {table} EXECUTE FUNCTION fail()"));
    }

    put(&server, &stream, 1).expect_problem(507, "storage_full", "the database's disk is full");
    server.send("POST", "uploads", trace(1)).expect_problem(507, "storage_full", "the database's disk is full");
    assert_released(&server, capture);
    assert_eq!(server.fetch(&format!("{kept}/download")).text(), trace(100));
    assert_eq!(server.send("DELETE", &doomed, "").status, 204);

    database.sql("DROP FUNCTION fail CASCADE");
    put(&server, &stream, 1).expect(201);
    assert_has(&server.finish(&stream, 2), json!({"state": "complete", "counts": {"messages": 2}}));
    database.expect_success(&["verify"]);
}

#[test]
fn an_endless_recording_stays_within_a_quarter_of_the_disk_and_gives_way_when_that_runs_low() {
    let disk = SmallDisk::start();
    let server = &disk.server;
    let older = server.record(json!({}), noisy_batch(0, 1 << 20));
    let mut recording = Recording::new(server, json!({}));
    let stored_bytes = |recording: &Recording| {
        recording.parts().iter().map(|part| part["stored_bytes"].as_u64().unwrap()).sum::<u64>()
    };
    let size = |file| disk.root.join(file).metadata().map_or(0, |file| file.len());
    for _ in 0..16 {
        recording.add([heavy(10, 1 << 20)]);
        wait_for("the allowance", || (stored_bytes(&recording) <= 8 << 20).then_some(()));
    }
    let has_warning = |flag| recording.messages("parts_deleted").concat().contains(flag).then_some(());
    wait_for("the warning", || has_warning("--max-recording-size"));

    // The disk is low below 12 MiB. A deletion has the free pages given back first, so that the parts must make it up.
    assert_eq!(server.send("DELETE", &server.create(json!({})), "").status, 204);
    wait_for("the files to settle", || (size("test.db-wal") == 0 && size("test.db") < 10 << 20).then_some(()));
    let free_bytes = || rustix::fs::statvfs(&disk.root).map(|disk| disk.f_bavail * disk.f_frsize).unwrap();
    disk.fill(free_bytes() as usize - (9 << 20)).unwrap();
    wait_for("room", || (free_bytes() > 11 << 20).then_some(()));
    wait_for("the warning", || has_warning("--min-free-space"));
    assert!(stored_bytes(&recording) > 3 << 20, "{}", recording.outline());
    assert_eq!(server.get(&older)["state"], "complete");
}

#[test]
fn a_disk_that_runs_low_costs_the_largest_project_its_parts_and_not_the_largest_recording() {
    let disk = SmallDisk::start();
    let token = disk.server.send("POST", "tokens", r#"{"name": "root", "scopes": ["admin"]}"#).expect(201);
    let root = disk.server.with_token(token["secret"].as_str().unwrap());
    let [mut smaller, mut larger] =
        [root.clone(), member(&root, "b", "admin", "b")].map(|api| Recording::new(&api, json!({})));
    let size = |file| disk.root.join(file).metadata().map_or(0, |file| file.len());
    // A deletion empties the write-ahead log, which would otherwise bring the disk low too early.
    let settle = || {
        assert_eq!(root.send("DELETE", &root.create(json!({})), "").status, 204);
        wait_for("the files to settle", || (size("test.db-wal") == 0 && size("test.db") < 14 << 20).then_some(()));
    };
    smaller.add((0..5).map(|_| heavy(10, 1 << 20)));
    settle();
    larger.add((0..6).map(|_| heavy(10, 1 << 20)));
    settle();
    for seed in 0..6 {
        root.record(json!({}), noisy_batch(seed, 1 << 20));
        settle();
    }

    let free = rustix::fs::statvfs(&disk.root).unwrap();
    disk.fill((free.f_bavail * free.f_frsize) as usize - (10 << 20)).unwrap();
    wait_for("the warning", || smaller.messages("parts_deleted").concat().contains("--min-free-space").then_some(()));
    assert_eq!(larger.outline(), "0 1 2 3 4 5 6");
}
