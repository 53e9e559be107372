//! A share link reads the command, the output and the original only if its maker asks.

use serde_json::{Value, json};

use crate::harness::commands::User;
use crate::harness::{Api, Database, Server, assert_has, column, on_both_databases, path};
use crate::upgrade::restore;

const ADMIN: &str = "a-first-token-from-outside";
/// It stands in every private place, and in no other.
const PRIVATE: &str = "zebra";
const FORMATS: [&str; 8] = ["chrome-json", "perfetto", "tracy", "pprof", "folded", "speedscope", "parquet", "csv"];

const STRACE_LOG: &str = r#"1700000000.000000 execve("/bin/job", ["job", "--who", "zebra"], 0x7ffd /* 3 vars */) = 0 <0.000100>
1700000000.000200 openat(AT_FDCWD, "/etc/job.conf", O_RDONLY) = -1 ENOENT (No such file or directory) <0.000010>
1700000000.000300 write(1, "hello zebra\n", 12) = 12 <0.000010>
hello zebra
strace: zebra is not a call
1700000000.000400 +++ exited with 0 +++
"#;

fn link(api: &Api, session: &str, body: Value) -> Api {
    let created = api.send("POST", &format!("{session}/shares"), body.to_string()).expect(201);
    assert_eq!(created["include_private"], body["include_private"] == true);
    api.with_token(created["secret"].as_str().unwrap())
}

/// A stream with something private in its record, its blocks, and a running span in its tail.
fn stream(api: &Api) -> String {
    let session = api.create(json!({"labels": {"branch": "main", "process.command_line": "job zebra"}}));
    api.send("POST", &format!("{session}/files"), STRACE_LOG).expect(201);
    let batch = json!({
        "messages": [{"text": "checkpoint", "time_ns": 2}],
        "open_spans": [{"name": "write", "category": "syscall", "start_ns": 3, "attributes": {"args": "zebra"}}],
        "metadata": {"command": "job zebra", "output_head": "zebra", "args": ["zebra"], "app_info": ["zebra"],
            "of_another_tool": {"argv": "zebra"}, "host": "rig"},
        "diagnostics": [{"code": "job_failed", "message": "it printed zebra"}],
    });
    api.put_batch(&session, 0, batch.to_string());
    session
}

/// The routes and downloads of the session in whose answers the private word appears.
fn leaks(admin: &Api, guest: &Api, session: &str) -> Vec<String> {
    let document = admin.get("/api/openapi.json");
    let routes = document["paths"].as_object().unwrap().iter().filter(|(_, item)| item["get"].is_object());
    let routes = routes.filter_map(|(route, _)| route.strip_prefix("/api/v1/sessions/{id}").map(str::to_owned));
    let is_live = admin.get(session)["state"] == "live";
    let mut queries: Vec<_> = routes.filter(|route| route != "/events" || !is_live).collect();
    assert!(queries.len() > 20, "{queries:?}");
    queries.extend(FORMATS.map(|format| format!("/download?format={format}")));
    for table in ["spans", "messages"] {
        queries.extend(["csv", "parquet"].map(|format| format!("/download?format={format}&table={table}")));
    }
    queries.extend(["/download?format=original", "/spans?format=rows", "/messages?format=rows"].map(str::to_owned));

    let is_leak = |query: &String| {
        let reply = guest.fetch(&format!("{session}{query}"));
        assert!(reply.status < 500, "{query}: {}", reply.text());
        let text = match reply.status {
            200 if query.contains("format=parquet") => parquet_text(reply.body),
            // The file is compressed, so it is read back by uploading it.
            200 if query.ends_with("format=tracy") => {
                let copy = admin.upload(reply.body);
                ["", "/messages", "/spans"].map(|part| admin.fetch(&format!("{copy}{part}")).text()).concat()
            }
            _ => reply.text(),
        };
        text.contains(PRIVATE)
    };
    queries.into_iter().filter(is_leak).collect()
}

fn parquet_text(file: Vec<u8>) -> String {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    let reader = SerializedFileReader::new(bytes::Bytes::from(file)).unwrap();
    let rows: String = reader.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string()).collect();
    format!("{:?}{rows}", reader.metadata().file_metadata().key_value_metadata())
}

#[test]
fn no_route_gives_the_command_or_the_output_unless_the_maker_asks() {
    on_both_databases(|database| {
        let server = Server::start(database, &["--admin-token", ADMIN]);
        let admin = server.with_token(ADMIN);
        let session = stream(&admin);
        let guest = link(&admin, &session, json!({}));
        let trusted = link(&admin, &session, json!({"include_private": true}));
        assert_eq!(leaks(&admin, &guest, &session), [""; 0]);
        admin.finish(&session, 1);
        assert_eq!(leaks(&admin, &guest, &session), [""; 0]);

        let given = leaks(&admin, &trusted, &session);
        assert_eq!(given, leaks(&admin, &admin, &session));
        let downloads = ["original", "chrome-json", "perfetto", "tracy", "parquet", "csv&table=messages"];
        let downloads = downloads.map(|format| format!("/download?format={format}"));
        for query in ["", "/events", "/messages", "/spans", "/download"].map(str::to_owned).iter().chain(&downloads) {
            assert!(given.contains(query), "{query} is not in {given:?}");
        }
    });
}

#[test]
fn an_ordinary_link_reads_the_rest_and_cannot_search_for_what_it_lacks() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--admin-token", ADMIN]);
    let admin = server.with_token(ADMIN);
    let session = stream(&admin);
    admin.finish(&session, 1);
    let guest = link(&admin, &session, json!({}));
    assert_eq!(guest.get("access")["include_private"], false);
    for route in ["timeline", "stats", "download"] {
        assert_eq!(guest.fetch(&format!("{route}?selector={{}}")).status, 403, "{route}");
    }

    let record = guest.get(&session);
    assert_eq!((&record["labels"], &record["metadata"]), (&json!({"branch": "main"}), &json!({"host": "rig"})));
    let diagnostics = json!([{"code": "strace_notice"}, {"code": "job_failed"}]);
    assert_has(&record, json!({"state": "complete", "has_original": false, "diagnostics": diagnostics}));
    let texts = column(&guest.items(&format!("{session}/messages?limit=1")), "text");
    assert_eq!(texts, json!(["checkpoint", "exited with 0"]));
    assert!(guest.fetch(&format!("{session}/events")).text().contains("checkpoint"));
    let attributes = |name| guest.items(&format!("{session}/spans?name={name}"))[0]["attributes"].clone();
    assert_eq!(attributes("execve"), json!({"ret": 0}));
    assert_eq!(attributes("openat")["args"], r#"AT_FDCWD, "/etc/job.conf", O_RDONLY"#);

    for search in ["messages?search=zebra", "spans?attribute=args=zebra"] {
        let search = format!("{session}/{search}");
        assert!(!admin.items(&search).is_empty() && guest.items(&search).is_empty(), "{search}");
    }
    guest.fetch(&format!("{session}/download?format=original")).expect_problem(403, "forbidden", "include_private");
    let default = guest.fetch(&format!("{session}/download"));
    assert!(default.body == guest.fetch(&format!("{session}/download?format=chrome-json")).body);
    assert_eq!(default.status, 200);
}

#[test]
fn a_real_run_is_shared_without_its_command_and_output() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--admin-token", ADMIN]);
    let admin = server.with_token(ADMIN);
    let user = User::new(&server.url);
    user.write("source", STRACE_LOG);
    let script = "echo $0; cp source run.strace";
    let mut run = user.command(&["run", "--collect", "run.strace", "sh", "-c", script, PRIVATE]);
    assert!(run.env("TRACEDOCK_TOKEN", ADMIN).output().unwrap().status.success());

    let session = Api::path_of(&admin.items("sessions")[0]);
    let metadata = &admin.get(&session)["metadata"];
    assert!(["command", "output_head"].iter().all(|key| metadata[key].as_str().unwrap().contains(PRIVATE)));
    assert_eq!(leaks(&admin, &link(&admin, &session, json!({})), &session), [""; 0]);
}

#[test]
fn a_link_from_before_the_choice_is_an_ordinary_one() {
    let hex_digest = |secret: &str| {
        let digest = ring::digest::digest(&ring::digest::SHA256, secret.as_bytes());
        digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    on_both_databases(|database| {
        restore(&path("tests/fixtures/storage/1"), database);
        let [link, maker] = ["tds_old", ADMIN].map(hex_digest);
        database.sql(&format!(
            "INSERT INTO shares SELECT '{link}', id, '{maker}', 99999999999999 FROM sessions WHERE key = 1"
        ));
        let server = Server::start(database, &["--admin-token", ADMIN]);
        let guest = server.with_token("tds_old");
        let session = format!("sessions/{}", guest.get("access")["session"].as_str().unwrap());
        let original = format!("{session}/download?format=original");
        assert_eq!([server.with_token(ADMIN).fetch(&original).status, guest.fetch(&original).status], [200, 403]);
        assert!(!guest.items(&format!("{session}/stats")).is_empty());
    });
}

#[test]
fn the_command_in_the_root_frame_of_py_spy_is_private_too() {
    let database = Database::sqlite();
    let server = Server::start(&database, &["--admin-token", ADMIN]);
    let admin = server.with_token(ADMIN);
    let session = admin.upload("process 41:\"python app.py zebra\";main (app.py:1) 5\n");
    let guest = link(&admin, &session, json!({}));
    assert!(leaks(&admin, &admin, &session).contains(&"/flamegraph".to_owned()));
    assert_eq!(leaks(&admin, &guest, &session), [""; 0]);
    assert_eq!(column(&guest.items(&format!("{session}/top")), "name"), json!(["main (app.py:1)", "process 41"]));
}
