//! Sends one request, and decides after a refusal whether to keep it for later or to drop it and record the loss.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tracedock_model::{DiagnosticCode, Diagnostics, Project, SessionId};

use super::destination::Route;
use super::request::{Request, StoredSession};
use crate::{Client, Error};

/// The refusals that no retry, token or URL can cure.
const PERMANENT_REFUSALS: &[&str] = &["invalid_request", "conflict", "limit_exceeded", "unreadable"];

pub struct Sender {
    client: Client,
    /// The server that the requests were meant for.
    intended_url: String,
    /// The requests may have been meant for another project, whose sessions the client does not see.
    is_guess: bool,
    has_settled: bool,
    /// What was dropped of each session. The request that finishes the session carries it.
    losses: HashMap<SessionId, Diagnostics>,
    deleted: HashSet<SessionId>,
}

/// What there is to report of a request that needs no further attempt.
pub enum Outcome {
    Nothing,
    /// The first session went to this project.
    Settled(Project),
    /// The server wants the session to go on in a new part.
    Full(SessionId),
    Cut(Box<StoredSession>),
    Ended(Box<StoredSession>),
    Failed(String),
}

#[derive(Deserialize)]
struct Acknowledgement {
    #[serde(default)]
    full: bool,
}

/// A server that has no projects names none.
#[derive(Deserialize)]
struct Created {
    project: Option<Project>,
}

impl Sender {
    pub fn new(Route { client, is_guess }: Route, intended_url: String) -> Self {
        Self { client, intended_url, is_guess, has_settled: false, losses: HashMap::new(), deleted: HashSet::new() }
    }

    /// Makes one attempt. After an error the request is still worth keeping.
    pub fn send(&mut self, mut request: Request, body: &[u8]) -> Result<Outcome, Error> {
        if let Request::Finish { id, finish } = &mut request {
            finish.diagnostics.extend(self.losses.get(id).into_iter().flat_map(|losses| losses.iter().cloned()));
        }
        let sent = match request {
            Request::Create { .. } => request.send(&self.client, body).map(|created| self.settle(created)),
            Request::Batch { id, .. } => {
                let outcome = |Acknowledgement { full }| if full { Outcome::Full(id) } else { Outcome::Nothing };
                request.send(&self.client, body).map(outcome)
            }
            Request::Finish { ref finish, .. } if finish.cut => request.send(&self.client, body).map(Outcome::Cut),
            Request::Finish { .. } | Request::Upload { .. } => request.send(&self.client, body).map(Outcome::Ended),
            Request::Files { .. } => request.send(&self.client, body).map(|IgnoredAny| Outcome::Nothing),
        };
        let Err(error) = sent else { return sent };
        let is_bad_file = matches!(error, Error::Io(_));
        match request {
            _ if error.is_curable() => Err(error),
            Request::Upload { .. } if is_bad_file || error.has_code(&["unreadable"]) => {
                Ok(Outcome::Failed(error.to_string()))
            }
            Request::Batch { id, .. } | Request::Files { id, .. } | Request::Finish { id, .. }
                if error.has_code(&["not_found"]) =>
            {
                self.handle_missing_session(id)
            }
            Request::Batch { id, .. } if error.has_code(PERMANENT_REFUSALS) => {
                Ok(self.record_loss(id, DiagnosticCode::BatchRefused, &error))
            }
            Request::Files { id, .. } if is_bad_file || error.has_code(PERMANENT_REFUSALS) => {
                Ok(self.record_loss(id, DiagnosticCode::FilesRefused, &error))
            }
            _ => Err(error),
        }
    }

    /// From the first session on, each request names its project. A token that has lost the project is then refused,
    /// whereas it would else be told that the session does not exist.
    fn settle(&mut self, Created { project }: Created) -> Outcome {
        let Some(project) = project.filter(|_| !self.has_settled && !self.is_guess) else { return Outcome::Nothing };
        self.has_settled = true;
        self.client = self.client.in_project(Some(project.clone()));
        Outcome::Settled(project)
    }

    fn record_loss(&mut self, id: SessionId, code: DiagnosticCode, error: &Error) -> Outcome {
        self.losses.entry(id).or_default().push(code.loss(error.to_string()));
        Outcome::Nothing
    }

    fn handle_missing_session(&mut self, id: SessionId) -> Result<Outcome, Error> {
        if self.client.url() != self.intended_url {
            return Err(Error::Invalid(format!("session {id} began on {}; give that as --url", self.intended_url)));
        }
        if self.is_guess {
            let cause =
                format!("session {id} began in another project, or was deleted; flush with that project's token");
            return Err(Error::Invalid(cause));
        }
        let message = format!("session {id} was deleted from the server, so the rest of it is dropped");
        Ok(if self.deleted.insert(id) { Outcome::Failed(message) } else { Outcome::Nothing })
    }
}
