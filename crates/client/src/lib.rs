//! Talks to a Tracedock server: uploads files, streams events and asks questions.
//!
//! ```no_run
//! use tracedock::client::{Batch, Client, NewSession};
//!
//! let client = Client::from_env()?;
//! let mut stream = client.stream(&NewSession::named("render").label("branch", "main"))?;
//! stream.send(Batch::new().span("main", "frame", 0, 16_000_000))?;
//! let session = stream.finish()?;
//! println!("{}", client.page_url(&session.id));
//! # Ok::<(), tracedock::client::Error>(())
//! ```
//!
//! Every call blocks, so use a thread of its own from async code or from a loop that must not wait. Calls that send
//! try again for 30 seconds while the server is unreachable or busy, and a retry never stores anything twice.

#![warn(missing_docs)]

mod courier;
mod error;
mod http;
mod outbox;
mod relay;
mod request;
mod retry;
mod secrets;
mod session;
mod spool;
mod stream;
mod upload;

pub use error::Error;
pub use http::Client;
pub(crate) use http::DEFAULT_URL;
pub(crate) use outbox::{Outbox, Report};
pub(crate) use relay::Relay;
pub(crate) use request::{Finish, Request};
pub(crate) use retry::{Backoff, retry};
pub(crate) use secrets::{KnownSecrets, Secrets};
pub use session::{Diagnostic, NewSession, Session, State};
pub(crate) use spool::Spool;
pub use stream::{Batch, Stream};
pub(crate) use upload::{LocalFile, Upload};
