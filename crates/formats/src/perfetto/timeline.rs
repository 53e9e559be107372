//! Turns events, in the order of time, into spans, messages and points.

use std::io;

use bytes::{Buf, BufMut};
use foldhash::HashMap;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, Diagnostic, Dispatch, Level, Message, Point, SiteId, Span};
use tracedock_sort::{Sorter, Spill};

use super::tracks::{TrackIndex, Tracks};
use crate::Recorder;
use crate::common::events::begin_end::{Begins, Position, UNNAMED};

/// An event that no longer depends on its sequence.
pub struct Timed {
    pub at: Position,
    pub track: TrackIndex,
    /// The hash that a begin and an end are paired by.
    pub name: u64,
    pub what: What,
    pub attributes: Attributes,
}

pub enum What {
    /// An end follows. Where the begin states the duration, that end only shows that the slice is over.
    Begin(Slice),
    /// No end follows, and a slice without a duration is open.
    Whole(Slice),
    End,
    Instant {
        text: String,
        level: Option<Level>,
    },
    Value(f64),
}

#[derive(Clone, Copy)]
pub struct Slice {
    pub site: SiteId,
    pub duration_ns: Option<i64>,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Host,
    Kernel,
    Copy,
}

impl Spill for Timed {
    type Key = i64;

    fn key(&self) -> i64 {
        self.at.time_ns
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64_le(self.at.time_ns);
        out.put_u64_le(self.at.offset);
        out.put_u64_le(self.name);
        out.put_u32_le(self.track);
        match &self.what {
            What::Begin(slice) | What::Whole(slice) => {
                out.put_u8(matches!(self.what, What::Whole(_)).into());
                out.put_u32_le(slice.site.0);
                out.put_i64_le(slice.duration_ns.unwrap_or(-1));
                out.put_u8(slice.work as u8);
            }
            What::End => out.put_u8(2),
            What::Instant { text, level } => {
                out.put_u8(3);
                out.put_u8(level.map_or(u8::MAX, |level| level as u8));
                out.put_u64_le(text.len() as u64);
                out.put_slice(text.as_bytes());
            }
            What::Value(value) => {
                out.put_u8(4);
                out.put_f64_le(*value);
            }
        }
        out.put_slice(self.attributes.as_json().as_bytes());
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let at = Position { time_ns: bytes.try_get_i64_le().ok()?, offset: bytes.try_get_u64_le().ok()? };
        let name = bytes.try_get_u64_le().ok()?;
        let track = bytes.try_get_u32_le().ok()?;
        let what = match bytes.try_get_u8().ok()? {
            tag @ (0 | 1) => {
                let slice = Slice {
                    site: SiteId(bytes.try_get_u32_le().ok()?),
                    duration_ns: Some(bytes.try_get_i64_le().ok()?).filter(|&duration_ns| duration_ns >= 0),
                    work: *[Work::Host, Work::Kernel, Work::Copy].get(usize::from(bytes.try_get_u8().ok()?))?,
                };
                if tag == 0 { What::Begin(slice) } else { What::Whole(slice) }
            }
            2 => What::End,
            3 => {
                let level = Level::ALL.get(usize::from(bytes.try_get_u8().ok()?)).copied();
                let length = bytes.try_get_u64_le().ok()? as usize;
                What::Instant { text: str::from_utf8(bytes.split_off(..length)?).ok()?.to_owned(), level }
            }
            _ => What::Value(bytes.try_get_f64_le().ok()?),
        };
        Some(Self {
            at,
            track,
            name,
            what,
            attributes: Attributes::from_stored(str::from_utf8(bytes).ok()?.to_owned()),
        })
    }
}

struct Begun {
    start_ns: i64,
    /// How many slices were open around it. Of two spans with the same times, it tells the nesting pass the outer one.
    depth: Option<u16>,
    slice: Slice,
    attributes: Attributes,
}

impl Begun {
    fn bytes(&self) -> usize {
        128 + 2 * size_of::<Self>() + self.attributes.as_json().len()
    }
}

pub fn record(events: Sorter<Timed>, tracks: &mut Tracks, recorder: &Recorder) -> io::Result<()> {
    let max_depth = recorder.limits().max_depth;
    let mut begins = Begins::<TrackIndex, (TrackIndex, Begun)>::default();
    let mut depths = HashMap::<TrackIndex, u16>::default();
    let mut unmatched_ends = 0;
    for event in events.finish()? {
        let Timed { at, track, name, what, attributes } = event?;
        let time_ns = at.time_ns;
        recorder.set_origin(time_ns);
        match what {
            What::Begin(slice) => {
                let depth = depths.entry(track).or_default();
                let begun = Begun { start_ns: time_ns, depth: Some(*depth), slice, attributes };
                if *depth == max_depth {
                    recorder.stop(LimitExceeded::count("the nesting of slices", max_depth.into(), "max-depth"));
                }
                if !recorder.retain(begun.bytes()) || *depth == max_depth {
                    break;
                }
                *depth += 1;
                begins.insert(track, name, at, (track, begun));
            }
            What::Whole(slice) => {
                record_span(Begun { start_ns: time_ns, depth: None, slice, attributes }, track, tracks, recorder)
            }
            What::End => match begins.end(track, name, at).or_else(|| begins.end(track, UNNAMED, at)) {
                Some((_, mut begun)) => {
                    depths.entry(track).and_modify(|depth| *depth -= 1);
                    recorder.release(begun.bytes());
                    begun.slice.duration_ns.get_or_insert(time_ns.saturating_sub(begun.start_ns));
                    begun.attributes.extend(&attributes);
                    record_span(begun, track, tracks, recorder);
                }
                None => unmatched_ends += 1,
            },
            What::Instant { text, level } => {
                let track = Some(tracks.track_id(track));
                recorder.push(Message { time_ns: Some(time_ns), track, text, level, attributes, ..Message::default() });
            }
            What::Value(raw) => {
                let counter = &tracks.get(track).counter;
                let value = raw * counter.multiplier.unwrap_or(1) as f64;
                let builtin = counter.is_builtin;
                if value.is_finite() {
                    recorder.push(Point { builtin, ..Point::new(tracks.counter_id(track), time_ns, value) });
                } else {
                    recorder.report(Diagnostic::warning("bad_value", "a counter's value is not a finite number"));
                }
            }
        }
    }

    for (track, begun) in begins.into_open() {
        recorder.release(begun.bytes());
        record_span(begun, track, tracks, recorder);
    }
    if unmatched_ends > 0 {
        let message = "a slice ends that was not seen to begin, as when it began before the recording";
        recorder.report(Diagnostic::warning("unmatched_end", message).times(unmatched_ends));
    }
    Ok(())
}

fn record_span(
    Begun { start_ns, depth, slice, attributes }: Begun,
    track: TrackIndex,
    tracks: &mut Tracks,
    recorder: &Recorder,
) {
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
