//! A session's record: its identity, how much it holds and how it ended. Its state is derived from those.

pub mod clocks;
pub mod keeping;
pub mod project;
pub mod recording;
pub mod run_clock;
pub mod sample_index;
pub mod selector;
pub mod timer;

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use uuid::Uuid;

use crate::keeping::Keeping;
use crate::{
    Batch, Counts, Diagnostic, DiagnosticCode, Diagnostics, FileClock, Metadata, Part, Project, SampleIndex, TimeRange,
};

pub type Labels = BTreeMap<String, String>;

/// The label that defaults to the session's name.
pub const SERVICE_NAME: &str = "service_name";
/// The `end_reason` of a source that ended properly. Any other makes a session `partial`.
pub const FINISHED: &str = "finished";
const MAX_METADATA_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub Uuid);

impl SessionId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for SessionId {
    type Err = uuid::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// Still receiving. Every query works.
    Live,
    /// The source ended properly and nothing is known to be lost.
    Complete,
    /// Something is lost. `end_reason` and the diagnostics say what.
    Partial,
    /// It ended with no events. The diagnostics say why.
    Empty,
}

impl State {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Stored as JSON, so a new field needs only a default. A server that does not know a field keeps it as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The session's number in the database. Later sessions have higher numbers.
    #[serde(skip)]
    pub key: i64,
    pub id: SessionId,
    /// It never changes.
    #[serde(skip_serializing_if = "Project::is_default")]
    pub project: Project,
    pub name: String,
    pub labels: Labels,
    pub format: String,
    pub created_at: Timestamp,
    /// A stream takes numbered batches and files until its sender finishes it. Any other session has one source, which
    /// the server reads itself.
    pub is_stream: bool,
    /// The name of the token, person or CI job that created the session or its target.
    pub owner: Option<String>,
    /// Set for a rolling session: the hash of the label set whose pushes it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    /// Set for a scraped session: its target's interval, or the longest if it has had several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scrape_interval_seconds: Option<u32>,
    /// Set for a part of a recording.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    #[serde(skip_serializing_if = "Keeping::is_blank")]
    pub keeping: Keeping,
    /// Retention never deletes a pinned session.
    pub pinned: bool,
    /// These cover both the blocks and the tail.
    pub totals: Totals,
    /// Stored apart from the record and left empty in lists of sessions, since it can be large.
    #[serde(skip)]
    pub metadata: Metadata,
    pub ending: Option<Ending>,
    pub stream: Stream,
    pub storage: Storage,
    /// The idempotency keys of the uploads that are stored in the session.
    pub upload_keys: Vec<String>,
    /// The size and checksum of what was sent under each key, where all of it was read.
    pub upload_fingerprints: BTreeMap<String, String>,
    /// The clocks of the files that were added to a stream. They decide where on the timeline the next file goes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub file_clocks: Vec<FileClock>,
}

/// What a session's record takes from its batches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub counts: Counts,
    /// How many spans the latest snapshot of open spans has.
    pub running_spans: Option<u64>,
    pub range: TimeRange,
    pub has_content: bool,
    pub samples: SampleIndex,
    pub diagnostics: Diagnostics,
    pub started_at_unix_ns: Option<i64>,
    pub duration_ns: Option<i64>,
}

impl Totals {
    pub fn of(batch: &Batch) -> Self {
        Self {
            counts: batch.counts(),
            running_spans: batch.open_spans.as_ref().map(|spans| spans.len() as u64),
            range: batch.time_range(),
            has_content: batch.has_content(),
            samples: SampleIndex::of(batch),
            diagnostics: batch.diagnostics.clone(),
            started_at_unix_ns: batch.started_at_unix_ns,
            duration_ns: batch.duration_ns,
        }
    }

    pub fn merge(&mut self, later: &Self) {
        self.counts += later.counts;
        self.running_spans = later.running_spans.or(self.running_spans);
        self.range.merge(later.range);
        self.has_content |= later.has_content;
        self.samples.merge(&later.samples);
        self.diagnostics.extend(later.diagnostics.iter().cloned());
        self.started_at_unix_ns = later.started_at_unix_ns.or(self.started_at_unix_ns);
        self.duration_ns = later.duration_ns.max(self.duration_ns);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub reason: String,
    pub at: Timestamp,
    pub exit_status: Option<i32>,
    pub exit_signal: Option<i32>,
    /// The source goes on in the next part of its recording, and so does the work that was open.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
}

impl Ending {
    pub fn now(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), at: Timestamp::now(), ..Self::default() }
    }
}

/// The numbered batches that have arrived.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stream {
    pub received: u64,
    /// One more than the highest number.
    pub end: u64,
    /// The number of batches that the sender gave when it finished the stream.
    pub declared: Option<u64>,
    /// Some of the missing numbers, for the diagnostic.
    pub some_missing: Vec<u64>,
    /// The number of the batch that the latest snapshot of open spans came in.
    pub snapshot_batch: u64,
    pub last_heard: Timestamp,
    pub tail: Tail,
}

impl Stream {
    pub fn expected(&self) -> u64 {
        self.end.max(self.declared.unwrap_or(0))
    }

    pub fn missing(&self) -> u64 {
        self.expected() - self.received
    }
}

/// The batches that are stored as they came and wait to become blocks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Tail {
    pub batches: u64,
    pub bytes: u64,
    /// About how much memory they take once decoded.
    pub weight: u64,
    pub since: Option<Timestamp>,
}

impl Tail {
    /// Subtracts the batches that have become blocks. Any that remain arrived during the compaction.
    pub fn remove(&mut self, compacted: &Self) {
        if compacted.batches > 0 {
            self.batches -= compacted.batches;
            self.bytes -= compacted.bytes;
            self.weight -= compacted.weight;
            self.since = (self.batches > 0).then(Timestamp::now);
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Storage {
    pub block_bytes: u64,
    pub catalog_bytes: u64,
    pub summary_bytes: u64,
    /// The size of the catalog's largest table.
    pub definitions: u64,
    /// The bytes of all the catalog's names.
    pub name_bytes: u64,
    /// Counts the writers' commits.
    pub revision: u64,
    /// Lets a writer that lost the answer to its commit see that it went through.
    pub last_commit: Uuid,
    pub next_block: i64,
    /// Some stored spans await the nesting pass.
    pub awaits_nesting: bool,
    pub has_original: bool,
    /// The lease's holder has committed part of a file that it is adding to a stream.
    pub file_is_partway: bool,
    pub lease: Option<Lease>,
    /// When background work next looks at the session.
    pub due: Option<Timestamp>,
}

/// The right to add blocks and rewrite the summary, which one writer holds at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    pub server: i64,
    pub token: Uuid,
    /// Whether the holder is the session's only source (a Tracy connection, an upload). If so, the session ends when
    /// the holder dies.
    pub is_source: bool,
}

impl Session {
    pub fn state(&self) -> State {
        match self.end_reason() {
            None => State::Live,
            Some(_) if !self.totals.has_content => State::Empty,
            Some(FINISHED) if self.totals.diagnostics.first_loss().is_none() => State::Complete,
            Some(_) => State::Partial,
        }
    }

    pub fn end_reason(&self) -> Option<&str> {
        Some(match &*self.ending.as_ref()?.reason {
            FINISHED if self.stream.missing() > 0 => DiagnosticCode::BatchesMissing.as_str(),
            FINISHED => self.totals.diagnostics.first_loss().map_or(FINISHED, |loss| loss.code.as_str()),
            reason => reason,
        })
    }

    pub fn counts(&self) -> Counts {
        let Totals { counts, running_spans, .. } = self.totals;
        let running_spans = running_spans.filter(|_| !self.is_cut()).unwrap_or(0);
        Counts { open_spans: counts.open_spans + running_spans, ..counts }
    }

    /// Whether its source went on in the next part of a recording. That part counts the work that was running.
    pub fn is_cut(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_cut)
    }

    /// Whether it begins at a cut. What starts before its offset 0 began in an earlier part.
    pub fn follows_cut(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.number > 0)
    }

    /// Whether it holds only a stretch of its program's run, so that its figures are not those of a run.
    pub fn is_fragment(&self) -> bool {
        self.is_cut() || self.follows_cut()
    }

    /// The wall-clock time of offset 0. Where the source has no clock, the time of creation stands in.
    pub fn started_at(&self) -> Timestamp {
        let given = self.totals.started_at_unix_ns.and_then(|unix_ns| Timestamp::from_nanosecond(unix_ns.into()).ok());
        given.unwrap_or(self.created_at)
    }

    /// The offset of a wall-clock time that is given in nanoseconds since 1970.
    pub fn offset_ns(&self, unix_ns: i128) -> i64 {
        (unix_ns - self.started_at().as_nanosecond()).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// The time from the session's start, or its first event if that is earlier, to [`Self::end_ns`]. The time before a
    /// cut belongs to the earlier part.
    pub fn duration_ns(&self) -> Option<i64> {
        let (first_ns, last_ns) = self.totals.range.bounds().unzip();
        let end_ns = last_ns.max(self.totals.duration_ns)?;
        Some(end_ns.saturating_sub(first_ns.filter(|_| !self.follows_cut()).unwrap_or(0).min(0)))
    }

    /// The offset at which the last event ends, or the run if that is later.
    pub fn end_ns(&self) -> i64 {
        let last_ns = self.totals.range.bounds().map(|(_, last_ns)| last_ns);
        last_ns.max(self.totals.duration_ns).unwrap_or(0)
    }

    /// The wall-clock times, in milliseconds since 1970, that enclose the session's start and all its events.
    pub fn wall_clock_ms(&self) -> (i64, i64) {
        let (first_ns, last_ns) = self.totals.range.bounds().unwrap_or_default();
        let at =
            |offset_ns: i64| (self.started_at().as_nanosecond() + i128::from(offset_ns)).div_euclid(1_000_000) as i64;
        (at(first_ns.min(0)), at(last_ns.max(self.totals.duration_ns.unwrap_or(0))))
    }

    pub fn stored_bytes(&self) -> u64 {
        self.storage.block_bytes + self.storage.catalog_bytes + self.storage.summary_bytes + self.stream.tail.bytes
    }

    /// When the session ended or last got a batch. `None` while it is live or pinned, and so safe from retention.
    pub fn idle_since(&self) -> Option<Timestamp> {
        self.ending.as_ref().filter(|_| !self.pinned).map(|ending| ending.at.max(self.stream.last_heard))
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).or((name == SERVICE_NAME).then_some(&self.name)).map(String::as_str)
    }

    /// The labels that selectors see.
    pub fn effective_labels(&self) -> Labels {
        let mut labels = self.labels.clone();
        labels.entry(SERVICE_NAME.to_owned()).or_insert_with(|| self.name.clone());
        labels
    }

    pub fn add_metadata(&mut self, metadata: &Metadata) {
        if metadata.is_empty() {
            return;
        }
        let size = |key: &String, value: &serde_json::Value| key.len() + value.to_string().len();
        let kept = self.metadata.iter().filter(|(key, _)| !metadata.contains_key(*key));
        let mut room = MAX_METADATA_BYTES.saturating_sub(kept.map(|(key, value)| size(key, value)).sum());
        for (key, value) in metadata {
            if let Some(left) = room.checked_sub(size(key, value)) {
                room = left;
                self.metadata.insert(key.clone(), value.clone());
            } else {
                let message = format!("{key:?} is left out, since metadata is limited to {MAX_METADATA_BYTES} bytes");
                self.totals.diagnostics.push(DiagnosticCode::MetadataTooLarge.warning(message));
            }
        }
    }

    /// The main reason why the session lacks events that its source recorded, if there is one.
    pub fn loss(&self) -> Option<Diagnostic> {
        let Some(reason) = self.end_reason() else {
            return Some(DiagnosticCode::Live.loss("its source was still sending"));
        };
        let losses: Vec<_> = self.diagnostics().into_iter().filter(|diagnostic| diagnostic.data_lost).collect();
        let unexplained = || (reason != FINISHED).then(|| DiagnosticCode::from(reason).loss("the source ended early"));
        losses.iter().find(|loss| loss.code.as_str() == reason).or(losses.first()).cloned().or_else(unexplained)
    }

    /// The stored diagnostics, and those derived from the ending. A session that is not complete always has a reason
    /// here.
    ///
    /// The derived ones are not stored, because a late batch or a finish can make them untrue.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let mut all = self.totals.diagnostics.to_vec();
        let Some(Ending { reason, .. }) = &self.ending else { return all };
        let code = DiagnosticCode::from(reason.as_str());
        if reason != FINISHED && all.iter().all(|known| known.code != code) {
            use DiagnosticCode::{ServerStopped, StorageFailed, StreamTimedOut};
            let message = match code {
                StreamTimedOut => "the sender went quiet without finishing; it can still send batches and finish",
                ServerStopped => "the server stopped during the capture; what it had committed is kept",
                StorageFailed => "the server could not store the rest of the capture; its log says why",
                _ => &format!("the source ended early: {reason}"),
            };
            all.push(code.loss(message));
        }
        let Stream { declared, end, some_missing, .. } = &self.stream;
        let missing = self.stream.missing();
        if missing > 0 {
            let expected = self.stream.expected();
            let among = if some_missing.is_empty() { String::new() } else { format!(", among them {some_missing:?}") };
            let message = format!("{missing} of {expected} batches never arrived{among}; they can still be sent");
            all.push(DiagnosticCode::BatchesMissing.loss(message).times(missing));
        }
        if let Some(declared) = declared.filter(|declared| declared < end) {
            let message = format!("the sender declared {declared} batches and sent number {}, which is kept", end - 1);
            all.push(DiagnosticCode::UndeclaredBatches.warning(message));
        }
        if !self.totals.has_content && all.is_empty() {
            all.push(DiagnosticCode::NoEvents.warning("the source ended without recording any event"));
        }
        all.extend(self.keeping.verdict.iter().flat_map(|verdict| verdict.warnings.iter().cloned()));
        all
    }
}
