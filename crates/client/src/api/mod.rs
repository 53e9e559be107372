//! The answers of the REST API. The server writes these types and the commands read them.
//!
//! Their doc comments go into the OpenAPI document. Reading one ignores the fields that a newer server has added.

mod access;
mod axis;
mod compare;
mod flamegraph;
mod gate;
mod intervals;
mod messages;
mod page;
mod profile;
mod project;
mod session;
mod sql;
mod stats;
mod subject;
mod trend;

pub use access::{CodeExchange, Login, TokenDestination};
pub use axis::*;
pub use compare::*;
pub use flamegraph::*;
pub use gate::*;
pub use intervals::*;
pub use messages::*;
pub use page::*;
pub use profile::*;
pub use project::*;
pub use session::*;
pub use sql::*;
pub use stats::*;
pub use subject::*;
pub use trend::*;
