//! Captures the Tracy programs of a run, each into a session of its own.
//!
//! They are told to wait at exit until they have been captured, which is what keeps a short program whole. So each must
//! be dialled, or it would wait for ever.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rustix::process::{Pid, test_kill_process};
use tokio::net::TcpSocket;

use super::{Capture, processes};
use crate::cli::print;
use crate::cli::sending::Status;
use crate::client::{Client, Finish, NewSession, Outbox, Relay};
use crate::limits::Limits;
use crate::model::{Diagnostic, Diagnostics};
use crate::tracy::{Connection, DialError, Ending, Stop, StopReason, probe};

/// The most that an on-demand program runs unrecorded, and that a short one waits at exit.
const DIAL_PAUSE: Duration = Duration::from_millis(10);
/// After something answered that could not be captured.
const TROUBLE_PAUSE: Duration = Duration::from_millis(500);
const SCAN_PAUSE: Duration = Duration::from_millis(200);
/// How long a program that outlives the command is still captured.
const GRACE: Duration = Duration::from_secs(2);

pub struct Listener {
    port: u16,
    /// Bound and not listening. Linux then gives the port to nobody else, and still lets Tracy listen on it.
    _reservation: Option<TcpSocket>,
    shared: Arc<Shared>,
}

struct Shared {
    client: Client,
    outbox: Outbox,
    session: NewSession,
    stop: Stop,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// The programs that are being captured now.
    capturing: Vec<u64>,
    captured: BTreeSet<u64>,
    captures: Vec<Capture>,
    /// The programs that could not open their port, with their names.
    portless: BTreeMap<u32, String>,
    troubles: Diagnostics,
}

impl Listener {
    pub fn new(client: Client, outbox: Outbox, session: NewSession) -> io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let shared = Arc::new(Shared { client, outbox, session, stop: Stop::default(), seen: Mutex::default() });
        Ok(Self {
            port: socket.local_addr()?.port(),
            _reservation: cfg!(target_os = "linux").then_some(socket),
            shared,
        })
    }

    pub fn environment(&self) -> [(&'static str, String); 4] {
        let on = || "1".to_owned();
        [
            ("TRACY_PORT", self.port.to_string()),
            ("TRACY_NO_EXIT", on()),
            ("TRACY_ONLY_LOCALHOST", on()),
            ("TRACY_ONLY_IPV4", on()),
        ]
    }

    pub fn start(&self, pid: u32) {
        let (dialler, scanner, port) = (self.shared.clone(), self.shared.clone(), self.port);
        spawn(move || dialler.dial_while(&[(Ipv4Addr::LOCALHOST, port).into()], || true));
        spawn(move || scanner.scan(pid, port));
    }

    /// Ends the captures once the command has exited. Also gives what every session of the run should say.
    pub fn finish(&self) -> (Vec<Capture>, Vec<Diagnostic>) {
        let exited_at = Instant::now();
        let is_alive = |pid: &u64| Pid::from_raw(*pid as i32).is_some_and(|pid| test_kill_process(pid).is_ok());
        let mut seen = self.shared.seen();
        while !seen.capturing.is_empty() {
            // The capture of a program that is gone ends by itself, once the socket is drained.
            if exited_at.elapsed() >= GRACE && seen.capturing.iter().all(is_alive) {
                self.shared.stop.request(StopReason::Request);
            }
            drop(seen);
            sleep(Duration::from_millis(2));
            seen = self.shared.seen();
        }
        self.shared.stop.request(StopReason::Request);

        let missed = seen.portless.iter().filter(|(pid, _)| !seen.captured.contains(&u64::from(**pid)));
        let missed = missed.map(|(pid, name)| {
            let message = format!(
                "the Tracy program {name} (process {pid}) was not captured, because its port was taken; give each \
                program that runs at the same time its own TRACY_PORT"
            );
            Diagnostic::loss("tracy_program_missed", message)
        });
        let notes = seen.troubles.iter().cloned().chain(missed).collect();
        (std::mem::take(&mut seen.captures), notes)
    }
}

impl Shared {
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn dial_while(&self, addresses: &[SocketAddr], is_wanted: impl Fn() -> bool) {
        while self.stop.reason().is_none() && is_wanted() {
            // A handshake that is given up would still use up the program, so there is no time limit.
            sleep(match probe(addresses, None, Duration::MAX, &self.stop) {
                Ok(connection) => self.capture(connection),
                Err(DialError::Unreachable(_) | DialError::AlreadyCaptured | DialError::Stopped(_)) => DIAL_PAUSE,
                Err(error) => {
                    self.seen().troubles.push(Diagnostic { data_lost: true, ..error.diagnostic() });
                    if matches!(error, DialError::UnknownProtocol) {
                        release(addresses);
                    }
                    TROUBLE_PAUSE
                }
            });
        }
    }

    /// Gives the pause before the next dialling.
    fn capture(&self, connection: Connection) -> Duration {
        let (pid, program) = (connection.welcome.pid, connection.welcome.program.clone());
        {
            let mut seen = self.seen();
            if self.stop.reason().is_some() {
                return Duration::ZERO;
            }
            seen.capturing.push(pid);
            seen.captured.insert(pid);
        }
        let session = NewSession { name: self.session.name.clone().or(Some(program.clone())), ..self.session.clone() };
        let id = self.outbox.create(session, Some("tracy"), Timestamp::now());
        // Standard error may be a full pipe, and the program must not wait for that.
        let notice = format!("capturing {} at {}", print::plain(&program), self.client.page_url(&id.to_string()));
        spawn(move || print::note(notice));

        let mut relay = Relay::new(self.outbox.clone(), id);
        // A program that is silent is stopped in a debugger. If it dies, its socket closes.
        let ending = connection.capture(&mut relay, &Limits::default(), Duration::MAX, &self.stop).ending;
        let relayed = relay.close();
        let expected = match (relayed.has_content, relayed.has_loss) {
            (false, _) => Status::Empty,
            (true, true) => Status::Partial,
            (true, false) => Status::Spooled,
        };
        let finish = Finish { end_reason: Some(ending.reason().to_owned()), ..Finish::default() };
        let mut seen = self.seen();
        seen.captures.push(Capture { id, finish, expected });
        seen.capturing.retain(|other| *other != pid);
        if matches!(ending, Ending::Invalid(_) | Ending::Refused(_)) { TROUBLE_PAUSE } else { DIAL_PAUSE }
    }

    /// Tracy tries its port only once, so it is told now, while the user can still stop a long run.
    fn note_portless(&self, pid: u32) {
        let mut seen = self.seen();
        if !seen.portless.contains_key(&pid) && !seen.captured.contains(&pid.into()) {
            let name = processes::name(pid);
            let notice =
                format!("{} (process {pid}) has not opened its Tracy port, which may be taken", print::plain(&name));
            seen.portless.insert(pid, name);
            spawn(move || print::note(notice));
        }
    }

    /// Looks for the programs that a script gave another port, and for those that lost the race for theirs.
    fn scan(self: Arc<Self>, root: u32, our_port: u16) {
        let (mut placed, mut were_portless) = (BTreeSet::new(), BTreeSet::new());
        while self.stop.reason().is_none() {
            sleep(SCAN_PAUSE);
            let (programs, mut portless) = (processes::tracy_programs(root), BTreeSet::new());
            placed.retain(|pid| programs.contains(pid));
            for pid in programs {
                if placed.contains(&pid) {
                    continue;
                }
                let Some(port) = processes::tracy_port(pid) else {
                    // At the first sight it may be about to listen.
                    if were_portless.contains(&pid) {
                        self.note_portless(pid);
                    }
                    portless.insert(pid);
                    continue;
                };
                placed.insert(pid);
                if port != our_port {
                    let (shared, addresses) =
                        (self.clone(), [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()]);
                    spawn(move || shared.dial_while(&addresses, || processes::tracy_port(pid) == Some(port)));
                }
            }
            were_portless = portless;
        }
    }
}

/// Lets a program of an unsupported release exit. It takes a matching handshake as its capture, whatever follows.
fn release(addresses: &[SocketAddr]) {
    const MISMATCH: u8 = 2;
    const LAST_GUESS: u32 = 255;
    let greet = |protocol: u32| -> io::Result<u8> {
        let (mut socket, mut reply) = (TcpStream::connect(addresses)?, [0]);
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        socket.write_all(&[b"TracyPrf".as_slice(), &protocol.to_le_bytes()].concat())?;
        socket.read_exact(&mut reply).map(|()| reply[0])
    };
    for protocol in 1..=LAST_GUESS {
        if !matches!(greet(protocol), Ok(MISMATCH)) {
            return;
        }
    }
}
