//! The only way to ask about sessions. It holds the projects of whoever asks, and finds nothing outside them.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Instant;

use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracedock_client::api::Page;
use tracedock_model::{Projects, Session, SessionId};

use super::memory_budget::Holder;
use super::page::cursor;
use super::reader::Deadline;
use super::{Account, Audience, Engine, Paging, RECORD_COPIES, Reader, View};
use crate::error::Result;
use crate::store::{Reading, SessionFilter};

#[derive(Clone)]
pub struct Queries {
    engine: Arc<Engine>,
    projects: Projects,
}

impl Engine {
    pub fn within(self: &Arc<Self>, projects: Projects) -> Queries {
        Queries { engine: self.clone(), projects }
    }
}

impl Queries {
    pub async fn session(&self, id: SessionId) -> Result<Session> {
        self.engine.store.session(&self.projects, id).await
    }

    /// The key after which sessions that are created from now on will come.
    pub async fn newest_key(&self) -> Result<i64> {
        self.engine.store.newest_key().await
    }

    /// Up to `limit` keys above `after`, each with its session if that may be seen.
    pub async fn sessions_after(&self, after: i64, limit: usize) -> Result<Vec<(i64, Option<Session>)>> {
        self.engine.store.sessions_after(&self.projects, after, limit).await
    }

    /// Keeps the replaced blocks of the session with this key, or of all, until the result is dropped.
    pub fn keep_replaced_blocks(&self, key: Option<i64>) -> Reading {
        self.engine.store.keep_replaced_blocks(key)
    }

    /// Lists sessions newest first, without their metadata.
    pub async fn sessions(&self, filter: &SessionFilter, paging: &Paging) -> Result<Page<Session>> {
        let limit = paging.limit()?;
        let before = paging.after()?.map(|[key]| key);
        let attempt = |memory: Arc<Account>| async move {
            let mut page = Page::<Session>::empty();
            let mut bytes = 0;
            let add = |session, record_bytes| {
                bytes += record_bytes;
                let is_full = page.items.len() == limit || bytes > memory.max_reply_bytes();
                if let Some(last) = page.items.last().filter(|_| is_full) {
                    page.next_cursor = Some(cursor([last.key]));
                    return Ok(ControlFlow::Break(()));
                }
                memory.keep(RECORD_COPIES * record_bytes)?;
                page.items.push(session);
                Ok(ControlFlow::Continue(()))
            };
            self.engine.store.each_session(&self.projects, filter, before, limit + 1, add).await?;
            Ok(page)
        };
        self.engine.within_budget(Holder::Query, attempt).await
    }

    /// Runs `query` on the session as it is now. It stops at its next block if the caller goes away or time runs out.
    ///
    /// A query that finds the shared memory spent is stopped, and a clone of it runs when its turn has come.
    pub async fn run<T: Send + 'static>(
        &self,
        audience: Audience,
        id: SessionId,
        query: impl FnOnce(&View) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.across_for(audience, move |reader| query(&reader.view(id)?)).await
    }

    /// Like [`Self::run`], for a query that opens its own sessions. It sees their private parts, so a route that a
    /// share link can open must use [`Self::across_for`].
    pub async fn across<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Reader) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.across_for(Audience::Private, query).await
    }

    /// Like [`Self::across`], but the query sees only what `audience` may.
    pub async fn across_for<T: Send + 'static>(
        &self,
        audience: Audience,
        query: impl FnOnce(&Reader) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let abandoned = CancellationToken::new();
        let _on_drop = abandoned.clone().drop_guard();
        let attempt = move |memory| {
            let query = query.clone();
            let deadline =
                Deadline { at: Instant::now().checked_add(self.engine.timeout), abandoned: abandoned.clone() };
            async move {
                let slot = self.engine.slot(&self.engine.scans).await?;
                let reader = self.reader(audience, deadline, memory);
                let work = move || {
                    let _slot = slot;
                    query(&reader)
                };
                tokio::task::spawn_blocking(work).await?
            }
        };
        self.engine.within_budget(Holder::Query, attempt).await
    }

    /// Starts a download on a blocking thread. It has no deadline, since it ends only when its client has read it all.
    ///
    /// `open` starts again if it finds the shared memory spent. `download` cannot, and waits in place.
    pub async fn start_download<T: Send + 'static>(
        &self,
        audience: Audience,
        open: impl FnOnce(&Reader) -> Result<T> + Clone + Send + 'static,
        download: impl FnOnce(T) -> Result<()> + Send + 'static,
    ) -> Result<JoinHandle<Result<()>>> {
        let attempt = move |memory| {
            let open = open.clone();
            async move {
                let slot = self.engine.slot(&self.engine.downloads).await?;
                let reader = self.reader(audience, Deadline::default(), memory);
                tokio::task::spawn_blocking(move || Ok((open(&reader)?, reader.memory, slot))).await?
            }
        };
        let (opened, memory, slot) = self.engine.within_budget(Holder::Client, attempt).await?;
        memory.wait_when_short(self.engine.timeout);
        Ok(tokio::task::spawn_blocking(move || {
            let _slot = slot;
            download(opened)
        }))
    }

    /// Starts an SQL statement, again if it finds the shared memory spent. Each attempt must stop at its reader's
    /// deadline, and keep its slot until all its threads have ended.
    pub(in crate::query) async fn start_statement<T, F: Future<Output = Result<T>>>(
        &self,
        attempt: impl Fn(Reader, OwnedSemaphorePermit) -> F,
    ) -> Result<T> {
        let attempt = &attempt;
        let attempt = |memory| async move {
            let slot = self.engine.slot(&self.engine.statements).await?;
            let deadline = Deadline { at: Instant::now().checked_add(self.engine.timeout), ..Deadline::default() };
            attempt(self.reader(Audience::Private, deadline, memory), slot).await
        };
        self.engine.within_budget(Holder::Client, attempt).await
    }

    fn reader(&self, audience: Audience, deadline: Deadline, memory: Arc<Account>) -> Reader {
        Reader {
            audience,
            projects: self.projects.clone(),
            store: self.engine.store.clone(),
            runtime: Handle::current(),
            deadline,
            stack_cache: self.engine.stack_cache.clone(),
            memory,
        }
    }
}
