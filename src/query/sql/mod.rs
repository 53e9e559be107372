//! Runs SQL statements within the limits that every query has. [`tracedock_sql`] has the tables and the engine.

mod open_session;
mod source;
mod span_stats;

use std::sync::Arc;

use futures_util::{Stream, stream};
use source::StatementSource;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;
use tracedock_model::SessionId;
use tracedock_sql::arrow::datatypes::SchemaRef;
use tracedock_sql::{Answer, Encoder, ErrorKind, Request, Source, Threads, written_bytes};

use super::engine::{Queries, Reader};
use crate::error::{Code, Error, Result};
use crate::ingest::DiskSpace;
use crate::store::SessionFilter;

/// Rows are sent on once they take this much. Until the first are, a statement can start again or fail as a whole.
const CHUNK_BYTES: usize = 1 << 20;
/// How far the threads of statements yield to those that take captures, as for `nice`.
const NICENESS: i32 = 5;

/// The sessions that a statement's tables hold.
#[derive(Clone, Default)]
pub struct SessionScope {
    pub filter: SessionFilter,
    /// If there are any, only these.
    pub ids: Vec<SessionId>,
}

pub struct Sql {
    disk: DiskSpace,
}

/// An answer whose first chunk is ready.
pub struct Chunks<T> {
    pub first: T,
    /// `None` if the first chunk is the whole answer.
    pub rest: Option<Running<T>>,
}

/// A statement that is under way. Dropping this stops it.
pub struct Running<T> {
    chunks: mpsc::Receiver<T>,
    /// It ends with the last chunk.
    task: AbortOnDropHandle<Result<T>>,
}

impl Sql {
    pub fn new(disk: DiskSpace) -> Self {
        Self { disk }
    }

    pub async fn run<E: Encoder + 'static>(
        &self,
        queries: &Queries,
        statement: impl Into<Request>,
        scope: SessionScope,
        encoder: impl Fn(&SchemaRef) -> Result<E, tracedock_sql::Error> + Clone + Send + Sync + 'static,
    ) -> Result<Chunks<E::Chunk>> {
        let statement = statement.into();
        for id in &scope.ids {
            queries.session(*id).await?;
        }
        let attempt = |reader: Reader, slot| {
            let source = StatementSource::new(reader.clone(), scope.clone(), self.disk.clone(), slot);
            let (sender, chunks) = mpsc::channel(1);
            let answer = answer(statement.clone(), Arc::new(source), encoder.clone(), sender.downgrade());
            let memory = reader.memory.clone();
            let task = AbortOnDropHandle::new(tokio::spawn(async move {
                // The channel closes when this ends, even if the statement's own threads are still busy.
                let _sender = sender;
                within_limits(reader, answer).await
            }));
            async move {
                let outcome = Running { chunks, task }.next().await;
                // An operator that is refused memory may spill and go on, so only a failure for want of it starts again.
                if !outcome.as_ref().is_err_and(|error| error.code == Code::Overloaded) {
                    memory.forget_shortfall();
                }
                outcome.map(|(first, rest)| Chunks { first, rest })
            }
        };
        queries.start_statement(attempt).await
    }
}

impl<T> Running<T> {
    /// The next chunk, and the statement unless that is the last.
    pub async fn next(mut self) -> Result<(T, Option<Self>)> {
        match self.chunks.recv().await {
            Some(chunk) => Ok((chunk, Some(self))),
            None => Ok((self.task.await??, None)),
        }
    }

    /// An error is the last item.
    pub fn into_stream(self) -> impl Stream<Item = Result<T>> {
        stream::try_unfold(Some(self), async |running| match running {
            Some(running) => running.next().await.map(Some),
            None => Ok(None),
        })
    }
}

/// Sends every chunk but the last, which it returns.
async fn answer<E: Encoder>(
    statement: Request,
    source: Arc<dyn Source>,
    encoder: impl Fn(&SchemaRef) -> Result<E, tracedock_sql::Error>,
    sender: mpsc::WeakSender<E::Chunk>,
) -> Result<E::Chunk, tracedock_sql::Error> {
    let mut answer = Answer::start(statement, source).await?;
    let mut encoder = encoder(answer.schema())?;
    let mut bytes = 0;
    while let Some(rows) = answer.next().await? {
        encoder.add(&rows)?;
        bytes += rows.num_rows() + rows.columns().iter().map(written_bytes).sum::<usize>();
        if bytes >= CHUNK_BYTES {
            bytes = 0;
            // Either end is missing only once the statement has been stopped, and then no answer is read.
            if let Some(sender) = sender.upgrade() {
                sender.send(encoder.take()?).await.ok();
            }
        }
    }
    encoder.finish()
}

/// Runs `answer` on threads of its own, and stops them when its time is up or this ends in any other way.
async fn within_limits<T: Send + 'static>(
    reader: Reader,
    answer: impl Future<Output = Result<T, tracedock_sql::Error>> + Send + 'static,
) -> Result<T> {
    let _on_drop = reader.deadline.abandoned.clone().drop_guard();
    let threads = Threads::start(lower_thread_priority)?;
    let failure = tokio::select! {
        biased;
        timed_out = reader.deadline.passed() => return Err(timed_out),
        outcome = threads.spawn(answer) => match outcome? {
            Ok(last) => return Ok(last),
            Err(failure) => failure,
        },
    };
    Err(match failure.kind {
        // An operator was refused memory because other queries hold it, and not because it asked for too much.
        ErrorKind::OutOfMemory if reader.memory.shortfall().is_some() => reader.memory.budget().exhausted(),
        _ => Error::from(failure),
    })
}

fn lower_thread_priority() {
    // Only on Linux does a thread have a priority of its own. If it cannot be lowered, statements run all the same.
    if cfg!(target_os = "linux") {
        rustix::process::nice(NICENESS).ok();
    }
}
