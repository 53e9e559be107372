//! The sessions of a combined answer, grouped into processes and placed on the axis.

use std::ops::{ControlFlow, Range};

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use tracedock_client::api::{AlignedSession, Alignment, Axis};
use tracedock_model::{Counts, Diagnostic, Session, SessionId, State, TimeRange};

use super::alignment::{Aligner, Clock, ManualOffset, Place, Placement};
use crate::error::{Code, Result};
use crate::query::engine::{Reader, Scope, View};
use crate::store::SessionFilter;

const MAX_SESSIONS: usize = 1000;
/// About what a session takes as a [`Member`], and in the answer.
const MEMBER_BYTES: usize = 4 << 10;
/// A session's own idea of the time of day may be off, so a range of such times also takes those that are this near.
const NEAR_MS: i64 = 60_000;

/// Which sessions a request asks for.
#[derive(Clone)]
pub struct Choice {
    /// Only its selector and its state are set.
    pub filter: SessionFilter,
    /// If there are any, only these.
    pub ids: Vec<SessionId>,
    pub offsets: Vec<ManualOffset>,
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

/// What is kept of a session while the others are read.
pub struct Member {
    pub id: SessionId,
    pub name: String,
    pub state: State,
    pub counts: Counts,
    /// In its own offsets.
    pub range: TimeRange,
    pub loss: Option<Diagnostic>,
    /// Its position in [`Members::processes`].
    pub process: usize,
    /// Its number in its recording.
    pub part: Option<u32>,
    /// Its open work goes on in a later part, if there is one.
    pub may_continue: bool,
    /// `None` if nothing places it.
    pub placement: Option<Placement>,
    process_id: SessionId,
    clock: Clock,
}

/// A recording, or a session that is part of none.
pub struct Process {
    pub id: SessionId,
    /// No other process has it.
    pub name: String,
    /// The positions of its sessions in [`Members::sessions`].
    pub sessions: Range<usize>,
    /// The position of the session whose clock stands for them all.
    leader: usize,
    place: Option<Place>,
}

pub struct Members {
    /// By process, and then by part.
    pub sessions: Vec<Member>,
    /// In the order of their creation.
    pub processes: Vec<Process>,
    /// The position of the session whose own offsets the axis has.
    reference: Option<usize>,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
}

impl Member {
    fn of(session: Session) -> Self {
        Self {
            id: session.id,
            state: session.state(),
            counts: session.counts(),
            range: session.totals.range,
            loss: session.loss(),
            process: 0,
            part: session.part.as_ref().map(|part| part.number),
            may_continue: session.ending.as_ref().is_none_or(|ending| ending.is_cut),
            placement: None,
            process_id: session.part.as_ref().map_or(session.id, |part| part.recording_id),
            clock: Clock::of(&session),
            name: session.name,
        }
    }

    /// An answer that went on without a session would be wrong, since it lists that session.
    pub fn open(&self, reader: &Reader) -> Result<View> {
        reader.view(self.id).map_err(|error| match error.code {
            Code::NotFound => Code::Conflict.with(format!("session {} was deleted meanwhile; ask again", self.id)),
            code => code.with(format!("session {}: {error}", self.id)),
        })
    }
}

impl Choice {
    /// The sessions, oldest first. A list has no metadata, which holds the clocks, so each is then read by itself.
    fn read(&self, reader: &Reader) -> Result<Vec<Member>> {
        let ids = if self.ids.is_empty() { self.list(reader)? } else { self.ids.iter().copied().unique().collect() };
        if ids.len() > MAX_SESSIONS {
            return Err(Code::LimitExceeded.with(format!(
                "more than {MAX_SESSIONS} sessions match, the most on one axis; narrow the selector, or give from and to"
            )));
        }
        let mut members = Vec::new();
        for id in ids {
            reader.deadline.check()?;
            let session = match reader.runtime.block_on(reader.store.session(id)) {
                // It was deleted since it was listed.
                Err(error) if error.code == Code::NotFound && self.ids.is_empty() => continue,
                session => session?,
            };
            let is_in_state = self.filter.state.is_none_or(|state| state == session.state());
            if is_in_state && self.filter.selector.matches(|name| session.label(name)) {
                reader.memory.keep(MEMBER_BYTES)?;
                members.push((session.key, Member::of(session)));
            }
        }
        members.sort_by_key(|(key, _)| *key);
        Ok(members.into_iter().map(|(_, member)| member).collect())
    }

    fn list(&self, reader: &Reader) -> Result<Vec<SessionId>> {
        let from_ms = self.from.map_or(i64::MIN, |from| from.as_millisecond() - NEAR_MS);
        let to_ms = self.to.map_or(i64::MAX, |to| to.as_millisecond() + NEAR_MS);
        let active_between_ms = self.from.or(self.to).map(|_| (from_ms, to_ms));
        let filter = SessionFilter { active_between_ms, ..self.filter.clone() };
        let mut ids = Vec::new();
        let add = |session: Session, _| {
            ids.push(session.id);
            Ok(ControlFlow::Continue(()))
        };
        reader.runtime.block_on(reader.store.each_session(&filter, None, MAX_SESSIONS + 1, add))?;
        Ok(ids)
    }
}

impl Members {
    pub fn choose(reader: &Reader, choice: &Choice) -> Result<Self> {
        let mut by_process = IndexMap::<SessionId, Vec<Member>>::new();
        for member in choice.read(reader)? {
            by_process.entry(member.process_id).or_default().push(member);
        }
        let mut members =
            Self { sessions: Vec::new(), processes: Vec::new(), reference: None, from: choice.from, to: choice.to };
        by_process.into_iter().for_each(|(id, parts)| members.add_process(id, parts));
        members.tell_names_apart();
        members.align(&choice.offsets)?;
        Ok(members)
    }

    fn add_process(&mut self, id: SessionId, mut parts: Vec<Member>) {
        parts.sort_by_key(|part| part.part);
        let leader = parts.iter().position(|part| part.clock.wall.is_some()).unwrap_or(0);
        let Clock { wall: leader_wall, part_offset_ns: leader_offset_ns, .. } = parts[leader].clock;
        for part in &mut parts {
            part.process = self.processes.len();
            // A sender that cuts its own recording may give each part only its time of day.
            let by_wall_clock = || {
                let lead_ns = i64::try_from(part.clock.wall?.unix_ns - leader_wall?.unix_ns).ok()?;
                lead_ns.checked_add(leader_offset_ns.unwrap_or(0))
            };
            part.clock.part_offset_ns = part.clock.part_offset_ns.or_else(by_wall_clock);
        }
        let first = self.sessions.len();
        let name = parts[0].name.clone();
        let sessions = first..first + parts.len();
        self.processes.push(Process { id, name, sessions, leader: first + leader, place: None });
        self.sessions.append(&mut parts);
    }

    fn tell_names_apart(&mut self) {
        let uses = self.processes.iter().counts_by(|process| process.name.clone());
        for (number, process) in (1..).zip(&mut self.processes) {
            if uses[&process.name] > 1 || process.name.contains('#') {
                process.name = format!("{} #{number}", process.name);
            }
        }
    }

    fn align(&mut self, offsets: &[ManualOffset]) -> Result<()> {
        let clocks: Vec<_> = self.processes.iter().map(|process| &self.sessions[process.leader].clock).collect();
        let mut aligner = Aligner::new(&clocks);
        for ManualOffset { session, axis_ns } in offsets {
            let invalid = |why: &str| Code::InvalidRequest.with(format!("offset names session {session}, {why}"));
            let member = self.sessions.iter().find(|member| member.id == *session);
            let member = member.ok_or_else(|| invalid("which is not among those selected"))?;
            if aligner.places[member.process].is_some_and(|place| place.alignment == Alignment::ByHand) {
                return Err(invalid("which an earlier offset has placed, alone or with its recording"));
            }
            aligner.place_by_hand(member.process, member.clock.part_offset_ns.unwrap_or(0), *axis_ns);
        }
        aligner.place_the_rest();

        let Aligner { reference, places, .. } = aligner;
        self.reference = reference.map(|process| self.processes[process].leader);
        for (process, place) in self.processes.iter_mut().zip(places) {
            process.place = place;
            for member in &mut self.sessions[process.sessions.clone()] {
                member.placement = place.map(|place| place.placement.of_part(member.clock.part_offset_ns.unwrap_or(0)));
            }
        }
        Ok(())
    }

    /// The time of day of the axis's offset 0, in nanoseconds since 1970.
    pub fn started_at_unix_ns(&self) -> Option<i128> {
        Some(self.sessions[self.reference?].clock.wall?.unix_ns)
    }

    /// Narrows a range on the axis to the times of day that were asked for.
    pub fn narrow(&self, from_ns: Option<i64>, to_ns: Option<i64>) -> Result<(Option<i64>, Option<i64>)> {
        let on_axis = |time: Timestamp| -> Result<i64> {
            let why = "from and to are times of day, which none of these sessions knows; use from_ns and to_ns";
            let zero_ns = self.started_at_unix_ns().ok_or_else(|| Code::InvalidRequest.with(why))?;
            Ok((time.as_nanosecond() - zero_ns).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        };
        let has_sessions = |_: &Timestamp| !self.sessions.is_empty();
        let from_ns = from_ns.max(self.from.filter(has_sessions).map(on_axis).transpose()?);
        let to_ns = to_ns.into_iter().chain(self.to.filter(has_sessions).map(on_axis).transpose()?).min();
        match from_ns.zip(to_ns) {
            Some((from_ns, to_ns)) if from_ns > to_ns => {
                Err(Code::InvalidRequest.with(format!("from_ns ({from_ns}) is after to_ns ({to_ns})")))
            }
            _ => Ok((from_ns, to_ns)),
        }
    }

    pub fn describe(&self) -> Axis {
        let id_of = |position: usize| self.sessions[position].id.to_string();
        let describe = |(position, member): (usize, &Member)| {
            let process = &self.processes[member.process];
            let (alignment, anchor, error_ns) = match process.place {
                None => (Alignment::None, None, None),
                Some(_) if position != process.leader => (Alignment::Recording, Some(process.leader), Some(0)),
                Some(Place { alignment, anchor, error_ns, .. }) => {
                    (alignment, anchor.map(|anchor| self.processes[anchor].leader), error_ns)
                }
            };
            AlignedSession {
                id: member.id.to_string(),
                name: member.name.clone(),
                state: member.state,
                process_id: process.id.to_string(),
                process: process.name.clone(),
                host: member.clock.machine.name().map(str::to_owned),
                alignment,
                aligned_to: anchor.map(id_of),
                error_ns,
                offset_ns: member.placement.map(|placement| placement.on_axis(0)),
                rate: member.placement.map(Placement::rate),
            }
        };
        let unaligned = self.sessions.iter().filter(|member| member.placement.is_none());
        Axis {
            reference: self.reference.map(id_of),
            started_at: self.started_at_unix_ns().and_then(|unix_ns| Timestamp::from_nanosecond(unix_ns).ok()),
            sessions: self.sessions.iter().enumerate().map(describe).collect(),
            unaligned: unaligned.map(|member| member.id.to_string()).collect(),
        }
    }

    /// Fails if a session that `is_needed` has no place, for an answer that could not say that it lacks one.
    pub fn require_places(&self, is_needed: impl Fn(&Member) -> bool) -> Result<()> {
        const MAX_NAMED: usize = 20;
        let unplaced: Vec<_> = self.sessions.iter().filter(|it| it.placement.is_none() && is_needed(it)).collect();
        let Some(first) = unplaced.first() else { return Ok(()) };
        let named = unplaced.iter().take(MAX_NAMED).map(|member| format!("{} ({})", member.id, member.name)).join(", ");
        let more = unplaced.len().saturating_sub(MAX_NAMED);
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        Err(Code::Unreadable.with(format!(
            "no clock places {named}{more} on the axis; leave each out, or give it an offset such as {}:0s",
            first.id
        )))
    }
}

/// A range on the axis and some of a session's own tracks, as a scope within that session.
pub fn scope_within(placement: Placement, on_axis: &Scope, track: Vec<String>) -> Scope {
    let offset_at = |axis_ns| placement.offset_at(axis_ns);
    Scope { track, from_ns: on_axis.from_ns.map(offset_at), to_ns: on_axis.to_ns.map(offset_at) }
}
