//! Java Flight Recorder files, as OpenJDK and async-profiler write them.
//!
//! The format has no specification. These facts are from the JDK's reader, `jdk.jfr.internal.consumer`, and from
//! async-profiler's `flightRecorder.cpp`.

mod allocations;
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
use foldhash::HashSet;
pub use kinds::Kind;
pub use record::{Record, Value};
use tracedock_model::DiagnosticCode;
pub use types::Key;
use upload::Upload;

use crate::common::upload::read_each;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

const SEEN_CHUNK_BYTES: usize = 48;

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
        read_file(input, recorder, &mut HashSet::default())
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> std::result::Result<(), ReadError> {
        let mut seen_chunks = HashSet::default();
        read_each(files, recorder, |input| read_file(input, recorder, &mut seen_chunks))
    }
}

/// Each dump of a recording repeats the chunks of the dumps before it. A chunk is known by its start and its end.
fn read_file(
    input: &mut Input,
    recorder: &Recorder,
    seen_chunks: &mut HashSet<(i64, i64)>,
) -> std::result::Result<(), ReadError> {
    let file = input.spool()?;
    let mut upload = Upload::default();
    let admits = |bytes| input.count_inflated(bytes);
    read_chunks(Source::File(file.as_file()), recorder, &admits, |chunk| {
        if seen_chunks.insert((chunk.clock.start_unix_ns, chunk.clock.end_unix_ns())) {
            recorder.retain(SEEN_CHUNK_BYTES);
            return upload.add_chunk(chunk, recorder);
        }
        recorder.report(DiagnosticCode::RepeatedProfile.info("a chunk of the recording came again, and counts once"));
        Ok(())
    })?;
    upload.finish(recorder);
    Ok(())
}
