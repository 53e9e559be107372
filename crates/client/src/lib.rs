//! Talks to a Tracedock server: uploads files, streams events and asks questions.
//!
//! ```no_run
//! use tracedock_client::{Batch, Client, NewSession};
//!
//! let client = Client::from_env()?;
//! let mut stream = client.stream(&NewSession::named("render").label("branch", "main"))?;
//! stream.send(Batch::new().span("main", "frame", 0, 16_000_000))?;
//! let session = stream.finish()?;
//! println!("{}", client.page_url(&session.id));
//! # Ok::<(), tracedock_client::Error>(())
//! ```
//!
//! Every call blocks, so use a thread of its own from async code or from a loop that must not wait. Calls that send
//! try again for 30 seconds while the server is unreachable or busy, and a retry never stores anything twice.

pub mod api;
pub mod crypto;
pub mod delivery;
mod error;
mod http;
mod request;
mod session;
mod stream;
mod upload;

pub use delivery::outbox::{Outbox, Report};
pub use delivery::relay::Relay;
pub use delivery::retry::{Backoff, retry};
pub use delivery::secrets::{KnownSecrets, Secrets};
pub use delivery::spool::Spool;
pub use error::Error;
pub use http::{Client, DEFAULT_URL};
pub use request::{Finish, Request};
pub use session::{Diagnostic, NewSession, Session, State};
pub use stream::{Batch, Stream};
pub use upload::{LocalFile, Upload};
