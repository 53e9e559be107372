//! A session as a profile: the cost of each function and of each source line, from samples or from nested spans.

pub mod calls;
mod function_table;

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
pub use function_table::{FunctionTable, NameTable};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tracedock_analysis::{CalleeCost, Grouping, Recording, Stacks};
use tracedock_client::api::{Cost, FunctionItem, Page, Profile};
use tracedock_model::{Attributes, Function, FunctionId, Metric, MetricKind, Site, SiteId, Step};
use utoipa::{IntoParams, ToSchema};

use super::events::sources::source_texts;
use crate::error::{Code, Result};
use crate::query::engine::{
    CachedStacks, Content, Draft, LabelTest, Paging, RangeRule, Scope, Slice, View, non_empty, open_spans,
};

/// The metric that counts how often each line ran. A session has it if it has steps.
const STEPS: &str = "steps";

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

/// Whether [`weighted_stacks`] has to estimate the stacks from callers.
pub fn are_stacks_estimated(view: &View, metric: Option<&str>) -> Result<bool> {
    let slice = Slice::new(view, &Scope::default())?;
    Ok(choose_stacks(view, &slice, metric)?.is_some_and(|stacks| stacks.are_estimated()))
}

/// One part of a profile, as it was measured.
enum Measured<'a> {
    /// Root first.
    Stack(&'a [SiteId], i64),
    Callees(CalleeCost),
}

/// Like [`weighted_stacks`], but it estimates nothing.
fn measured_costs(view: &View, filter: &StackFilter, visit: &mut dyn FnMut(Measured)) -> Result<Metric> {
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

/// The session's total in this metric, with negative values counted as positive. A share is a fraction of this.
pub fn profile_width(view: &View, metric: &str) -> Result<i64> {
    Ok(Costs::by(view, &StackFilter::default().in_metric(metric), |_, _| ())?.width)
}

/// Costs added up by some property of a frame's site.
struct Costs {
    metric: Metric,
    total: i64,
    width: i64,
    /// The groups that have a cost, each represented by its first site.
    groups: Vec<(SiteId, Cost)>,
}

impl Costs {
    fn by<'a, K: Eq + Hash>(view: &'a View, filter: &StackFilter, key: impl Fn(SiteId, &'a Site) -> K) -> Result<Self> {
        // A hash table has room for up to twice its entries, and half as many again while it grows.
        let _firsts = view.memory.hold(view.catalog().sites().len() * 3 * size_of::<(K, SiteId)>())?;
        let mut firsts = HashMap::default();
        let first_alike: Vec<_> =
            view.catalog().sites().map(|(id, site)| *firsts.entry(key(id, site)).or_insert(id)).collect();
        // Each cost comes with the number of the last stack that it was counted in, so that recursion counts once.
        let mut groups = vec![(Cost::default(), 0u64); first_alike.len()];
        let mut total = 0i64;
        let mut width = 0i64;
        let mut stacks = 0;
        let metric = measured_costs(view, filter, &mut |measured| {
            stacks += 1;
            let mut add = |frame: SiteId, value: i64, is_own: bool| {
                let (cost, counted_in) = &mut groups[first_alike[frame.0 as usize].0 as usize];
                if std::mem::replace(counted_in, stacks) != stacks {
                    cost.total = cost.total.saturating_add(value);
                }
                if is_own {
                    cost.own = cost.own.saturating_add(value);
                }
            };
            match measured {
                Measured::Stack(frames, value) => {
                    total = total.saturating_add(value);
                    width = width.saturating_add(value.saturating_abs());
                    frames.iter().rev().enumerate().for_each(|(height, &frame)| add(frame, value, height == 0));
                }
                Measured::Callees(CalleeCost { caller, value, .. }) => {
                    view.catalog().frames(&[caller]).for_each(|frame| add(frame, value, false));
                }
            }
        })?;
        let seen = (0..).map(SiteId).zip(groups).filter(|(_, (_, counted_in))| *counted_in > 0);
        Ok(Self { metric, total, width, groups: seen.map(|(site, (cost, _))| (site, cost)).collect() })
    }

    fn into_profile<T>(
        self,
        paging: &Paging,
        fill: impl FnOnce(Draft<(SiteId, Cost)>) -> Result<Page<T>>,
    ) -> Result<Profile<T>> {
        let Page { items, next_cursor } = fill(paging.draft(self.groups)?)?;
        let Metric { name: metric, unit, .. } = self.metric;
        Ok(Profile { metric, unit, total: self.total, width: self.width, items, next_cursor })
    }
}

/// The cost of each function that has one. `ids` gives the function of each site id.
pub fn function_costs(view: &View, filter: &StackFilter, ids: &[FunctionId]) -> Result<Vec<(FunctionId, Cost)>> {
    let function = |site: SiteId| ids[site.0 as usize];
    let costs = Costs::by(view, filter, |site, _| function(site))?;
    Ok(costs.groups.into_iter().map(|(site, cost)| (function(site), cost)).collect())
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TopParams {
    /// Only the functions with exactly this name.
    pub name: Option<String>,
    #[param(inline)]
    pub sort: Option<CostOrder>,
}

/// Largest first.
#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CostOrder {
    #[default]
    #[serde(rename = "self")]
    Own,
    Total,
}

pub fn top(view: &View, filter: &StackFilter, params: &TopParams, paging: &Paging) -> Result<Profile<FunctionItem>> {
    let site = |id: SiteId| view.catalog().site(id);
    let mut costs = Costs::by(view, filter, |_, site| Function::at(site))?;
    costs.groups.retain(|(id, _)| params.name.as_ref().is_none_or(|name| *name == site(*id).name));
    costs.groups.sort_by_key(|&(id, Cost { own, total })| match params.sort.unwrap_or_default() {
        CostOrder::Own => (Reverse((own, total)), Function::at(site(id))),
        CostOrder::Total => (Reverse((total, own)), Function::at(site(id))),
    });
    let item = |(id, cost)| FunctionItem { name: site(id).name.clone(), file: non_empty(&site(id).file), cost };
    costs.into_profile(paging, |draft| draft.fill(&view.memory, item))
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LineParams {
    /// Only this file's lines, in their order. Otherwise the costliest come first.
    pub file: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct LineItem {
    pub file: String,
    pub line: u32,
    /// A line that several functions share is an item for each.
    pub function: String,
    #[serde(flatten)]
    pub cost: Cost,
    /// Where the session holds the source.
    pub text: Option<String>,
    /// The profiler's own figures for the line that do not add up, such as its peak memory.
    #[schema(value_type = Object)]
    pub attributes: Attributes,
}

pub fn lines(view: &View, filter: &StackFilter, params: &LineParams, paging: &Paging) -> Result<Profile<LineItem>> {
    // Steps are the better default, since a span knows only the line that its function starts on.
    let counts = view.session.counts();
    let metric = filter.metric.clone().or((counts.steps > 0 && counts.samples == 0).then(|| STEPS.to_owned()));
    let filter = StackFilter { metric, ..filter.clone() };

    let site = |id: SiteId| view.catalog().site(id);
    let mut costs = Costs::by(view, &filter, |_, site| (Function::at(site), site.line))?;
    let is_listed = |site: &Site| site.line > 0 && params.file.as_ref().is_none_or(|file| *file == site.file);
    costs.groups.retain(|(id, _)| is_listed(site(*id)));
    costs.groups.sort_by_key(|&(id, Cost { own, total })| {
        (params.file.is_none().then_some(Reverse((own, total))), &site(id).file, site(id).line, &site(id).name)
    });
    let item = |(id, cost)| {
        let file = view.copy(&site(id).file)?;
        let function = view.copy(&site(id).name)?;
        Ok(LineItem { file, line: site(id).line, function, cost, text: None, attributes: Attributes::new() })
    };
    let describe = |groups: Vec<(SiteId, Cost)>| {
        let mut items = groups.into_iter().map(item).collect::<Result<Vec<_>>>()?;
        add_details(view, &mut items)?;
        Ok(items)
    };
    costs.into_profile(paging, |draft| draft.with_items(describe)?.fill(&view.memory, |item| item))
}

fn add_details(view: &View, items: &mut [LineItem]) -> Result<()> {
    let mut files = HashMap::<String, HashMap<u32, Vec<&mut LineItem>>>::default();
    for item in items {
        files.entry(item.file.clone()).or_default().entry(item.line).or_default().push(item);
    }
    for (_, site) in view.catalog().sites().filter(|(_, site)| !site.attributes.is_empty()) {
        let items = files.get_mut(&site.file).and_then(|lines| lines.get_mut(&site.line));
        if let Some(item) = items.into_iter().flatten().find(|item| item.function == site.name) {
            view.memory.keep(site.attributes.as_json().len())?;
            item.attributes.clone_from(&site.attributes);
        }
    }
    source_texts(view, |file, text| {
        let Some(lines) = files.get_mut(file) else { return 0 };
        let mut bytes = 0;
        for (number, line) in (1..).zip(text.lines()) {
            for item in lines.get_mut(&number).into_iter().flatten() {
                let replaced = item.text.replace(line.to_owned());
                bytes += line.len().saturating_sub(replaced.map_or(0, |text| text.len()));
            }
        }
        bytes
    })
}
