//! The interface between a source of events and whatever takes them: a session's writer, a remote server or a test.

use crate::limits::LimitExceeded;
use crate::{Batch, PlainSpan, Span, TrackId};

/// Where a source's batches go.
pub trait Sink {
    /// Takes a batch, and blocks while the way is full. It need not be durable until [`Self::commit`].
    ///
    /// The batch is left empty, with its capacity, for the source to fill again.
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped>;

    /// Offers spans that would otherwise be in the next batch, and says whether it took them. It may change those it takes.
    fn take_plain(&mut self, _track: TrackId, _spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        Ok(false)
    }

    /// Makes all that was written durable and visible. A live source commits once a second.
    fn commit(&mut self) -> Result<(), Stopped>;

    /// The same, but it need not wait for the outcome. Only the commit before holds it up.
    fn begin_commit(&mut self) -> Result<(), Stopped> {
        self.commit()
    }

    /// Whether the commit that was begun last is still under way. It is an error if that failed.
    fn is_committing(&mut self) -> Result<bool, Stopped> {
        Ok(false)
    }

    /// How much memory the source should fill before it writes. Sinks that share a budget lower it as they multiply.
    fn batch_bytes(&self) -> usize {
        (1 << 16) * size_of::<Span>()
    }
}

/// Why nothing more is taken.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Stopped {
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    /// The sink cannot go on: its store failed, or its session is gone.
    #[error("{0}")]
    Sink(String),
}
