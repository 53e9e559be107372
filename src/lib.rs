//! Tracedock, a profiling capture server. `docs/architecture.md` describes how the modules fit together.

mod access;
mod api;
pub mod cli;
mod error;
mod flight_recorder;
mod ingest;
mod metrics;
mod query;
mod server;
mod session;
mod store;

/// Sends to a server from a Rust program. [`tracedock_client`] has an example, and needs none of the server's dependencies.
pub mod client {
    pub use tracedock_client::{Batch, Client, Diagnostic, Error, NewSession, Session, State, Stream};
}
