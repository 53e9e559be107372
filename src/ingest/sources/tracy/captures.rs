//! Captures that are started and stopped on request.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use tokio::time::Instant;
use tracedock_model::{Projects, Session, SessionId};
use tracedock_tracy::{DialError, dial};

use super::attempt::Attempt;
use super::{FORMAT, Plan, Tracy, addresses};
use crate::error::{Code, Result};
use crate::ingest::Ingest;

const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_POLL: Duration = Duration::from_millis(25);

impl Tracy {
    /// Returns the live session at once, and dials for up to `wait`. Only with `is_forced` does it risk hanging the
    /// program.
    pub async fn capture(
        self: &Arc<Self>,
        address: &str,
        plan: Plan,
        wait: Duration,
        is_forced: bool,
    ) -> Result<Session> {
        self.ingest.check_running()?;
        let address = addresses::normalize(address)?;
        plan.check(&address)?;
        // Most programs accept one connection, which is kept for the request that follows once there is room.
        self.check_room(&plan)?;
        let addresses = self.resolve(&address).await?;
        self.refuse_foreign_target(&plan.sender.project, &addresses).await?;
        let attempt = Attempt::new(self, addresses, &self.ingest.stopping, self.slot()?);
        if !is_forced {
            self.notes.sync(&self.ingest.store).await?;
            if attempt.on_thread(|tracy, addresses, _| tracy.has_noted_run(addresses)).await? {
                return Err(Code::Conflict.with(format!("{address}: {}", DialError::MayHang)));
            }
        }
        let opening = attempt.create_session(plan.first_session(attempt.id, &address)).await?;
        let session = opening.session().clone();
        let id = session.id;
        let ingest = self.ingest.clone();
        let dial_and_record = async move {
            let dialled = attempt.on_thread(move |tracy, addresses, stop| {
                dial(wait, |time_left| tracy.probe(addresses, None, time_left, is_forced, stop))
            });
            let connected = match dialled.await? {
                Ok(connected) => connected,
                Err(error) => return attempt.end_empty(opening, error.diagnostic()).await,
            };
            let program = connected.connection.welcome.program.clone();
            let rename = (plan.name.is_none() && !program.is_empty())
                .then(|| name_after(ingest, opening.session().clone(), program).boxed());
            attempt.record(opening, connected, &plan, rename).await.map(drop)
        };
        let warn = move |error| tracing::warn!(session = %id, %error, "a Tracy capture failed");
        self.ingest.tasks.spawn(dial_and_record.unwrap_or_else(warn));
        Ok(session)
    }

    /// Releases the program and gives its last session. Stopping a capture that has ended changes nothing.
    ///
    /// A recording is stopped by the id of any part, and by that of the first even if it has been deleted.
    pub async fn stop_capture(&self, projects: &Projects, id: SessionId) -> Result<Session> {
        let deadline = Instant::now() + STOP_TIMEOUT;
        let mut known = id;
        let mut asked = None;
        loop {
            let session = self.latest_session(projects, known).await?;
            if session.is_stream || session.format != FORMAT {
                return Err(Code::Conflict.with(format!("session {id} is not a Tracy capture of this server's")));
            }
            if session.ending.is_some() {
                return Ok(session);
            }
            // The capture may have gone on to another part just before it heard of the stop.
            if asked.replace(session.id) != Some(session.id) {
                self.attempts.stop(session.id);
                self.ingest.store.request_stop(session.key).await?;
            }
            if Instant::now() >= deadline {
                return Err(Code::Timeout.with(format!("capture {id} was told to stop and has not ended yet")));
            }
            known = session.part.map_or(known, |part| part.recording_id);
            tokio::time::sleep(STOP_POLL).await;
        }
    }

    /// The session with this id, or the latest part of the recording that it belongs or belonged to.
    async fn latest_session(&self, projects: &Projects, id: SessionId) -> Result<Session> {
        let store = &self.ingest.store;
        let mut found = store.session(projects, id).await;
        loop {
            let recording_id = match &found {
                Ok(Session { part: Some(part), is_stream: false, .. }) => part.recording_id,
                Err(error) if error.code == Code::NotFound => id,
                _ => return found,
            };
            let Some(latest) = store.latest_captured_part(projects, recording_id).await? else { return found };
            if found.as_ref().is_ok_and(|found| found.id == latest) {
                return found;
            }
            found = store.session(projects, latest).await;
        }
    }
}

/// Gives the session its program's name, unless someone has renamed it since it was created.
async fn name_after(ingest: Arc<Ingest>, created: Session, program: String) -> Result<Session> {
    let rename = move |session: &mut Session| {
        let is_placeholder = session.name == created.name;
        if is_placeholder {
            session.name.clone_from(&program);
        }
        Ok(is_placeholder)
    };
    let projects = Projects::from(created.project);
    ingest.retry(Duration::MAX, || ingest.edit(&projects, created.id, rename.clone())).await
}
