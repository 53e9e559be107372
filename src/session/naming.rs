//! What a caller may say about a session, when creating it or later, and the limits on that.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tracedock_model::keeping::KEPT;
use tracedock_model::{Labels, Part, Project, RECORDING_ID, Session, SessionId};

use super::keeping::{self, check_keep_rules};
use crate::error::{Code, Result};

const MAX_LABELS: usize = 64;
const MAX_LABEL_NAME_BYTES: usize = 128;
/// This also limits a session's name, which is the default of a label. Postgres cannot index much more than 2 KiB.
const MAX_LABEL_VALUE_BYTES: usize = 1024;

/// Who sends a session, and to which project.
#[derive(Clone, Debug, Default)]
pub struct Sender {
    pub project: Project,
    /// The name of a token, a person or a CI job.
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct NewSession {
    /// Random if not given.
    pub id: Option<SessionId>,
    pub name: String,
    pub labels: Labels,
    pub format: String,
    pub started_at: Option<Timestamp>,
    pub sender: Sender,
    pub part: Option<Part>,
}

impl NewSession {
    pub fn check(&self) -> Result<()> {
        check_naming(&self.name, &self.labels)?;
        if let Some(part) = &self.part {
            check_keep_rules(part.keep_seconds, part.keep_if.as_deref())?;
        }
        check_text("the format", &self.format, MAX_LABEL_NAME_BYTES)
    }

    pub fn into_session(self) -> Result<Session> {
        self.check()?;
        let Self { id, name, labels, format, started_at, sender: Sender { project, name: owner }, part } = self;
        let started_at_unix_ns = started_at.map(|time| time.as_nanosecond().try_into()).transpose();
        let id = id.unwrap_or_else(SessionId::random);
        let mut session = Session { id, project, name, labels, format, owner, ..Session::default() };
        session.totals.started_at_unix_ns = started_at_unix_ns
            .map_err(|_| Code::InvalidRequest.with("started_at must be between the years 1678 and 2261"))?;
        if let Some(part) = part {
            join_recording(&mut session, part);
        }
        session.created_at = Timestamp::now();
        session.stream.last_heard = session.created_at;
        Ok(session)
    }
}

/// Makes the session a part, with the label that selects its recording.
pub fn join_recording(session: &mut Session, part: Part) {
    session.labels.insert(RECORDING_ID.to_owned(), part.recording_id.to_string());
    session.part = Some(part);
    // The labels may have been copied from a part that is kept.
    keeping::update_label(session);
}

#[derive(Clone, Debug, Default)]
pub struct SessionPatch {
    pub name: Option<String>,
    /// `None` removes the label.
    pub labels: BTreeMap<String, Option<String>>,
    pub pinned: Option<bool>,
}

impl SessionPatch {
    pub fn apply(&self, session: &mut Session) -> Result<()> {
        session.name = self.name.as_ref().unwrap_or(&session.name).clone();
        session.pinned = self.pinned.unwrap_or(session.pinned);
        keeping::forget_request_if_unpinned(session);
        for (name, value) in &self.labels {
            match value {
                Some(value) => session.labels.insert(name.clone(), value.clone()),
                None => session.labels.remove(name),
            };
        }
        check_naming(&session.name, &session.labels)
    }
}

fn check_naming(name: &str, labels: &Labels) -> Result<()> {
    check_text("the name", name, MAX_LABEL_VALUE_BYTES)?;
    // The server adds these two by itself, which must not make a session impossible to edit.
    let count = labels.keys().filter(|name| ![RECORDING_ID, KEPT].contains(&name.as_str())).count();
    if count > MAX_LABELS {
        let detail = format!("there are {count} labels, and the limit is {MAX_LABELS}");
        return Err(Code::InvalidRequest.with(detail));
    }
    for (name, value) in labels {
        if name.is_empty() {
            return Err(Code::InvalidRequest.with("a label needs a name"));
        }
        check_text("a label's name", name, MAX_LABEL_NAME_BYTES)?;
        check_text(&format!("the label {name:?}"), value, MAX_LABEL_VALUE_BYTES)?;
    }
    Ok(())
}

pub fn check_text(what: &str, text: &str, max_bytes: usize) -> Result<()> {
    if text.len() > max_bytes {
        return Err(Code::InvalidRequest.with(format!("{what} has {} bytes, and the limit is {max_bytes}", text.len())));
    }
    if text.contains('\0') {
        return Err(Code::InvalidRequest.with(format!("{what} holds a NUL character")));
    }
    Ok(())
}
