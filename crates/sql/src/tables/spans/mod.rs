//! The table `spans`, which adds `parent` and `frame` to the columns of the download.

mod parents;
mod plain;

use std::io;

use datafusion::arrow::datatypes::Field;
pub use parents::{Lineage, independent_groups};
use tracedock_blocks::{BlockInfo, Spans};
use tracedock_model::{Catalog, Cell, Kind, Row, SiteId, Span};

use super::events;
use super::frames::{FRAME, Frames};
use super::rows::{Output, field};
use crate::source::OpenSession;

pub const PARENT: &str = "parent";

pub fn fields() -> Vec<Field> {
    [events::fields(Kind::Span), vec![field(PARENT, &Cell::Text(None)), field(FRAME, &Cell::Integer(None))]].concat()
}

/// The spans of one session.
pub struct SpanReader<'a> {
    pub session_id: &'a str,
    pub session: &'a dyn OpenSession,
    /// `None` if the statement does not read `frame`.
    pub frames: Option<&'a Frames>,
}

impl<'a> SpanReader<'a> {
    /// Adds the spans of one block, for a statement that does not read `parent`.
    pub fn add_block(&self, block: &BlockInfo, out: &mut Output) -> io::Result<()> {
        match self.session.read_spans(block, plain::wanted_columns(out))? {
            Spans::Columns(spans) => plain::add(self, &spans, block.rows as usize, out),
            Spans::Rows(spans) => self.add_spans(spans.iter().map(|span| (span, None)), out),
        }
    }

    /// Each span comes with the site of its parent.
    fn add_spans<'s>(
        &self,
        spans: impl Iterator<Item = (&'s Span, Option<SiteId>)>,
        out: &mut Output,
    ) -> io::Result<()> {
        let mut row = out.new_row();
        let mut numbering = self.frames.map(Frames::numbering);
        for (span, parent) in spans {
            let frame = numbering.as_mut().zip(span.start_ns).and_then(|(number, start_ns)| number(start_ns));
            self.fill(span, parent, frame, &mut row, out)?;
            out.add(&mut row)?;
        }
        Ok(())
    }

    fn fill<'r>(
        &self,
        span: &'r Span,
        parent: Option<SiteId>,
        frame: Option<i64>,
        row: &mut Row<'r>,
        out: &mut Output,
    ) -> io::Result<()>
    where
        'a: 'r,
    {
        events::fill(self.session_id, self.catalog(), span, 0, row, out)?;
        row.text(PARENT, parent.map_or("", |parent| &self.catalog().site(parent).name));
        row.integer(FRAME, frame);
        Ok(())
    }

    fn catalog(&self) -> &'a Catalog {
        &self.session.contents().catalog
    }
}
