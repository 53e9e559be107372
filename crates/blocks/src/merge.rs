//! The spans of many blocks in [`Span::order`], in bounded memory.
//!
//! Each block is sorted, and the index says where it begins. Blocks that follow one another are merged as they are read.
//! If too many overlap, as when each holds several tracks, the spans that are left are sorted on disk.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;
use std::vec::IntoIter;

use tracedock_model::{Event, Span, TrackId};
use tracedock_sort::{Sorted, Spill};

use crate::order::NO_POSITION;
use crate::{BlockInfo, Stored, span_sorter};

const MAX_OPEN_BYTES: usize = 20 << 20;

/// Equal spans come in the order of their blocks.
pub struct SpanMerge<'a> {
    blocks: &'a [BlockInfo],
    /// Indexes into `blocks`, with the block that begins first at the end.
    unread: Vec<usize>,
    /// Each block's remaining spans and their memory, by index. The last entry is for the spans that are in no block.
    open: Vec<(IntoIter<Span>, usize)>,
    open_bytes: usize,
    max_open_bytes: usize,
    /// The key of each open block's next span, and the block's index.
    heads: BinaryHeap<Reverse<(<Span as Spill>::Key, usize)>>,
    sorted: Option<Sorted<Span>>,
}

/// A lower bound on the track and start of the block's spans.
fn beginning(block: &BlockInfo) -> (TrackId, Option<i64>) {
    (TrackId(block.first_track as u32), Some(block.first_position).filter(|position| *position != NO_POSITION))
}

impl<'a> SpanMerge<'a> {
    /// `unstored` are spans that are in no block.
    pub fn new(blocks: &'a [BlockInfo], unstored: Vec<Span>) -> Self {
        Self::within(MAX_OPEN_BYTES, blocks, unstored)
    }

    pub(crate) fn within(max_open_bytes: usize, blocks: &'a [BlockInfo], mut unstored: Vec<Span>) -> Self {
        let mut unread: Vec<_> = (0..blocks.len()).collect();
        unread.sort_by_key(|&place| Reverse(beginning(&blocks[place])));
        let open = vec![Default::default(); blocks.len() + 1];
        let mut merge =
            Self { blocks, unread, open, open_bytes: 0, max_open_bytes, heads: BinaryHeap::new(), sorted: None };
        Span::sort(&mut unstored);
        merge.add(blocks.len(), unstored);
        merge
    }

    /// `read` gives a block's spans, and is called once for each block.
    #[inline]
    pub fn next<E: From<io::Error>>(
        &mut self,
        mut read: impl FnMut(&BlockInfo) -> Result<Vec<Span>, E>,
    ) -> Result<Option<Span>, E> {
        while let Some(&place) = self.unread.last()
            && self.heads.peek().is_none_or(|Reverse((key, _))| beginning(&self.blocks[place]) <= (key.0, key.1))
        {
            if self.open_bytes > self.max_open_bytes {
                self.sort_the_rest(&mut read)?;
            } else {
                self.unread.pop();
                self.add(place, read(&self.blocks[place])?);
            }
        }
        let Some(mut least) = self.heads.peek_mut() else {
            return Ok(self.sorted.as_mut().and_then(Iterator::next).transpose()?);
        };
        let Reverse((_, place)) = *least;
        let spans = &mut self.open[place].0;
        let span = spans.next();
        if let Some(following) = spans.as_slice().first() {
            *least = Reverse((following.order(), place));
        } else {
            PeekMut::pop(least);
            self.open_bytes -= std::mem::take(&mut self.open[place]).1;
        }
        Ok(span)
    }

    fn add(&mut self, place: usize, spans: Vec<Span>) {
        if let Some(first) = spans.first() {
            let bytes = Span::weight(&spans);
            self.heads.push(Reverse((first.order(), place)));
            self.open[place] = (spans.into_iter(), bytes);
            self.open_bytes += bytes;
        }
    }

    #[cold]
    fn sort_the_rest<E: From<io::Error>>(
        &mut self,
        mut read: impl FnMut(&BlockInfo) -> Result<Vec<Span>, E>,
    ) -> Result<(), E> {
        let mut sorter = span_sorter();
        let mut unread = std::mem::take(&mut self.unread);
        unread.sort_unstable();
        self.heads.clear();
        for (place, (mut spans, _)) in std::mem::take(&mut self.open).into_iter().enumerate() {
            if unread.binary_search(&place).is_ok() {
                spans = read(&self.blocks[place])?.into_iter();
            }
            spans.try_for_each(|span| sorter.push(&span))?;
        }
        self.sorted = Some(sorter.finish()?);
        Ok(())
    }
}
