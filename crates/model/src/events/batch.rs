//! The unit that every source hands to ingest.

use std::collections::BTreeMap;

use crate::*;

/// Facts about a run that are not events: the program, the host, a device.
pub type Metadata = BTreeMap<String, serde_json::Value>;

macro_rules! define_batch {
    ($($field:ident: $kind:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($kind,)*
        }

        /// Some definitions and events, in any order. Times are offsets from the session's start.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Batch {
            /// The ids mean nothing outside this batch, and equal definitions in different batches are the same thing.
            /// Otherwise the ids hold for the whole source.
            pub self_contained: bool,
            pub tracks: Vec<(TrackId, Track)>,
            pub sites: Vec<(SiteId, Site)>,
            pub counters: Vec<(CounterId, Counter)>,
            pub metrics: Vec<(MetricId, Metric)>,

            $(pub $field: Vec<crate::$kind>,)*

            /// The spans that are running now. It replaces the source's earlier snapshot; `None` leaves that as it is.
            pub open_spans: Option<Vec<Span>>,
            /// The frames, lock waits, lock holds and sections that are under way. They count only beside `open_spans`.
            pub open_intervals: Vec<Interval>,
            /// The memory that was live when the session began. Unless it is empty, it replaces what was said before.
            pub earlier_blocks: Vec<EarlierBlocks>,
            pub diagnostics: Diagnostics,
            /// Replaces earlier values of the same keys.
            pub metadata: Metadata,
            /// The metadata is what the source set out to record (a list of devices), so the session is not `empty`.
            pub metadata_is_content: bool,
            /// The wall-clock time of offset 0, in nanoseconds since 1970.
            pub started_at_unix_ns: Option<i64>,
            /// How long the run lasted, where the source knows more than its events show.
            pub duration_ns: Option<i64>,
        }
    };
}
with_kinds!(define_batch);

/// Runs a block once for each type of event, with `$E` naming the type.
#[macro_export]
macro_rules! for_each_kind {
    ($E:ident => $body:expr) => {
        $crate::with_kinds!($crate::for_each_kind, @each $E, $body,)
    };
    (@each $E:ident, $body:expr, $($field:ident: $kind:ident,)*) => {{
        $({
            type $E = $crate::$kind;
            $body;
        })*
    }};
}

impl Batch {
    /// How many events it holds.
    pub fn len(&self) -> usize {
        let mut events = 0;
        for_each_kind!(E => events += E::of(self).len());
        events
    }

    /// About how much memory its events take.
    pub fn weight(&self) -> usize {
        let mut bytes = 0;
        for_each_kind!(E => bytes += E::weight(E::of(self)));
        bytes
    }

    /// The size of all the names in the batch's definitions.
    pub fn name_bytes(&self) -> usize {
        fn sum<Id>(definitions: &[(Id, impl Definition)]) -> usize {
            definitions.iter().map(|(_, definition)| definition.name_bytes()).sum()
        }
        sum(&self.tracks) + sum(&self.sites) + sum(&self.counters) + sum(&self.metrics)
    }

    /// The number of frames in its deepest stack.
    pub(crate) fn deepest_stack(&self) -> usize {
        let mut deepest = self.open_spans.iter().flatten().map(|span| span.stack().len()).max();
        deepest = deepest.max(self.earlier_blocks.iter().map(|blocks| blocks.stack.len()).max());
        for_each_kind!(E => deepest = deepest.max(E::of(self).iter().map(|event| event.stack().len()).max()));
        deepest.unwrap_or(0)
    }

    /// Whether the batch has no events, definitions, diagnostics or other facts.
    pub fn is_empty(&self) -> bool {
        self.len() == 0 && *self == Self { self_contained: self.self_contained, ..Self::default() }
    }

    /// Empties the batch, but keeps the capacity of `spans`.
    pub fn clear(&mut self) {
        self.spans.clear();
        *self = Self { spans: std::mem::take(&mut self.spans), ..Self::default() };
    }

    /// Shows every id and time in the events to `visitor`, which may change them.
    pub fn visit_events(&mut self, visitor: &mut impl Visitor) {
        for_each_kind!(E => E::of_mut(self).iter_mut().for_each(|event| event.visit(visitor)));
        self.open_spans.iter_mut().flatten().for_each(|span| span.visit(visitor));
        self.open_intervals.iter_mut().for_each(|interval| interval.visit(visitor));
        for blocks in &mut self.earlier_blocks {
            visitor.counter(&mut blocks.pool);
            visitor.stack(&mut blocks.stack);
        }
    }

    /// From the first event's start to the last one's end. Running work counts from offset 0 at the earliest, or each
    /// part of a recording would reach back to the program's start.
    pub fn time_range(&self) -> TimeRange {
        let mut range = TimeRange::default();
        for_each_kind!(E => E::of(self).iter().for_each(|event| range.cover_event(event)));
        let spans = self.open_spans.iter().flatten().filter_map(|span| span.start_ns);
        for start_ns in spans.chain(self.open_intervals.iter().map(|interval| interval.start_ns)) {
            range.cover(start_ns.max(0), start_ns.max(0));
        }
        range
    }

    /// Whether the batch keeps its session from being `empty`.
    pub fn has_content(&self) -> bool {
        let mut has_content = self.metadata_is_content || self.has_open_work();
        for_each_kind!(E => has_content |= E::of(self).iter().any(E::is_content));
        has_content
    }

    /// Whether the batch reports any open span or interval.
    pub fn has_open_work(&self) -> bool {
        self.open_spans.as_ref().is_some_and(|open| !open.is_empty()) || !self.open_intervals.is_empty()
    }
}
