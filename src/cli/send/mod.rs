//! The commands that send captures: `run`, `push` and `flush`.

mod convert;
mod flags;
pub mod flush;
pub mod push;
mod revision;
pub mod run;
mod run_id;
mod secrets;
mod summary;

pub use flags::parse_label;
