//! CI jobs that present their platform's ID token.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::harness::browser::grant;
use crate::harness::commands::{Running, User};
use crate::harness::provider::{Key, Provider};
use crate::harness::sql_wire::SqlServer;
use crate::harness::tracy::build;
use crate::harness::{Api, Database, Server, assert_has, column, on_both_databases, wait_for};

const AUDIENCE: &str = "https://tracedock.example.com";
const SUBJECT: &str = "repo:acme/game:ref:refs/heads/main";

/// Like GitHub's, it publishes only its keys.
fn platform() -> Provider {
    let platform = Provider::start();
    platform.settings().discovery = json!({"issuer": platform.url, "jwks_uri": format!("{}/keys", platform.url)});
    platform
}

fn claims(platform: &Provider, changes: Value) -> Value {
    let job =
        json!({"aud": AUDIENCE, "sub": SUBJECT, "repository": "acme/game", "ref": "refs/heads/main", "run_id": "41"});
    let mut claims = platform.claims(&job);
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims
}

fn grant_to_jobs(database: &Database, platform: &Provider, flags: &str) -> String {
    grant(database, &format!("--issuer {}/ --audience {AUDIENCE} --project games {flags}", platform.url))
}

#[test]
fn a_job_gets_what_the_grants_that_it_fits_give() {
    on_both_databases(|database| {
        let platform = platform();
        let admin = database.token("admin", "admin");
        let reading = grant_to_jobs(database, &platform, "--claim repository=acme/* --scope read");
        grant_to_jobs(database, &platform, "--claim repository=acme/game --claim ref=refs/heads/main --scope ingest");
        let server = SqlServer::start(database, &["--job-issuer", &platform.url]);
        let admin = server.http.with_token(&admin);
        admin.create(json!({"name": "of default"}));
        assert!(platform.settings().requests.is_empty());

        let token = |changes| platform.sign(&claims(&platform, changes));
        let job = server.http.with_token(&token(json!({})));
        assert_has(&job.get("access"), json!({"kind": "job", "name": SUBJECT, "scopes": ["ingest", "read"]}));
        job.send("POST", "sessions", "").expect_problem(400, "invalid_request", "choose one");
        let session = job.create(json!({"project": "games"}));
        assert_has(&json!(job.items("sessions")), json!([{"project": "games", "sent_by": SUBJECT}]));
        assert_eq!(server.log_in(&token(json!({}))).rows("SELECT project FROM sessions"), ["games"]);
        let of_branch = server.http.with_token(&token(json!({"ref": "refs/heads/main2"})));
        of_branch.send("POST", "sessions", "").expect_problem(403, "forbidden", "needs the ingest scope");

        let link = job.send("POST", &format!("{session}/shares"), "").expect(201);
        let guest = server.http.with_token(link["secret"].as_str().unwrap());
        assert!(link["expires_at"].as_str() > job.get("access")["expires_at"].as_str());
        guest.get(&session);
        assert_has(&admin.items("audit")[0], json!({"actor": {"kind": "job", "name": SUBJECT, "id": "41"}}));
        let spare_link = job.send("POST", &format!("{session}/shares"), "").expect(201);
        let rule =
            json!({"issuer": platform.url, "audience": AUDIENCE, "claims": {"sub": SUBJECT, "ref": "refs/heads/main"}});
        let further = json!({"project": "games", "job": rule, "scopes": ["ingest"]});
        admin.send("POST", "grants", further.to_string()).expect(201);
        assert_eq!(job.items("shares").len(), 2, "a further grant leaves a job its links");
        let other_job = server.http.with_token(&token(json!({"sub": "repo:acme/game:pull_request"})));
        let withdraw =
            |api: &Api, link: &Value| api.send("DELETE", &format!("shares/{}", link["id"].as_str().unwrap()), "");
        for stranger in [&other_job, &of_branch] {
            assert!(stranger.items("shares").is_empty());
            assert_eq!(withdraw(stranger, &link).status, 404);
        }
        assert_eq!(withdraw(&job, &spare_link).status, 204);

        assert_eq!(admin.send("DELETE", &format!("grants/{reading}"), "").status, 204);
        assert_eq!([&guest, &job, &of_branch].map(|api| api.fetch(&session).status), [401, 403, 401]);
        assert_has(&json!(admin.items("shares")), json!([{"made_by": SUBJECT, "works": false}]));
        assert_eq!(platform.key_fetches(), 1);
    });
}

#[test]
fn any_other_token_is_refused_with_the_cause() {
    let [platform, unlisted] = [platform(), platform()];
    let database = Database::sqlite();
    for issuer in [&platform, &unlisted] {
        grant_to_jobs(&database, issuer, "--claim repository=acme/* --claim runner_id=7 --scope read");
    }
    let server = Server::start(&database, &["--job-issuer", &platform.url]);
    let fitting = |issuer| claims(issuer, json!({"runner_id": 7}));
    let changed = |name: &str, value: Value| {
        let mut claims = fitting(&platform);
        claims[name] = value;
        platform.sign(&claims)
    };
    server.with_token(&changed("aud", json!(["other", AUDIENCE]))).get("sessions");
    for (token, cause) in [
        (changed("exp", 1.into()), "it has expired"),
        (changed("aud", "other".into()), r#"with the audience "other""#),
        (changed("repository", "acme-lookalike/game".into()), "no grant is for the job"),
        (changed("runner_id", Value::Null), "no grant is for the job"),
        (Key::new("first").sign(&fitting(&platform)), "its signature"),
        (unlisted.sign(&fitting(&platform)), "its signature"),
        (unlisted.sign(&fitting(&unlisted)), "not one of the server's --job-issuer"),
    ] {
        server.with_token(&token).fetch("sessions").expect_problem(401, "unauthorized", cause);
    }
    assert_eq!(server.fetch("sessions").status, 401);
    assert!(unlisted.settings().requests.is_empty());
}

#[test]
fn a_rule_that_strangers_could_fit_is_refused() {
    let platform = platform();
    let database = Database::sqlite();
    let token = database.token_in("lead", "admin", &["games"]);
    let server = Server::start(&database, &["--job-issuer", &platform.url]);
    let admin = server.with_token(&token);
    let add = |issuer: &str, claims: Value, scope: &str| {
        let body = json!({"job": {"issuer": issuer, "audience": AUDIENCE, "claims": claims}, "scopes": [scope]});
        admin.send("POST", "grants", body.to_string())
    };
    for claims in
        [json!({}), json!({"ref": "refs/heads/main"}), json!({"sub": "repo:*"}), json!({"repository": "acme*"})]
    {
        add(&platform.url, claims, "read").expect_problem(400, "invalid_request", "strangers");
    }
    let own = || json!({"sub": "repo:acme/game:*"});
    add(&platform.url, json!({"repository": "*/game"}), "read").expect_problem(
        400,
        "invalid_request",
        "before its end",
    );
    add(&platform.url, own(), "admin").expect_problem(400, "invalid_request", "admin scope");
    add("http://127.0.0.1:1", own(), "read").expect_problem(400, "invalid_request", "--job-issuer");
    assert_has(&add(&platform.url, own(), "read").expect(201), json!({"project": "games", "job": {"claims": own()}}));
    assert!(database.expect_success(&["grant", "list"]).contains("sub=repo:acme/game:*"));
}

/// Stands in for the runner's service that gives out ID tokens. Gives its URL, and the heads of the requests to it.
fn serve_tokens(token: impl Fn() -> String + Send + 'static) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/idtoken?api-version=2.0", listener.local_addr().unwrap());
    let heads = Arc::new(Mutex::new(Vec::new()));
    let seen = heads.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            seen.lock().unwrap().push(Vec::from_iter(lines).join("\n"));
            write!(socket, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{}", json!({"value": token()})).ok();
        }
    });
    (url, heads)
}

#[test]
fn a_run_in_github_actions_outlasts_its_first_token() {
    let platform = Arc::new(platform());
    let database = Database::sqlite();
    grant_to_jobs(&database, &platform, "--claim repository=acme/game --scope ingest,read");
    let server = Server::start(&database, &["--job-issuer", &platform.url]);
    let issued = Arc::new(Mutex::new(Vec::new()));
    let (url, heads) = serve_tokens({
        let (platform, issued) = (platform.clone(), issued.clone());
        move || {
            let mut issued = issued.lock().unwrap();
            let seconds = if issued.is_empty() { 8 } else { 600 };
            issued
                .push(platform.sign(&claims(&platform, json!({"exp": jiff::Timestamp::now().as_second() + seconds}))));
            issued.last().unwrap().clone()
        }
    });

    let user = User::new(&server.url);
    let in_job = |arguments: &[&str]| {
        let mut command = user.command(arguments);
        command.env("TRACEDOCK_GITHUB_AUDIENCE", AUDIENCE).env("TRACEDOCK_PROJECT", "games");
        command
    };
    Running::start(&mut in_job(&["ls"])).expect(1).says("id-token: write");

    // The second program starts only once the first token is dead, so its capture needs a second.
    let program = build("0.15.0", "endings", &[]);
    let script = format!("{0} return; until [ -e go ]; do sleep 0.05; done; {0} return", program.display());
    let mut command = in_job(&["run", "--", "sh", "-c", &script]);
    command.env("ACTIONS_ID_TOKEN_REQUEST_URL", url).env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "the-runner-s-secret");
    let mut run = Running::start(&mut command);
    let first = wait_for("a token", || issued.lock().unwrap().first().cloned());
    wait_for("it to expire", || (server.with_token(&first).fetch("sessions").status == 401).then_some(()));
    user.write("go", "");
    run.expect(0);

    let sessions = server.with_token(&issued.lock().unwrap()[1]).items("sessions");
    assert_eq!(column(&sessions, "state"), json!(["complete", "complete"]));
    let heads = heads.lock().unwrap();
    assert_eq!(heads.len(), 2);
    assert!(heads[0].starts_with("GET /idtoken?api-version=2.0&audience=https%3A%2F%2Ftracedock.example.com "));
    assert!(heads[0].contains("authorization: Bearer the-runner-s-secret"), "{heads:?}");
}
