//! Turns a source's batches into requests.

use std::mem::take;
use std::sync::Arc;

use tracedock_model::{Batch, DiagnosticCode, SessionId, wire};

use super::outbox::Outbox;
use super::secrets::Secrets;

const ZSTD_LEVEL: i32 = 1;

/// Masks and compresses one session's batches and queues them in an outbox. If the outbox is full and the server takes
/// nothing, events are dropped and counted. The source goes on, so that the capture resumes when the server does.
pub struct Relay {
    outbox: Arc<Outbox>,
    pub id: SessionId,
    secrets: Arc<Secrets>,
    /// What the dropped batches held besides events. It goes with the next batch, whose events may need these names.
    unsent: Batch,
    dropped_events: u64,
    relayed: Relayed,
    has_masked: bool,
}

/// What a relay knows of its session without asking the server.
#[derive(Default)]
pub struct Relayed {
    pub has_content: bool,
    pub has_loss: bool,
}

impl Relay {
    pub fn new(outbox: Arc<Outbox>, id: SessionId, secrets: Arc<Secrets>) -> Self {
        let unsent = Batch::default();
        Self { outbox, id, secrets, unsent, dropped_events: 0, relayed: Relayed::default(), has_masked: false }
    }

    pub fn close(mut self) -> Relayed {
        if self.dropped_events > 0 {
            let (cause, remedy) = if self.outbox.has_spool() {
                ("the spool was full", "raise --spool-size, or run `tracedock flush` to empty it")
            } else {
                ("there was no spool", "give --spool a folder that can be written")
            };
            let count = self.dropped_events;
            let message = format!("{cause} while the server took nothing, so {count} events were dropped; {remedy}");
            self.unsent.diagnostics.push(DiagnosticCode::SpoolFull.loss(message).times(count));
        }
        if self.has_masked {
            let message = "secrets in the events were replaced by stars";
            self.unsent.diagnostics.push(DiagnosticCode::SecretsMasked.info(message));
        }
        let last = take(&mut self.unsent);
        if !last.is_empty() {
            self.enqueue(&last, true);
        }
        self.relayed
    }

    fn enqueue(&mut self, batch: &Batch, is_vital: bool) -> bool {
        let mut plain = wire::encode(batch);
        self.has_masked |= self.secrets.mask_data(&mut plain);
        let body = zstd::bulk::compress(&plain, ZSTD_LEVEL).unwrap_or(plain);
        let is_queued = self.outbox.batch(self.id, &body, is_vital);
        self.relayed.has_content |= is_queued && batch.has_content();
        self.relayed.has_loss |= batch.diagnostics.first_loss().is_some();
        is_queued
    }

    /// Leaves the batch empty.
    pub fn relay(&mut self, batch: &mut Batch) {
        let unsent = take(&mut self.unsent);
        batch.tracks.splice(..0, unsent.tracks);
        batch.sites.splice(..0, unsent.sites);
        batch.counters.splice(..0, unsent.counters);
        batch.metrics.splice(..0, unsent.metrics);
        batch.diagnostics.extend(unsent.diagnostics.iter().cloned());
        batch.metadata = unsent.metadata.into_iter().chain(take(&mut batch.metadata)).collect();
        if batch.open_spans.is_none() {
            batch.open_spans = unsent.open_spans;
            batch.open_intervals = unsent.open_intervals;
        }
        if batch.earlier_blocks.is_empty() {
            batch.earlier_blocks = unsent.earlier_blocks;
        }
        batch.metadata_is_content |= unsent.metadata_is_content;
        batch.started_at_unix_ns = batch.started_at_unix_ns.or(unsent.started_at_unix_ns);
        batch.duration_ns = batch.duration_ns.max(unsent.duration_ns);

        if !batch.is_empty() && !self.enqueue(batch, false) {
            self.dropped_events += batch.len() as u64;
            self.unsent = Batch {
                tracks: take(&mut batch.tracks),
                sites: take(&mut batch.sites),
                counters: take(&mut batch.counters),
                metrics: take(&mut batch.metrics),
                diagnostics: take(&mut batch.diagnostics),
                metadata: take(&mut batch.metadata),
                open_spans: batch.open_spans.take(),
                open_intervals: take(&mut batch.open_intervals),
                earlier_blocks: take(&mut batch.earlier_blocks),
                metadata_is_content: batch.metadata_is_content,
                started_at_unix_ns: batch.started_at_unix_ns,
                duration_ns: batch.duration_ns,
                ..Batch::default()
            };
        }
        batch.clear();
    }
}
