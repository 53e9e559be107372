//! The requests that put something into a server. Each is harmless to repeat, and can be written to the spool.

use jiff::Timestamp;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tracedock_model::{Diagnostic, Metadata, Part, SessionId};

use super::files::{LONG_TIMEOUT, Upload};
use crate::{Client, Error, NewSession, Session};

/// Its JSON form is stored in the spool, so the names here and in the types that it holds must not change.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Create {
        id: SessionId,
        session: NewSession,
        format: Option<String>,
        started_at: Timestamp,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        part: Option<Part>,
    },
    Batch {
        id: SessionId,
        number: u64,
    },
    Files {
        id: SessionId,
        upload: Upload,
    },
    Finish {
        id: SessionId,
        finish: Finish,
    },
    Upload {
        session: NewSession,
        upload: Upload,
    },
}

/// Which session a request needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Creates(SessionId),
    AddsTo(SessionId),
    /// An upload makes its own, and a damaged request is dropped.
    None,
}

impl Request {
    pub fn subject(&self) -> Subject {
        match *self {
            Self::Create { id, .. } => Subject::Creates(id),
            Self::Batch { id, .. } | Self::Files { id, .. } | Self::Finish { id, .. } => Subject::AddsTo(id),
            Self::Upload { .. } => Subject::None,
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Finish {
    pub batches: Option<u64>,
    pub end_reason: Option<String>,
    pub diagnostics: Vec<Diagnostic>,
    pub exit_status: Option<i32>,
    pub exit_signal: Option<i32>,
    pub metadata: Metadata,
    /// The capture goes on in the next part of its recording.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
}

impl Finish {
    pub fn because(loss: Diagnostic) -> Self {
        Self { end_reason: Some(loss.code.to_string()), diagnostics: vec![loss], ..Self::default() }
    }
}

/// The answer to a request that ends a session.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct StoredSession {
    pub session: Session,
    /// The whole answer, with the fields that [`Session`] leaves out.
    pub json: Value,
}

impl TryFrom<Value> for StoredSession {
    type Error = serde_json::Error;

    fn try_from(json: Value) -> Result<Self, Self::Error> {
        Ok(Self { session: Session::deserialize(&json)?, json })
    }
}

impl Request {
    pub fn create_now(id: SessionId, session: &NewSession) -> Self {
        Self::Create { id, session: session.clone(), format: None, started_at: Timestamp::now(), part: None }
    }

    /// Makes one attempt and gives the server's answer. Only a batch has a `body`.
    pub fn send<T: DeserializeOwned>(&self, client: &Client, body: &[u8]) -> Result<T, Error> {
        let post = |path: &str| client.request(Method::POST, path);
        match self {
            Self::Create { id, session: NewSession { name, labels }, format, started_at, part } => {
                let mut body =
                    json!({"id": id, "name": name, "labels": labels, "format": format, "started_at": started_at});
                if let Some(part) = part {
                    body["part"] = json!(part);
                }
                client.json(post("sessions").json(&body))
            }
            Self::Batch { id, number } => {
                client.json(client.request(Method::PUT, &format!("sessions/{id}/batches/{number}")).body(body.to_vec()))
            }
            Self::Files { id, upload } => upload.send(client, post(&format!("sessions/{id}/files"))),
            // The answer waits for the nesting pass, which takes as long as the session is large.
            Self::Finish { id, finish } => {
                client.json(post(&format!("sessions/{id}/finish")).json(finish).timeout(LONG_TIMEOUT))
            }
            Self::Upload { session: NewSession { name, labels }, upload } => {
                let labels = labels.iter().map(|(name, value)| ("label", format!("{name}={value}")));
                let query: Vec<_> = labels.chain(name.clone().map(|name| ("name", name))).collect();
                upload.send(client, post("uploads").query(&query))
            }
        }
    }
}
