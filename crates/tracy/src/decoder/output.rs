//! What every kind of event shares: the batch being filled, ids, the memory budget and the counts of notices.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::limits::{LimitExceeded, Limits, ReaderShare};
use tracedock_model::{Batch, Counter, CounterId, Event, Metric, MetricId, Site, SiteId, Track, TrackId};

use super::definitions::{Definitions, size};
use super::notices::Notice;
use super::queries::Queries;

/// The memory that an entry of a table is counted as, apart from what it points to.
pub const ENTRY_BYTES: usize = 64;

/// The result of a step that can reach a limit, which ends the capture.
pub type Limited<T = ()> = Result<T, LimitExceeded>;

pub struct Output {
    pub batch: Batch,
    /// The size of what is waiting to be written, zones included.
    pub unwritten_bytes: usize,
    pub queries: Queries,
    pub limits: Limits,
    retained_bytes: usize,
    share: ReaderShare,
    pub definitions: Definitions,
    interned_sites: HashMap<Site, SiteId>,
    notices: BTreeMap<Notice, u64>,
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
            definitions: Definitions::default(),
            interned_sites: HashMap::default(),
            notices: BTreeMap::new(),
        }
    }

    pub fn push<E: Event>(&mut self, event: E) {
        self.unwritten_bytes += size_of::<E>() + event.heap_bytes();
        E::of_mut(&mut self.batch).push(event);
    }

    /// Makes sure that there is room for one more beside `count`.
    fn admit(&mut self, what: &str, count: u32) -> Limited {
        let max = self.limits.max_sites;
        if count >= max {
            return Err(LimitExceeded::count(format!("the number of distinct {what}"), max.into(), "max-sites"));
        }
        self.retain(ENTRY_BYTES);
        Ok(())
    }

    pub fn new_track(&mut self) -> Limited<TrackId> {
        self.admit("threads, fibers and GPU queues", self.definitions.tracks.len())?;
        Ok(TrackId(self.definitions.tracks.new_id()))
    }

    pub fn new_counter(&mut self) -> Limited<CounterId> {
        self.admit("plots and memory pools", self.definitions.counters.len())?;
        Ok(CounterId(self.definitions.counters.new_id()))
    }

    pub fn new_site(&mut self) -> Limited<SiteId> {
        self.admit("source locations, stack frames, locks and sections", self.definitions.site_count())?;
        Ok(self.definitions.free_sites.pop().unwrap_or_else(|| SiteId(self.definitions.sites.new_id())))
    }

    pub fn define_track(&mut self, id: TrackId, mut track: Track) {
        self.shorten(&mut track.name);
        let old_bytes = self.definitions.tracks.replace(id.0, Some(track.clone()));
        self.count_definition(size(&track), old_bytes);
        self.batch.tracks.push((id, track));
    }

    pub fn define_counter(&mut self, id: CounterId, mut counter: Counter) {
        self.shorten(&mut counter.name);
        let old_bytes = self.definitions.counters.replace(id.0, Some(counter.clone()));
        self.count_definition(size(&counter), old_bytes);
        self.batch.counters.push((id, counter));
    }

    pub fn define_site(&mut self, id: SiteId, mut site: Site) {
        for name in [&mut site.name, &mut site.function, &mut site.file, &mut site.category] {
            self.shorten(name);
        }
        let old_bytes = self.definitions.sites.replace(id.0, Some(site.clone()));
        self.count_definition(size(&site), old_bytes);
        self.batch.sites.push((id, site));
    }

    /// Metrics are numbered from 0 in the order of these calls.
    pub fn define_metric(&mut self, metric: Metric) {
        let id = self.definitions.metrics.new_id();
        self.definitions.metrics.replace(id, Some(metric.clone()));
        self.batch.metrics.push((MetricId(id), metric));
    }

    fn count_definition(&mut self, bytes: usize, replaced_bytes: usize) {
        self.unwritten_bytes += bytes;
        self.retain(bytes);
        self.release(replaced_bytes);
    }

    /// Equal sites share an id.
    pub fn intern_site(&mut self, site: Site) -> Limited<SiteId> {
        if let Some(&id) = self.interned_sites.get(&site) {
            return Ok(id);
        }
        let id = self.new_site()?;
        self.retain(size(&site));
        self.interned_sites.insert(site.clone(), id);
        self.define_site(id, site);
        Ok(id)
    }

    pub fn site(&self, id: SiteId) -> Option<&Site> {
        self.definitions.sites.get(id.0)
    }

    /// Forgets the sites that only the earlier part could need, once that part has ended.
    pub fn free_leaving_sites(&mut self) {
        for id in std::mem::take(&mut self.definitions.leaving_sites) {
            let bytes = self.definitions.sites.replace(id.0, None);
            self.release(ENTRY_BYTES + bytes);
            self.definitions.free_sites.push(id);
        }
    }

    pub fn shorten(&mut self, text: &mut String) {
        if text.len() as u64 > self.limits.max_name_length {
            text.truncate(text.floor_char_boundary(self.limits.max_name_length as usize));
            self.count(Notice::TextTooLong);
        }
    }

    /// Accounts for memory that outlives the batch.
    pub fn retain(&mut self, bytes: usize) {
        self.retained_bytes += bytes;
    }

    pub fn release(&mut self, bytes: usize) {
        self.retained_bytes = self.retained_bytes.saturating_sub(bytes);
    }

    /// Fails if the retained memory, plus `other_bytes` that the caller counts itself, exceeds a limit.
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
    pub fn count(&mut self, notice: Notice) {
        *self.notices.entry(notice).or_default() += 1;
    }

    /// The time from `start_ns` to `end_ns`, which is never negative.
    #[inline]
    pub fn duration(&mut self, start_ns: i64, end_ns: i64) -> i64 {
        if end_ns < start_ns {
            self.count(Notice::Backwards);
            return 0;
        }
        end_ns.saturating_sub(start_ns)
    }

    pub fn report_notices(&mut self) {
        let notices = std::mem::take(&mut self.notices);
        self.batch.diagnostics.extend(notices.into_iter().map(|(notice, count)| notice.diagnostic().times(count)));
    }
}
