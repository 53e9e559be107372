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

#![warn(missing_docs)]

#[allow(missing_docs, reason = "docs/api.md describes the answers")]
pub mod api;
pub mod crypto;
#[allow(missing_docs, reason = "only the `tracedock` command uses it")]
pub mod delivery;
mod error;
mod github_token;
mod http;
mod send;
mod session;

pub use error::Error;
pub use http::{Client, DEFAULT_URL};
pub use send::{Batch, Stream};
pub use session::{Diagnostic, NewSession, Session};
pub use tracedock_model::{Project, State};
