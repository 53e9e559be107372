//! The container: turns compressed blocks back into one run of bytes, and reads numbers from it.

use std::io;

use tracedock_model::limits::LimitExceeded;
use zstd::zstd_safe::{self, DCtx, InBuffer, OutBuffer};

use crate::tracy_file::layout::{BLOCK_BYTES, LZ4_MAGIC, STREAMS_MAGIC, ZSTD_MAGIC};
use crate::{Input, Recorder};

/// Why reading ended early.
#[derive(Debug)]
pub enum Fault {
    Truncated,
    Damaged(String),
    /// The recorder has stopped, at a limit or because its sink failed, and holds the reason.
    Stopped,
    Scratch(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Scratch(error)
    }
}

pub type Result<T = ()> = std::result::Result<T, Fault>;

pub struct Payload<'a> {
    input: &'a mut Input,
    recorder: &'a Recorder,
    /// Blocks go to the streams in turn.
    streams: Vec<Stream>,
    blocks: usize,
    block: Vec<u8>,
    position: usize,
    inflated_bytes: u64,
    retained_bytes: usize,
}

enum Stream {
    /// A block's dictionary is the stream's previous block.
    Lz4 { previous: Vec<u8> },
    /// One frame, which is flushed after each block and never ended.
    Zstd { context: DCtx<'static>, window_bytes: usize },
}

impl<'a> Payload<'a> {
    pub fn new(input: &'a mut Input, recorder: &'a Recorder) -> Self {
        let streams = Vec::new();
        let block = Vec::new();
        Self { input, recorder, streams, blocks: 0, block, position: 0, inflated_bytes: 0, retained_bytes: 0 }
    }

    /// Reads the container's header. It comes before any other reading.
    pub fn open(&mut self) -> Result {
        let (codec, streams) = match self.uncompressed()? {
            LZ4_MAGIC => (0, 1),
            ZSTD_MAGIC => (1, 1),
            STREAMS_MAGIC => self.uncompressed::<2>()?.into(),
            other => return Err(Fault::Damaged(format!("\"{}\" is not Tracy's magic number", other.escape_ascii()))),
        };
        if codec > 1 || streams == 0 {
            return Err(Fault::Damaged(format!("it asks for codec {codec} in {streams} streams")));
        }
        let stream = |_| match codec {
            0 => Stream::Lz4 { previous: Vec::new() },
            _ => Stream::Zstd { context: DCtx::create(), window_bytes: 0 },
        };
        self.streams = (0..streams).map(stream).collect();
        Ok(())
    }

    fn uncompressed<const N: usize>(&mut self) -> Result<[u8; N]> {
        let bytes = *self.input.peek(N).first_chunk().ok_or(Fault::Truncated)?;
        self.input.consume(N);
        Ok(bytes)
    }

    /// How much of the file has been read, in its own compressed bytes.
    pub fn file_offset(&self) -> u64 {
        self.input.offset()
    }

    pub fn is_at_end(&mut self) -> bool {
        self.position == self.block.len() && self.input.peek(1).is_empty()
    }

    /// Accounts for a table that is kept in memory until the file ends.
    pub fn retain(&mut self, bytes: usize) -> Result {
        self.retained_bytes += bytes;
        if self.recorder.retain(bytes) { Ok(()) } else { Err(Fault::Stopped) }
    }

    /// Accounts for bytes that come out of a block or out of a table, since both can multiply a small file.
    pub fn count_inflated(&mut self, bytes: usize) -> Result {
        let limit = self.recorder.limits().max_inflated_size;
        self.inflated_bytes += bytes as u64;
        if self.inflated_bytes <= limit {
            return Ok(());
        }
        self.recorder.stop(LimitExceeded::bytes("the upload's inflated size", limit, "max-inflated-size"));
        Err(Fault::Stopped)
    }

    #[cold]
    fn next_block(&mut self) -> Result {
        if self.recorder.stopped().is_some() {
            return Err(Fault::Stopped);
        }
        let compressed_bytes = u32::from_le_bytes(self.uncompressed()?) as usize;
        if self.blocks > 0 && self.block.len() < BLOCK_BYTES {
            return Err(Fault::Damaged(format!("a block inflates to {} bytes, not {BLOCK_BYTES}", self.block.len())));
        }
        if compressed_bytes > 2 * BLOCK_BYTES {
            return Err(Fault::Damaged(format!("a block claims to be {compressed_bytes} bytes long")));
        }
        let compressed = self.input.peek(compressed_bytes).get(..compressed_bytes).ok_or(Fault::Truncated)?;
        let turn = self.blocks % self.streams.len();
        // The buffer has one spare byte, so that a block that is too long can be detected.
        self.block.resize(BLOCK_BYTES + 1, 0);
        let (length, growth) = self.streams[turn]
            .inflate(compressed, &mut self.block)
            .map_err(|error| Fault::Damaged(format!("a block does not inflate: {error}")))?;
        if length > BLOCK_BYTES {
            return Err(Fault::Damaged(format!("a block inflates to more than {BLOCK_BYTES} bytes")));
        }
        self.block.truncate(length);
        self.input.consume(compressed_bytes);
        self.blocks += 1;
        self.position = 0;
        self.retain(growth)?;
        self.count_inflated(length)
    }

    fn chunks(&mut self, mut bytes: u64, mut visit: impl FnMut(&[u8])) -> Result {
        while bytes > 0 {
            if self.position == self.block.len() {
                self.next_block()?;
            }
            let length = bytes.min((self.block.len() - self.position) as u64) as usize;
            visit(&self.block[self.position..][..length]);
            self.position += length;
            bytes -= length as u64;
        }
        Ok(())
    }

    pub fn skip(&mut self, bytes: u64) -> Result {
        self.chunks(bytes, |_| {})
    }

    /// Skips a list whose entries have one size, and gives their number.
    pub fn skip_list(&mut self, entry_bytes: u64) -> Result<u64> {
        let entries = self.u64()?;
        self.skip(entries.saturating_mul(entry_bytes))?;
        Ok(entries)
    }

    pub fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        if !self.input.admits_record(length) {
            return Err(Fault::Stopped);
        }
        let mut bytes = Vec::new();
        self.chunks(length, |chunk| bytes.extend_from_slice(chunk))?;
        Ok(bytes)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        match self.block[self.position..].first_chunk() {
            Some(&bytes) => {
                self.position += N;
                Ok(bytes)
            }
            None => self.array_across_blocks(),
        }
    }

    #[cold]
    fn array_across_blocks<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        let mut filled = 0;
        self.chunks(N as u64, |chunk| {
            bytes[filled..][..chunk.len()].copy_from_slice(chunk);
            filled += chunk.len();
        })?;
        Ok(bytes)
    }

    pub fn u24(&mut self) -> Result<u32> {
        self.array().map(u24)
    }

    pub fn i48(&mut self) -> Result<i64> {
        let mut bytes = [0; 8];
        bytes[2..].copy_from_slice(&self.array::<6>()?);
        Ok(i64::from_le_bytes(bytes) >> 16)
    }

    /// Moves a running time on by the next difference.
    #[inline]
    pub fn time(&mut self, running_ns: &mut i64) -> Result<i64> {
        *running_ns = running_ns.wrapping_add(self.i64()?);
        Ok(*running_ns)
    }
}

macro_rules! numbers {
    ($($type:ident)*) => {
        impl Payload<'_> {$(
            #[inline]
            pub fn $type(&mut self) -> Result<$type> {
                self.array().map($type::from_le_bytes)
            }
        )*}
    };
}
numbers!(u8 u16 i16 u32 u64 i64 f64);

pub fn u24([low, middle, high]: [u8; 3]) -> u32 {
    u32::from_le_bytes([low, middle, high, 0])
}

impl Drop for Payload<'_> {
    fn drop(&mut self) {
        self.recorder.release(self.retained_bytes);
    }
}

impl Stream {
    /// Inflates one block. Returns its length, and how much more memory the stream now uses.
    fn inflate(&mut self, compressed: &[u8], block: &mut [u8]) -> std::result::Result<(usize, usize), String> {
        match self {
            Self::Lz4 { previous } => {
                let length = lz4_flex::block::decompress_into_with_dict(compressed, block, previous)
                    .map_err(|error| error.to_string())?;
                let growth = length.saturating_sub(previous.len());
                block[..length].clone_into(previous);
                Ok((length, growth))
            }
            Self::Zstd { context, window_bytes } => {
                let mut from = InBuffer::around(compressed);
                let mut to = OutBuffer::around(block);
                while from.pos() < compressed.len() && to.pos() <= BLOCK_BYTES {
                    context.decompress_stream(&mut to, &mut from).map_err(zstd_safe::get_error_name)?;
                }
                // A window is reserved whole, up to 128 MiB for each stream, but takes memory only as it fills.
                let growth = to.pos().min(context.sizeof().saturating_sub(*window_bytes));
                *window_bytes += growth;
                Ok((to.pos(), growth))
            }
        }
    }
}
