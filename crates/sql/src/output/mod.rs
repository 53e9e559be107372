//! An answer on its way to the client.

mod file;
mod pieces;
mod text;

use datafusion::arrow::array::RecordBatch;
pub use file::{FileEncoder, Format};
pub use pieces::{Pieces, plain_schema, written_bytes};

use crate::error::Result;

/// Turns the rows of an answer into the chunks that a protocol sends.
pub trait Encoder: Send {
    type Chunk: Send + 'static;

    fn add(&mut self, rows: &RecordBatch) -> Result<()>;

    /// Takes what has been encoded since the last chunk.
    fn take(&mut self) -> Result<Self::Chunk>;

    /// Takes the last chunk.
    fn finish(self) -> Result<Self::Chunk>;
}
