//! The work of a scan: list sessions, open each, and read its blocks.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_plan::metrics::Count;
use tracedock_blocks::BlockInfo;
use tracedock_model::{Kind, Session};

use super::filters::Filters;
use super::queue::Queue;
use crate::source::{OpenSession, SessionPage, Source, WantedSessions};
use crate::tables::frames::{FRAME, Frames};
use crate::tables::rows::Output;
use crate::tables::spans::{Lineage, PARENT, SpanReader, independent_groups};
use crate::tables::{Table, events, sessions, span_stats};

/// The sessions of one statement, which all its scans share.
pub struct Sessions {
    source: Arc<dyn Source>,
    /// How many scans open sessions.
    readers: AtomicUsize,
}

impl Sessions {
    pub fn new(source: Arc<dyn Source>) -> Self {
        Self { source, readers: AtomicUsize::new(0) }
    }

    pub fn note_read_again(&self) {
        self.readers.fetch_add(2, Ordering::Relaxed);
    }

    fn is_read_again(&self) -> bool {
        self.readers.load(Ordering::Relaxed) > 1
    }
}

/// One use of a table in a statement.
pub struct Scan {
    pub sessions: Arc<Sessions>,
    pub table: Table,
    /// The columns that the statement reads, and their positions in the table.
    pub schema: SchemaRef,
    positions: Vec<usize>,
    wanted: WantedSessions,
}

impl Scan {
    pub fn new(
        sessions: Arc<Sessions>,
        table: Table,
        schema: SchemaRef,
        positions: Vec<usize>,
        wanted: WantedSessions,
    ) -> Self {
        sessions.readers.fetch_add(usize::from(table != Table::Sessions), Ordering::Relaxed);
        Self { sessions, table, schema, positions, wanted }
    }
}

pub enum Task {
    /// Lists the next sessions, whose keys are below this.
    List(i64),
    /// Adds the rows of `sessions` or `span_stats`.
    Describe(Vec<Session>),
    AddFrames(Box<Session>),
    Open(Kind, Box<Session>),
    /// Reads one block, or for `parent` a group of them.
    Read(Arc<Opened>, Vec<BlockInfo>),
}

impl Task {
    pub const FIRST: Self = Self::List(i64::MAX);

    fn leads_to_more(&self) -> bool {
        matches!(self, Self::List(_) | Self::Open(..))
    }
}

/// A session whose blocks are being read.
pub struct Opened {
    id: String,
    kind: Kind,
    session: Box<dyn OpenSession>,
    frames: Option<Frames>,
    lineage: Option<Lineage>,
}

/// One thread of a scan. `EXPLAIN ANALYZE` shows its counts.
pub struct Worker {
    pub scan: Arc<Scan>,
    pub filters: Arc<Filters>,
    pub sessions_listed: Count,
    pub sessions_opened: Count,
    pub blocks_read: Count,
    pub blocks_skipped: Count,
}

impl Worker {
    pub fn run(
        &self,
        queue: &Queue<Task>,
        batch_rows: usize,
        deliver: &mut dyn FnMut(RecordBatch) -> io::Result<()>,
    ) -> io::Result<()> {
        let Scan { schema, positions, .. } = &*self.scan;
        let mut out = Output::new(schema.clone(), positions, batch_rows, self.source().memory(), deliver);
        queue.work(Task::leads_to_more, |task| match task {
            Task::List(before) => self.list(before),
            Task::Open(kind, session) => self.plan_blocks(kind, &session, &out),
            Task::Describe(sessions) => self.describe(&sessions, &mut out).map(|()| Vec::new()),
            Task::AddFrames(session) => self.add_frames(&session, &mut out).map(|()| Vec::new()),
            Task::Read(opened, blocks) => self.read(&opened, blocks, &mut out).map(|()| Vec::new()),
        })?;
        out.flush()
    }

    fn source(&self) -> &dyn Source {
        &*self.scan.sessions.source
    }

    fn list(&self, before: i64) -> io::Result<Vec<Task>> {
        let Scan { table, wanted, .. } = &*self.scan;
        let wanted = WantedSessions { ids: self.filters.only_ids(table.id_column()), ..wanted.clone() };
        let SessionPage { mut sessions, next } = self.source().sessions(&wanted, before)?;
        self.sessions_listed.add(sessions.len());
        self.filters.keep_sessions(table.id_column(), &mut sessions);

        let mut tasks = Vec::from_iter(next.map(Task::List));
        match *table {
            Table::Sessions | Table::SpanStats => tasks.push(Task::Describe(sessions)),
            Table::Frames => {
                let with_frames = sessions.into_iter().rev().filter(|session| session.counts().frames > 0);
                tasks.extend(with_frames.map(|session| Task::AddFrames(session.into())));
            }
            Table::Events(kind) => {
                let with_events = sessions.into_iter().rev().filter(|session| may_have(session, kind));
                tasks.extend(with_events.map(|session| Task::Open(kind, session.into())));
            }
        }
        Ok(tasks)
    }

    fn describe(&self, listed: &[Session], out: &mut Output) -> io::Result<()> {
        match self.scan.table {
            Table::Sessions => sessions::add(listed, out),
            _ => span_stats::add(self.source(), listed, self.scan.sessions.is_read_again(), out),
        }
    }

    fn open(&self, session: &Session) -> io::Result<Option<Box<dyn OpenSession>>> {
        self.sessions_opened.add(1);
        self.source().open(session, self.scan.sessions.is_read_again())
    }

    fn add_frames(&self, listed: &Session, out: &mut Output) -> io::Result<()> {
        let Some(session) = self.open(listed)? else { return Ok(()) };
        Frames::read(&*session, self.source().memory())?.add_rows(&listed.id.to_string(), out)
    }

    fn plan_blocks(&self, kind: Kind, listed: &Session, out: &Output) -> io::Result<Vec<Task>> {
        let Some(session) = self.open(listed)? else { return Ok(Vec::new()) };
        let all = session.blocks(kind);
        let count = all.len();
        let mut wanted = all.clone();
        self.filters.keep_blocks_on_tracks(&session.contents().catalog, &mut wanted);
        self.filters.keep_blocks_within_bounds(kind, &mut wanted);
        let reads = |column| kind == Kind::Span && out.reads(column) && !wanted.is_empty();
        let frames = reads(FRAME).then(|| Frames::read(&*session, self.source().memory())).transpose()?;
        let lineage = reads(PARENT).then(|| Lineage::read(&*session, self.source().memory())).transpose()?;

        let groups = match lineage {
            Some(_) => independent_groups(all, &wanted),
            None => wanted.into_iter().map(|block| vec![block]).collect(),
        };
        self.blocks_skipped.add(count - groups.iter().map(Vec::len).sum::<usize>());
        let opened = Arc::new(Opened { id: listed.id.to_string(), kind, session, frames, lineage });
        Ok(groups.into_iter().rev().map(|blocks| Task::Read(opened.clone(), blocks)).collect())
    }

    fn read(&self, opened: &Opened, mut blocks: Vec<BlockInfo>, out: &mut Output) -> io::Result<()> {
        let Opened { id, kind, session, frames, lineage } = opened;
        let spans = SpanReader { session_id: id, session: &**session, frames: frames.as_ref() };
        if let Some(lineage) = lineage {
            self.blocks_read.add(blocks.len());
            return spans.add_with_parents(&blocks, lineage, out);
        }
        if self.filters.can_narrow() {
            self.filters.keep_blocks_within_bounds(*kind, &mut blocks);
        }
        let Some(block) = blocks.first() else {
            self.blocks_skipped.add(1);
            return Ok(());
        };
        self.blocks_read.add(1);
        match kind {
            Kind::Span => spans.add_block(block, out),
            _ => events::add(id, &session.contents().catalog, &session.read(block)?, out),
        }
    }
}

/// Spares opening a session that has no events of the kind. The counts leave out built-in counters, frees, and the
/// intervals that are running beside the latest snapshot of open spans.
fn may_have(session: &Session, kind: Kind) -> bool {
    let is_counted = match kind {
        Kind::Point | Kind::Allocation => false,
        Kind::Interval => session.totals.running_spans.is_none(),
        _ => true,
    };
    !is_counted || session.counts().of(kind) > 0
}
