//! One statistic of one name in a session. Trends and budgets both read their figures here.

mod exact_percentile;
mod look_up;

use std::cmp::Reverse;

pub use exact_percentile::MAX_HISTOGRAM_ERROR;
use exact_percentile::exact_percentile_ns;
pub use look_up::{DURATION, NameLookup};
use look_up::{Found, intervals_in};
use serde::Deserialize;
use serde_json::Number;
use tracedock_analysis::{CounterRow, Durations, FunctionRow, SpanRow};
use tracedock_client::api::Subject;
use tracedock_model::{Function, Interval, Metric, Session, Span, Stat};
use utoipa::IntoParams;

use super::choice::TIME;
use crate::error::{Code, Result};
use crate::query::engine::{Reader, Scope, non_empty};
use crate::query::events::spans::totals::{Grouping, SpanSum, SpanTable};
use crate::query::profile::FunctionTable;
use crate::store::StoredRollup;

/// The other metric of spans, which stands for their count.
const CALLS: &str = "calls";

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Figure {
    /// A span, a sampled function, a counter, a frame set, a lock, a memory pool's counter, or `duration`.
    pub name: String,
    /// If not given, the first of these that has `stat` and that the name is, in the newest session that has it.
    #[param(inline)]
    pub kind: Option<Subject>,
    /// A span has `count`, `total`, `self`, `mean`, `min`, `max` and any percentile, such as `p99.9`; its default is `p50`.
    /// A frame set, a lock and `duration` have those but `self`. A function has `self` and `total`, the default. A counter
    /// has `count`, `total`, `min`, `max` and `mean`, the default. A pool has `peak` and `leak`. A total counts recursion once.
    #[param(value_type = Option<String>)]
    pub stat: Option<Stat>,
    /// The metric of a function. If not given, the first in which it has a cost, in the newest session that has it. That
    /// session's default metric comes first.
    pub metric: Option<String>,
    /// Only the function or the spans in this file. A function's default is the file in which it costs most.
    pub file: Option<String>,
}

/// A figure's value in one session.
pub struct Point {
    pub unit: String,
    pub value: Option<Number>,
    /// An event of the name has not ended, and counts with its time so far.
    pub is_open: bool,
    /// An open event has outlasted all that ended, so the end of the capture does not explain it.
    pub is_hung: bool,
}

impl Point {
    fn new(unit: &str, value: Option<impl Into<Number>>) -> Self {
        Self { unit: unit.to_owned(), value: value.map(Into::into), is_open: false, is_hung: false }
    }
}

/// Reads one figure from one session after another. The first session that has the name decides the kind, statistic,
/// metric and file that the request did not give.
pub struct FigureReader<'a> {
    reader: &'a Reader,
    /// The request, with its defaults filled in as they are decided. Its `file` stays as it was given.
    pub figure: Figure,
    subjects: Vec<Subject>,
    /// The name as the latest session spelt it.
    spelt: String,
    /// The function's file, once that is known. `""` is a function that has none.
    file: Option<String>,
    /// The other files in which the first session has a function of the name.
    pub other_files: Vec<String>,
    /// The first session that had the function, whose paths those of the others are matched with.
    first: Option<(Session, Metric)>,
    functions: Option<FunctionTable>,
}

impl<'a> FigureReader<'a> {
    pub fn new(reader: &'a Reader, figure: Figure) -> Result<Self> {
        let is_possible = |subject: &Subject| match subject {
            Subject::Function => true,
            Subject::Span => matches!(figure.metric.as_deref(), None | Some(TIME | CALLS)),
            _ => figure.metric.is_none() && figure.file.is_none(),
        };
        let asked_for = Subject::ALL.into_iter().filter(|subject| figure.kind.is_none_or(|kind| kind == *subject));
        let mut subjects: Vec<_> = asked_for.filter(is_possible).collect();
        if subjects.is_empty() {
            let detail =
                "only a function has a metric of its own, and only it and a span have a file; leave those out, or kind";
            return Err(Code::InvalidRequest.with(detail));
        }
        subjects.sort_by_key(|subject| figure.stat.is_some_and(|stat| !subject.has(stat)));
        let file = figure.file.clone().or_else(|| non_empty(Function::named(&figure.name).file));
        let spelt = figure.name.clone();
        Ok(Self { reader, figure, subjects, spelt, file, other_files: Vec::new(), first: None, functions: None })
    }

    /// A function's file, or for any other subject the file that the request gave.
    pub fn file(&self) -> Option<String> {
        let is_function = self.figure.kind == Some(Subject::Function);
        if is_function { &self.file } else { &self.figure.file }.as_deref().and_then(non_empty)
    }

    /// `None` if the session lacks the name.
    pub fn point(&mut self, session: &Session, rollup: Option<&StoredRollup>) -> Result<Option<Point>> {
        let found =
            NameLookup { name: &self.figure.name, subjects: &self.subjects }.look_up(self.reader, session, rollup)?;
        let Some(subject) = found.subject() else { return Ok(None) };
        if self.figure.metric.is_none() {
            self.figure.metric = found.measures().first().map(|measure| measure.metric().to_owned());
        }
        let is_of_calls = subject == Subject::Span && self.figure.metric.as_deref() == Some(CALLS);
        let stat = self.figure.stat.unwrap_or(if is_of_calls { Stat::Count } else { subject.default_stat() });
        if !subject.has(stat) {
            return Err(Code::InvalidRequest.with(subject.describe_stats()));
        }
        let Some(mut point) = self.read(session, found, stat)? else { return Ok(None) };
        self.figure.kind = Some(subject);
        self.figure.stat = Some(stat);
        self.subjects = vec![subject];
        if stat == Stat::Count {
            point.unit = "count".to_owned();
        }
        Ok(Some(point))
    }

    /// Recomputes the last point without a histogram's error. For a percentile it reads all of the session's events.
    pub fn exactly(&self, session: &Session, rough: f64) -> Result<f64> {
        let (Some(Stat::Percentile(percent)), Some(subject)) = (self.figure.stat, self.figure.kind) else {
            return Ok(rough);
        };
        let view = self.reader.view(session.id)?;
        let is_wanted = |site| {
            let site = view.catalog().site(site);
            site.name == self.spelt && self.figure.file.as_ref().is_none_or(|file| *file == site.file)
        };
        let exact_ns = match subject.interval_kind() {
            Some(kind) => {
                let keep = |event: &Interval| event.kind == kind && is_wanted(event.site);
                exact_percentile_ns(&view, keep, percent, rough)?
            }
            None if subject == Subject::Span => {
                exact_percentile_ns(&view, |span: &Span| is_wanted(span.site), percent, rough)?
            }
            None => None,
        };
        Ok(exact_ns.map_or(rough, |exact_ns| exact_ns as f64))
    }

    fn read(&mut self, session: &Session, found: Found, stat: Stat) -> Result<Option<Point>> {
        Ok(match found {
            Found::Nothing => None,
            Found::Span(name, row) => {
                self.spelt = name;
                self.span(session, &self.spelt, row, stat)?
            }
            Found::Functions(rows, metrics) => self.function(session, rows, &metrics, stat)?,
            Found::Counter(row) => Some(Point::new(&row.unit, of_counter(&row, stat))),
            Found::Pool(row) => {
                Some(Point::new("bytes", if stat == Stat::Leak { Some(row.live_bytes) } else { row.peak_bytes }))
            }
            Found::Intervals(subject, row) => match of_row(&row, stat) {
                Some(value) => Some(Point::new("ns", Some(value))),
                None => {
                    let view = self.reader.view_listed(session)?;
                    let found = view.map(|view| intervals_in(&view, subject, &row.name)).transpose()?.flatten();
                    self.read(session, found.unwrap_or(Found::Nothing), stat)?
                }
            },
            Found::Durations(_, mut durations, open_ns) => {
                let ended = durations.count;
                let ended_min_ns = durations.min_ns();
                let is_hung = open_ns.iter().copied().max() > durations.max_ns();
                open_ns.iter().for_each(|elapsed_ns| durations.record(*elapsed_ns));
                let value = of_durations_so_far(&durations, ended, ended_min_ns, stat);
                Some(Point { is_open: !open_ns.is_empty(), is_hung, ..Point::new("ns", value) })
            }
        })
    }

    /// A rollup knows nothing of open spans, recursion or unusual percentiles, so for those the session is read.
    fn span(&self, session: &Session, name: &str, row: Option<SpanRow>, stat: Stat) -> Result<Option<Point>> {
        let is_enough = session.counts().open_spans == 0 && self.figure.file.is_none();
        if let Some(value) = row.as_ref().filter(|_| is_enough).and_then(|row| of_row(row, stat)) {
            return Ok(Some(Point::new("ns", Some(value))));
        }
        let Some(view) = self.reader.view_listed(session)? else { return Ok(None) };
        let grouping = if self.figure.file.is_some() { Grouping::Function } else { Grouping::Name };
        let table = SpanTable::so_far(&view, &Scope::default(), grouping, |other| other == name)?;
        let is_in_file = |site| self.figure.file.as_ref().is_none_or(|file| *file == view.catalog().site(site).file);
        let Some(group) = table.groups().find(|group| is_in_file(group[0])) else { return Ok(None) };
        let SpanSum { stats, open, inclusive_ns } = table.sum(group);
        let ended_min_ns =
            group.iter().filter_map(|id| view.summary().sites.get(id.0 as usize)?.durations.min_ns()).min();
        let value = match stat {
            Stat::Total => inclusive_ns,
            Stat::Own => SpanRow::new(&view.contents, name, &stats).self_ns.filter(|_| open == 0),
            _ => of_durations_so_far(&stats.durations, stats.count - open, ended_min_ns, stat),
        };
        let is_hung = open > 0 && row.is_none_or(|ended| stats.durations.max_ns() > ended.max_ns);
        Ok(Some(Point { is_open: open > 0, is_hung, ..Point::new("ns", value) }))
    }

    fn function(
        &mut self,
        session: &Session,
        mut rows: Vec<FunctionRow>,
        metrics: &[Metric],
        stat: Stat,
    ) -> Result<Option<Point>> {
        let Some(column) = self.figure.metric.as_deref().and_then(|name| Metric::find(metrics, name)) else {
            return Ok(None);
        };
        if self.first.as_ref().is_some_and(|(_, metric)| !metric.is_comparable_with(&metrics[column])) {
            return Ok(None);
        }
        let value_of = |row: &FunctionRow| if stat == Stat::Own { row.own[column] } else { row.total[column] };
        rows.sort_by_key(|row| Reverse((value_of(row).unsigned_abs(), row.total[column].unsigned_abs())));
        let file = self.file.get_or_insert_with(|| rows[0].file.clone()).clone();
        let index = match rows.iter().position(|row| Function { name: &row.name, file: &row.file }.is_in(&file)) {
            None => self.find_moved(session, &rows, &file)?,
            found => found,
        };
        let Some(row) = index.map(|index| rows.remove(index)) else { return Ok(None) };
        if self.first.is_none() {
            self.first = Some((session.clone(), metrics[column].clone()));
            self.other_files = rows.into_iter().map(|other| other.file).collect();
        }
        self.figure.metric = Some(metrics[column].name.clone());
        Ok(Some(Point::new(&metrics[column].unit, Some(value_of(&row)))))
    }

    /// Finds the function's row if its file has another path in this session. Matching paths needs all the files of
    /// this session and of the first, so both are opened.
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

/// `None` for a statistic that the row does not hold.
fn of_row(row: &SpanRow, stat: Stat) -> Option<i64> {
    match stat {
        Stat::Count => Some(row.count as i64),
        Stat::Total => row.inclusive_ns(),
        Stat::Own => row.self_ns,
        Stat::Mean => row.mean_ns,
        Stat::Min => row.min_ns,
        Stat::Max => row.max_ns,
        Stat::Percentile(50.0) => row.p50_ns,
        Stat::Percentile(90.0) => row.p90_ns,
        Stat::Percentile(99.0) => row.p99_ns,
        Stat::Percentile(_) | Stat::Peak | Stat::Leak => None,
    }
}

/// `durations` includes the open events, each with its time so far. They are left out of the count, and also of the
/// minimum once any event has ended, since one that has only just begun is not the fastest.
fn of_durations_so_far(durations: &Durations, ended: u64, ended_min_ns: Option<i64>, stat: Stat) -> Option<i64> {
    match stat {
        Stat::Count => Some(ended as i64),
        Stat::Min if ended > 0 => ended_min_ns,
        Stat::Percentile(percent) => durations.quantiles_ns([percent / 100.0])[0],
        _ => of_row(&SpanRow::of_durations("", durations), stat),
    }
}

fn of_counter(row: &CounterRow, stat: Stat) -> Option<Number> {
    match stat {
        Stat::Count => Some(row.count.into()),
        Stat::Total => Number::from_f64(row.sum),
        Stat::Mean => Number::from_f64(row.sum / row.count as f64),
        Stat::Min => Number::from_f64(row.min),
        Stat::Max | Stat::Peak => Number::from_f64(row.max),
        Stat::Own | Stat::Percentile(_) | Stat::Leak => None,
    }
}
