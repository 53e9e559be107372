//! Creating, relabelling and deleting sessions.

use std::sync::atomic::Ordering;

use tracedock_model::{Lease, Part, Projects, Session, SessionId};

use super::Ingest;
use crate::error::{Code, Result};
use crate::session::naming::{NewSession, SessionPatch, join_recording};
use crate::store::{Actor, Change, Committed};

impl Ingest {
    /// Creates a session for numbered batches. Creating it again returns it as it is now.
    pub async fn create_stream(&self, new: NewSession) -> Result<Session> {
        self.check_max_streams(&new).await?;
        let (session, _) = self.create(new, None).await?;
        if !session.is_stream {
            let detail = format!("session {} exists and takes no batches; use another id", session.id);
            return Err(Code::Conflict.with(detail));
        }
        Ok(session)
    }

    async fn check_max_streams(&self, new: &NewSession) -> Result<()> {
        let most = self.options.max_streams;
        let Some(live) = self.store.live_sessions_besides(new.id).await? else { return Ok(()) };
        if live >= most.into() {
            return Err(Code::Overloaded.with(format!("{most} sessions are live (--max-streams); try again shortly")));
        }
        let project = &new.sender.project;
        if let Some(share) = self.share_of_one_project(most).filter(|share| live >= (*share).into())
            && self.store.live_sessions_in(project, new.id, None).await? >= Some(share.into())
        {
            let cause = format!("{share} sessions of the project {project} are live, its share of --max-streams");
            return Err(Code::Overloaded.with(format!("{cause}; try again shortly")));
        }
        Ok(())
    }

    /// A session that is created with a lease has that holder as its only source, and one without is a stream. The flag
    /// in the result says whether the session is new.
    pub(super) async fn create(&self, new: NewSession, lease: Option<Lease>) -> Result<(Session, bool)> {
        new.check()?;
        if let Err(full) = self.check_room(&new.sender.project, new.part.as_ref()) {
            // Creating a session again takes no space, and its sender may only want to finish it.
            let Some(id) = new.id else { return Err(full) };
            return self
                .store
                .session(&new.sender.project.into(), id)
                .await
                .map(|session| (session, false))
                .map_err(|_| full);
        }
        // Only the commit can tell whether a later part takes the place of a live one.
        if new.part.as_ref().is_none_or(|part| part.number == 0) {
            self.check_live_quota(&new.sender.project, new.id, None).await?;
        }
        let live_quota = self.quotas.live_quota(&new.sender.project);
        let mut session = new.into_session()?;
        session.is_stream = lease.is_none();
        session.storage.lease = lease;
        let id = session.id;
        self.insert(session, live_quota).await.map_err(|error| match error.code {
            Code::NotFound => Code::Conflict.with(format!("the id {id} cannot be used in this project; use another")),
            _ => error,
        })
    }

    pub(super) async fn insert(&self, mut session: Session, live_quota: Option<u64>) -> Result<(Session, bool)> {
        if let Some(second) = session.part.as_ref().filter(|part| part.number == 1) {
            self.make_first_part(Part { number: 0, ..second.clone() }, &session).await?;
        }
        session.storage.due = self.schedule.next_due(&session);
        let Committed { session, applied: is_new, .. } =
            self.committer.commit(Change::create(session, live_quota)).await?;
        if is_new {
            tracing::info!(session = %session.id, name = ?session.name, format = ?session.format, "session created");
        }
        Ok((session, is_new))
    }

    /// A capture that was not asked to be a recording becomes one at its first cut.
    async fn make_first_part(&self, part: Part, second: &Session) -> Result<()> {
        let owner = second.owner.clone();
        self.edit_if_present(&second.project.clone().into(), part.recording_id, move |session| {
            let may_join = session.part.is_none() && session.owner == owner && session.series.is_none();
            if may_join {
                join_recording(session, part.clone());
            }
            Ok(may_join)
        })
        .await
    }

    pub async fn update(&self, projects: &Projects, id: SessionId, patch: SessionPatch) -> Result<Session> {
        self.edit(projects, id, move |session| patch.apply(session).map(|()| true)).await
    }

    /// Changes a session's record in the next group commit. `edit` says whether it changed anything.
    pub async fn edit(
        &self,
        projects: &Projects,
        id: SessionId,
        edit: impl Fn(&mut Session) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Session> {
        Ok(self.committer.commit(Change::new(projects, id, edit)).await?.session)
    }

    /// Like [`Self::edit`], for a session that may have been deleted meanwhile.
    pub async fn edit_if_present(
        &self,
        projects: &Projects,
        id: SessionId,
        edit: impl Fn(&mut Session) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<()> {
        match self.edit(projects, id, edit).await {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// A source that is still writing to the session stops at its next commit. With an `actor`, the deletion goes into
    /// the audit list.
    pub async fn delete(
        &self,
        projects: &Projects,
        id: SessionId,
        even_if_pinned: bool,
        actor: Option<&Actor>,
    ) -> Result<()> {
        let (project, bytes) = self.store.delete_session(projects, id, even_if_pinned, actor).await?;
        self.quotas.count_deletion(&project, bytes);
        self.has_deleted.store(true, Ordering::Relaxed);
        tracing::info!(session = %id, "session deleted");
        Ok(())
    }
}
