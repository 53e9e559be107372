//! A session as we ask for it, and as the server describes it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tracedock_model::{Project, State};

/// The name and labels that a session starts with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NewSession {
    /// Without one, a session is named after its first file, or `stream`.
    pub name: Option<String>,
    /// The labels that selectors match.
    pub labels: BTreeMap<String, String>,
}

impl NewSession {
    /// A session with this name and no labels.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Adds a label, for selectors such as `{branch="main"}`.
    #[must_use]
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(name.into(), value.into());
        self
    }
}

/// One capture or upload. `Client::get` gives the fields that are not here.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Session {
    /// A UUID.
    pub id: String,
    /// `default` on a server that has no projects.
    #[serde(default)]
    pub project: Project,
    /// The name that lists show.
    pub name: String,
    /// The labels that selectors match.
    pub labels: BTreeMap<String, String>,
    /// `tracy`, `stream`, or the format of the uploaded file.
    pub format: String,
    /// Whether it holds all that its source recorded.
    pub state: State,
    /// `finished` for a source that ended properly. `None` while it is live.
    pub end_reason: Option<String>,
    /// When the server created it, in the form of RFC 3339.
    pub created_at: String,
    /// The time that it covers. `None` where the source has no times.
    pub duration_ns: Option<i64>,
    /// The space that it takes on the server.
    pub stored_bytes: u64,
    /// How many events of each kind it holds: `spans`, `messages`, `samples` and so on.
    pub counts: BTreeMap<String, u64>,
    /// What went wrong. A session that is partial or empty has at least one.
    pub diagnostics: Vec<Diagnostic>,
}

/// Something that went wrong in a capture.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// `info`, `warning` or `error`.
    pub severity: String,
    /// A stable word for the kind of trouble.
    pub code: String,
    /// What happened, where and how much.
    pub message: String,
    /// How often it happened.
    pub count: u64,
}
