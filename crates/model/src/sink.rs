//! The interface between a source of events and whatever takes them: a session's writer, a remote server or a test.

use crate::limits::LimitExceeded;
use crate::{Batch, PlainSpan, Span, TrackId};

/// Where a source's batches go.
pub trait Sink {
    /// Takes a batch, and blocks while the sink has no room. The batch need not be durable until [`Self::commit`].
    ///
    /// The batch is left empty, with its capacity, for the source to fill again.
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped>;

    /// A fast path for plain spans, which the sink may change. On `false` the source must put them in its next batch.
    fn take_plain(&mut self, _track: TrackId, _spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        Ok(false)
    }

    /// Makes all that was written durable and visible. A live source commits once a second.
    fn commit(&mut self) -> Result<(), Stopped>;

    /// Starts a commit without waiting for its outcome. It waits only for the previous commit.
    fn begin_commit(&mut self) -> Result<(), Stopped> {
        self.commit()
    }

    /// Whether the latest commit is still under way. Gives an error if that commit failed.
    fn is_committing(&mut self) -> Result<bool, Stopped> {
        Ok(false)
    }

    /// How much memory the source should fill before it writes. Sinks that share a budget lower it as they multiply.
    fn batch_bytes(&self) -> usize {
        (1 << 16) * size_of::<Span>()
    }
}

/// Why a sink takes no more batches.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stopped {
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// The sink cannot go on: its store failed, or its session is gone.
    #[error("{0}")]
    Sink(String),
}
