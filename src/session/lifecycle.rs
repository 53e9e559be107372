//! How a session moves between states. No other file assigns [`Session::ending`].
//!
//! The state is not stored: [`Session::state`] derives it from the record. A session without an ending is `live`. One
//! that has ended is `empty` if it has no events, `complete` if its reason is `finished` and nothing is known to be
//! lost, and `partial` otherwise. So a late batch that fills the last gap turns `partial` into `complete` by itself.
//!
//! | From | Event | To | Function |
//! |---|---|---|---|
//! | any | its capture or upload ends | the source's reason | [`end`] |
//! | live, `stream_timed_out` | its sender finishes it | the sender's reason | [`finish`] |
//! | `complete` | its sender finishes it again and reports a loss | the sender's reason | [`finish`] |
//! | live stream | its sender is silent for too long | `stream_timed_out` | [`time_out`] |
//! | live rolling session | it is old, half full or silent | `finished` | [`time_out`] |
//! | live capture or upload | its server dies | `server_stopped` | [`free_lease`] |
//! | live capture or upload | its writer fails | `storage_failed` | [`free_lease`] |
//! | `server_stopped` capture | its server was only cut off, and is back | live | [`resume`] |
//!
//! A stream takes numbered batches in every state, and files until it is finished. A rolling session takes pushes only
//! while it is live. The `check_takes_` functions enforce that.

use tracedock_model::{Diagnostic, DiagnosticCode, Ending, FINISHED, Lease, Metadata, Session, State};

use super::schedule::Schedule;
use crate::error::{Code, Result};

/// A sender's request to end a stream or a rolling session.
pub struct Finish {
    /// How many batches were sent. `None` trusts that the last one arrived.
    pub batches: Option<u64>,
    pub ending: Ending,
    pub diagnostics: Vec<Diagnostic>,
    pub metadata: Metadata,
}

/// Replaces an ending that has another reason, since a retried upload may complete a session that was ended when its
/// server died. A mere repeat keeps the earlier time, from which retention counts.
pub fn end(session: &mut Session, ending: Ending) {
    if session.ending.as_ref().is_none_or(|earlier| earlier.reason != ending.reason) {
        session.ending = Some(ending);
    }
}

/// Finishing again can raise the number of batches, or report a loss in a session that looks complete. It changes
/// nothing else.
pub fn finish(session: &mut Session, finish: &Finish, some_missing: &[u64]) {
    session.stream.declared = session.stream.declared.max(finish.batches);
    session.stream.some_missing = some_missing.to_vec();
    let is_loss = finish.ending.reason != FINISHED || finish.diagnostics.iter().any(|diagnostic| diagnostic.data_lost);
    if is_unfinished(session) || (is_loss && session.state() == State::Complete) {
        session.totals.diagnostics.extend(finish.diagnostics.iter().cloned());
        session.add_metadata(&finish.metadata);
        session.ending = Some(finish.ending.clone());
    }
}

/// Does nothing if the session is no longer overdue, as when a batch has arrived since the caller looked.
pub fn time_out(session: &mut Session, schedule: &Schedule, some_missing: &[u64]) {
    if schedule.has_timed_out(session) {
        // Agents never finish their sessions, so a timeout is the proper end of a rolling one.
        let reason = if session.series.is_some() { FINISHED } else { DiagnosticCode::StreamTimedOut.as_str() };
        session.ending = Some(Ending::now(reason));
        session.stream.some_missing = some_missing.to_vec();
    }
}

/// Takes the lease from a writer that is gone. If that writer was the session's only source, the session ends.
pub fn free_lease(session: &mut Session, reason: DiagnosticCode) {
    if session.storage.lease.take().is_some_and(|lease| lease.is_source) {
        session.ending.get_or_insert_with(|| Ending::now(reason));
    }
    report_unfinished_file(session);
}

/// Records a loss if a writer that is gone stored only part of a file, so that its stream cannot end as complete.
pub fn report_unfinished_file(session: &mut Session) {
    if std::mem::take(&mut session.storage.file_is_partway) {
        let message = "the server stopped or failed while it added a file, so only the start of that is stored";
        session.totals.diagnostics.push(DiagnosticCode::Truncated.loss(message));
    }
}

/// Gives a capture its session back after its server was cut off from the database and taken for dead. That is safe
/// only if nothing has written to the session since the capture's last commit, which left it at `revision`.
pub fn resume(session: &mut Session, lease: Lease, revision: u64) {
    let is_untouched = session.storage.lease.is_none() && session.storage.revision == revision;
    if is_untouched && has_ended_with(session, DiagnosticCode::ServerStopped) {
        session.ending = None;
        session.storage.lease = Some(lease);
    }
}

pub fn check_takes_batches(session: &Session) -> Result<()> {
    if session.is_stream {
        return Ok(());
    }
    let Session { id, format, .. } = session;
    Err(Code::Conflict
        .with(format!("session {id} is read from one {format} source"))
        .hint("POST /api/v1/sessions makes one to send to"))
}

pub fn check_takes_files(session: &Session) -> Result<()> {
    check_takes_batches(session)?;
    if is_unfinished(session) {
        return Ok(());
    }
    Err(Code::Conflict.with(format!("session {} is finished; send files before finishing it", session.id)))
}

pub fn check_takes_pushes(session: &Session) -> Result<()> {
    if session.ending.is_none() { Ok(()) } else { Err(Code::Conflict.with("the rolling session has ended")) }
}

/// A timeout is only the server's guess that the sender has gone, so it does not count as finishing.
fn is_unfinished(session: &Session) -> bool {
    session.ending.is_none() || has_ended_with(session, DiagnosticCode::StreamTimedOut)
}

fn has_ended_with(session: &Session, reason: DiagnosticCode) -> bool {
    session.ending.as_ref().is_some_and(|ending| ending.reason == reason.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: Lease = Lease { server: 1, token: uuid::Uuid::nil(), is_source: true };

    fn stream() -> Session {
        let mut session = Session { is_stream: true, ..Session::default() };
        session.totals.has_content = true;
        session
    }

    fn finish_as(session: &mut Session, reason: &str, batches: Option<u64>) -> State {
        let ending = Ending::now(reason);
        finish(session, &Finish { batches, ending, diagnostics: Vec::new(), metadata: Metadata::new() }, &[]);
        session.state()
    }

    #[test]
    fn a_stream_that_timed_out_can_be_finished_and_a_late_batch_completes_it() {
        let mut session = stream();
        time_out(&mut session, &Schedule { stream_timeout: std::time::Duration::MAX, ..Schedule::default() }, &[]);
        assert_eq!(session.state(), State::Live);
        time_out(&mut session, &Schedule::default(), &[]);
        assert_eq!(session.end_reason(), Some("stream_timed_out"));
        assert!(check_takes_files(&session).is_ok());
        assert_eq!(finish_as(&mut session, FINISHED, Some(1)), State::Partial);
        assert!(check_takes_files(&session).is_err() && check_takes_batches(&session).is_ok());
        session.stream.received = 1;
        assert_eq!(session.state(), State::Complete);
    }

    #[test]
    fn finishing_again_can_report_a_loss_but_cannot_hide_one() {
        let mut session = stream();
        assert_eq!(finish_as(&mut session, FINISHED, None), State::Complete);
        assert_eq!(finish_as(&mut session, "crashed", None), State::Partial);
        assert_eq!(finish_as(&mut session, FINISHED, None), State::Partial);
    }

    #[test]
    fn a_rolling_session_ends_properly_by_timing_out() {
        let mut session = Session { series: Some("labels".to_owned()), ..stream() };
        time_out(&mut session, &Schedule::default(), &[]);
        assert_eq!(session.state(), State::Complete);
        assert!(check_takes_pushes(&session).is_err());
    }

    #[test]
    fn only_a_lost_source_ends_a_session_and_only_an_untouched_capture_resumes() {
        for (is_source, reason, revision, expected) in [
            (false, DiagnosticCode::ServerStopped, 0, None),
            (true, DiagnosticCode::ServerStopped, 0, None),
            (true, DiagnosticCode::ServerStopped, 1, Some("server_stopped")),
            (true, DiagnosticCode::StorageFailed, 0, Some("storage_failed")),
        ] {
            let mut session = stream();
            session.storage.lease = Some(Lease { is_source, ..SOURCE });
            free_lease(&mut session, reason);
            assert_eq!(session.ending.is_some(), is_source);
            session.storage.revision = revision;
            resume(&mut session, SOURCE, 0);
            assert_eq!(session.end_reason(), expected);
            end(&mut session, Ending::now(FINISHED));
            assert_eq!(session.state(), State::Complete);
        }
    }
}
