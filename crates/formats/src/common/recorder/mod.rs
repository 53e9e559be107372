//! Turns a reader's events into batches: it picks ids, moves times to the session's origin and passes on full batches.

mod clocks;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use clocks::Clocks;
use foldhash::HashMap;
use itertools::Itertools;
use tracedock_model::limits::{LimitExceeded, Limits, ReaderShare};
use tracedock_model::{
    Batch, Counter, CounterId, Definition, Diagnostic, Event, FileClock, Metric, MetricId, Sink, Site, SiteId, Span,
    Stopped, Track, TrackId, Visitor,
};

/// About how much memory a definition takes beside its names, here and in the session's catalog and summary.
const DEFINITION_BYTES: usize = 600;
/// What the counter of one owner takes in its table, beside its texts.
const OWNED_COUNTER_BYTES: usize = 256;
/// How long a reader that has recorded nothing waits for memory. Refusing it loses nothing, so the wait is short.
const FIRST_MEMORY_TIMEOUT: Duration = Duration::from_secs(30);

/// A handle on the batch that is being filled. Clones share it, so the input can commit while a reader waits for bytes.
///
/// Nothing here fails. After a limit or a sink failure events are dropped, [`Self::stopped`] says why, and the input
/// ends, so readers have no errors to pass up.
///
/// Times are on the source's own clock. The earliest one in the first batch becomes the session's start, and each later
/// file is placed against those before it.
#[derive(Clone)]
pub struct Recorder {
    sink: Rc<RefCell<Box<dyn Sink>>>,
    state: Rc<RefCell<State>>,
    share: Rc<RefCell<ReaderShare>>,
    limits: Rc<Limits>,
    counter_owners: Rc<RefCell<HashMap<Counter, HashMap<String, CounterId>>>>,
}

#[derive(Default)]
struct State {
    batch: Batch,
    batch_bytes: usize,
    max_batch_bytes: usize,
    retained_bytes: u64,
    /// Memory that counts towards what all readers share, but not towards this reader's own limit.
    occupied_bytes: u64,
    name_bytes: u64,
    tracks: Ids<Track>,
    sites: Ids<Site>,
    counters: Ids<Counter>,
    metrics: Ids<Metric>,
    clocks: Clocks,
    /// The file that diagnostics are about.
    file: Option<String>,
    has_content: bool,
    stopped: Option<Stopped>,
}

impl Recorder {
    pub fn new(sink: Box<dyn Sink>, limits: Limits) -> Self {
        Self {
            state: Rc::new(RefCell::new(State { max_batch_bytes: sink.batch_bytes(), ..State::default() })),
            sink: Rc::new(RefCell::new(sink)),
            share: Rc::new(RefCell::new(ReaderShare::new(&limits.upload_memory, limits.max_reader_memory))),
            limits: Rc::new(limits),
            counter_owners: Rc::default(),
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The id of this track. Equal tracks share one.
    pub fn track(&self, track: &Track) -> TrackId {
        let define = |batch: &mut Batch, id, track| batch.tracks.push((TrackId(id), track));
        TrackId(self.intern("tracks", track, |state| &mut state.tracks, define))
    }

    /// A track that is shared with no other, for [`Self::define_track`] to describe now or later.
    pub fn new_track(&self) -> TrackId {
        TrackId(self.state.borrow_mut().tracks.fresh())
    }

    pub fn define_track(&self, id: TrackId, track: Track) {
        if self.admits("tracks", id.0, &track) {
            self.state.borrow_mut().batch.tracks.push((id, track));
        }
    }

    /// The id of this site. Equal sites share one.
    pub fn site(&self, site: &Site) -> SiteId {
        SiteId(self.intern("sites", site, |state| &mut state.sites, |batch, id, it| batch.sites.push((SiteId(id), it))))
    }

    /// A site that is shared with no other, for [`Self::define_site`] to describe now or later.
    pub fn new_site(&self) -> SiteId {
        SiteId(self.state.borrow_mut().sites.fresh())
    }

    pub fn define_site(&self, id: SiteId, site: Site) {
        if self.admits("sites", id.0, &site) {
            self.state.borrow_mut().batch.sites.push((id, site));
        }
    }

    pub fn counter(&self, counter: &Counter) -> CounterId {
        let define = |batch: &mut Batch, id, counter| batch.counters.push((CounterId(id), counter));
        CounterId(self.intern("counters", counter, |state| &mut state.counters, define))
    }

    /// The id of the counter that belongs to `owner`, such as `pid 7`. Once a second owner has an equal counter, each
    /// has its owner added to its name, since queries merge counters by name.
    pub fn counter_of(&self, owner: &str, counter: &Counter) -> CounterId {
        let counter_owners = &mut *self.counter_owners.borrow_mut();
        if let Some(&id) = counter_owners.get(counter).and_then(|owners| owners.get(owner)) {
            return id;
        }
        let id = CounterId(self.state.borrow_mut().counters.fresh());
        if !self.retain(OWNED_COUNTER_BYTES + counter.name.len() + owner.len()) {
            return id;
        }
        let define = |id: CounterId, owner: &str| {
            let name = if owner.is_empty() { counter.name.clone() } else { format!("{} ({owner})", counter.name) };
            let counter = Counter::new(name, &counter.unit);
            if self.admits("counters", id.0, &counter) {
                self.state.borrow_mut().batch.counters.push((id, counter));
            }
        };
        let owners = counter_owners.entry(counter.clone()).or_default();
        if let Ok((first_owner, &first_id)) = owners.iter().exactly_one() {
            define(first_id, first_owner);
        }
        define(id, if owners.is_empty() { "" } else { owner });
        owners.insert(owner.to_owned(), id);
        id
    }

    pub fn metric(&self, metric: &Metric) -> MetricId {
        let define = |batch: &mut Batch, id, metric| batch.metrics.push((MetricId(id), metric));
        MetricId(self.intern("metrics", metric, |state| &mut state.metrics, define))
    }

    pub fn has_metric(&self, name: &str) -> bool {
        self.state.borrow().metrics.known.keys().any(|metric| metric.name == name)
    }

    /// The id of an equal definition, or else a new one. A new definition is copied only once it has passed the limits.
    fn intern<T: Definition>(
        &self,
        what: &str,
        definition: &T,
        ids: impl Fn(&mut State) -> &mut Ids<T>,
        define: impl FnOnce(&mut Batch, u32, T),
    ) -> u32 {
        if let Some(&id) = ids(&mut self.state.borrow_mut()).known.get(definition) {
            return id;
        }
        let id = ids(&mut self.state.borrow_mut()).fresh();
        if self.admits(what, id, definition) {
            let state = &mut *self.state.borrow_mut();
            ids(state).known.insert(Box::new(definition.clone()), id);
            define(&mut state.batch, id, definition.clone());
        }
        id
    }

    /// Checks a new definition against the limits and charges its memory. Returns `false` if the recording stops.
    fn admits(&self, what: &str, id: u32, definition: &impl Definition) -> bool {
        let name_bytes = definition.name_bytes();
        let all_name_bytes = self.state.borrow().name_bytes + name_bytes as u64;
        if let Err(limit) = self.check(what, id, definition, all_name_bytes) {
            self.stop(limit);
            return false;
        }
        self.state.borrow_mut().name_bytes = all_name_bytes;
        self.occupy(DEFINITION_BYTES + name_bytes) && self.retain(name_bytes)
    }

    fn check(&self, what: &str, id: u32, definition: &impl Definition, name_bytes: u64) -> Result<(), LimitExceeded> {
        let max_sites = self.limits.max_sites;
        if id >= max_sites {
            return Err(LimitExceeded::count(format!("the number of distinct {what}"), max_sites.into(), "max-sites"));
        }
        definition.names().try_for_each(|name| self.limits.check_name(name))?;
        self.limits.check_session_names(name_bytes)
    }

    /// Records an event of any kind.
    #[inline]
    pub fn push<E: Event>(&self, event: E) {
        let state = &mut *self.state.borrow_mut();
        if state.stopped.is_some() {
            return;
        }
        if let Err(limit) = self.limits.check_stack(event.stack().len()) {
            state.stopped = Some(limit.into());
            return;
        }
        state.batch_bytes += size_of::<E>() + event.heap_bytes();
        E::of_mut(&mut state.batch).push(event);
        if state.batch_bytes >= state.max_batch_bytes {
            state.flush(&self.sink);
        }
    }

    /// Says which spans are running now, in place of the last such list. A span that will never end is pushed instead.
    pub fn set_open_spans(&self, spans: Vec<Span>) {
        self.state.borrow_mut().batch.open_spans = Some(spans);
    }

    /// A diagnostic that happened 0 [times](Diagnostic::times) is dropped, so a reader can report a tally unchecked.
    pub fn report(&self, diagnostic: Diagnostic) {
        let state = &mut *self.state.borrow_mut();
        if diagnostic.count > 0 {
            state.batch.diagnostics.push(diagnostic.in_file(state.file.as_deref()));
        }
    }

    /// Names the file that the diagnostics from now on are about.
    pub fn set_file(&self, name: Option<&str>) {
        self.state.borrow_mut().file = name.map(str::to_owned);
    }

    pub fn set_metadata(&self, key: &str, value: impl Into<serde_json::Value>) {
        self.state.borrow_mut().batch.metadata.insert(key.to_owned(), value.into());
    }

    /// Says how much one sample stands for, from which the gate knows how far a cost may move by chance.
    pub fn set_mean_period(&self, unit: &str, sum: i64, samples: i64) {
        if samples > 0 {
            self.set_metadata("period", serde_json::json!({"unit": unit, "value": sum / samples}));
        }
    }

    /// Keeps a file that holds only facts, such as a list of devices, from being `empty`.
    pub fn count_metadata_as_content(&self) {
        self.state.borrow_mut().batch.metadata_is_content = true;
    }

    /// Sets how long the file's run lasted, for a source that knows more than its events show.
    pub fn set_duration(&self, duration_ns: i64) {
        self.state.borrow_mut().batch.duration_ns = Some(duration_ns);
    }

    /// Sets the Unix time at which the source's clock read 0. It may be set at any point in the file.
    pub fn set_clock_zero(&self, unix_ns: i64) {
        self.state.borrow_mut().clocks.current.zero_unix_ns = Some(unix_ns);
    }

    /// Like [`Self::set_clock_zero`], for a source that knows that time only to the second.
    pub fn set_coarse_clock_zero(&self, unix_ns: i64) {
        self.set_clock_zero(unix_ns);
        self.state.borrow_mut().clocks.current.is_coarse = true;
    }

    /// Makes this time on the source's clock the start of the file, unless a start has been set already.
    pub fn set_origin(&self, origin_ns: i64) {
        self.state.borrow_mut().clocks.current.start_ns.get_or_insert(origin_ns);
    }

    /// Says that the times from now on are those of another file, which may be on another clock.
    pub fn begin_clock(&self, format: &'static str, file: Option<&str>) {
        let has_content = self.has_content();
        let state = &mut *self.state.borrow_mut();
        // Writing the first batch creates the session, so nothing is written while the upload may still be refused.
        if has_content || state.batch.time_range().bounds().is_some() {
            state.flush(&self.sink);
        }
        state.batch.duration_ns = None;
        state.clocks.begin(format, file.map(str::to_owned));
    }

    /// Notes the clock of a file that is yet to be read, by which the files before it may be placed.
    pub fn foresee_clock(&self, clock: FileClock) {
        self.state.borrow_mut().clocks.foresee(clock);
    }

    /// The clocks of the files so far, once those have been flushed.
    pub fn file_clocks(&self) -> Vec<FileClock> {
        self.state.borrow().clocks.placed.clone()
    }

    /// Sets the clocks of the files that the session holds already.
    pub fn resume_clocks(&self, clocks: Vec<FileClock>) {
        self.state.borrow_mut().clocks.placed = clocks;
    }

    /// Counts memory that a reader keeps against `--max-reader-memory`. Past the limit it stops the recording and
    /// returns `false`.
    pub fn retain(&self, bytes: usize) -> bool {
        let limit = self.limits.max_reader_memory;
        let retained_bytes = self.state.borrow().retained_bytes.saturating_add(bytes as u64);
        self.state.borrow_mut().retained_bytes = retained_bytes;
        if retained_bytes > limit {
            self.stop(LimitExceeded::bytes("the memory needed to read this file", limit, "max-reader-memory"));
        }
        retained_bytes <= limit && self.update_share()
    }

    /// Gives back what [`Self::retain`] counted.
    pub fn release(&self, bytes: usize) {
        let retained_bytes = &mut self.state.borrow_mut().retained_bytes;
        *retained_bytes = retained_bytes.saturating_sub(bytes as u64);
    }

    /// Counts memory towards what all readers share, but not towards this reader's own limit. It is for memory that
    /// another limit bounds, such as the buffer of a record, which many readers could still multiply. It may wait for
    /// the other readers, and returns `false` if it stopped the recording.
    pub fn occupy(&self, bytes: usize) -> bool {
        self.state.borrow_mut().occupied_bytes += bytes as u64;
        self.update_share()
    }

    /// Gives back what [`Self::occupy`] counted.
    pub fn vacate(&self, bytes: usize) {
        self.state.borrow_mut().occupied_bytes -= bytes as u64;
    }

    /// Brings the reader's part of the shared memory into line with what it holds.
    fn update_share(&self) -> bool {
        let share = &mut *self.share.borrow_mut();
        let State { retained_bytes, occupied_bytes, batch, has_content, stopped, .. } = &mut *self.state.borrow_mut();
        let max_wait = || match self.limits.upload_idle_timeout {
            _ if stopped.is_some() => Duration::ZERO,
            max_wait if *has_content || batch.has_content() => max_wait,
            max_wait => max_wait.min(FIRST_MEMORY_TIMEOUT),
        };
        let Err(limit) = share.wait_to_cover(*retained_bytes + *occupied_bytes, max_wait) else { return true };
        stopped.get_or_insert(limit.into());
        false
    }

    /// Ends the recording at a limit. What was recorded so far is kept.
    pub fn stop(&self, limit: LimitExceeded) {
        self.state.borrow_mut().stopped.get_or_insert(limit.into());
    }

    pub fn stopped(&self) -> Option<Stopped> {
        self.state.borrow().stopped.clone()
    }

    /// Whether anything was recorded that keeps a session from being `empty`.
    pub fn has_content(&self) -> bool {
        let state = self.state.borrow();
        state.has_content || state.batch.has_content()
    }

    /// Writes what has been recorded to the sink.
    pub fn flush(&self) {
        self.state.borrow_mut().flush(&self.sink);
    }

    /// Makes what has been recorded durable and visible.
    pub fn commit(&self) {
        // An idle reader asks for no memory, so what it has released goes back to the other readers here.
        self.update_share();
        self.flush();
        if let Err(stopped) = self.sink.borrow_mut().commit() {
            self.state.borrow_mut().stopped = Some(stopped);
        }
    }
}

impl State {
    fn flush(&mut self, sink: &RefCell<Box<dyn Sink>>) {
        self.move_to_session_time();
        self.has_content |= self.batch.has_content();
        if let Err(stopped) = sink.borrow_mut().write(&mut self.batch) {
            self.batch = Batch::default();
            self.stopped = Some(stopped);
        }
        self.batch_bytes = 0;
        self.max_batch_bytes = sink.borrow().batch_bytes();
    }

    fn move_to_session_time(&mut self) {
        let Self { batch, clocks, .. } = self;
        let times = batch.time_range();
        // A file is placed as late as possible, since its reader may yet learn its wall-clock time.
        if times.bounds().is_some() || batch.duration_ns.is_some() {
            batch.diagnostics.extend(clocks.place(times));
        }
        if let Some(clock) = clocks.advance(times) {
            if clock.origin_ns != 0 {
                batch.visit_events(&mut MoveOrigin(clock.origin_ns));
            }
            batch.duration_ns = batch.duration_ns.map(|ns| ns.saturating_add(clock.start_offset_ns()).max(0));
        }
        batch.started_at_unix_ns = clocks.started_at_unix_ns();
    }
}

struct MoveOrigin(i64);

impl Visitor for MoveOrigin {
    fn time(&mut self, time_ns: &mut i64) {
        *time_ns = time_ns.saturating_sub(self.0);
    }
}

#[derive(Default)]
struct Ids<T> {
    /// Boxed, because a hash table has room for up to twice its entries, and a site is large.
    known: HashMap<Box<T>, u32>,
    next: u32,
}

impl<T> Ids<T> {
    fn fresh(&mut self) -> u32 {
        let id = self.next;
        self.next = id.saturating_add(1);
        id
    }
}
