//! The timer of a Tracy program. All programs on a machine read the same one, so it relates their sessions.

use serde_json::{Value, json};

use crate::Metadata;

/// A program's times are `(ticks - zero_ticks) * ns_per_tick`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timer {
    pub zero_ticks: i64,
    /// Each program measures this for itself, so those of one machine differ slightly.
    pub ns_per_tick: f64,
}

impl Timer {
    /// Its key in a session's metadata.
    pub const KEY: &str = "timer";

    /// The ticks are text, since a reader that takes every number as a float would round them.
    pub fn to_json(self) -> Value {
        json!({"zero_ticks": self.zero_ticks.to_string(), "ns_per_tick": self.ns_per_tick})
    }

    /// `None` if the metadata has no timer, or something else under its key.
    pub fn from_metadata(metadata: &Metadata) -> Option<Self> {
        let timer = metadata.get(Self::KEY)?;
        let zero_ticks = timer["zero_ticks"].as_str()?.parse().ok()?;
        let ns_per_tick = timer["ns_per_tick"].as_f64().filter(|ns| ns.is_normal() && *ns > 0.0)?;
        Some(Self { zero_ticks, ns_per_tick })
    }
}
