//! What `tracedock run` asks of the operating system: the command's processes, and their sockets.
//!
//! Only Linux can tell. Elsewhere [`can_find_programs`] is false, and the command gets one fixed port.

pub mod channel;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod linux;
pub mod processes;
mod tree;

use std::net::SocketAddr;

pub use linux::{OpenSocket, adopt_orphans, connect, listeners};
pub use tree::ProcessTree;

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

/// Whether processes and sockets can be listed. Even on Linux some sandboxes, such as gVisor, do not allow it.
pub fn can_find_programs() -> bool {
    processes::can_list_children() && listeners(Network::Ours).is_ok()
}
