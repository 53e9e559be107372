//! Gets data to a server that may be slow or away. It serves the `tracedock` command, and is not a stable interface.
//!
//! A [`Delivery`] names the server and the spool. With one, a [`Push`] sends files or follows a growing one,
//! [`flush()`] sends what is in the spool, and an [`Outbox`] queues a run's sessions. Each decides for itself when to
//! retry, to spool or to give up, and returns what became of the data.

mod destination;
pub(crate) mod files;
mod flush;
mod follow;
mod outbox;
mod push;
mod relay;
mod relay_parts;
mod report;
pub(crate) mod request;
pub(crate) mod retry;
mod secrets;
mod sender;
mod spool;

use std::path::PathBuf;
use std::time::Duration;

pub use files::{LocalFile, Progress, Upload};
pub use flush::{Flushed, flush};
pub use follow::{EndConditions, GrowingFile};
pub use outbox::Outbox;
pub use push::{Gathered, Push, Pushed};
pub use relay::Relayed;
pub use relay_parts::{RelayParts, RelayPlan};
pub use report::{CutParts, Report};
pub use request::{Finish, StoredSession};
pub use secrets::{KnownSecrets, MaskedRecording, MaskingWriter, Secrets};

use crate::Client;

/// Where data goes, and where it waits while the server is away.
pub struct Delivery {
    pub client: Client,
    /// The id of the client's token, by which a flush with another token finds the project that this one sends to.
    pub token_id: Option<String>,
    pub spool_root: PathBuf,
    /// The most that the spool may hold, counting what earlier commands left.
    pub max_spool_bytes: u64,
    /// How long to keep trying a server that takes nothing, once all is captured.
    pub max_wait: Duration,
    /// Receives what the user should hear before the outcome is known, such as that the server is being tried again.
    pub notify: fn(String),
}

impl Delivery {
    fn create_spool(&self) -> std::io::Result<spool::Spool> {
        let project = self.client.project().cloned();
        let destination = destination::Destination { project, token_id: self.token_id.clone(), has_taken: false };
        spool::Spool::create(&self.spool_root, self.client.url(), destination)
    }

    fn free_spool_bytes(&self) -> u64 {
        self.max_spool_bytes.saturating_sub(spool::Spool::bytes_in(&self.spool_root))
    }
}
