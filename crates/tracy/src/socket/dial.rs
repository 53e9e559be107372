//! Connects to a client and finds its protocol.
//!
//! A client does not say which protocol it speaks, but a wrong guess costs it nothing, so each is tried in turn.
//! A right guess is a commitment: most clients can be captured only once.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use tracedock_model::{Diagnostic, DiagnosticCode};

use super::capture::{Connection, is_timeout};
use crate::ending::{Stop, StopReason};
use crate::protocol::greeting::Welcome;
use crate::protocol::{Protocol, SUPPORTED_RELEASES, handshake};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// The least time that a client gets to reply, however little of the wait is left.
const REPLY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a client that has accepted gets for its welcome. Giving up loses its capture, and it may just be busy.
const WELCOME_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a forwarder may take to find that nothing listens at its far end.
const FORWARDER_TIMEOUT: Duration = Duration::from_millis(300);
/// The pause between attempts doubles from the first of these to the second.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(200));

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("no Tracy client could be reached: {0}; check that the program runs and was built with TRACY_ENABLE")]
    Unreachable(#[from] io::Error),
    #[error("the port is open, but nothing answered the handshake; another profiler may be connected to the program")]
    Busy,
    #[error("the program has been captured before, and only one built with TRACY_ON_DEMAND can be captured again")]
    AlreadyCaptured,
    #[error(
        "this run of the program has been captured before, and a second connection hangs it for good if it was built with \
         Tracy 0.13, TRACY_ON_DEMAND and TRACY_NO_CALLSTACK; start it again, or connect anyway with \"force\": true"
    )]
    MayHang,
    #[error("the program speaks an unknown Tracy protocol; the supported releases are {SUPPORTED_RELEASES}")]
    UnknownProtocol,
    #[error("what listens on that port is not a Tracy client")]
    NotTracy,
    #[error("dialling was stopped before a program answered")]
    Stopped(StopReason),
}

impl DialError {
    /// The diagnostic for the session that was waiting. Its code becomes that session's `end_reason`.
    pub fn diagnostic(&self) -> Diagnostic {
        let code = match self {
            Self::Unreachable(_) => DiagnosticCode::ClientNotFound,
            Self::Busy => DiagnosticCode::ClientBusy,
            Self::AlreadyCaptured | Self::MayHang => DiagnosticCode::ClientAlreadyCaptured,
            Self::UnknownProtocol => DiagnosticCode::UnknownProtocol,
            Self::NotTracy => DiagnosticCode::NotATracyClient,
            Self::Stopped(StopReason::Request) => DiagnosticCode::StoppedByRequest,
            Self::Stopped(StopReason::Shutdown) => DiagnosticCode::ServerStopped,
        };
        code.error(self.to_string())
    }
}

/// Probes until a program answers or `wait` is over. `probe` is given the time that is left.
pub fn dial<T>(wait: Duration, probe: impl Fn(Duration) -> Result<T, DialError>) -> Result<T, DialError> {
    let started = Instant::now();
    let mut pause = RETRY_PAUSES.0;
    loop {
        let error = match probe(wait.saturating_sub(started.elapsed())) {
            // A program that was captured before may be about to make way for its next run.
            Err(error @ (DialError::Unreachable(_) | DialError::AlreadyCaptured | DialError::MayHang)) => error,
            outcome => return outcome,
        };
        if started.elapsed() >= wait {
            return Err(error);
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(RETRY_PAUSES.1);
    }
}

/// Whether the host answers and nothing listens there, so that the program has gone. Asking does a client no harm.
pub fn is_closed(addresses: &[SocketAddr]) -> bool {
    let failure = |address| match connect(address) {
        Err(error) => Some(error.kind()),
        // A signal can make a client hang up too, but hardly twice.
        Ok(socket) => {
            (hangs_up(socket) && connect(address).is_ok_and(hangs_up)).then_some(ErrorKind::ConnectionRefused)
        }
    };
    let failures: Option<Vec<_>> = addresses.iter().map(failure).collect();
    failures.is_some_and(|kinds| kinds.contains(&ErrorKind::ConnectionRefused))
}

/// Whether the peer closes the connection at once, as a forwarded port (`ssh -L`, `adb forward`) does when its program
/// has gone. A real client waits two seconds for the handshake.
fn hangs_up(mut socket: TcpStream) -> bool {
    socket.set_read_timeout(Some(FORWARDER_TIMEOUT)).is_ok()
        && match socket.read(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => !is_timeout(&error),
        }
}

/// Connects without a handshake, which does a client no harm.
pub fn connect(address: &SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect_timeout(address, CONNECT_TIMEOUT)?;
    // Dialling a free local port often enough ends with the kernel connecting the socket to itself.
    if socket.local_addr()? == *address {
        // A reset leaves the port free at once for the program that we are waiting for.
        rustix::net::sockopt::set_socket_linger(&socket, Some(Duration::ZERO))?;
        return Err(ErrorKind::ConnectionRefused.into());
    }
    Ok(socket)
}

/// Connects to the first of the addresses that accepts.
pub fn connect_any(addresses: &[SocketAddr], stop: &Stop) -> Result<TcpStream, DialError> {
    let mut failure = None;
    for address in addresses {
        check(stop)?;
        match connect(address) {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    Err(failure.unwrap_or_else(|| ErrorKind::AddrNotAvailable.into()).into())
}

/// Tries each protocol once, `likely` first. It waits up to `wait` only for a program that has the port open and does
/// not answer yet. `connect` is called for each protocol, and its error ends the attempt.
pub fn probe(
    connect: impl Fn(Protocol) -> Result<TcpStream, DialError>,
    likely: Option<Protocol>,
    wait: Duration,
    stop: &Stop,
) -> Result<Connection, DialError> {
    let others = Protocol::NEWEST_FIRST.into_iter().filter(|&protocol| Some(protocol) != likely);
    let started = Instant::now();
    for protocol in likely.into_iter().chain(others) {
        let mut socket = connect(protocol)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(Stop::POLL))?;
        // Writing must never hold up reading: the client does both on one thread.
        socket.set_write_timeout(Some(Duration::from_millis(1)))?;
        socket.write_all(&handshake(protocol.number()))?;

        // A handshake that we abandoned would still be served later and use up the client, so we stay on this one.
        let max_wait = wait.saturating_sub(started.elapsed()).max(REPLY_TIMEOUT);
        match read(&mut socket, 1, max_wait, || check(stop))?[0] {
            1 => return read_welcome(socket, protocol, stop),
            2 => {}
            3 => return Err(DialError::AlreadyCaptured),
            _ => return Err(DialError::NotTracy),
        }
    }
    Err(DialError::UnknownProtocol)
}

fn read_welcome(mut socket: TcpStream, protocol: Protocol, stop: &Stop) -> Result<Connection, DialError> {
    // The client has accepted this connection as its capture, so even a stop first waits a while for the welcome.
    let started = Instant::now();
    let check_stop = || if started.elapsed() < REPLY_TIMEOUT { Ok(()) } else { check(stop) };
    let mut read = |count| read(&mut socket, count, WELCOME_TIMEOUT, check_stop);
    let mut welcome = Welcome::parse(protocol, &read(Welcome::size(protocol))?).ok_or(DialError::NotTracy)?;
    if welcome.on_demand {
        welcome.connected_on_demand(&read(Welcome::ON_DEMAND_BYTES)?);
    }
    Ok(Connection { socket, welcome, is_shared: false })
}

fn read(
    socket: &mut TcpStream,
    count: usize,
    max_wait: Duration,
    check_stop: impl Fn() -> Result<(), DialError>,
) -> Result<Vec<u8>, DialError> {
    let started = Instant::now();
    let mut bytes = vec![0; count];
    let mut filled = 0;
    while filled < count {
        if started.elapsed() >= max_wait {
            return Err(DialError::Busy);
        }
        match socket.read(&mut bytes[filled..]) {
            Ok(0) => return Err(io::Error::other("the connection closed during the handshake").into()),
            Ok(more) => filled += more,
            Err(error) if is_timeout(&error) => check_stop()?,
            Err(error) => return Err(error.into()),
        }
    }
    Ok(bytes)
}

fn check(stop: &Stop) -> Result<(), DialError> {
    if stop.is_program_gone() {
        return Err(io::Error::other("the program ended before it answered").into());
    }
    stop.reason().map_or(Ok(()), |reason| Err(DialError::Stopped(reason)))
}
