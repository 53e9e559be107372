//! An overview as a summary holds it. Every query decodes the summary and few need the overview, so it stays packed until
//! it is used.

use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::encoding::{decode_varint, encode_varint};
use serde::{Deserialize, Serialize, Serializer};
use tracedock_model::{SiteId, TrackId};

use super::{Bar, Overview};

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct StoredOverview {
    /// The stored form, which is not used once `unpacked` is set.
    packed: Packed,
    #[serde(skip)]
    unpacked: OnceLock<Overview>,
}

impl StoredOverview {
    pub fn get(&self) -> &Overview {
        self.unpacked.get_or_init(|| self.packed.unpack())
    }

    pub fn get_mut(&mut self) -> &mut Overview {
        self.get();
        self.packed = Packed::default();
        self.unpacked.get_mut().expect("it was just unpacked")
    }
}

impl From<Overview> for StoredOverview {
    fn from(overview: Overview) -> Self {
        Self { packed: Packed::default(), unpacked: overview.into() }
    }
}

impl PartialEq for StoredOverview {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Serialize for StoredOverview {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.unpacked.get().map(Packed::of).as_ref().unwrap_or(&self.packed).serialize(serializer)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Packed {
    bucket_ns: i64,
    gave_up: bool,
    /// Base64 of zigzag varints, eight for each bar. Its start is given from the start of the bar before it.
    bars: String,
}

impl Packed {
    fn of(overview: &Overview) -> Self {
        let mut bytes = Vec::with_capacity(overview.bars.len() * 20);
        let mut previous_ns = 0;
        for &Bar { track, depth, start_ns, end_ns, count, busy_ns, longest_ns, site, .. } in &overview.bars {
            let step_ns = start_ns.wrapping_sub(std::mem::replace(&mut previous_ns, start_ns));
            let [length_ns, busy_ns] = [end_ns.wrapping_sub(start_ns), busy_ns].map(|ns| ns.wrapping_sub(longest_ns));
            let [track, depth, site] = [track.0, depth.into(), site.0].map(i64::from);
            for number in [track, depth, site, count as i64, longest_ns, step_ns, length_ns, busy_ns] {
                encode_varint(((number << 1) ^ (number >> 63)) as u64, &mut bytes);
            }
        }
        Self { bucket_ns: overview.bucket_ns, gave_up: overview.gave_up, bars: BASE64_STANDARD.encode(bytes) }
    }

    /// Bars that cannot be read give an overview that has given up, and tiles then read the blocks.
    fn unpack(&self) -> Overview {
        let bars = self.bars().filter(|_| !self.gave_up);
        let bucket_ns = self.bucket_ns.max(1);
        let gave_up = bars.is_none();
        Overview { bucket_ns, gave_up, bars: bars.unwrap_or_default(), ..Overview::for_session() }
    }

    fn bars(&self) -> Option<Vec<Bar>> {
        let bytes = BASE64_STANDARD.decode(&self.bars).ok()?;
        let mut rest = &bytes[..];
        let mut bars = Vec::with_capacity(bytes.len() / 16);
        let mut start_ns = 0i64;
        while !rest.is_empty() {
            let mut numbers = [0; 8];
            for number in &mut numbers {
                let zigzag = decode_varint(&mut rest).ok()?;
                *number = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
            }
            let [track, depth, site, count, longest_ns, step_ns, length_ns, busy_ns] = numbers;
            start_ns = start_ns.wrapping_add(step_ns);
            bars.push(Bar {
                track: TrackId(track as u32),
                depth: depth as u16,
                start_ns,
                end_ns: start_ns.wrapping_add(length_ns).wrapping_add(longest_ns),
                count: count as u64,
                busy_ns: busy_ns.wrapping_add(longest_ns),
                longest_ns,
                site: SiteId(site as u32),
                name: None,
            });
        }
        Some(bars)
    }
}
