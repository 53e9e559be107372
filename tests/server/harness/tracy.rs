//! Real Tracy clients. They listen on loopback only and never broadcast.

use std::net::{Ipv4Addr, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{Api, path, wait_for};

/// One release of each protocol.
pub const RELEASES: [(&str, u32); 7] =
    [("0.10.0", 64), ("0.11.0", 66), ("0.11.1", 69), ("0.12.2", 74), ("0.13.1", 76), ("0.14.0", 82), ("0.15.0", 83)];

/// The build that hangs at exit under Tracy's own server. With 0.13 it also hangs after a second connection.
pub const FRAGILE: &[&str] =
    &["-DTRACY_ON_DEMAND", "-DTRACY_NO_CALLSTACK", "-DTRACY_NO_CODE_TRANSFER", "-DTRACY_NO_SAMPLING"];

/// Builds `tests/workloads/WORKLOAD.cpp`. Each new pair of release and flags takes seconds when the cache is cold.
pub fn build(release: &str, workload: &str, flags: &[&str]) -> PathBuf {
    let mut script = Command::new(path("scripts/tracy-client"));
    script.arg(release).arg(path(&format!("tests/workloads/{workload}.cpp"))).args(flags);
    let output = script.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "scripts/tracy-client failed");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// A free TCP port for a program to listen on, below the range that the kernel hands out.
pub struct Port {
    pub number: u16,
    /// Keeps other tests, in any process, from choosing the same number.
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        let claim = |number| {
            let claim = UdpSocket::bind(("127.0.0.1", number)).ok()?;
            // It must not listen: another test's new process may hold a copy of the socket for a moment longer.
            let probe = tokio::net::TcpSocket::new_v4().unwrap();
            probe.set_reuseaddr(true).unwrap();
            probe.bind((Ipv4Addr::LOCALHOST, number).into()).ok().map(|()| Self { number, _claim: claim })
        };
        let random = || 20_000 + (uuid::Uuid::new_v4().as_u128() % 10_000) as u16;
        std::iter::repeat_with(random).find_map(claim).unwrap()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }

    /// Starts a program that listens here and waits at exit until it has been captured.
    pub fn run(&self, binary: &Path, arguments: &[&str]) -> Program {
        let mut command = Command::new(binary);
        command.args(arguments).env("TRACY_PORT", self.number.to_string()).env("TRACY_NO_EXIT", "1");
        // A crash may leave a core file.
        Program(command.current_dir(std::env::temp_dir()).stdout(Stdio::null()).spawn().unwrap())
    }
}

/// It is killed when dropped.
pub struct Program(Child);

impl Program {
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_for("the program to exit", || self.0.try_wait().unwrap())
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

impl Api {
    #[track_caller]
    pub fn start_capture(&self, port: &Port) -> String {
        let request = json!({"address": port.address(), "wait_seconds": 90});
        Self::path_of(&self.send("POST", "tracy/captures", request.to_string()).expect(201))
    }

    /// Captures a whole run of a program that exits with status 0.
    #[track_caller]
    pub fn capture(&self, binary: &Path, arguments: &[&str]) -> String {
        let port = Port::reserve();
        let session = self.start_capture(&port);
        assert!(port.run(binary, arguments).wait().success());
        self.wait_until_ended(&session);
        session
    }
}
