//! The sessions that one capture writes: one, or the parts of a recording.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracedock_model::{
    Batch, DiagnosticCode, Ending, FINISHED, Parts, PlainSpan, RecordingOptions, Session, SessionId, Sink, Stopped,
    TrackId,
};

use super::Tracy;
use crate::error::{Code, Error, Result};
use crate::ingest::NewSession;
use crate::ingest::writer::Writer;

/// Every method blocks, as a writer's do.
pub struct CaptureParts {
    tracy: Arc<Tracy>,
    /// The id of the first session, and so of the attempt.
    first: SessionId,
    /// What each later part is created as.
    template: NewSession,
    options: RecordingOptions,
    number: u32,
    latest: Writer,
    earlier: Option<EarlierPart>,
    /// Stores the end of the part before the latest.
    ending: Option<JoinHandle<()>>,
}

struct EarlierPart {
    writer: Writer,
    /// Answers once the part after it is in the database.
    is_continued: oneshot::Receiver<()>,
}

impl CaptureParts {
    /// `first` must be live.
    pub fn new(tracy: Arc<Tracy>, first: Writer, template: NewSession, options: RecordingOptions) -> Self {
        Self {
            tracy,
            first: first.session().id,
            template,
            options,
            number: 0,
            latest: first,
            earlier: None,
            ending: None,
        }
    }

    /// Ends the last part, after the one before it.
    pub fn end(self, ending: Ending) {
        if let Some(earlier) = self.ending {
            // That thread has reported its own failure.
            drop(Handle::current().block_on(earlier));
        }
        drop(end(self.latest, ending));
    }
}

/// A failure is logged.
fn end(writer: Writer, ending: Ending) -> Result<Session> {
    let id = writer.session().id;
    let warn = |error: &Error| tracing::warn!(session = %id, %error, "a Tracy capture could not be stored to its end");
    writer.end(ending).inspect_err(warn)
}

impl Parts for CaptureParts {
    fn is_full(&self) -> bool {
        self.tracy.ingest.is_full(self.latest.session())
    }

    /// While the database is away the latest part grows, so that no chain of unstored parts builds up in memory.
    fn is_ready(&mut self) -> bool {
        self.ending.take_if(|ending| ending.is_finished());
        // A session has no key until it is stored, which the writer learns when it looks at its commit.
        self.ending.is_none() && self.latest.is_committing().is_ok() && self.latest.session().key != 0
    }

    fn cut(&mut self) -> Result<(), Stopped> {
        self.number = self.number.saturating_add(1);
        let new = NewSession { part: self.options.part(self.first, self.number), ..self.template.clone() };
        let opened = Handle::current().block_on(self.tracy.ingest.open_unstored(new));
        let mut next = opened.and_then(|opening| opening.into_writer()).map_err(|error| Stopped::Sink(error.detail))?;
        self.tracy.attempts.set_latest(self.first, next.session().id);
        let (stored, is_continued) = oneshot::channel();
        let create = self.tracy.clone().store_session(self.first, next.session().clone());
        // The earlier part no longer listens if it has failed.
        let create = create.map(|created| created.inspect(|_| stored.send(()).unwrap_or(())));
        next.go_live(self.tracy.backlog_space.clone(), Some(create.boxed()));
        self.earlier = Some(EarlierPart { writer: std::mem::replace(&mut self.latest, next), is_continued });
        Ok(())
    }

    fn write_earlier(&mut self, batch: &mut Batch) {
        if let Some(earlier) = &mut self.earlier {
            // The writer remembers its failure, and reports it when it ends.
            drop(earlier.writer.write(batch));
        }
        batch.clear();
    }

    fn end_earlier(&mut self) {
        let Some(EarlierPart { writer, is_continued }) = self.earlier.take() else { return };
        let tracy = self.tracy.clone();
        let attempt = self.first;
        self.ending = Some(self.tracy.ingest.tasks.spawn_blocking(move || {
            // A part is complete only if the next exists to count its running work, or to say that it was lost.
            let ending = match is_continued.blocking_recv() {
                Ok(()) => Ending { is_cut: true, ..Ending::now(FINISHED) },
                Err(_) => Ending::now(DiagnosticCode::StorageFailed),
            };
            // Deleting a live session stops its capture, also if the cut came before the capture heard of it.
            if end(writer, ending).is_err_and(|error| error.code == Code::NotFound) {
                tracy.attempts.stop_attempt(attempt);
            }
        }));
    }
}

impl Sink for CaptureParts {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.latest.write(batch)
    }

    fn take_plain(&mut self, track: TrackId, spans: &mut [PlainSpan]) -> Result<bool, Stopped> {
        self.latest.take_plain(track, spans)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        self.latest.commit()
    }

    /// The earlier part's last events do not wait for its names.
    fn begin_commit(&mut self) -> Result<(), Stopped> {
        if let Some(EarlierPart { writer, .. }) = &mut self.earlier
            && matches!(writer.is_committing(), Ok(false))
        {
            drop(writer.begin_commit());
        }
        if self.latest.is_committing()? { Ok(()) } else { self.latest.begin_commit() }
    }

    fn is_committing(&mut self) -> Result<bool, Stopped> {
        self.latest.is_committing()
    }

    fn batch_bytes(&self) -> usize {
        self.latest.batch_bytes()
    }
}
