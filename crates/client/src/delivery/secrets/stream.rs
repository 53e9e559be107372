//! Masks data as it is written.

use std::io::{self, Write};
use std::ops::Range;

use super::{Secrets, merge};

const CHUNK_BYTES: usize = 64 << 10;

/// Passes data on with as many stars in the place of each secret. The end arrives only with [`Self::finish`].
pub struct MaskingWriter<'a, W> {
    secrets: &'a Secrets,
    out: W,
    pending: Vec<u8>,
    /// The parts of `pending` that belong to secrets whose start has been passed on.
    carried: Vec<Range<usize>>,
    has_masked: bool,
}

impl<'a, W: Write> MaskingWriter<'a, W> {
    pub fn new(secrets: &'a Secrets, out: W) -> Self {
        Self { secrets, out, pending: Vec::new(), carried: Vec::new(), has_masked: false }
    }

    /// Says whether there was a secret.
    pub fn finish(mut self) -> io::Result<bool> {
        self.pass_on(self.pending.len())?;
        Ok(self.has_masked)
    }

    fn pass_on(&mut self, count: usize) -> io::Result<()> {
        let mut found = self.secrets.data.find(&self.pending);
        found.append(&mut self.carried);
        for secret in merge(found) {
            self.has_masked = true;
            self.pending[secret.start.min(count)..secret.end.min(count)].fill(b'*');
            if secret.end > count {
                self.carried.push(secret.start.saturating_sub(count)..secret.end - count);
            }
        }
        self.out.write_all(&self.pending[..count])?;
        self.pending.drain(..count);
        Ok(())
    }
}

impl<W: Write> Write for MaskingWriter<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        // A secret may begin in the last bytes.
        let ready = self.pending.len().saturating_sub(self.secrets.data.automaton.max_pattern_len());
        if ready >= CHUNK_BYTES {
            self.pass_on(ready)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::super::KnownSecrets;
    use super::*;

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_end() {
        let mut known = KnownSecrets::default();
        known.add_variable("DB_PASSWORD", "swordfish");
        let secrets = known.build();
        for padding in CHUNK_BYTES - 25..CHUNK_BYTES + 25 {
            let text = format!("{}DB_PASSWORD=swordfish{}", " ".repeat(padding), " ".repeat(50));
            let mut masked = Vec::new();
            let mut writer = MaskingWriter::new(&secrets, &mut masked);
            text.as_bytes().chunks(7).for_each(|chunk| writer.write_all(chunk).unwrap());
            assert!(writer.finish().unwrap());
            assert!(masked == text.replace("swordfish", "*********").as_bytes(), "{padding}");
        }
    }
}
