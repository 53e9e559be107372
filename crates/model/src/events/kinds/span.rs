//! Spans, which are the timed calls and zones of a program.

use serde::{Deserialize, Serialize};
use tracedock_sort::Spill;

use crate::*;

/// A stretch of work on a track.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Span {
    pub track: TrackId,
    pub site: SiteId,
    pub start_ns: Option<i64>,
    /// `None` while open, and for a span that ended at an unknown time.
    pub duration_ns: Option<i64>,
    /// The duration less the union of the direct children. A source that knows its nesting gives this and `depth`;
    /// otherwise the nesting pass fills both in when the session ends.
    pub self_ns: Option<i64>,
    pub depth: Option<u16>,
    /// It began and was not seen to end.
    pub open: bool,
    pub detail: Option<Box<SpanDetail>>,
}

/// The fields that few spans have. They are boxed to keep a [`Span`] small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpanDetail {
    /// A name for this one span. Statistics still go by the site's name.
    pub name: Option<String>,
    pub attributes: Attributes,
    pub stack: Vec<SiteId>,
    pub id: Option<u64>,
    pub parent_id: Option<u64>,
}

impl SpanDetail {
    /// The value for [`Span::detail`], which is `None` if every field is empty.
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

impl Span {
    /// A finished span whose nesting is left to the nesting pass.
    pub fn new(track: TrackId, site: SiteId, start_ns: i64, duration_ns: i64) -> Self {
        Self { track, site, start_ns: Some(start_ns), duration_ns: Some(duration_ns), ..Self::default() }
    }

    pub fn open(track: TrackId, site: SiteId, start_ns: Option<i64>) -> Self {
        Self { track, site, start_ns, open: true, ..Self::default() }
    }

    pub fn nested(self, depth: u16, self_ns: i64) -> Self {
        Self { depth: Some(depth), self_ns: Some(self_ns), ..self }
    }

    /// Makes the span a root with no children, for a track such as a GPU queue, where spans overlap without nesting.
    pub fn flat(self) -> Self {
        Self { depth: Some(0), self_ns: self.duration_ns, ..self }
    }

    pub fn with_attributes(mut self, attributes: Attributes) -> Self {
        if !attributes.is_empty() {
            self.detail_mut().attributes = attributes;
        }
        self
    }

    pub fn detail_mut(&mut self) -> &mut SpanDetail {
        self.detail.get_or_insert_default()
    }

    #[inline]
    pub fn as_plain(&self) -> Option<PlainSpan> {
        let Self { site, start_ns, duration_ns, self_ns, depth, open: false, detail: None, .. } = *self else {
            return None;
        };
        Some(PlainSpan { start_ns: start_ns?, duration_ns: duration_ns?, self_ns: self_ns?, site, depth: depth? })
    }

    pub fn awaits_nesting(&self) -> bool {
        self.duration_ns.is_some() && self.self_ns.is_none()
    }

    /// The key that sorts spans by track, then time, with a parent ahead of a child that starts with it.
    pub fn order(&self) -> (TrackId, Option<i64>, i64, Option<u16>) {
        // Spans with no start keep the order that they came in.
        let Some(start_ns) = self.start_ns else { return (self.track, None, 0, None) };
        (self.track, Some(start_ns), self.duration_ns.map_or(i64::MIN, |duration_ns| !duration_ns), self.depth)
    }
}

/// A finished span with no detail, whose source knows its nesting. A fast capture has little else, and this is less than
/// half the size of a [`Span`].
#[derive(Clone, Copy, Debug, Default)]
pub struct PlainSpan {
    pub start_ns: i64,
    pub duration_ns: i64,
    /// From 0 to the duration.
    pub self_ns: i64,
    pub site: SiteId,
    pub depth: u16,
}

impl PlainSpan {
    /// The full span. Inlining lets the compiler drop the fields that the caller does not read.
    #[inline(always)]
    pub fn on(&self, track: TrackId) -> Span {
        Span::new(track, self.site, self.start_ns, self.duration_ns).nested(self.depth, self.self_ns)
    }
}

impl Event for Span {
    in_batch!(Span, spans);
    const TABLE: Option<Table> = Some(Table { name: "spans", rank: 1 });
    accessors! { span:
        time_ns -> Option<i64> = span.start_ns;
        length_ns -> Option<i64> = span.duration_ns;
        is_open -> bool = span.open;
        track_id -> Option<TrackId> = Some(span.track);
        stack -> &[SiteId] = span.detail.as_deref().map_or(&[], |detail| &detail.stack);
        heap_bytes -> usize = span.detail.as_deref().map_or(0, |detail| {
            let name_bytes = detail.name.as_ref().map_or(0, String::len);
            size_of_val(detail) + name_bytes + detail.attributes.as_json().len() + size_of_val(&*detail.stack)
        });
    }

    #[inline]
    fn visit(&mut self, visitor: &mut impl Visitor) {
        visitor.track_and_time(Some(&mut self.track), self.start_ns.as_mut());
        visitor.site(&mut self.site);
        visitor.duration(&mut self.duration_ns);
        if let Some(detail) = &mut self.detail {
            visitor.stack(&mut detail.stack);
        }
    }

    fn block_columns(columns: &mut impl Columns<Self>) {
        columns! { columns:
            required track by Delta;
            optional start_ns by Delta;
            optional duration_ns by Split;
            required site by Split;
            optional depth by Split;
            // The block encoder has subtracted the self time that it can predict.
            optional self_ns as "self_correction_ns" by Delta;
        }
        if !columns.is_needed(|span| span.open || span.detail.is_some()) {
            return;
        }
        columns! { columns: flag open; }
        let set_name = |span: &mut Self, name| span.detail_mut().name = Some(name);
        columns.text("name", |span| span.detail.as_ref()?.name.as_deref(), set_name);
        let set_attributes = |span: &mut Self, json| span.detail_mut().attributes = Attributes::from_stored(json);
        columns.text("attributes", |span| span.detail.as_ref()?.attributes.to_stored(), set_attributes);
        columns.list("stack", Self::stack, |site| *site, |span, _, site| span.detail_mut().stack.push(site));
        let set_id = |span: &mut Self, id| span.detail_mut().id = Some(id);
        columns.value("id", Encoding::Plain, |span| span.detail.as_ref()?.id, set_id);
        let set_parent_id = |span: &mut Self, id| span.detail_mut().parent_id = Some(id);
        columns.value("parent_id", Encoding::Plain, |span| span.detail.as_ref()?.parent_id, set_parent_id);
    }

    fn table_row<'a>(&'a self, _: usize, catalog: &'a Catalog, row: &mut Row<'a>) {
        let site = catalog.site(self.site);
        let detail = self.detail.as_deref();
        row.text("name", &site.name);
        row.integer("start_ns", self.start_ns);
        row.integer("duration_ns", self.duration_ns);
        row.integer("self_ns", self.self_ns);
        row.integer("depth", self.depth.map(i64::from));
        row.flag("open", self.open);
        row.track(catalog, Some(self.track));
        row.text("function", &site.function);
        row.file_and_line(Some(site));
        row.text("category", &site.category);
        row.text("own_name", detail.and_then(|detail| detail.name.as_deref()).unwrap_or_default());
        row.text("attributes", detail.map_or("", |detail| detail.attributes.as_json()));
        row.stack(catalog, self.stack());
        row.hexadecimal("id", detail.and_then(|detail| detail.id));
        row.hexadecimal("parent_id", detail.and_then(|detail| detail.parent_id));
    }

    fn as_spans(spans: &mut [Self]) -> Option<&mut [Span]> {
        Some(spans)
    }
}

impl Spill for Span {
    type Key = (TrackId, Option<i64>, i64, Option<u16>);

    fn key(&self) -> Self::Key {
        self.order()
    }
}
