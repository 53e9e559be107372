//! Keeping a recording on request, and deleting one of its parts.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use tracedock_model::{Projects, Session, SessionId};

use super::Ingest;
use crate::error::{Code, Result};
use crate::session::keeping::keep_on_request;
use crate::store::{Deleter, ListedPart, PartCursor, Readers};

/// As many as one group commit takes.
const PARTS_AT_ONCE: usize = 256;
const MAX_LISTED_PARTS: usize = 1000;

/// The parts that a request has kept.
#[derive(Default)]
pub struct KeptParts {
    pub count: u64,
    /// The newest of them, in order and without their metadata.
    pub newest: VecDeque<Session>,
}

impl KeptParts {
    fn add(&mut self, mut part: Session) {
        part.metadata.clear();
        self.count += 1;
        self.newest.push_back(part);
        if self.newest.len() > MAX_LISTED_PARTS {
            self.newest.pop_front();
        }
    }
}

impl Ingest {
    /// Pins all that a recording holds. `id` is that of the recording, of one of its parts, or of a Tracy capture that
    /// has not been cut.
    ///
    /// A deletion checks in its own transaction that its part is not pinned, so every part in the answer stays.
    pub async fn keep_recording(&self, projects: &Projects, id: SessionId) -> Result<KeptParts> {
        let mut kept = KeptParts::default();
        // A recording outlives its first part, whose id it has, so its parts are looked for in any case.
        self.pin_recording(projects, id, &mut kept).await?;
        match self.store.session(projects, id).await {
            Ok(Session { part: Some(part), .. }) if kept.count == 0 => {
                self.pin_recording(projects, part.recording_id, &mut kept).await?;
            }
            Ok(Session { part: None, format, .. }) if format == "tracy" => {
                self.pin_parts(projects, &[id], &mut kept).await?
            }
            Err(error) if error.code != Code::NotFound => return Err(error),
            _ => {}
        }
        if kept.count == 0 {
            let detail = format!("there is no recording {id}; its parts would have that as their label recording_id");
            return Err(Code::NotFound.with(detail));
        }
        tracing::info!(%id, parts = kept.count, "recording kept");
        Ok(kept)
    }

    /// The oldest parts come first, since they are the next to be deleted.
    async fn pin_recording(&self, projects: &Projects, recording: SessionId, kept: &mut KeptParts) -> Result<()> {
        let mut cursor = PartCursor::start(recording);
        loop {
            let ids = self.store.next_parts(recording, &mut cursor, PARTS_AT_ONCE).await?;
            self.pin_parts(projects, &ids, kept).await?;
            if ids.len() < PARTS_AT_ONCE {
                return Ok(());
            }
        }
    }

    async fn pin_parts(&self, projects: &Projects, ids: &[SessionId], kept: &mut KeptParts) -> Result<()> {
        for result in join_all(ids.iter().map(|id| self.edit(projects, *id, |part| Ok(keep_on_request(part))))).await {
            match result {
                // The part was deleted since it was listed.
                Err(error) if error.code == Code::NotFound => {}
                part => kept.add(part?),
            }
        }
        Ok(())
    }

    /// Says whether the part was still as it was listed, and so is deleted. `cause` goes into the metric.
    pub async fn delete_part(
        &self,
        part: &ListedPart,
        cause: &str,
        readers: Readers,
        deleter: Deleter<'_>,
    ) -> Result<bool> {
        let Some((project, bytes)) = self.store.delete_part(part, readers, deleter).await? else { return Ok(false) };
        self.quotas.count_deletion(&project, bytes);
        self.deleted_part_bytes.fetch_max(bytes, Ordering::Relaxed);
        self.metrics.parts_deleted.get_or_create(&[("cause", cause.to_owned())]).inc();
        Ok(true)
    }
}
