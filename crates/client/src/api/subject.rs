//! The kinds of thing that a trend, a budget or the gate measures.

use serde::{Deserialize, Serialize};
use tracedock_model::{IntervalKind, Stat};
use utoipa::ToSchema;

/// What a name is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Span,
    Function,
    Counter,
    /// A frame set.
    Frame,
    /// The waits for a lock.
    Lock,
    /// A memory pool, under the name of its counter.
    Pool,
    /// The session itself, whose one name is `duration`.
    Session,
}

impl Subject {
    /// In order of preference, for a name that several have.
    pub const ALL: [Self; 7] =
        [Self::Span, Self::Function, Self::Counter, Self::Frame, Self::Lock, Self::Pool, Self::Session];

    pub fn has(self, stat: Stat) -> bool {
        match self {
            Self::Span => !matches!(stat, Stat::Peak | Stat::Leak),
            Self::Function => matches!(stat, Stat::Own | Stat::Total),
            Self::Counter => !matches!(stat, Stat::Own | Stat::Percentile(_) | Stat::Leak),
            Self::Frame | Self::Lock | Self::Session => !matches!(stat, Stat::Own | Stat::Peak | Stat::Leak),
            Self::Pool => matches!(stat, Stat::Peak | Stat::Leak),
        }
    }

    pub fn default_stat(self) -> Stat {
        match self {
            Self::Span | Self::Frame => Stat::MEDIAN,
            Self::Function | Self::Lock | Self::Session => Stat::Total,
            Self::Counter => Stat::Mean,
            Self::Pool => Stat::Peak,
        }
    }

    /// The message that refuses a statistic which this subject lacks.
    pub fn describe_stats(self) -> String {
        const OF_TIMES: &str = "count, total, mean, min, max or a percentile";
        let (owner, stats) = match self {
            Self::Span => ("a span's", "count, total, self, mean, min, max or a percentile"),
            Self::Function => ("a sampled function's", "self or total"),
            Self::Counter => ("a counter's", "count, total, mean, min, max or peak"),
            Self::Frame => ("a frame set's", OF_TIMES),
            Self::Lock => ("a lock's", OF_TIMES),
            Self::Pool => ("a memory pool's", "peak or leak"),
            Self::Session => ("the session's", OF_TIMES),
        };
        format!("the name is {owner}, so stat must be {stats}")
    }

    pub fn interval_kind(self) -> Option<IntervalKind> {
        match self {
            Self::Frame => Some(IntervalKind::Frame),
            Self::Lock => Some(IntervalKind::LockWait),
            _ => None,
        }
    }
}
