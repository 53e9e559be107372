//! Creating, relabelling and deleting sessions.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
use tracedock_model::{Labels, Lease, Session, SessionId};

use super::Ingest;
use crate::error::{Code, Result};
use crate::store::{Change, Committed};

const MAX_LABELS: usize = 64;
const MAX_LABEL_NAME_BYTES: usize = 128;
/// Also for a session's name, which stands in for a label. Postgres cannot index much more than 2 KiB.
const MAX_LABEL_VALUE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub struct NewSession {
    /// Random if not given.
    pub id: Option<SessionId>,
    pub name: String,
    pub labels: Labels,
    pub format: String,
    pub started_at: Option<Timestamp>,
    /// The name of the sender's token.
    pub owner: Option<String>,
}

impl NewSession {
    pub fn check(&self) -> Result<()> {
        check_naming(&self.name, &self.labels)?;
        check_text("the format", &self.format, MAX_LABEL_NAME_BYTES)
    }

    pub(super) fn into_session(self) -> Result<Session> {
        self.check()?;
        let Self { id, name, labels, format, started_at, owner } = self;
        let started_at_unix_ns = started_at.map(|time| time.as_nanosecond().try_into()).transpose();
        let mut session =
            Session { id: id.unwrap_or_else(SessionId::random), name, labels, format, owner, ..Session::default() };
        session.totals.started_at_unix_ns = started_at_unix_ns
            .map_err(|_| Code::InvalidRequest.with("started_at must be between the years 1678 and 2261"))?;
        session.created_at = Timestamp::now();
        session.stream.last_heard = session.created_at;
        Ok(session)
    }
}

#[derive(Clone, Debug, Default)]
pub struct SessionPatch {
    pub name: Option<String>,
    /// `None` removes the label.
    pub labels: BTreeMap<String, Option<String>>,
    pub pinned: Option<bool>,
}

impl Ingest {
    /// A session for numbered batches. Creating it again gives it back as it is now.
    pub async fn create_stream(&self, new: NewSession) -> Result<Session> {
        let most = self.options.max_streams;
        if self.store.live_sessions_besides(new.id).await?.is_some_and(|live| live >= most.into()) {
            return Err(Code::Overloaded.with(format!("{most} sessions are live (--max-streams); try again shortly")));
        }
        let (session, _) = self.create(new, None).await?;
        if !session.is_stream {
            return Err(
                Code::Conflict.with(format!("session {} exists and takes no batches; use another id", session.id))
            );
        }
        Ok(session)
    }

    /// With a lease the session belongs to that one source; without, it is a stream. Says whether it is new.
    pub(super) async fn create(&self, new: NewSession, lease: Option<Lease>) -> Result<(Session, bool)> {
        new.check()?;
        if let Err(full) = self.space.check_database() {
            // Creating a session again takes no space, and its sender may only want to finish it.
            let Some(id) = new.id else { return Err(full) };
            return self.store.session(id).await.map(|session| (session, false)).map_err(|_| full);
        }
        let mut session = new.into_session()?;
        session.is_stream = lease.is_none();
        session.storage.lease = lease;
        self.insert(session).await
    }

    pub(super) async fn insert(&self, mut session: Session) -> Result<(Session, bool)> {
        session.storage.due = self.schedule().next_due(&session);
        let Committed { session, applied: is_new, .. } = self.committer.commit(Change::create(session)).await?;
        if is_new {
            tracing::info!(session = %session.id, name = ?session.name, format = ?session.format, "session created");
        }
        Ok((session, is_new))
    }

    pub async fn update(&self, id: SessionId, patch: SessionPatch) -> Result<Session> {
        self.edit(id, move |session| {
            session.name = patch.name.as_ref().unwrap_or(&session.name).clone();
            session.pinned = patch.pinned.unwrap_or(session.pinned);
            for (name, value) in &patch.labels {
                match value {
                    Some(value) => session.labels.insert(name.clone(), value.clone()),
                    None => session.labels.remove(name),
                };
            }
            check_naming(&session.name, &session.labels).map(|()| true)
        })
        .await
    }

    /// Changes a session's record in the next group commit. `edit` says whether it changed anything.
    pub async fn edit(
        &self,
        id: SessionId,
        edit: impl Fn(&mut Session) -> Result<bool> + Send + Sync + 'static,
    ) -> Result<Session> {
        Ok(self.committer.commit(Change::new(id, edit)).await?.session)
    }

    /// A source that is still writing to the session stops at its next commit.
    pub async fn delete(&self, id: SessionId) -> Result<()> {
        self.remove(id, true).await
    }

    pub async fn delete_unless_pinned(&self, id: SessionId) -> Result<()> {
        self.remove(id, false).await
    }

    async fn remove(&self, id: SessionId, even_if_pinned: bool) -> Result<()> {
        self.store.delete_session(id, even_if_pinned).await?;
        self.has_deleted.store(true, Ordering::Relaxed);
        tracing::info!(session = %id, "session deleted");
        Ok(())
    }
}

fn check_naming(name: &str, labels: &Labels) -> Result<()> {
    check_text("the name", name, MAX_LABEL_VALUE_BYTES)?;
    if labels.len() > MAX_LABELS {
        return Err(
            Code::InvalidRequest.with(format!("there are {} labels, and the limit is {MAX_LABELS}", labels.len()))
        );
    }
    for (name, value) in labels {
        if name.is_empty() {
            return Err(Code::InvalidRequest.with("a label needs a name"));
        }
        check_text("a label's name", name, MAX_LABEL_NAME_BYTES)?;
        check_text(&format!("the label {name:?}"), value, MAX_LABEL_VALUE_BYTES)?;
    }
    Ok(())
}

pub(super) fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<()> {
    if text.len() > max_bytes {
        return Err(Code::InvalidRequest.with(format!("{what} has {} bytes, and the limit is {max_bytes}", text.len())));
    }
    if text.contains('\0') {
        return Err(Code::InvalidRequest.with(format!("{what} holds a NUL character")));
    }
    Ok(())
}
