//! Events that cannot be recorded until a later part of the file is read. They wait on disk, as rows of integers.

use tracedock_model::{
    Allocation, Attributes, Counter, Interval, IntervalKind, Level, Message, Metric, Point, Sample, Site,
};
use tracedock_tracy::naming::{DEFAULT_FRAME_SET, DEFAULT_POOL, POOL_PREFIX};

use super::payload::Result;
use super::state::{ENTRY_BYTES, Reader, Reference, SAMPLED, WAITING};
use crate::tracy_file::layout::{NO_COLOR, color_text};
use crate::tracy_file::scratch::Rows;

/// Stands for the severity of a message from before 0.13.2, which has none.
const NO_SEVERITY: u8 = u8::MAX;

impl Reader<'_> {
    pub(super) fn record_pending(&mut self) -> Result {
        self.record_crash()?;
        self.record_zones_with_stacks()?;
        let frames = std::mem::take(&mut self.pending.frames);
        self.record_intervals(IntervalKind::Frame, frames, |reader, key| match key {
            0 => Ok(Site::named(DEFAULT_FRAME_SET)),
            key => reader.text_by_key(key as u64).map(Site::named),
        })?;
        let sections = std::mem::take(&mut self.pending.sections);
        self.record_intervals(IntervalKind::Section, sections, |reader, key| {
            let category = reader.pending.categories.get(&((key >> 32) as u16)).copied().unwrap_or(0);
            let category = reader.text_by_index(category)?.unwrap_or_default();
            Ok(Site { category, ..Site::named(reader.text_by_index(key as u32)?.unwrap_or_default()) })
        })?;
        self.record_messages()?;
        self.record_samples()?;
        self.record_memory()
    }

    pub(super) fn read_frames(&mut self) -> Result {
        for _ in 0..self.payload.u64()? {
            let key = self.payload.i64()?;
            let is_continuous = self.payload.u8()? != 0;
            // Tracy starts the default set with marks of its own: time 0, the end of its start-up and, on demand, the
            // time of connecting. The program's first frame begins at the last of these.
            let first_end = if key == 0 { 2 + u64::from(self.header.is_on_demand) } else { 1 };
            let mut time_ns = 0;
            for entry in 0..self.payload.u64()? {
                let previous_ns = time_ns;
                let mark_ns = self.payload.time(&mut time_ns)?;
                if !is_continuous {
                    self.pending.frames.push([key, mark_ns, self.payload.time(&mut time_ns)?])?;
                } else if entry >= first_end {
                    self.pending.frames.push([key, previous_ns, mark_ns])?;
                }
                let _image = self.payload.u32()?;
            }
        }
        Ok(())
    }

    pub(super) fn read_sections(&mut self) -> Result {
        match self.header.version {
            version if version < [0, 13, 4] => Ok(()),
            [0, 13, 4] => self.read_section_list(0),
            _ => {
                for _ in 0..self.payload.u64()? {
                    let category = self.payload.u16()?;
                    self.read_section_list(category)?;
                }
                for _ in 0..self.payload.u64()? {
                    self.pending.categories.insert(self.payload.u16()?, self.payload.u24()?);
                }
                Ok(())
            }
        }
    }

    fn read_section_list(&mut self, category: u16) -> Result {
        for _ in 0..self.payload.u64()? {
            let start_ns = self.payload.i48()?;
            let end_ns = self.payload.i48()?;
            let text = self.payload.u24()?;
            self.pending.sections.push([i64::from(category) << 32 | i64::from(text), start_ns, end_ns])?;
        }
        Ok(())
    }

    /// Records rows of a key, a start and an end. A negative end means that the interval never ended.
    fn record_intervals(
        &mut self,
        kind: IntervalKind,
        mut rows: Rows<3>,
        describe: fn(&mut Self, i64) -> Result<Site>,
    ) -> Result {
        let mut rows = rows.drain()?;
        while let Some(key) = rows.next_key() {
            let site = self.recorder.site(&describe(self, key)?);
            while let Some([_, start_ns, end_ns]) = rows.pop_of(key)? {
                let duration_ns = (end_ns >= 0).then(|| end_ns.saturating_sub(start_ns).max(0));
                self.recorder.push(Interval { kind, site, start_ns, duration_ns, ..Interval::default() });
            }
        }
        Ok(())
    }

    pub(super) fn read_messages(&mut self) -> Result {
        let mut time_ns = 0;
        let mut own_lines = 0;
        for _ in 0..self.payload.u64()? {
            let handle = self.payload.i64()?;
            let time_ns = self.payload.time(&mut time_ns)?;
            let text = self.read_reference()?;
            let color = self.payload.u32()?;
            let stack = self.payload.u24()?;
            let [source, severity] =
                if self.header.version < [0, 13, 2] { [0, NO_SEVERITY] } else { self.payload.array()? };
            if source != 0 {
                own_lines += 1;
                continue;
            }
            let [flags, color, stack, severity] = [text.flags.into(), color, stack, severity.into()].map(i64::from);
            self.pending.messages.push([handle, time_ns, text.value as i64, flags, color, stack, severity])?;
        }
        self.report_not_stored("Tracy's own log lines", own_lines);
        Ok(())
    }

    pub(super) fn read_messages_of(&mut self, tid: u64) -> Result {
        for _ in 0..self.payload.u64()? {
            self.pending.message_threads.push([self.payload.i64()?, tid as i64])?;
        }
        Ok(())
    }

    fn record_messages(&mut self) -> Result {
        let mut messages = self.pending.messages.drain()?;
        let mut threads = self.pending.message_threads.drain()?;
        while let Some([handle, time_ns, value, flags, color, stack, severity]) = messages.pop()? {
            while threads.pop_if(|&[other, _]| other < handle)?.is_some() {}
            let mut attributes = Attributes::new();
            if color != i64::from(NO_COLOR) {
                attributes.push("color", color_text(color as u32));
            }
            let message = Message {
                time_ns: Some(time_ns),
                track: threads.pop_of(handle)?.map(|[_, tid]| self.track(tid as u64)).transpose()?,
                text: self.text_by_reference(Reference { value: value as u64, flags: flags as u8 })?,
                level: Level::ALL.get(severity as usize).copied(),
                is_output: false,
                attributes,
                stack: self.stack(stack as u32)?,
            };
            self.recorder.push(message);
        }
        Ok(())
    }

    /// Reads a thread's two lists: the stacks taken while it waited, and then all its samples, which repeat those.
    ///
    /// For a Windows program the first list may be empty, since `tracy-capture` can be built not to compute it. A wait
    /// is then recognised by having the time of a context switch to its thread.
    pub(super) fn read_samples_of(&mut self, tid: u64) -> Result {
        for kind in [WAITING, SAMPLED] {
            let mut time_ns = 0;
            let count = self.payload.u64()?;
            if count > 0 && self.header.is_from_windows && self.switches.threads_with_waits.insert(tid) {
                self.payload.retain(ENTRY_BYTES)?;
            }
            for _ in 0..count {
                let time_ns = self.payload.time(&mut time_ns)?;
                let stack = self.payload.u24()?;
                self.pending.samples.push([tid as i64, time_ns, kind, stack.into()])?;
            }
        }
        Ok(())
    }

    fn record_samples(&mut self) -> Result {
        let mut samples = self.pending.samples.drain()?;
        let mut values = None;
        let mut last_wait = None;
        let mut waits = 0;
        while let Some([tid, time_ns, kind, stack]) = samples.pop()? {
            if kind != SAMPLED {
                last_wait = Some((tid, time_ns));
                continue;
            }
            if last_wait == Some((tid, time_ns)) {
                waits += 1;
                continue;
            }
            let values = values.get_or_insert_with(|| {
                let cpu = self.recorder.metric(&Metric::sum("cpu", "ns").shown_by_default());
                vec![(cpu, self.header.sampling_period_ns), (self.recorder.metric(&Metric::sum("samples", "count")), 1)]
            });
            let sample = Sample {
                time_ns: (time_ns != 0).then_some(time_ns),
                track: Some(self.track(tid as u64)?),
                stack: self.stack(stack as u32)?,
                values: values.clone(),
                labels: Attributes::new(),
            };
            self.recorder.push(sample);
        }
        self.report_not_stored("call stacks of waiting threads", waits);
        Ok(())
    }

    /// The file has one entry for each block, which becomes an allocation and perhaps a free.
    pub(super) fn read_memory(&mut self) -> Result {
        let pools = self.payload.u64()?;
        let _blocks = self.payload.u64()?;
        for _ in 0..pools {
            let pool = self.payload.i64()?;
            let blocks = self.payload.u64()?;
            self.switches.has_allocations |= blocks > 0;
            let _live = self.payload.u64()?;
            let _freed = self.payload.u64()?;
            let mut time_ns = 0;
            for block in (0..blocks).map(|block| block as i64) {
                let address = self.payload.i64()?;
                let bytes = self.payload.i64()?;
                let stack = i64::from(self.payload.u24()?);
                let _free_stack = self.payload.u24()?;
                let time_ns = self.payload.time(&mut time_ns)?;
                let lifetime_ns = self.payload.i64()?;
                let thread = self.payload.u16()?.into();
                let free_thread = self.payload.u16()?.into();
                self.pending.memory.push([pool, time_ns, block, 0, address, bytes, stack, thread])?;
                if lifetime_ns >= 0 {
                    let freed_ns = time_ns.saturating_add(lifetime_ns);
                    self.pending.memory.push([pool, freed_ns, block, 1, address, bytes, stack, free_thread])?;
                }
            }
            // The highest and lowest address, the bytes in use and the name again.
            self.payload.skip(32)?;
        }
        Ok(())
    }

    fn record_memory(&mut self) -> Result {
        let mut events = self.pending.memory.drain()?;
        while let Some(key) = events.next_key() {
            let name = if key == 0 { DEFAULT_POOL.to_owned() } else { self.text_by_key(key as u64)? };
            let pool = self.recorder.counter(&Counter::new(format!("{POOL_PREFIX}{name}"), "bytes"));
            let mut used_bytes = 0_i64;
            while let Some([_, time_ns, _, is_free, address, bytes, stack, thread]) = events.pop_of(key)? {
                let is_free = is_free != 0;
                let address = address as u64;
                let track = self.running_track(thread as u16, time_ns)?;
                let stack = self.stack(stack as u32)?;
                self.recorder.push(Allocation { pool, time_ns, track, address, bytes, is_free, stack });
                used_bytes = if is_free { used_bytes.saturating_sub(bytes) } else { used_bytes.saturating_add(bytes) };
                self.recorder.push(Point { builtin: true, ..Point::new(pool, time_ns, used_bytes as f64) });
            }
        }
        Ok(())
    }
}
