//! One statistic of one name in each of many sessions, read from their digests.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use utoipa::{IntoParams, ToSchema};

use super::across::{Coverage, Reader, Selection};
use super::compare::Subject;
use crate::error::{Code, Result};
use crate::model::{CounterRow, Digest, FunctionCosts, FunctionRow, Names, Sample, Session, SpanRow, State};
use crate::store::SealedDigest;

const DIGESTS_AT_ONCE: usize = 250;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrendParams {
    /// A span, a sampled function or a counter.
    pub name: String,
    /// If not given, the first of these that the name is in the newest session that has it.
    #[param(inline)]
    pub kind: Option<Subject>,
    /// A span has all of these, and `p50` by default. A function has `self` and `total`, the default. A counter has
    /// `count`, `total`, `min`, `max` and `mean`, the default.
    #[param(inline)]
    pub stat: Option<Stat>,
    /// The metric of a function. The newest session's default if not given.
    pub metric: Option<String>,
    /// A label, whose value becomes each item's `group`.
    pub group_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stat {
    Count,
    Total,
    #[serde(rename = "self")]
    Own,
    Mean,
    Min,
    Max,
    P50,
    P90,
    P99,
}

/// `kind`, `stat` and `unit` may be null if no session has the name.
#[derive(Serialize, ToSchema)]
pub struct Trend {
    pub name: String,
    pub kind: Option<Subject>,
    pub stat: Option<Stat>,
    pub metric: Option<String>,
    pub unit: Option<String>,
    pub sessions: Coverage,
    /// Oldest first.
    pub items: Vec<TrendItem>,
}

#[derive(Serialize, ToSchema)]
pub struct TrendItem {
    /// When the session was created.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub session: String,
    pub session_name: String,
    pub state: State,
    pub group: Option<String>,
    /// Null where it is not known, such as the self time of a session that awaits its nesting pass.
    #[schema(value_type = Option<f64>)]
    pub value: Option<Number>,
}

enum Found {
    Span(SpanRow),
    Function {
        metric: String,
        unit: String,
        own: i64,
        total: i64,
    },
    Counter(CounterRow),
    Nothing,
    /// The digest leaves out names of this kind, and so cannot say.
    Unknown(Subject),
}

pub fn trend(reader: &Reader, selection: &Selection, params: TrendParams) -> Result<Trend> {
    let TrendParams { name, kind, stat, metric, group_by } = params;
    if metric.is_some() && kind.is_some_and(|kind| kind != Subject::Function) {
        return Err(Code::InvalidRequest.with("only a function has a metric; leave out metric or kind"));
    }
    let (sessions, truncated) = reader.select(selection)?;
    let kind = kind.or(metric.as_ref().map(|_| Subject::Function));
    let mut trend = Trend { name, kind, stat, metric, unit: None, sessions: Coverage::default(), items: Vec::new() };
    for sessions in sessions.chunks(DIGESTS_AT_ONCE) {
        let keys: Vec<_> = sessions.iter().map(|session| session.key).collect();
        let digests = reader.runtime.block_on(reader.store.digests(&keys))?;
        let _digests = reader.memory.hold(digests.values().map(SealedDigest::bytes).sum())?;
        for session in sessions {
            let found = trend.look_up(reader, session, digests.get(&session.key))?;
            trend.add(session, found, group_by.as_deref())?;
        }
    }
    trend.items.reverse();
    trend.sessions = Coverage { used: trend.items.len(), skipped: sessions.len() - trend.items.len(), truncated };
    Ok(trend)
}

impl Trend {
    fn look_up(&self, reader: &Reader, session: &Session, stored: Option<&SealedDigest>) -> Result<Found> {
        // A digest does not cover late batches. If it is damaged, the session itself still has the answer.
        let stored = stored.filter(|_| session.stream.tail.batches == 0).and_then(|sealed| sealed.open().ok());
        match stored.map(|digest| self.find(&digest)) {
            None | Some(Found::Unknown(_)) => {}
            Some(found) => return Ok(found),
        }
        let Some(view) = reader.view_listed(session)? else { return Ok(Found::Nothing) };
        let names = Names::Only(&self.name);
        match self.find(&Digest::new(&view.contents, None, names)) {
            Found::Unknown(Subject::Function) => {}
            found => return Ok(found),
        }
        let mut costs = FunctionCosts::new(view.catalog(), names);
        if let Some(costs) = costs.as_mut().filter(|costs| !costs.is_empty()) {
            let add = |samples: &mut Vec<Sample>| {
                costs.add(samples);
                Ok(())
            };
            view.scan(|_| true, add)?;
        }
        Ok(self.find(&Digest::new(&view.contents, costs, names)))
    }

    fn find(&self, digest: &Digest) -> Found {
        for kind in [Subject::Span, Subject::Function, Subject::Counter] {
            if self.kind.is_some_and(|wanted| wanted != kind) {
                continue;
            }
            let (found, list) = match kind {
                Subject::Span => (digest.spans.find(&self.name).map(Found::Span), &digest.spans),
                Subject::Function => {
                    (digest.functions.find(&self.name).map(|row| self.in_metric(digest, &row)), &digest.functions)
                }
                Subject::Counter => (digest.counters.find(&self.name).map(Found::Counter), &digest.counters),
            };
            if let Some(found) = found.or((!list.is_whole).then_some(Found::Unknown(kind))) {
                return found;
            }
        }
        Found::Nothing
    }

    fn in_metric(&self, digest: &Digest, row: &FunctionRow) -> Found {
        let mut costs = digest.metrics.iter().zip(row.own.iter().zip(&row.total));
        match costs.find(|(metric, _)| self.metric.as_ref().is_none_or(|wanted| *wanted == metric.name)) {
            Some((metric, (&own, &total))) => {
                Found::Function { metric: metric.name.clone(), unit: metric.unit.clone(), own, total }
            }
            None => Found::Nothing,
        }
    }

    /// The first session that has the name settles what the request left open. One in another unit is skipped.
    fn add(&mut self, session: &Session, found: Found, group_by: Option<&str>) -> Result<()> {
        let (kind, stat, unit, value) = match found {
            Found::Nothing | Found::Unknown(_) => return Ok(()),
            Found::Span(row) => {
                let stat = self.stat.unwrap_or(Stat::P50);
                (Subject::Span, stat, "ns".to_owned(), of_span(&row, stat))
            }
            Found::Function { metric, unit, own, total } => {
                let stat = self.stat.unwrap_or(Stat::Total);
                self.metric = Some(metric);
                (Subject::Function, stat, unit, Some(of_function(own, total, stat)?))
            }
            Found::Counter(row) => {
                let stat = self.stat.unwrap_or(Stat::Mean);
                (Subject::Counter, stat, row.unit.clone(), of_counter(&row, stat)?)
            }
        };
        (self.kind, self.stat) = (Some(kind), Some(stat));
        let unit = if stat == Stat::Count { "count".to_owned() } else { unit };
        if *self.unit.get_or_insert_with(|| unit.clone()) == unit {
            self.items.push(TrendItem {
                time: session.created_at,
                session: session.id.to_string(),
                session_name: session.name.clone(),
                state: session.state(),
                group: group_by.and_then(|label| session.label(label)).map(str::to_owned),
                value,
            });
        }
        Ok(())
    }
}

fn of_span(row: &SpanRow, stat: Stat) -> Option<Number> {
    let time_ns = match stat {
        Stat::Count => return Some(row.count.into()),
        Stat::Total => row.total_ns,
        Stat::Own => row.self_ns,
        Stat::Mean => row.mean_ns,
        Stat::Min => row.min_ns,
        Stat::Max => row.max_ns,
        Stat::P50 => row.p50_ns,
        Stat::P90 => row.p90_ns,
        Stat::P99 => row.p99_ns,
    };
    time_ns.map(Number::from)
}

fn of_function(own: i64, total: i64, stat: Stat) -> Result<Number> {
    match stat {
        Stat::Own => Ok(own.into()),
        Stat::Total => Ok(total.into()),
        _ => Err(Code::InvalidRequest.with("the name is a sampled function's, so stat must be self or total")),
    }
}

fn of_counter(row: &CounterRow, stat: Stat) -> Result<Option<Number>> {
    Ok(Number::from_f64(match stat {
        Stat::Count => return Ok(Some(row.count.into())),
        Stat::Total => row.sum,
        Stat::Mean => row.sum / row.count as f64,
        Stat::Min => row.min,
        Stat::Max => row.max,
        _ => {
            let detail = "the name is a counter's, so stat must be count, total, mean, min or max";
            return Err(Code::InvalidRequest.with(detail));
        }
    }))
}
