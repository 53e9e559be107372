//! Finds the Tracy clients below a process, connects to each, and knows which ones it missed.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::thread::{JoinHandle, sleep, spawn};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tracedock_model::{Diagnostic, DiagnosticCode, Diagnostics};
use tracedock_tracy::{Connection, DialError, Stop, StopReason, probe, release_unknown};

use super::client::{Candidate, THREAD_NAME, TracyClient};
use super::short_lived::ShortLived;
use crate::cli::print;
use crate::cli::send::run::system::processes::Thread;
use crate::cli::send::run::system::{self, Network, ProcessTree, processes};

const FIXED_PORT_PAUSE: Duration = Duration::from_millis(10);
/// The pause after something answered on the fixed port that could not be captured.
const FIXED_PORT_ERROR_PAUSE: Duration = Duration::from_millis(500);

/// Handles the connection of a client that has answered. Each call runs on a thread of its own.
type Serve = dyn Fn(Connection, &Stop) + Send + Sync;

pub struct Search {
    /// The process whose descendants are searched.
    pub root: u32,
    /// A loopback port that is dialled too, whoever listens there.
    pub fixed_port: Option<u16>,
    /// What [`existing_sockets`] returned before the command started.
    pub old_sockets: HashSet<u32>,
    /// The shortest time between two polls.
    pub pause: Duration,
}

/// The inodes of the sockets that listen now. They are never dialled, even if the command inherits them.
pub fn existing_sockets() -> HashSet<u32> {
    system::listeners(Network::Ours).unwrap_or_default().iter().map(|listener| listener.inode).collect()
}

pub struct Finder {
    fixed_port: Option<u16>,
    serve: Box<Serve>,
    /// Ends the search, and the connections that belong to no known client.
    stop: Stop,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tree: ProcessTree,
    /// Oldest first, so that a socket goes to the client that made it and not to one that inherited it.
    clients: BTreeMap<Thread, TracyClient>,
    short_lived: ShortLived,
    /// The inodes of the sockets not to dial: those from before the run, in use, or already found to be useless.
    ignored_sockets: HashSet<u32>,
    /// The threads that dial or serve.
    threads: Vec<JoinHandle<()>>,
    /// How many connections are being served.
    connections: usize,
    findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    /// Each program that was missed is a loss.
    pub diagnostics: Diagnostics,
    /// A program was killed because it could be neither captured nor released.
    pub has_killed: bool,
}

impl Finder {
    pub fn start(search: Search, serve: impl Fn(Connection, &Stop) + Send + Sync + 'static) -> Arc<Self> {
        let Search { root, fixed_port, old_sockets, pause } = search;
        let state = State { tree: ProcessTree::new(root), ignored_sockets: old_sockets, ..State::default() };
        let finder = Arc::new(Self { fixed_port, serve: Box::new(serve), stop: Stop::default(), state: state.into() });
        if let Some(port) = fixed_port {
            finder.spawn(&mut finder.state.lock(), move |finder| finder.dial_fixed_port(port));
        }
        let watcher = finder.clone();
        spawn(move || {
            while let Some(pause) = watcher.poll(pause) {
                sleep(pause);
            }
        });
        finder
    }

    pub fn is_serving(&self) -> bool {
        self.state.lock().connections > 0
    }

    /// Stops the clients that still run, and waits for what the others had sent.
    pub fn finish(&self) -> Findings {
        let mut state = self.state.lock();
        state.tree.walk_next();
        self.update_clients(&mut state);
        self.stop.request(StopReason::Request);
        for client in state.clients.values().filter(|client| !client.stop.is_program_gone()) {
            client.stop.request(StopReason::Request);
        }
        let threads = std::mem::take(&mut state.threads);
        drop(state);
        for thread in threads {
            // A thread that panicked has printed why, and the other captures must still be ended.
            thread.join().ok();
        }
        let mut state = self.state.lock();
        let mut missed = state.short_lived.missed();
        missed.extend(state.clients.values().filter_map(TracyClient::missed));
        state.findings.diagnostics.extend(missed);
        std::mem::take(&mut state.findings)
    }

    fn spawn(self: &Arc<Self>, state: &mut State, work: impl FnOnce(&Self) + Send + 'static) {
        let finder = self.clone();
        state.threads.retain(|thread| !thread.is_finished());
        state.threads.push(spawn(move || work(&finder)));
    }

    /// Finds and dials new clients. Returns the pause before the next poll, unless the search is over.
    fn poll(self: &Arc<Self>, shortest_pause: Duration) -> Option<Duration> {
        let state = &mut *self.state.lock();
        if self.stop.reason().is_some() {
            return None;
        }
        self.update_clients(state);
        let due = state.clients.iter_mut().filter_map(|(thread, client)| client.is_search_due().then_some(*thread));
        for thread in due.collect::<Vec<_>>() {
            self.search(state, thread);
        }
        Some(state.tree.pause(shortest_pause))
    }

    fn update_clients(&self, state: &mut State) {
        if self.stop.reason().is_some() {
            return;
        }
        for pid in state.tree.poll() {
            let threads: Vec<_> =
                processes::threads_named(pid, THREAD_NAME).filter(|thread| thread.is_alive()).collect();
            if threads.is_empty() && !state.clients.keys().any(|client| client.pid == pid) {
                state.short_lived.examine(pid);
            }
            for thread in threads {
                if let Entry::Vacant(place) = state.clients.entry(thread) {
                    place.insert(TracyClient::new(thread));
                    state.short_lived.note_client(pid);
                }
            }
        }
        let mut gone = Vec::new();
        for (thread, client) in state.clients.iter().filter(|(thread, _)| !thread.is_alive()) {
            client.stop.report_program_gone();
            // A dial that is under way may yet have an answer.
            gone.extend((client.dials == 0).then_some(*thread));
        }
        for thread in gone {
            let missed = state.clients.remove(&thread).and_then(|client| client.missed());
            state.findings.diagnostics.extend(missed);
        }
    }

    /// Dials the sockets that may be this client's.
    fn search(self: &Arc<Self>, state: &mut State, thread: Thread) {
        let client = state.clients.get_mut(&thread).expect("it was just listed");
        let mut candidates = client.candidates();
        let has_fixed_port = |found: &Candidate| {
            found.network == Network::Ours && Some(found.listener.address.port()) == self.fixed_port
        };
        if candidates.extract_if(.., |found| has_fixed_port(found)).count() == 0 {
            state.findings.has_killed |= client.kill_if_stuck();
        }
        candidates.retain(|found| client.is_waiting && state.ignored_sockets.insert(found.listener.inode));
        client.dials += candidates.len();
        if let Some(warning) = client.take_warning() {
            print::note_later(print::plain(&warning));
        }
        let stop = client.stop.clone();
        for candidate in candidates {
            // Another client may answer a guess, and its capture must not depend on the life of this one.
            let stop = if candidate.is_guess { self.stop.clone() } else { stop.clone() };
            self.spawn(state, move |finder| finder.dial(thread, &candidate, &stop));
        }
    }

    fn dial(&self, thread: Thread, candidate: &Candidate, stop: &Stop) {
        let answer = handshake(candidate.network, candidate.listener.address, stop);
        let mut state = self.state.lock();
        let client = state.clients.get_mut(&thread).expect("a client is kept while it is dialled");
        client.dials -= 1;
        let may_answer_again = match answer {
            Ok(connection) => {
                let owner =
                    if client.is_peer_of(&connection) { Some(thread) } else { self.identify(&mut state, &connection) };
                // Under Wine the welcome has a Windows process's number, which matches no client.
                let owner = owner.or((!candidate.is_guess).then_some(thread));
                if owner.is_none() {
                    state.findings.diagnostics.push(wrong_program(&connection));
                }
                let is_on_demand = connection.welcome.on_demand;
                self.serve(state, owner, connection);
                is_on_demand && owner.is_some()
            }
            Err(error) => {
                client.note_failure(&error, candidate.is_guess);
                drop(state);
                matches!(error, DialError::Unreachable(_))
            }
        };
        if may_answer_again {
            self.state.lock().ignored_sockets.remove(&candidate.listener.inode);
        }
    }

    fn dial_fixed_port(&self, port: u16) {
        while self.stop.reason().is_none() {
            sleep(match handshake(Network::Ours, (Ipv6Addr::UNSPECIFIED, port).into(), &self.stop) {
                Ok(connection) => {
                    let mut state = self.state.lock();
                    let owner = self.identify(&mut state, &connection);
                    self.serve(state, owner, connection);
                    FIXED_PORT_PAUSE
                }
                Err(DialError::Unreachable(_) | DialError::AlreadyCaptured | DialError::Stopped(_)) => FIXED_PORT_PAUSE,
                Err(error) => {
                    self.state.lock().findings.diagnostics.push(Diagnostic { data_lost: true, ..error.diagnostic() });
                    FIXED_PORT_ERROR_PAUSE
                }
            });
        }
    }

    /// Finds the client that has answered by the process number in its welcome.
    fn identify(&self, state: &mut State, connection: &Connection) -> Option<Thread> {
        state.tree.walk_next();
        self.update_clients(state);
        let found = state.clients.iter().find(|(_, client)| client.is_waiting && client.is_peer_of(connection));
        found.map(|(thread, _)| *thread)
    }

    fn serve(&self, mut state: MutexGuard<State>, owner: Option<Thread>, connection: Connection) {
        let mut stop = self.stop.clone();
        if let Some(client) = owner.and_then(|owner| state.clients.get_mut(&owner)) {
            client.note_connected();
            stop = client.stop.clone();
        }
        state.connections += 1;
        drop(state);

        let is_on_demand = connection.welcome.on_demand;
        (self.serve)(connection, &stop);

        let mut state = self.state.lock();
        state.connections -= 1;
        if let Some(client) = owner.and_then(|owner| state.clients.get_mut(&owner)) {
            // An on-demand client goes back to waiting whenever a connection ends before it exits.
            client.is_waiting = is_on_demand;
        }
    }
}

/// A client of an unsupported Tracy version is released, so that it does not wait at exit.
fn handshake(network: Network, listening: SocketAddr, stop: &Stop) -> Result<Connection, DialError> {
    let at = |host: IpAddr| system::connect(network, &SocketAddr::new(host, listening.port()));
    let connect = || -> io::Result<_> {
        match listening.ip() {
            host if !host.is_unspecified() => at(host),
            IpAddr::V4(_) => at(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(_) => at(Ipv4Addr::LOCALHOST.into()).or_else(|_| at(Ipv6Addr::LOCALHOST.into())),
        }
    };
    // There is no timeout, since most clients accept only one connection, and an abandoned handshake would be it.
    let answer = probe(|_| Ok(connect()?), None, Duration::MAX, stop);
    if matches!(answer, Err(DialError::UnknownProtocol)) {
        release_unknown(connect)?;
    }
    answer
}

fn wrong_program(connection: &Connection) -> Diagnostic {
    let message = format!(
        "{} (process {}) was captured although the command did not start it: a privileged program does not show which \
        port is its own; name that with --tracy-port",
        connection.welcome.program, connection.welcome.pid
    );
    DiagnosticCode::TracyProgramMistaken.loss(message)
}
