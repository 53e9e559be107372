//! Blocks: events of one kind as a Parquet file, or a piece of an uploaded file under zstd.

mod columns;
mod file;
mod integer_pages;
mod merge;
mod order;
mod plain_spans;
mod spans;
#[cfg(test)]
mod tests;

use std::any::Any;

use bytes::Bytes;
use file::{Column, File};
pub use merge::SpanMerge;
pub use order::{NO_POSITION, Stored};
pub use plain_spans::{PlainSpans, SpanColumns};
pub use spans::sorter as span_sorter;
use tracedock_model::{Batch, Event, PlainSpan, Span, TrackId, for_each_kind};

/// The encoding that this release writes.
const VERSION: i64 = 1;
pub const ORIGINAL: &str = "original";
/// A block holds about this many rows, and fewer where they are large or the source is slow.
pub const TARGET_ROWS: usize = 1 << 16;
/// About what the allocations of a decoded event add to its own size and its values.
const ROW_BYTES: usize = 64;

type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot encode a block: {0}")]
    Encoding(#[from] parquet::errors::ParquetError),
    #[error("block {seq} ({kind}) is damaged: {how}; restore it from a backup")]
    Damaged { seq: i64, kind: String, how: String },
}

/// A block's entry in the index. Each bound lets a query pass over the block unread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockInfo {
    /// The block's number within its session.
    pub seq: i64,
    pub kind: String,
    pub version: i64,
    pub checksum: i64,
    pub bytes: i64,
    pub rows: i64,
    /// The least and the greatest [`Stored::position`].
    pub first_position: i64,
    pub last_position: i64,
    /// When the last event ends. An open span never does.
    pub end_ns: i64,
    pub max_duration_ns: i64,
    pub first_track: i64,
    pub last_track: i64,
}

impl BlockInfo {
    /// The index entry that a block of these events would have, without its checksum and size.
    pub fn describe<E: Stored>(seq: i64, events: &[E]) -> Self {
        let mut first_position = i64::MAX;
        let mut last_position = i64::MIN;
        let mut end_ns = i64::MIN;
        let mut first_track = i64::MAX;
        let mut last_track = -1;
        let mut max_duration_ns = -1;
        for event in events {
            let position = event.position();
            let track = event.track_id().map_or(-1, |track| track.0.into());
            first_position = first_position.min(position);
            last_position = last_position.max(position);
            first_track = first_track.min(track);
            last_track = last_track.max(track);
            end_ns = end_ns.max(event.end_ns());
            max_duration_ns = max_duration_ns.max(event.length_ns().unwrap_or(-1));
        }
        let info = Self::new(seq, E::NAME, events.len());
        Self { first_position, last_position, end_ns, max_duration_ns, first_track, last_track, ..info }
    }

    fn new(seq: i64, kind: &str, rows: usize) -> Self {
        Self { seq, kind: kind.to_owned(), version: VERSION, rows: rows as i64, ..Self::default() }
    }

    pub fn holds<E: Stored>(&self) -> bool {
        self.kind == E::NAME
    }
}

/// The spans of a block, in the form that is cheapest to make.
pub enum Spans {
    Columns(PlainSpans),
    Rows(Vec<Span>),
}

#[derive(Clone, Debug)]
pub struct Block {
    pub info: BlockInfo,
    pub data: Bytes,
}

impl Block {
    /// Encodes events as one block. It may leave them reordered and with changed self times.
    pub fn encode<E: Stored>(seq: i64, events: &mut [E]) -> Result<Self> {
        let Some(spans) = E::as_spans(events) else {
            E::sort(events);
            return Self::write(BlockInfo::describe(seq, events), columns::gather(events));
        };
        let plain = plain_spans::gather_spans(seq, spans).or_else(|| {
            spans::sort(spans);
            plain_spans::gather_spans(seq, spans)
        });
        let (columns, info) = plain.unwrap_or_else(|| {
            spans::subtract_predicted_self(spans);
            (columns::gather(spans), BlockInfo::describe(seq, spans))
        });
        Self::write(info, columns)
    }

    /// Like [`Self::encode`], for the plain spans of one track. Panics if there are none.
    pub fn encode_plain(seq: i64, track: TrackId, spans: &mut [PlainSpan]) -> Result<Self> {
        let gather = |spans: &[PlainSpan]| plain_spans::gather(seq, spans, |span| Some((track, *span)));
        let gathered = gather(spans).or_else(|| {
            spans.sort_by_key(|span| span.on(track).order());
            gather(spans)
        });
        let (columns, info) = gathered.expect("they are plain and sorted");
        Self::write(info, columns)
    }

    fn write(info: BlockInfo, columns: Vec<Column>) -> Result<Self> {
        let data = file::write(&info.kind, columns)?;
        Ok(Self::new(info, data))
    }

    /// Replaces the contents of `events` with the block's, reusing the vector's capacity.
    pub fn decode<E: Stored>(&self, events: &mut Vec<E>) -> Result<()> {
        self.decode_within(events, |_| Ok(()))
    }

    /// Like [`Self::decode`], but first tells `admit` about how much memory that takes, and stops if `admit` fails.
    pub fn decode_within<E: Stored, F: From<Error>>(
        &self,
        events: &mut Vec<E>,
        admit: impl FnOnce(usize) -> Result<(), F>,
    ) -> Result<(), F> {
        events.clear();
        let file = self.open::<E, F>(admit)?;
        if let Some(spans) = (events as &mut dyn Any).downcast_mut::<Vec<Span>>()
            && let Some(plain) = PlainSpans::read(&file, SpanColumns::ALL).map_err(|error| self.damaged(error))?
        {
            spans.extend(plain.iter());
            return Ok(());
        }
        Ok(self.decode_rows(&file, events)?)
    }

    /// Faster than [`Self::decode_within`] for a caller that keeps few of the spans.
    pub fn each_span<F: From<Error>>(
        &self,
        admit: impl FnOnce(usize) -> Result<(), F>,
        mut visit: impl FnMut(Span),
    ) -> Result<(), F> {
        match self.decode_spans(SpanColumns::ALL, admit)? {
            Spans::Columns(spans) => {
                for span in spans.iter() {
                    visit(span);
                }
            }
            Spans::Rows(spans) => spans.into_iter().for_each(visit),
        }
        Ok(())
    }

    /// Of a block of plain spans, it decodes only the `wanted` columns.
    pub fn decode_spans<F: From<Error>>(
        &self,
        wanted: SpanColumns,
        admit: impl FnOnce(usize) -> Result<(), F>,
    ) -> Result<Spans, F> {
        let file = self.open::<Span, F>(admit)?;
        if let Some(spans) = PlainSpans::read(&file, wanted).map_err(|error| self.damaged(error))? {
            return Ok(Spans::Columns(spans));
        }
        let mut spans = Vec::new();
        self.decode_rows(&file, &mut spans)?;
        Ok(Spans::Rows(spans))
    }

    fn open<E: Stored, F: From<Error>>(&self, admit: impl FnOnce(usize) -> Result<(), F>) -> Result<File, F> {
        self.check(E::NAME)?;
        let file = File::open(self.data.clone(), self.info.rows as usize).map_err(|error| self.damaged(error))?;
        admit(self.data.len() + file.weight() + file.rows * (size_of::<E>() + ROW_BYTES))?;
        Ok(file)
    }

    fn decode_rows<E: Stored>(&self, file: &File, events: &mut Vec<E>) -> Result<()> {
        columns::scatter(file, events).map_err(|error| self.damaged(error))?;
        E::as_spans(events).into_iter().for_each(spans::add_predicted_self);
        Ok(())
    }

    /// Decodes a block of any kind, and checks that its index entry describes its events.
    pub fn decode_any(&self) -> Result<Batch> {
        let mut batch = Batch::default();
        let mut described = None;
        for_each_kind!(E => if self.info.holds::<E>() {
            self.decode(E::of_mut(&mut batch))?;
            described = Some(BlockInfo::describe(self.info.seq, E::of(&batch)));
        });
        let BlockInfo { checksum, bytes, .. } = self.info;
        if described.is_none_or(|described| BlockInfo { checksum, bytes, ..described } != self.info) {
            return Err(self.damaged("the index does not describe its events"));
        }
        Ok(batch)
    }

    /// `packed` is one zstd frame that holds `plain_bytes` of an uploaded file.
    pub fn original(seq: i64, packed: Vec<u8>, plain_bytes: usize) -> Self {
        Self::new(BlockInfo::new(seq, ORIGINAL, plain_bytes), packed)
    }

    pub fn decode_original(&self) -> Result<Vec<u8>> {
        self.check(ORIGINAL)?;
        match zstd::decode_all(&*self.data) {
            Ok(plain) if plain.len() as i64 == self.info.rows => Ok(plain),
            Ok(_) => Err(self.damaged("its length is not the one in the index")),
            Err(error) => Err(self.damaged(error)),
        }
    }

    fn new(info: BlockInfo, data: Vec<u8>) -> Self {
        let info = BlockInfo { checksum: crc32fast::hash(&data).into(), bytes: data.len() as i64, ..info };
        Self { info, data: data.into() }
    }

    fn check(&self, kind: &str) -> Result<()> {
        if self.info.version != VERSION || self.info.kind != kind {
            let how = format!("it is not {kind} of version {VERSION}, but version {}", self.info.version);
            return Err(self.damaged(how));
        }
        if self.info.checksum != i64::from(crc32fast::hash(&self.data)) {
            return Err(self.damaged("its checksum does not match"));
        }
        Ok(())
    }

    fn damaged(&self, how: impl std::fmt::Display) -> Error {
        Error::Damaged { seq: self.info.seq, kind: self.info.kind.clone(), how: how.to_string() }
    }
}
