//! The flags that cut a Tracy capture into parts, and say which of them to keep.

use std::time::Duration;

use clap::Args;
use tracedock_model::RecordingOptions;

use crate::session::keeping::check_options;

#[derive(Args)]
pub struct RecordingFlags {
    /// Go on in a new session this often, such as 60s [default: when one is full]
    #[arg(long, value_parser = parse_rotation, value_name = "TIME")]
    rotate: Option<Duration>,

    /// Delete the parts that are older than this as the capture goes on, such as 10m
    #[arg(long, value_parser = parse_window, value_name = "TIME")]
    keep: Option<Duration>,

    /// Keep each part that meets this, and the part before, such as 'max(Frame) > 50ms'; it may repeat
    #[arg(long, value_parser = parse_condition, value_name = "CONDITION")]
    keep_if: Vec<String>,
}

impl RecordingFlags {
    pub fn options(&self) -> RecordingOptions {
        RecordingOptions {
            rotate_seconds: self.rotate.as_ref().map(Duration::as_secs_f64),
            keep_seconds: self.keep.as_ref().map(Duration::as_secs_f64),
            keep_if: (!self.keep_if.is_empty()).then(|| self.keep_if.join("\n")),
        }
    }
}

fn check(options: RecordingOptions) -> Result<(), String> {
    check_options(&options).map_err(|error| error.detail)
}

fn parse_rotation(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    check(RecordingOptions { rotate_seconds: Some(time.as_secs_f64()), ..RecordingOptions::default() }).map(|()| time)
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    check(RecordingOptions { keep_seconds: Some(time.as_secs_f64()), ..RecordingOptions::default() }).map(|()| time)
}

fn parse_condition(text: &str) -> Result<String, String> {
    check(RecordingOptions { keep_if: Some(text.to_owned()), ..RecordingOptions::default() }).map(|()| text.to_owned())
}
