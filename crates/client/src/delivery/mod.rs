//! Gets data to a server that may be slow or away. It serves the `tracedock` command, and is not a stable interface.
//!
//! A [`Delivery`] names the server and the spool. With one, a [`Push`] sends files or follows a growing one,
//! [`flush()`] sends what is in the spool, and an [`Outbox`] queues a run's sessions. Each decides for itself when to
//! retry, to spool or to give up, and returns what became of the data.

pub(crate) mod files;
mod flush;
mod follow;
mod outbox;
mod push;
mod relay;
pub(crate) mod request;
pub(crate) mod retry;
mod secrets;
mod sender;
mod settings;
mod spool;

pub use files::{LocalFile, Progress, Upload};
pub use flush::{Flushed, flush};
pub use follow::{EndConditions, GrowingFile};
pub use outbox::{Outbox, Report};
pub use push::{Push, Pushed};
pub use relay::{Relay, Relayed};
pub use request::{Finish, StoredSession};
pub use secrets::{KnownSecrets, Secrets};
pub use settings::Delivery;
