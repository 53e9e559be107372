//! The sessions of a combined answer, grouped into processes and placed on the axis.

use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;
use jiff::Timestamp;
use tracedock_client::api::{AlignedSession, Alignment, Axis, Gap};
use tracedock_model::{Counts, Diagnostic, Session, SessionId, State, TimeRange};

use super::alignment::{Aligner, Clock, ManualOffset, Place, Placement};
use super::choice::Choice;
use crate::error::{Code, Result};
use crate::query::engine::{Reader, Scope, View};
use crate::query::timeline::default_range;
use crate::store::Hold;

/// About what a session takes as a [`Member`], and in the answer.
const MEMBER_BYTES: usize = 4 << 10;

/// What is kept of a session while the others are read.
pub struct Member {
    pub id: SessionId,
    pub name: String,
    pub state: State,
    pub counts: Counts,
    /// In its own offsets.
    pub range: TimeRange,
    /// The first and the last offset that a timeline shows by default. `None` if no event has a time.
    pub shown: Option<(i64, i64)>,
    /// The offset up to which its open work is known to have lasted.
    pub end_ns: i64,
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
    _hold: Hold,
}

impl Member {
    fn of(session: Session) -> Self {
        Self {
            id: session.id,
            state: session.state(),
            counts: session.counts(),
            range: session.totals.range,
            shown: session.totals.range.bounds().map(|_| default_range(&session)),
            end_ns: session.end_ns(),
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

    pub fn end_on_axis(&self) -> Option<i64> {
        self.placement.map(|placement| placement.on_axis(self.end_ns))
    }

    /// An answer that went on without a session would be wrong, since it lists that session.
    pub fn open(&self, reader: &Reader) -> Result<View> {
        reader.view(self.id).map_err(|error| match error.code {
            Code::NotFound => Code::Conflict.with(format!("session {} was deleted meanwhile; ask again", self.id)),
            code => code.with(format!("session {}: {error}", self.id)),
        })
    }
}

impl Members {
    pub fn choose(reader: &Reader, choice: &Choice) -> Result<Self> {
        let keep = |session| reader.memory.keep(MEMBER_BYTES).map(|()| Member::of(session));
        let (chosen, hold) = choice.read(reader, keep)?;
        let mut by_process = IndexMap::<SessionId, Vec<Member>>::new();
        for member in chosen {
            by_process.entry(member.process_id).or_default().push(member);
        }
        let mut members = Self {
            sessions: Vec::new(),
            processes: Vec::new(),
            reference: None,
            from: choice.from,
            to: choice.to,
            _hold: hold,
        };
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
            let zero_ns = self.started_at_unix_ns().ok_or_else(|| {
                let named = name_some(&self.sessions.iter().collect_vec());
                let why =
                    format!("from and to are times of day, which no clock gives to {named}; use from_ns and to_ns");
                Code::InvalidRequest.with(why)
            })?;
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

    /// The selected part before this one, if parts are missing between the two.
    fn before_gap(&self, position: usize) -> Option<&Member> {
        let member = &self.sessions[position];
        let earlier =
            self.sessions.get(position.checked_sub(1)?).filter(|earlier| earlier.process == member.process)?;
        (member.part?.saturating_sub(earlier.part?) > 1).then_some(earlier)
    }

    /// The gap that ends where this session begins.
    pub fn gap_before(&self, position: usize) -> Option<Gap> {
        let member = &self.sessions[position];
        let to_ns = member.placement.map(|placement| placement.on_axis(0));
        let from_ns = self.before_gap(position)?.end_on_axis().min(to_ns);
        Some(Gap { process_id: member.process_id.to_string(), from_ns, to_ns })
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
                part: member.part,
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
            gaps: (0..self.sessions.len()).filter_map(|position| self.gap_before(position)).collect(),
        }
    }

    /// Fails if a session that `is_needed` has no place, for an answer that could not say that it lacks one.
    pub fn require_places(&self, is_needed: impl Fn(&Member) -> bool) -> Result<()> {
        let unplaced: Vec<_> = self.sessions.iter().filter(|it| it.placement.is_none() && is_needed(it)).collect();
        let Some(first) = unplaced.first() else { return Ok(()) };
        Err(Code::Unreadable.with(format!(
            "no clock places {} on the axis; leave each out, or give it an offset such as {}:0s. Files that have one \
             machine's uptime, as the ranks of a job do, align if they share the labels host and run_id",
            name_some(&unplaced),
            first.id
        )))
    }
}

fn name_some(members: &[&Member]) -> String {
    const MAX_NAMED: usize = 20;
    let named = members.iter().take(MAX_NAMED).map(|member| format!("{} ({})", member.id, member.name)).join(", ");
    match members.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// A range on the axis and some of a session's own tracks, as a scope within that session.
pub fn scope_within(placement: Placement, on_axis: &Scope, track: Vec<String>) -> Scope {
    let offset_at = |axis_ns| placement.offset_at(axis_ns);
    Scope { track, from_ns: on_axis.from_ns.map(offset_at), to_ns: on_axis.to_ns.map(offset_at) }
}
