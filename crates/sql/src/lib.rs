//! SQL over sessions, with Apache DataFusion. The server implements [`Source`], and this crate makes tables of it.
//!
//! A statement passes through `statement` (is it a query, and of a sane size?), `engine` (planning and running it),
//! `scan` (which sessions and blocks can match?), `tables` (events as columns) and `output`.

mod engine;
mod error;
mod functions;
mod limits;
mod names;
mod output;
pub mod postgres;
mod scan;
mod source;
mod statement;
mod tables;
mod threads;

pub use datafusion::arrow;
pub use engine::{Answer, Request};
pub use error::{Error, ErrorKind, Position};
pub use output::{Encoder, FileEncoder, Format, written_bytes};
pub use source::{Memory, OpenSession, SessionPage, Source, SpanStats, WantedSessions};
pub use statement::MAX_STATEMENT_BYTES;
pub use threads::Threads;
