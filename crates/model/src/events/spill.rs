//! How an event waits on disk during a sort.

use bytes::{Buf, BufMut};
use tracedock_sort::Spill;

use crate::{Allocation, CounterId, SiteId, Span, TrackId};

impl Spill for Span {
    type Key = (TrackId, Option<i64>, i64, Option<u16>);

    fn key(&self) -> Self::Key {
        self.order()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let numbers = [self.start_ns, self.duration_ns, self.self_ns, self.depth.map(i64::from)];
        out.put_u32_le(self.track.0);
        out.put_u32_le(self.site.0);
        out.put_u8(
            numbers.iter().rev().fold(self.open.into(), |flags, number| flags << 1 | u8::from(number.is_some())),
        );
        numbers.into_iter().flatten().for_each(|number| out.put_i64_le(number));
        if let Some(detail) = &self.detail {
            serde_json::to_writer(out, detail).expect("a span's detail is plain data");
        }
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let track = TrackId(bytes.try_get_u32_le().ok()?);
        let site = SiteId(bytes.try_get_u32_le().ok()?);
        let flags = bytes.try_get_u8().ok()?;
        let mut numbers = [None; 4];
        for (_, number) in numbers.iter_mut().enumerate().filter(|(bit, _)| flags >> bit & 1 == 1) {
            *number = Some(bytes.try_get_i64_le().ok()?);
        }
        let [start_ns, duration_ns, self_ns, depth] = numbers;
        let detail = if bytes.is_empty() { None } else { Some(serde_json::from_slice(bytes).ok()?) };
        let depth = depth.map(|depth| depth as u16);
        Some(Self { track, site, start_ns, duration_ns, self_ns, depth, open: flags >> 4 == 1, detail })
    }
}

/// In this order a free follows its allocation.
impl Spill for Allocation {
    type Key = (CounterId, u64, i64);

    fn key(&self) -> Self::Key {
        (self.pool, self.address, self.time_ns)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_u32_le(self.pool.0);
        out.put_i64_le(self.time_ns);
        out.put_i64_le(self.track.map_or(-1, |track| track.0.into()));
        out.put_u64_le(self.address);
        out.put_i64_le(self.bytes);
        out.put_u8(self.is_free.into());
        self.stack.iter().for_each(|site| out.put_u32_le(site.0));
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        Some(Self {
            pool: CounterId(bytes.try_get_u32_le().ok()?),
            time_ns: bytes.try_get_i64_le().ok()?,
            track: bytes.try_get_i64_le().ok()?.try_into().ok().map(TrackId),
            address: bytes.try_get_u64_le().ok()?,
            bytes: bytes.try_get_i64_le().ok()?,
            is_free: bytes.try_get_u8().ok()? == 1,
            stack: bytes.as_chunks().0.iter().map(|site| SiteId(u32::from_le_bytes(*site))).collect(),
        })
    }
}
