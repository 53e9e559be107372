//! The ways in which events arrive.

mod allow_list;
mod leased_targets;
pub mod push;
pub mod scrape;
pub mod stream;
pub mod tracy;
pub mod upload;
pub mod whole_body;
