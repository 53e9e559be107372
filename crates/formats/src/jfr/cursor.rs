//! Reads JFR's numbers and strings at any position of a recording, through a small buffer.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

const BUFFER_BYTES: u64 = 8 << 10;

/// A whole recording. Events refer to constants that come after them, so it cannot be read from front to back.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    File(&'a File),
    Memory(&'a [u8]),
}

impl Source<'_> {
    pub fn length(self) -> io::Result<u64> {
        match self {
            Self::File(file) => Ok(file.metadata()?.len()),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    fn read_at(self, position: u64, out: &mut [u8]) -> io::Result<()> {
        match self {
            Self::File(mut file) => file.seek(SeekFrom::Start(position)).and_then(|_| file.read_exact(out)),
            Self::Memory(bytes) => bytes.get(position as usize..).unwrap_or_default().read_exact(out),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Invalid(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub type Result<T> = std::result::Result<T, Fault>;

/// The recorder has stopped, and says at which limit.
pub const LIMIT_REACHED: Fault = Fault::Invalid("a limit was reached");
const OVERRUN: Fault = Fault::Invalid("a value runs past the end of its record");

pub enum Text {
    Null,
    Inline(String),
    /// The id of a constant of the type `java.lang.String`.
    Pooled(u64),
}

pub struct Cursor<'a> {
    source: Source<'a>,
    source_bytes: u64,
    buffer: Vec<u8>,
    buffer_start: u64,
    position: u64,
    /// Nothing is read from here on.
    end: u64,
}

impl<'a> Cursor<'a> {
    pub fn new(source: Source<'a>, source_bytes: u64) -> Self {
        Self { source, source_bytes, buffer: Vec::new(), buffer_start: 0, position: 0, end: source_bytes }
    }

    /// Another cursor on the same recording, with a buffer of its own.
    pub fn another(&self) -> Self {
        Self::new(self.source, self.source_bytes)
    }

    pub fn source_bytes(&self) -> u64 {
        self.source_bytes
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes to the start of `range`, and will read nothing beyond it.
    pub fn enter(&mut self, range: Range<u64>) {
        self.position = range.start;
        self.end = range.end.min(self.source_bytes);
    }

    pub fn remaining(&self) -> u64 {
        self.end.saturating_sub(self.position)
    }

    pub fn skip(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.remaining() {
            return Err(OVERRUN);
        }
        self.position += bytes;
        Ok(())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        if self.position >= self.end {
            return Err(OVERRUN);
        }
        if self.position.wrapping_sub(self.buffer_start) >= self.buffer.len() as u64 {
            self.fill()?;
        }
        self.position += 1;
        Ok(self.buffer[(self.position - 1 - self.buffer_start) as usize])
    }

    #[cold]
    fn fill(&mut self) -> io::Result<()> {
        self.buffer_start = self.position;
        self.buffer.resize(BUFFER_BYTES.min(self.source_bytes - self.position) as usize, 0);
        self.source.read_at(self.position, &mut self.buffer)
    }

    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            *byte = self.byte()?;
        }
        Ok(bytes)
    }

    /// Seven bits a byte, the lowest first. Unlike in protobuf, a ninth byte has eight bits and is the last.
    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        let mut shift = 0;
        while shift < 56 {
            let byte = self.byte()?;
            value |= ((byte & 0x7f) as u64) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
            shift += 7;
        }
        Ok(value | (self.byte()? as u64) << 56)
    }

    /// The length of a list, each of whose items takes a byte or more.
    pub fn count(&mut self) -> Result<u64> {
        let count = self.varint()?;
        if count > self.remaining() { Err(OVERRUN) } else { Ok(count) }
    }

    /// Moves past a string, and keeps the first `max_units` of its bytes or UTF-16 units.
    pub fn text(&mut self, max_units: u64) -> Result<Text> {
        let text = match self.byte()? {
            0 => return Ok(Text::Null),
            1 => String::new(),
            2 => return Ok(Text::Pooled(self.varint()?)),
            3 => String::from_utf8(self.byte_string(max_units)?).unwrap_or_else(|error| java_utf8(error.as_bytes())),
            4 => {
                let mut units = Vec::new();
                for index in 0..self.count()? {
                    let unit = self.varint()? as u16;
                    units.extend((index < max_units).then_some(unit));
                }
                String::from_utf16_lossy(&units)
            }
            5 => self.byte_string(max_units)?.into_iter().map(char::from).collect(),
            _ => return Err(Fault::Invalid("a string has an unknown encoding")),
        };
        Ok(Text::Inline(text))
    }

    fn byte_string(&mut self, max_bytes: u64) -> Result<Vec<u8>> {
        let length = self.count()?;
        let bytes = (0..length.min(max_bytes)).map(|_| self.byte()).collect::<Result<Vec<_>>>()?;
        self.skip(length - bytes.len() as u64)?;
        Ok(bytes)
    }
}

/// The JVM writes a character beyond U+FFFF as two surrogates of three bytes each, which UTF-8 does not allow.
fn java_utf8(mut bytes: &[u8]) -> String {
    let mut standard = Vec::new();
    while let [first, rest @ ..] = bytes {
        if let &[0xed, a @ 0xa0..=0xaf, b, 0xed, c @ 0xb0..=0xbf, d, ref rest @ ..] = bytes {
            let surrogate = |high: u8, low: u8| 0xd000 | u16::from(high & 0x3f) << 6 | u16::from(low & 0x3f);
            standard.extend(String::from_utf16_lossy(&[surrogate(a, b), surrogate(c, d)]).bytes());
            bytes = rest;
        } else {
            standard.push(*first);
            bytes = rest;
        }
    }
    String::from_utf8_lossy(&standard).into_owned()
}
