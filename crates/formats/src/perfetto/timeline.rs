//! Turns events, in the order of time, into spans, messages and points.

use std::io;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, DiagnosticCode, Dispatch, Level, Message, Point, SiteId, Span};
use tracedock_sort::{Sorter, Spill};

use super::tracks::{TrackIndex, Tracks};
use crate::Recorder;
use crate::common::events::begin_end::{Begins, Position, UNNAMED};

/// An event that no longer depends on its sequence.
#[derive(Serialize, Deserialize)]
pub struct TimedEvent {
    pub at: Position,
    pub track: TrackIndex,
    /// The hash that a begin and an end are paired by.
    pub name: u64,
    pub action: Action,
    pub attributes: Attributes,
}

#[derive(Serialize, Deserialize)]
pub enum Action {
    /// An end event follows. If the begin states a duration, that wins over the time of the end.
    Begin(Slice),
    /// A slice that has no end event. Without a duration it stays open.
    Whole(Slice),
    End,
    Instant {
        text: String,
        level: Option<Level>,
    },
    Value(f64),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Slice {
    pub site: SiteId,
    pub duration_ns: Option<i64>,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Host,
    Kernel,
    Copy,
}

impl Spill for TimedEvent {
    type Key = i64;

    fn key(&self) -> i64 {
        self.at.time_ns
    }
}

struct OpenSlice {
    track: TrackIndex,
    start_ns: i64,
    /// How many slices were open around this one. The nesting pass uses it to order spans that have the same times.
    depth: Option<u16>,
    slice: Slice,
    attributes: Attributes,
}

impl OpenSlice {
    fn bytes(&self) -> usize {
        128 + 2 * size_of::<Self>() + self.attributes.as_json().len()
    }
}

pub fn record(events: Sorter<TimedEvent>, tracks: &mut Tracks, recorder: &Recorder) -> io::Result<()> {
    let max_depth = recorder.limits().max_depth;
    let mut begins = Begins::<TrackIndex, OpenSlice>::default();
    let mut depths = HashMap::<TrackIndex, u16>::default();
    let mut unmatched_ends = 0;
    for event in events.finish()? {
        let TimedEvent { at, track, name, action, attributes } = event?;
        let time_ns = at.time_ns;
        recorder.set_origin(time_ns);
        match action {
            Action::Begin(slice) => {
                let depth = depths.entry(track).or_default();
                let open = OpenSlice { track, start_ns: time_ns, depth: Some(*depth), slice, attributes };
                if *depth == max_depth {
                    recorder.stop(LimitExceeded::count("the nesting of slices", max_depth.into(), "max-depth"));
                }
                if !recorder.retain(open.bytes()) || *depth == max_depth {
                    break;
                }
                *depth += 1;
                begins.insert(track, name, at, open);
            }
            Action::Whole(slice) => {
                record_span(OpenSlice { track, start_ns: time_ns, depth: None, slice, attributes }, tracks, recorder)
            }
            Action::End => match begins.end(track, name, at).or_else(|| begins.end(track, UNNAMED, at)) {
                Some(mut open) => {
                    depths.entry(track).and_modify(|depth| *depth -= 1);
                    recorder.release(open.bytes());
                    open.slice.duration_ns.get_or_insert(time_ns.saturating_sub(open.start_ns));
                    open.attributes.extend(&attributes);
                    record_span(open, tracks, recorder);
                }
                None => unmatched_ends += 1,
            },
            Action::Instant { text, level } => {
                let track = Some(tracks.track_id(track));
                recorder.push(Message { time_ns: Some(time_ns), track, text, level, attributes, ..Message::default() });
            }
            Action::Value(raw) => {
                let counter = &tracks.get(track).counter;
                let value = raw * counter.multiplier.unwrap_or(1) as f64;
                let builtin = counter.is_builtin;
                if value.is_finite() {
                    recorder.push(Point { builtin, ..Point::new(tracks.counter_id(track), time_ns, value) });
                } else {
                    let message = "a counter's value is not a finite number";
                    recorder.report(DiagnosticCode::BadValue.warning(message));
                }
            }
        }
    }

    for open in begins.into_open() {
        recorder.release(open.bytes());
        record_span(open, tracks, recorder);
    }
    let message = "a slice ends that was not seen to begin, as when it began before the recording";
    recorder.report(DiagnosticCode::UnmatchedEnd.warning(message).times(unmatched_ends));
    Ok(())
}

fn record_span(open: OpenSlice, tracks: &mut Tracks, recorder: &Recorder) {
    let OpenSlice { track, start_ns, depth, slice, attributes } = open;
    let track = tracks.track_id(track);
    let Slice { site, duration_ns, work } = slice;
    if work == Work::Kernel {
        let launch = attributes.to_map();
        let size = |name| launch.get(name).and_then(serde_json::Value::as_i64).into_iter().collect();
        recorder.push(Dispatch {
            site,
            track: Some(track),
            start_ns: Some(start_ns),
            duration_ns,
            grid: size("grid_size"),
            workgroup: size("workgroup_size"),
            attributes: attributes.clone(),
            ..Dispatch::default()
        });
    }
    let span = match duration_ns {
        Some(duration_ns) if work == Work::Host => Span { depth, ..Span::new(track, site, start_ns, duration_ns) },
        Some(duration_ns) => Span::new(track, site, start_ns, duration_ns).flat(),
        None => Span::open(track, site, Some(start_ns)),
    };
    recorder.push(span.with_attributes(attributes));
}
