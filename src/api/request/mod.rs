//! Reading the parts of a request: its parameters and its body.

mod body;
mod extract;
mod read_ahead;
mod time;

pub use body::UploadStream;
pub use extract::{Id, JsonBody, Path, Query, has_type};
pub use read_ahead::ReadAhead;
pub use time::{TimeOfDay, TimesOfDay};

pub use crate::ingest::sources::whole_body::read_batch;
