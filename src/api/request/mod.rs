//! Reading the parts of a request: its parameters and its body.

pub mod body;
pub mod extract;
pub mod read_ahead;
pub mod time;
