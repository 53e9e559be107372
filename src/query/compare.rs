//! Two sides, each of one session or several, name by name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::across::{Coverage, Reader, Selection, check_comparable, no_session_on};
use super::profile::{Cost, function_costs};
use super::stats::by_site;
use super::{Paging, ProfileParams, Scope, View};
use crate::error::{Code, Error, Result};
use crate::limits::LimitExceeded;
use crate::model::{Metric, SiteStats};

const MAX_NAMES: usize = 1_000_000;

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
    figures: BTreeMap<String, Figures>,
}

pub fn compare(
    reader: &Reader,
    [base, head]: &[Selection; 2],
    params: &CompareParams,
    scope: &Scope,
    paging: &Paging,
) -> Result<Comparison> {
    let spans = || {
        let head = span_side(reader, head, "head", scope)?;
        Ok((Subject::Span, span_side(reader, base, "base", scope)?, head))
    };
    let functions = || {
        let head = function_side(reader, head, "head", params.metric.as_deref(), scope)?;
        let base = function_side(reader, base, "base", Some(&head.metric.name), scope)?;
        check_comparable(&base.metric, &head.metric).map(|()| (Subject::Function, base, head))
    };
    let (kind, base, head) = match params.metric.is_none().then(spans) {
        Some(Err(Error { code: Code::NotFound, .. })) | None => functions()?,
        Some(spans) => spans?,
    };

    let names: BTreeSet<_> = base.figures.keys().chain(head.figures.keys()).collect();
    let mut names: Vec<_> =
        names.into_iter().filter(|name| params.name.as_ref().is_none_or(|wanted| wanted == *name)).collect();
    let total = |side: &Side, name: &str| side.figures.get(name).and_then(|figures| figures.total).unwrap_or(0);
    names.sort_by_cached_key(|name| Reverse(total(&head, name).abs_diff(total(&base, name))));
    let page = paging.slice(names)?.map(|name| item(name, base.figures.get(name), head.figures.get(name)));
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

fn span_side(reader: &Reader, selection: &Selection, side: &str, scope: &Scope) -> Result<Side> {
    let read = |view: &View, _: Option<&str>| {
        if view.session.counts().spans == 0 {
            return Err(Code::NotFound.with("the session has no spans"));
        }
        let sites = by_site(view, &scope.resolve(view)?)?;
        let names =
            view.contents.by_name(&sites).into_iter().map(|(name, stats)| (name.to_owned(), stats.into_owned()));
        Ok((Metric::sum("time", "ns"), (names.collect::<Vec<_>>(), view.summary().spans_awaiting_nesting == 0)))
    };
    let (mut sums, mut knows_nesting) = (BTreeMap::<String, SiteStats>::new(), true);
    let (metric, coverage) = reader.gather(selection, None, read, |(names, is_nested)| {
        knows_nesting &= is_nested;
        names.into_iter().for_each(|(name, stats)| sums.entry(name).or_default().merge(&stats));
        check_names(sums.len())
    })?;
    let figures = sums.into_iter().map(|(name, SiteStats { count, self_ns, durations })| {
        let is_timed = durations.count > 0;
        let figures = Figures {
            count: Some(count as f64 / coverage.used as f64),
            total: is_timed.then(|| coverage.mean(durations.total_ns)),
            own: (is_timed && knows_nesting).then(|| coverage.mean(self_ns)),
            quantiles: durations.quantiles_ns([0.5, 0.9, 0.99]),
        };
        (name, figures)
    });
    Ok(Side { metric: metric.ok_or_else(|| no_session_on(side))?, coverage, figures: figures.collect() })
}

fn function_side(
    reader: &Reader,
    selection: &Selection,
    side: &str,
    metric: Option<&str>,
    scope: &Scope,
) -> Result<Side> {
    let read = |view: &View, metric: Option<&str>| {
        function_costs(view, &ProfileParams { metric: metric.map(str::to_owned), sample_selector: None }, scope)
    };
    let mut sums = BTreeMap::<String, Cost>::new();
    let (metric, coverage) = reader.gather(selection, metric, read, |costs| {
        for (name, cost) in costs {
            let sum = sums.entry(name).or_default();
            *sum = Cost { own: sum.own.saturating_add(cost.own), total: sum.total.saturating_add(cost.total) };
        }
        check_names(sums.len())
    })?;
    let figures = sums.into_iter().map(|(name, Cost { own, total })| {
        (name, Figures { total: Some(coverage.mean(total)), own: Some(coverage.mean(own)), ..Figures::default() })
    });
    Ok(Side { metric: metric.ok_or_else(|| no_session_on(side))?, coverage, figures: figures.collect() })
}

fn check_names(names: usize) -> Result<()> {
    if names > MAX_NAMES {
        return Err(LimitExceeded::fixed("the number of names on one side of a comparison", MAX_NAMES).into());
    }
    Ok(())
}
