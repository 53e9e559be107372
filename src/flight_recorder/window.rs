//! Deletes the parts that have left their window, at once or when they are no longer read.

use std::sync::atomic::Ordering;

use tracedock_model::{Projects, Session};

use super::FlightRecorder;
use crate::error::Result;
use crate::session::keeping::judging::{number, window_start_ms};
use crate::session::keeping::standing::Standing;
use crate::store::{Deleter, Grouping, ListedPart, Readers};

const PARTS_PER_PAGE: usize = 64;

impl FlightRecorder {
    pub(super) async fn delete_outside_window(&self, chain: &str, newest: &Session) -> Result<()> {
        let Some(start_ms) = window_start_ms(newest) else { return Ok(()) };
        let newest = i64::from(number(newest));
        let mut reached = None;
        loop {
            let recording = (Grouping::Recording, chain);
            let mut parts = self.store.oldest_parts(recording, Standing::Ordinary, None, PARTS_PER_PAGE).await?;
            parts.retain(|part| part.end_ms <= start_ms && part.number < newest);
            for part in &parts {
                if !self.delete_unless_read(part).await? {
                    self.put_off(part).await?;
                }
            }
            let last = parts.last().map(|part| part.id);
            if parts.len() < PARTS_PER_PAGE || last == reached {
                return Ok(());
            }
            reached = last;
        }
    }

    /// Deletes the parts that were put off and that nobody reads any more, on whichever server that was.
    pub(super) async fn delete_overdue(&self) -> Result<()> {
        let store = &self.store;
        for part in store.unread_overdue_parts(PARTS_PER_PAGE).await? {
            self.delete_unless_read(&part).await?;
        }
        self.has_overdue.store(store.has_overdue_part().await?, Ordering::Relaxed);
        Ok(())
    }

    async fn delete_unless_read(&self, part: &ListedPart) -> Result<bool> {
        let is_deleted = self.ingest.delete_part(part, "keep_seconds", Readers::Spare, Deleter::Unlisted).await?;
        if is_deleted {
            tracing::debug!(session = %part.id, part = part.number, "part left its window");
        }
        Ok(is_deleted)
    }

    /// The note is in the part's record, since its recording may end and never be judged again.
    async fn put_off(&self, part: &ListedPart) -> Result<()> {
        self.has_overdue.store(true, Ordering::Relaxed);
        let note = |session: &mut Session| {
            let is_ordinary = Standing::of(session) == Standing::Ordinary;
            session.keeping.has_left_window |= is_ordinary;
            Ok(is_ordinary)
        };
        self.ingest.edit_if_present(&Projects::all(), part.id, note).await
    }
}
