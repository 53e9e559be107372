//! Counts what is kept while one chunk is read.

use std::cell::Cell;

use crate::Recorder;

/// A part of the reader's memory, which is given back when this is dropped.
pub struct Memory<'a> {
    pub recorder: &'a Recorder,
    bytes: Cell<usize>,
}

impl<'a> Memory<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self { recorder, bytes: Cell::new(0) }
    }

    /// Returns `false` if that went past the limit, which stops the recording.
    pub fn retain(&self, bytes: usize) -> bool {
        self.bytes.set(self.bytes.get().saturating_add(bytes));
        self.recorder.retain(bytes)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        self.recorder.release(self.bytes.get());
    }
}
