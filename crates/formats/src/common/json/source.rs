//! The bytes that the parser reads.

use crate::Input;

/// What can be parsed: an [`Input`], or bytes in memory.
pub trait Source {
    fn buffered(&self) -> &[u8];
    fn consume(&mut self, bytes: usize);
    /// Waits for more bytes than are buffered, and returns whether any came.
    fn extend(&mut self) -> bool;
    /// The input behind the bytes, which has their offset and limits and takes the warnings. Bytes in memory have none.
    fn input(&self) -> Option<&Input>;

    /// Whether one value may take this much memory.
    fn admits(&self, bytes: usize) -> bool {
        self.input().is_none_or(|input| input.admits_record(bytes as u64))
    }
}

impl Source for Input {
    #[inline]
    fn buffered(&self) -> &[u8] {
        self.buffered()
    }

    fn consume(&mut self, bytes: usize) {
        self.consume(bytes);
    }

    fn extend(&mut self) -> bool {
        let buffered = self.buffered().len();
        self.peek(buffered + 1).len() > buffered
    }

    #[inline]
    fn input(&self) -> Option<&Input> {
        Some(self)
    }
}

impl Source for &[u8] {
    fn buffered(&self) -> &[u8] {
        self
    }

    fn consume(&mut self, bytes: usize) {
        *self = &self[bytes..];
    }

    fn extend(&mut self) -> bool {
        false
    }

    fn input(&self) -> Option<&Input> {
        None
    }
}
