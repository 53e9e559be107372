//! The client commands and their spool on a server with several projects.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::commands::{Printed, Running, User};
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Server, assert_has, column, on_both_databases, wait_for};

const WRITES_A_PROFILE: [&str; 5] = ["--collect", "out", "sh", "-c", "echo 'main;a 1' > out"];

/// The projects `a` and `b`, a token for each, one for both and one for all. The server starts when asked.
struct Teams<'a> {
    database: &'a Database,
    port: Port,
    user: User,
    a: String,
    b: String,
    both: String,
    all: String,
}

impl<'a> Teams<'a> {
    fn new(database: &'a Database) -> Self {
        let port = Port::reserve();
        let user = User::new(&format!("http://{}", port.address()));
        user.write("out", "main;a 1\n");
        let [a, b, both] = ["a", "b", "a,b"].map(|projects| token(database, projects, &[]));
        Self { database, port, user, a, b, both, all: database.token("root", "admin") }
    }

    fn serve(&self) -> Server {
        Server::start(self.database, &["--listen", &self.port.address()])
    }

    /// Runs a command with these values of `TRACEDOCK_TOKEN` and `TRACEDOCK_PROJECT`.
    #[track_caller]
    fn run(&self, status: i32, token: &str, project: &str, arguments: &[&str]) -> Printed {
        self.start(token, project, arguments).expect(status)
    }

    fn start(&self, token: &str, project: &str, arguments: &[&str]) -> Running {
        let mut command = self.user.command(arguments);
        command.env("TRACEDOCK_TOKEN", token).env("TRACEDOCK_PROJECT", project);
        Running::start(command.stdin(File::open(self.user.path("out")).unwrap()))
    }

    /// Spools a capture in each way that there is: by `run`, by `push`, and by `push` from a pipe.
    #[track_caller]
    fn spool_three(&self, token: &str, project: &str, wait: &str, cause: &str) {
        let run = [&["run", "--name", "run", "--wait", wait][..], &WRITES_A_PROFILE].concat();
        let file = ["push", "--name", "file", "--wait", wait, "out"];
        for arguments in [&run[..], &file, &["push", "--name", "pipe", "--wait", wait]] {
            self.run(5, token, project, arguments).says(cause).says("is spooled");
        }
    }

    /// `PROJECT/NAME` of each session, sorted. All must be complete.
    #[track_caller]
    fn stored(&self) -> Vec<String> {
        let sessions = Api::new(&self.user.url).with_token(&self.all).items("sessions");
        let describe = |session: &Value| {
            assert_eq!(session["state"], "complete", "{session}");
            format!("{}/{}", session["project"].as_str().unwrap(), session["name"].as_str().unwrap())
        };
        let mut stored = Vec::from_iter(sessions.iter().map(describe));
        stored.sort();
        stored
    }
}

fn token(database: &Database, projects: &str, flags: &[&str]) -> String {
    let create = ["token", "create", "--database", &database.url, "--name", projects, "--scope", "admin"];
    let printed = Running::start(Server::command().args(create).args(["--project", projects]).args(flags)).expect(0);
    printed.stdout.trim().to_owned()
}

#[test]
fn every_command_keeps_to_the_chosen_project() {
    let database = Database::sqlite();
    let teams = Teams::new(&database);
    let _server = teams.serve();
    let both = &teams.both;
    let pushed = teams.run(0, both, "a", &["push", "--json", "--name", "pushed", "--label", "k=v", "out"]).json();
    let id = pushed["id"].as_str().unwrap();
    teams.run(0, both, "a", &["push", "--project", "B", "--name", "flag", "out"]);
    teams.run(0, &teams.b, "", &["push", "--name", "own", "out"]);
    teams.run(0, &teams.all, " ", &["push", "--name", "plain", "out"]);
    let inner = [env!("CARGO_BIN_EXE_tracedock"), "run", "--name", "inner"];
    let outer = ["run", "--project", "b", "--name", "outer", "--collect", "out", "--"];
    teams.run(0, both, "a", &[&outer[..], &inner, &WRITES_A_PROFILE].concat());
    let mut follow = teams.start(both, "a", &["push", "--follow", "--name", "followed", "out"]);
    wait_for("the stream", || follow.printed().stderr.contains("following at").then_some(()));
    follow.signal(Signal::INT);
    follow.expect(0);
    assert_eq!(teams.stored(), ["a/followed", "a/pushed", "b/flag", "b/inner", "b/outer", "b/own", "default/plain"]);

    let listed = teams.run(0, both, "a", &["ls", "--json"]).json();
    assert_eq!(column(listed["items"].as_array().unwrap(), "name"), json!(["followed", "pushed"]));
    assert!(!teams.run(0, both, "a", &["ls"]).stdout.contains("PROJECT"));
    let table = teams.run(0, both, "", &["ls"]).stdout;
    assert!(table.starts_with("ID        PROJECT") && table.contains(&format!("{}  a  ", &id[..8])), "{table}");
    assert!(teams.run(0, both, "a", &["show", &id[..8]]).stdout.contains("Project   a\nSent by   a,b\n"));
    let count = teams.run(0, both, "b", &["sql", "--json", "SELECT count(*) AS n FROM sessions"]).json();
    assert_eq!(count["items"][0]["n"], 4);
    teams.run(1, both, "b", &["show", &id[..8]]).says("no session's id starts");
    for command in ["show", "top", "stats", "download", "flamegraph", "rm"] {
        teams.run(1, both, "b", &[command, id]).says("no session");
    }
    let check = ["check", "--json", id, "--baseline", r#"{k=""}"#];
    assert!(teams.run(2, both, "b", &check).stdout.contains("no session"));

    teams.run(0, both, "a", &["targets", "add", &Port::reserve().address()]);
    let targets = |project| teams.run(0, both, project, &["targets", "list", "--json"]).json()["items"].take();
    assert_has(&json!([targets("a"), targets("b")]), json!([[{"project": "a"}], []]));
    teams.run(1, both, "c", &["keep", id]).says("there is no project c");
    teams.run(2, both, "a b", &["ls"]).says("a project's name has");
}

#[test]
fn what_was_spooled_with_a_teams_token_reaches_no_other_team() {
    on_both_databases(|database| {
        let teams = Teams::new(database);
        teams.spool_three(&teams.a, "", "0s", "cannot reach");
        teams.run(5, &teams.b, "", &["push", "--name", "theirs", "--wait", "0s", "out"]);

        let _server = teams.serve();
        for (project, flags) in [("", &[][..]), ("b", &[]), ("", &["--project", "b", "--any-server"])] {
            let printed = teams.run(5, &teams.b, project, &[&["flush", "--json"], flags].concat());
            assert_eq!(printed.says("a token of another project").json()["still_spooled"], 3);
            assert_eq!(teams.stored(), ["b/theirs"]);
        }
        teams.run(0, &teams.both, "", &["flush", "--project", "b"]);
        assert_eq!(teams.stored(), ["a/file", "a/pipe", "a/run", "b/theirs"]);
    });
}

#[test]
fn what_was_spooled_for_a_project_goes_there_whatever_the_flush_chooses() {
    let database = Database::sqlite();
    let teams = Teams::new(&database);
    teams.spool_three(&teams.both, "a", "0s", "cannot reach");
    teams.run(5, &teams.all, "", &["push", "--name", "plain", "--wait", "0s", "out"]);

    let _server = teams.serve();
    teams.run(5, &teams.b, "b", &["flush", "--project", "b"]).says("there is no project a");
    assert_eq!(teams.stored(), [""; 0]);
    teams.run(5, &teams.both, "", &["flush", "--project", "b"]);
    teams.run(0, &teams.all, "", &["flush", "--project", "b"]);
    assert_eq!(teams.stored(), ["a/file", "a/pipe", "a/run", "default/plain"]);
}

#[test]
fn a_missing_or_mistyped_project_keeps_the_capture_until_the_flag_names_one() {
    for (project, cause) in [("", "could go to any of the projects a,b"), ("aa", "there is no project aa")] {
        let database = Database::sqlite();
        let teams = Teams::new(&database);
        let _server = teams.serve();
        // A command that retried for all of this time would outlast the test's deadline.
        teams.spool_three(&teams.both, project, "1h", cause);
        teams.run(5, &teams.both, "b", &["flush"]).says("--project");
        teams.run(5, &teams.b, "b", &["flush"]);
        assert_eq!(teams.stored(), [""; 0]);
        teams.run(0, &teams.both, "", &["flush", "--project", "a"]);
        assert_eq!(teams.stored(), ["a/file", "a/pipe", "a/run"]);
    }
}

#[test]
fn what_an_expired_token_could_not_send_goes_with_its_successor() {
    on_both_databases(|database| {
        let teams = Teams::new(database);
        let _server = teams.serve();
        teams.spool_three(&token(database, "a", &["--expires-in", "1ms"]), "", "1h", "expired at");
        teams.run(5, &teams.b, "", &["flush"]);
        teams.run(0, &teams.a, "", &["flush"]);
        assert_eq!(teams.stored(), ["a/file", "a/pipe", "a/run"]);
    });
}

#[test]
fn what_had_no_known_token_waits_for_the_flag() {
    let database = Database::sqlite();
    let teams = Teams::new(&database);
    let _server = teams.serve();
    for token in ["", "td_mistyped"] {
        teams.run(5, token, "", &["push", "--name", "pipe"]).says("TRACEDOCK_TOKEN");
    }
    teams.run(5, &teams.b, "b", &["flush"]).says("give one as --project");
    teams.run(0, &teams.a, "", &["flush", "--project", "a"]);
    assert_eq!(teams.stored(), ["a/pipe", "a/pipe"]);
}

#[test]
fn the_rest_of_a_half_sent_session_follows_its_start() {
    let database = Database::sqlite();
    let teams = Teams::new(&database);
    // The tokens' table does not have this one, so only the spool can say where the session began.
    let outside = "a-first-token-from-outside";
    let server = Server::start(&database, &["--listen", &teams.port.address(), "--admin-token", outside]);
    let script = format!("{} 1000 1; read _", build("0.15.0", "flood", &[]).display());
    let mut command = teams.user.command(&["run", "--token", outside, "sh", "-c", &script]);
    let mut run = Running::start(command.stdin(Stdio::piped()));
    let admin = server.with_token(&teams.all);
    wait_for("the zones", || admin.items("sessions").pop().filter(|session| session["counts"]["spans"] == 1000));
    run.signal(Signal::KILL);
    run.process.wait().unwrap();

    teams.run(5, &teams.b, "", &["flush", "--project", "b"]).says("there is no project default");
    let flushed = teams.run(0, &teams.all, "b", &["flush", "--json"]).json();
    assert_has(&flushed["items"], json!([{"project": "default", "end_reason": "relay_stopped"}]));
}

#[test]
fn a_half_sent_session_of_the_first_release_is_not_dropped_by_another_teams_flush() {
    let database = Database::sqlite();
    let teams = Teams::new(&database);
    let server = teams.serve();
    let session = server.with_token(&teams.a).create(json!({"name": "old"}));
    let id = session.strip_prefix("sessions/").unwrap();
    let folder = "spool/1700000000000-0123456789abcdef0123456789abcdef";
    let batch = json!({"spans": [{"name": "a", "track": "main", "start_ns": 0, "duration_ns": 5}]});
    let finish = json!({"finish": {"id": id, "finish": {"batches": 1, "diagnostics": [], "metadata": {}}}});
    teams.user.write(&format!("{folder}/server"), &teams.user.url);
    teams.user.write(&format!("{folder}/0.request"), format!("{}\n{batch}", json!({"batch": {"id": id, "number": 0}})));
    teams.user.write(&format!("{folder}/1.request"), format!("{finish}\n"));

    teams.run(5, &teams.b, "", &["flush"]).says("began in another project");
    teams.run(5, &database.token("sender", "ingest"), "a", &["flush"]).says("not created by a token of this name");
    teams.run(0, &teams.a, "", &["flush"]);
    assert_eq!(teams.stored(), ["a/old"]);
}

#[test]
fn a_followed_file_whose_project_is_refused_is_spooled_only_once_it_has_ended() {
    let database = Database::sqlite();
    let teams = Teams::new(&database);
    let _server = teams.serve();
    let mut follow = teams.start(&teams.both, "", &["push", "--follow", "out"]);
    wait_for("the cause", || follow.printed().stderr.contains("could go to any of the projects").then_some(()));
    File::options().append(true).open(teams.user.path("out")).unwrap().write_all(b"main;b 1\n").unwrap();
    follow.signal(Signal::INT);
    follow.expect(5);
    let flushed = teams.run(0, &teams.both, "", &["flush", "--json", "--project", "b"]).json();
    assert_has(&flushed["items"], json!([{"project": "b", "state": "complete", "counts": {"samples": 2}}]));
}

/// Gives the URL of a server that answers every request with this problem.
fn refusing(status: u16, code: &str, detail: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let body = json!({"code": code, "detail": detail}).to_string();
    let answer = format!("HTTP/1.1 {status} No\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    std::thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            let answer = answer.clone();
            // A client may hang up at any moment, which must not end the listener.
            std::thread::spawn(move || {
                BufReader::new(&connection).read_line(&mut String::new())?;
                connection.write_all(answer.as_bytes())?;
                io::copy(&mut connection, &mut io::sink())
            });
        }
    });
    url
}

#[test]
fn a_quota_or_a_server_without_projects_is_not_waited_for_and_loses_nothing() {
    let refusals = [
        (507, "quota_exceeded", "the project has too many bytes"),
        (429, "quota_exceeded", "the project has too many live sessions"),
        (400, "invalid_request", "unknown query parameter \"project\"; this route takes none"),
    ];
    for (status, code, detail) in refusals {
        let database = Database::sqlite();
        let mut teams = Teams::new(&database);
        let url = std::mem::replace(&mut teams.user.url, refusing(status, code, detail));
        teams.spool_three(&teams.a, "a", "1h", detail);
        teams.run(5, &teams.a, "", &["flush", "--wait", "1h"]).says(detail);

        teams.user.url = url;
        let _server = teams.serve();
        teams.run(0, &teams.a, "", &["flush", "--any-server"]);
        assert_eq!(teams.stored(), ["a/file", "a/pipe", "a/run"]);
    }
}

#[test]
fn a_run_with_more_programs_than_may_be_live_sends_them_in_turn() {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    server.send("PATCH", "projects/default", r#"{"quota_live_sessions": 2}"#).expect(200);
    let program = build("0.15.0", "endings", &[]);
    let script = format!("for run in 1 2 3 4 5; do {} return; done", program.display());
    let user = User::new(&server.url);
    user.run(0, &["run", "--", "sh", "-c", &script]);
    assert_eq!(server.items("sessions?state=complete").len(), 5);
    assert!(user.spooled().is_empty());
}
