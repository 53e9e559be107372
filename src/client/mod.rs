//! Talks to a Tracedock server.

#![warn(missing_docs)]

mod error;
mod http;
mod session;

pub use error::Error;
pub use http::Client;
pub(crate) use http::DEFAULT_URL;
pub use session::{Diagnostic, Session, State};
