//! The work that is open at the end of a recording's part, and that a later part holds again.

use foldhash::HashSet;
use tracedock_blocks::BlockInfo;
use tracedock_model::{Batch, Catalog, Interval, SiteId, Span};

use super::alignment::Placement;
use super::members::{Member, Members};
use crate::error::Result;
use crate::query::engine::Reader;

/// Which of a session's open spans and intervals to leave out, so that each shows once.
pub enum Continued {
    Nothing,
    /// The next part is selected too.
    Everything,
    /// Some parts are missing after this one. The set has the starts on the axis and the names of the work that lasts
    /// through them.
    Some(Placement, HashSet<(i64, String)>),
}

impl Members {
    /// The selected part in which this session's open work may show again.
    pub fn sequel(&self, position: usize) -> Option<&Member> {
        let member = &self.sessions[position];
        self.sessions.get(position + 1).filter(|next| member.may_continue && next.process == member.process)
    }

    /// Whether the very next part is selected, and so holds all of this session's open work.
    pub fn has_next_part(&self, position: usize) -> bool {
        let next_number = self.sessions[position].part.and_then(|number| number.checked_add(1));
        self.sequel(position).is_some_and(|sequel| sequel.part == next_number)
    }
}

impl Continued {
    /// It may open a later part, so call it before opening this one.
    pub fn find(reader: &Reader, members: &Members, position: usize) -> Result<Self> {
        let member = &members.sessions[position];
        let Some(sequel) = members.sequel(position) else { return Ok(Self::Nothing) };
        if members.has_next_part(position) {
            return Ok(Self::Everything);
        }
        let Some((placement, sequel_placement)) = member.placement.zip(sequel.placement) else {
            return Ok(Self::Nothing);
        };
        let view = sequel.open(reader)?;
        let mut begun_earlier = HashSet::default();
        let mut add = |start_ns: Option<i64>, site: SiteId| {
            let Some(start_ns) = start_ns.filter(|start_ns| *start_ns < 0) else { return Ok(()) };
            let work = (sequel_placement.on_axis(start_ns), view.copy(&view.catalog().site(site).name)?);
            view.memory.keep(2 * size_of_val(&work))?;
            begun_earlier.insert(work);
            Ok(())
        };
        let begins_earlier = |block: &BlockInfo| block.first_position < 0;
        view.scan::<Span>(begins_earlier, |spans| spans.iter().try_for_each(|span| add(span.start_ns, span.site)))?;
        view.scan::<Interval>(begins_earlier, |all| all.iter().try_for_each(|it| add(Some(it.start_ns), it.site)))?;
        Ok(Self::Some(placement, begun_earlier))
    }

    /// Whether it covers the open work that has this start and site in the session.
    pub fn covers(&self, catalog: &Catalog, start_ns: Option<i64>, site: SiteId) -> bool {
        match self {
            Self::Nothing => false,
            Self::Everything => true,
            Self::Some(placement, work) => start_ns
                .is_some_and(|start_ns| work.contains(&(placement.on_axis(start_ns), catalog.site(site).name.clone()))),
        }
    }

    pub fn remove_from(&self, batch: &mut Batch, catalog: &Catalog) {
        batch.spans.retain(|span| !span.open || !self.covers(catalog, span.start_ns, span.site));
        batch.intervals.retain(|it| it.duration_ns.is_some() || !self.covers(catalog, Some(it.start_ns), it.site));
    }
}
