//! What `tracedock run` asks of the operating system: the command's processes, and their sockets.
//!
//! Only Linux can tell. Elsewhere [`can_find_programs`] is false, and the command gets one fixed port.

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
    /// The one that this process or thread is in.
    Of(u32),
}

/// A TCP socket that listens.
#[derive(Clone, Debug)]
pub struct Listener {
    pub address: SocketAddr,
    /// It names the socket in `/proc/PID/fd`, and no other namespace has the same.
    pub inode: u32,
    pub backlog: u32,
    pub uid: u32,
}

/// Some sandboxes, such as gVisor, are Linux without these parts.
pub fn can_find_programs() -> bool {
    processes::can_list_children() && listeners(Network::Ours).is_ok()
}
