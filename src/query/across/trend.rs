//! One statistic of one name in each of many sessions, read from their digests.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use utoipa::{IntoParams, ToSchema};

use super::cut_short::UsualOpenSpans;
use super::measure::{Found, Subject, TIME, Wanted};
use super::{Coverage, Reader, Selected, Selection};
use crate::error::{Code, Result};
use crate::model::{CounterRow, Function, FunctionRow, Labels, Metric, Session, SpanRow, State};
use crate::query::Scope;
use crate::query::function_table::FunctionTable;
use crate::query::span_table::{SpanSum, SpanTable};
use crate::query::stats::Grouping;
use crate::query::view::known;
use crate::store::SealedDigest;

const DIGESTS_AT_ONCE: usize = 250;
/// The other metric of spans, which stands for their count.
const CALLS: &str = "calls";

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrendParams {
    /// A span, a sampled function or a counter.
    pub name: String,
    /// If not given, the first of these that the name is in the newest session that has it.
    #[param(inline)]
    pub kind: Option<Subject>,
    /// A span has all of these, and `p50` by default. A function has `self` and `total`, the default. A counter has
    /// `count`, `total`, `min`, `max` and `mean`, the default. A total counts recursion once.
    #[param(inline)]
    pub stat: Option<Stat>,
    /// The metric of a function. If not given, the first in which it has a cost, in the newest session that has it. That
    /// session's default metric comes first.
    pub metric: Option<String>,
    /// Only the function or the spans in this file. A function's default is the file in which it costs most.
    pub file: Option<String>,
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
#[derive(Default, Serialize, ToSchema)]
pub struct Trend {
    pub name: String,
    pub kind: Option<Subject>,
    pub stat: Option<Stat>,
    /// `time` for a span, and null for a counter.
    pub metric: Option<String>,
    /// Of a function, or as the request gave it.
    pub file: Option<String>,
    /// The other files in which the newest session has a function of that name.
    pub other_files: Vec<String>,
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
    pub labels: Labels,
    pub group: Option<String>,
    /// The value is a lower bound. A span of the name is open and counts with its time so far, or the value is a sum and the
    /// session was cut short.
    pub unfinished: bool,
    /// Null where it is not known, such as the self time of a session that awaits its nesting pass.
    #[schema(value_type = Option<f64>)]
    pub value: Option<Number>,
}

/// What one session gives.
struct Point {
    kind: Subject,
    stat: Stat,
    unit: String,
    value: Option<Number>,
    unfinished: bool,
}

/// A trend as it is read. The first session that has the name settles what the request left open.
struct Reading<'a> {
    reader: &'a Reader,
    trend: Trend,
    /// The file that the request gave.
    wanted_file: Option<String>,
    /// The function's file, once that is known. `""` is a function that has none.
    file: Option<String>,
    /// The first session that had the function, whose paths those of the others are matched with.
    first: Option<(Session, Metric)>,
    functions: Option<FunctionTable>,
}

pub fn trend(reader: &Reader, selection: &Selection, params: TrendParams) -> Result<Trend> {
    let TrendParams { name, kind, stat, metric, file, group_by } = params;
    let may_be_span = matches!(metric.as_deref(), None | Some(TIME | CALLS));
    let may_be_counter = metric.is_none() && file.is_none();
    let subjects: &[Subject] = match kind {
        None if may_be_counter => &[Subject::Span, Subject::Function, Subject::Counter],
        None if may_be_span => &[Subject::Span, Subject::Function],
        None | Some(Subject::Function) => &[Subject::Function],
        Some(Subject::Span) if may_be_span => &[Subject::Span],
        Some(Subject::Counter) if may_be_counter => &[Subject::Counter],
        Some(_) => {
            let detail = "only a function has a metric of its own, and a counter has no file; leave those out, or kind";
            return Err(Code::InvalidRequest.with(detail));
        }
    };
    let mut wanted = Wanted { name: &name, subjects };
    let wanted_file = file.clone();
    let file = file.or_else(|| known(Function::named(&name).file));
    let trend = Trend { name: name.clone(), kind, stat, metric, ..Trend::default() };
    let mut reading = Reading { reader, trend, wanted_file, file, first: None, functions: None };

    let Selected { sessions, truncated, .. } = reader.select(selection)?;
    let usual = UsualOpenSpans::among(&sessions);
    for sessions in sessions.chunks(DIGESTS_AT_ONCE) {
        let keys: Vec<_> = sessions.iter().map(|session| session.key).collect();
        let digests = reader.runtime.block_on(reader.store.digests(&keys))?;
        let _digests = reader.memory.hold(digests.values().map(SealedDigest::bytes).sum())?;
        for session in sessions {
            let found = wanted.look_up(reader, session, digests.get(&session.key))?;
            if let Some(mut point) = reading.point(session, found)? {
                point.unfinished |=
                    matches!(point.stat, Stat::Count | Stat::Total | Stat::Own) && usual.is_cut_short(session);
                wanted.subjects = subjects.chunks(1).find(|subject| subject[0] == point.kind).unwrap_or(subjects);
                reading.trend.add(session, point, group_by.as_deref());
            }
        }
    }
    let Reading { mut trend, wanted_file, file, .. } = reading;
    trend.file = if trend.kind == Some(Subject::Function) { file } else { wanted_file }.as_deref().and_then(known);
    trend.items.reverse();
    trend.sessions = Coverage { used: trend.items.len(), skipped: sessions.len() - trend.items.len(), truncated };
    Ok(trend)
}

impl Reading<'_> {
    fn point(&mut self, session: &Session, found: Found) -> Result<Option<Point>> {
        if self.trend.metric.is_none() {
            self.trend.metric = found.measures().first().map(|measure| measure.metric().to_owned());
        }
        match found {
            Found::Nothing => Ok(None),
            Found::Span(name, row) => self.span(session, &name, row),
            Found::Functions(rows, metrics) => self.function(session, rows, &metrics),
            Found::Counter(row) => {
                let stat = self.trend.stat.unwrap_or(Stat::Mean);
                let value = of_counter(&row, stat)?;
                Ok(Some(Point { kind: Subject::Counter, stat, unit: row.unit, value, unfinished: false }))
            }
        }
    }

    /// A digest knows nothing of open spans or of recursion, so for those the session is read.
    fn span(&self, session: &Session, name: &str, row: Option<SpanRow>) -> Result<Option<Point>> {
        let stat = self.trend.stat.unwrap_or(if self.trend.metric.as_deref() == Some(CALLS) {
            Stat::Count
        } else {
            Stat::P50
        });
        let point = |value, unfinished| Point { kind: Subject::Span, stat, unit: "ns".to_owned(), value, unfinished };
        let is_enough =
            |row: &SpanRow| session.counts().open_spans == 0 && (stat != Stat::Total || row.inclusive_ns().is_some());
        if let Some(row) = row.filter(is_enough).filter(|_| self.wanted_file.is_none()) {
            return Ok(Some(point(of_span(&row, row.inclusive_ns(), stat), false)));
        }
        let Some(view) = self.reader.view_listed(session)? else { return Ok(None) };
        let grouping = if self.wanted_file.is_some() { Grouping::Function } else { Grouping::Name };
        let table = SpanTable::so_far(&view, &Scope::default(), grouping, |other| other == name)?;
        let is_in_file = |site| self.wanted_file.as_ref().is_none_or(|file| *file == view.catalog().site(site).file);
        let Some(SpanSum { stats, open, inclusive_ns }) =
            table.groups().find(|group| is_in_file(group[0])).map(|group| table.sum(group))
        else {
            return Ok(None);
        };
        let mut row = SpanRow::new(&view.contents, name, &stats);
        row.count -= open;
        row.self_ns = row.self_ns.filter(|_| open == 0);
        Ok(Some(point(of_span(&row, inclusive_ns, stat), open > 0)))
    }

    fn function(&mut self, session: &Session, mut rows: Vec<FunctionRow>, metrics: &[Metric]) -> Result<Option<Point>> {
        let Some(column) = self.trend.metric.as_deref().and_then(|name| Metric::find(metrics, name)) else {
            return Ok(None);
        };
        if self.first.as_ref().is_some_and(|(_, metric)| !metric.is_comparable_with(&metrics[column])) {
            return Ok(None);
        }
        rows.sort_by_key(|row| Reverse(row.total[column].unsigned_abs()));
        let file = self.file.get_or_insert_with(|| rows[0].file.clone()).clone();
        let index = match rows.iter().position(|row| row.file == file) {
            None => self.find_moved(session, &rows, &file)?,
            found => found,
        };
        let Some(row) = index.map(|index| rows.remove(index)) else { return Ok(None) };
        if self.first.is_none() {
            self.first = Some((session.clone(), metrics[column].clone()));
            self.trend.other_files = rows.into_iter().map(|other| other.file).collect();
        }
        let Metric { name, unit, .. } = metrics[column].clone();
        self.trend.metric = Some(name);
        let stat = self.trend.stat.unwrap_or(Stat::Total);
        let value = Some(of_function(row.own[column], row.total[column], stat)?);
        Ok(Some(Point { kind: Subject::Function, stat, unit, value, unfinished: false }))
    }

    /// The row of the function if its file has another path in this session, which takes all the files of both to tell.
    fn find_moved(&mut self, session: &Session, rows: &[FunctionRow], file: &str) -> Result<Option<usize>> {
        let Some((first, _)) = &self.first else { return Ok(None) };
        let functions = match &mut self.functions {
            Some(functions) => functions,
            none => {
                let Some(view) = self.reader.view_listed(first)? else { return Ok(None) };
                let functions = none.insert(FunctionTable::new(&self.reader.memory)?);
                functions.number_sites(&view, Function::without_line)?;
                functions
            }
        };
        let Some(view) = self.reader.view_listed(session)? else { return Ok(None) };
        let wanted = Function { name: &rows[0].name, file };
        let ids = functions.number_sites(&view, Function::without_line)?;
        let found = view.catalog().sites().zip(ids).find(|(_, id)| functions.get(*id) == wanted);
        let own_file = found.map(|((_, site), _)| Function::at(site).without_line().file);
        Ok(rows.iter().position(|row| Some(&*row.file) == own_file))
    }
}

impl Trend {
    /// A point in another unit than the first is skipped.
    fn add(&mut self, session: &Session, Point { kind, stat, unit, value, unfinished }: Point, group_by: Option<&str>) {
        self.kind = Some(kind);
        self.stat = Some(stat);
        let unit = if stat == Stat::Count { "count".to_owned() } else { unit };
        if *self.unit.get_or_insert_with(|| unit.clone()) == unit {
            self.items.push(TrendItem {
                time: session.created_at,
                session: session.id.to_string(),
                session_name: session.name.clone(),
                state: session.state(),
                labels: session.effective_labels(),
                group: group_by.and_then(|label| session.label(label)).map(str::to_owned),
                unfinished,
                value,
            });
        }
    }
}

fn of_span(row: &SpanRow, inclusive_ns: Option<i64>, stat: Stat) -> Option<Number> {
    let time_ns = match stat {
        Stat::Count => return Some(row.count.into()),
        Stat::Total => inclusive_ns,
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
