//! The columns of each kind of block. docs/storage.md lists them for other engines, so a name never changes.

use parquet::data_type::Int32Type;
use tracedock_model::{
    Allocation, Attributes, CounterId, Dispatch, Event, Flow, Interval, IntervalKind, Level, Message, MetricId, Point,
    Sample, SiteId, Source, Span, Step, TrackId,
};

use crate::columns::{Columns, Value};
use crate::file::{Column, DELTA, PLAIN, SPLIT};
use crate::{BlockInfo, NO_POSITION};

/// An event that blocks can hold.
pub trait Stored: Event + Sync {
    /// The `kind` of its blocks.
    const NAME: &'static str;
    const POSITION_IS_TIME: bool = true;

    fn layout(columns: &mut impl Columns<Self>);

    /// What the index and pages order it by: its time, unless it says otherwise.
    #[inline]
    fn position(&self) -> i64 {
        self.time_ns().unwrap_or(NO_POSITION)
    }

    #[inline]
    fn end_ns(&self) -> i64 {
        self.time_ns().map_or(i64::MIN, |time_ns| time_ns.saturating_add(self.length_ns().unwrap_or(0)))
    }

    /// Puts events into the order that they have in a block.
    fn sort(events: &mut [Self]) {
        events.sort_by_key(Self::position);
    }

    /// Puts a block's events into the order and form in which they are written.
    fn pack(events: &mut [Self]) {
        Self::sort(events);
    }

    /// The columns and bounds of a block, where there is a shorter way to them than packing and the layout.
    fn gather_quickly(_seq: i64, _events: &[Self]) -> Option<(Vec<Column>, BlockInfo)> {
        None
    }

    /// Undoes what [`Self::pack`] did to their form.
    fn unpack(_events: &mut [Self]) {}
}

macro_rules! ids {
    ($($id:ident),*) => {$(
        impl Value for $id {
            type Column = Int32Type;

            #[inline]
            fn store(self) -> i32 {
                self.0.store()
            }

            #[inline]
            fn load(stored: i32) -> Self {
                Self(u32::load(stored))
            }
        }
    )*};
}
ids!(TrackId, SiteId, CounterId, MetricId);

/// Declares columns that are plain fields of the event, each named as its field unless a name is given.
macro_rules! columns {
    ($columns:ident: $($shape:ident $($field:ident).+ $(as $name:literal)? $(by $encoding:ident)?;)*) => {$(
        columns!(@$shape $columns, [$($name,)? stringify!($($field).+)][0], $($field).+ $(, $encoding)?);
    )*};
    (@always $columns:ident, $name:expr, $($field:ident).+, $encoding:ident) => {
        $columns.value($name, $encoding, |row| Some(row.$($field).+), |row, value| row.$($field).+ = value)
    };
    (@maybe $columns:ident, $name:expr, $($field:ident).+, $encoding:ident) => {
        $columns.value($name, $encoding, |row| row.$($field).+, |row, value| row.$($field).+ = Some(value))
    };
    (@flag $columns:ident, $name:expr, $field:ident) => {
        if $columns.wants(|row| row.$field) {
            $columns.value($name, PLAIN, |row| Some(row.$field), |row, value| row.$field = value)
        }
    };
    (@text $columns:ident, $name:expr, $field:ident) => {
        $columns.text($name, |row| Some(&row.$field), |row, text| row.$field = text)
    };
    (@json $columns:ident, $name:expr, $field:ident) => {
        $columns.text($name, |row| json(&row.$field), |row, text| row.$field = Attributes::from_stored(text))
    };
    (@list $columns:ident, $name:expr, $field:ident) => {
        $columns.list($name, |row, add| row.$field.iter().copied().for_each(add), |row, _, value| row.$field.push(value))
    };
}

fn json(attributes: &Attributes) -> Option<&str> {
    Some(attributes.as_json()).filter(|json| !json.is_empty())
}

/// A list of pairs, as two lists.
fn pairs<E, K: Value + Copy, V: Value + Copy + Default>(
    columns: &mut impl Columns<E>,
    [keys, values]: [&str; 2],
    get: fn(&E) -> &[(K, V)],
    get_mut: fn(&mut E) -> &mut Vec<(K, V)>,
) {
    let add_key = |row: &mut E, _, key| get_mut(row).push((key, V::default()));
    columns.list(keys, |row, add| get(row).iter().for_each(|pair| add(pair.0)), add_key);
    let add_value =
        |row: &mut E, index: usize, value| get_mut(row).get_mut(index).into_iter().for_each(|pair| pair.1 = value);
    columns.list(values, |row, add| get(row).iter().for_each(|pair| add(pair.1)), add_value);
}

impl Stored for Span {
    const NAME: &'static str = "spans";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            always track by DELTA;
            maybe start_ns by DELTA;
            maybe duration_ns by SPLIT;
            always site by SPLIT;
            maybe depth by SPLIT;
            maybe self_ns as "self_correction_ns" by DELTA;
        }
        if !columns.wants(|span| span.open || span.detail.is_some()) {
            return;
        }
        columns! { columns: flag open; }
        columns.text(
            "name",
            |span| span.detail.as_ref()?.name.as_deref(),
            |span, name| span.detail_mut().name = Some(name),
        );
        columns.text(
            "attributes",
            |span| json(&span.detail.as_ref()?.attributes),
            |span, text| span.detail_mut().attributes = Attributes::from_stored(text),
        );
        columns.list(
            "stack",
            |span, add| span.detail.iter().flat_map(|detail| &detail.stack).copied().for_each(add),
            |span, _, site| span.detail_mut().stack.push(site),
        );
        columns.value("id", PLAIN, |span| span.detail.as_ref()?.id, |span, id| span.detail_mut().id = Some(id));
        let parent_id = |span: &Span| span.detail.as_ref()?.parent_id;
        columns.value("parent_id", PLAIN, parent_id, |span, id| span.detail_mut().parent_id = Some(id));
    }

    #[inline]
    fn end_ns(&self) -> i64 {
        match self.start_ns {
            None => i64::MIN,
            Some(_) if self.open => i64::MAX,
            Some(start_ns) => start_ns.saturating_add(self.duration_ns.unwrap_or(0)),
        }
    }

    fn sort(spans: &mut [Self]) {
        // The sort allocates before it looks, and fast sources hand their spans over in order.
        if !spans.is_sorted_by_key(Self::order) {
            crate::spans::sort(spans);
        }
    }

    fn pack(spans: &mut [Self]) {
        Self::sort(spans);
        crate::spans::add_predicted_self(spans, -1);
    }

    fn gather_quickly(seq: i64, spans: &[Self]) -> Option<(Vec<Column>, BlockInfo)> {
        crate::plain::gather(seq, spans, |span| Some((span.track, span.as_plain()?)))
    }

    fn unpack(spans: &mut [Self]) {
        crate::spans::add_predicted_self(spans, 1);
    }
}

impl Stored for Interval {
    const NAME: &'static str = "intervals";

    fn layout(columns: &mut impl Columns<Self>) {
        let set_kind =
            |row: &mut Self, kind: u32| row.kind = IntervalKind::ALL.get(kind as usize).copied().unwrap_or_default();
        columns.value("kind", SPLIT, |row| Some(row.kind as u32), set_kind);
        columns! { columns:
            always site by SPLIT;
            maybe track by SPLIT;
            always start_ns by DELTA;
            maybe duration_ns by SPLIT;
            json attributes;
        }
    }
}

impl Stored for Message {
    const NAME: &'static str = "messages";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            maybe time_ns by DELTA;
            maybe track by SPLIT;
            text text;
            flag is_output;
            json attributes;
            list stack;
        }
        let set_level = |row: &mut Self, level: u32| row.level = Level::ALL.get(level as usize).copied();
        columns.value("level", SPLIT, |row| row.level.map(|level| level as u32), set_level);
    }

    /// They stay in the order that they arrived in, which is what lets a live tail resume.
    fn sort(_: &mut [Self]) {}
}

impl Stored for Point {
    const NAME: &'static str = "points";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            always counter by SPLIT;
            maybe time_ns by DELTA;
            always value by SPLIT;
            flag builtin;
        }
    }
}

impl Stored for Sample {
    const NAME: &'static str = "samples";

    fn layout(columns: &mut impl Columns<Self>) {
        // A Parquet file needs a column to have rows, and every other one here may be absent.
        columns.value(
            "frames",
            SPLIT,
            |row| Some(row.stack.len() as u32),
            |row, frames| row.stack.reserve_exact(frames as usize),
        );
        columns! { columns:
            maybe time_ns by DELTA;
            maybe track by SPLIT;
            list stack;
            json labels;
        }
        pairs(columns, ["metrics", "values"], |row| &row.values, |row| &mut row.values);
    }
}

impl Stored for Flow {
    const NAME: &'static str = "flows";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            text name;
            always from.track as "from_track" by SPLIT;
            always from.time_ns as "from_time_ns" by DELTA;
            maybe from.span_id as "from_span_id" by SPLIT;
            always to.track as "to_track" by SPLIT;
            always to.time_ns as "to_time_ns" by DELTA;
            maybe to.span_id as "to_span_id" by SPLIT;
        }
    }
}

impl Stored for Step {
    const NAME: &'static str = "steps";
    const POSITION_IS_TIME: bool = false;

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            always index by DELTA;
            maybe time_ns by DELTA;
            always track by DELTA;
            always site by SPLIT;
            always depth by SPLIT;
            json variables;
        }
    }

    fn position(&self) -> i64 {
        self.index
    }
}

impl Stored for Dispatch {
    const NAME: &'static str = "dispatches";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            always site by SPLIT;
            maybe track by SPLIT;
            maybe start_ns by DELTA;
            maybe duration_ns by SPLIT;
            list grid;
            list workgroup;
            json attributes;
        }
        pairs(columns, ["counters", "values"], |row| &row.counters, |row| &mut row.counters);
    }
}

impl Stored for Allocation {
    const NAME: &'static str = "allocations";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            always pool by SPLIT;
            always time_ns by DELTA;
            maybe track by SPLIT;
            always address by SPLIT;
            always bytes by SPLIT;
            flag is_free;
            list stack;
        }
    }
}

impl Stored for Source {
    const NAME: &'static str = "sources";

    fn layout(columns: &mut impl Columns<Self>) {
        columns! { columns:
            text file;
            text text;
        }
    }
}
