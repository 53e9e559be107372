//! The work that is open at the end of a recording's part: a later part holds it again, or it is cut off there.

use foldhash::HashSet;
use tracedock_blocks::BlockInfo;
use tracedock_model::{Catalog, Interval, SiteId, Span, State};

use super::alignment::Placement;
use super::members::{Member, Members};
use crate::error::Result;
use crate::query::engine::Reader;

/// What becomes of a session's open spans and intervals, so that each shows once and no longer than is known.
pub enum Continued {
    /// They all stay open.
    Nothing,
    /// The next part is selected too.
    Everything,
    /// The axis goes on after the session, and the next part is not on it.
    Some {
        placement: Placement,
        /// The starts on the axis and the names of the work that a later part holds.
        held_later: HashSet<(i64, String)>,
        others: CutOff,
    },
}

/// Open work of which the selected sessions know nothing after some time.
#[derive(Clone, Copy)]
pub struct CutOff {
    /// The session's offset up to which it is known to have lasted.
    pub at_ns: i64,
    /// A later part shows that it was no longer running then.
    pub has_ended: bool,
}

pub enum Fate {
    StaysOpen,
    ShowsLater,
    CutOff(CutOff),
}

impl Members {
    /// The selected part in which this session's open work may show again.
    pub fn sequel(&self, position: usize) -> Option<&Member> {
        let member = &self.sessions[position];
        self.sessions.get(position + 1).filter(|next| next.process == member.process && next.part > member.part)
    }

    /// Whether the very next part is selected, and so holds all of this session's open work.
    pub fn has_next_part(&self, position: usize) -> bool {
        let member = &self.sessions[position];
        let next_number = member.part.and_then(|number| number.checked_add(1));
        member.may_continue && self.sequel(position).is_some_and(|sequel| sequel.part == next_number)
    }

    /// Whether another process goes on after this session's end.
    fn is_outlasted(&self, member: &Member) -> bool {
        let mut others = self.sessions.iter().filter(|other| other.process != member.process);
        others.any(|other| other.end_on_axis() > member.end_on_axis())
    }
}

impl Continued {
    /// It may open a later part, so call it before opening this one.
    pub fn find(reader: &Reader, members: &Members, position: usize) -> Result<Self> {
        let member = &members.sessions[position];
        if members.has_next_part(position) {
            return Ok(Self::Everything);
        }
        let Some(placement) = member.placement else { return Ok(Self::Nothing) };
        let sequel = members.sequel(position);
        let held_later = match sequel {
            Some(sequel) => begun_earlier(reader, sequel)?,
            None if member.may_continue && member.state != State::Live && members.is_outlasted(member) => {
                HashSet::default()
            }
            None => return Ok(Self::Nothing),
        };
        let has_ended = sequel.is_some_and(|sequel| sequel.state == State::Complete);
        Ok(Self::Some { placement, held_later, others: CutOff { at_ns: member.end_ns, has_ended } })
    }

    /// The fate of the open work that has this start and site in the session.
    pub fn fate(&self, catalog: &Catalog, start_ns: Option<i64>, site: SiteId) -> Fate {
        match (self, start_ns) {
            (Self::Everything, _) => Fate::ShowsLater,
            (Self::Nothing, _) | (_, None) => Fate::StaysOpen,
            (Self::Some { placement, held_later, others }, Some(start_ns)) => {
                if held_later.contains(&(placement.on_axis(start_ns), catalog.site(site).name.clone())) {
                    Fate::ShowsLater
                } else {
                    Fate::CutOff(CutOff { at_ns: others.at_ns.max(start_ns), ..*others })
                }
            }
        }
    }
}

/// The starts on the axis and the names of a part's work that began before it.
fn begun_earlier(reader: &Reader, part: &Member) -> Result<HashSet<(i64, String)>> {
    let mut found = HashSet::default();
    let Some(placement) = part.placement else { return Ok(found) };
    let view = part.open(reader)?;
    let mut add = |start_ns: Option<i64>, site: SiteId| {
        let Some(start_ns) = start_ns.filter(|start_ns| *start_ns < 0) else { return Ok(()) };
        let work = (placement.on_axis(start_ns), view.copy(&view.catalog().site(site).name)?);
        view.memory.keep(2 * size_of_val(&work))?;
        found.insert(work);
        Ok(())
    };
    let begins_earlier = |block: &BlockInfo| block.first_position < 0;
    view.scan::<Span>(begins_earlier, |spans| spans.iter().try_for_each(|span| add(span.start_ns, span.site)))?;
    view.scan::<Interval>(begins_earlier, |all| all.iter().try_for_each(|it| add(Some(it.start_ns), it.site)))?;
    Ok(found)
}
