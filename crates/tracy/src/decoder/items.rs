//! Reads the fields of each item and hands them to the module for its kind.

use std::mem::take;

use tracedock_model::{Attributes, Level, Message, SiteId};

use super::Decoder;
use super::events::gpu::GpuEdge;
use super::events::intervals::{FrameEdge, SetId};
use super::events::locks::Access;
use super::events::memory::Change;
use super::events::messages::Crash;
use super::notices::Notice;
use super::output::Limited;
use super::queries::Query;
use crate::protocol::{Delta, Fields, Item, text};

impl Decoder {
    pub(super) fn apply(&mut self, item: Item, mut fields: Fields, tail: &[u8]) -> Limited {
        let Self { out, names, clock, references, .. } = self;
        match item {
            Item::ZoneBegin(delta) => {
                let start_ns = clock.advance(&mut references.thread, fields.delta(delta));
                let pointer = fields.u64();
                let site = names.location(pointer, out)?;
                self.runs.remember(pointer, site);
                self.threads.zones(out)?.begin(site, start_ns, out);
            }
            Item::ZoneEnd(delta) => {
                let end_ns = clock.advance(&mut references.thread, fields.delta(delta));
                self.threads.zones(out)?.end(end_ns, out);
            }
            Item::ZoneBeginWithStack(delta) => {
                let start_ns = clock.advance(&mut references.thread, fields.delta(delta));
                let site = names.location(fields.u64(), out)?;
                self.begin_zone(site, start_ns, true)?;
            }
            Item::ZoneBeginInline { stack } => {
                let start_ns = clock.advance(&mut references.thread, fields.i64());
                let site = self.inline_location()?;
                self.begin_zone(site, start_ns, stack)?;
            }
            Item::ZoneText | Item::ZoneName | Item::ZoneValue | Item::ZoneColor => self.annotate_zone(item, fields)?,
            Item::ZoneValidation => self.threads.zones(out)?.next_id = Some(fields.u32()),
            Item::ThreadContext => {
                references.latest = references.latest();
                references.thread = 0;
                self.threads.switch_to(fields.u32());
            }
            Item::FiberEnter => {
                clock.advance(&mut references.thread, fields.i64());
                let fiber = fields.u64();
                self.threads.enter_fiber(fields.u32(), fiber, names, out)?;
            }
            Item::FiberLeave => {
                clock.advance(&mut references.thread, fields.i64());
                self.threads.leave_fiber(fields.u32(), out);
            }

            Item::Message { literal, color, stack } => self.message(fields, literal, color, stack)?,
            Item::AppInfo => self.messages.add_app_info(self.payloads.string(), out),
            Item::CrashReport => {
                let time_ns = clock.ns(fields.i64());
                let reason = fields.u64();
                let thread = self.threads.current();
                names.ask((Query::String, reason), out);
                self.crash = Some(Crash { thread, time_ns, reason, stack: self.stacks.take_from(thread, out) });
                self.has_crashed = true;
            }
            Item::Crash => self.has_crashed = true,

            Item::ThreadStack => self.stacks.keep_for(self.threads.current(), out),
            Item::SerialStack => self.stacks.serial = take(&mut self.stacks.payload),
            Item::Sample(delta) => {
                let (thread, time_ns) = self.sample_place(fields, delta);
                let track = self.threads.track(thread, &mut self.out)?;
                self.samples.add(thread, track, time_ns, take(&mut self.stacks.payload), &mut self.out);
            }
            Item::WaitSample(delta) => {
                self.sample_place(fields, delta);
                self.stacks.payload.clear();
                self.out.count(Notice::WaitSample);
            }

            Item::LockAnnounce => {
                let id = fields.u32();
                let _time = fields.i64();
                self.locks.declare(id, names.location(fields.u64(), out)?, out);
            }
            Item::LockName => self.locks.name(fields.u32(), self.payloads.string(), out),
            Item::LockTerminate => self.locks.destroy(fields.u32(), out),
            Item::LockWait { shared } | Item::LockObtain { shared } => {
                let access = Access { track: self.threads.track(fields.u32(), out)?, shared };
                let id = fields.u32();
                let time_ns = clock.advance(&mut references.serial, fields.i64());
                match item {
                    Item::LockWait { .. } => self.locks.wait(id, access, time_ns, out)?,
                    _ => self.locks.obtain(id, access, time_ns, out)?,
                }
            }
            Item::LockRelease { shared } => {
                let id = fields.u32();
                let time_ns = clock.advance(&mut references.serial, fields.i64());
                let sharer = shared.then(|| self.threads.track(fields.u32(), out)).transpose()?;
                self.locks.release(id, sharer, time_ns, out);
            }

            Item::Alloc { named, stack } => {
                let change = self.pool_change(&mut fields, named)?;
                // The size has 48 bits.
                let block = (fields.u64(), i64::from(fields.u32()) | i64::from(fields.u16()) << 32);
                let stack = if stack { take(&mut self.stacks.serial) } else { Vec::new() };
                self.memory.allocate(change, block, &stack, &mut self.names, &mut self.out)?;
            }
            Item::Free { named } => {
                let change = self.pool_change(&mut fields, named)?;
                self.memory.free(change, fields.u64(), &mut self.out);
            }
            Item::Discard => {
                let change = self.pool_change(&mut fields, false)?;
                self.discarded = self.memory.discard(Change { pool: fields.u64(), ..change }, &mut self.out);
            }

            Item::GpuContext => self.gpu.declare(fields, *clock),
            Item::GpuContextName => self.gpu.name(fields.u8(), self.payloads.string(), &self.threads, out),
            Item::GpuBegin { inline, stack, serial } => self.begin_gpu_zone(fields, inline, stack, serial)?,
            Item::GpuEnd { serial } => {
                let edge = self.gpu_edge(&mut fields, serial);
                self.gpu.end(&edge, &mut self.out);
            }
            Item::GpuTime => {
                references.gpu = references.gpu.wrapping_add(fields.i64());
                let query = fields.u16();
                self.gpu.time(fields.u8(), query, references.gpu, out);
            }
            Item::GpuCalibration | Item::GpuTimeSync => {
                let ticks = fields.i64();
                let cpu_ns = clock.ns(fields.i64());
                let elapsed_ns = (item == Item::GpuCalibration).then(|| fields.i64());
                self.gpu.anchor(fields.u8(), ticks, cpu_ns, elapsed_ns, out);
            }

            Item::PlotInt | Item::PlotFloat | Item::PlotDouble => {
                let name = fields.u64();
                let time_ns = clock.advance(&mut references.thread, fields.i64());
                let value = match item {
                    Item::PlotInt => fields.i64() as f64,
                    Item::PlotFloat => fields.f32().into(),
                    _ => fields.f64(),
                };
                self.plots.point(name, time_ns, value, names, out)?;
            }
            Item::PlotConfig => self.plots.configure(fields.u64(), fields.u8(), names, out),
            Item::CpuUsage => {
                self.plots.cpu_usage(clock.ns(references.note(fields.i64())), fields.f32().into(), out)?
            }
            Item::Power => {
                let time_ns = clock.ns(fields.i64());
                let microjoules = fields.u64();
                self.plots.power(fields.u64(), time_ns, microjoules, names, out)?;
            }

            Item::FrameMark | Item::FrameStart | Item::FrameEnd | Item::Vsync => {
                let time_ns = clock.ns(references.note(fields.i64()));
                let set = if item == Item::Vsync { SetId::Vsync(fields.u32()) } else { SetId::Named(fields.u64()) };
                let edge = match item {
                    Item::FrameStart => FrameEdge::Start,
                    Item::FrameEnd => FrameEdge::End,
                    _ => FrameEdge::Boundary,
                };
                self.frames.mark(set, edge, time_ns, names, out)?;
            }
            Item::SectionEnter => {
                let time_ns = clock.advance(&mut references.thread, fields.i64());
                self.sections.enter(fields.u32(), fields.u16(), self.payloads.string(), time_ns, out)?;
            }
            Item::SectionLeave => {
                let time_ns = clock.advance(&mut references.thread, fields.i64());
                self.sections.leave(fields.u32(), time_ns, out);
            }
            Item::SectionSetup => self.sections.name_category(fields.u16(), self.payloads.string(), out),

            Item::FirstString => self.payloads.first_string = text(tail),
            Item::SecondString => self.payloads.second_string = text(tail),
            Item::LocationPayload => self.payloads.location = Some(names.inline_location(tail, out)?),
            Item::StackPayload => self.stacks.read_native(tail, out)?,
            Item::ScriptStackPayload => self.stacks.read_script(tail, out)?,
            Item::PoolPayload => self.payloads.pool = fields.u64(),

            Item::StringAnswer => names.answer((Query::String, fields.u64()), text(tail), out),
            Item::PlotNameAnswer => names.answer((Query::PlotName, fields.u64()), text(tail), out),
            Item::FrameNameAnswer => names.answer((Query::FrameName, fields.u64()), text(tail), out),
            Item::FiberNameAnswer => names.answer((Query::FiberName, fields.u64()), text(tail), out),
            Item::ThreadNameAnswer => self.threads.answer_name(fields.u32(), text(tail), out),
            Item::LocationAnswer => names.answer_location(fields, out),
            Item::AddressAnswer => self.stacks.begin_answer(fields.u64(), fields.u8(), self.payloads.string(), out)?,
            Item::AddressFrame => {
                let function = self.payloads.string();
                let file = take(&mut self.payloads.second_string);
                self.stacks.add_frame(&function, &file, fields.u32(), out)?;
            }
            Item::NoAnswer => {
                out.queries.count_address_answer();
                out.queries.give_up_on_addresses();
                out.count(Notice::UnresolvedAddress);
            }
            Item::Terminate => self.said_goodbye = true,

            Item::ContextSwitch => {
                let time_ns = clock.advance(&mut references.scheduler, fields.i64());
                let _old_thread = fields.u32();
                self.samples.note_switch(fields.u32(), time_ns, out);
                out.count(Notice::Scheduling);
            }
            Item::ThreadWakeup => {
                clock.advance(&mut references.scheduler, fields.i64());
                out.count(Notice::Scheduling);
            }
            Item::HardwareSample => out.count(Notice::HardwareSample),
            Item::FrameImage => out.count(Notice::FrameImage),
            Item::GpuAnnotation => out.count(Notice::GpuAnnotation),
            Item::Parameter => out.count(Notice::Parameter),
            Item::Ignored => {}
        }
        Ok(())
    }

    fn inline_location(&mut self) -> Limited<SiteId> {
        self.payloads.location.take().map_or_else(|| self.names.location(0, &mut self.out), Ok)
    }

    fn thread_stack(&mut self, is_wanted: bool) -> Vec<SiteId> {
        if is_wanted { self.stacks.take_from(self.threads.current(), &mut self.out) } else { Vec::new() }
    }

    fn begin_zone(&mut self, site: SiteId, start_ns: i64, has_stack: bool) -> Limited {
        let stack = self.thread_stack(has_stack);
        let zones = self.threads.zones(&mut self.out)?;
        if stack.is_empty() {
            zones.begin(site, start_ns, &mut self.out);
        } else {
            zones.begin_with_stack(site, start_ns, stack, &mut self.out);
        }
        Ok(())
    }

    fn annotate_zone(&mut self, item: Item, mut fields: Fields) -> Limited {
        let out = &mut self.out;
        let Some(annotations) = self.threads.zones(out)?.annotations(out) else { return Ok(()) };
        match item {
            Item::ZoneValue => annotations.add_value(fields.u64(), out),
            Item::ZoneColor => annotations.color = Some(fields.color()),
            _ => {
                let new = self.payloads.string();
                out.unwritten_bytes += new.len();
                let text = match (item, &mut annotations.text) {
                    (Item::ZoneName, _) => annotations.name.insert(new),
                    (_, Some(lines)) => {
                        lines.extend(["\n", &new]);
                        lines
                    }
                    (_, none) => none.insert(new),
                };
                out.shorten(text);
            }
        }
        Ok(())
    }

    fn message(&mut self, mut fields: Fields, is_literal: bool, has_color: bool, has_stack: bool) -> Limited {
        let time_ns = self.clock.ns(self.references.note(fields.i64()));
        let mut message = Message { time_ns: Some(time_ns), ..Message::default() };
        message.stack = self.thread_stack(has_stack);
        if has_color {
            message.attributes = Attributes::new().with("color", fields.color());
        }
        let mut pointer = if is_literal { fields.u64() } else { fields.u8().into() };
        if self.protocol.number() >= 82 {
            // The low byte holds the severity and the source. Source 1 is the profiler's own log.
            let severity = pointer >> 4 & 0xf;
            let source = pointer & 0xf;
            if source == 1 {
                self.payloads.first_string.clear();
                return Ok(());
            }
            message.level = Level::ALL.get(severity as usize).copied();
            pointer >>= 8;
        }
        message.track = Some(self.threads.current_track(&mut self.out)?);
        if is_literal {
            self.messages.add_literal(pointer, message, &mut self.names, &mut self.out);
        } else {
            self.out.push(Message { text: self.payloads.string(), ..message });
        }
        Ok(())
    }

    /// The thread and the time of a sample. Protocol 82 swapped the two, and a time of 0 ticks means none.
    fn sample_place(&mut self, mut fields: Fields, delta: Delta) -> (u32, Option<i64>) {
        let (thread, delta) = if delta == Delta::Plain {
            let delta = fields.i64();
            (fields.u32(), delta)
        } else {
            (fields.u32(), fields.delta(delta))
        };
        let time_ns = self.clock.advance(&mut self.references.scheduler, delta);
        (thread, (self.references.scheduler != 0).then_some(time_ns))
    }

    fn pool_change(&mut self, fields: &mut Fields, is_named: bool) -> Limited<Change> {
        let time_ns = self.clock.advance(&mut self.references.serial, fields.i64());
        let track = self.threads.running_track(fields.u32(), &mut self.out)?;
        Ok(Change { pool: if is_named { self.payloads.pool } else { 0 }, time_ns, track })
    }

    fn gpu_edge(&mut self, fields: &mut Fields, is_serial: bool) -> GpuEdge {
        let reference = if is_serial { &mut self.references.serial } else { &mut self.references.thread };
        self.clock.advance(reference, fields.i64());
        GpuEdge::read(fields)
    }

    fn begin_gpu_zone(&mut self, mut fields: Fields, is_inline: bool, has_stack: bool, is_serial: bool) -> Limited {
        let edge = self.gpu_edge(&mut fields, is_serial);
        let site =
            if is_inline { self.inline_location()? } else { self.names.location(fields.u64(), &mut self.out)? };
        let stack = if has_stack && is_serial { take(&mut self.stacks.serial) } else { self.thread_stack(has_stack) };
        self.gpu.begin(&edge, site, stack, &self.threads, &mut self.out)
    }
}
