//! A stable sort of more items than fit in memory.
//!
//! Items are encoded as they arrive. Each time the budget fills they are sorted and written to a temporary file as one
//! run, and the runs are merged at the end. A sort that fits its budget never touches the disk.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// This many runs of one size are merged into one, so open files grow only with the logarithm of the input.
const FAN_IN: usize = 32;
const FILE_BUFFER_BYTES: usize = 64 << 10;

/// An item that can wait on disk, encoded by postcard. That format has no field names, so an item must not use serde's
/// `skip_serializing_if`, `flatten` or `untagged`.
pub trait Spill: Serialize + DeserializeOwned {
    /// A key should own no heap memory, which the sorter's budget would not count.
    type Key: Ord;

    fn key(&self) -> Self::Key;
}

pub struct Sorter<T: Spill> {
    max_bytes: usize,
    encoded: Vec<u8>,
    /// Each item in memory, and where it lies in `encoded`.
    index: Vec<(T::Key, Range<usize>)>,
    /// Oldest first, which is what keeps the merge stable.
    runs: Vec<Run>,
}

struct Run {
    file: File,
    /// How many merges its items have been through.
    level: u32,
}

impl<T: Spill> Sorter<T> {
    /// A sorter that holds about `max_bytes` of items in memory.
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, encoded: Vec::new(), index: Vec::new(), runs: Vec::new() }
    }

    pub fn push(&mut self, item: &T) -> io::Result<()> {
        let start = self.encoded.len();
        encode(item, &mut self.encoded)?;
        self.index.push((item.key(), start..self.encoded.len()));
        if self.encoded.len() + size_of_val(self.index.as_slice()) >= self.max_bytes {
            self.spill()?;
        }
        Ok(())
    }

    /// The items by key, and those with equal keys in the order that they were pushed.
    pub fn finish(mut self) -> io::Result<Sorted<T>> {
        if self.runs.is_empty() {
            self.sort();
            return Ok(Sorted(Items::Memory { encoded: self.encoded, index: self.index.into_iter() }));
        }
        self.spill()?;
        Ok(Sorted(Items::Disk(Merge::new(self.runs)?)))
    }

    fn sort(&mut self) {
        self.index.sort_by(|left, right| left.0.cmp(&right.0));
    }

    fn spill(&mut self) -> io::Result<()> {
        self.sort();
        let mut writer = RunWriter::new()?;
        for (_, range) in self.index.drain(..) {
            writer.write(&self.encoded[range])?;
        }
        self.encoded.clear();
        self.runs.push(writer.finish(0)?);

        // Levels never rise along the list, so if the first and last of these runs share a level, all of them do.
        while let Some(first) = self.runs.len().checked_sub(FAN_IN)
            && self.runs[first].level == self.runs[first + FAN_IN - 1].level
        {
            let level = self.runs[first].level + 1;
            let mut merge = Merge::<T>::new(self.runs.split_off(first))?;
            let mut writer = RunWriter::new()?;
            while let Some(item) = merge.next()? {
                encode(&item, &mut self.encoded)?;
                writer.write(&self.encoded)?;
                self.encoded.clear();
            }
            self.runs.push(writer.finish(level)?);
        }
        Ok(())
    }
}

pub struct Sorted<T: Spill>(Items<T>);

enum Items<T: Spill> {
    Memory { encoded: Vec<u8>, index: std::vec::IntoIter<(T::Key, Range<usize>)> },
    Disk(Merge<T>),
}

impl<T: Spill> Iterator for Sorted<T> {
    type Item = io::Result<T>;

    fn next(&mut self) -> Option<io::Result<T>> {
        match &mut self.0 {
            Items::Memory { encoded, index } => index.next().map(|(_, range)| decode(&encoded[range])),
            Items::Disk(merge) => merge.next().transpose(),
        }
    }
}

struct Merge<T: Spill> {
    /// Each run, with its next item.
    runs: Vec<(BufReader<File>, Option<T>)>,
    /// The key of each next item, and its run's position.
    heads: BinaryHeap<Reverse<(T::Key, usize)>>,
    record: Vec<u8>,
}

impl<T: Spill> Merge<T> {
    fn new(runs: Vec<Run>) -> io::Result<Self> {
        let mut merge = Self { runs: Vec::new(), heads: BinaryHeap::new(), record: Vec::new() };
        for run in runs {
            let mut reader = BufReader::with_capacity(FILE_BUFFER_BYTES, run.file);
            if let Some(item) = read_item::<T>(&mut reader, &mut merge.record)? {
                merge.heads.push(Reverse((item.key(), merge.runs.len())));
                merge.runs.push((reader, Some(item)));
            }
        }
        Ok(merge)
    }

    fn next(&mut self) -> io::Result<Option<T>> {
        let Some(mut least) = self.heads.peek_mut() else { return Ok(None) };
        let Reverse((_, run)) = *least;
        let (reader, head) = &mut self.runs[run];
        let following = read_item::<T>(reader, &mut self.record)?;
        match &following {
            Some(item) => *least = Reverse((item.key(), run)),
            None => drop(PeekMut::pop(least)),
        }
        Ok(std::mem::replace(head, following))
    }
}

/// A run is its items, each after its length as a little-endian `u32`.
struct RunWriter(BufWriter<File>);

impl RunWriter {
    fn new() -> io::Result<Self> {
        Ok(Self(BufWriter::with_capacity(FILE_BUFFER_BYTES, tempfile::tempfile()?)))
    }

    fn write(&mut self, item: &[u8]) -> io::Result<()> {
        self.0.write_all(&u32::try_from(item.len()).map_err(io::Error::other)?.to_le_bytes())?;
        self.0.write_all(item)
    }

    fn finish(self, level: u32) -> io::Result<Run> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        Ok(Run { file, level })
    }
}

fn read_item<T: Spill>(reader: &mut BufReader<File>, record: &mut Vec<u8>) -> io::Result<Option<T>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 4];
    reader.read_exact(&mut length)?;
    record.resize(u32::from_le_bytes(length) as usize, 0);
    reader.read_exact(record)?;
    decode(record).map(Some)
}

fn encode(item: &impl Spill, out: &mut Vec<u8>) -> io::Result<()> {
    postcard::to_io(item, out).map(drop).map_err(io::Error::other)
}

fn decode<T: Spill>(bytes: &[u8]) -> io::Result<T> {
    let damaged =
        |error| io::Error::new(io::ErrorKind::InvalidData, format!("a sorted item came back damaged: {error}"));
    postcard::from_bytes(bytes).map_err(damaged)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Spill for (u8, String) {
        type Key = u8;

        fn key(&self) -> u8 {
            self.0
        }
    }

    /// Checks the order, and gives the most runs that were open at once.
    fn check(keys: impl IntoIterator<Item = u8>, max_bytes: usize) -> usize {
        let mut items: Vec<_> = keys.into_iter().enumerate().map(|(arrival, key)| (key, arrival.to_string())).collect();
        let mut sorter = Sorter::new(max_bytes);
        let mut most_runs = 0;
        for item in &items {
            sorter.push(item).unwrap();
            most_runs = most_runs.max(sorter.runs.len());
        }
        items.sort_by_key(|item| item.0);
        assert_eq!(sorter.finish().unwrap().collect::<io::Result<Vec<_>>>().unwrap(), items);
        most_runs
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(8470), failure_persistence: None, ..ProptestConfig::with_cases(48) })]

        #[test]
        fn the_order_is_stable_whatever_the_budget(keys in prop::collection::vec(0u8..8, 0..200), budget in 0usize..3000) {
            check(keys, budget);
        }
    }

    #[test]
    fn a_small_sort_stays_in_memory() {
        assert_eq!(check([3, 1, 2], 1 << 20), 0);
    }

    #[test]
    fn open_files_stay_few_over_two_levels_of_merging() {
        assert!(check((0..1100u32).map(|index| (index * 7 % 5) as u8), 0) < 2 * FAN_IN);
    }
}
