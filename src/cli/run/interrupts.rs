//! What signals do to a run: they go to the program while it runs, and afterwards they end the run.

use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Signal, getpgrp};

use crate::cli::print;

/// A signal this soon after the program's end may be the one that ended it, since a terminal and `timeout` signal us
/// both. It does not limit the sending.
const ECHO_TIME: Duration = Duration::from_millis(500);
/// How long sending may go on after a signal.
const SENDING_TIME: Duration = Duration::from_secs(3);
/// How long after that the process exits, whatever it is stuck on. The spool then has what is needed to end its sessions.
const EXIT_TIME: Duration = Duration::from_millis(1500);

#[derive(Clone, Default)]
pub struct Interrupts(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The program was asked to stop.
    has_forwarded: bool,
    exited_at: Option<Instant>,
    /// How often we were asked to stop after the program had ended.
    late_signals: u32,
    sending_deadline: Option<Instant>,
}

impl Interrupts {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether the signal is to be passed on to the program.
    pub fn receive(&self, signal: Signal) -> bool {
        let mut state = self.state();
        let Some(exited_at) = state.exited_at else {
            state.has_forwarded |= matches!(signal, Signal::INT | Signal::QUIT | Signal::TERM);
            return !is_from_keyboard(signal);
        };
        // A hang-up leaves nobody who waits for us, so the capture is still sent.
        if !matches!(signal, Signal::INT | Signal::QUIT | Signal::TERM) {
            return false;
        }
        state.late_signals += 1;
        let time_left = if state.late_signals > 1 { Duration::ZERO } else { SENDING_TIME };
        if state.late_signals == 1 {
            print::note_later("sending the capture; interrupt again to leave it in the spool".to_owned());
        }
        if state.late_signals > 1 || exited_at.elapsed() >= ECHO_TIME {
            state.sending_deadline = Some(Instant::now() + time_left);
            std::thread::spawn(move || {
                std::thread::sleep(time_left + EXIT_TIME);
                std::process::exit(128 + signal.as_raw());
            });
        }
        false
    }

    pub fn note_program_ended(&self) {
        self.state().exited_at = Some(Instant::now());
    }

    /// Whether a signal asked the program or us to stop, at any time.
    pub fn was_asked_to_stop(&self) -> bool {
        let state = self.state();
        state.has_forwarded || state.late_signals > 0
    }

    /// Whether to wait for nothing but the server.
    pub fn is_hurried(&self) -> bool {
        self.state().sending_deadline.is_some()
    }

    /// Whether to leave the rest in the spool.
    pub fn is_out_of_time(&self) -> bool {
        self.state().sending_deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// A terminal sends these to its whole foreground group, so the program has had its own. Many treat a second as "die now".
fn is_from_keyboard(signal: Signal) -> bool {
    let is_foreground = |terminal: File| rustix::termios::tcgetpgrp(terminal).is_ok_and(|group| group == getpgrp());
    (signal == Signal::INT || signal == Signal::QUIT) && File::open("/dev/tty").is_ok_and(is_foreground)
}
