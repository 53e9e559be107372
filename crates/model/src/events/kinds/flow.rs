//! Flows, which a timeline draws as arrows between spans.

use serde::{Deserialize, Serialize};

use crate::*;

/// One link from a cause to an effect. A cause with many effects is many links.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flow {
    pub name: String,
    pub from: FlowEnd,
    pub to: FlowEnd,
}

/// A moment on a track. It belongs to the span with `span_id`, or else to the innermost span there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlowEnd {
    pub track: TrackId,
    pub time_ns: i64,
    pub span_id: Option<u64>,
}

impl FlowEnd {
    pub fn at(track: TrackId, time_ns: i64) -> Self {
        Self { track, time_ns, span_id: None }
    }
}

impl Event for Flow {
    in_batch!(Flow, flows);
    const TABLE: Option<Table> = Some(Table { name: "flows", rank: 8 });
    accessors! { flow:
        time_ns -> Option<i64> = Some(flow.from.time_ns.min(flow.to.time_ns));
        length_ns -> Option<i64> = Some(flow.to.time_ns.saturating_sub(flow.from.time_ns).saturating_abs());
        heap_bytes -> usize = flow.name.len();
    }

    fn visit(&mut self, visitor: &mut impl Visitor) {
        for end in [&mut self.from, &mut self.to] {
            visitor.track_and_time(Some(&mut end.track), Some(&mut end.time_ns));
        }
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            text name;
            required from.track as "from_track" by Split;
            required from.time_ns as "from_time_ns" by Delta;
            optional from.span_id as "from_span_id" by Split;
            required to.track as "to_track" by Split;
            required to.time_ns as "to_time_ns" by Delta;
            optional to.span_id as "to_span_id" by Split;
        }
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        row.text("name", &self.name);
        for (end, [track, tid, time_ns, span_id]) in [
            (self.from, ["from_track", "from_tid", "from_ns", "from_span_id"]),
            (self.to, ["to_track", "to_tid", "to_ns", "to_span_id"]),
        ] {
            row.text(track, &catalog.track(end.track).name);
            row.integer(tid, catalog.track(end.track).tid);
            row.integer(time_ns, end.time_ns);
            row.hexadecimal(span_id, end.span_id);
        }
    }
}
