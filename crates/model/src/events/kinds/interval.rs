//! Frames, lock waits, lock holds and sections.

use serde::{Deserialize, Serialize};
use strum::VariantArray;
use utoipa::ToSchema;

use crate::*;

/// A stretch of time that is not work, and so stays out of span statistics.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interval {
    pub kind: IntervalKind,
    /// Names the frame set, the lock or the section.
    pub site: SiteId,
    /// The thread that waited for or held a lock.
    pub track: Option<TrackId>,
    pub start_ns: i64,
    /// `None` if it was not seen to end.
    pub duration_ns: Option<i64>,
    pub attributes: Attributes,
}

// The order of the variants gives their numbers on the wire and on disk.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, VariantArray,
)]
#[serde(rename_all = "snake_case")]
pub enum IntervalKind {
    #[default]
    Frame,
    LockWait,
    LockHold,
    Section,
}

impl Event for Interval {
    in_batch!(Interval, intervals);
    const TABLE: Option<Table> = Some(Table { name: "intervals", rank: 7 });
    accessors! { interval:
        time_ns -> Option<i64> = Some(interval.start_ns);
        length_ns -> Option<i64> = interval.duration_ns;
        is_open -> bool = interval.duration_ns.is_none();
        track_id -> Option<TrackId> = interval.track;
        heap_bytes -> usize = interval.attributes.as_json().len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(self.track.as_mut(), Some(&mut self.start_ns));
        visitor.site(&mut self.site);
        visitor.duration(&mut self.duration_ns);
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        let kind = |number: u32| IntervalKind::VARIANTS.get(number as usize).copied().unwrap_or_default();
        columns.value("kind", Encoding::Split, |row| Some(row.kind as u32), |row, number| row.kind = kind(number));
        columns! { columns:
            required site by Split;
            optional track by Split;
            required start_ns by Delta;
            optional duration_ns by Split;
            json attributes;
        }
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.variant("kind", self.kind);
        row.text("name", &catalog.site(self.site).name);
        row.integer("start_ns", self.start_ns);
        row.integer("duration_ns", self.duration_ns);
        row.track(catalog, self.track);
        row.text("attributes", self.attributes.as_json());
    }
}
