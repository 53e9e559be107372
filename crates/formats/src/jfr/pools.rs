//! Where the constants of a chunk are. They may be most of a large file, so only the position of each is kept.

use std::ops::Range;

use foldhash::HashMap;
use tracedock_model::DiagnosticCode;

use super::cursor::{Cursor, Fault, Result};
use super::memory::Memory;
use super::record::skip_value;
use super::types::Types;
use crate::Recorder;

/// What an id and a position take in a list that has grown by doubling.
const ENTRY_BYTES: usize = 32;

pub struct Pools<'a> {
    /// For the id of each type, the ids and positions of its constants, sorted.
    by_type: HashMap<u64, Vec<(u64, u64)>>,
    memory: Memory<'a>,
}

impl<'a> Pools<'a> {
    pub fn index(
        cursor: &mut Cursor,
        types: &Types,
        checkpoints: &[Range<u64>],
        recorder: &'a Recorder,
    ) -> Result<Self> {
        let mut pools = Self { by_type: HashMap::default(), memory: Memory::new(recorder) };
        for body in checkpoints {
            cursor.enter(body.clone());
            match pools.add_checkpoint(cursor, types) {
                Err(Fault::Invalid(reason)) => {
                    let message = format!("the constants from byte {} are damaged: {reason}", body.start);
                    recorder.report(DiagnosticCode::UnreadableData.loss(message));
                }
                result => result?,
            }
        }
        pools.by_type.values_mut().for_each(|pool| pool.sort_unstable());
        Ok(pools)
    }

    fn add_checkpoint(&mut self, cursor: &mut Cursor, types: &Types) -> Result<()> {
        // The start time, the duration, the distance to the previous checkpoint, and a byte of flags.
        for _ in 0..3 {
            cursor.varint()?;
        }
        cursor.byte()?;
        for _ in 0..cursor.count()? {
            let type_id = cursor.varint()?;
            let type_index = types.index_of(type_id).ok_or(Fault::Invalid("a pool's type is undefined"))?;
            let count = cursor.count()?;
            if !self.memory.retain((count as usize).saturating_mul(ENTRY_BYTES)) {
                break;
            }
            let pool = self.by_type.entry(type_id).or_default();
            for _ in 0..count {
                let id = cursor.varint()?;
                let position = cursor.position();
                skip_value(cursor, types, type_index)?;
                pool.push((id, position));
            }
        }
        Ok(())
    }

    /// Where a constant is defined more than once, the JDK's reader too takes the first.
    pub fn position(&self, type_id: u64, id: u64) -> Option<u64> {
        let pool = self.by_type.get(&type_id)?;
        let (found, position) = pool.get(pool.partition_point(|(other, _)| *other < id))?;
        (*found == id).then_some(*position)
    }
}
