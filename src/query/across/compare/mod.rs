//! Two sides, each of one session or several, name by name.

pub mod sides;

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::Deserialize;
use tracedock_analysis::Durations;
use tracedock_client::api::{Comparison, ComparisonItem, Presence, Subject};
use tracedock_model::{Function, FunctionId, Metric};
use utoipa::IntoParams;

use super::choice::{Measure, SpanNames, TIME, has_spans, is_same_but_for_line, may_match};
use super::{Gathered, Selected, Selection, Sides, fraction, mean};
use crate::error::{Code, Result};
use crate::query::engine::{Held, Paging, Reader, Scope, View, non_empty};
use crate::query::events::spans::totals::{Grouping, SpanSum, SpanTable};
use crate::query::profile::{FunctionTable, StackFilter, find_metric, function_costs, open_sites};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CompareParams {
    /// Compare functions in this metric. Without it: spans, else the default metric of the samples, else their next, taking
    /// the first that both sides have, or that `name` has.
    pub metric: Option<String>,
    /// Only this name.
    pub name: Option<String>,
}

/// What the sessions of one side add up to under one name.
#[derive(Clone)]
struct Sum {
    /// How many of the spans have ended.
    count: u64,
    total: Option<i64>,
    own: Option<i64>,
    durations: Durations,
    has_open_span: bool,
}

impl Sum {
    /// If one session's total or self time is unknown, so is the sum.
    fn add(&mut self, other: &Self) {
        let plus = |left: Option<i64>, right: Option<i64>| Some(left?.saturating_add(right?));
        self.count += other.count;
        self.total = plus(self.total, other.total);
        self.own = plus(self.own, other.own);
        self.durations.merge(&other.durations);
        self.has_open_span |= other.has_open_span;
    }
}

struct Sums {
    /// By function id. The other side's functions may lie beyond its end.
    by_function: Vec<Option<Sum>>,
    held: Held,
}

impl Sums {
    fn add(&mut self, id: FunctionId, part: Sum) -> Result<()> {
        let index = id.0 as usize;
        let new_places = (index + 1).saturating_sub(self.by_function.len());
        self.by_function.resize(self.by_function.len() + new_places, None);
        let heap_bytes = |sum: &Option<Sum>| sum.as_ref().map_or(0, |sum| sum.durations.histogram.heap_bytes());
        let before = heap_bytes(&self.by_function[index]);
        match &mut self.by_function[index] {
            Some(sum) => sum.add(&part),
            absent => *absent = Some(part),
        }
        self.held
            .add(new_places * size_of::<Option<Sum>>() + heap_bytes(&self.by_function[index]).saturating_sub(before))
    }

    fn of(&self, id: FunctionId) -> Option<&Sum> {
        self.by_function.get(id.0 as usize)?.as_ref()
    }
}

/// Reads both sides. They share one table of names, since most names are on both.
struct SideReader<'a> {
    reader: &'a Reader,
    scope: &'a Scope,
    wanted: Option<&'a str>,
    /// The functions that `wanted` refers to in any session. Similar names are read too, since a file or a line may
    /// have moved.
    asked_for: HashSet<FunctionId>,
    functions: FunctionTable,
    span_names: SpanNames,
}

pub fn compare(
    reader: &Reader,
    selections: &[Selection; 2],
    params: &CompareParams,
    scope: &Scope,
    paging: &Paging,
) -> Result<Comparison> {
    let filter = StackFilter { metric: params.metric.clone(), scope: scope.clone(), ..StackFilter::default() };
    let wanted = params.name.as_deref();
    let sides = Sides::choose(reader, selections, &filter, wanted)?;
    let functions = FunctionTable::new(&reader.memory)?;
    let span_names = SpanNames::new(reader)?;
    let mut reading = SideReader { reader, scope, wanted, asked_for: HashSet::default(), functions, span_names };
    let no_sums = || reader.memory.hold(0).map(|held| Sums { by_function: Vec::new(), held });
    let mut sums = [no_sums()?, no_sums()?];
    let (Metric { name: metric, unit, .. }, [base, head]) =
        sides.read(|side, selected, metric| reading.add_side(selected, &sides.measure, metric, &mut sums[side]))?;
    let [base_sums, head_sums] = sums;
    let kind = if sides.measure == Measure::Spans { Subject::Span } else { Subject::Function };

    let figures = |id| {
        [(&base_sums, &base), (&head_sums, &head)]
            .map(|(sums, side)| Figures { sum: sums.of(id), sessions: side.coverage.used })
    };
    let function = |id| match kind {
        Subject::Span => Function { name: reading.span_names.name(id), file: "" },
        _ => reading.functions.get(id),
    };
    let ids = (0..base_sums.by_function.len().max(head_sums.by_function.len()) as u32).map(FunctionId);
    let asked_for = ids.filter(|id| wanted.is_none() || reading.asked_for.contains(id));
    let mut order: Vec<_> = asked_for.filter(|id| base_sums.of(*id).or(head_sums.of(*id)).is_some()).collect();
    order.sort_by_cached_key(|&id| {
        let [base_total, head_total] = figures(id).map(|figures| figures.mean(|sum| sum.total).unwrap_or(0));
        (Reverse(head_total.abs_diff(base_total)), function(id))
    });
    let page = paging
        .draft(order)?
        .fill(&reader.memory, |id| item(function(id), kind, figures(id), sides.is_head_cut_short))?;
    Ok(Comparison { kind, metric, unit, base, head, items: page.items, next_cursor: page.next_cursor })
}

/// One side's figures for one name.
#[derive(Clone, Copy)]
struct Figures<'a> {
    sum: Option<&'a Sum>,
    sessions: usize,
}

impl Figures<'_> {
    fn mean(self, of: impl Fn(&Sum) -> Option<i64>) -> Option<i64> {
        Some(mean(of(self.sum?)?, self.sessions))
    }

    /// The unrounded mean. Changes are computed from it, since rounding distorts a mean of a few samples.
    fn exact_mean(self, of: impl Fn(&Sum) -> Option<i64>) -> Option<f64> {
        Some(of(self.sum?)? as f64 / self.sessions as f64)
    }

    fn quantiles(self) -> [Option<i64>; 3] {
        self.sum.map_or([None; 3], |sum| sum.durations.quantiles_ns([0.5, 0.9, 0.99]))
    }

    fn has_open_span(self) -> bool {
        self.sum.is_some_and(|sum| sum.has_open_span)
    }
}

fn item(function: Function, kind: Subject, [base, head]: [Figures; 2], is_head_cut_short: bool) -> ComparisonItem {
    let count = |sum: &Sum| (kind == Subject::Span).then_some(sum.count as i64);
    let work = |side: Figures| side.exact_mean(|sum| count(sum).or(sum.total));
    let status = match (base.sum, head.sum) {
        _ if base.has_open_span() || head.has_open_span() => Presence::Unfinished,
        _ if is_head_cut_short && work(head) < work(base) => Presence::Unfinished,
        (None, _) => Presence::Appeared,
        (_, None) => Presence::Vanished,
        _ => Presence::Both,
    };
    let is_certain = |change: &f64| status != Presence::Unfinished || (*change > 0.0 && !base.has_open_span());
    let change_of =
        |of: fn(&Sum) -> Option<i64>| fraction(base.exact_mean(of)?, head.exact_mean(of)?).filter(is_certain);
    let [base_p50, base_p90, base_p99] = base.quantiles();
    let [head_p50, head_p90, head_p99] = head.quantiles();
    let p50_change = base_p50.zip(head_p50).and_then(|(base, head)| fraction(base as f64, head as f64));
    ComparisonItem {
        name: function.name.to_owned(),
        file: non_empty(function.file),
        status,
        base_count: base.exact_mean(count),
        head_count: head.exact_mean(count),
        base_total: base.mean(|sum| sum.total),
        head_total: head.mean(|sum| sum.total),
        total_change: change_of(|sum| sum.total),
        base_self: base.mean(|sum| sum.own),
        head_self: head.mean(|sum| sum.own),
        self_change: change_of(|sum| sum.own),
        base_p50,
        head_p50,
        p50_change: p50_change.filter(is_certain),
        base_p90,
        head_p90,
        base_p99,
        head_p99,
    }
}

impl SideReader<'_> {
    fn add_side(&mut self, selected: &Selected, measure: &Measure, metric: &str, sums: &mut Sums) -> Result<Gathered> {
        let reader = self.reader;
        let scope = self.scope;
        let find = |view: &View, name: Option<&str>| match measure {
            Measure::Spans if has_spans(&view.session) => Ok(Metric::sum(TIME, "ns")),
            Measure::Spans => Err(Code::NotFound.with("the session has no spans")),
            Measure::Functions(_) => find_metric(view, name),
        };
        let add = |view: &View, metric: &Metric| match measure {
            Measure::Spans => self.add_spans(view, sums),
            Measure::Functions(_) => self.add_functions(view, metric, sums),
        };
        reader.gather(selected, scope, Some(metric), find, add)
    }

    fn add_spans(&mut self, view: &View, sums: &mut Sums) -> Result<()> {
        let is_wanted = |name: &str| self.wanted.is_none_or(|wanted| may_match(wanted, name));
        let table = SpanTable::so_far(view, self.scope, Grouping::Name, is_wanted)?;
        let names: Vec<_> = table.groups().map(|group| view.catalog().site(group[0]).name.as_str()).collect();
        let ids = self.span_names.number(&names)?;
        // If the session has the wanted name exactly, names that differ in their line are not matched.
        let exact = names.iter().position(|name| self.wanted == Some(name)).map(|index| ids[index]);
        let is_alike = |name| self.wanted.is_some_and(|wanted| is_same_but_for_line(wanted, name));
        let alike = names.iter().zip(&ids).filter(|(name, _)| is_alike(name));
        self.asked_for.extend(alike.map(|(_, id)| *id).filter(|id| exact.is_none_or(|exact| exact == *id)));
        for (group, id) in table.groups().zip(ids) {
            let SpanSum { stats, open, inclusive_ns } = table.sum(group);
            let own = (view.knows_nesting() && open == 0 && stats.durations.count > 0).then_some(stats.self_ns);
            let count = stats.count - open;
            let durations = stats.into_owned().durations;
            sums.add(id, Sum { count, total: inclusive_ns, own, durations, has_open_span: open > 0 })?;
        }
        Ok(())
    }

    fn add_functions(&mut self, view: &View, metric: &Metric, sums: &mut Sums) -> Result<()> {
        let ids = self.functions.number_sites(view, Function::without_line)?;
        let filter = StackFilter { scope: self.scope.clone(), ..StackFilter::default() }.in_metric(&metric.name);
        let costs = function_costs(view, &filter, &ids)?;
        let open: HashSet<_> = open_sites(view, &filter)?.into_iter().map(|site| ids[site.0 as usize]).collect();
        let wanted = self.wanted.map(Function::named);
        let is_asked_for = |site| wanted.is_some_and(|wanted| wanted.covers(Function::at(site).without_line()));
        self.asked_for
            .extend(view.catalog().sites().zip(&ids).filter(|((_, site), _)| is_asked_for(site)).map(|(_, id)| *id));
        let is_alike = |id| wanted.is_none_or(|wanted| wanted.name == self.functions.get(id).name);
        for (id, cost) in costs.into_iter().filter(|(id, _)| is_alike(*id)) {
            let has_open_span = open.contains(&id);
            let durations = Durations::default();
            sums.add(id, Sum { count: 0, total: Some(cost.total), own: Some(cost.own), durations, has_open_span })?;
        }
        Ok(())
    }
}
