//! What the run and its supervisor tell each other, after the first message has brought the command and its streams.

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

/// The signals that are passed on to the command.
pub const FORWARDED_SIGNALS: &[Signal] =
    &[Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];

#[derive(Serialize, Deserialize)]
pub enum Order {
    Signal {
        number: i32,
        is_from_keyboard: bool,
    },
    /// It carries a socket, and a pipe that closes when the run is done with the socket.
    KeepConnected {
        protocol: u32,
    },
}

/// The only message from the supervisor.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    NotStarted { errno: i32 },
    Exited { wait_status: i32 },
}
