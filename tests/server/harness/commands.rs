//! Runs the client commands as a user would.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::{Database, Server, wait_for};

/// Runs `test` with a fresh server on SQLite. A client cannot tell the databases apart.
pub fn with_user(test: impl FnOnce(&Server, &User)) {
    let database = Database::sqlite();
    let server = Server::start(&database, &[]);
    test(&server, &User::new(&server.url));
}

/// Someone with an empty home folder, which is also the working folder, and a server's URL.
pub struct User {
    home: TempDir,
    pub url: String,
}

impl User {
    pub fn new(url: &str) -> Self {
        Self { home: TempDir::new().unwrap(), url: url.to_owned() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn write_script(&self, name: &str, body: &str) {
        // Through another process, since a file that a sibling test's fork holds open for writing cannot be run.
        self.write("script", format!("#!/bin/sh\n{body}\n"));
        assert!(Command::new("cp").args([self.path("script"), self.path(name)]).status().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// The size of each file in the spool.
    pub fn spooled(&self) -> Vec<u64> {
        let folders = self.path("spool").read_dir().into_iter().flatten().flatten();
        let files = folders.flat_map(|folder| folder.path().read_dir().into_iter().flatten().flatten());
        files.filter_map(|file| Some(file.metadata().ok()?.len())).collect()
    }

    /// Nothing of the test's own environment reaches it but the `PATH`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Server::command();
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        command.env("TRACEDOCK_URL", &self.url).env("TRACEDOCK_SPOOL", self.path("spool")).env("TRACEDOCK_WAIT", "80s");
        command.args(arguments).current_dir(&self.home).stdin(Stdio::null());
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn run(&self, status: i32, arguments: &[&str]) -> Printed {
        self.start(arguments).expect(status)
    }
}

/// It is killed when dropped.
pub struct Running {
    pub process: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let open = |file: &NamedTempFile| File::options().append(true).open(file).unwrap();
        Self { process: command.stdout(open(&stdout)).stderr(open(&stderr)).spawn().unwrap(), stdout, stderr }
    }

    /// So far.
    pub fn printed(&self) -> Printed {
        let text = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
        Printed { stdout: text(self.stdout.path()), stderr: text(self.stderr.path()) }
    }

    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) {
        wait_for(text, || self.printed().stdout.contains(text).then_some(()));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    #[track_caller]
    pub fn expect(&mut self, status: i32) -> Printed {
        let ended = wait_for("the command to exit", || self.process.try_wait().unwrap());
        let printed = self.printed();
        assert_eq!(ended.code(), Some(status), "{}", printed.stderr);
        assert!(!printed.stderr.contains("panicked"), "{}", printed.stderr);
        printed
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// What `run --json` printed after the program's output.
    pub fn sessions(&self) -> Vec<Value> {
        self.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object).collect()
    }

    #[track_caller]
    pub fn session(&self) -> Value {
        let [session] = self.sessions().try_into().unwrap();
        session
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} in:\n{}", self.stderr);
        self
    }
}
