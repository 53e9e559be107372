//! The parent of each span, which is the one that a flame graph puts it under.

use foldhash::HashMap;
use tracedock_model::{SiteId, Span};

use super::by_parent_id::trace_of;
use crate::Extents;

/// Whether `inner`, which follows `outer` in [`Span::order`], is part of it. Until the nesting pass has run, the times
/// decide.
#[inline]
pub fn encloses(outer: &Span, inner: &Span, extents: &Extents) -> bool {
    let (Some((_, outer_end_ns)), Some((start_ns, end_ns))) = (extent(outer), extent(inner)) else { return false };
    outer.track == inner.track
        && match (outer.depth, inner.depth) {
            // The parent may be missing, as it is from a slice of a session.
            (Some(outer_depth), Some(depth)) => outer_depth < depth && start_ns <= outer_end_ns,
            (None, Some(0)) => outer.open && extents.inferred_tracks.contains(&inner.track),
            _ => start_ns < outer_end_ns && end_ns <= outer_end_ns,
        }
}

#[inline]
fn extent(span: &Span) -> Option<(i64, i64)> {
    let start_ns = span.start_ns?;
    Some((start_ns, if span.open { i64::MAX } else { start_ns.saturating_add(span.duration_ns.unwrap_or(0)) }))
}

/// Finds the parents of spans that nest by time.
pub struct OrderedParents<'a> {
    extents: &'a Extents,
    /// The spans that later ones may be part of, outermost first.
    enclosing: Vec<Span>,
}

impl<'a> OrderedParents<'a> {
    pub fn new(extents: &'a Extents) -> Self {
        Self { extents, enclosing: Vec::new() }
    }

    /// Takes spans in [`Span::order`], and gives the site of each one's parent.
    pub fn add(&mut self, span: &Span) -> Option<SiteId> {
        if self.extents.has_lost_its_end(span) {
            // It has ended at an unknown time, so only its start places it, and it is nobody's parent.
            let start = Span { open: false, detail: None, ..*span };
            return self.enclosing.iter().rfind(|outer| encloses(outer, &start, self.extents)).map(|outer| outer.site);
        }
        while self.enclosing.pop_if(|outer| !encloses(outer, span, self.extents)).is_some() {}
        let parent = self.enclosing.last().map(|outer| outer.site);
        self.enclosing.push(Span { detail: None, ..*span });
        parent
    }
}

/// Finds the parents of spans on linked tracks, once it has seen them all.
#[derive(Default)]
pub struct LinkedParents {
    /// By trace and id.
    sites: HashMap<(u128, u64), SiteId>,
}

impl LinkedParents {
    pub fn add(&mut self, span: &Span) {
        if let Some(id) = span.detail.as_ref().and_then(|detail| detail.id) {
            self.sites.insert((trace_of(span), id), span.site);
        }
    }

    pub fn parent_of(&self, span: &Span) -> Option<SiteId> {
        let detail = span.detail.as_ref()?;
        let parent_id = detail.parent_id.filter(|parent_id| Some(*parent_id) != detail.id)?;
        self.sites.get(&(trace_of(span), parent_id)).copied()
    }

    /// About how much memory it takes with `more` spans, while its table grows.
    pub fn weight_with(&self, more: usize) -> usize {
        3 * (self.sites.len() + more) * size_of::<((u128, u64), SiteId)>()
    }
}
