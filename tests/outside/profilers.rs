//! Real Python profilers under `tracedock run` and `push --follow`.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::commands::{Running, User};
use crate::harness::{Api, Database, Server, assert_has, tool, wait_for};

const RECORDED: &str = "
import sys
from pycrunch_trace.client.api import trace

def square(number):
    return number * number

@trace('squares')
def main():
    for number in range(1000):
        square(number)
    sys.stdin.read()

main()
";

fn program(environment: &str, name: &str) -> String {
    tool(&["python", environment]).join("bin").join(name).to_str().unwrap().to_owned()
}

#[test]
fn scalene_needs_no_flag_and_a_run_too_short_for_it_says_so() {
    let scalene = program("scalene", "scalene");
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    let user = User::new(&server.url);
    let busy = "import time\n\ndef spin():\n    end = time.process_time() + 1\n    while time.process_time() < end:\n        \
        sum(range(1000))\n\nspin()\n";
    user.write("busy.py", busy);
    let session = user.run(0, &["run", "--json", &scalene, "run", "--cpu-only", "busy.py"]).session();
    assert_has(&session, json!({"format": "scalene", "state": "complete"}));
    assert_eq!(server.items(&format!("{}/top", Api::path_of(&session)))[0]["name"], "spin");

    user.write("brief.py", "pass\n");
    // With so long an interval it takes no sample, however slow the machine.
    let brief =
        ["run", "--json", &scalene, "run", "--cpu-only", "--cpu-sampling-rate", "1000", "-o", "b.json", "brief.py"];
    let printed = user.run(3, &brief);
    printed.says("make the program run for a second or more");
    assert_eq!(printed.session()["state"], "empty");
}

#[test]
fn pycrunch_trace_needs_no_flag_and_can_be_followed() {
    let python = program("pycrunch-trace", "python");
    let database = Database::sqlite();
    // The tracer compiles itself into the home folder when it is first imported. That is slow, so the result is kept.
    let home = tool(&["python", "pycrunch-trace"]);
    let import = Command::new(&python)
        .args(["-c", "import pycrunch_trace.client.api"])
        .env("HOME", &home)
        .current_dir(&home)
        .output()
        .unwrap();
    assert!(import.status.success(), "{}", String::from_utf8_lossy(&import.stderr));
    let server = Server::start(&database, &[]);
    let calls = |session| server.items(&format!("{}/stats?name=square", Api::path_of(session)))[0]["count"].take();

    let user = User::new(&server.url);
    user.write("app.py", RECORDED);
    let collected =
        Running::start(user.command(&["run", "--json", &python, "app.py"]).env("HOME", &home)).expect(0).session();
    assert_has(&collected, json!({"format": "pycrunch-trace", "state": "complete"}));
    assert_eq!(calls(&collected), 1000);

    std::fs::remove_dir_all(user.path("pycrunch-recordings")).unwrap();
    let mut push =
        user.start(&["push", "--json", "--follow", "pycrunch-recordings/squares/session.chunked.pycrunch-trace"]);
    let mut app = Running::start(
        Command::new(&python).env("HOME", &home).arg("app.py").current_dir(user.path("")).stdin(Stdio::piped()),
    );
    wait_for("live steps", || {
        server.items("sessions?state=live").pop().filter(|session| session["counts"]["steps"] != 0)
    });
    drop(app.process.stdin.take());
    app.expect(0);
    let followed = push.expect(0).json();
    assert_eq!((&followed["state"], calls(&followed)), (&json!("complete"), json!(1000)));
}
