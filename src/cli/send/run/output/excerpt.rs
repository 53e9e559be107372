//! Both ends of a program's output. A profiler's real complaint is as often its first line as its last.

use std::collections::BTreeSet;

use tracedock_client::delivery::Secrets;
use tracedock_model::{Diagnostic, Metadata};

use super::known_errors;
use crate::cli::print::KEPT_OUTPUT_BYTES;

const END_BYTES: usize = KEPT_OUTPUT_BYTES / 2;
/// This much more is kept beside each end, to recognise a secret that lies across its edge.
const MARGIN_BYTES: usize = 16 << 10;
const HELD_BYTES: usize = END_BYTES + MARGIN_BYTES;
/// This much is searched again, since a known error may be split between two reads. None is longer.
const OVERLAP_BYTES: usize = 512;

#[derive(Default)]
pub struct Excerpt {
    head: Vec<u8>,
    /// At least the last [`HELD_BYTES`], which may be in the head too.
    recent: Vec<u8>,
    bytes: u64,
    /// The known errors that were seen anywhere in the output.
    errors: BTreeSet<usize>,
}

impl Excerpt {
    pub fn record(&mut self, bytes: &[u8]) {
        self.bytes += bytes.len() as u64;
        self.head.extend_from_slice(&bytes[..bytes.len().min(HELD_BYTES - self.head.len())]);
        let unseen = self.recent.len().saturating_sub(OVERLAP_BYTES);
        self.recent.extend_from_slice(bytes);
        self.errors.extend(known_errors::find(&self.recent[unseen..]));
        if self.recent.len() > 2 * HELD_BYTES {
            self.recent.drain(..self.recent.len() - HELD_BYTES);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn known_errors(&self) -> Vec<Diagnostic> {
        self.errors.iter().copied().map(known_errors::diagnostic).collect()
    }

    pub fn metadata(&self, secrets: &Secrets) -> Metadata {
        let head_bytes = self.head.len().min(END_BYTES);
        let tail_bytes = (self.bytes - head_bytes as u64).min(END_BYTES as u64) as usize;
        let ends = [
            ("output_head", secrets.mask_part(&self.head, 0..head_bytes)),
            ("output_tail", secrets.mask_part(&self.recent, self.recent.len() - tail_bytes..self.recent.len())),
        ];
        let ends = ends.into_iter().filter(|(_, text)| !text.is_empty());
        let mut metadata: Metadata = ends.map(|(key, text)| (key.to_owned(), text.into())).collect();
        metadata.extend((self.bytes > 0).then(|| ("output_bytes".to_owned(), self.bytes.into())));
        metadata
    }
}
