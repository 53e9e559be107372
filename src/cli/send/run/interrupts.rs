//! What signals do to a run: they go to the program while it runs, and afterwards they end the run.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::Signal;

use crate::cli::print;

/// A signal this soon after the program's end may be the one that ended it, since a terminal and `timeout` signal us
/// both. It sets no deadline for the sending.
const SAME_SIGNAL_WINDOW: Duration = Duration::from_millis(500);
/// How long sending may go on after a signal.
const SENDING_TIMEOUT: Duration = Duration::from_secs(3);
/// This long after the deadline for sending, the process exits whatever it is stuck on. A flush then ends its sessions.
const EXIT_TIMEOUT: Duration = Duration::from_millis(1500);
/// How long any other wait lasts once a signal has asked for the end.
const MAX_WAIT_AFTER_SIGNAL: Duration = Duration::from_secs(2);
/// A program that ends this soon after a signal was ended by it. One that ran on had another use for it.
const MAX_SHUTDOWN_TIME: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct Interrupts(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The last signal that asked the program or us to stop.
    stop_signal: Option<(Signal, Instant)>,
    exited_at: Option<Instant>,
    /// How often we were asked to stop after the program had ended.
    late_signals: u32,
    sending_deadline: Option<Instant>,
    has_sending_ended: bool,
}

impl Interrupts {
    /// Notes a signal, and says whether to pass it on to the program.
    pub fn receive(&self, signal: Signal) -> bool {
        let mut state = self.0.lock();
        // After SIGHUP nobody is waiting for us, so the capture is sent without hurry.
        let asks_to_stop = matches!(signal, Signal::INT | Signal::QUIT | Signal::TERM);
        if asks_to_stop {
            state.stop_signal = Some((signal, Instant::now()));
        }
        let Some(exited_at) = state.exited_at else { return true };
        if !asks_to_stop {
            return false;
        }
        state.late_signals += 1;
        if state.late_signals > 1 || state.has_sending_ended {
            state.set_deadline(Duration::ZERO, signal);
            return false;
        }
        print::note_later("sending the capture; interrupt again to leave it in the spool".to_owned());
        if exited_at.elapsed() >= SAME_SIGNAL_WINDOW {
            state.set_deadline(SENDING_TIMEOUT, signal);
        }
        false
    }

    pub fn note_program_ended(&self) {
        let mut state = self.0.lock();
        state.exited_at = Some(Instant::now());
        state.stop_signal.take_if(|(_, at)| at.elapsed() > MAX_SHUTDOWN_TIME);
    }

    /// Printing the summary can block on a full pipe, so after a signal it gets a deadline too.
    pub fn note_sending_ended(&self) {
        let mut state = self.0.lock();
        state.has_sending_ended = true;
        if let Some((signal, _)) = state.stop_signal {
            state.set_deadline(SENDING_TIMEOUT, signal);
        }
    }

    /// Whether to stop waiting for background processes, or for the reader of our output, after this long.
    pub fn should_stop_waiting(&self, waited: Duration) -> bool {
        let state = self.0.lock();
        state.sending_deadline.is_some() || (state.stop_signal.is_some() && waited >= MAX_WAIT_AFTER_SIGNAL)
    }

    /// Whether to leave the rest in the spool, when the server has taken nothing for `idle`.
    pub fn should_stop_sending(&self, idle: Duration) -> bool {
        let state = self.0.lock();
        // A user can press Ctrl-C again, but `timeout` and service managers send SIGTERM only once.
        let is_terminated = state.stop_signal.is_some_and(|(signal, _)| signal != Signal::INT);
        (is_terminated && idle >= SENDING_TIMEOUT)
            || state.sending_deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

impl State {
    fn set_deadline(&mut self, time_left: Duration, signal: Signal) {
        self.sending_deadline = Some(Instant::now() + time_left);
        std::thread::spawn(move || {
            std::thread::sleep(time_left + EXIT_TIMEOUT);
            std::process::exit(128 + signal.as_raw());
        });
    }
}

/// Whether a terminal may have sent the signal, to our whole process group.
pub fn is_from_keyboard(signal: Signal) -> bool {
    let is_foreground =
        |terminal: File| nix::unistd::tcgetpgrp(terminal).is_ok_and(|group| group == nix::unistd::getpgrp());
    (signal == Signal::INT || signal == Signal::QUIT) && File::open("/dev/tty").is_ok_and(is_foreground)
}
