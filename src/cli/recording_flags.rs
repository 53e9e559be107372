//! The flags that cut a Tracy capture into parts, and say which parts to keep.

use std::time::Duration;

use clap::Args;

#[derive(Args)]
pub struct RecordingFlags {
    /// Begin a new session of a Tracy capture this often
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub rotate: Option<Duration>,

    /// Delete the parts of a Tracy capture that are older than this
    #[arg(long, value_parser = humantime::parse_duration, value_name = "TIME")]
    pub keep: Option<Duration>,

    /// Keep each part that meets this condition, such as 'max(Frame) > 50ms'
    #[arg(long, value_name = "CONDITION")]
    pub keep_if: Option<String>,
}
