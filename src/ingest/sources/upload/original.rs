//! Keeps an upload's own bytes. They wait compressed in a temporary file until the format's reader has finished,
//! because the reader may find secrets in them, and then they must never reach the database.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;

use zstd::bulk::Compressor;
use zstd::zstd_safe::{CParameter, ParamSwitch};

use crate::error::Result;
use crate::ingest::writer::Writer;

const CHUNK_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct OriginalSpool {
    chunk: Vec<u8>,
    /// Full chunks, each a zstd frame, and their packed sizes.
    file: Option<File>,
    packed_sizes: Vec<usize>,
    checksum: crc32fast::Hasher,
}

impl Write for OriginalSpool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        self.checksum.update(&bytes[..taken]);
        if self.chunk.len() == CHUNK_BYTES {
            let packed = pack(&self.chunk)?;
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile()?),
            };
            file.write_all(&packed)?;
            self.packed_sizes.push(packed.len());
            self.chunk.clear();
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl OriginalSpool {
    pub fn bytes(&self) -> u64 {
        (self.packed_sizes.len() * CHUNK_BYTES + self.chunk.len()) as u64
    }

    /// The size and CRC-32, which tell apart files that differ by mistake. They are no defence against a deliberate
    /// collision.
    pub fn fingerprint(&self) -> (u64, u32) {
        (self.bytes(), self.checksum.clone().finalize())
    }

    pub fn copy_of(mut file: impl Read) -> io::Result<Self> {
        let mut spool = Self::default();
        io::copy(&mut file, &mut spool)?;
        Ok(spool)
    }

    /// The file becomes part of the session with the writer's next commit.
    pub fn add_to(self, writer: &mut Writer, name: Option<String>) -> Result<()> {
        let ingest = writer.ingest().clone();
        let mut offset = 0;
        let full_chunks = self.packed_sizes.iter().map(|&size| {
            ingest.check_running()?;
            let mut packed = vec![0; size];
            self.file.as_ref().expect("full chunks are in the file").read_exact_at(&mut packed, offset)?;
            offset += size as u64;
            Ok((packed, CHUNK_BYTES))
        });
        let last_chunk = std::iter::once_with(|| Ok((pack(&self.chunk)?, self.chunk.len())));
        writer.add_original(name, full_chunks.chain(last_chunk))
    }
}

fn pack(chunk: &[u8]) -> io::Result<Vec<u8>> {
    // Looking for matches at every third byte is faster, and loses little of a trace.
    let mut zstd = Compressor::new(1)?;
    zstd.set_parameter(CParameter::TargetLength(3))?;
    zstd.set_parameter(CParameter::LiteralCompressionMode(ParamSwitch::Enable))?;
    zstd.compress(chunk)
}
