//! What one SQL statement sees of the store.

use std::collections::HashMap;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;
use jiff::SignedDuration;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_model::{Matcher, Session, SessionId};
use tracedock_sql::{Memory, OpenSession, SessionPage, Source, SpanStats, WantedSessions};

use super::open_session::SessionInUse;
use super::{SessionScope, span_stats};
use crate::error::Result;
use crate::ingest::DiskSpace;
use crate::query::engine::{Held, Reader, View};
use crate::store::SessionFilter;

/// A page of sessions ends at either of these.
const PAGE_SESSIONS: usize = 250;
const PAGE_BYTES: usize = 1 << 20;

pub struct StatementSource {
    pub(super) reader: Reader,
    scope: SessionScope,
    disk: DiskSpace,
    /// Every table leaves out the sessions from this key on, which were created after the statement first listed any.
    end_key: Mutex<Option<i64>>,
    /// The changing sessions that the statement reads more than once, by key.
    pinned: Mutex<HashMap<i64, Arc<View>>>,
    _slot: OwnedSemaphorePermit,
}

impl StatementSource {
    pub fn new(reader: Reader, scope: SessionScope, disk: DiskSpace, slot: OwnedSemaphorePermit) -> Self {
        Self { reader, scope, disk, end_key: Mutex::default(), pinned: Mutex::default(), _slot: slot }
    }

    fn end_key(&self) -> Result<i64> {
        let mut end_key = self.end_key.lock();
        if let Some(key) = *end_key {
            return Ok(key);
        }
        let newest = self.reader.list(&SessionFilter::default(), None, 1, |_| Ok(()))?;
        Ok(*end_key.insert(newest.first().map_or(0, |session| session.key + 1)))
    }

    /// The scope's filter, narrowed by what the statement wants.
    fn filter(&self, wanted: &WantedSessions) -> SessionFilter {
        let mut filter = self.scope.filter.clone();
        filter.selector.matchers.extend(wanted.labels.iter().map(|(name, value)| Matcher::equals(name, value)));
        // The store compares whole milliseconds, and leaves out its upper bound.
        let created_to = wanted.created_until.and_then(|until| until.checked_add(SignedDuration::from_millis(1)).ok());
        filter.created_from = filter.created_from.max(wanted.created_from);
        filter.created_to = filter.created_to.into_iter().chain(created_to).min();
        filter
    }

    fn page(&self, filter: &SessionFilter, before: i64) -> Result<SessionPage> {
        self.reader.deadline.check()?;
        let mut page = SessionPage { sessions: Vec::new(), next: None };
        let mut bytes = 0;
        let add = |session: Session, record_bytes| {
            bytes += record_bytes;
            let is_full = page.sessions.len() + 1 == PAGE_SESSIONS || bytes >= PAGE_BYTES;
            page.next = is_full.then_some(session.key);
            page.sessions.push(session);
            Ok(if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let Reader { runtime, store, projects, .. } = &self.reader;
        runtime.block_on(store.each_session(projects, filter, Some(before), PAGE_SESSIONS, add))?;
        Ok(page)
    }

    fn by_id(&self, filter: SessionFilter, ids: &[SessionId], before: i64) -> Result<SessionPage> {
        let mut sessions = Vec::new();
        let is_in_scope = |id: &&SessionId| self.scope.ids.is_empty() || self.scope.ids.contains(id);
        for id in ids.iter().filter(is_in_scope).unique() {
            let filter = SessionFilter { id_prefix: Some(id.to_string()), ..filter.clone() };
            sessions.extend(self.page(&filter, before)?.sessions);
        }
        Ok(SessionPage { sessions, next: None })
    }

    pub(super) fn is_pinned(&self, session: &Session) -> bool {
        self.pinned.lock().contains_key(&session.key)
    }

    /// `None` if the session has been deleted since it was listed.
    pub(super) fn view(&self, listed: &Session, is_read_again: bool) -> Result<Option<Arc<View>>> {
        if let Some(view) = self.pinned.lock().get(&listed.key) {
            return Ok(Some(view.clone()));
        }
        // An id can be used again after a deletion, by a session that the scope leaves out.
        let view = self.reader.view_listed(listed)?.filter(|view| view.session.key == listed.key);
        let Some(view) = view.map(Arc::new) else { return Ok(None) };
        let mut pinned = self.pinned.lock();
        // Another scan may have pinned it meanwhile.
        if pinned.contains_key(&listed.key) || (is_read_again && is_changing(&view.session)) {
            return Ok(Some(pinned.entry(listed.key).or_insert(view).clone()));
        }
        Ok(Some(view))
    }
}

pub(super) fn is_changing(session: &Session) -> bool {
    session.ending.is_none() || session.stream.tail.batches > 0
}

impl Source for StatementSource {
    fn sessions(&self, wanted: &WantedSessions, before: i64) -> io::Result<SessionPage> {
        let filter = self.filter(wanted);
        let before = before.min(self.end_key()?);
        let named = wanted.ids.as_ref().or(Some(&self.scope.ids).filter(|ids| !ids.is_empty()));
        Ok(match named {
            Some(ids) => self.by_id(filter, ids, before)?,
            None => self.page(&filter, before)?,
        })
    }

    fn open(&self, session: &Session, is_read_again: bool) -> io::Result<Option<Box<dyn OpenSession>>> {
        Ok(self.view(session, is_read_again)?.map(|view| Box::new(SessionInUse::new(view)) as _))
    }

    fn span_stats(
        &self,
        sessions: &[Session],
        needs_inclusive: bool,
        is_read_again: bool,
        visit: &mut dyn FnMut(&Session, SpanStats) -> io::Result<()>,
    ) -> io::Result<()> {
        Ok(span_stats::read(self, sessions, needs_inclusive, is_read_again, visit)?)
    }

    fn check_is_wanted(&self) -> io::Result<()> {
        Ok(self.reader.deadline.check()?)
    }

    fn max_bytes(&self) -> usize {
        self.reader.memory.budget().max_query_bytes()
    }

    fn memory(&self) -> Box<dyn Memory> {
        Box::new(self.reader.memory.hold_nothing())
    }

    fn check_temporary_folder(&self) -> io::Result<()> {
        Ok(self.disk.check_temporary_folder()?)
    }
}

impl Memory for Held {
    fn resize(&mut self, bytes: usize) -> io::Result<()> {
        Ok(Held::resize(self, bytes)?)
    }
}
