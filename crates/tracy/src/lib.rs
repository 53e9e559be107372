//! Live capture of Tracy clients, 0.10.0 to 0.15.0. The profiled program listens and we connect.
//!
//! `socket` dials and drives a capture. Beneath it `decoder` turns the client's bytes into batches and queries with no
//! I/O, and `protocol` describes those bytes. [`Decoder`] and [`Frames`] are public only for the fuzz targets.
//!
//! The wire format is that of `public/common/TracyProtocol.hpp` and `TracyQueue.hpp` in Tracy's repository.

mod decoder;
mod ending;
pub mod naming;
mod protocol;
mod socket;
#[cfg(test)]
mod tests;

pub use decoder::Decoder;
pub use ending::{Ending, Stop, StopReason};
pub use protocol::Protocol;
pub use protocol::framing::Frames;
pub use protocol::greeting::{Announcement, Welcome};
pub use socket::capture::{Connection, Outcome, Rules};
pub use socket::dial::{DialError, connect, connect_any, dial, is_closed, probe};
pub use socket::release::{hold_until_exit, release_unknown};
