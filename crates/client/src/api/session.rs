//! A session with all of its fields.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_model::keeping::KeepReason;
use tracedock_model::{Counts, Diagnostic, Labels, Metadata, Part, Project, Session, State};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Session)]
pub struct SessionBody {
    pub id: String,
    #[serde(default)]
    #[schema(required)]
    pub project: Project,
    /// The token, person or CI job that sent it, or that made its target. A rolling session has its first sender.
    pub sent_by: Option<String>,
    pub name: String,
    #[schema(value_type = BTreeMap<String, String>)]
    pub labels: Labels,
    /// `tracy`, `stream`, `pyroscope`, `otlp`, or the format of the uploaded file.
    pub format: String,
    pub state: State,
    /// `finished` for a source that ended properly. Null while live.
    pub end_reason: Option<String>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    /// The time of day of offset 0. Where the source has no clock, it is `created_at`.
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub ended_at: Option<Timestamp>,
    pub duration_ns: Option<i64>,
    /// The start of the earliest event, which may be negative.
    pub first_ns: Option<i64>,
    /// The end of the latest event.
    pub last_ns: Option<i64>,
    pub stored_bytes: u64,
    pub counts: Counts,
    pub diagnostics: Vec<Diagnostic>,
    /// How many numbered batches have arrived.
    pub batches: u64,
    /// Retention never deletes it, and a request only with `force`.
    pub pinned: bool,
    /// Its place in a recording. It is left out for a session that is not a part of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// It ended at a cut, and its source goes on in the next part of the recording.
    #[serde(default)]
    pub cut: bool,
    /// Why it outlasts its recording's `keep_seconds`. The label `kept` has the first of these.
    #[serde(default)]
    pub kept: Vec<KeepReason>,
    /// The uploaded bytes can be downloaded.
    pub has_original: bool,
    pub exit_status: Option<i32>,
    pub exit_signal: Option<i32>,
    /// Facts about the run: the program, the host, its output. Lists leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Metadata>,
}

impl From<Session> for SessionBody {
    fn from(session: Session) -> Self {
        let (first_ns, last_ns) = session.totals.range.bounds().unzip();
        let ending = session.ending.as_ref();
        Self {
            id: session.id.to_string(),
            state: session.state(),
            end_reason: session.end_reason().map(str::to_owned),
            created_at: session.created_at,
            started_at: session.started_at(),
            ended_at: ending.map(|ending| ending.at),
            duration_ns: session.duration_ns(),
            first_ns,
            last_ns,
            stored_bytes: session.stored_bytes(),
            counts: session.counts(),
            diagnostics: session.diagnostics(),
            batches: session.stream.received,
            pinned: session.pinned,
            has_original: session.storage.has_original,
            exit_status: ending.and_then(|ending| ending.exit_status),
            exit_signal: ending.and_then(|ending| ending.exit_signal),
            cut: session.is_cut(),
            kept: session.keeping.reasons(),
            part: session.part,
            project: session.project,
            sent_by: session.owner,
            name: session.name,
            labels: session.labels,
            format: session.format,
            metadata: Some(session.metadata),
        }
    }
}

impl SessionBody {
    pub fn without_metadata(session: Session) -> Self {
        Self { metadata: None, ..session.into() }
    }
}

/// The parts that a request to keep a recording has pinned.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct KeptRecording {
    pub count: u64,
    /// The parts in order, or the newest 1000 of them.
    pub items: Vec<SessionBody>,
}
