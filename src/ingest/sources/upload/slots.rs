//! Turns to upload. An upload that would be refused takes none, and no project takes all.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};
use tracedock_model::Project;

use super::session_id_for;
use super::target::{Destination, holds_upload};
use crate::error::{Code, Result};
use crate::ingest::Ingest;
use crate::ingest::sources::stream::LEASE_WAIT;
use crate::session::lifecycle;
use crate::session::naming::check_text;

pub struct UploadSlots {
    all: Arc<Semaphore>,
    by_project: Mutex<HashMap<Project, Arc<Semaphore>>>,
}

pub struct UploadSlot {
    _near_quota: Option<OwnedSemaphorePermit>,
    _of_project: Option<OwnedSemaphorePermit>,
    _of_all: OwnedSemaphorePermit,
}

impl UploadSlots {
    pub fn new(count: u16) -> Self {
        Self { all: Arc::new(Semaphore::new(count.max(1).into())), by_project: Mutex::default() }
    }
}

impl Ingest {
    /// Waits for a turn to upload.
    pub async fn upload_slot(&self, destination: &Destination, key: Option<&String>) -> Result<UploadSlot> {
        self.check_running()?;
        self.space.check_for_files()?;
        check_text("the idempotency key", key.map_or("", String::as_str), 256)?;
        let project = self.admit_upload(destination, key).await?;

        let deadline = Instant::now() + LEASE_WAIT;
        let wait = async |slots: Arc<Semaphore>, cause: String| {
            let slot = timeout_at(deadline, slots.acquire_owned()).await.ok().and_then(Result::ok);
            slot.ok_or_else(|| Code::Overloaded.with(format!("{cause}; try again shortly")))
        };
        let mut near_quota = None;
        if let Some(turn) = self.quotas.upload_turn(&project) {
            let cause = format!("the project {project} is near its quota (quota_bytes), and gets one upload at a time");
            near_quota = match wait(turn.clone(), cause).await {
                Err(_) if turn.is_closed() => None,
                slot => Some(slot?),
            };
        }
        let limit = self.options.max_uploads;
        let mut of_project = None;
        if let Some(share) = self.share_of_one_project(limit.into()) {
            let new = || Arc::new(Semaphore::new(share as usize));
            let slots = self.upload_slots.by_project.lock().entry(project.clone()).or_insert_with(new).clone();
            let cause = format!("{share} uploads of the project {project} are under way, its share of --max-uploads");
            of_project = Some(wait(slots, cause).await?);
        }
        let of_all =
            wait(self.upload_slots.all.clone(), format!("{limit} uploads are under way (--max-uploads)")).await?;
        Ok(UploadSlot { _near_quota: near_quota, _of_project: of_project, _of_all: of_all })
    }

    /// Gives the project that the upload is for. The retry of a stored upload needs no room there.
    async fn admit_upload(&self, destination: &Destination, key: Option<&String>) -> Result<Project> {
        match destination {
            Destination::New(new) => {
                let project = &new.sender.project;
                let id = key.map(|key| session_id_for(&new.sender, key));
                if let Err(full) = self.check_room(project, None) {
                    let Some(id) = id else { return Err(full) };
                    let stored = self.store.session(&project.clone().into(), id).await;
                    if !stored.is_ok_and(|session| holds_upload(&session, key)) {
                        return Err(full);
                    }
                }
                self.check_live_quota(project, id, None).await?;
                Ok(project.clone())
            }
            Destination::Existing(projects, id) => {
                let session = self.store.session(projects, *id).await?;
                if !holds_upload(&session, key) {
                    lifecycle::check_takes_files(&session)?;
                    self.check_room(&session.project, session.part.as_ref())?;
                }
                Ok(session.project)
            }
        }
    }
}
