//! What every way of sending needs to know.

use std::path::PathBuf;
use std::time::Duration;

use super::spool::Spool;
use crate::http::Client;

/// Where data goes, and where it waits while the server is away.
pub struct Delivery {
    pub client: Client,
    pub spool_root: PathBuf,
    /// The most that the spool may hold, counting what earlier commands left.
    pub max_spool_bytes: u64,
    /// How long to keep trying a server that takes nothing, once all is captured.
    pub max_wait: Duration,
    /// Receives what the user should hear before the outcome is known, such as that the server is being tried again.
    pub notify: fn(String),
}

impl Delivery {
    pub(super) fn free_spool_bytes(&self) -> u64 {
        self.max_spool_bytes.saturating_sub(Spool::bytes_in(&self.spool_root))
    }
}
