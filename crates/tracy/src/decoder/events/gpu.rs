//! GPU zones. A zone's begin and end each name a query, and the GPU's times for those come later, or never.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use tracedock_model::{Event, SiteId, Span, TrackId, TrackKind};

use super::zones::Threads;
use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Limited, Output};
use crate::naming::gpu_context_name;
use crate::protocol::Fields;
use crate::protocol::greeting::Clock;

/// The fields that the begin and the end of a GPU zone both have.
pub struct GpuEdge {
    thread: u32,
    query: u16,
    context: u8,
}

impl GpuEdge {
    pub fn read(fields: &mut Fields) -> Self {
        Self { thread: fields.u32(), query: fields.u16(), context: fields.u8() }
    }
}

/// Maps a context's ticks to the CPU's time axis.
struct GpuClock {
    anchor_ticks: i64,
    anchor_ns: i64,
    ns_per_tick: f64,
    last_ticks: i64,
    /// The ticks to add for the times that a narrow counter has wrapped around.
    wrapped_ticks: i64,
}

impl GpuClock {
    fn new(anchor_ticks: i64, anchor_ns: i64, ns_per_tick: f64) -> Self {
        Self { anchor_ticks, anchor_ns, ns_per_tick, last_ticks: anchor_ticks, wrapped_ticks: 0 }
    }

    /// The counter's width is not sent. A fall by over half of the smallest width that fits is taken as a wrap.
    fn ticks_since_anchor(&mut self, ticks: i64) -> i64 {
        let last_ticks = std::mem::replace(&mut self.last_ticks, ticks);
        if (1 << 31..1 << 61).contains(&last_ticks) && ticks >= 0 {
            let range = 2 << last_ticks.ilog2();
            if last_ticks - ticks > range / 2 {
                self.wrapped_ticks = self.wrapped_ticks.wrapping_add(range);
            }
        }
        ticks.wrapping_add(self.wrapped_ticks).wrapping_sub(self.anchor_ticks)
    }

    /// The protocol defines the rate as a float, so only the distance from the anchor is multiplied, to keep precision.
    fn ns(&mut self, ticks: i64) -> i64 {
        let elapsed_ns = self.ticks_since_anchor(ticks) as f64 * self.ns_per_tick;
        self.anchor_ns.saturating_add(elapsed_ns as i64)
    }
}

struct Context {
    name: String,
    clock: GpuClock,
    /// Each thread that records into it has a queue of its own. Otherwise there is one, under thread 0.
    per_thread: bool,
    queues: HashMap<u32, Queue>,
    /// The zone that awaits each query, and whether for its end.
    queries: HashMap<u16, (u64, bool)>,
}

struct Queue {
    track: TrackId,
    open: Vec<u64>,
    too_deep: u64,
}

struct Zone {
    span: Span,
    end_ns: Option<i64>,
    parent: Option<u64>,
    children_ns: i64,
    /// How many of its start, its end and its children are still to come.
    awaited: u64,
}

#[derive(Default)]
pub struct Gpu {
    contexts: HashMap<u8, Context>,
    /// The unfinished zones, numbered in order of begin, so that a parent precedes its children.
    zones: BTreeMap<u64, Zone>,
    next_zone: u64,
    /// The finished zones that have not been written yet.
    pub spans: Vec<Span>,
}

impl Gpu {
    pub fn declare(&mut self, mut fields: Fields, cpu: Clock) {
        let cpu_ticks = fields.i64();
        let ticks = fields.i64();
        let thread = fields.u32();
        let period = fields.f32();
        let id = fields.u8();
        let _flags = fields.u8();
        let api = fields.u8();
        // An on-demand client may declare a context twice.
        self.contexts.entry(id).or_insert_with(|| Context {
            name: gpu_context_name(api, id.into()),
            clock: GpuClock::new(ticks, cpu.ns(cpu_ticks), period.into()),
            per_thread: thread == 0,
            queues: HashMap::default(),
            queries: HashMap::default(),
        });
    }

    pub fn name(&mut self, id: u8, mut name: String, threads: &Threads, out: &mut Output) {
        let Some(context) = find(&mut self.contexts, id, out) else { return };
        out.shorten(&mut name);
        if context.name != name {
            context.name = name;
            context.queues.keys().for_each(|&thread| context.define_track(thread, threads, out));
        }
    }

    /// Moves the anchor. `elapsed_ns`, the CPU's time since the last anchor, also corrects the rate.
    pub fn anchor(&mut self, id: u8, ticks: i64, cpu_ns: i64, elapsed_ns: Option<i64>, out: &mut Output) {
        let Some(Context { clock, .. }) = find(&mut self.contexts, id, out) else { return };
        let ns_per_tick = match (elapsed_ns, clock.ticks_since_anchor(ticks)) {
            (Some(elapsed_ns @ 1..), elapsed_ticks @ 1..) => elapsed_ns as f64 / elapsed_ticks as f64,
            _ => clock.ns_per_tick,
        };
        *clock = GpuClock::new(ticks, cpu_ns, ns_per_tick);
    }

    pub fn begin(
        &mut self,
        edge: &GpuEdge,
        site: SiteId,
        stack: Vec<SiteId>,
        threads: &Threads,
        out: &mut Output,
    ) -> Limited {
        let Some(context) = find(&mut self.contexts, edge.context, out) else { return Ok(()) };
        let thread = context.queue_of(edge);
        if let Entry::Vacant(place) = context.queues.entry(thread) {
            place.insert(Queue { track: out.new_track()?, open: Vec::new(), too_deep: 0 });
            context.define_track(thread, threads, out);
        }
        let queue = context.queues.get_mut(&thread).expect("it was just added");
        if queue.open.len() >= out.limits.max_depth.into() {
            queue.too_deep += 1;
            out.count(Notice::ZoneTooDeep);
            return Ok(());
        }

        let mut span = Span { depth: Some(queue.open.len() as u16), ..Span::open(queue.track, site, None) };
        if !stack.is_empty() {
            span.detail_mut().stack = stack;
        }
        let id = self.next_zone;
        let parent = queue.open.last().copied();
        self.next_zone += 1;
        queue.open.push(id);
        if let Some(parent) = parent.and_then(|parent| self.zones.get_mut(&parent)) {
            parent.awaited += 1;
        }
        out.retain(zone_bytes(&span));
        self.zones.insert(id, Zone { span, end_ns: None, parent, children_ns: 0, awaited: 2 });
        let replaced = context.queries.insert(edge.query, (id, false));
        self.abandon(replaced, out);
        Ok(())
    }

    pub fn end(&mut self, edge: &GpuEdge, out: &mut Output) {
        let Some(context) = find(&mut self.contexts, edge.context, out) else { return };
        let thread = context.queue_of(edge);
        let id = match context.queues.get_mut(&thread) {
            Some(queue) if queue.too_deep > 0 => return queue.too_deep -= 1,
            queue => queue.and_then(|queue| queue.open.pop()),
        };
        let Some(id) = id else { return out.count(Notice::ZoneNotOpen) };
        let replaced = context.queries.insert(edge.query, (id, true));
        self.abandon(replaced, out);
    }

    fn abandon(&mut self, query: Option<(u64, bool)>, out: &mut Output) {
        if let Some((id, _)) = query {
            out.count(Notice::GpuQueryReused);
            self.count_down(id, out);
        }
    }

    pub fn time(&mut self, context: u8, query: u16, ticks: i64, out: &mut Output) {
        let Some(context) = find(&mut self.contexts, context, out) else { return };
        let time_ns = context.clock.ns(ticks);
        let Some((id, is_end)) = context.queries.remove(&query) else { return out.count(Notice::UnknownGpuQuery) };
        if let Some(zone) = self.zones.get_mut(&id) {
            *(if is_end { &mut zone.end_ns } else { &mut zone.span.start_ns }) = Some(time_ns);
        }
        self.count_down(id, out);
    }

    /// Counts the arrival of a zone's start, end or child. The last one stores the zone, which counts for its parent.
    fn count_down(&mut self, id: u64, out: &mut Output) {
        let mut next = Some(id);
        while let Some(id) = next
            && let Some(zone) = self.zones.get_mut(&id)
        {
            zone.awaited -= 1;
            next = if zone.awaited == 0 { self.store(id, out) } else { None };
        }
    }

    /// Moves a zone to the finished spans, and returns its parent.
    fn store(&mut self, id: u64, out: &mut Output) -> Option<u64> {
        let Zone { mut span, end_ns, parent, children_ns, .. } = self.zones.remove(&id)?;
        if let Some((start_ns, end_ns)) = span.start_ns.zip(end_ns) {
            let duration_ns = out.duration(start_ns, end_ns);
            span.open = false;
            span.duration_ns = Some(duration_ns);
            span.self_ns = Some((duration_ns - children_ns).max(0));
            if let Some(parent) = parent.and_then(|parent| self.zones.get_mut(&parent)) {
                parent.children_ns = parent.children_ns.saturating_add(duration_ns);
            }
        }
        out.release(zone_bytes(&span));
        out.unwritten_bytes += size_of::<Span>() + span.heap_bytes();
        self.spans.push(span);
        parent
    }

    /// Stores the zones that have both times and were only waiting for a child.
    pub fn finish(&mut self, out: &mut Output) {
        let timed = self.zones.iter().filter(|(_, zone)| zone.span.start_ns.and(zone.end_ns).is_some());
        for id in timed.map(|(&id, _)| id).rev().collect::<Vec<_>>() {
            self.store(id, out);
        }
    }

    pub fn open_spans(&self) -> impl Iterator<Item = Span> {
        self.zones.values().map(|zone| zone.span.clone())
    }
}

impl Context {
    fn queue_of(&self, edge: &GpuEdge) -> u32 {
        if self.per_thread { edge.thread } else { 0 }
    }

    fn define_track(&self, thread: u32, threads: &Threads, out: &mut Output) {
        let name = if thread == 0 { self.name.clone() } else { format!("{} (thread {thread})", self.name) };
        out.define_track(self.queues[&thread].track, threads.describe(name, TrackKind::Gpu));
    }
}

fn find<'a>(contexts: &'a mut HashMap<u8, Context>, id: u8, out: &mut Output) -> Option<&'a mut Context> {
    let context = contexts.get_mut(&id);
    if context.is_none() {
        out.count(Notice::UnknownGpuContext);
    }
    context
}

fn zone_bytes(span: &Span) -> usize {
    ENTRY_BYTES + size_of::<Zone>() + span.heap_bytes()
}
