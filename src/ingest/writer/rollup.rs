//! Making the rollup of a session that has ended.

use tracedock_analysis::{Contents, FunctionCosts, Names, Rollup};
use tracedock_model::Sample;

use super::builder::BlockBuilder;
use super::transaction::LeasedSession;
use crate::error::Result;

/// The rollup of a session with more samples has no functions, so that ending it stays quick.
const MAX_SAMPLES: i64 = 1 << 20;

pub fn build(contents: &Contents, blocks: &BlockBuilder, lease: &LeasedSession) -> Rollup {
    let is_affordable = blocks.of_kind::<Sample>().map(|info| info.rows).sum::<i64>() <= MAX_SAMPLES;
    let mut costs = FunctionCosts::new(&contents.catalog, Names::All).filter(|_| is_affordable);
    if let Some(Err(error)) = costs.as_mut().map(|costs| add_samples(costs, blocks, lease)) {
        // A rollup only saves time, so trouble with it must not keep a session from ending.
        tracing::warn!(session = %lease.session.id, %error, "the rollup is left without functions");
        costs = None;
    }
    Rollup::new(contents, costs, Names::All)
}

fn add_samples(costs: &mut FunctionCosts, blocks: &BlockBuilder, lease: &LeasedSession) -> Result<()> {
    let mut samples = Vec::new();
    for info in blocks.of_kind::<Sample>() {
        lease.read_block(blocks, info)?.decode(&mut samples)?;
        costs.add(&samples);
    }
    costs.add(&blocks.buffer.samples);
    Ok(())
}
