//! Finds the Tracy programs of a run, and connects to each.
//!
//! They are told to wait at exit until they have been captured, which is what keeps a short program whole. So each must
//! be found and dialled, or it would wait for ever. The supervisor takes that duty over when the run ends.

mod client;
mod finder;
mod settings;
mod short_lived;

pub use client::THREAD_NAME;
pub use finder::{Finder, Search, existing_sockets};
pub use settings::Settings;
