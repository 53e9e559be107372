//! Finds a name in a session: in its stored rollup if that has the answer, and otherwise in the session itself.

use tracedock_analysis::{CounterRow, Durations, FunctionCosts, FunctionRow, Names, PoolRow, Rollup, SpanRow};
use tracedock_client::api::Subject;
use tracedock_model::{Function, Metric, Sample, Session};

use crate::error::Result;
use crate::query::across::choice::{Measure, SpanNames, may_match, span_names};
use crate::query::engine::{Reader, View, open_spans};
use crate::query::events::intervals::open_intervals_ns;
use crate::query::events::memory::pool_sizes;
use crate::store::StoredRollup;

/// The name under which a session has its own length.
pub const DURATION: &str = "duration";

/// What one session has under a name.
pub enum Found {
    /// The name as the session spells it. There is no row if its only spans are open.
    Span(String, Option<SpanRow>),
    /// A row for each file. Each row has a value for each of the metrics, of which the default one is first.
    Functions(Vec<FunctionRow>, Vec<Metric>),
    Counter(CounterRow),
    /// The frames or the lock waits of a rollup. None is open.
    Intervals(Subject, SpanRow),
    /// Frames, lock waits or the session's length: those that have ended, and how long each of the others has lasted.
    Durations(Subject, Durations, Vec<i64>),
    Pool(PoolRow),
    Nothing,
}

impl Found {
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::Span(..) => Some(Subject::Span),
            Self::Functions(..) => Some(Subject::Function),
            Self::Counter(_) => Some(Subject::Counter),
            Self::Intervals(subject, _) | Self::Durations(subject, ..) => Some(*subject),
            Self::Pool(_) => Some(Subject::Pool),
            Self::Nothing => None,
        }
    }

    /// The measures in which the name has a cost, the preferred one first.
    pub fn measures(&self) -> Vec<Measure> {
        match self {
            Self::Span(..) => vec![Measure::Spans],
            Self::Functions(rows, metrics) => {
                let has_cost = |column: &usize| rows.iter().any(|row| row.total[*column] != 0);
                let columns = (0..metrics.len()).filter(has_cost);
                columns.map(|column| Measure::Functions(metrics[column].name.clone())).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A name, and the subjects that it may belong to, in order of preference.
pub struct NameLookup<'a> {
    pub name: &'a str,
    pub subjects: &'a [Subject],
}

impl NameLookup<'_> {
    /// Opens the session only if its stored rollup lacks the answer.
    pub fn look_up(&self, reader: &Reader, session: &Session, stored: Option<&StoredRollup>) -> Result<Found> {
        // A rollup covers neither late batches nor open spans. If it is damaged, the session itself still has the answer.
        let is_covered = session.stream.tail.batches == 0 && session.counts().open_spans == 0;
        let stored = stored.filter(|_| is_covered).and_then(|stored| stored.open().ok());
        if let Some(found) = stored.and_then(|rollup| self.in_rollup(session, &rollup)) {
            return Ok(found);
        }
        let Some(view) = reader.view_listed(session)? else { return Ok(Found::Nothing) };
        for &subject in self.subjects {
            if let Some(found) = self.in_view(reader, &view, subject)? {
                return Ok(found);
            }
        }
        Ok(Found::Nothing)
    }

    /// `None` if the rollup is incomplete for a subject that the name may belong to.
    fn in_rollup(&self, session: &Session, rollup: &Rollup) -> Option<Found> {
        let name = self.name;
        let counts = session.counts();
        for &subject in self.subjects {
            let (found, is_whole) = match subject {
                Subject::Span => {
                    let found = rollup.spans.find(name).pop().map(|row| Found::Span(name.to_owned(), Some(row)));
                    // A span whose name holds a line may have had another line in this session.
                    let may_have_moved = counts.spans > 0 && Function::named(name).name != name;
                    (found, rollup.spans.is_whole && !may_have_moved)
                }
                Subject::Function => (self.functions_in(rollup), rollup.functions.is_whole),
                Subject::Counter => (rollup.counters.find(name).pop().map(Found::Counter), rollup.counters.is_whole),
                Subject::Frame | Subject::Lock if counts.intervals() == 0 => continue,
                Subject::Frame | Subject::Lock if counts.intervals() != rollup.ended_intervals => return None,
                Subject::Frame | Subject::Lock => {
                    let list = if subject == Subject::Frame { &rollup.frames } else { &rollup.lock_waits };
                    (list.find(name).pop().map(|row| Found::Intervals(subject, row)), list.is_whole)
                }
                Subject::Pool if counts.allocations == 0 => continue,
                Subject::Pool => (rollup.pools.find(name).pop().map(Found::Pool), rollup.pools.is_whole),
                Subject::Session => (self.duration_of(session), true),
            };
            if found.is_some() || !is_whole {
                return found;
            }
        }
        Some(Found::Nothing)
    }

    fn in_view(&self, reader: &Reader, view: &View, subject: Subject) -> Result<Option<Found>> {
        let name = self.name;
        let rollup_of = |name, costs| Rollup::new(&view.contents, costs, Names::Only(name));
        Ok(match subject {
            Subject::Span => {
                let spelt = self.span_name_in(reader, view)?;
                spelt.map(|name| Found::Span(name.to_owned(), rollup_of(name, None).spans.find(name).pop()))
            }
            Subject::Function => self.functions_in(&rollup_of(name, self.function_costs(view)?)),
            Subject::Counter => rollup_of(name, None).counters.find(name).pop().map(Found::Counter),
            Subject::Frame | Subject::Lock => intervals_in(view, subject, name)?,
            Subject::Pool => pool_sizes(view)?.into_iter().find(|pool| pool.name == name).map(Found::Pool),
            Subject::Session => self.duration_of(&view.session),
        })
    }

    /// How the session spells the name, if it has such spans.
    fn span_name_in<'v>(&self, reader: &Reader, view: &'v View) -> Result<Option<&'v str>> {
        let names = span_names(view, &open_spans(view)?, |name| may_match(name, self.name));
        let mut numbers = SpanNames::new(reader)?;
        let wanted = numbers.number(&[self.name])?[0];
        Ok(numbers.number(&names)?.iter().position(|id| *id == wanted).map(|index| names[index]))
    }

    fn function_costs<'v>(&self, view: &'v View) -> Result<Option<FunctionCosts<'v>>> {
        let mut costs = FunctionCosts::new(view.catalog(), Names::Only(Function::named(self.name).name));
        if let Some(costs) = costs.as_mut().filter(|costs| !costs.is_empty()) {
            let add = |samples: &mut Vec<Sample>| {
                costs.add(samples);
                Ok(())
            };
            view.scan(|_| true, add)?;
        }
        Ok(costs)
    }

    fn functions_in(&self, rollup: &Rollup) -> Option<Found> {
        let rows = rollup.functions.find(Function::named(self.name).name);
        (!rows.is_empty()).then(|| Found::Functions(rows, rollup.metrics.iter().map(Metric::from).collect()))
    }

    fn duration_of(&self, session: &Session) -> Option<Found> {
        // A snapshot, such as a heap profile, has no length.
        let duration_ns = session.duration_ns().filter(|duration_ns| self.name == DURATION && *duration_ns > 0)?;
        let mut ended = Durations::default();
        if session.ending.is_none() {
            return Some(Found::Durations(Subject::Session, ended, vec![duration_ns]));
        }
        ended.record(duration_ns);
        Some(Found::Durations(Subject::Session, ended, Vec::new()))
    }
}

/// The frames or the lock waits that have this name.
pub fn intervals_in(view: &View, subject: Subject, name: &str) -> Result<Option<Found>> {
    let Some(kind) = subject.interval_kind() else { return Ok(None) };
    let ended = view.contents.intervals_by_name(kind, |other| other == name).remove(name).unwrap_or_default();
    let open_ns = open_intervals_ns(view, kind, name)?;
    Ok((ended.count > 0 || !open_ns.is_empty()).then_some(Found::Durations(subject, ended, open_ns)))
}
