//! A mergeable record of durations that gives quantiles within 1%.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::{decode_varint, encode_varint};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Each power of two is divided into 2^6 buckets, so a bucket's middle is within 1/128 of every value in it.
const BUCKET_BITS: u32 = 6;
const MAX_BUCKETS: u64 = 64 << BUCKET_BITS;
/// Most sites see few spans. Keeping those as they are is smaller than buckets, and exact.
const MAX_EXACT_VALUES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    /// The values themselves, until there are too many and they move to `buckets`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exact: Vec<u64>,
    first_bucket: usize,
    #[serde(skip_serializing_if = "Buckets::is_empty")]
    buckets: Buckets,
}

impl Histogram {
    #[inline(always)]
    pub fn record(&mut self, value: u64) {
        match self.buckets.low.get_mut(bucket_of(value).wrapping_sub(self.first_bucket)) {
            Some(count) if *count < u16::MAX => *count += 1,
            _ => self.record_slowly(value),
        }
    }

    #[cold]
    fn record_slowly(&mut self, value: u64) {
        if self.buckets.is_empty() && self.exact.len() < MAX_EXACT_VALUES {
            self.exact.push(value);
        } else {
            self.add_to_bucket(bucket_of(value), 1);
        }
    }

    fn add_to_bucket(&mut self, bucket: usize, count: u64) {
        if self.buckets.is_empty() {
            self.first_bucket = bucket;
        }
        if bucket < self.first_bucket {
            self.buckets.prepend(self.first_bucket - bucket);
            self.first_bucket = bucket;
        }
        let index = bucket - self.first_bucket;
        let low = &mut self.buckets.low;
        if index >= low.len() {
            low.reserve_exact(index + 1 - low.len());
            low.resize(index + 1, 0);
        }
        self.buckets.add(index, count);
        for value in std::mem::take(&mut self.exact) {
            self.add_to_bucket(bucket_of(value), 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.exact.iter().for_each(|&value| self.record(value));
        if let Some(last) = other.buckets.low.len().checked_sub(1) {
            // Adding 0 to the last bucket grows the vector once for all of them.
            self.add_to_bucket(other.first_bucket + last, 0);
        }
        other.filled_buckets().for_each(|(bucket, count)| self.add_to_bucket(bucket, count));
    }

    /// About how much memory it holds beyond its own size.
    pub fn heap_bytes(&self) -> usize {
        self.exact.capacity() * size_of::<u64>() + self.buckets.low.capacity() * size_of::<u16>()
    }

    fn filled_buckets(&self) -> impl Iterator<Item = (usize, u64)> {
        (self.first_bucket..).zip(self.buckets.counts()).filter(|(_, count)| *count > 0)
    }

    /// Each distinct value or bucket's middle with its count, ascending.
    pub fn values(&self) -> Vec<(u64, u64)> {
        let mut exact = self.exact.clone();
        exact.sort_unstable();
        let mut values = Vec::with_capacity(exact.len() + self.buckets.low.len());
        values.extend(exact.chunk_by(u64::eq).map(|run| (run[0], run.len() as u64)));
        self.filled_buckets().for_each(|(bucket, count)| values.push((middle_of(bucket), count)));
        values
    }

    /// The least value of the bucket that holds `value`. Every bucket lies wholly below it or wholly at or above it.
    pub fn bucket_start(value: u64) -> u64 {
        let shift = shift_of(value);
        value >> shift << shift
    }

    /// The rank of a quantile among `count` values, from 1 for the least.
    pub fn rank(fraction: f64, count: u64) -> u64 {
        // The allowance keeps 0.9 * 10 at rank 9, whichever way the product rounds.
        (fraction * count as f64 - 1e-9).ceil() as u64
    }

    /// The nearest-rank quantiles, for fractions from 0 to 1. `None` if nothing was recorded.
    pub fn quantiles<const N: usize>(&self, fractions: [f64; N]) -> [Option<u64>; N] {
        let mut values = self.values();
        let mut total = 0;
        for (_, count) in &mut values {
            total += *count;
            *count = total;
        }
        fractions.map(|fraction| {
            let rank = Self::rank(fraction, total);
            values.get(values.partition_point(|&(_, so_far)| so_far < rank)).map(|&(value, _)| value)
        })
    }
}

#[inline]
fn shift_of(value: u64) -> u32 {
    (value | 1 << BUCKET_BITS).ilog2() - BUCKET_BITS
}

#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = shift_of(value);
    ((u64::from(shift) << BUCKET_BITS) + (value >> shift)) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket as u64 >> BUCKET_BITS).saturating_sub(1);
    ((bucket as u64 - (shift << BUCKET_BITS)) << shift) + (1 << shift >> 1)
}

/// A count for each bucket from the first on.
///
/// Recording a span waits for the cache line that holds its bucket, so the counts that change are kept small.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Buckets {
    /// Each count's lowest 16 bits.
    low: Vec<u16>,
    /// The rest of the counts that have more, by index.
    high: BTreeMap<usize, u64>,
}

impl Buckets {
    fn is_empty(&self) -> bool {
        self.low.is_empty()
    }

    fn counts(&self) -> impl Iterator<Item = u64> {
        let high = |index| self.high.get(&index).map_or(0, |high| high << u16::BITS);
        self.low.iter().enumerate().map(move |(index, &low)| u64::from(low) + high(index))
    }

    fn add(&mut self, index: usize, count: u64) {
        let (low, carry) = self.low[index].overflowing_add(count as u16);
        self.low[index] = low;
        let high = (count >> u16::BITS) + u64::from(carry);
        if high > 0 {
            *self.high.entry(index).or_default() += high;
        }
    }

    /// Adds empty buckets before the first.
    fn prepend(&mut self, buckets: usize) {
        self.low.reserve_exact(buckets);
        self.low.splice(..0, std::iter::repeat_n(0, buckets));
        self.high = self.high.iter().map(|(index, &high)| (index + buckets, high)).collect();
    }
}

/// Base64 of varints, where a 0 is followed by how many more zeros there are. As a JSON array the counts would be most of
/// the time that reading or writing a summary takes.
impl Serialize for Buckets {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::with_capacity(self.low.len() * 2);
        let mut counts = self.counts().peekable();
        while let Some(count) = counts.next() {
            encode_varint(count, &mut bytes);
            if count == 0 {
                encode_varint(std::iter::from_fn(|| counts.next_if_eq(&0)).count() as u64, &mut bytes);
            }
        }
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }
}

impl<'de> Deserialize<'de> for Buckets {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)?;
        let mut rest = &bytes[..];
        let mut low = Vec::with_capacity(bytes.len());
        let mut high = BTreeMap::new();
        while !rest.is_empty() {
            let count = decode_varint(&mut rest).map_err(Error::custom)?;
            if count >> u16::BITS > 0 {
                high.insert(low.len(), count >> u16::BITS);
            }
            low.push(count as u16);
            if count == 0 {
                let more = decode_varint(&mut rest).map_err(Error::custom)?.min(MAX_BUCKETS);
                low.resize(low.len() + more as usize, 0);
            }
        }
        low.shrink_to_fit();
        Ok(Self { low, high })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn counts_past_16_bits_survive_growing_merging_and_storage() {
        let mut histogram = Histogram::default();
        for (value, count) in [(20, 65_536), (30, 200_000), (10, 65_535)] {
            (0..count).for_each(|_| histogram.record(value));
        }
        assert_eq!(histogram.values(), [(10, 65_535), (20, 65_536), (30, 200_000)]);
        let stored: Histogram = serde_json::from_str(&serde_json::to_string(&histogram).unwrap()).unwrap();
        assert_eq!(stored, histogram);
        histogram.merge(&stored);
        assert_eq!(histogram.values(), [(10, 131_070), (20, 131_072), (30, 400_000)]);
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(200))]

        #[test]
        fn merged_quantiles_are_within_one_percent(
            parts in prop::collection::vec(prop::collection::vec((any::<u64>(), 1..64u32), 1..150), 1..4),
        ) {
            let mut merged = Histogram::default();
            let mut all = Vec::new();
            for part in parts {
                let mut histogram = Histogram::default();
                for (bits, shift) in part {
                    histogram.record(bits >> shift);
                    all.push(bits >> shift);
                }
                let stored: Histogram = serde_json::from_str(&serde_json::to_string(&histogram).unwrap()).unwrap();
                prop_assert_eq!(&stored, &histogram);
                merged.merge(&stored);
            }
            all.sort_unstable();
            for (got, percent) in merged.quantiles([0.5, 0.9, 0.99]).into_iter().zip([50, 90, 99]) {
                let want = all[(all.len() * percent).div_ceil(100) - 1];
                prop_assert!(got.unwrap().abs_diff(want) <= want / 100, "p{percent}: {got:?} for {want}");
            }
        }
    }
}
