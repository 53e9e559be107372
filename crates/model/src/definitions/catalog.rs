//! A session's definitions under dense ids, and the translation of each source's own ids into those.
//!
//! Dense ids keep the site column small and let summaries be arrays, whatever ids a sender picks. They also let
//! several files share one session.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::*;

/// A chain of inlined frames ends here even if a sender made it a loop.
const MAX_INLINED_FRAMES: usize = 256;
/// About what the allocator and the indexes add to each entry.
const ALLOCATION_BYTES: usize = 40;

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    tracks: Table<Track>,
    sites: Table<Site>,
    counters: Table<Counter>,
    metrics: Table<Metric>,
    /// The sender's ids in the session's numbered batches. They are kept here because they outlive any one request.
    stream_ids: SourceIds,
    counter_units: Units,
    metric_units: Units,
}

/// The first unit of each name. Queries add up what shares a name, which must then share a unit too.
#[derive(Clone, Debug, Default)]
struct Units(HashMap<String, String>);

impl Units {
    /// Appends the unit to the name, if that name is already in use with another unit.
    fn disambiguate(&mut self, name: &mut String, unit: &str) {
        if !unit.is_empty() && self.0.entry(name.clone()).or_insert_with(|| unit.to_owned()) != unit {
            *name = format!("{name} ({unit})");
        }
    }
}

/// How one source's ids map to the catalog's: tracks, sites, counters and metrics.
#[derive(Clone, Debug, Default)]
pub struct SourceIds([IdMap; 4]);

/// The entries that changed, on their way to the store. They are borrowed, since they may be all of a large catalog.
#[derive(Serialize)]
pub struct NewChanges<'a> {
    tracks: Vec<(u32, &'a Entry<Track>)>,
    sites: Vec<(u32, &'a Entry<Site>)>,
    counters: Vec<(u32, &'a Entry<Counter>)>,
    metrics: Vec<(u32, &'a Entry<Metric>)>,
}

/// [`NewChanges`] as they come back from the store.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CatalogChanges {
    tracks: Vec<(u32, Entry<Track>)>,
    sites: Vec<(u32, Entry<Site>)>,
    counters: Vec<(u32, Entry<Counter>)>,
    metrics: Vec<(u32, Entry<Metric>)>,
}

impl Catalog {
    pub fn track(&self, id: TrackId) -> &Track {
        self.tracks.get(id.0)
    }

    pub fn site(&self, id: SiteId) -> &Site {
        self.sites.get(id.0)
    }

    /// Changes the names for which `rename` gives another. The catalog can then be read, but must take no more batches.
    pub fn rename_sites(&mut self, rename: impl Fn(&str) -> Option<String>) {
        for Entry { definition: site, .. } in &mut self.sites.entries {
            for text in [&mut site.name, &mut site.function] {
                if let Some(new) = rename(text) {
                    *text = new;
                }
            }
        }
    }

    /// Edits the metrics that no self-contained batch defined. The edits are not stored.
    pub(crate) fn edit_metrics(&mut self, edit: impl Fn(&mut Metric)) {
        for id in 0..self.metrics.entries.len() {
            let mut entry = self.metrics.entries[id].clone();
            if !entry.shared {
                edit(&mut entry.definition);
                self.metrics.replace(id as u32, entry);
            }
        }
    }

    pub fn counter(&self, id: CounterId) -> &Counter {
        self.counters.get(id.0)
    }

    pub fn metric(&self, id: MetricId) -> &Metric {
        self.metrics.get(id.0)
    }

    pub fn tracks(&self) -> impl ExactSizeIterator<Item = (TrackId, &Track)> {
        self.tracks.iter().map(|(id, track)| (TrackId(id), track))
    }

    pub fn sites(&self) -> impl ExactSizeIterator<Item = (SiteId, &Site)> {
        self.sites.iter().map(|(id, site)| (SiteId(id), site))
    }

    pub fn counters(&self) -> impl ExactSizeIterator<Item = (CounterId, &Counter)> {
        self.counters.iter().map(|(id, counter)| (CounterId(id), counter))
    }

    pub fn metrics(&self) -> impl ExactSizeIterator<Item = (MetricId, &Metric)> {
        self.metrics.iter().map(|(id, metric)| (MetricId(id), metric))
    }

    /// The metrics that a query can choose.
    pub fn profile_metrics(&self) -> impl Iterator<Item = (MetricId, &Metric)> {
        self.metrics().filter(|(_, metric)| metric.is_profile())
    }

    /// A stack's frames, leaf first, with each inlined frame followed by those that it was inlined into.
    pub fn frames<'a>(&'a self, stack: &'a [SiteId]) -> impl Iterator<Item = SiteId> + 'a {
        let chain = |&id| std::iter::successors(Some(id), |&id| self.site(id).inlined_into).take(MAX_INLINED_FRAMES);
        stack.iter().flat_map(chain)
    }

    pub fn largest_table_len(&self) -> usize {
        let sizes = [self.tracks().len(), self.sites().len(), self.counters().len(), self.metrics().len()];
        sizes.into_iter().max().unwrap_or(0)
    }

    /// The size of all the names in the catalog.
    pub fn name_bytes(&self) -> usize {
        self.tracks.name_bytes + self.sites.name_bytes + self.counters.name_bytes + self.metrics.name_bytes
    }

    /// About how much memory it takes. The names of counters and metrics are kept a second time, beside their units.
    pub fn weight(&self) -> usize {
        self.tracks.weight() + self.sites.weight() + 2 * (self.counters.weight() + self.metrics.weight())
    }

    /// The bytes of names in a stack, with each frame counted as often as it occurs.
    pub fn stack_name_bytes(&self, stack: &[SiteId]) -> usize {
        self.frames(stack).map(|site| self.site(site).name.len()).sum()
    }

    /// Takes the definitions out of a file's or a capture's batch and rewrites its events to the catalog's ids.
    pub fn adopt(&mut self, batch: &mut Batch, ids: &mut SourceIds) {
        self.translate(batch, ids, None);
    }

    /// Like [`Self::adopt`], for plain spans. Gives the catalog's id of their track.
    pub fn adopt_plain(&mut self, track: TrackId, spans: &mut [PlainSpan], ids: &mut SourceIds) -> TrackId {
        let mut ids = self.translation(ids, None, false);
        spans.iter_mut().for_each(|span| ids.site(&mut span.site));
        TrackId(ids.tracks.translate(track.0))
    }

    /// Like [`Self::adopt`], for batch `number` of a stream. Of two definitions of an id, the higher number's wins.
    pub fn adopt_numbered(&mut self, batch: &mut Batch, number: u64) {
        let mut ids = std::mem::take(&mut self.stream_ids);
        self.translate(batch, &mut ids, Some(number));
        self.stream_ids = ids;
    }

    fn translate(&mut self, batch: &mut Batch, ids: &mut SourceIds, number: Option<u64>) {
        for (_, Counter { name, unit }) in &mut batch.counters {
            self.counter_units.disambiguate(name, unit);
        }
        for (_, Metric { name, unit, .. }) in &mut batch.metrics {
            self.metric_units.disambiguate(name, unit);
        }
        let by_content = std::mem::take(&mut batch.self_contained);
        let mut batch_ids = SourceIds::default();
        let (ids, number) = if by_content { (&mut batch_ids, None) } else { (ids, number) };
        let mut ids = self.translation(ids, number, by_content);
        batch.tracks.drain(..).for_each(|(id, track)| ids.tracks.define(id.0, track));
        batch.counters.drain(..).for_each(|(id, counter)| ids.counters.define(id.0, counter));
        batch.metrics.drain(..).for_each(|(id, metric)| ids.metrics.define(id.0, metric));
        for (id, mut site) in batch.sites.drain(..) {
            site.inlined_into.iter_mut().for_each(|caller| ids.site(caller));
            ids.sites.define(id.0, site);
        }
        batch.visit_events(&mut ids);
    }

    fn translation<'a>(&'a mut self, ids: &'a mut SourceIds, number: Option<u64>, by_content: bool) -> Translation<'a> {
        let [tracks, sites, counters, metrics] = &mut ids.0;
        Translation {
            tracks: Mapping { table: &mut self.tracks, ids: tracks, number, by_content },
            sites: Mapping { table: &mut self.sites, ids: sites, number, by_content },
            counters: Mapping { table: &mut self.counters, ids: counters, number, by_content },
            metrics: Mapping { table: &mut self.metrics, ids: metrics, number, by_content },
        }
    }

    /// What changed since the last call, or with `everything` the whole catalog. `None` if that is nothing.
    pub fn take_changes(&mut self, everything: bool) -> Option<NewChanges<'_>> {
        let changes = NewChanges {
            tracks: self.tracks.take_changes(everything),
            sites: self.sites.take_changes(everything),
            counters: self.counters.take_changes(everything),
            metrics: self.metrics.take_changes(everything),
        };
        let entries = changes.tracks.len() + changes.sites.len() + changes.counters.len() + changes.metrics.len();
        (entries > 0).then_some(changes)
    }

    /// Replays stored changes, which must come in the order that they were taken.
    pub fn restore(&mut self, changes: CatalogChanges) {
        for (_, Entry { definition, .. }) in &changes.counters {
            self.counter_units.disambiguate(&mut definition.name.clone(), &definition.unit);
        }
        for (_, Entry { definition, .. }) in &changes.metrics {
            self.metric_units.disambiguate(&mut definition.name.clone(), &definition.unit);
        }
        let [tracks, sites, counters, metrics] = &mut self.stream_ids.0;
        self.tracks.restore(changes.tracks, tracks);
        self.sites.restore(changes.sites, sites);
        self.counters.restore(changes.counters, counters);
        self.metrics.restore(changes.metrics, metrics);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Entry<T> {
    definition: T,
    /// Its id in the session's numbered batches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stream_id: Option<u32>,
    /// The numbered batch that defined it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    defined_in: Option<u64>,
    /// The entry came from a self-contained batch, so other such batches may share it and none redefines it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    shared: bool,
}

#[derive(Clone, Debug, Default)]
struct Table<T> {
    entries: Vec<Entry<T>>,
    /// The ids of the shared entries, by the hash of their definitions.
    shared: HashTable<u32>,
    hasher: RandomState,
    name_bytes: usize,
    changed: BTreeSet<u32>,
    unknown: T,
}

impl<T: Definition> Table<T> {
    fn get(&self, id: u32) -> &T {
        self.entries.get(id as usize).map_or(&self.unknown, |entry| &entry.definition)
    }

    fn iter(&self) -> impl ExactSizeIterator<Item = (u32, &T)> {
        self.entries.iter().enumerate().map(|(id, entry)| (id as u32, &entry.definition))
    }

    fn weight(&self) -> usize {
        size_of_val(&self.entries[..]) + self.entries.len() * ALLOCATION_BYTES + self.name_bytes
    }

    fn find_shared(&self, definition: &T) -> Option<u32> {
        self.shared.find(self.hasher.hash_one(definition), |&id| self.get(id) == definition).copied()
    }

    fn append(&mut self, entry: Entry<T>) -> u32 {
        let id = self.entries.len() as u32;
        let is_shared = entry.shared;
        self.name_bytes += entry.definition.name_bytes();
        self.entries.push(entry);
        if is_shared {
            let hash = |id: &u32| self.hasher.hash_one(&self.entries[*id as usize].definition);
            self.shared.insert_unique(hash(&id), id, hash);
        }
        id
    }

    /// A shared entry is never given another definition, so its place in the index stays right.
    fn replace(&mut self, id: u32, entry: Entry<T>) {
        self.name_bytes += entry.definition.name_bytes();
        let replaced = std::mem::replace(&mut self.entries[id as usize], entry);
        self.name_bytes -= replaced.definition.name_bytes();
    }

    fn take_changes(&mut self, everything: bool) -> Vec<(u32, &Entry<T>)> {
        let changed = std::mem::take(&mut self.changed);
        if everything {
            return (0..).zip(&self.entries).collect();
        }
        changed.into_iter().map(|id| (id, &self.entries[id as usize])).collect()
    }

    fn restore(&mut self, changes: Vec<(u32, Entry<T>)>, stream_ids: &mut IdMap) {
        let known = self.entries.len();
        self.entries.reserve_exact(changes.iter().filter(|(id, _)| *id as usize >= known).count());
        for (id, entry) in changes {
            if let Some(stream_id) = entry.stream_id {
                stream_ids.insert(stream_id, id);
            }
            if (id as usize) < self.entries.len() {
                self.replace(id, entry);
            } else {
                self.append(entry);
            }
        }
    }
}

/// Maps a source's ids to the catalog's. Most sources count from 0, so small ids are looked up in an array.
#[derive(Clone, Debug, Default)]
struct IdMap {
    low: Vec<Option<u32>>,
    high: HashMap<u32, u32>,
}

impl IdMap {
    const LOW_IDS: u32 = 1 << 16;

    fn insert(&mut self, id: u32, mapped: u32) {
        if id < Self::LOW_IDS {
            self.low.resize(self.low.len().max(id as usize + 1), None);
            self.low[id as usize] = Some(mapped);
        } else {
            self.high.insert(id, mapped);
        }
    }
}

struct Mapping<'a, T> {
    table: &'a mut Table<T>,
    ids: &'a mut IdMap,
    number: Option<u64>,
    by_content: bool,
}

impl<T: Definition> Mapping<'_, T> {
    #[inline(always)]
    fn translate(&mut self, id: u32) -> u32 {
        match self.ids.low.get(id as usize) {
            Some(&Some(mapped)) => mapped,
            _ => self.translate_slowly(id),
        }
    }

    #[inline(never)]
    fn translate_slowly(&mut self, id: u32) -> u32 {
        self.ids.high.get(&id).copied().unwrap_or_else(|| self.add(id, T::unnamed(id)))
    }

    #[cold]
    fn add(&mut self, id: u32, definition: T) -> u32 {
        let shared = self.by_content;
        let known = if shared { self.table.find_shared(&definition) } else { None };
        let mapped = known.unwrap_or_else(|| {
            let stream_id = self.number.map(|_| id);
            let mapped = self.table.append(Entry { definition, stream_id, defined_in: None, shared });
            self.table.changed.insert(mapped);
            mapped
        });
        self.ids.insert(id, mapped);
        mapped
    }

    fn define(&mut self, id: u32, definition: T) {
        if self.by_content {
            self.add(id, definition);
            return;
        }
        let mapped = self.translate(id);
        let entry = &self.table.entries[mapped as usize];
        if self.number >= entry.defined_in && (entry.defined_in != self.number || entry.definition != definition) {
            let entry = Entry { definition, defined_in: self.number, stream_id: entry.stream_id, shared: entry.shared };
            self.table.replace(mapped, entry);
            self.table.changed.insert(mapped);
        }
    }
}

struct Translation<'a> {
    tracks: Mapping<'a, Track>,
    sites: Mapping<'a, Site>,
    counters: Mapping<'a, Counter>,
    metrics: Mapping<'a, Metric>,
}

/// A session's only source mostly has the catalog's ids already. Skipping the store then keeps the batch's cache lines
/// clean, so the processor need not write them back.
#[inline]
fn store_if_changed(mapped: u32, id: &mut u32) {
    if *id != mapped {
        *id = mapped;
    }
}

impl Visitor for Translation<'_> {
    #[inline]
    fn track(&mut self, id: &mut TrackId) {
        store_if_changed(self.tracks.translate(id.0), &mut id.0);
    }

    #[inline]
    fn site(&mut self, id: &mut SiteId) {
        store_if_changed(self.sites.translate(id.0), &mut id.0);
    }

    fn counter(&mut self, id: &mut CounterId) {
        id.0 = self.counters.translate(id.0);
    }

    fn metric(&mut self, id: &mut MetricId) {
        id.0 = self.metrics.translate(id.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn using(site: u32, name: Option<&str>) -> Batch {
        Batch {
            sites: name.map(|name| (SiteId(site), Site::named(name))).into_iter().collect(),
            spans: vec![Span::new(TrackId(7), SiteId(site), 0, 1)],
            ..Batch::default()
        }
    }

    #[test]
    fn the_highest_batch_names_an_id_across_a_restore() {
        let mut first = Catalog::default();
        let mut early = using(4_000_000_000, None);
        first.adopt_numbered(&mut early, 0);
        assert_eq!(first.site(early.spans[0].site).name, "(site 4000000000)");
        first.adopt_numbered(&mut using(4_000_000_000, Some("newer")), 5);

        let mut second = Catalog::default();
        let stored = serde_json::to_string(&first.take_changes(false)).unwrap();
        second.restore(serde_json::from_str(&stored).unwrap());
        second.adopt_numbered(&mut using(4_000_000_000, Some("older")), 3);
        assert_eq!(second.sites().len(), 1);
        assert_eq!(second.site(early.spans[0].site).name, "newer");
        assert_eq!((first.name_bytes(), second.name_bytes()), ("(track 7)newer".len(), "(track 7)newer".len()));
    }

    #[test]
    fn self_contained_batches_share_equal_definitions() {
        let mut catalog = Catalog::default();
        for (number, (id, name)) in (0..).zip([(0, "a"), (0, "b"), (9, "a")]) {
            let mut batch = Batch { self_contained: true, ..using(id, Some(name)) };
            catalog.adopt_numbered(&mut batch, number);
            assert_eq!(catalog.site(batch.spans[0].site).name, name);
        }
        assert_eq!(catalog.sites().len(), 2);
    }
}
