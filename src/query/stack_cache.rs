//! The stacks of whole ended sessions, kept so that only the first flame graph or `top` of each reads its blocks.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::model::{Session, SiteId, WeightedStack};

const MAX_BYTES: usize = 32 << 20;
const MAX_ENTRY_BYTES: usize = MAX_BYTES / 4;
const MAX_ENTRIES: usize = 1024;

#[derive(PartialEq)]
pub struct Key {
    session: i64,
    /// Between them, these change whenever the session's events do.
    revision: u64,
    batches: u64,
    metric: String,
}

impl Key {
    pub fn new(session: &Session, metric: &str) -> Self {
        let (revision, batches) = (session.storage.revision, session.stream.received);
        Self { session: session.key, revision, batches, metric: metric.to_owned() }
    }
}

#[derive(Default)]
pub struct Entry {
    frames: Vec<SiteId>,
    /// How many of the frames each stack takes, and its value.
    stacks: Vec<(usize, i64)>,
}

impl Entry {
    /// `None` once it has grown too large to keep.
    pub fn with(mut self, chunk: &[WeightedStack]) -> Option<Self> {
        for (stack, values) in chunk {
            self.frames.extend(&stack.frames);
            self.stacks.push((stack.frames.len(), values[0]));
            if self.bytes() > MAX_ENTRY_BYTES {
                return None;
            }
        }
        Some(self)
    }

    pub fn replay(&self, visit: &mut dyn FnMut(&[SiteId], i64) -> Result<()>) -> Result<()> {
        let mut rest = &self.frames[..];
        for &(length, value) in &self.stacks {
            let (frames, later) = rest.split_at(length);
            visit(frames, value)?;
            rest = later;
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.frames[..]) + size_of_val(&self.stacks[..])
    }
}

/// Most recently used first.
#[derive(Default)]
pub struct StackCache(Mutex<VecDeque<(Key, Arc<Entry>)>>);

impl StackCache {
    pub fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        let mut entries = self.entries();
        let position = entries.iter().position(|(known, _)| known == key)?;
        let (key, entry) = entries.remove(position)?;
        entries.push_front((key, entry.clone()));
        Some(entry)
    }

    pub fn insert(&self, key: Key, mut entry: Entry) {
        entry.frames.shrink_to_fit();
        entry.stacks.shrink_to_fit();
        let mut entries = self.entries();
        entries.retain(|(known, _)| (known.session, &known.metric) != (key.session, &key.metric));
        entries.push_front((key, Arc::new(entry)));
        entries.truncate(MAX_ENTRIES);
        let mut bytes = 0;
        entries.retain(|(_, entry)| {
            bytes += entry.bytes();
            bytes <= MAX_BYTES
        });
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<(Key, Arc<Entry>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
