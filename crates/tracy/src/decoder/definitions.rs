//! The names behind the decoder's ids. They are kept so that each part of a recording can be given those that it uses.

use tracedock_model::{Counter, Definition, Metric, Site, SiteId, Track};

/// Indexed by id, and `None` until defined.
pub struct Table<T>(Vec<Option<Box<T>>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Definition> Table<T> {
    pub fn len(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.0.get(id as usize)?.as_deref()
    }

    pub fn new_id(&mut self) -> u32 {
        self.0.push(None);
        self.len() - 1
    }

    /// Gives the size of the definition that it replaces.
    pub fn replace(&mut self, id: u32, definition: Option<T>) -> usize {
        let old = std::mem::replace(&mut self.0[id as usize], definition.map(Box::new));
        old.as_deref().map_or(0, size)
    }
}

/// About how much memory a definition takes.
pub fn size<T: Definition>(definition: &T) -> usize {
    size_of::<T>() + definition.name_bytes()
}

#[derive(Default)]
pub struct Definitions {
    pub tracks: Table<Track>,
    pub sites: Table<Site>,
    pub counters: Table<Counter>,
    pub metrics: Table<Metric>,
    /// Sites that no later event refers to, such as those of destroyed locks.
    pub retired_sites: Vec<SiteId>,
    /// Sites that only the part before the latest may still need.
    pub leaving_sites: Vec<SiteId>,
    /// Ids that no part needs any more, and that are given out again.
    pub free_sites: Vec<SiteId>,
}

impl Definitions {
    /// How many sites the latest part may use.
    pub fn site_count(&self) -> u32 {
        self.sites.len() - (self.leaving_sites.len() + self.free_sites.len()) as u32
    }
}
