use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal, kill_process};

use super::{Api, Database, wait_for};

/// A running `tracedock serve`. It is killed when dropped.
pub struct Server {
    process: Child,
    api: Api,
    log: Arc<Mutex<String>>,
}

impl Server {
    /// The binary, with none of the user's own `TRACEDOCK_*` settings and logins.
    pub fn command() -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracedock"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("TRACEDOCK_")) {
            command.env_remove(name);
        }
        command.env("XDG_CONFIG_HOME", "/dev/null");
        command
    }

    /// On a free loopback port, unless `flags` has `--listen`.
    pub fn start(database: &Database, flags: &[&str]) -> Self {
        let mut command = Self::command();
        command.args(["serve", "--database", &database.url]).args(flags).env("TRACEDOCK_LISTEN", "127.0.0.1:0");
        Self::spawn(&mut command).0
    }

    /// Also gives the lines that it printed: two, and a third for `--sql-listen`.
    pub fn spawn(command: &mut Command) -> (Self, String) {
        let line_count = 2 + usize::from(command.get_args().any(|argument| argument == "--sql-listen"));
        let mut process = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let log = Arc::new(Mutex::new(String::new()));
        let stderr = BufReader::new(process.stderr.take().unwrap());
        let kept = log.clone();
        let logger = std::thread::spawn(move || {
            stderr.lines().map_while(Result::ok).for_each(|line| *kept.lock().unwrap() += &(line + "\n"));
        });
        let printed: Vec<_> =
            BufReader::new(process.stdout.take().unwrap()).lines().take(line_count).map(Result::unwrap).collect();
        let Some(url) = printed.first().and_then(|line| line.split(' ').next_back()) else {
            logger.join().unwrap();
            panic!("the server ended with {}:\n{}", process.wait().unwrap(), log.lock().unwrap());
        };
        let without_prefix = url.split('/').take(3).collect::<Vec<_>>().join("/");
        (Self { process, api: Api::new(&without_prefix), log }, printed.join("\n"))
    }

    /// Sends the signal and waits for the process to end.
    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        wait_for("the server to exit", || self.process.try_wait().unwrap())
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn peak_memory_bytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kibibytes = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
        kibibytes.parse::<u64>().unwrap() << 10
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        let log = self.log();
        if std::thread::panicking() {
            println!("--- the server's log\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
