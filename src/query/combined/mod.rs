//! Several sessions on one time axis: a timeline, statistics and downloads.
//!
//! `choice` finds the sessions, and `members` has `alignment` place them. Each answer then opens them one at a time, asks
//! the code for a single session, and moves what it gets onto the axis.

mod alignment;
mod choice;
mod continued;
mod download;
mod members;
mod stats;
mod timeline;
mod tracks;

pub use alignment::ManualOffset;
pub use choice::Choice;
pub use download::{CombinedDownload, CombinedDownloadParams};
pub use stats::stats;
pub use timeline::{CombinedTile, tile};
