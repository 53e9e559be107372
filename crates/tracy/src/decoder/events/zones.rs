//! Threads, fibers and the zones on them. This is the hot path: a plain zone allocates nothing.

use foldhash::HashMap;
use tracedock_model::{Attributes, PlainSpan, SiteId, Span, SpanDetail, Stopped, Track, TrackId, TrackKind};

use super::plain_zones::RunDecoder;
use crate::decoder::names::{Names, Unnamed};
use crate::decoder::notices::Notice;
use crate::decoder::output::{Limited, Output};
use crate::decoder::queries::Query;
use crate::protocol::greeting::{Clock, Welcome};

/// How far below the innermost zone we look for one that is ended out of turn.
const MAX_MISNESTING: usize = 256;

/// Offers plain spans as [`Sink::take_plain`](tracedock_model::Sink::take_plain) does.
pub type OfferPlain<'a> = &'a mut dyn FnMut(TrackId, &mut [PlainSpan]) -> Result<bool, Stopped>;

struct OpenZone {
    row: usize,
    children_ns: i64,
    /// The C API numbers its zones, and says which one each later item refers to.
    id: Option<u32>,
    annotations: Option<Box<Annotations>>,
}

/// What a program adds to a zone while it is open.
#[derive(Default)]
pub struct Annotations {
    pub name: Option<String>,
    pub text: Option<String>,
    values: Vec<u64>,
    pub color: Option<String>,
    stack: Vec<SiteId>,
}

impl Annotations {
    /// The values share the limit on a zone's text, of which Tracy's viewer makes them lines.
    pub fn add_value(&mut self, value: u64, out: &mut Output) {
        if size_of_val(&*self.values) as u64 >= out.limits.max_name_length {
            return out.count(Notice::TextTooLong);
        }
        out.unwritten_bytes += size_of_val(&value);
        self.values.push(value);
    }

    fn detail(&self) -> Box<SpanDetail> {
        let mut attributes = Attributes::new();
        self.text.iter().for_each(|text| attributes.push("text", text));
        match &self.values[..] {
            [] => {}
            [value] => attributes.push("value", value),
            values => attributes.push("value", values),
        }
        self.color.iter().for_each(|color| attributes.push("color", color));
        Box::new(SpanDetail { name: self.name.clone(), attributes, stack: self.stack.clone(), ..SpanDetail::default() })
    }

    fn bytes(&self) -> usize {
        let texts = [&self.name, &self.text].into_iter().flatten();
        size_of::<Self>()
            + texts.map(String::len).sum::<usize>()
            + size_of_val(&*self.values)
            + size_of_val(&*self.stack)
    }
}

/// The zones of one track that are open, or not yet written.
#[derive(Default)]
pub struct TrackZones {
    /// A zone's place is reserved when it begins, so these are in order of start with no sorting.
    rows: Vec<PlainSpan>,
    /// How many of the first rows were already open at the last drain.
    carried: usize,
    /// The details of the ended zones that have any, by row.
    details: Vec<(usize, Box<SpanDetail>)>,
    open: Vec<OpenZone>,
    /// Open zones past the depth limit, which have no rows.
    too_deep: u64,
    /// The id of the zone that the next item refers to.
    pub next_id: Option<u32>,
}

impl TrackZones {
    #[inline]
    pub fn begin(&mut self, site: SiteId, start_ns: i64, out: &mut Output) {
        let id = self.next_id.take();
        if self.open.len() >= out.limits.max_depth.into() {
            self.too_deep += 1;
            return out.count(Notice::ZoneTooDeep);
        }
        let depth = self.open.len() as u16;
        self.open.push(OpenZone { row: self.rows.len(), children_ns: 0, id, annotations: None });
        self.rows.push(PlainSpan { start_ns, duration_ns: 0, self_ns: 0, site, depth });
        out.unwritten_bytes += size_of::<Span>();
    }

    /// Takes the plain zones at the front of `input`, and says how many bytes they were.
    pub fn take_run(
        &mut self,
        runs: &mut RunDecoder,
        input: &[u8],
        clock: Clock,
        ticks: &mut i64,
        out: &mut Output,
    ) -> usize {
        let depth = self.open.len() as u16;
        let max_rows = if self.too_deep > 0 { 0 } else { (out.limits.max_depth - depth).min(u8::MAX.into()) as u8 };
        let run = runs.decode(input, clock, ticks, depth, max_rows);
        if let Some(parent) = self.open.last_mut() {
            parent.children_ns = parent.children_ns.saturating_add(run.outermost_ns);
        }
        for zone in run.open {
            let row = self.rows.len() + usize::from(zone.row);
            self.open.push(OpenZone { row, children_ns: zone.children_ns, id: None, annotations: None });
        }
        self.rows.extend_from_slice(run.rows);
        out.unwritten_bytes += run.rows.len() * size_of::<Span>();
        run.bytes
    }

    pub fn begin_with_stack(&mut self, site: SiteId, start_ns: i64, stack: Vec<SiteId>, out: &mut Output) {
        self.begin(site, start_ns, out);
        if let (0, Some(zone)) = (self.too_deep, self.open.last_mut()) {
            out.unwritten_bytes += size_of_val(&*stack);
            zone.annotations = Some(Box::new(Annotations { stack, ..Annotations::default() }));
        }
    }

    #[inline]
    pub fn end(&mut self, end_ns: i64, out: &mut Output) {
        let id = self.next_id.take();
        if self.too_deep == 0
            && let Some(zone) = self.open.pop_if(|zone| zone.id == id)
        {
            return self.close(zone, self.open.len(), end_ns, out);
        }
        self.end_out_of_turn(id, end_ns, out);
    }

    #[cold]
    fn end_out_of_turn(&mut self, id: Option<u32>, end_ns: i64, out: &mut Output) {
        if self.too_deep > 0 {
            self.too_deep -= 1;
        } else if let Some(position) = self.find(id, out) {
            out.count(Notice::MisnestedZone);
            let zone = self.open.remove(position);
            self.close(zone, position, end_ns, out);
        }
    }

    fn find(&self, id: Option<u32>, out: &mut Output) -> Option<usize> {
        let position = (0..self.open.len()).rev().take(MAX_MISNESTING).find(|&position| self.open[position].id == id);
        if position.is_none() {
            out.count(Notice::ZoneNotOpen);
        }
        position
    }

    /// `position` is where the zone was among the open ones.
    #[inline]
    fn close(&mut self, zone: OpenZone, position: usize, end_ns: i64, out: &mut Output) {
        let row = &mut self.rows[zone.row];
        row.duration_ns = out.duration(row.start_ns, end_ns);
        row.self_ns = (row.duration_ns - zone.children_ns).max(0);
        if let Some(annotations) = zone.annotations {
            out.unwritten_bytes += size_of::<SpanDetail>();
            self.details.push((zone.row, annotations.detail()));
        }
        if let Some(parent) = self.open.get_mut(position.wrapping_sub(1)) {
            parent.children_ns = parent.children_ns.saturating_add(row.duration_ns);
        }
    }

    /// The annotations of the zone that the current item refers to.
    pub fn annotations(&mut self, out: &mut Output) -> Option<&mut Annotations> {
        let id = self.next_id.take();
        if self.too_deep > 0 {
            return None;
        }
        let position = self.find(id, out)?;
        Some(self.open[position].annotations.get_or_insert_default())
    }

    /// Moves the ended zones to the sink or else to `spans`, and gives the size of those that stay.
    fn drain(&mut self, track: TrackId, spans: &mut Vec<Span>, offer: OfferPlain) -> Result<usize, Stopped> {
        let first = spans.len();
        let mut start = 0;
        for end in self.open.iter().map(|zone| zone.row).chain([self.rows.len()]) {
            // A carried zone may be far longer than the rest, and would stretch the time that their block covers.
            let (carried, recent) = self.rows[start..end].split_at_mut(self.carried.clamp(start, end) - start);
            spans.extend(carried.iter().map(|row| row.on(track)));
            if !(self.details.is_empty() && offer(track, recent)?) {
                spans.extend(recent.iter().map(|row| row.on(track)));
            }
            start = end + 1;
        }
        for (row, detail) in std::mem::take(&mut self.details) {
            let open_before = self.open.partition_point(|zone| zone.row < row);
            spans[first + row - open_before].detail = Some(detail);
        }

        let mut open_bytes = 0;
        for (position, zone) in self.open.iter_mut().enumerate() {
            self.rows[position] = self.rows[std::mem::replace(&mut zone.row, position)];
            open_bytes +=
                size_of::<(PlainSpan, OpenZone)>() + zone.annotations.as_deref().map_or(0, Annotations::bytes);
        }
        // A thread that has gone quiet frees its spare capacity.
        let used = self.rows.len();
        self.carried = self.open.len();
        self.rows.truncate(self.carried);
        if self.rows.capacity() > used * 8 {
            self.rows.shrink_to(used);
            self.open.shrink_to(used);
        }
        Ok(open_bytes)
    }
}

struct Thread {
    track: TrackId,
    /// The fiber that it is running.
    fiber: Option<TrackId>,
    is_answered: bool,
}

#[derive(Default)]
pub struct Threads {
    /// What all the tracks have in common.
    process: Track,
    /// Indexed by track id. The entries of GPU tracks stay empty.
    by_track: Vec<TrackZones>,
    threads: HashMap<u32, Thread>,
    fibers: HashMap<u64, TrackId>,
    /// The thread that the client's items are from.
    current: u32,
    /// The current thread's track. It is looked up on first use, so the profiler's own threads get no track.
    current_track: Option<TrackId>,
    /// Threads first seen since the last call of [`Self::ask_new_names_again`], and in the interval before.
    new_threads: [Vec<u32>; 2],
    /// The size of the zones that were open at the last [`Self::drain`].
    pub open_bytes: usize,
}

impl Threads {
    pub fn new(welcome: &Welcome) -> Self {
        let process = Track { process: welcome.program.clone(), pid: welcome.pid.try_into().ok(), ..Track::default() };
        Self { process, ..Self::default() }
    }

    pub fn describe(&self, name: String, kind: TrackKind) -> Track {
        Track { name, kind, ..self.process.clone() }
    }

    fn describe_thread(&self, thread: u32, name: String) -> Track {
        Track { tid: Some(thread.into()), ..self.describe(name, TrackKind::Thread) }
    }

    fn new_track(&mut self, track: Track, out: &mut Output) -> Limited<TrackId> {
        let id = out.new_track()?;
        out.define_track(id, track);
        out.retain(size_of::<TrackZones>());
        self.by_track.resize_with(id.0 as usize + 1, TrackZones::default);
        Ok(id)
    }

    /// The track of an operating system thread, whatever fiber it is running.
    pub fn track(&mut self, thread: u32, out: &mut Output) -> Limited<TrackId> {
        if let Some(known) = self.threads.get(&thread) {
            return Ok(known.track);
        }
        let track = self.new_track(self.describe_thread(thread, thread.to_string()), out)?;
        self.threads.insert(thread, Thread { track, fiber: None, is_answered: thread == 0 });
        self.new_threads[0].push(thread);
        ask_name(thread, out);
        Ok(track)
    }

    /// The track of the fiber that a thread is running, or else the thread's own.
    pub fn running_track(&mut self, thread: u32, out: &mut Output) -> Limited<TrackId> {
        match self.threads.get(&thread) {
            Some(known) => Ok(known.fiber.unwrap_or(known.track)),
            None => self.track(thread, out),
        }
    }

    /// A thread may name itself after its first event, so each is asked once more when it has run for a while.
    pub fn ask_new_names_again(&mut self, out: &mut Output) {
        self.new_threads[1].drain(..).for_each(|thread| ask_name(thread, out));
        self.new_threads.swap(0, 1);
    }

    pub fn ask_names_again(&self, is_wanted: impl Fn(TrackId) -> bool, out: &mut Output) {
        self.threads.iter().filter(|(_, known)| is_wanted(known.track)).for_each(|(&thread, _)| ask_name(thread, out));
    }

    pub fn answer_name(&mut self, thread: u32, name: String, out: &mut Output) {
        out.queries.count_name_answer();
        self.threads.entry(thread).and_modify(|known| known.is_answered = true);
        // The client answers with the id when it knows no name, as it may for a thread that has since ended.
        if let Some(known) = self.threads.get(&thread).filter(|_| name != thread.to_string()) {
            out.define_track(known.track, self.describe_thread(thread, name));
        }
    }

    /// How many threads the client has never answered a query about.
    pub fn unanswered(&self) -> usize {
        self.threads.values().filter(|thread| !thread.is_answered).count()
    }

    pub fn switch_to(&mut self, thread: u32) {
        self.current = thread;
        self.current_track = None;
    }

    pub fn current(&self) -> u32 {
        self.current
    }

    /// The current thread's track, or that of the fiber that it is running.
    #[inline]
    pub fn current_track(&mut self, out: &mut Output) -> Limited<TrackId> {
        match self.current_track {
            Some(track) => Ok(track),
            None => self.find_current_track(out),
        }
    }

    #[cold]
    fn find_current_track(&mut self, out: &mut Output) -> Limited<TrackId> {
        let track = self.running_track(self.current, out)?;
        Ok(*self.current_track.insert(track))
    }

    #[inline]
    pub fn zones(&mut self, out: &mut Output) -> Limited<&mut TrackZones> {
        let track = self.current_track(out)?;
        Ok(&mut self.by_track[track.0 as usize])
    }

    pub fn enter_fiber(&mut self, thread: u32, fiber: u64, names: &mut Names, out: &mut Output) -> Limited {
        self.track(thread, out)?;
        if !self.fibers.contains_key(&fiber) {
            let described = self.describe(format!("fiber {fiber:#x}"), TrackKind::Fiber);
            let track = self.new_track(described.clone(), out)?;
            names.name_later((Query::FiberName, fiber), Unnamed::Track(track, described), out);
            self.fibers.insert(fiber, track);
        }
        self.threads.entry(thread).and_modify(|thread| thread.fiber = Some(self.fibers[&fiber]));
        self.current_track = None;
        Ok(())
    }

    pub fn leave_fiber(&mut self, thread: u32, out: &mut Output) {
        if self.threads.get_mut(&thread).and_then(|thread| thread.fiber.take()).is_none() {
            out.count(Notice::FiberNotEntered);
        }
        self.current_track = None;
    }

    /// Moves the ended zones that the sink does not take to the batch, in [`Span::order`] together with the GPU's.
    pub fn drain(&mut self, gpu_spans: &mut Vec<Span>, out: &mut Output, offer: OfferPlain) -> Result<(), Stopped> {
        gpu_spans.sort_by_key(Span::order);
        let mut gpu_spans = gpu_spans.drain(..).peekable();
        self.open_bytes = 0;
        for (track, zones) in (0..).map(TrackId).zip(&mut self.by_track) {
            out.batch.spans.extend(std::iter::from_fn(|| gpu_spans.next_if(|span| span.track == track)));
            self.open_bytes += zones.drain(track, &mut out.batch.spans, offer)?;
        }
        out.batch.spans.extend(gpu_spans);
        Ok(())
    }

    pub fn open_spans(&self) -> impl Iterator<Item = Span> {
        (0..).map(TrackId).zip(&self.by_track).flat_map(|(track, zones)| {
            zones.open.iter().map(move |zone| {
                let row = &zones.rows[zone.row];
                let detail = zone.annotations.as_deref().map(Annotations::detail);
                Span { depth: Some(row.depth), detail, ..Span::open(track, row.site, Some(row.start_ns)) }
            })
        })
    }
}

fn ask_name(thread: u32, out: &mut Output) {
    if thread != 0 {
        out.queries.ask(Query::ThreadName, thread.into());
    }
}
