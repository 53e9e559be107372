//! Network namespaces, and the sockets that listen in them.

use std::net::SocketAddr;

/// A network namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    Ours,
    /// That of the process or thread with this number.
    Of(u32),
}

/// A TCP socket that listens.
#[derive(Clone, Debug)]
pub struct Listener {
    pub address: SocketAddr,
    /// It names the socket in `/proc/PID/fd`, and is unique across namespaces.
    pub inode: u32,
    pub backlog: u32,
    pub uid: u32,
}
