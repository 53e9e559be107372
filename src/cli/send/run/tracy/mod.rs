//! Captures the Tracy programs of a run, each into a session of its own.
//!
//! They are told to wait at exit until they have been captured, which is what keeps a short program whole. So each must
//! be found and dialled, or it would wait for ever. The supervisor takes that duty over when the run ends.

mod client;
mod finder;
mod settings;
mod starting;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use client::THREAD_NAME;
pub use finder::{Finder, Findings, Search, existing_sockets};
pub use settings::Settings;

use super::destination::{Capture, Destination};
use super::supervisor::Supervisor;

/// About how long an on-demand program runs unrecorded, and a short one waits at exit.
const SEARCH_PAUSE: Duration = Duration::from_millis(5);

pub struct Captures {
    finder: Arc<Finder>,
    ended: Arc<Mutex<Vec<Capture>>>,
}

impl Captures {
    pub fn start(
        supervisor: Arc<Supervisor>,
        settings: &Settings,
        old_sockets: HashSet<u32>,
        destination: Destination,
    ) -> Self {
        let search =
            Search { root: supervisor.pid(), fixed_port: settings.fixed_port, old_sockets, pause: SEARCH_PAUSE };
        let ended = Arc::<Mutex<Vec<Capture>>>::default();
        let list = ended.clone();
        let finder = Finder::start(search, move |mut connection, stop| {
            let _lease = connection.welcome.on_demand.then(|| supervisor.keep_connected(&mut connection));
            let capture = destination.capture(connection, stop);
            list.lock().unwrap_or_else(PoisonError::into_inner).push(capture);
        });
        Self { finder, ended }
    }

    pub fn is_capturing(&self) -> bool {
        self.finder.is_serving()
    }

    /// Stops the captures of the programs that still run.
    pub fn finish(self) -> (Vec<Capture>, Findings) {
        let findings = self.finder.finish();
        (std::mem::take(&mut *self.ended.lock().unwrap_or_else(PoisonError::into_inner)), findings)
    }
}
