//! Reading the parts of a request: its parameters and its body.

mod body;
mod extract;
mod read_ahead;
mod time;

pub use body::{UploadStream, read_batch};
pub use extract::{Id, JsonBody, Path, Query, has_type};
pub use read_ahead::ReadAhead;
pub use time::{TimeOfDay, TimesOfDay};
