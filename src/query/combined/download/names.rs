//! The definitions of all the sessions in a download, each once.

use std::hash::Hash;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use tracedock_model::{
    Batch, Catalog, Counter, CounterId, Definition, Metric, MetricId, Site, SiteId, SourceIds, Track, TrackId,
};

use crate::error::Result;
use crate::query::engine::{Account, View};

/// A definition is held here, in the catalog and in the writer's table of strings.
const COPIES: usize = 3;
/// Made-up process and thread ids start above any that Linux gives out.
const FIRST_SPARE_ID: i64 = 1 << 22;

#[derive(Default)]
pub struct Names {
    /// A site comes after the one that it is inlined into.
    sites: IndexSet<Site, RandomState>,
    /// Each with its process, since the series of two processes must not mix.
    counters: IndexSet<(usize, Counter), RandomState>,
    metrics: IndexSet<Metric, RandomState>,
}

/// The id in the download of each of a session's definitions.
pub struct Ids {
    pub sites: Vec<SiteId>,
    pub counters: Vec<CounterId>,
    pub metrics: Vec<MetricId>,
}

impl Names {
    pub fn count(&self) -> usize {
        self.sites.len() + self.counters.len() + self.metrics.len()
    }

    /// Adds the session's definitions that are new.
    pub fn ids(&mut self, process: usize, view: &View) -> Result<Ids> {
        let mut ids = Ids { sites: self.site_ids(view)?, counters: Vec::new(), metrics: Vec::new() };
        for (_, counter) in view.catalog().counters() {
            let index = intern(&mut self.counters, (process, counter.clone()), counter.name_bytes(), &view.memory)?;
            ids.counters.push(CounterId(index));
        }
        for (_, metric) in view.catalog().metrics() {
            ids.metrics.push(MetricId(intern(&mut self.metrics, metric.clone(), metric.name_bytes(), &view.memory)?));
        }
        Ok(ids)
    }

    fn site_ids(&mut self, view: &View) -> Result<Vec<SiteId>> {
        let catalog = view.catalog();
        let mut ids = Vec::new();
        let mut frames = Vec::new();
        for (id, _) in catalog.sites() {
            frames.extend(catalog.frames(&[id]));
            let mut caller = None;
            while let Some(frame) = frames.pop() {
                let site = Site { inlined_into: caller, ..catalog.site(frame).clone() };
                let name_bytes = site.name_bytes();
                caller = Some(SiteId(intern(&mut self.sites, site, name_bytes, &view.memory)?));
            }
            ids.push(caller.expect("a site is the first of its own frames"));
        }
        Ok(ids)
    }

    /// Adds a site that no session defines.
    pub fn own_site(&mut self, name: &str) -> SiteId {
        SiteId(self.sites.insert_full(Site::named(name)).0 as u32)
    }

    pub fn process_of(&self, counter: CounterId) -> Option<usize> {
        self.counters.get_index(counter.0 as usize).map(|(process, _)| *process)
    }

    /// A catalog in which every definition has the id that [`Self::ids`] gave it, and each track its position.
    pub fn catalog(&self, tracks: Vec<Track>) -> Catalog {
        let mut batch = Batch {
            tracks: (0..).map(TrackId).zip(tracks).collect(),
            sites: (0..).map(SiteId).zip(self.sites.iter().cloned()).collect(),
            counters: (0..).map(CounterId).zip(self.counters.iter().map(|(_, counter)| counter.clone())).collect(),
            metrics: (0..).map(MetricId).zip(self.metrics.iter().cloned()).collect(),
            ..Batch::default()
        };
        let mut catalog = Catalog::default();
        catalog.adopt(&mut batch, &mut SourceIds::default());
        catalog
    }
}

fn intern<T: Hash + Eq>(known: &mut IndexSet<T, RandomState>, new: T, bytes: usize, memory: &Account) -> Result<u32> {
    let (index, is_new) = known.insert_full(new);
    if is_new {
        memory.keep(COPIES * (size_of::<T>() + bytes))?;
    }
    Ok(index as u32)
}

/// Viewers merge what shares a pid or a thread id, as processes on two machines or in two containers may. So the first
/// process to use an id keeps it, and any other gets a spare one in its place.
#[derive(Default)]
pub struct SystemIds {
    given: HashMap<(usize, i64), i64>,
    taken: HashSet<i64>,
    spares: i64,
}

impl SystemIds {
    pub fn of(&mut self, process: usize, own_id: i64) -> i64 {
        *self.given.entry((process, own_id)).or_insert_with(|| {
            let mut id = own_id;
            while !self.taken.insert(id) {
                self.spares += 1;
                id = FIRST_SPARE_ID + self.spares;
            }
            id
        })
    }
}
