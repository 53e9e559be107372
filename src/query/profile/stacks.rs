//! A session's metrics, and its stacks in one of them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{CalleeCost, Grouping, Recording, Stacks};
use tracedock_client::api::Page;
use tracedock_model::{Metric, MetricKind, SiteId, Step};
use utoipa::{IntoParams, ToSchema};

use crate::error::{Code, Result};
use crate::query::engine::{CachedStacks, Content, LabelTest, Paging, RangeRule, Scope, Slice, View, open_spans};

/// The metric that counts how often each line ran. A session has it if it has steps.
pub const STEPS: &str = "steps";

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ProfileParams {
    /// One of `.../metrics`. The session's default if not given.
    pub metric: Option<String>,
    /// Only the samples whose own labels match this selector, such as `{phase="hot"}`.
    pub sample_selector: Option<String>,
}

/// Which stacks make up a profile: [`ProfileParams`] together with a scope.
#[derive(Clone, Default)]
pub struct StackFilter {
    pub metric: Option<String>,
    pub sample_selector: Option<String>,
    pub label_test: Option<LabelTest>,
    pub scope: Scope,
}

impl StackFilter {
    pub fn in_metric(self, metric: &str) -> Self {
        Self { metric: Some(metric.to_owned()), ..self }
    }
}

#[derive(Serialize, ToSchema)]
pub struct MetricItem {
    pub name: String,
    pub unit: String,
    pub kind: MetricKind,
    pub is_default: bool,
}

/// Lists the metrics of the session's samples, and then those derived from its spans and steps.
pub fn metrics(view: &View, paging: &Paging) -> Result<Page<MetricItem>> {
    let slice = Slice::new(view, &Scope::default())?;
    let counts = view.session.counts();
    let sampled =
        view.catalog().profile_metrics().map(|(_, metric)| metric.name.as_str()).filter(|_| counts.samples > 0);
    let of_spans = ["time", "calls"].into_iter().filter(|_| counts.all_spans() > 0);
    let default = Stacks::new(&slice, None).ok().map(|stacks| stacks.chosen().name.clone());
    let names = sampled.chain(of_spans).chain((counts.steps > 0).then_some(STEPS)).unique();
    paging.draft(names)?.fill(&view.memory, |name| {
        let is_default = default.as_deref() == Some(name);
        let metric = Stacks::new(&slice, Some(name)).map_or_else(|_| step_metric(), |stacks| stacks.chosen().clone());
        MetricItem { name: metric.name, unit: metric.unit, kind: metric.kind, is_default }
    })
}

fn step_metric() -> Metric {
    Metric::sum(STEPS, "count")
}

/// The session's metric of that name, or its default one.
pub fn find_metric(view: &View, name: Option<&str>) -> Result<Metric> {
    let slice = Slice::new(view, &Scope::default())?;
    Ok(choose_stacks(view, &slice, name)?.map_or_else(step_metric, |stacks| stacks.chosen().clone()))
}

/// The sites of the open spans that the profile counts with their time so far.
pub fn open_sites(view: &View, filter: &StackFilter) -> Result<Vec<SiteId>> {
    let slice = Slice::by(view, &filter.scope, RangeRule::Overlaps)?;
    let is_of_spans =
        choose_stacks(view, &slice, filter.metric.as_deref())?.is_some_and(|stacks| stacks.are_of_spans());
    // If the range ends before the session does, its open spans are known to last through it.
    let is_open_ended = slice.window.bounds().1 >= view.end_ns();
    let open = if is_of_spans && is_open_ended { open_spans(view)? } else { Vec::new() };
    Ok(open.iter().filter(|span| slice.window.admits(*span)).map(|span| span.site).collect())
}

/// `None` if the metric is [`STEPS`], which has no stacks.
fn choose_stacks<'a>(view: &View, slice: &'a Slice, metric: Option<&str>) -> Result<Option<Stacks<'a>>> {
    if metric == Some(STEPS) && view.session.counts().steps > 0 {
        return Ok(None);
    }
    let stacks = Stacks::new(slice, metric).map_err(|error| Code::NotFound.with(error.to_string()))?;
    Ok(Some(stacks.only_chosen()))
}

fn slice<'a>(view: &'a View, filter: &StackFilter) -> Result<Slice<'a>> {
    let selector = filter.sample_selector.as_deref().unwrap_or_default().parse();
    let selector = selector.map_err(|reason: String| Code::InvalidRequest.with(reason))?;
    let mut slice = Slice::by(view, &filter.scope, RangeRule::Overlaps)?;
    slice.samples = selector;
    slice.label_test.clone_from(&filter.label_test);
    Ok(slice)
}

/// One part of a profile, as it was measured.
pub enum Measured<'a> {
    /// Root first.
    Stack(&'a [SiteId], i64),
    Callees(CalleeCost),
}

/// Like [`weighted_stacks`], but it estimates nothing.
pub fn measured_costs(view: &View, filter: &StackFilter, visit: &mut dyn FnMut(Measured)) -> Result<Metric> {
    let slice = slice(view, filter)?;
    let Some(stacks) = choose_stacks(view, &slice, filter.metric.as_deref())?.filter(Stacks::are_estimated) else {
        return weighted_stacks(view, filter, &mut |frames, value| {
            visit(Measured::Stack(frames, value));
            Ok(())
        });
    };
    let stacks = stacks.only_measured();
    stacks.scan(Grouping::Frames, |chunk| {
        chunk.iter().for_each(|(stack, values)| visit(Measured::Stack(&stack.frames, values[0])));
        Ok(())
    })?;
    stacks.scan_callee_costs(|cost| {
        visit(Measured::Callees(cost));
        Ok(())
    })?;
    Ok(stacks.chosen().clone())
}

/// Calls `visit` with the session's stacks, root first, each with its value. One stack may come several times.
///
/// Spans are clipped to the scope's range, and an open one counts with its time so far.
pub fn weighted_stacks(
    view: &View,
    filter: &StackFilter,
    visit: &mut dyn FnMut(&[SiteId], i64) -> Result<()>,
) -> Result<Metric> {
    let slice = slice(view, filter)?;
    let Some(stacks) = choose_stacks(view, &slice, filter.metric.as_deref())? else {
        (&slice as &dyn Recording).each(|step: Step| Ok(visit(&[step.site], 1)?))?;
        return Ok(step_metric());
    };
    let content = Content::Stacks(stacks.chosen().name.clone());
    let is_whole = filter.sample_selector.is_none() && filter.label_test.is_none() && slice.window.is_everything();
    if let Some(entry) = is_whole.then(|| view.reader.stack_cache.get(&view.session, &content)).flatten() {
        entry.stacks().try_for_each(|(frames, value)| visit(frames, value))?;
        return Ok(stacks.chosen().clone());
    }
    let mut entry = (is_whole && view.session.ending.is_some()).then(CachedStacks::default);
    stacks.scan(Grouping::Frames, |chunk| {
        view.reader.deadline.check()?;
        for (stack, values) in chunk {
            visit(&stack.frames, values[0])?;
            entry = entry.take().and_then(|entry| entry.with(&stack.frames, values[0]));
        }
        Ok(())
    })?;
    if let Some(entry) = entry {
        view.reader.stack_cache.insert(&view.session, content, entry);
    }
    Ok(stacks.chosen().clone())
}
