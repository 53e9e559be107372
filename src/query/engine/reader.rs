//! What a running query opens sessions with.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tracedock_model::{Projects, Session, SessionId};

use super::memory_budget::Account;
use super::stack_cache::StackCache;
use super::{Audience, View};
use crate::error::{Code, Error, Result};
use crate::store::{SessionFilter, Store};

/// A session in memory and in an answer takes about this many times the length of its stored record.
pub const RECORD_COPIES: usize = 3;

#[derive(Clone, Default)]
pub struct Deadline {
    pub at: Option<Instant>,
    pub abandoned: CancellationToken,
}

impl Deadline {
    pub fn check(&self) -> Result<()> {
        if self.abandoned.is_cancelled() || self.at.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(timed_out());
        }
        Ok(())
    }

    /// Resolves when the time is up.
    pub async fn passed(&self) -> Error {
        match self.at {
            Some(at) => tokio::time::sleep_until(at.into()).await,
            None => std::future::pending().await,
        }
        timed_out()
    }
}

fn timed_out() -> Error {
    Code::Timeout.with("the query ran past --query-timeout; narrow it by time or track")
}

/// Opens sessions one after another, all under one deadline. Its methods block.
#[derive(Clone)]
pub struct Reader {
    pub(in crate::query) audience: Audience,
    pub(in crate::query) projects: Projects,
    pub(in crate::query) store: Store,
    pub(in crate::query) runtime: Handle,
    pub(in crate::query) deadline: Deadline,
    pub(in crate::query) stack_cache: Arc<StackCache>,
    pub memory: Arc<Account>,
}

impl Reader {
    pub(in crate::query) fn session(&self, id: SessionId) -> Result<Session> {
        self.runtime.block_on(self.store.session(&self.projects, id))
    }

    /// A reader that finds sessions only in the projects of these.
    pub(in crate::query) fn beside(&self, sessions: &[Session]) -> Self {
        Self { projects: sessions.iter().map(|session| session.project.clone()).collect(), ..self.clone() }
    }

    pub(in crate::query) fn view(&self, id: SessionId) -> Result<View> {
        self.deadline.check()?;
        View::open(self, id).map(View::without_private_parts)
    }

    /// Opens a session from an earlier list. `None` if it has been deleted since.
    pub(in crate::query) fn view_listed(&self, session: &Session) -> Result<Option<View>> {
        match self.view(session.id) {
            Err(error) if error.code == Code::NotFound => Ok(None),
            view => view.map(Some),
        }
    }

    /// Lists up to `limit` sessions with keys below `before`, newest first. `take` is told the memory that each needs.
    pub(in crate::query) fn list(
        &self,
        filter: &SessionFilter,
        before: Option<i64>,
        limit: usize,
        mut take: impl FnMut(usize) -> Result<()>,
    ) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        let add = |session, record_bytes| {
            take(RECORD_COPIES * record_bytes)?;
            sessions.push(session);
            Ok(ControlFlow::Continue(()))
        };
        self.runtime.block_on(self.store.each_session(&self.projects, filter, before, limit, add))?;
        Ok(sessions)
    }
}
