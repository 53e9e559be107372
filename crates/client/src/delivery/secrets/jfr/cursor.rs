//! Reads JFR's numbers and strings. Damage is an error of the kind `InvalidData`.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;

pub struct Cursor {
    file: BufReader<File>,
    pub position: u64,
    /// Nothing is read from here on.
    end: u64,
}

pub enum Text {
    /// The bytes that can be overwritten with stars.
    Inline(Vec<Range<u64>>),
    /// The id of a constant of the type `java.lang.String`.
    Pooled(u64),
}

pub fn damage() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

/// Gives `None` for damage, which the server reports. Only a failure to read the file stays an error.
pub fn unless_damaged<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Ok(None),
        result => result.map(Some),
    }
}

impl Cursor {
    pub fn new(file: File) -> Self {
        Self { file: BufReader::new(file), position: 0, end: 0 }
    }

    /// Goes to the start of `range`, and will read nothing beyond it.
    pub fn enter(&mut self, range: Range<u64>) -> io::Result<()> {
        self.file.seek_relative(range.start as i64 - self.position as i64)?;
        self.position = range.start;
        self.end = range.end;
        Ok(())
    }

    pub fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        if self.position + N as u64 > self.end {
            return Err(damage());
        }
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes)?;
        self.position += N as u64;
        Ok(bytes)
    }

    /// Seven bits a byte, the lowest first. A ninth byte has eight bits and is the last.
    pub fn varint(&mut self) -> io::Result<u64> {
        let mut value = 0;
        for shift in (0..56).step_by(7) {
            let [byte] = self.bytes()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Ok(value | u64::from(self.bytes::<1>()?[0]) << 56)
    }

    pub fn skip_varints(&mut self, count: usize) -> io::Result<()> {
        (0..count).try_for_each(|_| self.varint().map(drop))
    }

    /// Moves past a string. Each of its units, which is a byte or one of UTF-16, goes to `visit` with the position of its last byte.
    fn units(&mut self, mut visit: impl FnMut(u64, u64)) -> io::Result<Option<u64>> {
        let [encoding] = self.bytes()?;
        match encoding {
            // Null, and the empty string.
            0 | 1 => {}
            2 => return self.varint().map(Some),
            // UTF-8, a varint for each unit of UTF-16, and Latin-1.
            3..=5 => {
                for _ in 0..self.varint()? {
                    let unit = if encoding == 4 { self.varint()? } else { self.bytes::<1>()?[0].into() };
                    visit(unit, self.position - 1);
                }
            }
            _ => return Err(damage()),
        }
        Ok(None)
    }

    /// A varint's earlier bytes say that it goes on, so they must stay.
    pub fn text(&mut self) -> io::Result<Text> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        let id = self.units(|_, position| match ranges.last_mut() {
            Some(last) if last.end == position => last.end += 1,
            _ => ranges.push(position..position + 1),
        })?;
        Ok(id.map_or(Text::Inline(ranges), Text::Pooled))
    }

    /// Reads a string of which only ASCII matters.
    pub fn name(&mut self) -> io::Result<String> {
        let mut name = String::new();
        self.units(|unit, _| name.push(char::from(unit as u8)))?;
        Ok(name)
    }
}
