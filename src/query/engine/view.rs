//! A session at one moment: its blocks, its uncompacted tail and its running spans, read as one.

use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use parking_lot::Mutex;
use tracedock_analysis::{Contents, Summary};
use tracedock_blocks::{Block, BlockInfo, SpanColumns, Spans, Stored};
use tracedock_client::api::{Place, StackFrame};
use tracedock_model::{
    Batch, Catalog, Event, Interval, Session, SessionId, Site, SiteId, Span, TrackId, for_each_kind,
};

use super::memory_budget::{Account, Held};
use super::{Audience, Reader};
use crate::error::Result;
use crate::store::Snapshot;

/// A view reserves this much for each site or track, so a query need not charge for an index, a few sums or a place in
/// a sorted list.
const NAME_WORK_BYTES: usize = 72;
/// A view reserves as much as it has read, up to this, so a query need not charge for a page of events, a sorter's
/// buffer or a tile.
const SCAN_WORK_BYTES: usize = 32 << 20;
/// Enough to read a few blocks of an uploaded file without asking again.
const ORIGINAL_WORK_BYTES: usize = 8 << 20;

/// One session as a query sees it. Its methods block.
pub struct View {
    pub session: Session,
    /// The catalog and the summary, with the tail's batches added.
    pub contents: Contents,
    pub reader: Reader,
    /// The tail is listed here as one more block of each kind, numbered as the next stored block will be.
    blocks: Vec<BlockInfo>,
    /// The events that are in no block yet, including the spans and intervals that are still running.
    tail: Batch,
    /// In a part that was cut, the spans and intervals that were running then. They are listed as blocks after the
    /// tail's. A later part counts them, so they are for showing only.
    continued: Batch,
    track_ids: OnceLock<Vec<String>>,
    pub memory: Arc<Account>,
    /// The memory charged for `contents` and `tail`.
    pub held: Held,
    scanning: Mutex<Scanning>,
}

/// The memory for reading blocks, which a view holds until it is dropped.
struct Scanning {
    held: Held,
    heaviest_block_bytes: usize,
    read_bytes: usize,
    /// How many blocks are decoded at once.
    threads: usize,
    /// The most that was asked for through [`View::make_room`].
    room_bytes: usize,
}

impl Scanning {
    fn charge(&mut self) -> Result<()> {
        self.held.raise_to(self.threads * self.heaviest_block_bytes + self.read_bytes + self.room_bytes)
    }
}

impl View {
    pub fn open(reader: &Reader, id: SessionId) -> Result<Self> {
        let memory = reader.memory.clone();
        let mut held = memory.hold_nothing();
        let snapshot = reader.store.snapshot_within(&reader.projects, id, |bytes| held.resize(bytes));
        let snapshot = reader.runtime.block_on(snapshot)?;
        // The tail is in memory twice: as it is, and as the block that a query reads.
        let tail_bytes = 2 * snapshot.session.stream.tail.weight as usize;
        let work_bytes = NAME_WORK_BYTES * snapshot.session.storage.definitions as usize;
        held.resize(snapshot.weight() + tail_bytes + work_bytes)?;

        let mut contents = snapshot.contents()?;
        let mut tail = Batch::default();
        for stored in &snapshot.tail {
            let mut batch = stored.decode()?;
            contents.absorb_numbered(&mut batch, stored.number);
            for_each_kind!(E => E::of_mut(&mut tail).append(E::of_mut(&mut batch)));
        }
        let mut continued = Batch::default();
        let running = if snapshot.session.is_cut() { &mut continued } else { &mut tail };
        running.spans.extend(contents.running.iter().cloned());
        running.intervals.extend(contents.running_intervals.iter().cloned());

        let Snapshot { session, mut blocks, .. } = snapshot;
        for (seq, unstored) in (session.storage.next_block..).zip([&tail, &continued]) {
            for_each_kind!(E => if !E::of(unstored).is_empty() {
                blocks.push(BlockInfo::describe(seq, E::of(unstored)));
            });
        }
        // The decoded contents replace the estimate. The ids of tracks are a second copy of their names.
        let catalog = &contents.catalog;
        let track_bytes = catalog.tracks().map(|(_, track)| size_of::<String>() + track.name.len()).sum::<usize>();
        let work_bytes = NAME_WORK_BYTES * catalog.largest_table_len() + track_bytes;
        held.resize(contents.weight() + size_of_val(&blocks[..]) + tail_bytes + work_bytes)?;
        let scanning =
            Scanning { held: memory.hold_nothing(), heaviest_block_bytes: 0, read_bytes: 0, threads: 1, room_bytes: 0 };
        let scanning = Mutex::new(scanning);
        let reader = reader.clone();
        Ok(Self {
            session,
            contents,
            reader,
            blocks,
            tail,
            continued,
            track_ids: OnceLock::new(),
            memory,
            held,
            scanning,
        })
    }

    /// Drops the names and the events, and gives their memory back, for a reader of the uploaded files alone.
    pub fn keep_only_originals(&mut self) -> Result<()> {
        let originals = std::mem::take(&mut self.contents.originals);
        self.contents = Contents::default();
        self.contents.originals = originals;
        self.blocks = Vec::new();
        self.tail = Batch::default();
        self.held.resize(self.contents.weight())?;
        self.memory.trim(ORIGINAL_WORK_BYTES);
        Ok(())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.contents.catalog
    }

    pub fn summary(&self) -> &Summary {
        &self.contents.summary
    }

    /// False while some spans await the nesting pass, which gives them their depth and self time.
    pub fn knows_nesting(&self) -> bool {
        self.summary().spans_awaiting_nesting == 0
    }

    /// Whether the nesting pass has yet to replace the depths and self times of the spans on this track.
    pub fn is_nesting_provisional(&self, track: TrackId) -> bool {
        !self.knows_nesting()
            && self.summary().tracks.get(track.0 as usize).is_some_and(|track| track.nesting_is_inferred)
    }

    /// Clears the depths and self times that the nesting pass will replace. On a track where some spans lack their
    /// nesting, the self times of the others still include those spans, which would count their time twice.
    pub fn forget_provisional_nesting(&self, spans: &mut [Span]) {
        if self.knows_nesting() {
            return;
        }
        for span in spans.iter_mut().filter(|span| span.start_ns.is_some() && span.duration_ns.is_some()) {
            if self.is_nesting_provisional(span.track) {
                span.depth = None;
                span.self_ns = None;
            }
        }
    }

    /// The offset up to which open events are known to have lasted. It grows while a captured program runs or hangs.
    pub fn end_ns(&self) -> i64 {
        self.session.end_ns()
    }

    /// How long an open event has lasted so far. `None` if it has ended or has no start.
    pub fn elapsed_ns(&self, event: &impl Event) -> Option<i64> {
        event.time_ns().filter(|_| event.is_open()).map(|start_ns| self.end_ns().saturating_sub(start_ns))
    }

    pub fn events(&self) -> usize {
        self.blocks.iter().map(|info| info.rows as usize).sum()
    }

    /// The index of the blocks that hold this kind of event, oldest first.
    pub fn blocks<E: Stored>(&self) -> impl Iterator<Item = &BlockInfo> {
        self.blocks.iter().filter(|info| info.holds::<E>())
    }

    /// The number of the blocks that hold the work which goes on in the next part.
    pub fn continued_seq(&self) -> i64 {
        self.session.storage.next_block + 1
    }

    fn unstored(&self, info: &BlockInfo) -> &Batch {
        if info.seq == self.continued_seq() { &self.continued } else { &self.tail }
    }

    /// The numbers of the blocks that hold an open interval, in rising order.
    ///
    /// The block index gives an open interval no length, so blocks must be read. The session's counts say how many are
    /// open, and a source reports them last, so a search from the newest block ends early.
    pub fn blocks_with_open_intervals(&self) -> Result<Vec<i64>> {
        let stored = self.session.counts().intervals().saturating_sub(self.summary().ended_intervals()) as usize;
        let mut unfound = stored + self.contents.running_intervals.len();
        let mut found = Vec::new();
        let mut intervals = Vec::<Interval>::new();
        for info in self.blocks.iter().rev().filter(|info| info.holds::<Interval>()) {
            if unfound == 0 {
                break;
            }
            self.read(info, &mut intervals)?;
            let open = intervals.iter().filter(|interval| interval.is_open()).count();
            if open > 0 {
                found.push(info.seq);
                unfound = unfound.saturating_sub(open);
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    /// Replaces the contents of `events` with one of [`Self::blocks`], in [`Stored::sort`] order.
    pub fn read<E: Stored>(&self, info: &BlockInfo, events: &mut Vec<E>) -> Result<()> {
        if info.seq < self.session.storage.next_block {
            self.fetch(info)?.decode_within(events, |bytes| self.admit_block(bytes))?;
        } else {
            events.clone_from(E::of(self.unstored(info)));
            E::sort(events);
        }
        self.reader.audience.filter_events(self.catalog(), events);
        Ok(())
    }

    /// Faster than [`Self::read`] for a caller that keeps few of the spans.
    pub fn each_span(&self, info: &BlockInfo, mut visit: impl FnMut(Span)) -> Result<()> {
        let visit = |mut span| {
            self.reader.audience.filter_span(self.catalog(), &mut span);
            visit(span);
        };
        if info.seq < self.session.storage.next_block {
            return self.fetch(info)?.each_span(|bytes| self.admit_block(bytes), visit);
        }
        self.unstored(info).spans.iter().cloned().for_each(visit);
        Ok(())
    }

    /// Like [`Self::read`], but of a block of plain spans it decodes only the `wanted` columns.
    pub fn read_spans(&self, info: &BlockInfo, wanted: SpanColumns) -> Result<Spans> {
        let is_stored = info.seq < self.session.storage.next_block;
        if is_stored && self.reader.audience == Audience::Private {
            return self.fetch(info)?.decode_spans(wanted, |bytes| self.admit_block(bytes));
        }
        let mut spans = Vec::new();
        self.read(info, &mut spans).map(|()| Spans::Rows(spans))
    }

    /// Calls `visit` with the events of each block whose bounds pass `may_hold`.
    pub fn scan<E: Stored>(
        &self,
        may_hold: impl Fn(&BlockInfo) -> bool,
        mut visit: impl FnMut(&mut Vec<E>) -> Result<()>,
    ) -> Result<()> {
        let mut events = Vec::new();
        for info in self.blocks::<E>().filter(|info| may_hold(info)) {
            self.read(info, &mut events)?;
            visit(&mut events)?;
        }
        Ok(())
    }

    pub fn fetch(&self, info: &BlockInfo) -> Result<Block> {
        self.reader.deadline.check()?;
        // The database driver holds a second copy of the block's bytes.
        self.admit_block(2 * info.bytes as usize)?;
        self.reader.runtime.block_on(self.reader.store.read_block(self.session.key, info))
    }

    /// From now on, memory is charged for this many blocks being decoded at once.
    pub fn set_reading_threads(&self, threads: usize) {
        self.scanning.lock().threads = threads;
    }

    /// Gives back the memory for reading blocks, which is charged again when the next is read.
    pub fn pause_reading(&self) {
        let scanning = &mut *self.scanning.lock();
        scanning.heaviest_block_bytes = 0;
        scanning.read_bytes = 0;
        scanning.room_bytes = 0;
        scanning.held = self.memory.hold_nothing();
    }

    fn admit_block(&self, bytes: usize) -> Result<()> {
        let scanning = &mut *self.scanning.lock();
        scanning.heaviest_block_bytes = scanning.heaviest_block_bytes.max(bytes);
        scanning.read_bytes = (scanning.read_bytes + bytes).min(SCAN_WORK_BYTES);
        scanning.charge()
    }

    /// Reserves working memory for as long as the view is open. Requests do not add up: the largest counts.
    pub fn make_room(&self, bytes: usize) -> Result<()> {
        let scanning = &mut *self.scanning.lock();
        scanning.room_bytes = scanning.room_bytes.max(bytes);
        scanning.charge()
    }

    pub fn stored_blocks(&self, seqs: std::ops::Range<i64>) -> Result<Vec<BlockInfo>> {
        self.reader.runtime.block_on(self.reader.store.blocks_in(self.session.key, seqs))
    }

    /// A track's id in the API. It is the track's name, with `#` and a number added where tracks share one.
    pub fn track_id(&self, track: TrackId) -> &str {
        let ids = self.track_ids.get_or_init(|| {
            let uses = self.catalog().tracks().counts_by(|(_, track)| track.name.as_str());
            let id = |(id, name): (TrackId, &str)| {
                let looks_numbered = name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
                if uses[name] == 1 && !looks_numbered { name.to_owned() } else { format!("{name}#{}", id.0) }
            };
            self.catalog().tracks().map(|(number, track)| id((number, &track.name))).collect()
        });
        ids.get(track.0 as usize).map_or("", String::as_str)
    }

    /// A stack's frames, leaf first and with inlined frames expanded. A stack of a few bytes can repeat a long name
    /// thousands of times, so the memory is charged first.
    pub fn stack(&self, stack: &[SiteId]) -> Result<Vec<StackFrame>> {
        let sites = || self.catalog().frames(stack).map(|site| self.catalog().site(site));
        self.memory.keep(sites().map(|site| size_of::<StackFrame>() + site.name.len() + site.file.len()).sum())?;
        let frame = |site: &Site| StackFrame { name: site.name.clone(), file: non_empty(&site.file), line: line(site) };
        Ok(sites().map(frame).collect())
    }

    /// Copies a name and charges the query for it, since one item may repeat it many times.
    pub fn copy(&self, name: &str) -> Result<String> {
        self.memory.keep(name.len()).map(|()| name.to_owned())
    }
}

/// Where in the source a site is.
pub fn place(site: &Site) -> Place {
    Place { function: non_empty(&site.function), file: non_empty(&site.file), line: line(site) }
}

fn line(site: &Site) -> Option<u32> {
    (site.line > 0).then_some(site.line)
}

/// The model writes unknown text as `""`, and the API as null.
pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
