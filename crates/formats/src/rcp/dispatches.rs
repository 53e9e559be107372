//! Merges the rows that several files of a run have for one dispatch.
//!
//! The files share no id, so the nth launch of a kernel on a thread in one is the nth in the others.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use tracedock_model::{Dispatch, Event, SiteId};

use crate::Recorder;

/// How many threads are searched for a launch whose own thread has no row.
const MAX_THREADS_SEARCHED: usize = 64;

/// The kinds of file, in the order in which they are read. Each adds to the dispatches of the kinds before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    #[default]
    Occupancy,
    Counters,
    Trace,
}

type ByThread = BTreeMap<Option<i64>, VecDeque<Held>>;

/// A dispatch that a later file may add to.
struct Held {
    dispatch: Dispatch,
    /// Its file's name without the extension.
    stem: Rc<str>,
}

#[derive(Default)]
pub struct Dispatches {
    /// The kind of file that is read last, whose dispatches are recorded at once. `None` if there is only one file.
    last_kind: Option<FileKind>,
    kind: FileKind,
    stem: Rc<str>,
    from_earlier_kinds: BTreeMap<SiteId, ByThread>,
    from_this_kind: Vec<(Option<i64>, Held)>,
    last_span_id: u64,
}

impl Dispatches {
    pub fn new(last_kind: Option<FileKind>) -> Self {
        Self { last_kind, ..Self::default() }
    }

    pub fn begin_file(&mut self, kind: FileKind, name: Option<&str>) {
        if std::mem::replace(&mut self.kind, kind) != kind {
            for (thread, held) in self.from_this_kind.drain(..) {
                let threads = self.from_earlier_kinds.entry(held.dispatch.site).or_default();
                threads.entry(thread).or_default().push_back(held);
            }
        }
        let name = name.unwrap_or_default();
        self.stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem).into();
    }

    /// An id for a span at either end of a launch, unique among the run's files.
    pub fn next_span_id(&mut self) -> u64 {
        self.last_span_id += 1;
        self.last_span_id
    }

    pub fn add(&mut self, thread: Option<i64>, mut dispatch: Dispatch, recorder: &Recorder) {
        if let Some(earlier) = self.take_earlier(dispatch.site, thread) {
            recorder.release(bytes_of(&earlier));
            dispatch.counters.extend(earlier.counters);
            dispatch.duration_ns = dispatch.duration_ns.or(earlier.duration_ns);
            let mut attributes = earlier.attributes;
            attributes.extend(&dispatch.attributes);
            dispatch.attributes = attributes;
            if dispatch.workgroup.is_empty() {
                dispatch.workgroup = earlier.workgroup;
            }
        }
        if self.last_kind.is_none_or(|last| last == self.kind) {
            recorder.push(dispatch);
        } else if recorder.retain(bytes_of(&dispatch)) {
            self.from_this_kind.push((thread, Held { dispatch, stem: self.stem.clone() }));
        }
    }

    fn take_earlier(&mut self, kernel: SiteId, thread: Option<i64>) -> Option<Dispatch> {
        let threads = self.from_earlier_kinds.get_mut(&kernel)?;
        // An HSA trace gives its kernels no thread, so only equal file stems show that two files are of one execution.
        let thread = if threads.contains_key(&thread) {
            thread
        } else {
            let is_of_this_run = |rows: &VecDeque<Held>| rows.front().is_some_and(|held| held.stem == self.stem);
            *threads.iter().take(MAX_THREADS_SEARCHED).find(|(_, rows)| is_of_this_run(rows))?.0
        };
        threads.get_mut(&thread)?.pop_front().map(|held| held.dispatch)
    }

    /// Records the dispatches that no later file had.
    pub fn finish(self, recorder: &Recorder) {
        let earlier = self.from_earlier_kinds.into_values().flat_map(BTreeMap::into_values).flatten();
        for held in earlier.chain(self.from_this_kind.into_iter().map(|(_, held)| held)) {
            recorder.release(bytes_of(&held.dispatch));
            recorder.push(held.dispatch);
        }
    }
}

fn bytes_of(dispatch: &Dispatch) -> usize {
    size_of::<Held>() + dispatch.heap_bytes()
}
