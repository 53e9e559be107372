//! Names that outlive the sessions they came from, numbered in the order that they were met.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::error::Result;
use crate::query::engine::memory_budget::{Account, Held};

/// About what a name takes beside its text: its entry, its place in the index, and the allocator's share.
const ENTRY_BYTES: usize = 56;

pub struct NameTable {
    names: IndexSet<Box<str>, RandomState>,
    held: Held,
}

impl NameTable {
    pub fn new(memory: &Arc<Account>) -> Result<Self> {
        Ok(Self { names: IndexSet::default(), held: memory.hold(0)? })
    }

    pub fn name(&self, index: usize) -> &str {
        &self.names[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.get_index_of(name)
    }

    /// Returns the name's index. A new name is charged to the query.
    pub fn insert(&mut self, name: &str) -> Result<usize> {
        if let Some(index) = self.find(name) {
            return Ok(index);
        }
        self.held.add(ENTRY_BYTES + name.len())?;
        Ok(self.names.insert_full(name.into()).0)
    }
}
