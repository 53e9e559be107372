//! Caches the stacks of whole ended sessions, so that only the first query of a session reads its blocks.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tracedock_model::{Session, SiteId};

const MAX_BYTES: usize = 32 << 20;
const MAX_ENTRY_BYTES: usize = MAX_BYTES / 4;
const MAX_ENTRIES: usize = 1024;

#[derive(PartialEq)]
struct Key {
    session: i64,
    /// At least one of these two changes whenever the session's events do.
    revision: u64,
    batches: u64,
    content: Content,
}

#[derive(Clone, PartialEq)]
pub enum Content {
    /// The session's stacks, in the metric of this name.
    Stacks(String),
    /// The recursive time of each site, stored as a stack of that site alone.
    Recursion { grouping: u8, counts_open_spans: bool },
}

impl Key {
    fn new(session: &Session, content: Content) -> Self {
        Self { session: session.key, revision: session.storage.revision, batches: session.stream.received, content }
    }
}

#[derive(Default)]
pub struct CachedStacks {
    frames: Vec<SiteId>,
    /// How many of the frames each stack takes, and its value.
    stacks: Vec<(usize, i64)>,
}

impl CachedStacks {
    /// Adds a stack. `None` once the entry has grown too large to keep.
    pub fn with(mut self, frames: &[SiteId], value: i64) -> Option<Self> {
        self.frames.extend(frames);
        self.stacks.push((frames.len(), value));
        (self.bytes() <= MAX_ENTRY_BYTES).then_some(self)
    }

    pub fn stacks(&self) -> impl Iterator<Item = (&[SiteId], i64)> {
        let mut rest = &self.frames[..];
        self.stacks.iter().filter_map(move |&(length, value)| Some((rest.split_off(..length)?, value)))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.frames[..]) + size_of_val(&self.stacks[..])
    }
}

/// Most recently used first.
#[derive(Default)]
pub struct StackCache(Mutex<VecDeque<(Key, Arc<CachedStacks>)>>);

impl StackCache {
    pub fn get(&self, session: &Session, content: &Content) -> Option<Arc<CachedStacks>> {
        let key = Key::new(session, content.clone());
        let mut entries = self.0.lock();
        let position = entries.iter().position(|(known, _)| *known == key)?;
        let (key, entry) = entries.remove(position)?;
        entries.push_front((key, entry.clone()));
        Some(entry)
    }

    pub fn insert(&self, session: &Session, content: Content, mut entry: CachedStacks) {
        let key = Key::new(session, content);
        entry.frames.shrink_to_fit();
        entry.stacks.shrink_to_fit();
        let mut entries = self.0.lock();
        entries.retain(|(known, _)| (known.session, &known.content) != (key.session, &key.content));
        entries.push_front((key, Arc::new(entry)));
        entries.truncate(MAX_ENTRIES);
        let mut bytes = 0;
        entries.retain(|(_, entry)| {
            bytes += entry.bytes();
            bytes <= MAX_BYTES
        });
    }
}
