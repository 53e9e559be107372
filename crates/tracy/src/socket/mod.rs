//! The only code that touches a socket. It drives the decoder, and every wait has a deadline.

pub mod capture;
pub mod dial;
pub mod release;
mod rotation;
