//! Gets data to a server that may be slow or away: retries, the spool on disk, and what is masked first.

pub mod outbox;
mod refusals;
pub mod relay;
pub mod retry;
pub mod secrets;
pub mod spool;
