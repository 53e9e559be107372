//! Begins and ends, paired into spans after a stable sort by time.

use std::collections::VecDeque;
use std::io;

use serde::{Deserialize, Serialize};
use tracedock_model::{Attributes, DiagnosticCode, SiteId, Span, Track, TrackId};
use tracedock_sort::{Sorter, Spill};

use super::async_lanes::{AsyncLanes, Lane};
use crate::Recorder;
use crate::common::events::begin_end::{Begins, Position, UNNAMED};

/// Bounds both the stray ends that wait for their instant to pass and the spans that are provisionally closed.
const MAX_WAITING: usize = 1024;

/// A begin or an end.
#[derive(Serialize, Deserialize)]
pub struct Edge {
    pub at: Position,
    pub place: Place,
    /// The hash of the event's name, or [`UNNAMED`].
    pub name: u64,
    /// The site of a begin. An end has none.
    pub site: Option<SiteId>,
    pub attributes: Attributes,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Place {
    Thread(TrackId),
    Async { process: u32, operation: u128 },
}

/// Records the spans. `describe` gives the track for a process's async operations that start with a site.
pub fn record(edges: Sorter<Edge>, recorder: &Recorder, describe: impl Fn(u32, SiteId) -> Track) -> io::Result<()> {
    let mut pairing = Pairing {
        recorder,
        threads: Begins::default(),
        operations: Begins::default(),
        lanes: AsyncLanes::default(),
        strays: Vec::new(),
        provisional: Begins::default(),
        provisional_by_age: VecDeque::new(),
        misnamed_ends: 0,
        unmatched_ends: 0,
    };
    for edge in edges.finish()? {
        let edge = edge?;
        if pairing.strays.last().is_some_and(|(_, stray)| stray.at.time_ns < edge.at.time_ns) {
            pairing.place_strays();
        }
        match (edge.site, edge.place) {
            (Some(site), _) if pairing.begin(site, &edge, &describe) => {}
            (Some(_), _) => break,
            (None, Place::Thread(track)) => pairing.end_on_thread(track, edge),
            (None, Place::Async { operation, .. }) => pairing.end_async(operation, &edge),
        }
    }
    pairing.finish();
    Ok(())
}

struct Pairing<'a> {
    recorder: &'a Recorder,
    threads: Begins<TrackId, Span>,
    /// The spans of one operation share a lane, and so nest.
    operations: Begins<u128, (Span, Lane)>,
    lanes: AsyncLanes,
    /// Stray ends: those at the current time whose name no open span has.
    strays: Vec<(TrackId, Edge)>,
    /// Spans that a stray end has closed. Some writers name their ends freely, and some write the end of an empty span
    /// ahead of its begin. But the stray's own begin may just be lost, so an end with the right name still replaces it.
    provisional: Begins<TrackId, (Span, Edge)>,
    provisional_by_age: VecDeque<(TrackId, Position)>,
    misnamed_ends: u64,
    unmatched_ends: u64,
}

impl Pairing<'_> {
    /// Opens a span. Returns `false` at the limit on memory.
    fn begin(&mut self, site: SiteId, edge: &Edge, describe: impl Fn(u32, SiteId) -> Track) -> bool {
        let span = Span::open(TrackId::default(), site, Some(edge.at.time_ns)).with_attributes(edge.attributes.clone());
        if !self.recorder.retain(open_span_bytes(&span)) {
            return false;
        }
        match edge.place {
            Place::Thread(track) => {
                let depth = self.threads.innermost(track).map(depth_within);
                self.threads.insert(track, edge.name, edge.at, Span { track, depth, ..span });
            }
            Place::Async { process, operation } => {
                let outer = self.operations.innermost(operation);
                let new_track = || {
                    let track = self.recorder.new_track();
                    self.recorder.define_track(track, describe(process, site));
                    track
                };
                let lane = outer.map_or_else(|| self.lanes.take((process, site), new_track), |&(_, lane)| lane);
                let depth = if lane.is_shared { Some(0) } else { outer.map(|(outer, _)| depth_within(outer)) };
                let span = Span { track: lane.track, depth, ..span };
                self.operations.insert(operation, edge.name, edge.at, (span, lane));
            }
        }
        true
    }

    fn end_on_thread(&mut self, track: TrackId, end: Edge) {
        let open = self.threads.find(track, end.name, end.at);
        let closed =
            self.provisional.find(track, end.name, end.at).filter(|&at| end.name != UNNAMED && Some(at) > open);
        if let Some((_, (span, stray))) = closed.and_then(|at| self.provisional.remove(track, at)) {
            self.skip_stray(&stray);
            self.close(span, &end);
        } else if let Some((_, span)) = open.and_then(|at| self.threads.remove(track, at)) {
            self.close(span, &end);
        } else if end.name == UNNAMED {
            self.unmatched_ends += 1;
        } else {
            self.recorder.retain(end.attributes.as_json().len());
            self.strays.push((track, end));
            if self.strays.len() > MAX_WAITING {
                self.place_strays();
            }
        }
    }

    /// Gives each stray end to a span of its name that has begun since, or else to the innermost one.
    fn place_strays(&mut self) {
        for (track, end) in std::mem::take(&mut self.strays) {
            let begin = self
                .threads
                .find(track, end.name, end.at)
                .or_else(|| self.threads.find(track, UNNAMED, end.at).filter(|&at| at < end.at));
            let Some((at, (name, span))) = begin.and_then(|at| Some((at, self.threads.remove(track, at)?))) else {
                self.skip_stray(&end);
                continue;
            };
            self.provisional.insert(track, name, at, (span, end));
            self.provisional_by_age.push_back((track, at));
            if self.provisional_by_age.len() > MAX_WAITING {
                self.close_oldest_provisional();
            }
        }
    }

    fn skip_stray(&mut self, stray: &Edge) {
        self.recorder.release(stray.attributes.as_json().len());
        self.unmatched_ends += 1;
    }

    fn close_oldest_provisional(&mut self) {
        let oldest = self.provisional_by_age.pop_front().and_then(|(track, at)| self.provisional.remove(track, at));
        if let Some((name, (span, end))) = oldest {
            self.recorder.release(end.attributes.as_json().len());
            self.misnamed_ends += u64::from(name != end.name);
            self.close(span, &end);
        }
    }

    fn end_async(&mut self, operation: u128, end: &Edge) {
        let Some((span, lane)) = self.operations.end(operation, end.name, end.at) else {
            self.unmatched_ends += 1;
            return;
        };
        if self.operations.innermost(operation).is_none() {
            self.lanes.give_back(lane);
        }
        self.close(span, end);
    }

    fn close(&self, mut span: Span, end: &Edge) {
        self.recorder.release(open_span_bytes(&span));
        span.open = false;
        span.duration_ns = span.start_ns.map(|start_ns| end.at.time_ns.saturating_sub(start_ns));
        if !end.attributes.is_empty() {
            span.detail_mut().attributes.extend(&end.attributes);
        }
        self.recorder.push(if is_on_shared_lane(&span) { span.flat() } else { span });
    }

    fn finish(mut self) {
        self.place_strays();
        while !self.provisional_by_age.is_empty() {
            self.close_oldest_provisional();
        }
        for span in self.threads.into_open().chain(self.operations.into_open().map(|(span, _)| span)) {
            self.recorder.release(open_span_bytes(&span));
            // The nesting pass leaves an open span as it is, so it must not keep a depth that was only a hint.
            let depth = span.depth.filter(|_| is_on_shared_lane(&span));
            self.recorder.push(Span { depth, ..span });
        }
        let message = "end events with no begin before them were skipped";
        self.recorder.report(DiagnosticCode::UnmatchedEnd.warning(message).times(self.unmatched_ends));
        let message = "end events named no open span, and ended the innermost one";
        self.recorder.report(DiagnosticCode::MisnamedEnd.warning(message).times(self.misnamed_ends));
    }
}

/// Of two spans with the same times, the nesting pass takes the one of greater depth for the inner one.
fn depth_within(outer: &Span) -> u16 {
    outer.depth.unwrap_or(0).saturating_add(1)
}

/// Only spans on a shared lane are given depth 0. Any other outermost span has no depth yet.
fn is_on_shared_lane(span: &Span) -> bool {
    span.depth == Some(0)
}

/// About how much memory an open span takes in the tables.
fn open_span_bytes(span: &Span) -> usize {
    384 + span.detail.as_ref().map_or(0, |detail| detail.attributes.as_json().len())
}

impl Spill for Edge {
    type Key = i64;

    fn key(&self) -> i64 {
        self.at.time_ns
    }
}
