//! Tells the user how a capture came out.

use anyhow::ensure;
use tracedock_client::delivery::CutParts;
use tracedock_client::{Session, State};

use crate::cli::print;

/// How a capture came out, as an exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Stored = 0,
    Empty = 3,
    Partial = 4,
    Spooled = 5,
}

/// Prints what became of the parts of a recording that ended at a cut.
pub fn summarise_cut_parts(recording_id: &str, CutParts { count, incomplete }: CutParts) -> Status {
    let state = if incomplete == 0 { "all complete".to_owned() } else { format!("{incomplete} partial") };
    let recording_id = print::plain(recording_id);
    print::note(format!("earlier parts with the label recording_id={recording_id}: {count} sent, {state}"));
    if incomplete == 0 { Status::Stored } else { Status::Partial }
}

/// Prints a stored session's summary on standard error.
pub fn summarise(session: &Session) -> anyhow::Result<Status> {
    const MAX_DIAGNOSTICS: usize = 8;
    ensure!(session.state != State::Live, "the server did not end session {}", session.id);
    let time = session.duration_ns.filter(|_| session.state != State::Empty).map(print::duration);
    let time = time.map(|time| format!(" in {time}")).unwrap_or_default();
    print::note(format!("{} is {}: {}{time}", print::plain(&session.name), session.state, print::contents(session)));
    let notable: Vec<_> = session.diagnostics.iter().filter(|diagnostic| diagnostic.severity != "info").collect();
    for diagnostic in notable.iter().take(MAX_DIAGNOSTICS) {
        print::note(print::plain(&format!("{}: {}", diagnostic.severity, diagnostic.message)));
    }
    if notable.len() > MAX_DIAGNOSTICS {
        print::note(format!("`tracedock show {}` has the other diagnostics", session.id));
    }
    Ok(match session.state {
        State::Empty => Status::Empty,
        State::Partial => Status::Partial,
        State::Complete | State::Live => Status::Stored,
    })
}
