//! What `tracedock run` keeps out of a session.

use serde_json::{Value, json};

use crate::harness::commands::{Running, User, with_user};
use crate::harness::tracy::{Port, build};
use crate::harness::{Api, Database, Server, assert_has, tool};

const TOKEN: &str = "td_0123456789abcdef0123456789abcdef";

fn files_in_spool(user: &User) -> String {
    let paths = glob::glob(user.path("spool/*/*").to_str().unwrap()).unwrap();
    paths.map(|path| String::from_utf8_lossy(&std::fs::read(path.unwrap()).unwrap()).into_owned()).collect()
}

#[test]
fn secrets_in_the_command_and_its_output_reach_neither_the_spool_nor_the_server() {
    let database = Database::sqlite();
    let port = Port::reserve();
    let user = User::new(&format!("http://{}", port.address()));
    let script = r#"echo "$TRACEDOCK_TOKEN $DEPLOY_KEY $DATABASE_URL $1 $3 $JOBS""#;
    let mut command = user.command(&["run", "--wait", "0s", "--label", "repo=https://ci:glcbt-1@host/a.git"]);
    command.args(["sh", "-c", script, "sh", "--password=hunter2", "--api-key", "open sesame"]);
    command.env("TRACEDOCK_TOKEN", TOKEN).env("DEPLOY_KEY", "swordfish").env("JOBS", "many");
    let printed = Running::start(command.env("DATABASE_URL", "postgres://me:letmein@db/x")).expect(3);
    assert_eq!(
        printed.stdout,
        format!("{TOKEN} swordfish postgres://me:letmein@db/x --password=hunter2 open sesame many\n")
    );
    let spooled = files_in_spool(&user);
    assert!(spooled.contains("output_head"));
    for secret in [TOKEN, "swordfish", "letmein", "hunter2", "sesame", "glcbt"] {
        assert!(!spooled.contains(secret), "{secret}");
    }

    let server = Server::start(&database, &["--listen", &port.address()]);
    user.run(0, &["flush"]);
    let metadata = json!({
        "command": format!("sh -c '{script}' sh '--password=***' --api-key '***'"),
        "output_head": "*** *** postgres://me:***@db/x --password=*** *** many\n",
    });
    let expected = json!({"labels": {"repo": "https://ci:***@host/a.git"}, "metadata": metadata});
    assert_has(&server.get(&Api::path_of(&server.items("sessions")[0])), expected);
}

#[test]
fn a_secret_is_masked_where_the_recorded_output_is_cut_through_it() {
    with_user(|_, user| {
        let script = "pad() { head -c $1 /dev/zero | tr '\\0' .; }; \
            pad 32760; printf $DB_PASSWORD; pad 200000; printf $DB_PASSWORD; pad 32760";
        let mut command = user.command(&["run", "--json", "sh", "-c", script]);
        let session = Running::start(command.env("DB_PASSWORD", "correct-horse-battery")).expect(3).session();
        let dots = ".".repeat(32760);
        assert_has(
            &session["metadata"],
            json!({"output_head": format!("{dots}***"), "output_tail": format!("***{dots}")}),
        );
    });
}

#[test]
fn a_secret_in_a_tracy_message_is_masked() {
    with_user(|server, user| {
        let program = build("0.13.1", "processes", &[]);
        let mut command = user.command(&["run", "--json", "sh", "-c", r#""$0" say "key $API_KEY""#]);
        let session = Running::start(command.arg(program).env("API_KEY", "0a1b2c3d4e5f")).expect(0).session();
        assert_has(&session, json!({"state": "complete", "diagnostics": [{"code": "secrets_masked"}]}));
        assert_eq!(server.items(&format!("{}/messages", Api::path_of(&session)))[0]["text"], "key ************");
    });
}

#[test]
fn secrets_in_a_collected_file_are_masked_with_or_without_room_in_the_spool() {
    tool(&["apt", "strace"]);
    with_user(|server, user| {
        for size in ["1GiB", "1B"] {
            let mut command = user.command(&["run", "--json", "--spool-size", size]);
            command.args(["strace", "-vttt", "-s200", "-olog", "true", "--password=hunter2"]);
            let session: Value = Running::start(command.env("API_KEY", "0a1b2c3d4e5f")).expect(0).session();
            let original = server.send("GET", &format!("{}/download", Api::path_of(&session)), "").text();
            let log = std::fs::read_to_string(user.path("log")).unwrap();
            assert!(log.contains("hunter2") && log.contains("0a1b2c3d4e5f"));
            assert_eq!(original, log.replace("hunter2", "*******").replace("0a1b2c3d4e5f", "************"));
        }
    });
}
