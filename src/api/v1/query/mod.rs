//! The routes that answer questions about stored events.

pub mod across;
pub mod check;
pub mod events;
pub mod profile;
pub mod resources;
pub mod timeline;
