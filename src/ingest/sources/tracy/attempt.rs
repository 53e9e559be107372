//! One attempt to capture one program, from dialling to its release. Requests, targets and discovery all use it.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use tracedock_model::{Diagnostic, Session, SessionId};
use tracedock_tracy::{Connection, DialError, Ending, Outcome, Protocol, Rules, Stop, StopReason};

use super::let_go::Unwanted;
use super::parts::CaptureParts;
use super::reconnect::Connected;
use super::{Plan, Tracy};
use crate::error::{Code, Result};
use crate::ingest::NewSession;
use crate::ingest::writer::Opening;

const STOP_POLL: Duration = Duration::from_millis(250);

struct Entry {
    addresses: Vec<SocketAddr>,
    stop: Stop,
    /// The session that it is writing.
    latest: SessionId,
    /// The latest of its sessions that is in the database.
    stored: Option<SessionId>,
}

/// This server's attempts, by the id that each one's first session has or will have.
#[derive(Default)]
pub struct Attempts(Mutex<HashMap<SessionId, Entry>>);

impl Attempts {
    pub fn is_dialling(&self, address: SocketAddr) -> bool {
        self.0.lock().values().any(|entry| entry.addresses.contains(&address))
    }

    pub(super) fn set_latest(&self, attempt: SessionId, session: SessionId) {
        self.0.lock().entry(attempt).and_modify(|entry| entry.latest = session);
    }

    pub(super) fn stop_attempt(&self, attempt: SessionId) {
        self.0.lock().get(&attempt).inspect(|entry| entry.stop.request(StopReason::Request));
    }

    fn set_stored(&self, attempt: SessionId, session: SessionId) {
        self.0.lock().entry(attempt).and_modify(|entry| entry.stored = Some(session));
    }

    /// Stops the attempt whose latest session this is.
    pub fn stop(&self, session: SessionId) {
        let entries = self.0.lock();
        entries
            .values()
            .find(|entry| entry.stored == Some(session))
            .inspect(|entry| entry.stop.request(StopReason::Request));
    }
}

impl Tracy {
    /// Stops the captures whose sessions were stopped through another server, or deleted.
    pub(super) async fn poll_stop_requests(self: Arc<Self>) {
        let ingest = &self.ingest;
        while ingest.stopping.run_until_cancelled(tokio::time::sleep(STOP_POLL)).await.is_some() {
            let running: Vec<_> = self.attempts.0.lock().values().filter_map(|entry| entry.stored).collect();
            if running.is_empty() {
                continue;
            }
            // Errors are ignored: while the database is down nobody can stop a capture, and the captures report the
            // outage themselves.
            let wanted = ingest.store.unless_link_is_lost(ingest.store.wanted_sessions(&running));
            let Some(Ok(wanted)) = ingest.stopping.run_until_cancelled(wanted).await else { continue };
            running.into_iter().filter(|id| !wanted.contains(&id.to_string())).for_each(|id| self.attempts.stop(id));
        }
    }

    /// Puts a session that an attempt is already writing into the database, however long that is away.
    pub(super) async fn store_session(self: Arc<Self>, attempt: SessionId, unstored: Session) -> Result<Session> {
        // Its program is being captured already, so it is too late to refuse it for a quota.
        let (session, _) = self.ingest.retry(Duration::MAX, || self.ingest.insert(unstored.clone(), None)).await?;
        self.attempts.set_stored(attempt, session.id);
        Ok(session)
    }
}

pub struct Attempt {
    tracy: Arc<Tracy>,
    pub id: SessionId,
    addresses: Vec<SocketAddr>,
    stop: Stop,
    /// The server's own `stopping`, or a child of it.
    pub cancel: CancellationToken,
    /// A capture keeps its slot until it is stored, which bounds how many can wait for the database.
    slot: Arc<OwnedSemaphorePermit>,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.tracy.attempts.0.lock().remove(&self.id);
    }
}

impl Attempt {
    pub fn new(
        tracy: &Arc<Tracy>,
        addresses: Vec<SocketAddr>,
        cancel: &CancellationToken,
        slot: OwnedSemaphorePermit,
    ) -> Self {
        let id = SessionId::random();
        let stop = Stop::default();
        let entry = Entry { addresses: addresses.clone(), stop: stop.clone(), latest: id, stored: None };
        tracy.attempts.0.lock().insert(id, entry);
        Self { tracy: tracy.clone(), id, addresses, stop, cancel: cancel.clone(), slot: Arc::new(slot) }
    }

    /// Runs blocking work to its end.
    pub async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Tracy, &[SocketAddr], &Stop) -> T + Send + 'static,
    ) -> Result<T> {
        let tracy = self.tracy.clone();
        let addresses = self.addresses.clone();
        let stop = self.stop.clone();
        Ok(self.wait_for(self.tracy.ingest.tasks.spawn_blocking(move || work(&tracy, &addresses, &stop))).await?)
    }

    /// Waits for a thread's work. A cancellation is passed on to the thread as a request to stop.
    async fn wait_for<T>(&self, mut work: impl Future<Output = T> + Unpin) -> T {
        if let Some(result) = self.cancel.run_until_cancelled(&mut work).await {
            return result;
        }
        let is_shutdown = self.tracy.ingest.stopping.is_cancelled();
        self.stop.request(if is_shutdown { StopReason::Shutdown } else { StopReason::Request });
        work.await
    }

    /// Tries once to connect, unless that could hang the program.
    pub async fn probe(&self, likely: Option<Protocol>, wait: Duration) -> Result<Result<Connected, DialError>> {
        self.on_thread(move |tracy, addresses, stop| {
            if tracy.has_noted_run(addresses) {
                return Err(DialError::MayHang);
            }
            tracy.probe(addresses, likely, wait, false, stop)
        })
        .await
    }

    pub async fn create_session(&self, new: NewSession) -> Result<Opening> {
        let new = NewSession { id: Some(self.id), ..new };
        let opening = self.tracy.ingest.create_writer(new, Duration::ZERO).await?;
        self.tracy.attempts.set_stored(self.id, self.id);
        Ok(opening)
    }

    /// The session that it is writing.
    pub fn latest_session(&self) -> SessionId {
        self.tracy.attempts.0.lock().get(&self.id).map_or(self.id, |entry| entry.latest)
    }

    /// Records the program until it is released. Its last session is stored and ended afterwards, whenever the database
    /// allows. `first_change` is made to the first one's record ahead of the first commit.
    ///
    /// If the capture was refused and a second connection could hang the program, this gives the first, still open.
    pub async fn record(
        &self,
        opening: Opening,
        Connected { connection, run }: Connected,
        plan: &Plan,
        first_change: Option<BoxFuture<'static, Result<Session>>>,
    ) -> Result<(Ending, Option<Connection>)> {
        let id = self.id;
        let welcome = &connection.welcome;
        tracing::info!(session = %id, program = ?welcome.program, protocol = welcome.protocol.number(), "capturing a Tracy client");
        let template =
            plan.session(if welcome.program.is_empty() { &opening.session().name } else { &welcome.program });
        let options = plan.recording.clone();
        let tracy = self.tracy.clone();
        let stop = self.stop.clone();
        let slot = self.slot.clone();
        let (release, released) = oneshot::channel();
        self.tracy.ingest.tasks.spawn_blocking(move || {
            let _slot = slot;
            let mut writer = match opening.into_writer() {
                Ok(writer) => writer,
                Err(error) => return drop(release.send(Err(error))),
            };
            writer.go_live(tracy.backlog_space.clone(), first_change);
            let stall_timeout = tracy.options.tracy_stall_timeout;
            let rules = Rules { limits: &tracy.ingest.limits, stall_timeout, rotation: options.rotation() };
            let mut parts = CaptureParts::new(tracy.clone(), writer, template, options);
            tracy.ingest.metrics.tracy_captures.inc();
            let copy = run.as_ref().and_then(|_| connection.try_clone().ok());
            let Outcome { ending, must_not_reconnect } = connection.capture(&mut parts, rules, &stop);
            let still_open = copy.filter(|_| must_not_reconnect && matches!(ending, Ending::Refused(_)));
            tracy.ingest.metrics.tracy_captures.dec();
            let session_ending = tracedock_model::Ending::now(ending.reason());
            if let Some(run) = run {
                Handle::current().block_on(tracy.clear_note_when_safe(run, must_not_reconnect));
            }
            // The capture is stored whether or not the attempt still waits.
            drop(release.send(Ok((ending, still_open))));
            parts.end(session_ending);
        });
        self.wait_for(released).await.map_err(|_| Code::Internal.with("the thread of a Tracy capture failed"))?
    }

    /// Ends the session with no events, and with `diagnostic` as the reason.
    pub async fn end_empty(&self, opening: Opening, diagnostic: Diagnostic) -> Result<()> {
        let space = self.tracy.backlog_space.clone();
        let end = move || {
            let ending = tracedock_model::Ending::now(diagnostic.code.as_str());
            let mut writer = opening.into_writer()?;
            writer.go_live(space, None);
            writer.report(diagnostic);
            writer.end(ending).map(drop)
        };
        self.tracy.ingest.run_blocking(end).await
    }

    /// Leaves an empty session that says which releases are supported.
    pub async fn report_unknown_protocol(&self, new: NewSession, number: Option<u32>) -> Result<()> {
        let mut diagnostic = DialError::UnknownProtocol.diagnostic();
        diagnostic.message.extend(number.map(|number| format!("; it announced protocol {number}")));
        self.end_empty(self.create_session(new).await?, diagnostic).await
    }

    /// Records a program that a target or discovery found. Its session is created in the background, so that the
    /// program does not wait for the database.
    ///
    /// If the program should not be captured again while it runs, that is noted under `client`. Gives the
    /// program if the room ran out and it has yet to be let go.
    pub async fn record_in_new_session(
        &self,
        connected: Connected,
        plan: &Plan,
        client: &str,
    ) -> Result<Option<Unwanted>> {
        let welcome = &connected.connection.welcome;
        let on_demand = welcome.on_demand;
        let opening = self.tracy.ingest.open_unstored(plan.first_session(self.id, &welcome.program)).await?;
        let create = self.tracy.clone().store_session(self.id, opening.session().clone());
        let (ending, still_open) = self.record(opening, connected, plan, Some(create.boxed())).await?;
        if let (Ending::Refused(_), Err(cause)) = (&ending, self.tracy.check_room(plan)) {
            // Any other on-demand program is let go when it is next dialled.
            return Ok(still_open.map(|connection| Unwanted::new(Connected { connection, run: None }, &cause)));
        }
        drop(still_open);

        // Capturing such a program again at once would undo a stop, or repeat a failure without end. Only an on-demand
        // client accepts a second connection.
        let is_unwanted =
            matches!(ending, Ending::Stopped(StopReason::Request) | Ending::Invalid(_) | Ending::Refused(_));
        if on_demand && is_unwanted && !self.is_closed().await? {
            self.tracy.notes.add(client, None);
            self.tracy.try_sync_notes().await;
        }
        Ok(None)
    }

    pub async fn is_closed(&self) -> Result<bool> {
        self.on_thread(|_, addresses, _| tracedock_tracy::is_closed(addresses)).await
    }
}
