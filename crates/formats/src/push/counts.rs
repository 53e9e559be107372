//! Limits on how many parts a request has. A part that is empty or bad takes no memory, so nothing else limits the time
//! that is spent on such parts, while other requests wait for their turn.

use tracedock_model::Diagnostic;
use tracedock_model::limits::{LimitExceeded, Limits};

use crate::Recorder;

/// The limit on resources, scopes, series and profiles together.
const MAX_GROUPS: u64 = 1 << 16;
const MAX_FAILURES: u64 = 1 << 16;
/// There may be one span, sample or line for this many bytes of the largest batch. So many could not be held anyway.
const BYTES_PER_ITEM: u64 = 16;

/// Counts the parts of a request before any of them is decoded.
pub struct Parts {
    groups: u64,
    items: u64,
    max_items: u64,
}

impl Parts {
    pub fn new(limits: &Limits) -> Self {
        Self { groups: 0, items: 0, max_items: limits.max_batch_size / BYTES_PER_ITEM }
    }

    pub fn add_group(&mut self) -> Result<(), LimitExceeded> {
        self.groups += 1;
        let what = "the number of resources, scopes, series and profiles in a request";
        if self.groups > MAX_GROUPS { Err(LimitExceeded::fixed(what, MAX_GROUPS)) } else { Ok(()) }
    }

    pub fn add_item(&mut self) -> Result<(), LimitExceeded> {
        self.items += 1;
        let what = "the number of spans or samples in a request";
        if self.items > self.max_items {
            Err(LimitExceeded::count(what, self.max_items, "max-batch-size"))
        } else {
            Ok(())
        }
    }
}

/// Counts the spans or samples of a request that cannot be read.
#[derive(Default)]
pub struct Failures(u64);

impl Failures {
    pub fn add(&mut self) -> Result<(), LimitExceeded> {
        self.0 += 1;
        let what = "the number of bad spans or samples in a request";
        if self.0 > MAX_FAILURES { Err(LimitExceeded::fixed(what, MAX_FAILURES)) } else { Ok(()) }
    }

    /// Reports a loss, and stops the recording if it is one too many.
    pub fn report(&mut self, recorder: &Recorder, loss: Diagnostic) {
        recorder.report(loss);
        if let Err(limit) = self.add() {
            recorder.stop(limit);
        }
    }
}
