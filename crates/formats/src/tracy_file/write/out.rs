//! The container as it is written: one stream of zstd, which every version of Tracy reads.

use std::io::{self, Write};

use crate::tracy_file::layout::{BLOCK_BYTES, REF_IS_POSITION, REF_IS_SET, ZSTD_MAGIC};
use crate::tracy_file::scratch::ScratchBuffer;

/// The end time of a zone or an interval that never ended.
pub const NEVER: i64 = i64::MAX;
/// The level that `tracy-capture` uses.
const ZSTD_LEVEL: i32 = 3;

/// The error for a session that the format cannot hold.
pub fn refusal(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{why}; download a shorter time range or another format"))
}

/// Buffers fields. Every loop that grows with the session must call [`Self::send`], which keeps the buffer small.
pub struct Out<'a> {
    sink: &'a mut dyn Write,
    encoder: zstd::Encoder<'static, Vec<u8>>,
    unsent: Vec<u8>,
    /// Added to every time.
    shift_ns: i64,
}

impl<'a> Out<'a> {
    pub fn new(sink: &'a mut dyn Write, shift_ns: i64) -> io::Result<Self> {
        let encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
        sink.write_all(&ZSTD_MAGIC)?;
        Ok(Self { sink, encoder, unsent: Vec::new(), shift_ns })
    }

    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.unsent.extend_from_slice(bytes);
        self
    }

    pub fn u24(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes()[..3])
    }

    /// A reference to the string at this position.
    pub fn reference(&mut self, position: u64) -> &mut Self {
        self.u64(position).u8(REF_IS_SET | REF_IS_POSITION)
    }

    pub fn count(&mut self, entries: usize) -> &mut Self {
        self.u64(entries as u64)
    }

    /// Writes so many empty lists, or counts of 0.
    pub fn empty_lists(&mut self, lists: usize) -> &mut Self {
        (0..lists).fold(self, |out, _| out.u64(0))
    }

    /// A session's time as the file has it.
    pub fn shifted(&self, time_ns: i64) -> i64 {
        if time_ns == NEVER { -1 } else { time_ns.wrapping_add(self.shift_ns) }
    }

    /// Writes a time as its difference from `running_ns`, which then becomes that time.
    #[inline]
    pub fn time(&mut self, running_ns: &mut i64, time_ns: i64) -> &mut Self {
        let time_ns = self.shifted(time_ns);
        self.i64(time_ns - std::mem::replace(running_ns, time_ns))
    }

    pub fn copy_from(&mut self, buffer: &mut ScratchBuffer) -> io::Result<()> {
        buffer.for_each_chunk(|chunk| self.bytes(chunk).send())
    }

    /// Compresses and sends every block that is full.
    #[inline]
    pub fn send(&mut self) -> io::Result<()> {
        while self.unsent.len() >= BLOCK_BYTES {
            self.send_block(BLOCK_BYTES)?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.send()?;
        if self.unsent.is_empty() { Ok(()) } else { self.send_block(self.unsent.len()) }
    }

    fn send_block(&mut self, bytes: usize) -> io::Result<()> {
        self.encoder.write_all(&self.unsent[..bytes])?;
        self.encoder.flush()?;
        self.unsent.drain(..bytes);
        let compressed = self.encoder.get_mut();
        self.sink.write_all(&(compressed.len() as u32).to_le_bytes())?;
        self.sink.write_all(compressed)?;
        compressed.clear();
        Ok(())
    }
}

macro_rules! numbers {
    ($($type:ident)*) => {
        impl Out<'_> {$(
            #[inline]
            pub fn $type(&mut self, value: $type) -> &mut Self {
                self.bytes(&value.to_le_bytes())
            }
        )*}
    };
}
numbers!(u8 u16 i16 u32 u64 i64 f64);
