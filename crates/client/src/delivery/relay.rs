//! Turns a source's batches into requests.

use std::mem::take;
use std::sync::Arc;

use tracedock_model::{Batch, Diagnostic, DiagnosticCode, SessionId, Sink, Stopped, wire};

use crate::{Outbox, Secrets};

const ZSTD_LEVEL: i32 = 1;

/// A sink that waits only for a server that is taking what it is sent. What finds no room in the outbox otherwise is
/// dropped and counted, and the source goes on, so that the capture resumes when the server does.
pub struct Relay {
    outbox: Outbox,
    id: SessionId,
    secrets: Arc<Secrets>,
    /// All but the events of the batches that were dropped. Events that were not dropped may need these names.
    owed: Batch,
    dropped_events: u64,
    has_content: bool,
    has_loss: bool,
    has_masked: bool,
}

/// What a relay knows of its session without asking the server.
pub struct Relayed {
    pub has_content: bool,
    pub has_loss: bool,
}

impl Relay {
    pub fn new(outbox: Outbox, id: SessionId, secrets: Arc<Secrets>) -> Self {
        let owed = Batch::default();
        Self { outbox, id, secrets, owed, dropped_events: 0, has_content: false, has_loss: false, has_masked: false }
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
            self.owed.diagnostics.push(Diagnostic::loss(DiagnosticCode::SpoolFull, message).times(self.dropped_events));
        }
        if self.has_masked {
            self.owed
                .diagnostics
                .push(Diagnostic::info(DiagnosticCode::SecretsMasked, "secrets in the events were replaced by stars"));
        }
        let last = take(&mut self.owed);
        if !last.is_empty() {
            self.offer(&last, true);
        }
        Relayed { has_content: self.has_content, has_loss: self.has_loss }
    }

    fn offer(&mut self, batch: &Batch, is_vital: bool) -> bool {
        let mut plain = wire::encode(batch);
        self.has_masked |= self.secrets.mask_data(&mut plain);
        let body = zstd::bulk::compress(&plain, ZSTD_LEVEL).unwrap_or(plain);
        let is_taken = self.outbox.batch(self.id, &body, is_vital);
        self.has_content |= is_taken && batch.has_content();
        self.has_loss |= batch.diagnostics.first_loss().is_some();
        is_taken
    }
}

impl Sink for Relay {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        let owed = take(&mut self.owed);
        batch.tracks.splice(..0, owed.tracks);
        batch.sites.splice(..0, owed.sites);
        batch.counters.splice(..0, owed.counters);
        batch.metrics.splice(..0, owed.metrics);
        batch.diagnostics.extend(owed.diagnostics.iter().cloned());
        batch.metadata = owed.metadata.into_iter().chain(take(&mut batch.metadata)).collect();
        if batch.open_spans.is_none() {
            batch.open_spans = owed.open_spans;
            batch.open_intervals = owed.open_intervals;
        }
        batch.started_at_unix_ns = batch.started_at_unix_ns.or(owed.started_at_unix_ns);
        batch.duration_ns = batch.duration_ns.max(owed.duration_ns);

        if !batch.is_empty() && !self.offer(batch, false) {
            self.dropped_events += batch.len() as u64;
            self.owed = Batch {
                tracks: take(&mut batch.tracks),
                sites: take(&mut batch.sites),
                counters: take(&mut batch.counters),
                metrics: take(&mut batch.metrics),
                diagnostics: take(&mut batch.diagnostics),
                metadata: take(&mut batch.metadata),
                open_spans: batch.open_spans.take(),
                open_intervals: take(&mut batch.open_intervals),
                started_at_unix_ns: batch.started_at_unix_ns,
                duration_ns: batch.duration_ns,
                ..Batch::default()
            };
        }
        batch.clear();
        Ok(())
    }

    /// What was written is in the spool already, and on its way.
    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}
