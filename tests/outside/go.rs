//! Go's toolchain, from conda-forge.

use std::path::Path;

use crate::harness::commands::User;
use crate::harness::tool;
use crate::programs::isolated;

/// Puts `./go` in the user's folder, with its telemetry off and its pprof tool built.
pub fn install(user: &User) {
    let go = tool(&["conda", "go", "go-nocgo=1.26.3"]);
    // Compiling Go's library and its pprof tool is slow, so the results are kept.
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("go-cache");
    let settings = format!("GOCACHE={} GOTOOLCHAIN=local GOPROXY=off CGO_ENABLED=0", cache.display());
    user.write_script("go", &format!("{settings} exec {} \"$@\"", go.display()));
    shell(user, "./go telemetry off && ./go tool -n pprof");
}

/// Runs a command in the user's folder and gives its output. It waits for as long as a first build takes.
#[track_caller]
pub fn shell(user: &User, command: &str) -> String {
    let mut shell = isolated("sh");
    let output = shell.args(["-c", command]).env("HOME", user.path("")).current_dir(user.path("")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
