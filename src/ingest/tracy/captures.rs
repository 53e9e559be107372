//! Captures that are started and stopped on request.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::attempt::Attempt;
use super::{FORMAT, Naming, Tracy, addresses};
use crate::error::{Code, Result};
use crate::ingest::writer::Opening;
use crate::model::{Session, SessionId};
use crate::tracy::dial;

const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const STOP_POLL: Duration = Duration::from_millis(25);

impl Tracy {
    /// Gives the live session at once, and dials for up to `wait`.
    pub async fn capture(self: &Arc<Self>, address: &str, naming: Naming, wait: Duration) -> Result<Session> {
        self.ingest.check_running()?;
        let address = addresses::normalize(address)?;
        let attempt = Attempt::new(self, self.resolve(&address).await?, &self.ingest.stopping);
        let slot = self.slot()?;
        let opening = attempt.create_session(naming.session(&address)).await?;
        let (session, tracy) = (opening.session().clone(), self.clone());
        self.ingest.tasks.spawn(async move {
            if let Err(error) = tracy.dial_and_record(&attempt, opening, naming.name.is_none(), wait).await {
                tracing::warn!(session = %attempt.id, %error, "a Tracy capture failed");
            }
            drop(slot);
        });
        Ok(session)
    }

    async fn dial_and_record(
        &self,
        attempt: &Attempt,
        opening: Opening,
        is_unnamed: bool,
        wait: Duration,
    ) -> Result<()> {
        let connection = match attempt.on_thread(move |addresses, stop| dial(addresses, None, wait, stop)).await? {
            Ok(connection) => connection,
            Err(error) => return attempt.give_up(opening, error.diagnostic()).await,
        };
        let (placeholder, program) = (opening.session().name.clone(), connection.welcome.program.clone());
        if is_unnamed && !program.is_empty() {
            let rename = move |session: &mut Session| {
                let is_placeholder = session.name == placeholder;
                if is_placeholder {
                    session.name.clone_from(&program);
                }
                Ok(is_placeholder)
            };
            // The capture matters more than its name, and reports a failing database itself.
            drop(self.ingest.edit(attempt.id, rename).await);
        }
        attempt.record(opening, connection).await.map(drop)
    }

    /// Releases the program and gives the ended session. Stopping a capture that has ended changes nothing.
    pub async fn stop_capture(&self, id: SessionId) -> Result<Session> {
        let mut session = self.ingest.store.session(id).await?;
        if session.is_stream || session.format != FORMAT {
            return Err(Code::Conflict.with(format!("session {id} is not a Tracy capture of this server's")));
        }
        if session.ending.is_none() {
            self.attempts.stop(id);
            self.ingest.store.request_stop(session.key).await?;
        }
        let deadline = Instant::now() + STOP_TIMEOUT;
        while session.ending.is_none() {
            if Instant::now() >= deadline {
                return Err(Code::Timeout.with(format!("capture {id} was told to stop and has not ended yet")));
            }
            tokio::time::sleep(STOP_POLL).await;
            session = self.ingest.store.session(id).await?;
        }
        Ok(session)
    }
}
