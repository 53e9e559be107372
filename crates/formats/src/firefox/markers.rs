//! A thread's markers. An instant becomes a message, and an interval, or a start with its end, becomes a span.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use tracedock_model::{Attributes, Message, Sample, Site, SiteId, Span, SpanDetail, Track, TrackId, TrackKind};

use super::frames::{Context, Stacks, Tables};
use super::samples::Allocator;
use super::table::Table;
use super::trouble::Fault;
use crate::common::events::stack_tree::UNKNOWN;
use crate::common::json::Retained;

// The phases. Each makes use of only some times, and the others may hold anything.
const INSTANT: usize = 0;
const INTERVAL: usize = 1;
const START: usize = 2;
const END: usize = 3;

/// The memory that a marker takes while those of its thread are sorted and paired.
const MARKER_BYTES: usize = 48;

pub struct Markers<'a> {
    pub table: &'a Table,
    pub tables: &'a Tables,
    pub thread: &'a Track,
    pub track: TrackId,
    pub stacks: &'a Stacks,
    pub context: &'a Context<'a>,
}

/// The fields of a marker's data, as JSON text.
#[derive(Default)]
struct Payload(BTreeMap<String, Box<RawValue>>);

impl Payload {
    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }

    fn is(&self, key: &str, text: &str) -> bool {
        self.get::<String>(key).is_some_and(|value| value == text)
    }

    /// Removes the stack that the marker was made on, and returns its index. Gecko wraps it in a profile of one sample.
    fn take_stack(&mut self) -> Option<usize> {
        let of_gecko = |thread: serde_json::Value| {
            let samples = thread.get("samples")?;
            let position = samples.pointer("/schema/stack")?.as_u64()?;
            samples.pointer(&format!("/data/0/{position}")).map(serde_json::Value::as_u64)
        };
        let of_processed = |cause: serde_json::Value| cause.get("stack").map(serde_json::Value::as_u64);
        let gecko = self.get("stack").and_then(of_gecko).zip(Some("stack"));
        let (index, key) = gecko.or_else(|| self.get("cause").and_then(of_processed).zip(Some("cause")))?;
        self.0.remove(key);
        index?.try_into().ok()
    }
}

struct Marker {
    row: usize,
    name: String,
    payload: Payload,
    stack: Option<usize>,
}

/// What a start shares with its end.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Pairing {
    Name(Option<usize>),
    /// A request is written as two intervals, one until it is sent and one from then on.
    Request(Option<u64>),
}

impl Markers<'_> {
    pub fn record(&self) {
        let Context { recorder, trouble, .. } = self.context;
        let mut retained = Retained::new(recorder);
        if !retained.add(MARKER_BYTES * self.table.rows) {
            return;
        }
        let with_times = |row| trouble.need(self.times(row), Fault::BadMarker).map(|times| (row, times));
        let mut rows: Vec<_> = (0..self.table.rows).filter_map(with_times).collect();
        rows.sort_by_key(|&(_, (_, end_ns))| end_ns);

        let mut starts = BTreeMap::<Pairing, Vec<(usize, i64)>>::new();
        for (row, (start_ns, end_ns)) in rows.into_iter().take_while(|_| recorder.stopped().is_none()) {
            let marker = self.marker(row);
            let mut phase = self.table.column("phase").index(row);
            let mut pairing = Pairing::Name(self.table.column("name").index(row));
            let is_request = phase == Some(INTERVAL) && marker.payload.is("type", "Network");
            if is_request {
                phase = Some(if marker.payload.is("status", "STATUS_START") { START } else { END });
                pairing = Pairing::Request(marker.payload.get("id"));
            }
            match phase {
                Some(INTERVAL) => self.record_span(marker, start_ns, Some(end_ns)),
                Some(START) => starts.entry(pairing).or_default().push((row, start_ns)),
                Some(END) => match starts.get_mut(&pairing).and_then(Vec::pop) {
                    Some((start_row, start_ns)) => {
                        let mut start = self.marker(start_row);
                        start.payload.0.extend(marker.payload.0);
                        start.stack = start.stack.or(marker.stack);
                        self.record_span(start, start_ns, Some(end_ns));
                    }
                    None if is_request => self.record_span(marker, start_ns, Some(end_ns)),
                    None => {
                        trouble.note(Fault::UnmatchedEnd);
                        self.record_instant(marker, end_ns);
                    }
                },
                _ => self.record_instant(marker, start_ns),
            }
        }
        for (row, start_ns) in starts.into_values().flatten() {
            self.record_span(self.marker(row), start_ns, None);
        }
    }

    /// The start and the end, which are the same for all but an interval.
    fn times(&self, row: usize) -> Option<(i64, i64)> {
        let time_ns = |column| self.context.meta.unix_ns(self.table.column(column).millionths(row)?);
        match self.table.column("phase").index(row)? {
            INSTANT | START => time_ns("startTime").map(|ns| (ns, ns)),
            INTERVAL => time_ns("startTime").zip(time_ns("endTime")),
            END => time_ns("endTime").map(|ns| (ns, ns)),
            _ => None,
        }
    }

    fn marker(&self, row: usize) -> Marker {
        let string = |index| self.context.string(self.tables, index);
        let name =
            self.context.trouble.need(self.table.column("name").index(row).and_then(string), Fault::MissingFrame);
        let text = self.table.payload(row).map_or("", Attributes::as_json);
        // A marker with no data has empty text.
        let mut payload = Payload(serde_json::from_str(text).unwrap_or_default());
        let stack = payload.take_stack();
        let kind = payload.get::<String>("type").unwrap_or_default();
        let string_fields = self.context.meta.string_fields.get(&kind).map_or(&[][..], Vec::as_slice);
        let mut bytes = 0;
        for (_, value) in payload.0.iter_mut().filter(|(key, _)| string_fields.binary_search(key).is_ok()) {
            let Some(text) = value.get().parse().ok().and_then(string) else { continue };
            bytes += text.len() as u64;
            if !self.context.input.admits_record(bytes) {
                break;
            }
            *value = to_raw_value(text).expect("every string has a JSON form");
        }
        // These are what a program marked itself, under a name of its own.
        let own_name = matches!(&*kind, "UserTiming" | "SimpleMarker").then(|| payload.get("name")).flatten();
        Marker { row, name: own_name.unwrap_or_else(|| name.unwrap_or(UNKNOWN).to_owned()), payload, stack }
    }

    fn record_instant(&self, marker: Marker, time_ns: i64) {
        let time_ns = Some(time_ns);
        let track = Some(self.track);
        let stack = self.stack(&marker);
        // The Gecko format has sampled allocations as markers, and the processed one has tables for them.
        let allocator = match marker.payload.get::<String>("type").as_deref() {
            Some("JS allocation") => Some(Allocator::JavaScript),
            Some("Native allocation") => Some(Allocator::Native),
            _ => None,
        };
        if let Some((allocator, bytes)) = allocator.zip(marker.payload.get("size")) {
            return allocator.record(bytes, Sample { time_ns, track, stack, ..Sample::default() }, self.context);
        }
        let attributes = attributes(marker.payload);
        self.context.recorder.push(Message {
            time_ns,
            track,
            text: marker.name,
            attributes,
            stack,
            ..Message::default()
        });
    }

    fn record_span(&self, marker: Marker, start_ns: i64, end_ns: Option<i64>) {
        let Context { recorder, meta, trouble, .. } = self.context;
        let is_request = marker.payload.is("type", "Network");
        let stack = self.stack(&marker);
        // Each request has a name of its own, and runs beside the thread's work and not within it.
        let (track, name, own_name) = if is_request {
            let name = format!("{} network", self.thread.name);
            let track = recorder.track(&Track { name, kind: TrackKind::Async, ..self.thread.clone() });
            (track, "Network request".to_owned(), Some(marker.name))
        } else {
            (self.track, marker.name, None)
        };
        let category = meta.category(self.table.column("category").index(marker.row));
        let site = self.context.site(&Site { category, ..Site::named(name) });
        if end_ns.is_some_and(|end_ns| end_ns < start_ns) {
            trouble.note(Fault::NegativeDuration);
        }
        let span = match end_ns.map(|end_ns| end_ns.saturating_sub(start_ns).max(0)) {
            Some(duration_ns) if is_request => Span::new(track, site, start_ns, duration_ns).flat(),
            Some(duration_ns) => Span::new(track, site, start_ns, duration_ns),
            None => Span::open(track, site, Some(start_ns)),
        };
        let detail = SpanDetail { name: own_name, attributes: attributes(marker.payload), stack, ..Default::default() };
        recorder.push(Span { detail: detail.boxed(), ..span });
    }

    fn stack(&self, marker: &Marker) -> Vec<SiteId> {
        self.stacks.stack(marker.stack, self.context)
    }
}

fn attributes(payload: Payload) -> Attributes {
    if payload.0.is_empty() {
        return Attributes::new();
    }
    Attributes::from_stored(serde_json::to_string(&payload.0).expect("the keys are strings"))
}
