//! What `tracedock run` asks of the operating system: the command's processes, and their sockets and files.
//!
//! Only Linux can tell. Elsewhere [`can_find_programs`] is false, and the command gets one fixed port.

pub mod channel;
pub mod files;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod linux;
mod network;
pub mod processes;
mod tree;

pub use linux::{OpenSocket, adopt_orphans, connect, listeners};
pub use network::{Listener, Network};
pub use tree::ProcessTree;

/// Whether processes and sockets can be listed. Even on Linux some sandboxes, such as gVisor, do not allow it.
pub fn can_find_programs() -> bool {
    processes::can_list_children() && listeners(Network::Ours).is_ok()
}
