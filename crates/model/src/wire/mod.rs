//! A batch as bytes: protobuf or JSON, plain or under gzip or zstd. Both are told from the first bytes.

mod decode;
mod encode;
mod json;

use std::io::Read;

use bytes::Bytes;
pub use encode::encode;
use foldhash::HashSet;

use crate::limits::{LimitExceeded, Limits};
use crate::{Batch, CounterId, Definition, InputError, MetricId, SiteId, TrackId, Visitor};

/// The messages of `proto/tracedock/v1/batch.proto`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/tracedock.v1.rs"));
}

/// The most events and definitions in one batch.
const MAX_RECORDS: usize = 1 << 20;
/// About what one record takes in memory, as parsed and as an event together.
const RECORD_BYTES: usize = 400;

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

pub fn is_compressed(body: &[u8]) -> bool {
    body.starts_with(GZIP) || body.starts_with(ZSTD)
}

/// Undoes gzip or zstd, if `body` starts like either.
pub fn inflate(body: &Bytes, max_bytes: u64) -> Result<Bytes, InputError> {
    let damaged = |error| InputError::Unreadable(format!("the body's compression is damaged: {error}"));
    let decoder: Box<dyn Read> = match &**body {
        packed if packed.starts_with(GZIP) => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        packed if packed.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(packed).map_err(damaged)?),
        _ => return Ok(body.clone()),
    };
    let mut plain = Vec::new();
    decoder.take(max_bytes.saturating_add(1)).read_to_end(&mut plain).map_err(damaged)?;
    if plain.len() as u64 > max_bytes {
        return Err(LimitExceeded::bytes("the inflated body", max_bytes, "max-batch-size").into());
    }
    Ok(plain.into())
}

/// At most how much memory [`decode`] needs for these inflated bytes.
pub fn decoded_bytes(plain: &[u8]) -> Result<usize, InputError> {
    let records = match as_json(plain) {
        Some(text) => json::count_records(text),
        None => decode::count_records(plain)?,
    };
    check_records(records)?;
    // A one-byte varint becomes eight bytes, and then part of an event.
    Ok(records * RECORD_BYTES + plain.len() * 24)
}

/// Reads inflated bytes. The batch comes back [repaired](Batch::repair).
pub fn decode(plain: &[u8]) -> Result<Batch, InputError> {
    let mut batch = match as_json(plain) {
        Some(text) => json::decode(text)?,
        None => decode::decode(plain)?,
    };
    check_records(batch.len())?;
    batch.check().map_err(unreadable)?;
    batch.repair();
    Ok(batch)
}

/// Checks a new batch against the server's limits. A stored batch is not checked again, since limits can be lowered.
///
/// Gives the most entries that the batch can add to a catalog.
pub fn check_limits(batch: &mut Batch, limits: &Limits) -> Result<usize, LimitExceeded> {
    let tracks = batch.tracks.iter().flat_map(|(_, track)| track.names());
    let sites = batch.sites.iter().flat_map(|(_, site)| site.names());
    let counters = batch.counters.iter().flat_map(|(_, counter)| counter.names());
    let metrics = batch.metrics.iter().flat_map(|(_, metric)| metric.names());
    tracks.chain(sites).chain(counters).chain(metrics).try_for_each(|name| limits.check_name(name))?;
    limits.check_session_names(batch.name_bytes() as u64)?;
    limits.check_stack(batch.deepest_stack())?;
    let defined = [batch.tracks.len(), batch.sites.len(), batch.counters.len(), batch.metrics.len()];
    let mut used = UsedIds { max: limits.max_sites as usize, sets: Default::default() };
    batch.visit_events(&mut used);
    let entries = defined.into_iter().zip(&used.sets).map(|(defined, used)| defined.max(used.len()));
    entries.clone().try_for_each(|count| limits.check_definitions(count))?;
    match batch.spans.iter().filter_map(|span| span.depth).max() {
        Some(depth) if depth > limits.max_depth => {
            Err(LimitExceeded::count(format!("a span's depth of {depth}"), limits.max_depth.into(), "max-depth"))
        }
        _ => Ok(entries.sum()),
    }
}

/// The distinct ids that events refer to, up to one more than `max` of each kind. An id that was never defined costs
/// a byte or two to send and gets a whole entry in the catalog.
struct UsedIds {
    max: usize,
    sets: [IdSet; 4],
}

/// Most senders count their ids from 0, so small ids are kept as bits and only large ones are hashed.
#[derive(Default)]
struct IdSet {
    low: Vec<u64>,
    high: HashSet<u32>,
}

impl IdSet {
    const LOW_IDS: u32 = 1 << 16;

    #[inline]
    fn insert(&mut self, id: u32, max: usize) {
        if id < Self::LOW_IDS {
            let word = id as usize / 64;
            if word >= self.low.len() {
                self.low.resize(word + 1, 0);
            }
            self.low[word] |= 1 << (id % 64);
        } else if self.high.len() <= max {
            self.high.insert(id);
        }
    }

    fn len(&self) -> usize {
        self.low.iter().map(|word| word.count_ones() as usize).sum::<usize>() + self.high.len()
    }
}

impl Visitor for UsedIds {
    fn track(&mut self, id: &mut TrackId) {
        self.sets[0].insert(id.0, self.max);
    }

    fn site(&mut self, id: &mut SiteId) {
        self.sets[1].insert(id.0, self.max);
    }

    fn counter(&mut self, id: &mut CounterId) {
        self.sets[2].insert(id.0, self.max);
    }

    fn metric(&mut self, id: &mut MetricId) {
        self.sets[3].insert(id.0, self.max);
    }
}

fn as_json(plain: &[u8]) -> Option<&[u8]> {
    let text = plain.strip_prefix(b"\xef\xbb\xbf").unwrap_or(plain);
    matches!(text.trim_ascii_start(), [b'{' | b'[', ..]).then_some(text)
}

fn check_records(records: usize) -> Result<(), LimitExceeded> {
    if records > MAX_RECORDS {
        return Err(LimitExceeded::fixed(format!("a batch of {records} records"), MAX_RECORDS));
    }
    Ok(())
}

fn unreadable(reason: impl std::fmt::Display) -> InputError {
    InputError::Unreadable(format!("the batch is not valid: {reason}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Counter, Sample, Span, testing};

    #[test]
    fn every_kind_of_definition_counts_against_the_limit_and_so_do_undefined_ids() {
        let check = |mut batch| check_limits(&mut batch, &Limits { max_sites: 2, ..Limits::default() }).is_ok();
        let sample = |ids: [u32; 3]| Sample { stack: ids.map(SiteId).into(), ..Sample::default() };
        assert!(check(Batch { samples: vec![sample([7, u32::MAX, 7])], ..Batch::default() }));
        assert!(!check(Batch { samples: vec![sample([7, u32::MAX, 8])], ..Batch::default() }));
        let counters = (0..3).map(|id| (CounterId(id), Counter::default())).collect();
        assert!(!check(Batch { counters, ..Batch::default() }));
    }

    #[test]
    fn metadata_with_too_many_parts_is_refused() {
        let body = format!(r#"{{"metadata": {{"list": [{}0]}}}}"#, "{},".repeat(100_000));
        assert!(decode(body.as_bytes()).unwrap_err().to_string().contains("one JSON value exceeds the limit"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn protobuf_carries_everything_in_a_batch(mut batch in testing::batch()) {
            let mut decoded = decode(&encode(&batch)).unwrap();
            for spans in [&mut batch.spans, &mut decoded.spans] {
                spans.sort_by_cached_key(|span: &Span| format!("{span:?}"));
            }
            prop_assert_eq!(decoded, batch);
        }

        #[test]
        fn damaged_protobuf_never_yields_more_than_its_estimate(batch in testing::batch(), at: prop::sample::Index, byte: u8) {
            let mut bytes = encode(&batch);
            bytes.push(0x08);
            let at = at.index(bytes.len());
            bytes[at] = byte;
            for damaged in [&bytes[..at], &bytes[..bytes.len() - 1]] {
                if let Ok(decoded) = decode(damaged) {
                    prop_assert!(decoded.len() * size_of::<Span>() <= decoded_bytes(damaged).unwrap());
                }
            }
        }
    }
}
