//! The interface through which download writers and analyses read a session.

use std::io;

use tracedock_model::{Batch, Catalog, CounterId, Counts, Diagnostic, Event, Kind, Metadata, Span, TimeRange, TrackId};

use crate::Extents;

#[derive(Clone, Debug, Default)]
pub struct About {
    pub name: String,
    /// The wall-clock time of offset 0, in nanoseconds since 1970.
    pub started_at_unix_ns: i64,
    /// The counts of the whole session, even if the recording is a slice of it.
    pub counts: Counts,
    /// The time range of the whole session.
    pub range: TimeRange,
    /// The offset up to which open work is known to have lasted.
    pub end_ns: i64,
    /// Where a slice's range begins, and the first time after it, if the slice has events that reach beyond it. A sum
    /// of time counts only what lies between the two.
    pub clip: Option<(i64, i64)>,
    pub metadata: Metadata,
    /// Why the session is not complete.
    pub loss: Option<Diagnostic>,
    /// Set if this is several sessions on one time axis. It says how each was placed.
    pub axis: Option<serde_json::Value>,
}

/// Which of several sessions some events come from.
pub struct Origin {
    pub session_id: String,
    /// The parts of a recording share it.
    pub process_id: String,
}

/// A session, or a time slice of one, that can be read any number of times in bounded memory.
pub trait Recording {
    fn about(&self) -> &About;

    fn catalog(&self) -> &Catalog;

    /// Hands over the events of one kind, a batch at a time, unsorted but in the same order every time. Open spans are
    /// among them.
    fn scan(&self, kind: Kind, visit: &mut dyn FnMut(Batch) -> io::Result<()>) -> io::Result<()>;

    /// Like [`Self::scan`], with the origin of each batch if this is several sessions.
    fn scan_with_origins(
        &self,
        kind: Kind,
        visit: &mut dyn FnMut(Option<&Origin>, Batch) -> io::Result<()>,
    ) -> io::Result<()> {
        self.scan(kind, &mut |batch| visit(None, batch))
    }

    /// A track of the process that the counter belongs to, if this is several sessions.
    fn track_beside(&self, _counter: CounterId) -> Option<TrackId> {
        None
    }

    /// Hands over every span in [`Span::order`], open ones too. It costs a sort that may spill to disk.
    fn scan_spans_in_order(&self, visit: &mut dyn FnMut(Span) -> io::Result<()>) -> io::Result<()>;

    /// Hands over the spans on linked tracks that a slice's range leaves out. A parent there need not last as long as its
    /// children, so these may be the ancestors of spans in the range.
    fn scan_linked_outside(&self, _visit: &mut dyn FnMut(Span) -> io::Result<()>) -> io::Result<()> {
        Ok(())
    }

    /// The rules for how much of each span's time counts in stacks.
    fn extents(&self) -> io::Result<Extents> {
        Ok(Extents::default())
    }

    /// Reserves about this much working memory beside the events. The largest request is held until the reading ends.
    fn make_room(&self, _bytes: usize) -> io::Result<()> {
        Ok(())
    }
}

impl dyn Recording + '_ {
    /// [`Recording::scan`], one event at a time.
    pub fn each<E: Event>(&self, mut visit: impl FnMut(E) -> io::Result<()>) -> io::Result<()> {
        self.scan(E::KIND, &mut |mut batch| E::of_mut(&mut batch).drain(..).try_for_each(&mut visit))
    }
}
