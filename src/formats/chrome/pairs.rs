//! Begins and ends, paired into spans after a stable sort by time.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use bytes::{Buf, BufMut};
use foldhash::HashMap;

use crate::model::{Attributes, Diagnostic, Recorder, SiteId, Span, Track, TrackId};
use crate::spill::{Sorter, Spill};

const SORT_BYTES: usize = 16 << 20;
/// Async operations of one name that run at once get a track each, up to this many. The rest share one more.
const MAX_LANES: usize = 64;
/// An async end with no name looks at this many of its operation's begins for the latest.
const MAX_UNNAMED_SEARCH: usize = 256;

/// A begin or an end.
pub struct Edge {
    pub time_ns: i64,
    pub place: Place,
    /// `None` for an end.
    pub site: Option<SiteId>,
    pub attributes: Attributes,
}

pub enum Place {
    Thread(TrackId),
    /// `name` is a hash, and 0 for no name.
    Async {
        process: u32,
        operation: u128,
        name: u64,
    },
}

pub struct Pairs(Sorter<Edge>);

impl Pairs {
    pub fn new() -> Self {
        Self(Sorter::new(SORT_BYTES))
    }

    pub fn push(&mut self, edge: &Edge) -> io::Result<()> {
        self.0.push(edge)
    }

    /// `describe` gives the track for a process's async operations that start with a site.
    pub fn finish(self, recorder: &Recorder, describe: impl Fn(u32, SiteId) -> Track) -> io::Result<()> {
        let mut stacks = BTreeMap::<TrackId, Vec<Span>>::new();
        let mut operations = Operations::default();
        let mut unmatched_ends = 0;
        for edge in self.0.finish()? {
            let Edge { time_ns, place, site, attributes } = edge?;
            if let Some(site) = site {
                let span = Span::open(TrackId::default(), site, Some(time_ns)).with_attributes(attributes);
                if !recorder.retain(cost(&span)) {
                    break;
                }
                match place {
                    Place::Thread(track) => stacks.entry(track).or_default().push(Span { track, ..span }),
                    Place::Async { process, operation, name } => {
                        operations.begin((operation, name), process, span, || {
                            let track = recorder.new_track();
                            recorder.define_track(track, describe(process, site));
                            track
                        });
                    }
                }
                continue;
            }
            let begun = match place {
                Place::Thread(track) => stacks.get_mut(&track).and_then(Vec::pop),
                Place::Async { operation, name, .. } => operations.end(operation, name),
            };
            match begun {
                Some(span) => {
                    recorder.release(cost(&span));
                    recorder.push(close(span, time_ns, &attributes));
                }
                None => unmatched_ends += 1,
            }
        }
        for span in stacks.into_values().flatten().chain(operations.into_open()) {
            recorder.release(cost(&span));
            recorder.push(span);
        }
        if unmatched_ends > 0 {
            let message = "end events with no begin before them were skipped";
            recorder.report(Diagnostic::warning("unmatched_end", message).times(unmatched_ends));
        }
        Ok(())
    }
}

/// About what an open span takes in the tables.
fn cost(span: &Span) -> usize {
    256 + span.detail.as_ref().map_or(0, |detail| detail.attributes.as_json().len())
}

fn close(mut span: Span, end_ns: i64, attributes: &Attributes) -> Span {
    span.open = false;
    span.duration_ns = span.start_ns.map(|start_ns| end_ns.saturating_sub(start_ns));
    if !attributes.is_empty() {
        span.detail_mut().attributes.extend(attributes);
    }
    if span.depth.is_some() { span.flat() } else { span }
}

/// The async spans that are open. Those of one operation share a track and so nest; ids are too many for a track each,
/// so a track is used again once its operation is over.
#[derive(Default)]
struct Operations {
    /// By operation, name and order of arrival.
    open: BTreeMap<(u128, u64, u64), (Span, Lane)>,
    arrivals: u64,
    pools: HashMap<(u32, SiteId), Pool>,
}

#[derive(Clone, Copy)]
struct Lane {
    pool: (u32, SiteId),
    track: TrackId,
    is_shared: bool,
}

#[derive(Default)]
struct Pool {
    lanes: usize,
    free: BTreeSet<TrackId>,
    shared: Option<TrackId>,
}

impl Operations {
    fn begin(&mut self, key: (u128, u64), process: u32, span: Span, new_track: impl FnOnce() -> TrackId) {
        let running = self.of(key.0).next().map(|(_, &(_, lane))| lane);
        let lane = running.unwrap_or_else(|| {
            let pool = self.pools.entry((process, span.site)).or_default();
            let (track, is_shared) = match pool.free.pop_first() {
                Some(track) => (track, false),
                None if pool.lanes == MAX_LANES => (*pool.shared.get_or_insert_with(new_track), true),
                None => {
                    pool.lanes += 1;
                    (new_track(), false)
                }
            };
            Lane { pool: (process, span.site), track, is_shared }
        });
        self.arrivals += 1;
        let span = Span { track: lane.track, depth: lane.is_shared.then_some(0), ..span };
        self.open.insert((key.0, key.1, self.arrivals), (span, lane));
    }

    fn end(&mut self, operation: u128, name: u64) -> Option<Span> {
        let (&key, _) = if name == 0 {
            self.of(operation).take(MAX_UNNAMED_SEARCH).max_by_key(|((.., arrival), _)| arrival)?
        } else {
            self.open.range((operation, name, 0)..=(operation, name, u64::MAX)).next_back()?
        };
        let (span, lane) = self.open.remove(&key)?;
        if !lane.is_shared && self.of(operation).next().is_none() {
            self.pools.entry(lane.pool).or_default().free.insert(lane.track);
        }
        Some(span)
    }

    fn of(&self, operation: u128) -> impl Iterator<Item = (&(u128, u64, u64), &(Span, Lane))> {
        self.open.range((operation, 0, 0)..=(operation, u64::MAX, u64::MAX))
    }

    fn into_open(self) -> impl Iterator<Item = Span> {
        self.open.into_values().map(|(span, _)| span)
    }
}

impl Spill for Edge {
    type Key = i64;

    fn key(&self) -> i64 {
        self.time_ns
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64_le(self.time_ns);
        out.put_u8(self.site.is_some().into());
        out.put_u32_le(self.site.unwrap_or_default().0);
        match self.place {
            Place::Thread(track) => {
                out.put_u8(0);
                out.put_u32_le(track.0);
            }
            Place::Async { process, operation, name } => {
                out.put_u8(1);
                out.put_u32_le(process);
                out.put_u128_le(operation);
                out.put_u64_le(name);
            }
        }
        out.put_slice(self.attributes.as_json().as_bytes());
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let time_ns = bytes.try_get_i64_le().ok()?;
        let site = (bytes.try_get_u8().ok()? == 1).then_some(SiteId(bytes.try_get_u32_le().ok()?));
        let place = match (bytes.try_get_u8().ok()?, bytes.try_get_u32_le().ok()?) {
            (0, track) => Place::Thread(TrackId(track)),
            (_, process) => {
                Place::Async { process, operation: bytes.try_get_u128_le().ok()?, name: bytes.try_get_u64_le().ok()? }
            }
        };
        let attributes = Attributes::from_stored(str::from_utf8(bytes).ok()?.to_owned());
        Some(Self { time_ns, place, site, attributes })
    }
}
