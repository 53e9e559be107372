//! Listing spans.

pub mod stats;
mod text;
pub mod totals;

use serde::{Deserialize, Serialize};
use text::SpanText;
use tracedock_blocks::{BlockInfo, NO_POSITION};
use tracedock_client::api::{Page, Place, StackFrame};
use tracedock_model::{Attributes, Span, SpanDetail};
use utoipa::{IntoParams, ToSchema};

use super::condition::Conditions;
use crate::error::Result;
use crate::query::engine::{ListScope, Order, Paging, View, non_empty, page, place};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SpanFilter {
    /// Only spans with exactly this name, their own or their site's.
    pub name: Option<String>,
    /// Only spans whose name contains this text, in any case.
    pub search: Option<String>,
    /// Only spans whose name, zone text or any attribute's value contains this text, in any case. `key=value` looks at
    /// one attribute.
    pub text: Option<String>,
    pub min_duration_ns: Option<i64>,
    pub max_duration_ns: Option<i64>,
    /// Only the spans that have not ended, or only those that have.
    pub open: Option<bool>,
    /// `key` for spans that have the attribute, or a condition on it: `errno=ENOENT`, `errno!=ENOENT`, or `value>15`
    /// with one of `>`, `>=`, `<` and `<=`. It may repeat.
    #[serde(default)]
    #[param(required = false)]
    pub attribute: Vec<String>,
    #[param(inline)]
    pub order: Option<Order>,
}

#[derive(Serialize, ToSchema)]
pub struct SpanItem {
    pub name: String,
    /// The name that statistics count it under, where the span has one of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_name: Option<String>,
    /// The track's id.
    pub track: String,
    pub start_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub self_ns: Option<i64>,
    pub depth: Option<u16>,
    /// It began and has not ended.
    pub open: bool,
    /// How long an open span has lasted so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub elapsed_ns: Option<i64>,
    #[serde(flatten)]
    pub place: Place,
    pub category: Option<String>,
    #[schema(value_type = Object)]
    pub attributes: Attributes,
    /// Leaf first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<StackFrame>,
    /// In hexadecimal, where the source gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
}

pub fn spans(view: &View, filter: &SpanFilter, scope: &ListScope, paging: &Paging) -> Result<Page<SpanItem>> {
    let mut window = scope.resolve(view)?;
    if filter.open == Some(true) {
        window.show_continued();
    }
    let conditions = Conditions::parse("attribute", &filter.attribute)?;
    let search = filter.search.as_ref().map(|text| text.to_lowercase());
    let fits = |name: &str| {
        filter.name.as_ref().is_none_or(|wanted| wanted == name)
            && search.as_ref().is_none_or(|text| name.to_lowercase().contains(text))
    };
    let site_fits: Vec<bool> = view.catalog().sites().map(|(_, site)| fits(&site.name)).collect();
    let text = filter.text.as_ref().map(|text| SpanText::new(view.catalog(), text));
    let keep = |span: &Span| {
        let detail = span.detail.as_deref();
        let is_named = site_fits.get(span.site.0 as usize) == Some(&true)
            || detail.and_then(|detail| detail.name.as_deref()).is_some_and(fits);
        is_named
            && window.admits(span)
            && filter.min_duration_ns.is_none_or(|least| span.duration_ns.is_some_and(|ns| ns >= least))
            && filter.max_duration_ns.is_none_or(|most| span.duration_ns.is_some_and(|ns| ns <= most))
            && filter.open.is_none_or(|open| open == span.open)
            && (filter.attribute.is_empty() || detail.is_some_and(|detail| conditions.hold_for(&detail.attributes)))
            && text.as_ref().is_none_or(|text| text.is_in(span))
    };
    // The index gives an open span no end, unless it lacks a start too.
    let may_hold_open = |block: &BlockInfo| block.end_ns == i64::MAX || block.first_position == NO_POSITION;
    let may_hold = |block: &BlockInfo| {
        window.touches::<Span>(block)
            && (filter.open != Some(true) || may_hold_open(block))
            && filter.min_duration_ns.is_none_or(|least| block.max_duration_ns >= least)
    };
    let page = page(view, paging, filter.order.unwrap_or_default(), may_hold, keep, |span| SpanItem::new(view, span))?;
    conditions.check_fit(paging).map(|()| page)
}

pub fn hex_id(id: Option<u64>) -> Option<String> {
    id.map(|id| format!("{id:016x}"))
}

impl SpanItem {
    pub fn new(view: &View, span: Span) -> Result<Self> {
        let site = view.catalog().site(span.site);
        let elapsed_ns = view.elapsed_ns(&span);
        let SpanDetail { name, attributes, stack, id, parent_id } =
            span.detail.map(|detail| *detail).unwrap_or_default();
        // Until the nesting pass has run, a late span may turn out to be this one's child or parent.
        let is_provisional = view.is_nesting_provisional(span.track);
        Ok(Self {
            site_name: name.as_ref().map(|_| site.name.clone()),
            name: name.unwrap_or_else(|| site.name.clone()),
            track: view.track_id(span.track).to_owned(),
            start_ns: span.start_ns,
            duration_ns: span.duration_ns,
            self_ns: span.self_ns.filter(|_| !is_provisional),
            depth: span.depth.filter(|_| !is_provisional),
            open: span.open,
            elapsed_ns,
            place: place(site),
            category: non_empty(&site.category),
            attributes,
            stack: view.stack(&stack)?,
            id: hex_id(id),
            parent_id: hex_id(parent_id),
        })
    }
}
