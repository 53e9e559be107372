//! One attempt to capture one program, from dialling to the end of its session, however it came about.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{Naming, Tracy};
use crate::error::{Code, Result};
use crate::ingest::NewSession;
use crate::ingest::writer::Opening;
use crate::model::{self, Diagnostic, SessionId};
use crate::tracy::{self, Connection, DialError, Ending, Outcome, Stop, StopReason};

const STOP_POLL: Duration = Duration::from_millis(250);
/// How long a connected program is kept waiting for a database that is away.
const CREATE_TIMEOUT: Duration = Duration::from_secs(30);

struct Entry {
    addresses: Vec<SocketAddr>,
    stop: Stop,
    has_session: bool,
}

/// This server's attempts, by the id that each one's session has or will have.
#[derive(Default)]
pub struct Attempts(Mutex<HashMap<SessionId, Entry>>);

impl Attempts {
    fn lock(&self) -> MutexGuard<'_, HashMap<SessionId, Entry>> {
        self.0.lock().expect("nothing panics while it holds this lock")
    }

    pub fn is_dialling(&self, address: SocketAddr) -> bool {
        self.lock().values().any(|entry| entry.addresses.contains(&address))
    }

    pub fn stop(&self, id: SessionId) {
        self.lock().get(&id).inspect(|entry| entry.stop.request(StopReason::Request));
    }
}

impl Tracy {
    /// Stops the captures whose sessions were stopped through another server, or deleted.
    pub(super) async fn pass_on_stops(self: Arc<Self>) {
        let ingest = &self.ingest;
        while ingest.stopping.run_until_cancelled(tokio::time::sleep(STOP_POLL)).await.is_some() {
            let running: Vec<_> =
                self.attempts.lock().iter().filter(|(_, entry)| entry.has_session).map(|(&id, _)| id).collect();
            if running.is_empty() {
                continue;
            }
            // While the database is away nobody can have stopped anything, and the captures report its absence.
            let Some(Ok(wanted)) =
                ingest.stopping.run_until_cancelled(ingest.store.wanted_sessions(ingest.server)).await
            else {
                continue;
            };
            running.into_iter().filter(|id| !wanted.contains(&id.to_string())).for_each(|id| self.attempts.stop(id));
        }
    }
}

pub struct Attempt {
    tracy: Arc<Tracy>,
    pub id: SessionId,
    addresses: Vec<SocketAddr>,
    stop: Stop,
    /// The server's own `stopping`, or a child of it.
    cancel: CancellationToken,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.tracy.attempts.lock().remove(&self.id);
    }
}

impl Attempt {
    pub fn new(tracy: &Arc<Tracy>, addresses: Vec<SocketAddr>, cancel: &CancellationToken) -> Self {
        let (id, stop) = (SessionId::random(), Stop::default());
        tracy
            .attempts
            .lock()
            .insert(id, Entry { addresses: addresses.clone(), stop: stop.clone(), has_session: false });
        Self { tracy: tracy.clone(), id, addresses, stop, cancel: cancel.clone() }
    }

    /// Runs blocking work to its end, and passes a cancellation on to it as a stop.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&[SocketAddr], &Stop) -> T + Send + 'static,
    ) -> Result<T> {
        let (addresses, stop) = (self.addresses.clone(), self.stop.clone());
        let mut result = self.tracy.ingest.tasks.spawn_blocking(move || work(&addresses, &stop));
        let result = match self.cancel.run_until_cancelled(&mut result).await {
            Some(result) => result,
            None => {
                let is_shutdown = self.tracy.ingest.stopping.is_cancelled();
                self.stop.request(if is_shutdown { StopReason::Shutdown } else { StopReason::Request });
                result.await
            }
        };
        Ok(result?)
    }

    pub async fn create_session(&self, new: NewSession) -> Result<Opening> {
        let new = NewSession { id: Some(self.id), ..new };
        let opening = self.tracy.ingest.create_writer(new, Duration::ZERO).await?;
        self.tracy.attempts.lock().entry(self.id).and_modify(|entry| entry.has_session = true);
        Ok(opening)
    }

    /// Records the program into the session, and ends that.
    pub async fn record(&self, opening: Opening, connection: Connection) -> Result<Outcome> {
        let (id, tracy) = (self.id, self.tracy.clone());
        let (program, protocol) = (&connection.welcome.program, connection.welcome.protocol.number());
        tracing::info!(session = %id, ?program, protocol, "capturing a Tracy client");
        let record = move |_: &[_], stop: &Stop| {
            let mut writer = opening.into_writer()?;
            tracy.ingest.metrics.tracy_captures.inc();
            let outcome =
                connection.capture(&mut writer, &tracy.ingest.limits, tracy.options.tracy_stall_timeout, stop);
            tracy.ingest.metrics.tracy_captures.dec();
            if let Err(error) = writer.end(model::Ending::now(outcome.ending.reason())) {
                tracing::warn!(session = %id, %error, "a Tracy capture could not be stored to its end");
            }
            Ok(outcome)
        };
        self.on_thread(record).await?
    }

    /// Ends the session as empty.
    pub async fn give_up(&self, opening: Opening, diagnostic: Diagnostic) -> Result<()> {
        let end = move || {
            let (mut writer, ending) = (opening.into_writer()?, model::Ending::now(&diagnostic.code));
            writer.report(diagnostic);
            writer.end(ending).map(drop)
        };
        self.tracy.ingest.run_blocking(end).await
    }

    /// Leaves an empty session that says which releases are supported.
    pub async fn report_unknown_protocol(&self, new: NewSession, number: Option<u32>) -> Result<()> {
        let mut diagnostic = DialError::UnknownProtocol.diagnostic();
        diagnostic.message.extend(number.map(|number| format!("; it announced protocol {number}")));
        self.give_up(self.create_session(new).await?, diagnostic).await
    }

    /// Records a program that nobody asked for in particular, into a new session.
    ///
    /// If it must not be captured again while it runs, that is noted under `client`. The note is written beforehand,
    /// so that it is there even if this server is killed.
    pub async fn record_unasked(&self, connection: Connection, naming: &Naming, client: &str) -> Result<()> {
        let store = &self.tracy.ingest.store;
        let (new, deadline) = (naming.session(&connection.welcome.program), Instant::now() + CREATE_TIMEOUT);
        let (on_demand, may_hang) = (connection.welcome.on_demand, connection.welcome.may_hang_on_reconnect());
        let opening = loop {
            let noted = if may_hang { store.leave_alone(client).await } else { Ok(()) };
            match async { noted.map(|()| self.create_session(new.clone()))?.await }.await {
                Err(error) if error.code == Code::Unavailable && Instant::now() < deadline => {
                    self.tracy.ingest.check_running()?;
                    tokio::time::sleep(STOP_POLL).await;
                }
                result => break result?,
            }
        };
        let Outcome { ending, must_not_reconnect } = self.record(opening, connection).await?;

        // Capturing these again at once would undo a stop, or repeat a failure without end. Only an on-demand
        // client would let us.
        let is_unwanted =
            matches!(ending, Ending::Stopped(StopReason::Request) | Ending::Invalid(_) | Ending::Refused(_));
        if on_demand && (must_not_reconnect || is_unwanted) && !self.is_closed().await? {
            store.leave_alone(client).await
        } else {
            store.stop_leaving_alone(client).await
        }
    }

    pub async fn is_closed(&self) -> Result<bool> {
        self.on_thread(|addresses, _| tracy::is_closed(addresses)).await
    }
}
