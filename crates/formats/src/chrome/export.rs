//! Writes a session as Chrome JSON, one event on each line.
//!
//! Perfetto's trace processor drops events with a negative `ts`, and spans that overlap on one thread without nesting.
//! So times are shifted, and overlapping spans go on extra threads.

use std::fmt;
use std::io::{self, BufWriter, Write};

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use tracedock_analysis::Recording;
use tracedock_model::{Attributes, Catalog, Flow, Message, Point, Span, TrackId};

use super::extras::{self, BUILTIN_CATEGORY};
use crate::common::events::lanes::{Lanes, Place};
use crate::common::events::loss_note;
use crate::{Export, ExportOptions, has_timeline};

pub const EXPORT: Export = Export {
    name: "chrome-json",
    content_type: "application/json",
    extension: "trace.json",
    suits: has_timeline,
    write,
};

/// Made-up process and thread ids start above any that Linux gives out.
const FIRST_SPARE_ID: i64 = 1 << 23;

fn write(recording: &dyn Recording, _: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let about = recording.about();
    let zero_ns = about.range.bounds().map_or(0, |(first_ns, _)| first_ns.min(0));
    let mut writer = Writer {
        out: BufWriter::with_capacity(64 << 10, out),
        catalog: recording.catalog(),
        zero_ns,
        separator: "\n",
        process_ids: Ids::default(),
        thread_ids: Ids::default(),
        threads: Vec::new(),
        site_fields: vec![None; recording.catalog().sites().len()],
        track: None,
        lanes: Lanes::new(zero_ns),
        lane_threads: Vec::new(),
        last_id: 0,
    };
    let other_data = match &about.axis {
        Some(axis) => json!({"session": about.name, "axis": axis}),
        None => json!({"session": about.name}),
    };
    write!(
        writer.out,
        r#"{{"displayTimeUnit":"ns","baseTimeNanoseconds":{},"otherData":{},{}"traceEvents":["#,
        about.started_at_unix_ns.saturating_add(zero_ns),
        other_data,
        loss_note::as_json_member(recording),
    )?;
    writer.write_tracks()?;
    recording.scan_spans_in_order(&mut |span| writer.write_span(span))?;
    recording.each(|message| writer.write_message(message))?;
    recording.each(|point: Point| writer.write_point(&point, recording.track_beside(point.counter)))?;
    recording.each(|flow| writer.write_flow(&flow))?;
    writer.out.write_all(b"\n]}\n")?;
    writer.out.flush()
}

struct Writer<'a> {
    out: BufWriter<&'a mut dyn Write>,
    catalog: &'a Catalog,
    /// The session's time at which `ts` is 0.
    zero_ns: i64,
    separator: &'static str,
    process_ids: Ids,
    thread_ids: Ids,
    /// The thread that each track is written as.
    threads: Vec<Thread>,
    /// Each site's name and category as JSON members, made on first use.
    site_fields: Vec<Option<Box<str>>>,
    /// The track whose spans are being written, and the threads that they are spread over.
    track: Option<TrackId>,
    lanes: Lanes,
    lane_threads: Vec<Thread>,
    /// The last id that was given to a flow or an async span.
    last_id: u64,
}

#[derive(Clone, Copy)]
struct Thread {
    pid: i64,
    tid: i64,
}

impl Writer<'_> {
    fn write_tracks(&mut self) -> io::Result<()> {
        let mut pids = HashMap::default();
        for (_, track) in self.catalog.tracks() {
            let process = (track.pid, &track.process);
            let is_new = !pids.contains_key(&process);
            let pid = *pids.entry(process).or_insert_with(|| self.process_ids.take(track.pid));
            if is_new && !track.process.is_empty() {
                self.write_name("process_name", Thread { pid, tid: 0 }, json!({"name": track.process}))?;
            }
            let thread = Thread { pid, tid: self.thread_ids.take(track.tid) };
            self.write_name("thread_name", thread, json!({"name": track.name, "kind": track.kind}))?;
            self.threads.push(thread);
        }
        Ok(())
    }

    fn write_name(&mut self, what: &str, thread: Thread, args: Value) -> io::Result<()> {
        self.begin('M', Some(thread), None)?;
        write!(self.out, r#","name":"{what}","args":{args}}}"#)
    }

    fn write_span(&mut self, span: Span) -> io::Result<()> {
        if self.track.replace(span.track) != Some(span.track) {
            self.lanes = Lanes::new(self.zero_ns);
            self.lane_threads = vec![self.thread(span.track)];
        }
        let mut args = Attributes::new();
        let site = self.catalog.site(span.site);
        if !site.file.is_empty() && !site.name.contains(&site.file) {
            args.push("source", format_args!("{}:{}", site.file, site.line));
        }
        extras::add_for_span(&span, &mut args);
        let Place { lane, start_ns, end_ns } = self.lanes.place(&span);

        if let Some(lane) = lane {
            let thread = self.lane_thread(span.track, lane)?;
            self.begin(if span.open { 'B' } else { 'X' }, Some(thread), Some(start_ns))?;
            if !span.open {
                write!(self.out, r#","dur":{}"#, Micros(span.duration_ns.unwrap_or(0)))?;
            }
            self.write_site(&span)?;
            return self.end(&args);
        }
        // With every lane taken, the span is written as async events.
        self.last_id += 1;
        let edges = [('b', start_ns, args), ('e', end_ns, Attributes::new())];
        for (phase, time_ns, args) in &edges[..if span.open { 1 } else { 2 }] {
            self.begin(*phase, Some(self.thread(span.track)), Some(*time_ns))?;
            write!(self.out, r#","id2":{{"local":"{:#x}"}}"#, self.last_id)?;
            self.write_site(&span)?;
            self.end(args)?;
        }
        Ok(())
    }

    fn lane_thread(&mut self, track: TrackId, lane: usize) -> io::Result<Thread> {
        if lane == self.lane_threads.len() {
            let thread = Thread { tid: self.thread_ids.take(None), ..self.thread(track) };
            self.lane_threads.push(thread);
            let track = self.catalog.track(track);
            let name = format!("{} ({})", track.name, lane + 1);
            self.write_name("thread_name", thread, json!({"name": name, "kind": track.kind}))?;
        }
        Ok(self.lane_threads[lane])
    }

    fn write_site(&mut self, span: &Span) -> io::Result<()> {
        let site = self.catalog.site(span.site);
        let describe = || format!(r#","name":{},"cat":{}"#, json!(site.name), json!(site.category)).into();
        match self.site_fields.get_mut(span.site.0 as usize) {
            Some(fields) => self.out.write_all(fields.get_or_insert_with(describe).as_bytes()),
            None => self.out.write_all(describe().as_bytes()),
        }
    }

    fn write_message(&mut self, mut message: Message) -> io::Result<()> {
        let thread = message.track.map(|track| self.thread(track));
        self.begin('i', thread, Some(message.time_ns.unwrap_or(self.zero_ns)))?;
        write!(self.out, r#","s":"{}","name":{}"#, if thread.is_some() { 't' } else { 'g' }, json!(message.text))?;
        extras::add_to_message(&mut message);
        self.end(&message.attributes)
    }

    fn write_point(&mut self, point: &Point, beside: Option<TrackId>) -> io::Result<()> {
        // A reader joins the event's name and the key with a dot, or takes the name alone if the key is empty.
        let series = self.catalog.counter(point.counter).name.as_str();
        let (name, key) = series.rsplit_once('.').filter(|(_, key)| !key.is_empty()).unwrap_or((series, ""));
        self.begin('C', Some(self.thread(beside.unwrap_or_default())), Some(point.time_ns.unwrap_or(self.zero_ns)))?;
        write!(self.out, r#","name":{}"#, json!(name))?;
        if point.builtin {
            write!(self.out, r#","cat":"{BUILTIN_CATEGORY}""#)?;
        }
        self.end(&Attributes::new().with(key, point.value))
    }

    fn write_flow(&mut self, flow: &Flow) -> io::Result<()> {
        self.last_id += 1;
        for (phase, end) in [('s', flow.from), ('f', flow.to)] {
            self.begin(phase, Some(self.thread(end.track)), Some(end.time_ns))?;
            write!(self.out, r#","id":{},"bp":"e","cat":"flow","name":{}}}"#, self.last_id, json!(flow.name))?;
        }
        Ok(())
    }

    fn begin(&mut self, phase: char, thread: Option<Thread>, time_ns: Option<i64>) -> io::Result<()> {
        write!(self.out, r#"{}{{"ph":"{phase}""#, std::mem::replace(&mut self.separator, ",\n"))?;
        if let Some(Thread { pid, tid }) = thread {
            write!(self.out, r#","pid":{pid},"tid":{tid}"#)?;
        }
        time_ns.map_or(Ok(()), |time_ns| write!(self.out, r#","ts":{}"#, Micros(time_ns.saturating_sub(self.zero_ns))))
    }

    fn end(&mut self, args: &Attributes) -> io::Result<()> {
        if args.is_empty() { self.out.write_all(b"}") } else { write!(self.out, r#","args":{}}}"#, args.as_json()) }
    }

    /// Counters belong to no track and are shown in the first one's process, which a session need not have.
    fn thread(&self, track: TrackId) -> Thread {
        self.threads.get(track.0 as usize).copied().unwrap_or(Thread { pid: 1, tid: 1 })
    }
}

/// Gives out each id once: the source's own where viewers can take it, and otherwise a spare one.
#[derive(Default)]
struct Ids {
    taken: HashSet<i64>,
    spares: i64,
}

impl Ids {
    fn take(&mut self, own: Option<i64>) -> i64 {
        own.filter(|&id| (1..FIRST_SPARE_ID).contains(&id) && self.taken.insert(id)).unwrap_or_else(|| {
            self.spares += 1;
            FIRST_SPARE_ID + self.spares
        })
    }
}

/// Nanoseconds, shown exactly as microseconds.
struct Micros(i64);

impl fmt::Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        let ns = self.0.unsigned_abs();
        write!(formatter, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}
