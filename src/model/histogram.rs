//! A mergeable record of durations that gives quantiles within 1%.

use serde::{Deserialize, Serialize};

/// Each power of two is cut into 2^6 buckets, so a bucket's middle is within 1/128 of every value in it.
const BUCKET_BITS: u32 = 6;
/// Most sites see few spans. Keeping those as they are is smaller than buckets, and exact.
const MAX_EXACT_VALUES: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Histogram {
    /// In use until `buckets` is.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exact: Vec<u64>,
    first_bucket: usize,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "packed")]
    buckets: Vec<u64>,
}

impl Histogram {
    #[inline(always)]
    pub fn record(&mut self, value: u64) {
        match self.buckets.get_mut(bucket_of(value).wrapping_sub(self.first_bucket)) {
            Some(count) => *count += 1,
            None => self.record_outside_buckets(value),
        }
    }

    #[cold]
    fn record_outside_buckets(&mut self, value: u64) {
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
            self.buckets.reserve_exact(self.first_bucket - bucket);
            self.buckets.splice(..0, std::iter::repeat_n(0, self.first_bucket - bucket));
            self.first_bucket = bucket;
        }
        let index = bucket - self.first_bucket;
        if index >= self.buckets.len() {
            self.buckets.reserve_exact(index + 1 - self.buckets.len());
            self.buckets.resize(index + 1, 0);
        }
        self.buckets[index] += count;
        for value in std::mem::take(&mut self.exact) {
            self.add_to_bucket(bucket_of(value), 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.exact.iter().for_each(|&value| self.record(value));
        for (index, &count) in other.buckets.iter().enumerate().rev().filter(|(_, count)| **count > 0) {
            self.add_to_bucket(other.first_bucket + index, count);
        }
    }

    /// Each distinct value or bucket's middle with its count, ascending.
    pub fn values(&self) -> Vec<(u64, u64)> {
        let mut exact = self.exact.clone();
        exact.sort_unstable();
        let exact = exact.chunk_by(u64::eq).map(|run| (run[0], run.len() as u64));
        let buckets = (self.first_bucket..).zip(&self.buckets).filter(|(_, count)| **count > 0);
        exact.chain(buckets.map(|(bucket, &count)| (middle_of(bucket), count))).collect()
    }

    /// The least value of the bucket that holds `value`. No bucket lies on both sides of it.
    pub fn bucket_start(value: u64) -> u64 {
        let shift = shift_of(value);
        value >> shift << shift
    }

    /// The nearest-rank quantiles, for fractions from 0 to 1. `None` if nothing was recorded.
    pub fn quantiles<const N: usize>(&self, fractions: [f64; N]) -> [Option<u64>; N] {
        let values = self.values();
        let total: u64 = values.iter().map(|(_, count)| count).sum();
        fractions.map(|fraction| {
            // The allowance keeps 0.9 * 10 at rank 9, whichever way the product rounds.
            let rank = (fraction * total as f64 - 1e-9).ceil() as u64;
            let mut seen = 0;
            values.iter().find_map(|&(value, count)| {
                seen += count;
                (seen >= rank).then_some(value)
            })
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

/// Counts as base64 of varints, where a 0 is followed by how many more zeros there are. As a JSON array they would be
/// most of the time that reading or writing a summary takes.
mod packed {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use prost::encoding::{decode_varint, encode_varint};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    const MAX_BUCKETS: u64 = 64 << super::BUCKET_BITS;

    pub fn serialize<S: Serializer>(counts: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::with_capacity(counts.len());
        for run in counts.chunk_by(|a, b| a | b == 0) {
            encode_varint(run[0], &mut bytes);
            if run[0] == 0 {
                encode_varint(run.len() as u64 - 1, &mut bytes);
            }
        }
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(Error::custom)?;
        let (mut rest, mut counts) = (&bytes[..], Vec::new());
        while !rest.is_empty() {
            let count = decode_varint(&mut rest).map_err(Error::custom)?;
            counts.push(count);
            if count == 0 {
                let more = decode_varint(&mut rest).map_err(Error::custom)?.min(MAX_BUCKETS);
                counts.resize(counts.len() + more as usize, 0);
            }
        }
        counts.shrink_to_fit();
        Ok(counts)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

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
