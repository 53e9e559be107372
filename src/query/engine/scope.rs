//! Narrowing a query to some tracks and a range of time.

use std::any::Any;
use std::fmt::Display;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::Deserialize;
use tracedock_blocks::{BlockInfo, Stored};
use tracedock_model::{Event, Flow, Kind, Session, TrackId};
use utoipa::{IntoParams, ToSchema};

use super::View;
use crate::error::{Code, Result};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Scope {
    /// A track's id or name. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub track: Vec<String>,
    /// The offset at which the range of time begins.
    pub from_ns: Option<i64>,
    /// The offset at which it ends, which is not part of it.
    pub to_ns: Option<i64>,
}

/// Which events a range of time selects. Either way they keep their whole length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RangeRule {
    /// All that start in the range or last into it, also those that have not ended.
    #[default]
    Overlaps,
    /// Only those that start in the range, so that ranges side by side share none.
    Starts,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RangeParam {
    /// `overlaps` takes all that starts in the range or lasts into it. `starts` takes only the former, so that ranges
    /// side by side share nothing. The default is `overlaps`, but `starts` for the statistics of frames and kernels.
    #[param(inline)]
    pub range: Option<RangeRule>,
}

/// The scope of a list or a download, whose caller may choose the rule for its range.
#[derive(Clone, Debug)]
pub struct ListScope {
    pub scope: Scope,
    pub rule: Option<RangeRule>,
}

impl ListScope {
    pub fn resolve(&self, view: &View) -> Result<Window> {
        self.scope.resolve_by(view, self.rule.unwrap_or_default())
    }

    /// Statistics of durations go by start unless asked otherwise, so that a long event counts in one range only.
    pub fn resolve_for_statistics(&self, view: &View) -> Result<Window> {
        self.scope.resolve_by(view, self.rule.unwrap_or(RangeRule::Starts))
    }
}

/// A [`Scope`] with its tracks looked up.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// Sorted. Empty means all.
    tracks: Vec<TrackId>,
    /// The first and the last time, both included.
    times: Option<(i64, i64)>,
    rule: RangeRule,
    /// The number of the blocks that are left out, because the next part of the recording counts their work.
    hidden_seq: Option<i64>,
}

impl Scope {
    /// Narrows the scope to the events that start at or after the time of day `from`, and before `to`.
    ///
    /// A bound that leaves nothing out is dropped, so that a range around the whole session is answered from its summary.
    pub fn between(self, session: &Session, from: Option<Timestamp>, to: Option<Timestamp>) -> Self {
        let offset_ns = |time: Timestamp| session.offset_ns(time.as_nanosecond());
        let (first_ns, last_ns) = session.totals.range.bounds().unwrap_or_default();
        let from_ns = from.map(offset_ns).filter(|from_ns| *from_ns > first_ns);
        let to_ns = to.map(offset_ns).filter(|to_ns| *to_ns <= last_ns);
        let from_ns = self.from_ns.max(from_ns);
        let to_ns = self.to_ns.into_iter().chain(to_ns).min();
        Self { from_ns, to_ns, ..self }
    }

    /// The window of the events that start in the range, which is what statistics of durations go by.
    pub fn resolve(&self, view: &View) -> Result<Window> {
        self.resolve_by(view, RangeRule::Starts)
    }

    pub fn resolve_by(&self, view: &View, rule: RangeRule) -> Result<Window> {
        let mut tracks = Vec::new();
        for wanted in &self.track {
            let before = tracks.len();
            let matches =
                view.catalog().tracks().filter(|(id, track)| track.name == *wanted || view.track_id(*id) == wanted);
            tracks.extend(matches.map(|(id, _)| id));
            if tracks.len() == before {
                return Err(Code::NotFound
                    .with(format!("the session has no track {wanted:?}"))
                    .hint("GET /api/v1/sessions/{id}/tracks lists them"));
            }
        }
        tracks.sort_unstable();
        let times = match (self.from_ns, self.to_ns) {
            (None, None) => None,
            (Some(from_ns), Some(to_ns)) if from_ns > to_ns => {
                return Err(Code::InvalidRequest.with(format!("from_ns ({from_ns}) is after to_ns ({to_ns})")));
            }
            (from, to) => Some((from.unwrap_or(i64::MIN), to.map_or(i64::MAX, |to_ns| to_ns.saturating_sub(1)))),
        };
        let mut window = Window { tracks, times, rule, hidden_seq: None };
        window.hide_continued(view);
        Ok(window)
    }
}

impl Window {
    /// Also takes the work that was running when the session was cut, as open.
    pub fn show_continued(&mut self) {
        self.hidden_seq = None;
    }

    /// Leaves that work out, so that the parts of a recording add up. A range that takes overlaps makes no such promise.
    pub fn hide_continued(&mut self, view: &View) {
        self.hidden_seq = (!self.takes_overlaps()).then(|| view.continued_seq());
    }

    pub fn is_everything(&self) -> bool {
        self.tracks.is_empty() && self.times.is_none()
    }

    /// The start of the range, and the first time after it. A side with no bound is the least or the greatest `i64`.
    pub fn bounds(&self) -> (i64, i64) {
        self.times.map_or((i64::MIN, i64::MAX), |(first, last)| (first, last.saturating_add(1)))
    }

    /// Whether the window has a range, and takes the events that start before the range and last into it.
    pub fn takes_overlaps(&self) -> bool {
        self.times.is_some() && self.rule == RangeRule::Overlaps
    }

    /// An event with no time is in no range, and one with no track is on none.
    #[inline]
    pub fn admits(&self, event: &impl Event) -> bool {
        if let Some(flow) = (event as &dyn Any).downcast_ref() {
            return self.admits_flow(flow);
        }
        let is_in_range =
            self.admits_time(event.time_ns()) || (self.rule == RangeRule::Overlaps && self.is_entered_by(event));
        is_in_range && self.admits_track(event.track_id())
    }

    /// A flow is on a track only at its two ends, so with a track filter one of those ends must be in the range.
    fn admits_flow(&self, flow: &Flow) -> bool {
        let mut ends = [flow.from, flow.to].into_iter().filter(|end| self.admits_track(Some(end.track)));
        match self.rule {
            RangeRule::Starts => self.admits_time(flow.time_ns()) && ends.next().is_some(),
            RangeRule::Overlaps => {
                ends.any(|end| self.admits_time(Some(end.time_ns)))
                    || (self.tracks.is_empty() && self.is_entered_by(flow))
            }
        }
    }

    /// Whether the event starts before the range and lasts into it.
    #[inline]
    fn is_entered_by(&self, event: &impl Event) -> bool {
        let Some(((first, last), start_ns)) = self.times.zip(event.time_ns()) else { return false };
        start_ns < first
            && first <= last
            && (event.is_open() || start_ns.saturating_add(event.length_ns().unwrap_or(0)) > first)
    }

    #[inline]
    pub fn admits_time(&self, time_ns: Option<i64>) -> bool {
        self.times.is_none_or(|(first, last)| time_ns.is_some_and(|time_ns| (first..=last).contains(&time_ns)))
    }

    #[inline]
    pub fn admits_track(&self, track: Option<TrackId>) -> bool {
        self.tracks.is_empty() || track.is_some_and(|track| self.tracks.binary_search(&track).is_ok())
    }

    /// Whether a block may hold events that the window admits. For intervals, [`Self::may_hold`] rules out more blocks.
    pub fn touches<E: Stored>(&self, block: &BlockInfo) -> bool {
        self.reaches::<E>(block, E::KIND == Kind::Interval)
    }

    /// Like [`Self::touches`], as a test for many blocks. It may read a few to learn which hold open intervals.
    pub fn may_hold<E: Stored>(&self, view: &View) -> Result<impl Fn(&BlockInfo) -> bool> {
        let needs_search = E::KIND == Kind::Interval && self.takes_overlaps();
        let with_open = if needs_search { view.blocks_with_open_intervals()? } else { Vec::new() };
        Ok(move |block: &BlockInfo| self.reaches::<E>(block, with_open.binary_search(&block.seq).is_ok()))
    }

    /// `outlasts_index` says that the block may hold an event which lasts beyond the end that the index gives.
    fn reaches<E: Stored>(&self, block: &BlockInfo, outlasts_index: bool) -> bool {
        let is_in_block = |track: &TrackId| (block.first_track..=block.last_track).contains(&track.0.into());
        // The index has no tracks for flows.
        let is_on_tracks = self.tracks.is_empty() || E::KIND == Kind::Flow || self.tracks.iter().any(is_in_block);
        let reaches_ns = match self.rule {
            RangeRule::Starts => block.last_position,
            RangeRule::Overlaps if outlasts_index => i64::MAX,
            RangeRule::Overlaps => block.end_ns,
        };
        let meets = |(first, last)| block.first_position <= last && reaches_ns >= first;
        is_on_tracks && self.hidden_seq != Some(block.seq) && (!E::POSITION_IS_TIME || self.times.is_none_or(meets))
    }

    /// Calls `visit` with every admitted event. `visit` returns the change in the bytes that it keeps, and the query is
    /// charged for the peak.
    pub fn gather<E: Stored>(&self, view: &View, mut visit: impl FnMut(&E) -> isize) -> Result<()> {
        let mut kept_bytes = 0;
        let mut charged_bytes = 0;
        view.scan::<E>(self.may_hold::<E>(view)?, |events| {
            kept_bytes += events.iter().filter(|event| self.admits(*event)).map(&mut visit).sum::<isize>();
            if kept_bytes > charged_bytes {
                view.memory.keep(kept_bytes.abs_diff(charged_bytes))?;
                charged_bytes = kept_bytes;
            }
            Ok(())
        })
    }
}

/// Refuses a parameter whose value is outside `allowed`.
pub fn within<T: PartialOrd + Display>(name: &str, value: T, allowed: RangeInclusive<T>) -> Result<T> {
    if allowed.contains(&value) {
        return Ok(value);
    }
    let (least, most) = allowed.into_inner();
    Err(Code::InvalidRequest.with(format!("{name} is {value}, and must be from {least} to {most}")))
}
