//! Several sessions on one time axis: a timeline, statistics and downloads.
//!
//! `members` chooses the sessions and has `alignment` place them. Each answer then opens them one at a time, asks the
//! code for a single session, and moves what it gets onto the axis.

mod alignment;
mod continued;
mod download;
mod members;
mod stats;
mod timeline;
mod tracks;

pub use alignment::ManualOffset;
pub use download::{CombinedDownload, CombinedDownloadParams};
pub use members::Choice;
pub use stats::stats;
pub use timeline::{CombinedTile, tile};
