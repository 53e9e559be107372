//! Frames, messages, plots and samples. Tracy wants each in order of time.

use std::io;

use foldhash::HashMap;
use tracedock_analysis::Recording;
use tracedock_model::{Interval, Level, Message, Point, Sample};
use tracedock_tracy::naming::{CPU_COUNTER, DEFAULT_FRAME_SET, PLOT_UNITS};

use super::memory::Memory;
use super::out::{NEVER, Out};
use super::tables::Tables;
use crate::tracy_file::layout::{CPU_PLOT, NO_COLOR, POWER_PLOT, USER_PLOT, parse_color};
use crate::tracy_file::scratch::Rows;

const NO_IMAGE: u32 = u32::MAX;
const YELLOW: u32 = 0x00_ccff;
const RED: u32 = 0x44_44ff;
const OPAQUE: u32 = 0xff << 24;

pub struct Frames<'a> {
    /// The default set is the first.
    sets: Vec<FrameSet>,
    by_name: HashMap<&'a str, usize>,
    /// A row is the set's position, the start and the end.
    rows: Rows<3>,
}

struct FrameSet {
    key: u64,
    frames: u64,
    /// Each frame starts where the one before ended.
    is_continuous: bool,
}

impl<'a> Frames<'a> {
    pub fn new(tables: &mut Tables) -> io::Result<Self> {
        let mut frames = Self { sets: Vec::new(), by_name: HashMap::default(), rows: Rows::default() };
        frames.set(tables, DEFAULT_FRAME_SET)?;
        Ok(frames)
    }

    fn set(&mut self, tables: &mut Tables, name: &'a str) -> io::Result<usize> {
        let set = *self.by_name.entry(name).or_insert(self.sets.len());
        if set == self.sets.len() {
            self.sets.push(FrameSet { key: tables.strings.key(name)?, frames: 0, is_continuous: true });
        }
        Ok(set)
    }

    pub fn add(&mut self, tables: &mut Tables<'a>, frame: &Interval) -> io::Result<()> {
        let catalog = tables.catalog;
        let set = self.set(tables, &catalog.site(frame.site).name)?;
        let (start_ns, end_ns) = tables.include_interval(frame.start_ns, frame.duration_ns);
        self.sets[set].frames += 1;
        self.rows.push([set as i64, start_ns, end_ns])
    }

    pub fn find_gaps(&mut self) -> io::Result<()> {
        let mut rows = self.rows.drain()?;
        let mut previous = None;
        while let Some(row @ [set, start_ns, end_ns]) = rows.pop()? {
            let follows_gap =
                previous.replace(row).is_some_and(|[other, _, end_ns]| other == set && end_ns != start_ns);
            self.sets[set as usize].is_continuous &= !follows_gap && end_ns != NEVER;
            self.rows.push(row)?;
        }
        Ok(())
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        // The file's first set has key 0 and is continuous, and its first two marks are Tracy's own.
        let has_default = self.sets[0].frames > 0 && self.sets[0].is_continuous;
        out.count(self.sets.iter().filter(|set| set.frames > 0).count() + usize::from(!has_default));
        if !has_default {
            out.u64(0).u8(1).count(2).i64(0).u32(NO_IMAGE).i64(0).u32(NO_IMAGE);
        }
        let mut rows = self.rows.drain()?;
        for (index, set) in (0..).zip(&self.sets).filter(|(_, set)| set.frames > 0) {
            if index == 0 && has_default {
                out.u64(0).u8(1).u64(set.frames + 2).i64(0).u32(NO_IMAGE);
            } else {
                out.u64(set.key).u8(set.is_continuous.into()).u64(set.frames + u64::from(set.is_continuous));
            }
            let mut time_ns = 0;
            let mut is_first = true;
            while let Some([_, start_ns, end_ns]) = rows.pop_of(index)? {
                if !set.is_continuous {
                    out.time(&mut time_ns, start_ns);
                } else if std::mem::take(&mut is_first) {
                    out.time(&mut time_ns, start_ns).u32(NO_IMAGE);
                }
                out.time(&mut time_ns, end_ns).u32(NO_IMAGE).send()?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Messages {
    count: i64,
    /// A row is the time, handle, the text's position, colour and stack.
    rows: Rows<5>,
    /// A row is the thread, time and handle.
    pub by_thread: Rows<3>,
}

impl Messages {
    pub fn gather(recording: &dyn Recording, tables: &mut Tables) -> io::Result<Self> {
        let mut messages = Self::default();
        // Threads and stacks need strings that 24 bits can number, so they all come before the first text.
        recording.each(|message: Message| {
            if message.time_ns.is_some() {
                tables.thread(message.track)?;
                tables.stack(&message.stack)?;
            }
            Ok(())
        })?;
        recording.each(|message: Message| {
            let Some(time_ns) = message.time_ns.map(|time_ns| tables.include_time(time_ns)) else {
                tables.note("messages with no time left out");
                return Ok(());
            };
            let thread = tables.thread(message.track)?;
            let stack = tables.stack(&message.stack)?;
            let text = tables.strings.position(&message.text)?;
            tables.threads.list[thread].messages += 1;
            messages.count += 1;
            messages.by_thread.push([thread as i64, time_ns, messages.count])?;
            messages.rows.push([time_ns, messages.count, text as i64, message_color(&message).into(), stack.into()])
        })?;
        Ok(messages)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        let mut rows = self.rows.drain()?;
        let mut running_ns = 0;
        out.i64(self.count);
        while let Some([time_ns, handle, text, color, stack]) = rows.pop()? {
            out.i64(handle).time(&mut running_ns, time_ns).reference(text as u64);
            out.u32(color as u32).u24(stack as u32).send()?;
        }
        Ok(())
    }
}

/// Version 0.10 of the format has no levels, so warnings and errors are shown by colour.
fn message_color(message: &Message) -> u32 {
    let color = message.attributes.to_map().get("color").and_then(parse_color).or(match message.level {
        Some(Level::Warning) => Some(YELLOW),
        Some(Level::Error | Level::Fatal) => Some(RED),
        _ => None,
    });
    color.map_or(NO_COLOR, |color| color | OPAQUE)
}

#[derive(Default)]
pub struct Plots {
    list: Vec<Plot>,
    /// A row is the plot, time, order of arrival and the bits of the value.
    rows: Rows<4>,
}

struct Plot {
    kind: u8,
    format: u8,
    key: u64,
    points: i64,
    min: f64,
    max: f64,
    sum: f64,
}

impl Plots {
    pub fn gather(recording: &dyn Recording, tables: &mut Tables, memory: &Memory) -> io::Result<Self> {
        let mut plots = Self::default();
        let mut by_name = HashMap::default();
        recording.each(|Point { counter, time_ns, value, builtin }| {
            // Tracy draws a pool's plot from its allocations.
            if builtin && memory.has_pool(counter) {
                return Ok(());
            }
            let Some(time_ns) = time_ns.filter(|_| value.is_finite()) else {
                tables.note("counter points with no time or no finite value left out");
                return Ok(());
            };
            let counter = recording.catalog().counter(counter);
            let index = *by_name.entry(&counter.name).or_insert(plots.list.len());
            if index == plots.list.len() {
                let (kind, key) = match builtin {
                    true if counter.name == CPU_COUNTER => (CPU_PLOT, 0),
                    true if counter.unit == "watt" => (POWER_PLOT, tables.strings.key(&counter.name)?),
                    _ => (USER_PLOT, tables.strings.key(&counter.name)?),
                };
                let format = PLOT_UNITS.iter().position(|&unit| unit == counter.unit).unwrap_or(0) as u8;
                plots.list.push(Plot { kind, format, key, points: 0, min: value, max: value, sum: 0.0 });
            }
            let plot = &mut plots.list[index];
            plot.min = plot.min.min(value);
            plot.max = plot.max.max(value);
            plot.sum += value;
            plot.points += 1;
            plots.rows.push([index as i64, tables.include_time(time_ns), plot.points, value.to_bits() as i64])
        })?;
        Ok(plots)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        let mut rows = self.rows.drain()?;
        out.count(self.list.len());
        for (index, plot) in (0..).zip(&self.list) {
            // Drawn without steps, filled, in a colour of the viewer's choice.
            out.bytes(&[plot.kind, plot.format, 0, 1]).u32(0).u64(plot.key);
            out.f64(plot.min).f64(plot.max).f64(plot.sum).i64(plot.points);
            let mut running_ns = 0;
            while let Some([_, time_ns, _, value]) = rows.pop_of(index)? {
                out.time(&mut running_ns, time_ns).i64(value).send()?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Samples {
    /// What every sample of a Tracy file weighs. 0 if there are none.
    pub period_ns: i64,
    /// A row is the thread, time and stack.
    pub rows: Rows<3>,
}

impl Samples {
    /// Keeps the samples only if all are of CPU time and have one weight, since a part of a profile would mislead.
    pub fn gather(recording: &dyn Recording, tables: &mut Tables) -> io::Result<Self> {
        let cpu_ns = |sample: &Sample| {
            let mut values = sample.values.iter().map(|&(id, value)| (recording.catalog().metric(id), value));
            values.find(|(metric, _)| metric.name == "cpu" && metric.unit == "ns").map(|(_, value)| value)
        };
        let mut period_ns = None;
        let mut is_uniform = true;
        recording.each(|sample: Sample| {
            is_uniform &= cpu_ns(&sample).is_some_and(|ns| ns > 0 && ns == *period_ns.get_or_insert(ns));
            Ok(())
        })?;
        let mut samples = Self { period_ns: period_ns.filter(|_| is_uniform).unwrap_or(0), rows: Rows::default() };
        recording.each(|sample: Sample| {
            let stack = if is_uniform { tables.stack(&sample.stack)? } else { 0 };
            let Some(time_ns) = sample.time_ns.filter(|_| stack != 0) else {
                tables.note("samples with no time, no stack or no common period left out");
                return Ok(());
            };
            let thread = tables.thread(sample.track)?;
            tables.threads.list[thread].samples += 1;
            samples.rows.push([thread as i64, tables.include_time(time_ns), stack.into()])
        })?;
        Ok(samples)
    }
}
