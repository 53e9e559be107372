//! Buffers a file's one protobuf message, and refuses the text formats that came before it.

use super::summary::Summary;
use crate::{Input, ReadError, Recorder};

/// How the text formats that came before `profile.proto` start.
const LEGACY_HEADERS: [&str; 8] = [
    "heap profile:",
    "heap_v2/",
    "--- heapz",
    "--- contention",
    "--- mutex:",
    "--- threadz",
    "goroutine profile:",
    "threadcreate profile:",
];

pub fn is_legacy_text(bytes: &[u8]) -> bool {
    LEGACY_HEADERS.iter().any(|header| bytes.starts_with(header.as_bytes()))
}

/// Runs `read` once all of the input is buffered. Samples may precede the tables that give them meaning.
pub fn with_whole_message(
    input: &mut Input,
    recorder: &Recorder,
    read: impl FnOnce(&Input) -> Result<Summary, ReadError>,
) -> Result<Summary, ReadError> {
    if is_legacy_text(input.peek(32)) {
        return Err(ReadError::unreadable(
            "this is pprof's old text format; convert it with `go tool pprof -proto PROGRAM FILE`, or fetch the \
             profile without the debug parameter",
        ));
    }
    let mut retained_bytes = 0;
    loop {
        let arrived_bytes = input.peek(retained_bytes + 1).len() - retained_bytes;
        retained_bytes += arrived_bytes;
        if !recorder.retain(arrived_bytes) || arrived_bytes == 0 {
            break;
        }
    }
    let summary = read(input);
    recorder.release(retained_bytes);
    summary
}
