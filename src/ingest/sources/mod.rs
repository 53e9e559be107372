//! The ways in which events arrive.

pub mod push;
pub mod stream;
pub mod tracy;
pub mod upload;
