//! What the command's environment tells its Tracy programs.

use std::io;
use std::net::Ipv4Addr;

use tokio::net::TcpSocket;

use crate::cli::send::run::system;

/// With this as `TRACY_PORT`, the kernel picks a free port for each program.
///
/// Tracy takes 0 to mean its own search, which covers only 20 ports for the whole machine. It reads the variable into
/// 32 bits and listens on the lower 16 of them (`Profiler::Worker`), so this value gets a 0 through to `bind`.
pub const ANY_PORT: &str = "65536";

pub struct Settings {
    /// The one port that all programs are given, if they do not each get their own.
    pub fixed_port: Option<u16>,
    /// A socket that is bound and does not listen. Linux then gives the port to nobody else, but lets Tracy use it.
    _reservation: Option<TcpSocket>,
}

impl Settings {
    pub fn new(fixed_port: Option<u16>) -> io::Result<Self> {
        if fixed_port.is_some() || system::can_find_programs() {
            return Ok(Self { fixed_port, _reservation: None });
        }
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let fixed_port = Some(socket.local_addr()?.port());
        Ok(Self { fixed_port, _reservation: cfg!(target_os = "linux").then_some(socket) })
    }

    pub fn environment(&self) -> [(&'static str, String); 4] {
        let on = || "1".to_owned();
        [
            ("TRACY_PORT", self.fixed_port.map_or(ANY_PORT.to_owned(), |port| port.to_string())),
            ("TRACY_NO_EXIT", on()),
            ("TRACY_ONLY_LOCALHOST", on()),
            ("TRACY_ONLY_IPV4", on()),
        ]
    }
}
