//! What a statement needs of the server. An error that these traits return comes back in [`crate::ErrorKind::Source`].

use std::io;

use jiff::Timestamp;
use tracedock_analysis::{Contents, Extents};
use tracedock_blocks::{BlockInfo, SpanColumns, Spans};
use tracedock_model::{Batch, Kind, Session, SessionId, Span, Times};

/// The sessions that one statement may see, and the memory and disk that it may use. The methods block.
pub trait Source: Send + Sync {
    /// Some of the sessions whose keys are below `before`, newest first.
    fn sessions(&self, wanted: &WantedSessions, before: i64) -> io::Result<SessionPage>;

    /// `None` if the session has been deleted. With `is_read_again`, a session that is still changing must look the
    /// same each time that it is opened.
    fn open(&self, session: &Session, is_read_again: bool) -> io::Result<Option<Box<dyn OpenSession>>>;

    /// Shows `visit` the statistics of each session's spans by name. Without `needs_inclusive` it reads no block, and
    /// may leave `inclusive_ns` unknown. `is_read_again` is as for [`Self::open`].
    fn span_stats(
        &self,
        sessions: &[Session],
        needs_inclusive: bool,
        is_read_again: bool,
        visit: &mut dyn FnMut(&Session, SpanStats) -> io::Result<()>,
    ) -> io::Result<()>;

    /// Fails once the statement's time is up or its client has left.
    fn check_is_wanted(&self) -> io::Result<()>;

    /// The most memory that the statement may hold.
    fn max_bytes(&self) -> usize;

    /// A part of that memory, which is empty at first.
    fn memory(&self) -> Box<dyn Memory>;

    /// Fails if the disk of the temporary folder is nearly full.
    fn check_temporary_folder(&self) -> io::Result<()>;
}

/// Memory that goes back when this is dropped.
pub trait Memory: Send + Sync {
    /// It does not wait for room.
    fn resize(&mut self, bytes: usize) -> io::Result<()>;
}

/// What a statement's conditions say about the sessions that can match. A source may give others too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WantedSessions {
    pub ids: Option<Vec<SessionId>>,
    /// The names and values of labels that they all have.
    pub labels: Vec<(String, String)>,
    /// The earliest and the latest time of creation, both included.
    pub created_from: Option<Timestamp>,
    pub created_until: Option<Timestamp>,
}

pub struct SessionPage {
    pub sessions: Vec<Session>,
    /// The `before` of the next page, if there may be one.
    pub next: Option<i64>,
}

/// A session at one moment. Several threads read it at once.
pub trait OpenSession: Send + Sync {
    fn contents(&self) -> &Contents;

    /// The index of its blocks of one kind, among them one for the events that are not yet stored in any.
    fn blocks(&self, kind: Kind) -> Vec<BlockInfo>;

    /// A block's events, in the block's order.
    fn read(&self, block: &BlockInfo) -> io::Result<Batch>;

    /// Like [`Self::read`], but where it can it decodes only the `wanted` columns.
    fn read_spans(&self, block: &BlockInfo, wanted: SpanColumns) -> io::Result<Spans>;

    fn extents(&self) -> io::Result<Extents>;

    /// The spans that go on in the next part of a recording. They are rows of that part, and parents in this one.
    fn continued_spans(&self) -> &[Span];
}

/// The completed spans of one name in one session.
#[derive(Default)]
pub struct SpanStats {
    pub name: String,
    pub count: u64,
    pub self_ns: Option<i64>,
    pub times: Times,
    pub inclusive_ns: Option<i64>,
}
