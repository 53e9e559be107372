//! The commands that send captures: `run`, `push` and `flush`.

mod flags;
pub mod flush;
pub mod push;
pub mod run;
mod summary;
