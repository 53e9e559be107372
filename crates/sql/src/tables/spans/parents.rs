//! Reads spans together with their parents. A parent may lie in another block, so blocks are merged in order.

use std::collections::HashSet;
use std::io;

use tracedock_analysis::{Extents, LinkedParents, OrderedParents};
use tracedock_blocks::{BlockInfo, SpanMerge, TARGET_ROWS};
use tracedock_model::{Event, Kind, Span, TrackId, TrackKind};

use super::SpanReader;
use crate::source::{Memory, OpenSession};
use crate::tables::rows::Output;

/// What a merge keeps of its open blocks, and of a sort on disk.
const MERGE_BYTES: usize = 48 << 20;
const CHUNK_SPANS: usize = TARGET_ROWS / 16;
const CHUNK_BYTES: usize = 1 << 20;

/// What is known of a session's parents before its blocks are merged.
pub struct Lineage {
    extents: Extents,
    linked: LinkedParents,
    _memory: Box<dyn Memory>,
}

impl Lineage {
    pub fn read(session: &dyn OpenSession, mut memory: Box<dyn Memory>) -> io::Result<Self> {
        let catalog = &session.contents().catalog;
        let is_linked = |track: TrackId| catalog.track(track).kind == TrackKind::Linked;
        let tracks: Vec<i64> =
            catalog.tracks().map(|(id, _)| id).filter(|id| is_linked(*id)).map(|id| id.0.into()).collect();
        let mut linked = LinkedParents::default();
        for block in session.blocks(Kind::Span) {
            if tracks.iter().any(|track| (block.first_track..=block.last_track).contains(track)) {
                memory.resize(linked.weight_with(block.rows as usize))?;
                session
                    .read(&block)?
                    .spans
                    .iter()
                    .filter(|span| is_linked(span.track))
                    .for_each(|span| linked.add(span));
            }
        }
        Ok(Self { extents: session.extents()?, linked, _memory: memory })
    }
}

/// Splits the blocks into groups that share no track. Each keeps those that overlap its `wanted` ones in time, since
/// they hold every parent.
pub fn independent_groups(mut blocks: Vec<BlockInfo>, wanted: &[BlockInfo]) -> Vec<Vec<BlockInfo>> {
    blocks.sort_by_key(|block| block.first_track);
    let mut groups = Vec::<Vec<BlockInfo>>::new();
    let mut last_track = i64::MIN;
    for block in blocks {
        let is_apart = block.first_track > last_track;
        last_track = last_track.max(block.last_track);
        match groups.last_mut() {
            Some(group) if !is_apart => group.push(block),
            _ => groups.push(vec![block]),
        }
    }
    groups.retain_mut(|group| {
        let is_wanted = |block: &&BlockInfo| wanted.binary_search_by_key(&block.seq, |block| block.seq).is_ok();
        let bounds = group.iter().filter(is_wanted).map(|block| (block.first_position, block.last_position));
        let Some((first_ns, last_ns)) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else { return false };
        group.retain(|block| block.first_position <= last_ns && block.end_ns >= first_ns);
        // Equal spans come in the order of their blocks.
        group.sort_by_key(|block| block.seq);
        true
    });
    groups
}

impl SpanReader<'_> {
    /// Adds the spans of one of the [`independent_groups`].
    pub fn add_with_parents(&self, blocks: &[BlockInfo], lineage: &Lineage, out: &mut Output) -> io::Result<()> {
        let block_bytes = |block: &BlockInfo| block.rows as usize * size_of::<Span>() + 4 * block.bytes as usize;
        out.make_room(blocks.iter().map(block_bytes).sum::<usize>().min(MERGE_BYTES))?;
        let continued = self.session.continued_spans();
        let continued_keys: HashSet<_> = continued.iter().map(Span::order).collect();
        let mut merge = SpanMerge::new(blocks, continued.to_vec());
        let mut ordered = OrderedParents::new(&lineage.extents);
        let mut chunk = Vec::new();
        loop {
            let mut bytes = 0;
            while chunk.len() < CHUNK_SPANS
                && bytes < CHUNK_BYTES
                && let Some(span) = merge.next(|block| self.session.read(block).map(|batch| batch.spans))?
            {
                let is_linked = self.catalog().track(span.track).kind == TrackKind::Linked;
                let parent = if is_linked { lineage.linked.parent_of(&span) } else { ordered.add(&span) };
                if span.open && continued_keys.contains(&span.order()) {
                    continue;
                }
                bytes += span.heap_bytes();
                chunk.push((span, parent));
            }
            if chunk.is_empty() {
                return Ok(());
            }
            self.add_spans(chunk.iter().map(|(span, parent)| (span, *parent)), out)?;
            chunk.clear();
        }
    }
}
