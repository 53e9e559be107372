//! Two sides, each of one session or several, name by name.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::across::{Coverage, Reader, Selection, check_comparable, no_session_on};
use super::budget::Held;
use super::name_table::NameTable;
use super::profile::{Cost, function_costs};
use super::stats::by_site;
use super::{Paging, ProfileParams, Scope, View};
use crate::error::{Code, Error, Result};
use crate::model::{Metric, SiteId, SiteStats};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct CompareParams {
    /// Compare functions in this metric. Without it, spans are compared if both sides have them.
    pub metric: Option<String>,
    /// Only this name.
    pub name: Option<String>,
}

/// What a name is the name of.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Span,
    Function,
    Counter,
}

#[derive(Serialize, ToSchema)]
pub struct Comparison {
    pub kind: Subject,
    pub metric: String,
    pub unit: String,
    pub base: Coverage,
    pub head: Coverage,
    /// The largest change of total first.
    pub items: Vec<ComparisonItem>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Both,
    Appeared,
    Vanished,
}

/// Count, total and self are means per session, and quantiles are of all the side's spans. A function has neither
/// count nor quantiles. Changes are fractions of base.
#[derive(Serialize, ToSchema)]
pub struct ComparisonItem {
    pub name: String,
    pub status: Presence,
    pub base_count: Option<f64>,
    pub head_count: Option<f64>,
    pub base_total: Option<i64>,
    pub head_total: Option<i64>,
    pub total_change: Option<f64>,
    pub base_self: Option<i64>,
    pub head_self: Option<i64>,
    pub self_change: Option<f64>,
    pub base_p50: Option<i64>,
    pub head_p50: Option<i64>,
    pub p50_change: Option<f64>,
    pub base_p90: Option<i64>,
    pub head_p90: Option<i64>,
    pub base_p99: Option<i64>,
    pub head_p99: Option<i64>,
}

#[derive(Default)]
struct Figures {
    count: Option<f64>,
    total: Option<i64>,
    own: Option<i64>,
    quantiles: [Option<i64>; 3],
}

struct Side {
    metric: Metric,
    coverage: Coverage,
    /// By the index of the name. The other side's names may lie beyond its end.
    figures: Vec<Option<Figures>>,
    _held: Held,
}

impl Side {
    fn new(
        reader: &Reader,
        metric: Metric,
        coverage: Coverage,
        figures: impl ExactSizeIterator<Item = Option<Figures>>,
    ) -> Result<Self> {
        let held = reader.memory.hold(figures.len() * size_of::<Option<Figures>>())?;
        Ok(Self { metric, coverage, figures: figures.collect(), _held: held })
    }

    fn of(&self, name: usize) -> Option<&Figures> {
        self.figures.get(name)?.as_ref()
    }
}

/// What the two sides are read with. They share one table of names, since most names are on both.
struct Sides<'a> {
    reader: &'a Reader,
    params: &'a CompareParams,
    scope: &'a Scope,
    names: NameTable,
}

pub fn compare(
    reader: &Reader,
    [base, head]: &[Selection; 2],
    params: &CompareParams,
    scope: &Scope,
    paging: &Paging,
) -> Result<Comparison> {
    let begin = || NameTable::new(&reader.memory).map(|names| Sides { reader, params, scope, names });
    let spans = || {
        let mut sides = begin()?;
        let head = sides.spans(head, "head")?;
        let base = sides.spans(base, "base")?;
        Ok((Subject::Span, sides.names, base, head))
    };
    let functions = || {
        let mut sides = begin()?;
        let head = sides.functions(head, "head", params.metric.as_deref())?;
        let base = sides.functions(base, "base", Some(&head.metric.name))?;
        check_comparable(&base.metric, &head.metric).map(|()| (Subject::Function, sides.names, base, head))
    };
    let (kind, names, base, head) = match params.metric.is_none().then(spans) {
        Some(Err(Error { code: Code::NotFound, .. })) | None => functions()?,
        Some(spans) => spans?,
    };

    let total = |side: &Side, name: usize| side.of(name).and_then(|figures| figures.total).unwrap_or(0);
    let mut order: Vec<_> =
        (0..names.len()).map(|name| (total(&head, name).abs_diff(total(&base, name)), name)).collect();
    order.sort_unstable_by_key(|&(change, name)| (Reverse(change), names.name(name)));
    let page =
        paging.draft(order)?.fill(&reader.memory, |(_, name)| item(names.name(name), base.of(name), head.of(name)))?;
    let Metric { name: metric, unit, .. } = head.metric;
    let (items, next_cursor) = (page.items, page.next_cursor);
    Ok(Comparison { kind, metric, unit, base: base.coverage, head: head.coverage, items, next_cursor })
}

fn item(name: &str, base: Option<&Figures>, head: Option<&Figures>) -> ComparisonItem {
    let status = match (base, head) {
        (None, _) => Presence::Appeared,
        (_, None) => Presence::Vanished,
        _ => Presence::Both,
    };
    let absent = Figures::default();
    let (base, head) = (base.unwrap_or(&absent), head.unwrap_or(&absent));
    let ([base_p50, base_p90, base_p99], [head_p50, head_p90, head_p99]) = (base.quantiles, head.quantiles);
    ComparisonItem {
        name: name.to_owned(),
        status,
        base_count: base.count,
        head_count: head.count,
        base_total: base.total,
        head_total: head.total,
        total_change: change(base.total, head.total),
        base_self: base.own,
        head_self: head.own,
        self_change: change(base.own, head.own),
        base_p50,
        head_p50,
        p50_change: change(base_p50, head_p50),
        base_p90,
        head_p90,
        base_p99,
        head_p99,
    }
}

/// As a fraction of `base`. Growth from nothing has none.
pub fn change(base: Option<i64>, head: Option<i64>) -> Option<f64> {
    match (base?, head?) {
        (0, head) => (head == 0).then_some(0.0),
        (base, head) => Some((i128::from(head) - i128::from(base)) as f64 / base.unsigned_abs() as f64),
    }
}

impl Sides<'_> {
    fn spans(&mut self, selection: &Selection, side: &str) -> Result<Side> {
        let Self { reader, params, scope, names } = self;
        // It gives `None` where the session's own summary has the statistics.
        let read = |view: &View, _: Option<&str>| {
            if view.session.counts().spans == 0 {
                return Err(Code::NotFound.with("the session has no spans"));
            }
            let scanned = match by_site(view, &scope.resolve(view)?)? {
                Cow::Borrowed(_) => None,
                Cow::Owned(sites) => Some(sites),
            };
            Ok((Metric::sum("time", "ns"), scanned))
        };
        let mut sums = Vec::<SiteStats>::new();
        let mut held = reader.memory.hold(0)?;
        let mut knows_nesting = true;
        let add = |view: &View, scanned: Option<Vec<SiteStats>>| {
            knows_nesting &= view.summary().spans_awaiting_nesting == 0;
            let sites = scanned.as_deref().unwrap_or(&view.summary().sites);
            for (name, stats) in view.contents.by_name(sites, |name| params.admits(name)) {
                let index = names.insert(name, 0)?;
                let new_sums = names.len() - sums.len();
                sums.resize_with(names.len(), SiteStats::default);
                let before = sums[index].weight();
                sums[index].merge(&stats);
                held.add(new_sums * size_of::<SiteStats>() + sums[index].weight().saturating_sub(before))?;
            }
            Ok(())
        };
        let (metric, coverage) = reader.gather(selection, None, read, add)?;
        let figures = sums.iter().map(|&SiteStats { count, self_ns, ref durations }| {
            let is_timed = durations.count > 0;
            (count > 0).then(|| Figures {
                count: Some(count as f64 / coverage.used as f64),
                total: is_timed.then(|| coverage.mean(durations.total_ns)),
                own: (is_timed && knows_nesting).then(|| coverage.mean(self_ns)),
                quantiles: durations.quantiles_ns([0.5, 0.9, 0.99]),
            })
        });
        Side::new(reader, metric.ok_or_else(|| no_session_on(side))?, coverage, figures)
    }

    fn functions(&mut self, selection: &Selection, side: &str, metric: Option<&str>) -> Result<Side> {
        let Self { reader, params, scope, names } = self;
        let read = |view: &View, metric: Option<&str>| {
            function_costs(view, &ProfileParams { metric: metric.map(str::to_owned), sample_selector: None }, scope)
        };
        let mut sums = Vec::<Option<Cost>>::new();
        let add = |view: &View, costs: Vec<(SiteId, Cost)>| {
            let named = costs.into_iter().map(|(site, cost)| (&view.catalog().site(site).name, cost));
            for (name, cost) in named.filter(|(name, _)| params.admits(name)) {
                let index = names.insert(name, size_of::<Option<Cost>>())?;
                sums.resize(names.len(), None);
                let sum = sums[index].get_or_insert_default();
                *sum = Cost { own: sum.own.saturating_add(cost.own), total: sum.total.saturating_add(cost.total) };
            }
            Ok(())
        };
        let (metric, coverage) = reader.gather(selection, metric, read, add)?;
        let figures = |Cost { own, total }| Figures {
            total: Some(coverage.mean(total)),
            own: Some(coverage.mean(own)),
            ..Figures::default()
        };
        let figures = sums.into_iter().map(|sum| sum.map(figures));
        Side::new(reader, metric.ok_or_else(|| no_session_on(side))?, coverage, figures)
    }
}

impl CompareParams {
    fn admits(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|wanted| wanted == name)
    }
}
