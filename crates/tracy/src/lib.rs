//! Live capture of Tracy clients, 0.10.0 to 0.15.0. The profiled program listens and we connect.
//!
//! The modules `dial`, `capture` and `release` are the only code that touches a socket. Beneath them `decoder` turns the
//! client's bytes into batches and queries, with a module for each kind of event.
//!
//! The wire format is that of `public/common/TracyProtocol.hpp` and `TracyQueue.hpp` in Tracy's repository.

pub mod decoder;
mod ending;
pub mod protocol;
mod socket;
#[cfg(test)]
mod tests;

pub use ending::{Ending, Stop, StopReason};
pub use protocol::Protocol;
pub use protocol::greeting::Announcement;
pub use socket::capture::{Connection, Outcome};
pub use socket::dial::{DialError, connect, connect_any, dial, is_closed, probe};
pub use socket::release::{hold_until_exit, release_unknown};
