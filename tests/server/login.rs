//! `tracedock login` and `logout`, with the test playing the page.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use reqwest::Url;
use serde_json::{Value, json};

use crate::harness::browser::{Browser, grant, person, serve};
use crate::harness::commands::{Running, User, with_user};
use crate::harness::provider::Provider;
use crate::harness::{Api, Database, Proxy, Server, assert_has, wait_for};

/// A server, and an editor of the projects `a` and `b` who is signed in there.
struct Desk {
    user: User,
    browser: Browser,
    server: Server,
    _provider: Provider,
    database: Database,
}

/// A `login` that waits for its code.
struct Attempt {
    command: Running,
    page: Url,
}

impl Desk {
    fn new() -> Self {
        let database = Database::sqlite();
        let provider = Provider::start();
        grant(&database, "--email editor@example.com --role editor --project a");
        grant(&database, "--email editor@example.com --role editor --project b");
        let server = serve(&database, &provider.url, &[]);
        let browser = Browser::signed_in(&server, &provider, &person("editor", &[]));
        let user = User::new(&server.url);
        user.write("out", "main;a 1\n");
        user.write_script("browser", r#"echo "$1" > opened"#);
        Self { user, browser, server, _provider: provider, database }
    }

    fn begin(&self, flags: &[&str]) -> Attempt {
        let mut command = self.user.command(&[&["login"], flags].concat());
        let command = Running::start(command.env("BROWSER", "./missing:./browser").stdin(Stdio::piped()));
        let page = wait_for("the URL", || {
            command.printed().stderr.lines().find_map(|line| line.strip_prefix("http://").and(Url::parse(line).ok()))
        });
        Attempt { command, page }
    }

    /// Does what the page does at the click, and gives the code.
    fn approve(&self, attempt: &Attempt) -> String {
        let body = json!({
            "challenge": attempt.values("challenge")[0],
            "name": attempt.values("name")[0],
            "projects": attempt.values("project"),
            "scopes": attempt.values("scope"),
            "expires_in_seconds": attempt.values("expires_in_seconds").pop().map(|text| text.parse::<u64>().unwrap()),
        });
        self.browser.send(&self.server, "POST", "login/codes", body).expect(201)["code"].as_str().unwrap().to_owned()
    }

    fn log_in(&self, flags: &[&str]) -> Value {
        let mut attempt = self.begin(&[&["--json"], flags].concat());
        assert_eq!(attempt.call_back(&format!("&code={}", self.approve(&attempt))), 200);
        attempt.command.expect(0).json()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.user.path(".config/tracedock/logins").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn tokens(&self) -> Value {
        self.browser.fetch(&self.server, "personal-tokens").expect(200)["items"].take()
    }
}

impl Attempt {
    fn values(&self, name: &str) -> Vec<String> {
        self.page.query_pairs().filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.values("port")[0])
    }

    fn call_back(&self, rest: &str) -> u16 {
        Api::new(&format!("http://{}", self.address()))
            .fetch(&format!("/?state={}{rest}", self.values("state")[0]))
            .status
    }
}

#[test]
fn a_login_serves_every_command_for_its_server_until_logout() {
    let desk = Desk::new();
    let Desk { user, server, .. } = &desk;
    user.run(1, &["ls"]).says("needs a token");
    fs::create_dir_all(user.path(".config/tracedock/logins")).unwrap();
    let mut attempt = desk.begin(&[]);
    wait_for("the browser", || {
        fs::read_to_string(user.path("opened")).ok().filter(|url| url.trim() == attempt.page.as_str())
    });
    assert_eq!(server.fetch(attempt.page.path()).status, 200);

    let _silent = TcpStream::connect(attempt.address()).unwrap();
    let mut unfinished = TcpStream::connect(attempt.address()).unwrap();
    unfinished.write_all(b"GET /?code=").unwrap();
    TcpStream::connect(attempt.address()).unwrap().write_all(b"\x16\x03\x01 no HTTP\r\n\r\n").unwrap();
    let stray = Api::new(&format!("http://{}", attempt.address()));
    let statuses = ["/favicon.ico", "/", "/?state=other&code=other"].map(|path| stray.fetch(path).status);
    assert_eq!(statuses, [404, 400, 400]);
    assert_eq!(attempt.call_back(&format!("&code={}", desk.approve(&attempt))), 200);
    let printed = attempt.command.expect(0);
    assert!(printed.stdout.contains("as editor@example.com until"), "{}", printed.stdout);

    let [file] = desk.files().try_into().unwrap();
    let modes = [&file, file.parent().unwrap()].map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    let saved: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let secret = saved["secret"].as_str().unwrap();
    assert!(!(printed.stdout + &printed.stderr + &server.log()).contains(secret));

    let pushed = user.run(0, &["push", "--json", "--project", "a", "out"]).json();
    assert_has(&pushed, json!({"project": "a", "sent_by": "editor@example.com"}));
    let leaky = ["run", "--json", "--project", "a", "--token", "", "cat", file.to_str().unwrap()];
    let output = user.run(3, &leaky).sessions().pop().unwrap()["metadata"]["output_head"].to_string();
    assert!(output.contains("***") && !output.contains(secret), "{output}");
    user.run(0, &["ls", "--url", &format!("{}/", server.url)]);
    user.run(1, &["ls", "--token", "td_other"]).says("unknown, revoked or expired");
    let other_port = Proxy::start(&[server.url.replace("http://", "")]);
    for url in [format!("http://{}", other_port.address), format!("{}/other", server.url)] {
        user.run(1, &["ls", "--url", &url]).says("needs a token");
    }

    assert!(user.run(0, &["logout"]).stdout.starts_with("Logged out"));
    assert_eq!((desk.files(), desk.tokens()), (vec![], json!([])));
    assert_eq!(server.with_token(secret).fetch("sessions").status, 401);
    assert!(user.run(0, &["logout"]).stdout.starts_with("Not logged in"));
}

#[test]
fn a_pasted_code_gives_a_narrowed_token_which_replaces_the_earlier_one() {
    let desk = Desk::new();
    desk.log_in(&[]);
    fs::remove_file(wait_for("the browser", || Some(desk.user.path("opened")).filter(|path| path.exists()))).unwrap();
    let mut attempt = desk.begin(&["--no-browser", "--project", "b", "--scope", "read", "--expires-in", "1h"]);
    assert_eq!(attempt.values("port"), [""; 0]);
    let code = desk.approve(&attempt);
    writeln!(attempt.command.process.stdin.as_ref().unwrap(), " {code} ").unwrap();
    attempt.command.expect(0);
    assert!(!desk.user.path("opened").exists());

    let tokens = desk.tokens();
    assert_has(&tokens, json!([{"person": "editor@example.com", "projects": ["b"], "scopes": ["read"]}]));
    let time = |field: &str| tokens[0][field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    assert_eq!(time("expires_at").duration_since(time("created_at")).as_secs(), 3600);
    desk.user.run(0, &["ls"]);
    desk.user.run(1, &["push", "out"]).says("needs the ingest scope");
}

#[test]
fn a_login_that_is_declined_unanswered_or_given_anothers_code_stores_nothing() {
    let desk = Desk::new();
    let mut declined = desk.begin(&[]);
    declined.call_back("");
    declined.command.expect(1).says("declined");

    let mut other = desk.begin(&[]);
    other.call_back(&format!("&code={}", desk.approve(&declined)));
    other.command.expect(1).says("made for another login");

    let mut no_browser = desk.user.command(&["login", "--timeout", "1ms"]);
    Running::start(no_browser.env("BROWSER", "./missing")).expect(1).says("no code came within 1ms");
    desk.begin(&["--no-browser", "--timeout", "1ms"]).command.expect(1).says("no code came");
    desk.user.run(1, &["login", "--no-browser"]).says("no code was pasted");
    desk.user.run(2, &["login", "--no-browser", "--expires-in", "91d"]).says("to 90 days");
    assert_eq!((desk.files(), desk.tokens()), (vec![], json!([])));
}

#[test]
fn an_expired_login_says_to_log_in_again_and_its_captures_wait() {
    let desk = Desk::new();
    let user = &desk.user;
    desk.log_in(&["--project", "a"]);
    desk.database.sql("UPDATE tokens SET expires_ms = created_ms");
    wait_for("the token to end", || (!user.command(&["ls"]).output().unwrap().status.success()).then_some(()));
    assert!(!user.run(1, &["ls"]).says("run `tracedock login` again").stderr.contains("TRACEDOCK_TOKEN"));
    user.run(5, &["push", "out"]).says("run `tracedock login` again");

    desk.log_in(&[]);
    assert_has(&user.run(0, &["flush", "--json"]).json()["items"], json!([{"project": "a", "state": "complete"}]));
}

#[test]
fn a_damaged_file_is_named_and_a_token_that_cannot_be_revoked_is_kept() {
    let desk = Desk::new();
    desk.log_in(&[]);
    fs::write(&desk.files()[0], "{").unwrap();
    desk.user.run(1, &["ls"]).says("is damaged; run `tracedock login` again");
    desk.log_in(&[]);
    let [file] = desk.files().try_into().unwrap();
    drop(desk.server);
    desk.user.run(1, &["logout"]).says("the token is kept").says("cannot reach");
    assert!(file.exists());
}

#[test]
fn a_server_without_sign_in_says_so() {
    with_user(|_, user| {
        user.run(1, &["login", "--no-browser"]).says("has no sign-in");
    });
}
