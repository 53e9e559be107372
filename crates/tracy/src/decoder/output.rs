//! What every kind of event shares: the batch being filled, ids, the memory budget and the tally of trouble.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::limits::{LimitExceeded, Limits, ReaderShare};
use tracedock_model::{Batch, Counter, CounterId, Diagnostic, DiagnosticCode, Event, Site, SiteId, Track, TrackId};

use super::queries::Queries;

/// What an entry of a table is taken to cost, apart from what it points to.
pub const ENTRY_BYTES: usize = 64;

pub type Limited<T = ()> = Result<T, LimitExceeded>;

pub struct Output {
    pub batch: Batch,
    /// The size of what is waiting to be written, zones included.
    pub unwritten_bytes: usize,
    pub queries: Queries,
    pub limits: Limits,
    retained_bytes: usize,
    share: ReaderShare,
    /// Indexed by id, and `None` until defined.
    sites: Vec<Option<Box<Site>>>,
    interned_sites: HashMap<Site, SiteId>,
    tracks: u32,
    counters: u32,
    tally: BTreeMap<Trouble, u64>,
}

impl Output {
    pub fn new(limits: Limits) -> Self {
        Self {
            batch: Batch::default(),
            unwritten_bytes: 0,
            queries: Queries::default(),
            share: ReaderShare::new(&limits.capture_memory, limits.max_reader_memory),
            limits,
            retained_bytes: 0,
            sites: Vec::new(),
            interned_sites: HashMap::default(),
            tracks: 0,
            counters: 0,
            tally: BTreeMap::new(),
        }
    }

    pub fn push<E: Event>(&mut self, event: E) {
        self.unwritten_bytes += size_of::<E>() + event.heap_bytes();
        E::of_mut(&mut self.batch).push(event);
    }

    fn admit(&mut self, what: &str, id: u32) -> Limited<u32> {
        let max = self.limits.max_sites;
        if id >= max {
            return Err(LimitExceeded::count(format!("the number of distinct {what}"), max.into(), "max-sites"));
        }
        self.retain(ENTRY_BYTES);
        Ok(id)
    }

    pub fn new_track(&mut self) -> Limited<TrackId> {
        let id = self.admit("threads, fibers and GPU queues", self.tracks)?;
        self.tracks += 1;
        Ok(TrackId(id))
    }

    pub fn new_counter(&mut self) -> Limited<CounterId> {
        let id = self.admit("plots and memory pools", self.counters)?;
        self.counters += 1;
        Ok(CounterId(id))
    }

    pub fn new_site(&mut self) -> Limited<SiteId> {
        let id = self.admit("source locations, stack frames, locks and sections", self.sites.len() as u32)?;
        self.sites.push(None);
        Ok(SiteId(id))
    }

    pub fn define_track(&mut self, id: TrackId, mut track: Track) {
        self.shorten(&mut track.name);
        self.unwritten_bytes += size_of::<Track>() + track.name.len();
        self.batch.tracks.push((id, track));
    }

    pub fn define_counter(&mut self, id: CounterId, mut counter: Counter) {
        self.shorten(&mut counter.name);
        self.unwritten_bytes += size_of::<Counter>() + counter.name.len();
        self.batch.counters.push((id, counter));
    }

    pub fn define_site(&mut self, id: SiteId, mut site: Site) {
        for name in [&mut site.name, &mut site.function, &mut site.file, &mut site.category] {
            self.shorten(name);
        }
        self.unwritten_bytes += site_bytes(&site);
        self.retain(site_bytes(&site));
        if let Some(old) = self.sites[id.0 as usize].replace(Box::new(site.clone())) {
            self.release(site_bytes(&old));
        }
        self.batch.sites.push((id, site));
    }

    /// Equal sites share an id.
    pub fn intern_site(&mut self, site: Site) -> Limited<SiteId> {
        if let Some(&id) = self.interned_sites.get(&site) {
            return Ok(id);
        }
        let id = self.new_site()?;
        self.retain(site_bytes(&site));
        self.interned_sites.insert(site.clone(), id);
        self.define_site(id, site);
        Ok(id)
    }

    pub fn site(&self, id: SiteId) -> Option<&Site> {
        self.sites[id.0 as usize].as_deref()
    }

    pub fn shorten(&mut self, text: &mut String) {
        if text.len() as u64 > self.limits.max_name_length {
            text.truncate(text.floor_char_boundary(self.limits.max_name_length as usize));
            self.count(Trouble::TextTooLong);
        }
    }

    /// Accounts for memory that outlives the batch.
    pub fn retain(&mut self, bytes: usize) {
        self.retained_bytes += bytes;
    }

    pub fn release(&mut self, bytes: usize) {
        self.retained_bytes = self.retained_bytes.saturating_sub(bytes);
    }

    /// `other_bytes` is retained too, and counted elsewhere.
    pub fn check_memory(&mut self, other_bytes: usize) -> Limited {
        let max = self.limits.max_reader_memory;
        let held_bytes = (self.retained_bytes + other_bytes) as u64;
        if held_bytes > max {
            let what = "the memory for this program's names, open zones and live allocations";
            return Err(LimitExceeded::bytes(what, max, "max-reader-memory"));
        }
        self.share.try_to_cover(held_bytes)
    }

    #[cold]
    pub fn count(&mut self, trouble: Trouble) {
        *self.tally.entry(trouble).or_default() += 1;
    }

    /// The time from `start_ns` to `end_ns`, which is never negative.
    #[inline]
    pub fn duration(&mut self, start_ns: i64, end_ns: i64) -> i64 {
        if end_ns < start_ns {
            self.count(Trouble::Backwards);
            return 0;
        }
        end_ns.saturating_sub(start_ns)
    }

    pub fn report_trouble(&mut self) {
        let tally = std::mem::take(&mut self.tally);
        self.batch.diagnostics.extend(tally.into_iter().map(|(trouble, count)| trouble.diagnostic().times(count)));
    }
}

fn site_bytes(site: &Site) -> usize {
    let texts = [&*site.name, &site.function, &site.file, &site.category, site.attributes.as_json()];
    size_of::<Site>() + texts.map(str::len).iter().sum::<usize>()
}

/// What is counted and reported while the capture goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    MisnestedZone,
    ZoneNotOpen,
    ZoneTooDeep,
    Backwards,
    FiberNotEntered,
    UnknownFree,
    FreeOfEarlierBlock,
    DoubleAllocation,
    LockNotHeld,
    UnpairedFrame,
    UnpairedSection,
    UnknownGpuContext,
    UnknownGpuQuery,
    GpuQueryReused,
    PlotNotFinite,
    TextTooLong,
    StackTooDeep,
    TooMuchAppInfo,
    UnresolvedAddress,
    Scheduling,
    WaitSample,
    HardwareSample,
    FrameImage,
    GpuAnnotation,
    Parameter,
}

impl Trouble {
    fn diagnostic(self) -> Diagnostic {
        let warning = |code, message: &str| Diagnostic::warning(code, message);
        let not_stored = |what| Diagnostic::info(DiagnosticCode::NotStored, format!("{what} are not stored"));
        match self {
            Self::MisnestedZone => warning(
                DiagnosticCode::MisnestedZone,
                "a zone ended before one that began inside it; durations are right, self times there are not",
            ),
            Self::ZoneNotOpen => {
                warning(DiagnosticCode::ZoneNotOpen, "a zone that was not open was ended or annotated")
            }
            Self::ZoneTooDeep => Diagnostic::loss(
                DiagnosticCode::ZoneTooDeep,
                "zones nested deeper than --max-depth allows were left out",
            ),
            Self::Backwards => {
                warning(DiagnosticCode::NegativeDuration, "something ended before it began, and is stored as 0 ns")
            }
            Self::FiberNotEntered => {
                warning(DiagnosticCode::FiberNotEntered, "a thread left a fiber without being in one")
            }
            Self::UnknownFree => {
                warning(DiagnosticCode::UnknownFree, "a block was freed that is not allocated in that pool")
            }
            Self::FreeOfEarlierBlock => Diagnostic::info(
                DiagnosticCode::UnknownFree,
                "a block was freed that was allocated before the capture began",
            ),
            Self::DoubleAllocation => warning(
                DiagnosticCode::DoubleAllocation,
                "an address was allocated twice; the first block counts as freed",
            ),
            Self::LockNotHeld => warning(DiagnosticCode::LockNotHeld, "a lock was released that was not held"),
            Self::UnpairedFrame => {
                warning(DiagnosticCode::UnpairedFrame, "a frame started twice, or ended without a start")
            }
            Self::UnpairedSection => {
                warning(DiagnosticCode::UnpairedSection, "a section was entered twice, or left unentered")
            }
            Self::UnknownGpuContext => warning(
                DiagnosticCode::UnknownGpuContext,
                "GPU events of a context that was never declared were left out",
            ),
            Self::UnknownGpuQuery => warning(DiagnosticCode::UnknownGpuQuery, "a GPU time came for no known zone"),
            Self::GpuQueryReused => warning(
                DiagnosticCode::GpuQueryReused,
                "a GPU query id was used again before its time came; that zone stays open",
            ),
            Self::PlotNotFinite => {
                warning(DiagnosticCode::PlotNotFinite, "plot values that are NaN or infinite were left out")
            }
            Self::TextTooLong => {
                warning(DiagnosticCode::TextShortened, "a name or a zone's text was cut to --max-name-length")
            }
            Self::StackTooDeep => {
                warning(DiagnosticCode::StackShortened, "the outermost frames of a very deep stack were left out")
            }
            Self::TooMuchAppInfo => not_stored("app info lines past the first 64 KiB"),
            Self::UnresolvedAddress => Diagnostic::info(
                DiagnosticCode::NoSymbols,
                "the program was built with TRACY_NO_CALLSTACK, so stack frames are raw addresses",
            ),
            Self::Scheduling => not_stored("context switches and thread wake-ups"),
            Self::WaitSample => not_stored("the stacks of waiting threads"),
            Self::HardwareSample => not_stored("hardware counter samples"),
            Self::FrameImage => not_stored("frame images"),
            Self::GpuAnnotation => not_stored("annotations of GPU zones"),
            Self::Parameter => not_stored("trace parameters"),
        }
    }
}
