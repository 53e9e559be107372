//! Spans as zones. The zones of a thread must nest, so a track whose spans overlap is spread over several threads.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;

use serde_json::Value;
use tracedock_analysis::Recording;
use tracedock_model::{Span, SpanDetail, TrackId};

use super::events::{Messages, Samples};
use super::out::{Out, refusal};
use super::strings::{MAX_INDEX, plain_text};
use super::tables::{Tables, Thread, Threads};
use crate::common::events::lanes::MIN_UNTIMED_NS;
use crate::tracy_file::layout::parse_color;
use crate::tracy_file::scratch::{Rows, ScratchBuffer, SortedRows};

/// How many lanes of a track are searched for a parent. Of the rest, only the one that was used last is.
const SEARCHED_LANES: usize = 16;
/// Zones get no more texts after this many strings, which leaves indexes for the names that cannot be done without.
const MAX_STRINGS_FOR_TEXT: u64 = MAX_INDEX as u64 / 4 * 3;
/// Tracy's lists have 32-bit lengths, and a row has 31 bits for a zone's position in its thread.
const MAX_ZONES_PER_THREAD: u64 = 1 << 31;

#[derive(Default)]
pub struct Zones {
    /// The zones of threads, and those of GPU contexts.
    rows: [Rows<4>; 2],
    /// The zones' details, without entry 0, which is always blank.
    extras: ScratchBuffer,
    extra_count: u32,
}

#[derive(Clone, Copy)]
struct Zone {
    /// The zone's position in its thread, where parents precede their children.
    position: u32,
    location: i16,
    start_ns: i64,
    end_ns: i64,
    /// A position in the extras or, for a GPU zone, the number of its call stack.
    extra: u32,
    children: u32,
}

impl Zone {
    /// Packs a zone into four numbers, since a session can have hundreds of millions.
    fn to_row(self, thread: usize) -> [i64; 4] {
        let place = (thread as i64) << 47 | i64::from(self.position) << 16 | i64::from(self.location as u16);
        [place, self.start_ns, self.end_ns, i64::from(self.extra) << 32 | i64::from(self.children)]
    }

    fn pop(rows: &mut SortedRows<4>, thread: usize) -> io::Result<Option<Self>> {
        Ok(rows.pop_if(|row| row[0] >> 47 == thread as i64)?.map(|[place, start_ns, end_ns, links]| Self {
            position: (place >> 16) as u32 & u32::MAX >> 1,
            location: place as i16,
            start_ns,
            end_ns,
            extra: (links >> 32) as u32,
            children: links as u32,
        }))
    }
}

/// The threads of one track.
#[derive(Default)]
struct Lanes {
    track: Option<TrackId>,
    /// Spans with no start are laid end to end on a thread of their own, and this is where the next one goes.
    made_up_ns: Option<i64>,
    lanes: Vec<Lane>,
    last_used: usize,
    /// When each lane beyond the searched ones falls idle.
    idle_from: BinaryHeap<Reverse<(i64, usize)>>,
}

struct Lane {
    thread: usize,
    /// The zones that may still get children, outermost first, with the depth that their source gave them.
    running: Vec<(Zone, Option<u16>)>,
}

impl Zones {
    pub fn gather(recording: &dyn Recording, tables: &mut Tables) -> io::Result<Self> {
        let mut zones = Self::default();
        let mut lanes = Lanes::default();
        let first_ns = recording.about().range.bounds().map_or(0, |(first_ns, _)| first_ns);
        recording.scan_spans_in_order(&mut |span| {
            if span.open && span.start_ns.is_none() {
                tables.note("spans with neither a start nor an end left out");
                return Ok(());
            }
            if lanes.track != Some(span.track) || lanes.made_up_ns.is_some() != span.start_ns.is_none() {
                zones.end_track(tables, &mut lanes)?;
                lanes.track = Some(span.track);
                lanes.made_up_ns = span.start_ns.is_none().then_some(first_ns);
                let thread = match span.start_ns {
                    Some(_) => tables.first_thread(lanes.track)?,
                    None => tables.add_thread(lanes.track, Some("untimed"))?,
                };
                lanes.lanes.push(Lane { thread, running: Vec::new() });
            }
            let start_ns = span.start_ns.or(lanes.made_up_ns).unwrap_or(first_ns);
            if let Some(next_ns) = &mut lanes.made_up_ns {
                tables.note("spans with no start laid end to end");
                *next_ns = start_ns.saturating_add(span.duration_ns.unwrap_or(0).max(MIN_UNTIMED_NS));
            }
            zones.add(tables, &mut lanes, &span, start_ns)
        })?;
        zones.end_track(tables, &mut lanes)?;
        Ok(zones)
    }

    fn add(&mut self, tables: &mut Tables, lanes: &mut Lanes, span: &Span, start_ns: i64) -> io::Result<()> {
        if !span.open && span.duration_ns.is_none() {
            tables.note("spans of unknown length written with none");
        }
        let (start_ns, end_ns) = tables.include_interval(start_ns, (!span.open).then(|| span.duration_ns.unwrap_or(0)));
        let mut zone = Zone { position: 0, location: 0, start_ns, end_ns, extra: 0, children: 0 };
        let index = self.choose_lane(tables, lanes, &zone, span.depth)?;
        let lane = &mut lanes.lanes[index];

        let is_gpu = tables.threads.list[lane.thread].is_gpu;
        let (location, site_name) = match tables.location(span.site)? {
            Some(location) => (location, None),
            None => {
                tables.note("zones counted as (other) because Tracy's table of source locations was full");
                (tables.overflow_location()?, Some(tables.catalog.site(span.site).name.as_str()))
            }
        };
        tables.locations.used[usize::from(is_gpu)].insert(location);
        zone.location = location;
        if span.detail.is_some() || site_name.is_some() {
            let blank = SpanDetail::default();
            let detail = span.detail.as_deref().unwrap_or(&blank);
            zone.extra = if is_gpu { tables.stack(&detail.stack)? } else { self.extra(tables, detail, site_name)? };
        }

        let thread = &mut tables.threads.list[lane.thread];
        if thread.zones == MAX_ZONES_PER_THREAD {
            return Err(refusal(format!("a thread of a Tracy file holds at most {MAX_ZONES_PER_THREAD} zones")));
        }
        zone.position = thread.zones as u32;
        thread.zones += 1;
        match lane.running.last_mut() {
            Some((parent, _)) => parent.children += 1,
            None => thread.roots += 1,
        }
        lane.running.push((zone, span.depth));
        lanes.last_used = index;
        // Spans that all enclose each other would otherwise fill memory here, and the call stack of Tracy's loader.
        if lane.running.len() > usize::from(u16::MAX) + 1 {
            return Err(refusal(format!("spans are nested more than {} deep", u16::MAX)));
        }
        Ok(())
    }

    fn choose_lane(
        &mut self,
        tables: &mut Tables,
        lanes: &mut Lanes,
        zone: &Zone,
        depth: Option<u16>,
    ) -> io::Result<usize> {
        for index in (0..lanes.lanes.len().min(SEARCHED_LANES)).chain([lanes.last_used]) {
            let lane = &mut lanes.lanes[index];
            if self.make_room(tables, lane, zone, depth)? && (index < SEARCHED_LANES || !lane.running.is_empty()) {
                return Ok(index);
            }
        }
        let idle = lanes.idle_from.peek_mut().filter(|idle| idle.0.0 <= zone.start_ns).map(PeekMut::pop);
        let index = idle.map_or(lanes.lanes.len(), |Reverse((_, index))| index);
        if idle.is_some() {
            self.make_room(tables, &mut lanes.lanes[index], zone, depth)?;
        } else {
            let thread = tables.add_thread(lanes.track, Some(&format!("overlap {index}")))?;
            lanes.lanes.push(Lane { thread, running: Vec::new() });
        }
        if index >= SEARCHED_LANES {
            lanes.idle_from.push(Reverse((zone.end_ns, index)));
        }
        Ok(index)
    }

    /// Ends the lane's zones that are over, and says whether `zone` fits inside what is left.
    fn make_room(&mut self, tables: &mut Tables, lane: &mut Lane, zone: &Zone, depth: Option<u16>) -> io::Result<bool> {
        let is_instant = zone.end_ns == zone.start_ns;
        while let Some(&(parent, parent_depth)) = lane.running.last() {
            // Spans that lie inside one another by chance, as on a GPU queue, are no deeper for it.
            let is_deeper = depth.zip(parent_depth).map(|(depth, parent_depth)| depth > parent_depth);
            if parent.end_ns > zone.start_ns {
                return Ok(zone.end_ns <= parent.end_ns && (is_instant || is_deeper != Some(false)));
            }
            if is_instant && parent.end_ns == zone.start_ns && is_deeper == Some(true) {
                break;
            }
            self.end_zone(tables, lane)?;
        }
        Ok(true)
    }

    fn end_zone(&mut self, tables: &mut Tables, lane: &mut Lane) -> io::Result<()> {
        let Some((zone, _)) = lane.running.pop() else { return Ok(()) };
        let thread = &mut tables.threads.list[lane.thread];
        thread.parents += u64::from(zone.children > 0);
        self.rows[usize::from(thread.is_gpu)].push(zone.to_row(lane.thread))
    }

    fn end_track(&mut self, tables: &mut Tables, lanes: &mut Lanes) -> io::Result<()> {
        for mut lane in std::mem::take(lanes).lanes {
            (0..lane.running.len()).try_for_each(|_| self.end_zone(tables, &mut lane))?;
        }
        Ok(())
    }

    fn extra(&mut self, tables: &mut Tables, detail: &SpanDetail, site_name: Option<&str>) -> io::Result<u32> {
        let (text, color) = text_and_color(detail);
        let stack = tables.stack(&detail.stack)?;
        let mut index = |text: Option<&str>| match text {
            Some(text) if tables.strings.count < MAX_STRINGS_FOR_TEXT => tables.strings.index(text),
            Some(_) => {
                tables.note("texts of zones left out because Tracy's table of strings was full");
                Ok(0)
            }
            None => Ok(0),
        };
        let fields = [stack, index(text.as_deref())?, index(detail.name.as_deref().or(site_name))?, color];
        if fields == [0; 4] {
            return Ok(0);
        }
        if self.extra_count == u32::MAX - 1 {
            return Err(refusal(format!("a Tracy file holds details for at most {} zones", self.extra_count)));
        }
        fields.iter().try_for_each(|field| self.extras.append(&field.to_le_bytes()[..3]))?;
        self.extra_count += 1;
        Ok(self.extra_count)
    }

    pub fn write_threads(
        &mut self,
        out: &mut Out,
        threads: &Threads,
        messages: &mut Messages,
        samples: &mut Samples,
    ) -> io::Result<()> {
        out.u64(u64::from(self.extra_count) + 1).bytes(&[0; 12]).copy_from(&mut self.extras)?;
        let mut zones = self.rows[0].drain()?;
        let mut messages = messages.by_thread.drain()?;
        let mut samples = samples.rows.drain()?;
        for (index, thread) in write_totals(out, threads, false) {
            out.u64(thread.tid).u64(thread.zones).u64(0).u8(thread.is_fiber.into()).u32(thread.roots);
            let mut time_ns = 0;
            write_tree(out, &mut zones, index, |out, zone, is_start| {
                if is_start {
                    out.i16(zone.location).time(&mut time_ns, zone.start_ns).u32(zone.extra).u32(zone.children);
                } else {
                    out.time(&mut time_ns, zone.end_ns);
                }
            })?;
            out.u64(thread.messages);
            while let Some([_, _, handle]) = messages.pop_of(index as i64)? {
                out.i64(handle).send()?;
            }
            // The first list is of stacks taken while waiting.
            out.empty_lists(1).u64(thread.samples).send()?;
            let mut time_ns = 0;
            while let Some([_, sampled_ns, stack]) = samples.pop_of(index as i64)? {
                out.time(&mut time_ns, sampled_ns).u24(stack as u32).send()?;
            }
        }
        Ok(())
    }

    /// When a zone was submitted is not known, so its times on the CPU are those on the GPU.
    pub fn write_gpu_contexts(&mut self, out: &mut Out, threads: &Threads) -> io::Result<()> {
        let mut zones = self.rows[1].drain()?;
        for (index, context) in write_totals(out, threads, true) {
            // Not calibrated, a period of 1 ns, no API and no overflow. It is bound to a thread, so it has one tree.
            out.u64(context.tid).u8(0).u64(context.zones).u32(1_f32.to_bits()).u8(0).u24(context.name).u64(0);
            out.count(1).u64(0).u64(context.roots.into()).send()?;
            let mut cpu_ns = 0;
            let mut gpu_ns = 0;
            write_tree(out, &mut zones, index, |out, zone, is_start| {
                let time_ns = if is_start { zone.start_ns } else { zone.end_ns };
                out.time(&mut cpu_ns, time_ns).time(&mut gpu_ns, time_ns);
                if is_start {
                    out.i16(zone.location).u24(zone.extra).u16(0).u64(zone.children.into());
                }
            })?;
        }
        Ok(())
    }
}

/// Starts the list of threads or of GPU contexts, and gives its members.
fn write_totals<'a>(out: &mut Out, threads: &'a Threads, is_gpu: bool) -> Vec<(usize, &'a Thread)> {
    let members: Vec<_> = threads.list.iter().enumerate().filter(|(_, thread)| thread.is_gpu == is_gpu).collect();
    let total = |count: fn(&Thread) -> u64| members.iter().map(|(_, thread)| count(thread)).sum();
    out.u64(total(|thread| thread.zones)).u64(total(|thread| thread.parents)).count(members.len());
    members
}

/// Calls `write_edge` at each zone's start, and again after its children.
fn write_tree(
    out: &mut Out,
    rows: &mut SortedRows<4>,
    thread: usize,
    mut write_edge: impl FnMut(&mut Out, &Zone, bool),
) -> io::Result<()> {
    // The `children` of each zone here counts those that are still to be written.
    let mut parents: Vec<Zone> = Vec::new();
    while let Some(zone) = Zone::pop(rows, thread)? {
        write_edge(out, &zone, true);
        if let Some(parent) = parents.last_mut() {
            parent.children -= 1;
        }
        parents.push(zone);
        while let Some(ended) = parents.pop_if(|zone| zone.children == 0) {
            write_edge(out, &ended, false);
        }
        out.send()?;
    }
    Ok(())
}

/// A zone's text is its own, then its values as Tracy prints them, then a line for each other attribute.
fn text_and_color(detail: &SpanDetail) -> (Option<String>, u32) {
    let mut attributes = detail.attributes.to_map();
    let color = attributes.get("color").and_then(parse_color).inspect(|_| drop(attributes.remove("color")));
    let values = attributes.get("value").and_then(zone_values).inspect(|_| drop(attributes.remove("value")));
    let mut lines = Vec::from_iter(attributes.remove("text").as_ref().map(plain_text));
    lines.extend(values.into_iter().flatten().map(|value| format!("{value} [{value:#x}]")));
    lines.extend(attributes.iter().map(|(key, value)| format!("{key}: {}", plain_text(value))));
    ((!lines.is_empty()).then(|| lines.join("\n")), color.unwrap_or(0))
}

/// The attribute `value` as one number or several, if it is nothing else.
fn zone_values(attribute: &Value) -> Option<Vec<u64>> {
    attribute.as_array().map_or(std::slice::from_ref(attribute), Vec::as_slice).iter().map(Value::as_u64).collect()
}
