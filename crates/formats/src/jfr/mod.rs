//! Java Flight Recorder files, as OpenJDK and async-profiler write them.
//!
//! The format has no specification. These facts are from the JDK's reader, `jdk.jfr.internal.consumer`, and from
//! async-profiler's `flightRecorder.cpp`.

mod chunk;
mod constants;
mod cursor;
mod header;
mod kinds;
mod layout;
mod memory;
mod names;
mod pauses;
mod pools;
mod record;
mod samples;
mod settings;
mod stacks;
#[cfg(test)]
mod tests;
mod threads;
mod types;
mod upload;

pub use chunk::{Chunk, read_chunks};
pub use cursor::{Result, Source};
pub use kinds::Kind;
pub use record::{Record, Value};
pub use types::Key;
use upload::Upload;

use crate::{Format, Head, Input, ReadError, Recorder};

/// An event of a few bytes can refer to a deep stack or a long name. This is told the size of each, and returns `false`
/// once it has stopped the recording at a limit.
pub type Admits<'a> = &'a dyn Fn(u64) -> bool;

pub struct Jfr;

impl Format for Jfr {
    fn name(&self) -> &'static str {
        "jfr"
    }

    fn recognises(&self, head: &Head) -> bool {
        head.bytes.starts_with(header::MAGIC)
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> std::result::Result<(), ReadError> {
        let file = input.spool()?;
        let mut upload = Upload::default();
        let admits = |bytes| input.count_inflated(bytes);
        read_chunks(Source::File(file.as_file()), recorder, &admits, |chunk| upload.add_chunk(chunk, recorder))?;
        upload.finish(recorder);
        Ok(())
    }
}
