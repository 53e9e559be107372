//! Making the rollup of a session that has ended.

use tracedock_analysis::{FunctionCosts, Names, Rollup};
use tracedock_model::Sample;

use super::Writer;
use crate::error::Result;

/// The rollup of a session with more samples has no functions, so that ending it stays quick.
const MAX_SAMPLES: i64 = 1 << 20;

impl Writer {
    pub fn rollup(&self) -> Rollup {
        // A rollup only saves time, so trouble with it must not keep a session from ending.
        let functions = self.function_costs().unwrap_or_else(|error| {
            tracing::warn!(session = %self.session().id, %error, "the rollup is left without functions");
            None
        });
        Rollup::new(&self.contents, functions, Names::All)
    }

    fn function_costs(&self) -> Result<Option<FunctionCosts<'_>>> {
        let blocks = self.blocks.iter().filter(|info| info.holds::<Sample>());
        let is_affordable = blocks.clone().map(|info| info.rows).sum::<i64>() <= MAX_SAMPLES;
        let Some(mut costs) = FunctionCosts::new(&self.contents.catalog, Names::All).filter(|_| is_affordable) else {
            return Ok(None);
        };
        let mut samples = Vec::new();
        for info in blocks {
            match self.pending.writes.blocks.iter().find(|block| block.info.seq == info.seq) {
                Some(unsent) => unsent.decode(&mut samples)?,
                None => self.read_block(info, &mut samples)?,
            }
            costs.add(&samples);
        }
        costs.add(&self.buffer.samples);
        Ok(Some(costs))
    }
}
