//! Counts the memory of what has been parsed for as long as it is kept.

use crate::Recorder;

/// Bytes that count against `--max-reader-memory` until this is dropped.
pub struct Retained {
    recorder: Recorder,
    bytes: usize,
}

impl Retained {
    pub fn new(recorder: &Recorder) -> Self {
        Self { recorder: recorder.clone(), bytes: 0 }
    }

    /// Past the limit it returns `false`. The recording then stops and the input ends, so only a caller that is about to
    /// allocate much more than it has read needs to check.
    pub fn add(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.recorder.retain(bytes)
    }

    /// Counts a copy of `text`, and returns it.
    pub fn copy(&mut self, text: &str) -> String {
        self.add(size_of::<String>() + text.len());
        text.to_owned()
    }
}

impl Drop for Retained {
    fn drop(&mut self) {
        self.recorder.release(self.bytes);
    }
}
