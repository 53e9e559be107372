//! The tables, and how each is filled from sessions.

pub mod events;
pub mod frames;
pub mod rows;
pub mod sessions;
pub mod span_stats;
pub mod spans;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use tracedock_model::Kind;

/// The first column of every table but `sessions`.
pub const SESSION_ID: &str = "session_id";
/// The zone of every time of day.
pub const UTC: &str = "+00:00";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Table {
    Sessions,
    SpanStats,
    Frames,
    Events(Kind),
}

impl Table {
    /// Every table with its name.
    pub fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let events = tracedock_model::Table::all().into_iter().map(|(kind, table)| (table.name, Self::Events(kind)));
        [("sessions", Self::Sessions), ("span_stats", Self::SpanStats), ("frames", Self::Frames)]
            .into_iter()
            .chain(events)
    }

    pub fn schema(self) -> SchemaRef {
        Arc::new(Schema::new(match self {
            Self::Sessions => sessions::fields(),
            Self::SpanStats => span_stats::fields(),
            Self::Frames => frames::fields(),
            Self::Events(Kind::Span) => spans::fields(),
            Self::Events(kind) => events::fields(kind),
        }))
    }

    /// The column that has the session's id.
    pub fn id_column(self) -> &'static str {
        if self == Self::Sessions { "id" } else { SESSION_ID }
    }

    /// A guess, from which the planner learns which side of a join to keep in memory. Counting would mean listing the
    /// sessions before a join has narrowed them.
    pub fn usual_rows(self) -> usize {
        match self {
            Self::Sessions => 1_000,
            Self::SpanStats | Self::Frames => 100_000,
            Self::Events(Kind::Span) => 1_000_000_000,
            Self::Events(_) => 10_000_000,
        }
    }
}
