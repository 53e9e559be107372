//! Decides what a refusal means: keep the request for later, or give it up and have the session say so.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use tracedock_model::{Diagnostic, DiagnosticCode, Diagnostics, SessionId};

use crate::{Client, Error, Request};

/// The refusals that no retry, token or URL can cure.
const HOPELESS: &[&str] = &["invalid_request", "conflict", "limit_exceeded", "unreadable"];

pub struct Courier {
    client: Client,
    /// The server that the requests were meant for.
    home_url: String,
    losses: HashMap<SessionId, Diagnostics>,
    deleted: HashSet<SessionId>,
}

/// A request that needs no further attempt.
pub enum Settled {
    Quietly,
    /// With the session that it ended.
    Ended(Value),
    Failed(String),
}

impl Courier {
    pub fn new(client: Client, home_url: String) -> Self {
        Self { client, home_url, losses: HashMap::new(), deleted: HashSet::new() }
    }

    /// Makes one attempt. After an error the request is still worth keeping.
    pub fn deliver(&mut self, mut request: Request, body: &[u8]) -> Result<Settled, Error> {
        if let Request::Finish { id, finish } = &mut request {
            finish.diagnostics.extend(self.losses.get(id).into_iter().flat_map(|losses| losses.iter().cloned()));
        }
        let error = match (request.send(&self.client, body), &request) {
            (Ok(session), Request::Finish { .. } | Request::Upload { .. }) => return Ok(Settled::Ended(session)),
            (Ok(_), _) => return Ok(Settled::Quietly),
            (Err(error), _) => error,
        };
        let is_bad_file = matches!(error, Error::Io(_));
        match request {
            Request::Upload { .. } if is_bad_file || error.has_code(&["unreadable"]) => {
                Ok(Settled::Failed(error.to_string()))
            }
            Request::Batch { id, .. } | Request::Files { id, .. } | Request::Finish { id, .. }
                if error.has_code(&["not_found"]) =>
            {
                self.give_up_on(id)
            }
            Request::Batch { id, .. } if error.has_code(HOPELESS) => {
                Ok(self.lose(id, DiagnosticCode::BatchRefused, &error))
            }
            Request::Files { id, .. } if is_bad_file || error.has_code(HOPELESS) => {
                Ok(self.lose(id, DiagnosticCode::FilesRefused, &error))
            }
            _ => Err(error),
        }
    }

    fn lose(&mut self, id: SessionId, code: DiagnosticCode, error: &Error) -> Settled {
        self.losses.entry(id).or_default().push(Diagnostic::loss(code, error.to_string()));
        Settled::Quietly
    }

    fn give_up_on(&mut self, id: SessionId) -> Result<Settled, Error> {
        if self.client.url() != self.home_url {
            return Err(Error::Invalid(format!("session {id} began on {}; give that as --url", self.home_url)));
        }
        if self.deleted.insert(id) {
            return Ok(Settled::Failed(format!(
                "session {id} was deleted from the server, so the rest of it is dropped"
            )));
        }
        Ok(Settled::Quietly)
    }
}
