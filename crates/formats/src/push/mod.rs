//! Reads what agents push continuously: Pyroscope's profiles, and OpenTelemetry's traces and profiles. Each push becomes
//! one batch.

mod counts;
pub mod otlp;
pub mod pyroscope;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use ring::digest::{Context, SHA256};
use tracedock_analysis::RunningTotal;
use tracedock_model::limits::{LimitExceeded, Limits};
use tracedock_model::{Batch, InputError, Labels, Sink, Stopped, wire};

use crate::common::protobuf::{Value, fields};
use crate::{ReadError, Recorder};

const MAX_PUSHES: usize = 4096;
/// The events of a request may take this many times the largest batch's size in memory.
const MAX_EXPANSION: u64 = 4;

/// Profiles or spans that go to one session.
pub struct Push {
    pub format: &'static str,
    pub name: String,
    pub labels: Labels,
    /// A hash of the content, by which a push that is sent again is recognised.
    pub digest: [u8; 16],
    /// The events, whose times are nanoseconds since 1970.
    pub batch: Batch,
    /// The metrics that have no values until the label set's previous profile is subtracted.
    pub running_totals: Vec<RunningTotal>,
    /// Set for a scrape.
    pub timing: Option<ScrapeTiming>,
    /// How many spans or profiles it has, which is what OTLP counts if it is rejected.
    pub items: u64,
}

#[derive(Clone, Copy)]
pub struct ScrapeTiming {
    pub interval_seconds: u32,
    /// Its totals have no growth unless the previous profile is at most this much older.
    pub max_gap: Duration,
}

/// The pushes of one request, which share its limits.
pub struct Pushes {
    pub read: Vec<Push>,
    /// The error of the first profile or resource that was refused.
    pub refusal: Option<InputError>,
    /// How many spans or profiles were refused.
    pub refused: u64,
    limits: Limits,
    inflated_bytes: u64,
    weight: usize,
}

impl Pushes {
    pub fn new(limits: Limits) -> Self {
        Self { read: Vec::new(), refusal: None, refused: 0, limits, inflated_bytes: 0, weight: 0 }
    }

    /// About how much memory the pushes take.
    pub fn weight(&self) -> usize {
        self.weight
    }

    fn add(&mut self, push: Result<Push, InputError>) {
        match push {
            Ok(push) if self.read.len() < MAX_PUSHES => self.read.push(push),
            Ok(push) => self.refuse(too_many_pushes(), push.items),
            Err(error) => self.refuse(error, 1),
        }
    }

    fn refuse(&mut self, error: InputError, items: u64) {
        self.refusal.get_or_insert(error);
        self.refused += items;
    }

    fn max_weight(&self) -> u64 {
        self.limits.max_batch_size.saturating_mul(MAX_EXPANSION)
    }

    /// Counts memory that a push takes beside its batch. It fails once the request has none left.
    fn keep(&mut self, bytes: usize) -> Result<(), InputError> {
        self.weight += bytes;
        if self.weight as u64 >= self.max_weight() { Err(too_heavy(self.max_weight()).into()) } else { Ok(()) }
    }

    /// Compression is detected from the bytes: senders compress a request, its parts or both, and not all say so.
    fn inflate(&mut self, bytes: &Bytes) -> Result<Bytes, InputError> {
        if !wire::is_compressed(bytes) {
            return Ok(bytes.clone());
        }
        let limit = self.limits.max_batch_size;
        if self.inflated_bytes > limit {
            return Err(LimitExceeded::bytes("the inflated request", limit, "max-batch-size").into());
        }
        let plain = wire::inflate(bytes, limit);
        self.inflated_bytes += plain.as_ref().map_or(limit, |plain| plain.len() as u64);
        plain
    }

    /// Gathers all that `read` records into one batch.
    fn record(&mut self, read: impl FnOnce(&Recorder) -> Result<(), ReadError>) -> Result<Batch, InputError> {
        self.keep(0)?;
        let limit = self.max_weight();
        let max_bytes = usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(self.weight);
        let batch = Rc::new(Cell::new(Batch::default()));
        let limits = Limits {
            max_reader_memory: limit.min(self.limits.max_reader_memory),
            // Only a few pushes are read at once and none may wait for an upload, so they do not share uploads' memory.
            upload_memory: Default::default(),
            ..self.limits.clone()
        };
        let weight = Rc::new(Cell::new(0));
        let sink = OneBatch { batch: batch.clone(), weight: weight.clone(), max_bytes, limit };
        let recorder = Recorder::new(Box::new(sink), limits);
        recorder.set_origin(0);
        let outcome = read(&recorder);
        recorder.flush();
        // A push that is refused counts too, which bounds the work. It leaves the others what it did not use.
        self.weight += weight.get();
        if let Some(stopped) = recorder.stopped() {
            return Err(InputError::TooLarge(stopped.to_string()));
        }
        outcome?;
        Ok(Batch { self_contained: true, ..batch.take() })
    }
}

/// A sink that takes a single batch. A recorder writes early only when a batch reaches `max_bytes`, which is refused.
struct OneBatch {
    batch: Rc<Cell<Batch>>,
    /// About how much memory all that was written took.
    weight: Rc<Cell<usize>>,
    max_bytes: usize,
    limit: u64,
}

impl Sink for OneBatch {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.weight.update(|weight| weight + batch.weight() + batch.name_bytes() + size_of_val(&batch.sites[..]));
        if batch.weight() >= self.max_bytes {
            return Err(too_heavy(self.limit).into());
        }
        self.batch.set(std::mem::take(batch));
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    fn batch_bytes(&self) -> usize {
        self.max_bytes
    }
}

fn too_heavy(limit: u64) -> LimitExceeded {
    LimitExceeded::bytes("the decoded request", limit, "max-batch-size")
}

fn too_many_pushes() -> InputError {
    LimitExceeded::fixed("the number of profiles or resources in a request", MAX_PUSHES).into()
}

/// Hashes a list of byte strings. Their lengths are included, so moving a border between two changes the hash.
pub fn digest_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 16] {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    *context.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes")
}

/// The occurrences of a repeated message field. Taking them one at a time keeps a hostile request from being
/// expanded in memory as a whole.
fn messages(message: &[u8], wanted: u32) -> impl Iterator<Item = Result<&[u8], ReadError>> {
    fields(message).filter_map(move |field| match field {
        Ok((number, Value::Bytes(bytes))) if number == wanted => Some(Ok(bytes)),
        Ok((number, _)) if number == wanted => Some(Err(invalid(format!("field {number} is not a message")))),
        Ok(_) => None,
        Err(error) => Some(Err(invalid(error))),
    })
}

fn invalid(reason: impl std::fmt::Display) -> ReadError {
    ReadError::Unreadable(format!("the request is not valid: {reason}"))
}

impl From<ReadError> for InputError {
    fn from(error: ReadError) -> Self {
        InputError::Unreadable(error.to_string())
    }
}
