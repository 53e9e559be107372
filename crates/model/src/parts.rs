//! The interface through which an endless source goes on in a new session.

use crate::{Batch, Sink, Stopped};

/// A sink whose session can be cut. What is written to it goes to the latest part.
pub trait Parts: Sink {
    /// Whether the latest part has reached the size at which it should be cut.
    fn is_full(&self) -> bool;

    /// Whether a cut can be made without waiting for the store.
    fn is_ready(&mut self) -> bool;

    /// Starts the next part. The one before takes no more events, and stays open for the names that it still lacks.
    fn cut(&mut self) -> Result<(), Stopped>;

    /// Adds to the part before the latest. A failure concerns that part alone, so the source is not told of it.
    fn write_earlier(&mut self, batch: &mut Batch);

    /// Ends the part before the latest, without waiting for the store.
    fn end_earlier(&mut self);
}
