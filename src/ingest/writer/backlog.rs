//! Encoded blocks that wait in a temporary file while the database is unavailable.

use std::collections::VecDeque;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytesize::ByteSize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracedock_blocks::{Block, BlockInfo};

use crate::error::{Code, Result};

const UNIT_BYTES: u64 = 1 << 10;

/// The disk space that all backlogs share.
#[derive(Clone)]
pub struct BacklogSpace {
    free_units: Arc<Semaphore>,
    total_bytes: u64,
}

impl BacklogSpace {
    pub fn new(total_bytes: u64) -> Self {
        let units = (total_bytes / UNIT_BYTES).min(Semaphore::MAX_PERMITS as u64);
        Self { free_units: Arc::new(Semaphore::new(units as usize)), total_bytes }
    }

    fn reserve(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        let units = u32::try_from(bytes.div_ceil(UNIT_BYTES)).unwrap_or(u32::MAX);
        self.free_units.clone().try_acquire_many_owned(units).map_err(|_| {
            let size = ByteSize(self.total_bytes);
            Code::StorageFull.with(format!("the {size} for captures to wait in is used up (--tracy-backlog-size)"))
        })
    }
}

/// Blocks come out in the order that they went in. The file and its space are given back when this is dropped.
pub struct Backlog {
    file: File,
    /// Each block's entry and the length of its data.
    index: VecDeque<(BlockInfo, usize)>,
    read_offset: u64,
    write_offset: u64,
    reserved: Vec<OwnedSemaphorePermit>,
}

impl Backlog {
    pub fn new() -> Result<Self> {
        let file = tempfile::tempfile()?;
        Ok(Self { file, index: VecDeque::new(), read_offset: 0, write_offset: 0, reserved: Vec::new() })
    }

    /// Takes all the blocks, or after an error none.
    pub fn append(&mut self, blocks: &mut Vec<Block>, space: &BacklogSpace) -> Result<()> {
        let reserved = space.reserve(blocks.iter().map(|block| block.data.len() as u64).sum())?;
        let mut offset = self.write_offset;
        for block in blocks.iter() {
            self.file.write_all_at(&block.data, offset)?;
            offset += block.data.len() as u64;
        }
        self.write_offset = offset;
        self.reserved.push(reserved);
        self.index.extend(blocks.drain(..).map(|block| (block.info, block.data.len())));
        Ok(())
    }

    /// The `seq` of the first block and one more than that of the last, if there are any.
    pub fn seqs(&self) -> Option<std::ops::Range<i64>> {
        Some(self.index.front()?.0.seq..self.index.back()?.0.seq + 1)
    }

    /// The oldest blocks, until they add up to `bytes`.
    pub fn take(&mut self, bytes: usize) -> Result<Vec<Block>> {
        let end_offset = self.read_offset + bytes as u64;
        let mut blocks = Vec::new();
        while self.read_offset < end_offset
            && let Some((info, length)) = self.index.pop_front()
        {
            let mut data = vec![0; length];
            self.file.read_exact_at(&mut data, self.read_offset)?;
            self.read_offset += length as u64;
            blocks.push(Block { info, data: data.into() });
        }
        Ok(blocks)
    }
}
