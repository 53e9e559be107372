//! Outside programs that run beside a test.

use std::ffi::OsStr;
use std::process::{Child, Command};

/// It is killed when dropped.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// With none of the user's proxies or exporter settings, so that it talks only to the test's own server.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}
