//! Drives the decoder over a blocking socket. Every wait has a deadline, and every way out closes the socket, which
//! alone is enough to let the program exit.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use tracedock_model::Parts;
use tracedock_model::limits::Limits;

use super::rotation::Rotation;
use crate::decoder::Decoder;
use crate::decoder::queries::Query;
use crate::ending::{Ending, Stop};
use crate::protocol::Protocol;
use crate::protocol::framing::Frames;
use crate::protocol::greeting::Welcome;

/// The least time between commits. With [`Stop::POLL`] added, one begins every 750 ms if the last is done.
const COMMIT_INTERVAL: Duration = Duration::from_millis(700);
/// How long an exiting program has for its answers. The first stack frame makes it load its debug information, which
/// can be slow, and its other threads can keep raising new questions.
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(60);
/// A round that takes this long was delayed by the server, since reading waits only for [`Stop::POLL`].
const SLOW_ROUND: Duration = Duration::from_secs(1);
/// How long a stop waits for the answers that are due.
const STOP_TIMEOUT: Duration = Duration::from_millis(600);
/// How long a released program has to close its end.
const RELEASE_TIMEOUT: Duration = Duration::from_millis(300);
/// How long the socket of a dead program must be silent before all that the kernel held is taken to have arrived.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);
/// After this much silence no events are in transit, so the program's open zones really are still running.
const QUIET_TIME: Duration = Duration::from_millis(500);

/// A client that has accepted us. Dropping it loses what the client has recorded.
#[derive(Debug)]
pub struct Connection {
    pub(super) socket: TcpStream,
    pub welcome: Welcome,
    pub(super) is_shared: bool,
}

/// What a capture must keep to.
pub struct Rules<'a> {
    pub limits: &'a Limits,
    /// A program that is silent for this long is released.
    pub stall_timeout: Duration,
    /// The time between cuts. A part that is full is cut in any case.
    pub rotation: Option<Duration>,
}

#[derive(Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// The program may still run, and connecting to it again could hang it: see [`Welcome::may_hang_on_reconnect`].
    pub must_not_reconnect: bool,
}

impl Connection {
    /// Returns where the program listens. Fails once the program has reset the connection.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.peer_addr()
    }

    /// The connection stays open for as long as the copy lives, unless the capture has released the program.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { socket: self.socket.try_clone()?, welcome: self.welcome.clone(), is_shared: self.is_shared })
    }

    /// Gives a copy of the socket, for [`hold_until_exit`](crate::hold_until_exit) to go on with. A capture that ends
    /// while the program runs on then leaves it connected.
    pub fn share(&mut self) -> io::Result<TcpStream> {
        let copy = self.socket.try_clone()?;
        self.is_shared = true;
        Ok(copy)
    }

    /// Records the program until it ends, `stop` is requested, or it stalls.
    ///
    /// On return every part but the last has been ended. That one has been told to commit everything, with the ending's
    /// diagnostic, unless it failed.
    pub fn capture(self, sink: &mut dyn Parts, rules: Rules, stop: &Stop) -> Outcome {
        let Rules { limits, stall_timeout, rotation } = rules;
        let mut capture = Capture {
            socket: self.socket,
            is_shared: self.is_shared,
            stop,
            protocol: self.welcome.protocol,
            frames: Frames::default(),
            decoder: Decoder::new(&self.welcome, limits.clone()),
            sink,
            rotation: Rotation::new(rotation),
            now_ns: 0,
            unsent: Vec::new(),
            heard_at: Instant::now(),
            latest_at: Instant::now(),
            committed_at: Instant::now(),
            own_delay: Duration::ZERO,
            has_uncommitted: true,
        };
        let ending = capture.run(stall_timeout).unwrap_or_else(|ending| ending);
        let Capture { socket, mut decoder, sink, .. } = capture;
        if decoder.said_goodbye() {
            // A copy of the socket must not keep the program waiting. This fails only if the program has closed it.
            socket.shutdown(Shutdown::Both).ok();
        }
        drop(socket);

        let is_safe = decoder.said_goodbye() || decoder.has_resolved_an_address();
        let must_not_reconnect = self.welcome.may_hang_on_reconnect() && !is_safe;
        decoder.end_earlier_part(sink);
        Outcome { ending: decoder.finish(ending, sink), must_not_reconnect }
    }
}

struct Capture<'a> {
    socket: TcpStream,
    is_shared: bool,
    stop: &'a Stop,
    protocol: Protocol,
    frames: Frames,
    decoder: Decoder,
    sink: &'a mut dyn Parts,
    rotation: Rotation,
    /// The program's time, as far as its events have been read.
    now_ns: i64,
    /// Queries that the socket has not taken yet.
    unsent: Vec<u8>,
    heard_at: Instant,
    /// When [`Decoder::latest_ns`] last moved.
    latest_at: Instant,
    committed_at: Instant,
    /// The time in slow rounds, which is not counted against the client.
    own_delay: Duration,
    has_uncommitted: bool,
}

impl Capture<'_> {
    /// Runs the capture to its end. After an ending that is returned as `Err`, nothing more may be sent to the client.
    fn run(&mut self, stall_timeout: Duration) -> Result<Ending, Ending> {
        while !self.decoder.said_goodbye() && self.stop.reason().is_none() {
            let heard = self.exchange()?;
            if !heard && self.heard_at.elapsed() >= stall_timeout {
                return Err(Ending::Silent(stall_timeout));
            }
            self.advance_time(heard);
            let started = Instant::now();
            self.rotation.step(self.now_ns, &mut self.decoder, self.sink)?;
            self.excuse_delay(started);
        }
        let ending = self.await_answers(stall_timeout)?;
        if !self.is_shared || self.decoder.said_goodbye() {
            self.release()?;
        }
        Ok(ending)
    }

    /// Time passes for a quiet program too. One that is sending may have older events in transit.
    fn advance_time(&mut self, is_sending: bool) {
        let quiet = if is_sending { Duration::ZERO } else { self.latest_at.elapsed() };
        if let Some(latest_ns) = self.decoder.latest_ns() {
            self.now_ns = self.now_ns.max(latest_ns.saturating_add(quiet.as_nanos() as i64));
        }
    }

    /// Waits for the answers to our last questions, but not for open zones or missing GPU times.
    fn await_answers(&mut self, max_silence: Duration) -> Result<Ending, Ending> {
        self.decoder.ask_last_questions();
        let started = Instant::now();
        let mut stopped_at = None;
        self.own_delay = Duration::ZERO;
        loop {
            let is_answered = self.decoder.open_queries() == 0;
            if is_answered && self.decoder.said_goodbye() {
                return Ok(Ending::Finished);
            }
            if let Some(reason) = self.stop.reason()
                && (is_answered || stopped_at.get_or_insert_with(Instant::now).elapsed() >= STOP_TIMEOUT)
            {
                return Ok(Ending::Stopped(reason));
            }
            let is_late = started.elapsed() >= GOODBYE_TIMEOUT + self.own_delay;
            if is_late || (!self.exchange()? && self.heard_at.elapsed() >= max_silence) {
                return Ok(Ending::Unanswered);
            }
        }
    }

    /// Tells the client that we are done, and takes what it had already sent.
    fn release(&mut self) -> Result<(), Ending> {
        Query::Terminate.encode(self.protocol, 0, &mut self.unsent);
        let started = Instant::now();
        while started.elapsed() < RELEASE_TIMEOUT {
            self.send();
            match self.receive() {
                Err(Ending::Vanished) => break,
                received => received?,
            };
        }
        Ok(())
    }

    /// Sends queries, reads once and commits if that is due. Returns whether the client sent anything.
    ///
    /// It does not wait for the commit, so a slow store does not keep a program from getting its questions and exiting.
    fn exchange(&mut self) -> Result<bool, Ending> {
        let started = Instant::now();
        if self.unsent.is_empty() {
            self.decoder.encode_queries(&mut self.unsent);
        }
        self.send();
        let heard = self.receive()?;
        if !heard && self.stop.is_program_gone() && self.heard_at.elapsed() >= DRAIN_TIMEOUT {
            return Err(Ending::Vanished);
        }
        if !heard && self.heard_at.elapsed() >= QUIET_TIME {
            self.has_uncommitted |= self.decoder.extend_open_work(self.latest_at.elapsed());
        }
        if !self.sink.is_committing()? && self.has_uncommitted && self.committed_at.elapsed() >= COMMIT_INTERVAL {
            self.has_uncommitted = false;
            self.committed_at = Instant::now();
            self.decoder.commit(self.sink)?;
        }
        self.excuse_delay(started);
        Ok(heard)
    }

    /// Does not count the time since `started` against the client, if it was long.
    fn excuse_delay(&mut self, started: Instant) {
        if started.elapsed() >= SLOW_ROUND {
            self.own_delay += started.elapsed();
            self.heard_at = Instant::now();
        }
    }

    fn send(&mut self) {
        // After a failed write there may be frames left to read, and reading then finds the connection closed.
        if !self.unsent.is_empty()
            && let Ok(count) = self.socket.write(&self.unsent)
        {
            self.unsent.drain(..count);
        }
    }

    fn receive(&mut self) -> Result<bool, Ending> {
        match self.socket.read(self.frames.space()) {
            Err(error) if is_timeout(&error) => return Ok(false),
            Ok(0) | Err(_) => return Err(Ending::Vanished),
            Ok(count) => self.frames.filled(count),
        }
        self.has_uncommitted = true;
        let latest_ns = self.decoder.latest_ns();
        loop {
            let offset = self.frames.offset();
            let invalid = |cause| Ending::Invalid(format!("the frame at byte {offset} of the stream is bad: {cause}"));
            let Some(frame) = self.frames.next_frame().map_err(invalid)? else { break };
            match self.decoder.feed(frame, self.sink) {
                Err(Ending::Invalid(cause)) => return Err(invalid(cause)),
                fed => fed?,
            }
        }
        self.heard_at = Instant::now();
        if self.decoder.latest_ns() != latest_ns {
            self.latest_at = self.heard_at;
        }
        Ok(true)
    }
}

pub fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}
