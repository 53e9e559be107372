//! Recordings of pycrunch-trace: every call, line and return of one Python thread, with variables and sources.

mod messages;
mod order;
mod records;
mod replay;
mod run;
#[cfg(test)]
mod tests;

use run::Run;

use crate::common::{json, upload};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

const MAGIC: [u8; 4] = [0x00, 0xe5, 0xac, 0xd7];
/// The size of the magic number, the header's tag and the header's length.
const PREAMBLE_BYTES: usize = 12;
/// A longer header is taken for damage. Every release writes 16 KiB.
const MAX_HEADER_BYTES: usize = 1 << 20;

pub struct Pycrunch;

impl Format for Pycrunch {
    fn name(&self) -> &'static str {
        "pycrunch-trace"
    }

    fn recognises(&self, head: &Head) -> bool {
        head.bytes.starts_with(&MAGIC) || is_side_file(head)
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        skip_header(input)?;
        Run::new(recorder).read(input)
    }

    /// The folder of a recording also holds a copy of its metadata, which adds nothing.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut recordings = Vec::new();
        for file in files {
            if !is_side_file(&file.open(recorder)?.head(|_| true)) {
                recordings.push(file.clone());
            }
        }
        let mut run = Run::new(recorder);
        upload::read_each(if recordings.is_empty() { files } else { &recordings }, recorder, |input| {
            skip_header(input)?;
            run.read(input)
        })
    }
}

fn is_side_file(head: &Head) -> bool {
    head.is_whole && json::top_level_keys(head).iter().any(|key| key == "events_in_session")
}

/// The header holds offsets that are filled in at the end. Reading forwards needs none of them.
fn skip_header(input: &mut Input) -> Result<(), ReadError> {
    let Some(rest) = input.peek(PREAMBLE_BYTES).strip_prefix(&MAGIC) else {
        return Err(ReadError::unreadable(if is_side_file(&input.head(|_| true)) {
            "this is a recording's metadata, which holds no events; send session.chunked.pycrunch-trace from its folder"
        } else {
            "the file does not start with the bytes 00 e5 ac d7 of a pycrunch-trace recording"
        }));
    };
    let length = match *rest {
        [0, 0, 0x40, 0, ..] => {
            let reason = "an unreleased version of pycrunch-trace wrote this file; record it again with 0.1 or later";
            return Err(ReadError::unreadable(reason));
        }
        [_, _, _, _, a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]) as usize,
        _ => 0,
    };
    let end = PREAMBLE_BYTES + length.min(MAX_HEADER_BYTES) + MAGIC.len();
    let bytes = input.peek(end);
    // After a damaged length the records are found by their content.
    if length <= MAX_HEADER_BYTES && bytes.get(..end).is_some_and(|header| header.ends_with(&MAGIC)) {
        input.consume(end);
    }
    Ok(())
}
