//! How a capture ends, and how another thread ends it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tracedock_model::{Diagnostic, DiagnosticCode as Code, FINISHED, Stopped};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Request,
    Shutdown,
}

/// Ends dialling or capturing within about a second. Clones share the signal, and the first reason counts.
#[derive(Clone, Debug, Default)]
pub struct Stop {
    reason: Arc<OnceLock<StopReason>>,
    is_program_gone: Arc<AtomicBool>,
}

impl Stop {
    /// The longest that a wait lasts before it checks for a stop.
    pub(super) const POLL: Duration = Duration::from_millis(50);

    pub fn request(&self, reason: StopReason) {
        self.reason.get_or_init(|| reason);
    }

    pub fn reason(&self) -> Option<StopReason> {
        self.reason.get().copied()
    }

    /// Says that the program has died. Its sockets stay open and silent for as long as a process that inherited them
    /// lives, so the capture cannot find that out by itself. What the program had sent is still read.
    pub fn report_program_gone(&self) {
        self.is_program_gone.store(true, Relaxed);
    }

    pub fn is_program_gone(&self) -> bool {
        self.is_program_gone.load(Relaxed)
    }
}

#[derive(Clone, Debug)]
pub enum Ending {
    /// The program said goodbye and answered every query.
    Finished,
    /// The program crashed, with the reason if it gave one.
    Crashed(Option<String>),
    /// The connection closed without a goodbye.
    Vanished,
    /// The program sent nothing for this long.
    Silent(Duration),
    /// The program said goodbye and then left queries unanswered for too long.
    Unanswered,
    Stopped(StopReason),
    /// The stream is not valid from some point on.
    Invalid(String),
    /// A limit was reached, or the sink failed.
    Refused(Stopped),
}

impl Ending {
    /// The session's `end_reason`.
    pub fn reason(&self) -> String {
        self.diagnostic().map_or(FINISHED.to_owned(), |diagnostic| diagnostic.code.as_str().to_owned())
    }

    /// What was lost, if anything.
    pub fn diagnostic(&self) -> Option<Diagnostic> {
        Some(match self {
            Self::Finished => return None,
            Self::Crashed(Some(reason)) => Code::ClientCrashed.loss(format!("the program crashed: {reason}")),
            Self::Crashed(None) => Code::ClientCrashed.loss("the program crashed"),
            Self::Vanished => Code::ClientVanished.loss(
                "the connection closed before the program had finished, so its last events are missing; it was \
                 killed, exited without running destructors, or lost its network",
            ),
            Self::Silent(time) => Code::ClientStalled.loss(format!(
                "the program sent nothing for {}, so the connection was closed; it is suspended or unreachable",
                humantime::format_duration(*time)
            )),
            Self::Unanswered => {
                Code::ClientStalled.loss("the program stopped answering while it exited, and was released")
            }
            Self::Stopped(StopReason::Request) => {
                Code::StoppedByRequest.loss("the capture was stopped while the program ran on")
            }
            Self::Stopped(StopReason::Shutdown) => {
                Code::ServerStopped.loss("Tracedock shut down while the program ran on")
            }
            Self::Invalid(cause) => Code::ProtocolError.loss(cause),
            Self::Refused(stopped @ Stopped::Limit(_)) => Code::LimitExceeded.loss(stopped.to_string()),
            Self::Refused(stopped @ Stopped::Sink(_)) => Code::StorageFailed.loss(stopped.to_string()),
        })
    }
}

impl<T: Into<Stopped>> From<T> for Ending {
    fn from(stopped: T) -> Self {
        Self::Refused(stopped.into())
    }
}
