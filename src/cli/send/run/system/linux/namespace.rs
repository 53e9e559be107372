//! Opens sockets in another process's network namespace.
//!
//! A socket stays in the namespace where it was made, whoever uses it. Without privileges the way in leads through the
//! process's user namespace, which only a process with one thread may enter. So a helper process makes the socket.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use clap::{Args, ValueEnum};
use netlink_packet_core::NLM_F_REQUEST;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};
use rustix::thread::move_into_link_name_space;

use crate::cli::send::run::system::channel::Channel;
use crate::cli::send::run::system::network::Network;

const HELPER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum SocketKind {
    Diagnostics,
    Tcp4,
    Tcp6,
}

impl SocketKind {
    pub fn open_in(self, network: Network) -> io::Result<OwnedFd> {
        let Network::Of(pid) = network else { return self.open() };
        let kind = self.to_possible_value().expect("no kind is skipped");
        let (channel, mut command) = Channel::to_helper("open-socket")?;
        channel.set_timeout(HELPER_TIMEOUT)?;
        let mut helper = command.args([&pid.to_string(), kind.get_name()]).spawn()?;
        drop(command);
        let answer = channel.receive::<Result<(), String>>();
        // The helper is only reaped. Its status adds nothing, and in the supervisor another thread may take it first.
        std::thread::spawn(move || helper.wait());
        let (outcome, mut files) = answer?;
        outcome.map_err(|cause| io::Error::other(format!("its network namespace cannot be entered: {cause}")))?;
        files.pop().ok_or_else(|| io::Error::other("too many files are open"))
    }

    fn open(self) -> io::Result<OwnedFd> {
        let (family, socket_type, protocol) = match self {
            Self::Diagnostics => (AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::SOCK_DIAG)),
            Self::Tcp4 => (AddressFamily::INET, SocketType::STREAM, None),
            Self::Tcp6 => (AddressFamily::INET6, SocketType::STREAM, None),
        };
        Ok(socket_with(family, socket_type, SocketFlags::CLOEXEC, protocol)?)
    }
}

/// The helper's command.
#[derive(Args)]
pub struct OpenSocket {
    pid: u32,
    kind: SocketKind,
}

impl OpenSocket {
    pub fn run(self) -> anyhow::Result<()> {
        let channel = Channel::to_parent()?;
        match self.open() {
            Ok(socket) => channel.send(&Ok::<(), String>(()), &[socket.as_fd()])?,
            Err(error) => channel.send(&Err::<(), String>(error.to_string()), &[])?,
        }
        Ok(())
    }

    fn open(&self) -> io::Result<OwnedFd> {
        let namespace = |kind: &str| File::open(format!("/proc/{}/ns/{kind}", self.pid));
        let network = namespace("net")?;
        if move_into_link_name_space(network.as_fd(), None).is_err() {
            move_into_link_name_space(namespace("user")?.as_fd(), None)?;
            move_into_link_name_space(network.as_fd(), None)?;
        }
        if self.kind != SocketKind::Diagnostics {
            raise_loopback()?;
        }
        self.kind.open()
    }
}

/// A new namespace has its loopback interface down. A program can listen there, but nothing can connect to it.
///
/// The request is rtnetlink(7)'s: an `nlmsghdr` and an `ifinfomsg`. If it is refused, connecting names the cause.
fn raise_loopback() -> io::Result<()> {
    const RTM_SETLINK: u16 = 19;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 1;
    let mut request = 32_u32.to_ne_bytes().to_vec();
    request.extend([RTM_SETLINK, NLM_F_REQUEST].map(u16::to_ne_bytes).concat());
    // The sequence number, the port, the family and device type, the interface, its new flags, and which of them count.
    request.extend([0, 0, 0, LOOPBACK_INDEX, IFF_UP, IFF_UP].map(u32::to_ne_bytes).concat());
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    rustix::io::write(socket, &request)?;
    Ok(())
}
