//! What a running query opens sessions with.

use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::runtime::Handle;
use tracedock_model::{Session, SessionId};

use super::memory_budget::Account;
use super::stack_cache::StackCache;
use super::view::Deadline;
use crate::error::{Code, Result};
use crate::query::{Audience, View};
use crate::store::{SessionFilter, Store};

/// A session in memory and in an answer takes about this many times the length of its stored record.
pub const RECORD_COPIES: usize = 3;

/// Opens sessions one after another, all under one deadline. Its methods block.
pub struct Reader {
    pub(in crate::query) audience: Audience,
    pub(in crate::query) store: Store,
    pub(in crate::query) runtime: Handle,
    pub(in crate::query) deadline: Deadline,
    pub(in crate::query) stack_cache: Arc<StackCache>,
    pub memory: Arc<Account>,
}

impl Reader {
    pub(in crate::query) fn view(&self, id: SessionId) -> Result<View> {
        self.deadline.check()?;
        Ok(View::open(self, id)?.seen_by(self.audience))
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
        self.runtime.block_on(self.store.each_session(filter, before, limit, add))?;
        Ok(sessions)
    }
}
