//! Lets a program go that a target or discovery has found and that there is no room for. It is dialled all the same,
//! since with `TRACY_NO_EXIT` it cannot exit until it has been.

use std::net::Shutdown;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracedock_tracy::hold_until_exit;

use super::attempt::Attempt;
use super::reconnect::Connected;
use super::{Plan, Tracy};
use crate::error::{Error, Result};

/// The count of live sessions lags, so the session of the run before may still be in it.
const ROOM_WAIT: Duration = Duration::from_secs(3);
const ROOM_POLL: Duration = Duration::from_millis(100);

/// A connected program that is to be let go.
pub struct Unwanted {
    connected: Connected,
    /// Says so, and why.
    pub detail: String,
}

impl Unwanted {
    pub fn new(connected: Connected, cause: &Error) -> Self {
        Self { connected, detail: format!("a run was let go for lack of room: {cause}") }
    }
}

impl Tracy {
    /// Like [`Self::check_room`], for a capture whose session is created only after its program has been dialled.
    fn check_room_for_found(&self, plan: &Plan) -> Result<()> {
        self.check_room(plan)?;
        self.ingest.quotas.check_measured_live(&plan.sender.project)
    }

    async fn until_room(&self, plan: &Plan) {
        while self.check_room_for_found(plan).is_err() {
            sleep(ROOM_POLL).await;
        }
    }

    /// Gives the program back if there is room for it, or soon will be.
    pub(super) async fn admit_found(&self, connected: Connected, plan: &Plan) -> Result<Connected, Box<Unwanted>> {
        self.ingest.stopping.run_until_cancelled(timeout(ROOM_WAIT, self.until_room(plan))).await;
        match self.check_room_for_found(plan) {
            Ok(()) => Ok(connected),
            Err(cause) => Err(Box::new(Unwanted::new(connected, &cause))),
        }
    }

    /// Closing the connection releases most programs. An on-demand one would then wait at its exit for the next, so
    /// its events are discarded until it exits, or until there is room if it can safely be dialled again.
    pub(super) async fn let_go(self: &Arc<Self>, attempt: &Attempt, unwanted: Unwanted, plan: &Plan) -> Result<()> {
        let Unwanted { connected: Connected { mut connection, run }, detail } = unwanted;
        tracing::warn!(program = ?connection.welcome.program, ?detail, "a Tracy client is not captured");
        if !connection.welcome.on_demand {
            return Ok(());
        }
        let protocol = connection.welcome.protocol;
        let socket = connection.share()?;
        let held = connection.share()?;
        let exit = self.ingest.tasks.spawn_blocking(move || hold_until_exit(held, protocol, || false));
        tokio::select! {
            // An error means that the connection has ended.
            _ = exit => {}
            () = attempt.cancel.cancelled() => {}
            () = self.until_room(plan), if !connection.welcome.may_hang_on_reconnect() => {}
        }
        // This ends the thread. It fails only if the connection has ended already.
        socket.shutdown(Shutdown::Both).ok();
        if let Some(run) = run {
            self.clear_note_when_safe(run, true).await;
        }
        Ok(())
    }
}
