//! What a kind of event says about itself. Batches, blocks and table downloads work from this description alone.

use crate::{Batch, Catalog, Columns, CounterId, Kind, MetricId, Row, SiteId, Span, Table, TrackId};

pub trait Event: Clone + Default + Send + Sync + 'static {
    const KIND: Kind;
    /// The name that its blocks are stored under.
    const NAME: &'static str;
    const ORDER: Order<Self> = Order::Time;
    /// The table that it downloads as, whose columns [`Self::table_row`] gives.
    const TABLE: Option<Table>;

    /// The batch's events of this kind.
    fn of(batch: &Batch) -> &Vec<Self>;
    fn of_mut(batch: &mut Batch) -> &mut Vec<Self>;

    /// Shows `visitor` every id, time and duration. An id that is left out would keep its source's numbering.
    fn visit(&mut self, visitor: &mut impl Visitor);

    /// Declares the columns of its blocks. Other engines read them by the names in docs/storage.md, so none ever changes.
    fn block_columns(columns: &mut impl Columns<Self>);

    /// Fills one of its rows in a table, with the same columns whatever the event is. People's queries use their
    /// names, so none ever changes. `index` is below [`Self::table_rows`], or 0.
    fn table_row<'a>(&'a self, _index: usize, _catalog: &'a Catalog, _row: &mut Row<'a>) {}

    fn table_rows(&self) -> usize {
        1
    }

    /// The bytes of the names that its table row lists in one cell, which may be far more than the event's own size.
    fn listed_name_bytes(&self, catalog: &Catalog) -> usize {
        catalog.stack_name_bytes(self.stack())
    }

    /// Whether it keeps a session from being `empty`.
    fn is_content(&self) -> bool {
        true
    }

    /// When it happened or began.
    fn time_ns(&self) -> Option<i64> {
        None
    }

    fn length_ns(&self) -> Option<i64> {
        None
    }

    /// Whether it began and was not seen to end.
    fn is_open(&self) -> bool {
        false
    }

    fn track_id(&self) -> Option<TrackId> {
        None
    }

    /// Its call stack, leaf first, or nothing.
    fn stack(&self) -> &[SiteId] {
        &[]
    }

    /// About how much memory it holds beyond its own size.
    fn heap_bytes(&self) -> usize {
        0
    }

    /// About how much memory these events take.
    fn weight(events: &[Self]) -> usize {
        size_of_val(events) + events.iter().map(Self::heap_bytes).sum::<usize>()
    }

    /// The same events, if they are spans. It lets generic code take the fast paths that only spans have.
    fn as_spans(_events: &mut [Self]) -> Option<&mut [Span]> {
        None
    }
}

/// The order of events within a block.
pub enum Order<E> {
    Time,
    /// By this number, which the block index and paging then use in place of the time.
    Index(fn(&E) -> i64),
    /// As they came. The block index and paging still use the time.
    Arrival,
}

/// Sees the ids, times and durations of an event, and may change them.
pub trait Visitor {
    fn track(&mut self, _id: &mut TrackId) {}
    fn site(&mut self, _id: &mut SiteId) {}
    fn counter(&mut self, _id: &mut CounterId) {}
    fn metric(&mut self, _id: &mut MetricId) {}
    fn time(&mut self, _time_ns: &mut i64) {}
    fn duration(&mut self, _duration_ns: &mut Option<i64>) {}

    #[inline]
    fn track_and_time(&mut self, track: Option<&mut TrackId>, time_ns: Option<&mut i64>) {
        track.into_iter().for_each(|track| self.track(track));
        time_ns.into_iter().for_each(|time_ns| self.time(time_ns));
    }

    fn stack(&mut self, stack: &mut [SiteId]) {
        stack.iter_mut().for_each(|site| self.site(site));
    }
}

/// Defines the items of [`Event`] that follow from the kind's line in the list of kinds.
macro_rules! in_batch {
    ($kind:ident, $field:ident) => {
        const KIND: Kind = Kind::$kind;
        const NAME: &'static str = stringify!($field);

        fn of(batch: &Batch) -> &Vec<$kind> {
            &batch.$field
        }

        fn of_mut(batch: &mut Batch) -> &mut Vec<$kind> {
            &mut batch.$field
        }
    };
}

/// Defines the accessors of [`Event`] as expressions over `$event`.
macro_rules! accessors {
    ($event:ident: $($name:ident -> $type:ty = $value:expr;)*) => {$(
        #[inline]
        fn $name(&self) -> $type {
            #[allow(unused_variables, reason = "the value may be a constant")]
            let $event = self;
            $value
        }
    )*};
}
