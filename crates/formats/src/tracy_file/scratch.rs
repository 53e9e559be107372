//! Tables that grow with the number of events. Each stays in memory while it is small, then moves to a temporary file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};
use tracedock_sort::{Sorted, Sorter};

const MEMORY_BYTES: usize = 4 << 20;
const PAGE_BYTES: usize = 4 << 10;
const CACHED_PAGES: usize = 509;
pub const SORT_BYTES: usize = 8 << 20;

/// A buffer that is appended to and read at any offset.
#[derive(Default)]
pub struct ScratchBuffer {
    file: Option<File>,
    /// The size of the file, which is a whole number of pages. The bytes after these are in `tail`.
    file_bytes: u64,
    tail: Vec<u8>,
    /// A page's number and bytes, in the slot that its number gives.
    cache: Vec<Option<(u64, Vec<u8>)>>,
}

impl ScratchBuffer {
    pub fn len(&self) -> u64 {
        self.file_bytes + self.tail.len() as u64
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.tail.extend_from_slice(bytes);
        if self.tail.len() < MEMORY_BYTES {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let whole_pages = self.tail.len() / PAGE_BYTES * PAGE_BYTES;
        file.write_all(&self.tail[..whole_pages])?;
        self.tail.drain(..whole_pages);
        self.file_bytes += whole_pages as u64;
        Ok(())
    }

    /// # Panics
    ///
    /// If the range goes past [`Self::len`].
    pub fn read(&mut self, mut offset: u64, mut out: &mut [u8]) -> io::Result<()> {
        while let Some(file) = self.file.as_ref().filter(|_| offset < self.file_bytes) {
            let within = offset as usize % PAGE_BYTES;
            let length = if out.len() >= PAGE_BYTES {
                let length = (self.file_bytes - offset).min(out.len() as u64) as usize;
                file.read_exact_at(&mut out[..length], offset)?;
                length
            } else {
                let length = out.len().min(PAGE_BYTES - within);
                let page = cached_page(&mut self.cache, file, offset / PAGE_BYTES as u64)?;
                out[..length].copy_from_slice(&page[within..][..length]);
                length
            };
            offset += length as u64;
            out = &mut out[length..];
            if out.is_empty() {
                return Ok(());
            }
        }
        out.copy_from_slice(&self.tail[(offset - self.file_bytes) as usize..][..out.len()]);
        Ok(())
    }

    /// Entry `index` of a table whose entries have `N` bytes each.
    pub fn entry<const N: usize>(&mut self, index: u64) -> io::Result<Option<[u8; N]>> {
        if index >= self.len() / N as u64 {
            return Ok(None);
        }
        let mut entry = [0; N];
        self.read(index * N as u64, &mut entry)?;
        Ok(Some(entry))
    }

    pub fn for_each_chunk(&mut self, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut chunk = vec![0; 16 * PAGE_BYTES];
        for offset in (0..self.len()).step_by(chunk.len()) {
            chunk.truncate((self.len() - offset).min(chunk.len() as u64) as usize);
            self.read(offset, &mut chunk)?;
            visit(&chunk)?;
        }
        Ok(())
    }
}

fn cached_page<'a>(cache: &'a mut Vec<Option<(u64, Vec<u8>)>>, file: &File, number: u64) -> io::Result<&'a [u8]> {
    cache.resize(CACHED_PAGES, None);
    let slot = &mut cache[(number % CACHED_PAGES as u64) as usize];
    let page = match slot.take() {
        Some((cached, page)) if cached == number => page,
        other => {
            let mut page = other.map_or_else(|| vec![0; PAGE_BYTES], |(_, page)| page);
            file.read_exact_at(&mut page, number * PAGE_BYTES as u64)?;
            page
        }
    };
    Ok(&slot.insert((number, page)).1)
}

/// A list of byte strings.
#[derive(Default)]
pub struct Blobs {
    bytes: ScratchBuffer,
    ends: ScratchBuffer,
}

impl Blobs {
    pub fn push(&mut self, blob: &[u8]) -> io::Result<()> {
        self.bytes.append(blob)?;
        self.ends.append(&self.bytes.len().to_le_bytes())
    }

    pub fn get(&mut self, index: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(end) = self.ends.entry(index)?.map(u64::from_le_bytes) else { return Ok(None) };
        let start = if index == 0 { 0 } else { self.ends.entry(index - 1)?.map_or(0, u64::from_le_bytes) };
        let mut blob = vec![0; (end - start) as usize];
        self.bytes.read(start, &mut blob)?;
        Ok(Some(blob))
    }
}

/// Any number of rows of `N` integers, which come back sorted by the first, then the second and so on.
pub struct Rows<const N: usize>(Sorter<Row<N>>);

#[derive(Serialize, Deserialize)]
struct Row<const N: usize>(#[serde(with = "serde_big_array::BigArray")] [i64; N]);

impl<const N: usize> tracedock_sort::Spill for Row<N> {
    type Key = [i64; N];

    fn key(&self) -> [i64; N] {
        self.0
    }
}

impl<const N: usize> Default for Rows<N> {
    fn default() -> Self {
        Self(Sorter::new(SORT_BYTES))
    }
}

impl<const N: usize> Rows<N> {
    pub fn push(&mut self, row: [i64; N]) -> io::Result<()> {
        self.0.push(&Row(row))
    }

    /// Takes all the rows out, in sorted order.
    pub fn drain(&mut self) -> io::Result<SortedRows<N>> {
        let mut rest = std::mem::take(self).0.finish()?;
        Ok(SortedRows { next: rest.next().transpose()?, rest })
    }
}

pub struct SortedRows<const N: usize> {
    next: Option<Row<N>>,
    rest: Sorted<Row<N>>,
}

impl<const N: usize> SortedRows<N> {
    /// The first number of the next row.
    pub fn next_key(&self) -> Option<i64> {
        self.next.as_ref().map(|row| row.0[0])
    }

    pub fn pop(&mut self) -> io::Result<Option<[i64; N]>> {
        self.pop_if(|_| true)
    }

    /// The next row, if it starts with `key`.
    pub fn pop_of(&mut self, key: i64) -> io::Result<Option<[i64; N]>> {
        self.pop_if(|row| row[0] == key)
    }

    pub fn pop_if(&mut self, wanted: impl FnOnce(&[i64; N]) -> bool) -> io::Result<Option<[i64; N]>> {
        let Some(Row(row)) = self.next.take_if(|row| wanted(&row.0)) else { return Ok(None) };
        self.next = self.rest.next().transpose()?;
        Ok(Some(row))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_come_back_from_the_file_and_from_memory() {
        let blob = |index: u64| vec![index as u8; (index * 37 % 9000) as usize];
        let mut blobs = Blobs::default();
        (0..2500).for_each(|index| blobs.push(&blob(index)).unwrap());
        assert!(blobs.bytes.file_bytes > 0 && blobs.bytes.tail.len() < MEMORY_BYTES);
        for index in (0..2500).map(|index| index * 7 % 2500) {
            assert_eq!(blobs.get(index).unwrap(), Some(blob(index)));
        }
        assert_eq!(blobs.get(2500).unwrap(), None);
    }
}
