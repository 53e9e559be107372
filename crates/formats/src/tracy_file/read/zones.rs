//! The trees of zones, one for each thread and GPU queue. This is nearly all of a large file.

use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Span, TrackId, TrackKind};
use tracedock_sort::Sorter;
use tracedock_tracy::naming::gpu_context_name;

use super::payload::{Fault, Result, u24};
use super::state::{Reader, Zone};
use crate::tracy_file::layout::{TIME_LIMIT_NS, color_text};
use crate::tracy_file::scratch::SORT_BYTES;

const EXTRA_BYTES: usize = 12;

/// A zone whose children are being read.
struct Parent {
    zone: Zone,
    later_siblings: u64,
    /// The latest end of its children so far. On a GPU they can overlap, and that time must be subtracted only once.
    covered_until_ns: i64,
}

impl Reader<'_> {
    pub(super) fn read_extras(&mut self) -> Result {
        for _ in 0..self.payload.u64()? {
            self.extras.append(&self.payload.array::<EXTRA_BYTES>()?)?;
        }
        Ok(())
    }

    pub(super) fn read_threads(&mut self) -> Result {
        self.header.zones = self.payload.u64()?;
        self.header.unread_zones = self.header.zones;
        let _parents = self.payload.u64()?;
        for _ in 0..self.payload.u64()? {
            let tid = self.payload.u64()?;
            let _zones = self.payload.u64()?;
            let _kernel_samples = self.payload.u64()?;
            if self.payload.u8()? != 0 {
                self.mark_as_fiber(tid)?;
            }
            if self.header.version >= [0, 11, 1] {
                let _group = self.payload.u32()?;
            }
            let roots = self.payload.u32()?;
            if roots > 0 {
                let track = self.track(tid)?;
                self.read_tree::<false>(track, roots.into())?;
            }
            self.read_messages_of(tid)?;
            self.read_samples_of(tid)?;
        }
        self.header.unread_zones = 0;
        Ok(())
    }

    pub(super) fn read_gpu_contexts(&mut self) -> Result {
        let has_notes = self.header.version >= [0, 12, 4];
        let _zones = self.payload.u64()?;
        let _parents = self.payload.u64()?;
        for number in 0..self.payload.u64()? {
            // Its thread, whether it is calibrated, its number of zones and its timer's period.
            self.payload.skip(21)?;
            let api = self.payload.u8()?;
            let name = self.payload.u24()?;
            let _overflow = self.payload.u64()?;
            let context = self.text_by_index(name)?.unwrap_or_else(|| gpu_context_name(api, number));
            if has_notes {
                self.payload.skip_list(11)?;
            }
            for _ in 0..self.payload.u64()? {
                let tid = self.payload.u64()?;
                let roots = self.payload.u64()?;
                let name = if tid == 0 { context.clone() } else { format!("{context} (thread {tid})") };
                // Contexts that share a name are still apart.
                let track = self.recorder.new_track();
                self.recorder.define_track(track, self.in_program(name, TrackKind::Gpu));
                self.read_tree::<true>(track, roots)?;
            }
            if has_notes {
                self.skip_gpu_notes()?;
            }
        }
        Ok(())
    }

    /// Reads one track's zones. If the file breaks off, the zones around that point are recorded as open.
    fn read_tree<const GPU: bool>(&mut self, track: TrackId, roots: u64) -> Result {
        let mut parents = Vec::new();
        let walked = self.walk_tree::<GPU>(track, roots, &mut parents);
        parents.into_iter().try_for_each(|parent| self.record_zone(parent.zone)).and(walked)
    }

    fn walk_tree<const GPU: bool>(&mut self, track: TrackId, roots: u64, parents: &mut Vec<Parent>) -> Result {
        let max_depth = self.recorder.limits().max_depth;
        let mut siblings = roots;
        let mut time_ns = 0;
        loop {
            if siblings > 0 {
                if parents.len() > usize::from(max_depth) {
                    self.recorder.stop(LimitExceeded::count("the nesting of zones", max_depth.into(), "max-depth"));
                    return Err(Fault::Stopped);
                }
                let (zone, children) = self.read_zone_start::<GPU>(track, parents.len() as u16, &mut time_ns)?;
                parents.push(Parent { zone, later_siblings: siblings - 1, covered_until_ns: zone.start_ns });
                siblings = children;
                continue;
            }
            let Some(&Parent { zone, later_siblings, .. }) = parents.last() else { return Ok(()) };
            let zone = Zone { end_ns: self.read_zone_end::<GPU>(&mut time_ns)?, ..zone };
            parents.pop();
            if let Some(parent) = parents.last_mut().filter(|_| zone.start_ns >= 0) {
                parent.zone.children_ns += (zone.end_ns - zone.start_ns.max(parent.covered_until_ns)).max(0);
                parent.covered_until_ns = parent.covered_until_ns.max(zone.end_ns);
            }
            self.record_zone(zone)?;
            siblings = later_siblings;
        }
    }

    /// Gives the zone and its number of children. Of a GPU zone's two clocks, only the GPU's is kept.
    #[inline]
    fn read_zone_start<const GPU: bool>(&mut self, track: TrackId, depth: u16, time: &mut i64) -> Result<(Zone, u64)> {
        let zone =
            |site, start_ns| Zone { track, site, start_ns, end_ns: -1, children_ns: 0, depth, extra: 0, stack: 0 };
        if GPU {
            let _cpu_start = self.payload.i64()?;
            let start_ns = self.zone_time(time)?;
            let location = self.payload.i16()?;
            let stack = self.payload.u24()?;
            let _thread = self.payload.u16()?;
            let children = self.payload.u64()?;
            return Ok((Zone { stack, ..zone(self.site(location)?, start_ns) }, children));
        }
        let location = self.payload.i16()?;
        let start_ns = self.zone_time(time)?;
        let extra = self.payload.u32()?;
        let children = self.payload.u32()?;
        self.header.unread_zones = self.header.unread_zones.saturating_sub(1);
        Ok((Zone { extra, ..zone(self.site(location)?, start_ns) }, children.into()))
    }

    #[inline]
    fn read_zone_end<const GPU: bool>(&mut self, time: &mut i64) -> Result<i64> {
        if GPU {
            let _cpu_end = self.payload.i64()?;
        }
        let end_ns = self.zone_time(time)?;
        if GPU && self.header.version >= [0, 12, 4] {
            let _query = self.payload.u16()?;
        }
        Ok(end_ns)
    }

    #[inline]
    fn zone_time(&mut self, running_ns: &mut i64) -> Result<i64> {
        match self.payload.time(running_ns)? {
            time_ns if (-TIME_LIMIT_NS..TIME_LIMIT_NS).contains(&time_ns) => Ok(time_ns),
            time_ns => Err(Fault::Damaged(format!("a zone's time is {time_ns} ns, which Tracy cannot have written"))),
        }
    }

    #[inline]
    fn record_zone(&mut self, zone: Zone) -> Result {
        if zone.extra == 0 && zone.stack == 0 {
            let span = self.plain_span(zone);
            self.recorder.push(span);
            return Ok(());
        }
        match zone.stack | self.extra(zone.extra)?[0] {
            0 => self.record_detailed_zone(zone),
            _ => Ok(self.zones_with_stacks.push(&zone)?),
        }
    }

    #[inline]
    fn plain_span(&mut self, Zone { track, site, start_ns, end_ns, children_ns, depth, .. }: Zone) -> Span {
        // A start of -1 is a GPU time that never arrived. Other negative starts are from before the profiler started.
        if end_ns < 0 || start_ns == -1 {
            return Span { depth: Some(depth), ..Span::open(track, site, (start_ns != -1).then_some(start_ns)) };
        }
        self.warnings.reversed_zones += u64::from(end_ns < start_ns);
        let duration_ns = (end_ns - start_ns).max(0);
        Span::new(track, site, start_ns, duration_ns).nested(depth, (duration_ns - children_ns).max(0))
    }

    /// Looks up a zone's call stack, text, name and colour, each of which is 0 if absent.
    fn extra(&mut self, position: u32) -> Result<[u32; 4]> {
        let entry = self.extras.entry::<EXTRA_BYTES>(position.into())?.unwrap_or_default();
        Ok(std::array::from_fn(|field| u24(entry.as_chunks().0[field])))
    }

    pub(super) fn record_zones_with_stacks(&mut self) -> Result {
        let zones = std::mem::replace(&mut self.zones_with_stacks, Sorter::new(SORT_BYTES));
        zones.finish()?.try_for_each(|zone| self.record_detailed_zone(zone?))
    }

    fn record_detailed_zone(&mut self, zone: Zone) -> Result {
        let [stack, text, name, color] = self.extra(zone.extra)?;
        let mut span = self.plain_span(zone);
        let detail = span.detail_mut();
        detail.name = self.text_by_index(name)?;
        detail.stack = self.stack(zone.stack.max(stack))?;
        if let Some(text) = self.text_by_index(text)? {
            detail.attributes.push_text("text", &text);
        }
        if color != 0 {
            detail.attributes.push("color", color_text(color));
        }
        self.recorder.push(span);
        Ok(())
    }
}
