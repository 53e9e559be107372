//! The `.tracy` file that Tracy's viewer and `tracy-capture` save: their finished model, in compressed blocks.

mod layout;
mod read;
mod scratch;
#[cfg(test)]
mod tests;
mod write;

use layout::{LZ4_MAGIC, STREAMS_MAGIC, ZSTD_MAGIC};

use crate::{Export, Format, Head, Input, ReadError, Recorder};

pub struct TracyFile;

impl Format for TracyFile {
    fn name(&self) -> &'static str {
        "tracy-file"
    }

    fn recognises(&self, head: &Head) -> bool {
        [STREAMS_MAGIC, LZ4_MAGIC, ZSTD_MAGIC].iter().any(|magic| head.bytes.starts_with(magic))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read::read(input, recorder)
    }
}

pub const EXPORT: Export = Export {
    name: "tracy",
    content_type: "application/octet-stream",
    extension: "tracy",
    suits: |recording| recording.about().counts.spans + recording.about().counts.open_spans > 0,
    write: |recording, _, out| write::write(recording, out),
};
