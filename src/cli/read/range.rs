//! The flags that narrow a command to a range of time within a session.

use clap::Args;
use serde::Serialize;

#[derive(Args, Serialize)]
pub struct Range {
    /// Where the range of time begins, as an offset from the session's start
    #[arg(long, env = "TRACEDOCK_FROM_NS", allow_negative_numbers = true, value_name = "NS")]
    from_ns: Option<String>,

    /// Where it ends, which is not part of it
    #[arg(long, env = "TRACEDOCK_TO_NS", allow_negative_numbers = true, value_name = "NS")]
    to_ns: Option<String>,
}

/// A range with its rule, for the commands that take events whole and do not clip them.
#[derive(Args, Serialize)]
pub struct ListRange {
    #[command(flatten)]
    #[serde(flatten)]
    times: Range,

    /// Take all that overlaps the range, or only what starts in it [default: overlaps]
    #[arg(long, env = "TRACEDOCK_RANGE", value_parser = ["overlaps", "starts"], value_name = "RULE")]
    range: Option<String>,
}
