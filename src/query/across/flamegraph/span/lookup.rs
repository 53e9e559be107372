//! Finding a span by its id, with the spans above and below it.

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use tracedock_model::{SERVICE_NAME, Span, SpanDetail};

use crate::error::{Code, Result};
use crate::query::engine::{RangeRule, Scope, View};

/// The span processors of Pyroscope's SDKs set this attribute on each span whose id they put on samples.
const PROFILE_ID: &str = "pyroscope.profile.id";
const TRACE_ID: &str = "trace_id";
/// About what a span of the trace takes in the tables below.
const RELATIVE_BYTES: isize = 160;

pub struct FoundSpan {
    pub service: String,
    /// Its start and its end, if it has times.
    pub times: Option<(Timestamp, Timestamp)>,
    /// The ids of the spans below it that ran while it did.
    pub descendants: HashSet<u64>,
    /// The nearest span above it whose id is put on samples, unless its own is.
    pub profiled_ancestor: Option<u64>,
}

impl FoundSpan {
    pub fn in_session(view: &View, id: u64) -> Result<Self> {
        let span = find(view, id)?;
        let length_ns = span.duration_ns.or(view.elapsed_ns(&span)).unwrap_or(0).max(0);
        let end_ns = span.start_ns.map(|start_ns| start_ns.saturating_add(length_ns));
        let scope = Scope { from_ns: span.start_ns, to_ns: end_ns.map(|it| it.saturating_add(1)), track: Vec::new() };
        let trace = span.detail.and_then(|detail| detail.attributes.to_map().remove(TRACE_ID));

        let mut parents = HashMap::default();
        let mut profiled = HashSet::default();
        scope.resolve_by(view, RangeRule::Overlaps)?.gather(view, |other: &Span| {
            let Some(SpanDetail { id: Some(id), parent_id, attributes, .. }) = other.detail.as_deref() else {
                return 0;
            };
            let attributes = attributes.to_map();
            if attributes.get(TRACE_ID) != trace.as_ref() {
                return 0;
            }
            parents.extend(parent_id.map(|parent_id| (*id, parent_id)));
            profiled.extend(attributes.contains_key(PROFILE_ID).then_some(*id));
            RELATIVE_BYTES
        })?;

        // Bad data may make a span its own ancestor.
        let line = std::iter::successors(Some(id), |id| parents.get(id).copied());
        let nearest_profiled = line.take(parents.len() + 1).find(|id| profiled.contains(id));
        let time =
            |offset_ns: Option<i64>| view.session.started_at().checked_add(SignedDuration::from_nanos(offset_ns?)).ok();
        Ok(Self {
            service: view.session.label(SERVICE_NAME).unwrap_or_default().to_owned(),
            times: time(span.start_ns).zip(time(end_ns)),
            descendants: descendants(id, &parents),
            profiled_ancestor: nearest_profiled.filter(|nearest| *nearest != id),
        })
    }
}

/// No index has the ids. The newest blocks are read first, since a span is most often asked about soon after it ran.
fn find(view: &View, id: u64) -> Result<Span> {
    let blocks: Vec<_> = view.blocks::<Span>().collect();
    for block in blocks.into_iter().rev() {
        let mut found = None;
        view.each_span(block, |span| {
            if span.detail.as_ref().is_some_and(|detail| detail.id == Some(id)) {
                found = Some(span);
            }
        })?;
        if let Some(span) = found {
            return Ok(span);
        }
    }
    Err(Code::NotFound.with(format!("session {} has no span with the id {id:016x}", view.session.id)))
}

fn descendants(root: u64, parents: &HashMap<u64, u64>) -> HashSet<u64> {
    let mut children = HashMap::<u64, Vec<u64>>::default();
    parents.iter().for_each(|(child, parent)| children.entry(*parent).or_default().push(*child));
    let mut found = HashSet::default();
    let mut pending = vec![root];
    while let Some(id) = pending.pop() {
        let below = children.remove(&id).unwrap_or_default();
        found.extend(&below);
        pending.extend(below);
    }
    found
}
