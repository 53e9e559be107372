//! Captures the programs that announce themselves by UDP, and remembers what became of each.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use rustix::net::{AddressFamily, SocketType, sockopt};
use serde::Serialize;
use tokio::net::UdpSocket;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tracedock_model::{Project, Projects, SessionId};
use tracedock_tracy::{Announcement, DialError, Protocol};

use super::attempt::Attempt;
use super::{Plan, Tracy};
use crate::error::{Code, Result};

const MAX_CLIENTS: usize = 1024;
/// A failed handshake makes a client announce itself again at once, so attempts are spaced.
const RETRY_AFTER: Duration = Duration::from_secs(2);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// An announcement gives the program's age in whole seconds of its own clock, so start times are compared loosely.
const AGE_TOLERANCE_MS: i64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ClientState {
    Capturing,
    Captured,
    /// It is outside `--tracy-allow`.
    NotAllowed,
    /// Its name does not match `--tracy-discover-name`.
    FilteredOut,
    UnknownProtocol,
    /// A target, a request or another server is capturing it.
    Taken,
    /// Its capture was stopped, or a second one could hang it.
    LeftAlone,
    /// It is tried again when it next announces itself.
    Failed,
}

#[derive(Clone, Debug)]
pub struct SeenClient {
    pub address: SocketAddr,
    pub announcement: Announcement,
    pub last_seen: Timestamp,
    pub state: ClientState,
    /// Why it is not being captured.
    pub detail: Option<String>,
    pub session: Option<SessionId>,
    tried_at: Option<Instant>,
}

/// A client's address and process id.
pub type ClientKey = (SocketAddr, Option<u64>);
/// A state, and the reason for it.
type Verdict = (ClientState, Option<String>);

/// The port is shared, so that Tracy's own viewer can go on listing clients.
pub fn bind(address: SocketAddr) -> Result<UdpSocket> {
    let bind = || -> io::Result<_> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let socket = rustix::net::socket(family, SocketType::DGRAM, None)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        rustix::net::bind(&socket, &address)?;
        let socket = std::net::UdpSocket::from(socket);
        socket.set_nonblocking(true)?;
        tracing::info!(address = %socket.local_addr()?, "listening for Tracy announcements");
        UdpSocket::from_std(socket)
    };
    bind().map_err(|error| {
        Code::Internal.with(format!("cannot listen on UDP {address} (--tracy-discover-listen): {error}"))
    })
}

impl Tracy {
    /// The clients whose announcements this server has received, most recent first. They belong to the default
    /// project.
    pub fn seen_clients(&self, projects: &Projects) -> Vec<SeenClient> {
        if !projects.contains(&Project::default()) {
            return Vec::new();
        }
        self.clients.lock().values().cloned().sorted_by_key(|client| std::cmp::Reverse(client.last_seen)).collect()
    }

    pub(super) async fn discover(self: Arc<Self>, socket: UdpSocket) {
        let mut datagram = [0; 128];
        while let Some(received) = self.ingest.stopping.run_until_cancelled(socket.recv_from(&mut datagram)).await {
            // Errors are ignored, since anything may arrive on this port and a client announces itself every 3 s.
            let Ok((length, source)) = received else { continue };
            if let Some(heard) = Announcement::parse(&datagram[..length]).filter(|heard| heard.age_seconds.is_some()) {
                self.on_announcement(SocketAddr::new(source.ip().to_canonical(), heard.port), heard);
            }
        }
    }

    fn on_announcement(self: &Arc<Self>, address: SocketAddr, announcement: Announcement) {
        let key = (address, announcement.pid);
        let mut clients = self.clients.lock();
        if clients.len() >= MAX_CLIENTS && !clients.contains_key(&key) {
            let idle = clients.iter().filter(|(_, client)| client.state != ClientState::Capturing);
            let Some((&oldest, _)) = idle.min_by_key(|(_, client)| client.last_seen) else { return };
            clients.remove(&oldest);
        }
        let client = clients.entry(key).or_insert_with(|| SeenClient {
            address,
            announcement: announcement.clone(),
            last_seen: Timestamp::now(),
            state: ClientState::Failed,
            detail: None,
            session: None,
            tried_at: None,
        });
        let is_same_run = announcement.protocol == client.announcement.protocol;
        client.announcement = announcement.clone();
        client.last_seen = Timestamp::now();
        let is_decided = match client.state {
            ClientState::Capturing => true,
            ClientState::UnknownProtocol => is_same_run,
            ClientState::Captured => false,
            _ => client.tried_at.is_some_and(|tried_at| tried_at.elapsed() < RETRY_AFTER),
        };
        if is_decided {
            return;
        }
        match self.admit(address, &announcement) {
            Err((state, detail)) => (client.state, client.detail) = (state, Some(detail)),
            Ok(slot) => {
                client.state = ClientState::Capturing;
                client.detail = None;
                client.tried_at = Some(Instant::now());
                let attempt = Attempt::new(self, vec![address], &self.ingest.stopping, slot);
                let tracy = self.clone();
                self.ingest.tasks.spawn(async move {
                    let verdict = tracy.capture_announced(&attempt, key, announcement).await;
                    let verdict = verdict.unwrap_or_else(|error| (ClientState::Failed, Some(error.detail)));
                    drop(attempt);
                    tracy.clients.lock().entry(key).and_modify(|client| (client.state, client.detail) = verdict);
                });
            }
        }
    }

    fn admit(&self, address: SocketAddr, heard: &Announcement) -> Result<OwnedSemaphorePermit, (ClientState, String)> {
        self.allowed(&address.to_string(), [address]).map_err(|error| (ClientState::NotAllowed, error.detail))?;
        if !self.options.tracy_discover_name.iter().any(|pattern| pattern.matches(&heard.program)) {
            return Err((ClientState::FilteredOut, "its name does not match --tracy-discover-name".to_owned()));
        }
        if self.attempts.is_dialling(address) {
            return Err((ClientState::Taken, "a target or a capture is dialling this address".to_owned()));
        }
        self.slot().map_err(|error| (ClientState::Failed, error.detail))
    }

    /// Servers on one network hear the same announcements, and a lease picks one of them.
    async fn capture_announced(
        self: &Arc<Self>,
        attempt: &Attempt,
        key: ClientKey,
        heard: Announcement,
    ) -> Result<Verdict> {
        let store = &self.ingest.store;
        let name = format!("tracy-client:{}:{}", key.0, key.1.unwrap_or(0));
        // A container's program has the same address and pid in every run, so its age tells the runs apart.
        let started_ms = Timestamp::now().as_millisecond() - i64::from(heard.age_seconds.unwrap_or(0)) * 1000;
        self.try_sync_notes().await;
        self.forget_run_before(key.0, started_ms - AGE_TOLERANCE_MS);
        if let Some(note) = self.notes.get(&name) {
            if started_ms <= note.since_ms + AGE_TOLERANCE_MS {
                let detail = "this run was captured before, and that capture was stopped or failed";
                return Ok((ClientState::LeftAlone, Some(detail.to_owned())));
            }
            self.notes.remove(&name, &note);
        }
        // While the database is down every server dials, and the program accepts one of them.
        if self.try_database(store.hold_lease(&name, self.ingest.server)).await == Some(false) {
            return Ok((ClientState::Taken, Some("another server is capturing it".to_owned())));
        }
        let verdict = self.dial_once(attempt, key, heard, &name).await;
        // Keeping this lease keeps the other servers from reporting the same client.
        if !matches!(verdict, Ok((ClientState::UnknownProtocol, _))) {
            self.try_database(store.drop_lease(&name)).await;
        }
        verdict
    }

    async fn dial_once(
        self: &Arc<Self>,
        attempt: &Attempt,
        key: ClientKey,
        heard: Announcement,
        name: &str,
    ) -> Result<Verdict> {
        let dialled = match Protocol::from_number(heard.protocol) {
            None => Err(DialError::UnknownProtocol),
            known => attempt.probe(known, HANDSHAKE_TIMEOUT).await?,
        };
        let set_session = |client: &mut SeenClient| client.session = Some(attempt.id);
        match dialled {
            Ok(connected) => {
                let plan = Plan::default();
                let unwanted = match self.admit_found(connected, &plan).await {
                    Ok(connected) => {
                        self.clients.lock().entry(key).and_modify(set_session);
                        attempt.record_in_new_session(connected, &plan, name).await?
                    }
                    Err(unwanted) => Some(*unwanted),
                };
                let Some(unwanted) = unwanted else { return Ok((ClientState::Captured, None)) };
                let verdict = (ClientState::Failed, Some(unwanted.detail.clone()));
                self.clients.lock().entry(key).and_modify(|client| (client.state, client.detail) = verdict.clone());
                self.let_go(attempt, unwanted, &plan).await?;
                Ok(verdict)
            }
            Err(error @ DialError::UnknownProtocol) => {
                let new = Plan::default().session(&heard.program);
                attempt.report_unknown_protocol(new, Some(heard.protocol)).await?;
                self.clients.lock().entry(key).and_modify(set_session);
                Ok((ClientState::UnknownProtocol, Some(error.to_string())))
            }
            Err(error @ DialError::MayHang) => Ok((ClientState::LeftAlone, Some(error.to_string()))),
            Err(error) => Ok((ClientState::Failed, Some(error.to_string()))),
        }
    }
}
