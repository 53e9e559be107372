//! A session at one moment: its blocks, its uncompacted tail and its running spans, read as one.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde::Serialize;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::stack_cache::StackCache;
use crate::error::{Code, Result};
use crate::model::{Batch, Catalog, Contents, Event, Session, SiteId, Span, Summary, TrackId, for_each_kind};
use crate::store::block::{Block, BlockInfo, Stored};
use crate::store::{Snapshot, Store};

#[derive(Clone, Default)]
pub(super) struct Patience {
    pub deadline: Option<Instant>,
    pub abandoned: CancellationToken,
}

impl Patience {
    pub fn check(&self) -> Result<()> {
        if self.abandoned.is_cancelled() || self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(Code::Timeout.with("the query ran past --query-timeout; narrow it by time or track"));
        }
        Ok(())
    }
}

/// Its methods block.
pub struct View {
    pub session: Session,
    /// With the tail added.
    pub contents: Contents,
    /// The tail is listed here as one more block of each kind, numbered as the next stored block will be.
    blocks: Vec<BlockInfo>,
    /// With the running spans.
    tail: Batch,
    track_ids: OnceLock<Vec<String>>,
    store: Store,
    runtime: Handle,
    pub(super) patience: Patience,
    pub(super) stack_cache: Arc<StackCache>,
}

/// One frame of a stack.
#[derive(Serialize, ToSchema)]
pub struct StackFrame {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl View {
    pub(super) fn new(
        store: Store,
        snapshot: Snapshot,
        patience: Patience,
        stack_cache: Arc<StackCache>,
    ) -> Result<Self> {
        let mut contents = snapshot.contents()?;
        let mut tail = Batch::default();
        for stored in &snapshot.tail {
            let mut batch = stored.decode()?;
            contents.absorb_numbered(&mut batch, stored.number);
            for_each_kind!(E => E::of_mut(&mut tail).append(E::of_mut(&mut batch)));
        }
        tail.spans.extend(contents.running.iter().cloned());

        let Snapshot { session, mut blocks, .. } = snapshot;
        for_each_kind!(E => if !E::of(&tail).is_empty() {
            blocks.push(BlockInfo::describe(session.storage.next_block, E::of(&tail)));
        });
        Ok(Self {
            session,
            contents,
            blocks,
            tail,
            track_ids: OnceLock::new(),
            store,
            runtime: Handle::current(),
            patience,
            stack_cache,
        })
    }

    pub fn catalog(&self) -> &Catalog {
        &self.contents.catalog
    }

    pub fn summary(&self) -> &Summary {
        &self.contents.summary
    }

    /// The index of the blocks that hold this kind of event, oldest first.
    pub fn blocks<E: Stored>(&self) -> impl Iterator<Item = &BlockInfo> {
        self.blocks.iter().filter(|info| info.holds::<E>())
    }

    /// Replaces the contents of `events` with one of [`Self::blocks`], in [`Stored::sort`] order.
    pub fn read<E: Stored>(&self, info: &BlockInfo, events: &mut Vec<E>) -> Result<()> {
        if info.seq < self.session.storage.next_block {
            return self.fetch(info)?.decode(events);
        }
        events.clone_from(E::of(&self.tail));
        E::sort(events);
        Ok(())
    }

    /// Faster than [`Self::read`] for a caller that keeps few of the spans.
    pub fn each_span(&self, info: &BlockInfo, visit: impl FnMut(Span)) -> Result<()> {
        if info.seq < self.session.storage.next_block {
            return self.fetch(info)?.each_span(visit);
        }
        self.tail.spans.iter().cloned().for_each(visit);
        Ok(())
    }

    /// Hands over each block's events, for the blocks whose bounds pass `may_hold`.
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

    pub(super) fn fetch(&self, info: &BlockInfo) -> Result<Block> {
        self.patience.check()?;
        self.runtime.block_on(self.store.read_block(self.session.key, info))
    }

    pub(super) fn stored_blocks(&self, seqs: std::ops::Range<i64>) -> Result<Vec<BlockInfo>> {
        self.runtime.block_on(self.store.blocks_in(self.session.key, seqs))
    }

    /// A track's id in the API. It is the track's name, with `#` and a number added where tracks share one.
    pub fn track_id(&self, track: TrackId) -> &str {
        let ids = self.track_ids.get_or_init(|| {
            let mut uses = HashMap::<&str, usize>::new();
            self.catalog().tracks().for_each(|(_, track)| *uses.entry(&track.name).or_default() += 1);
            let id = |(id, name): (TrackId, &str)| {
                let looks_numbered = name.rsplit_once('#').is_some_and(|(_, number)| number.parse::<u32>().is_ok());
                if uses[name] == 1 && !looks_numbered { name.to_owned() } else { format!("{name}#{}", id.0) }
            };
            self.catalog().tracks().map(|(number, track)| id((number, &track.name))).collect()
        });
        ids.get(track.0 as usize).map_or("", String::as_str)
    }

    pub fn frame(&self, site: SiteId) -> StackFrame {
        let site = self.catalog().site(site);
        StackFrame { name: site.name.clone(), file: known(&site.file), line: Some(site.line).filter(|line| *line > 0) }
    }

    /// Leaf first, with inlined frames spelt out.
    pub fn stack(&self, stack: &[SiteId]) -> Vec<StackFrame> {
        self.catalog().frames(stack).map(|site| self.frame(site)).collect()
    }
}

/// The model writes unknown text as `""`, and the API as null.
pub fn known(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
