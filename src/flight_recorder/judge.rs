//! Storing all that follows from one part. Each step can be repeated, and the part counts as judged after the last.

use futures_util::future::try_join_all;
use tracedock_model::keeping::{Mark, StallSign};
use tracedock_model::{Projects, Session};

use super::FlightRecorder;
use crate::error::Result;
use crate::session::keeping::judging::{Judgement, STALL_REASONS, number};
use crate::session::keeping::replace_marks;
use crate::session::keeping::standing::{self, Standing};

const PARTS_PER_PAGE: usize = 64;

impl FlightRecorder {
    /// Returns the next part, if that waits to be judged.
    pub(super) async fn judge(&self, part: &Session) -> Result<Option<Session>> {
        let store = &self.store;
        let Some(chain) = &standing::chain(part) else { return Ok(None) };
        let position = i64::from(number(part));
        let previous = store.part(chain, position - 1).await?.and_then(|previous| previous.keeping.verdict);
        let findings = self.examine(part).await?;
        let judgement = Judgement::new(part, previous.as_ref().map(|verdict| &verdict.history), &findings);

        self.mark_parts(chain, part, &judgement).await?;
        for (sign, shown_by) in &judgement.replaced_stalls {
            self.release_stall(chain, *sign, *shown_by).await?;
        }
        self.reopen_later_parts(chain, part, &judgement).await?;
        // The window ends before any part that is not judged yet, which may show a crash and need what led up to it.
        if let Some(newest) = store.end_of_judged_parts(chain, position).await? {
            self.delete_outside_window(chain, &newest).await?;
        }

        let stamp = standing::stamp(part);
        let has_previous = previous.is_some();
        let finish = move |session: &mut Session| {
            session.keeping.is_predecessor_judged |= has_previous;
            session.keeping.judged = stamp;
            session.keeping.verdict = Some(judgement.verdict.clone());
            true
        };
        self.edit(part, finish).await?;
        Ok(store.part(chain, position + 1).await?.filter(|next| Standing::of(next) == Standing::Unjudged))
    }

    /// Marks the judged part and the earlier ones that it keeps. Marks from an earlier judging of it are replaced, as
    /// when a stream that had timed out goes on.
    async fn mark_parts(&self, chain: &str, judged: &Session, judgement: &Judgement) -> Result<()> {
        let had_crashed = judged.keeping.verdict.as_ref().is_some_and(|verdict| verdict.has_crashed);
        let reaches_window = had_crashed || judgement.verdict.has_crashed;
        let is_in_reach = |part: &Session| {
            judgement.distance_to(part) < STALL_REASONS.len() || (reaches_window && judgement.is_among_last(part))
        };
        let page_length = if reaches_window { PARTS_PER_PAGE } else { STALL_REASONS.len() };
        self.mark(judged, number(judged), judgement).await?;
        let mut below = number(judged);
        loop {
            let mut parts = self.store.parts_below(chain, below.into(), page_length).await?;
            parts.retain(is_in_reach);
            try_join_all(parts.iter().map(|part| self.mark(part, number(judged), judgement))).await?;
            match parts.last() {
                Some(oldest) if parts.len() == page_length => below = number(oldest),
                _ => return Ok(()),
            }
        }
    }

    async fn mark(&self, part: &Session, judged: u32, judgement: &Judgement) -> Result<()> {
        let marks = judgement.marks_for(part);
        if let Some(mark) = marks.first().filter(|mark| !part.keeping.marks.contains(mark)) {
            tracing::info!(session = %part.id, part = number(part), reason = %mark.reason, "part kept");
        }
        let is_previous = judgement.distance_to(part) == 1;
        let edit = move |session: &mut Session| {
            let stops_waiting = is_previous && !session.keeping.is_successor_judged;
            session.keeping.is_successor_judged |= is_previous;
            replace_marks(session, |mark| mark.set_by == judged, &marks) || stops_waiting
        };
        self.edit(part, edit).await
    }

    async fn release_stall(&self, chain: &str, sign: StallSign, shown_by: u32) -> Result<()> {
        let is_of_stall = move |mark: &Mark| mark.set_by == shown_by && mark.sign == Some(sign);
        let parts = self.store.parts_below(chain, i64::from(shown_by) + 1, STALL_REASONS.len()).await?;
        let release = move |session: &mut Session| replace_marks(session, is_of_stall, &[]);
        try_join_all(parts.iter().map(|part| self.edit(part, release))).await.map(drop)
    }

    /// A part that arrives or grows late may change what later parts found, so those are judged again: the next one,
    /// and a crash whose window may hold the newcomer.
    async fn reopen_later_parts(&self, chain: &str, part: &Session, judgement: &Judgement) -> Result<()> {
        let store = &self.store;
        let position = i64::from(number(part));
        let reopen = |session: &mut Session| session.keeping.judged.take().is_some();
        let earlier_verdict = part.keeping.verdict.as_ref();
        if earlier_verdict.is_none_or(|earlier| earlier.history != judgement.verdict.history)
            && let Some(next) = store.part(chain, position + 1).await?
        {
            self.edit(&next, reopen).await?;
        }
        if earlier_verdict.is_none()
            && let Some(last) = store.parts_below(chain, i64::MAX, 1).await?.pop()
            && last.keeping.verdict.as_ref().is_some_and(|verdict| verdict.has_crashed)
        {
            self.edit(&last, reopen).await?;
        }
        Ok(())
    }

    /// Commits `edit`, unless it would change nothing in the part as it was listed, or the part is gone.
    async fn edit(&self, part: &Session, edit: impl Fn(&mut Session) -> bool + Send + Sync + 'static) -> Result<()> {
        if !edit(&mut part.clone()) {
            return Ok(());
        }
        // The id of a deleted session can be used again, and its key cannot.
        let key = part.key;
        self.ingest
            .edit_if_present(&Projects::all(), part.id, move |session| Ok(session.key == key && edit(session)))
            .await
    }
}
