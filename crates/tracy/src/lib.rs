//! Live capture of Tracy clients, 0.10.0 to 0.15.0. The profiled program listens and we connect.
//!
//! The modules `dial`, `capture` and `release` are the only code that touches a socket. Beneath them `decoder` turns the
//! client's bytes into batches and queries, with a module for each kind of event.
//!
//! The wire format is that of `public/common/TracyProtocol.hpp` and `TracyQueue.hpp` in Tracy's repository.

mod capture;
mod decoder;
mod dial;
mod ending;
mod framing;
mod gpu;
mod greeting;
mod intervals;
mod locks;
mod memory;
mod messages;
mod names;
mod output;
mod plots;
mod protocol;
mod queries;
mod release;
mod runs;
mod stacks;
#[cfg(test)]
mod tests;
pub mod vocabulary;
mod waits;
mod zones;

pub use capture::{Connection, Outcome};
pub use dial::{DialError, connect, connect_any, dial, is_closed, probe};
pub use ending::{Ending, Stop, StopReason};
pub use greeting::Announcement;
pub use protocol::Protocol;
pub use release::{hold_until_exit, release_unknown};
