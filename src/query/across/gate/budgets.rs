//! Whether a session keeps to its budgets.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::Error as NameError;
use tracedock_analysis::{Budget, Quantity, Unit};
use tracedock_client::api::{BudgetItem, BudgetVerdict, Subject};
use tracedock_model::{Function, IntervalKind, Session, Stat};

use crate::error::{Code, Result};
use crate::query::across::choice::TIME;
use crate::query::across::figure::{DURATION, Figure, FigureReader, MAX_HISTOGRAM_ERROR, Point};
use crate::query::engine::{Reader, View};
use crate::query::profile::profile_width;
use crate::store::StoredRollup;

/// Finding the nearest name compares with every name of the session, so it is done only for the first few that are missing.
const MAX_SUGGESTIONS: usize = 20;
/// Only this many characters of a name are compared.
const COMPARED_CHARS: usize = 200;
const PERCENT: &str = "percent";

pub fn judge(reader: &Reader, session: &Session, budgets: &[Budget]) -> Result<Vec<BudgetItem>> {
    if budgets.is_empty() {
        return Ok(Vec::new());
    }
    let rollup = reader.runtime.block_on(reader.store.rollups(&[session.key]))?.remove(&session.key);
    let judge = |budget: &Budget| {
        reader.deadline.check()?;
        reader.memory.keep(size_of::<BudgetItem>() + 3 * budget.text.len())?;
        let mut item = BudgetItem { budget: budget.text.clone(), name: budget.name.clone(), ..BudgetItem::default() };
        match measure(&mut item, reader, session, rollup.as_ref(), budget) {
            Err(error) if error.code == Code::InvalidRequest => item.reason = Some(error.detail),
            measured => item.verdict = measured?,
        }
        Ok(item)
    };
    let mut items = budgets.iter().map(judge).collect::<Result<Vec<_>>>()?;

    let mut missing =
        items.iter_mut().zip(budgets).filter(|(item, _)| item.verdict == BudgetVerdict::Missing).peekable();
    let view = missing.peek().map(|_| reader.view(session.id)).transpose()?;
    for (index, (item, budget)) in missing.enumerate() {
        reader.deadline.check()?;
        item.nearest = view.as_ref().filter(|_| index < MAX_SUGGESTIONS).and_then(|view| nearest(view, &budget.name));
        item.reason = Some(match &item.nearest {
            Some(nearest) if *nearest == budget.name => format!("{nearest:?} has no such figure in the session"),
            Some(nearest) => format!("the session has no {:?}; the nearest name is {nearest:?}", budget.name),
            None => format!("the session has no {:?}", budget.name),
        });
    }
    Ok(items)
}

/// Fills in the item's figure and judges it. A budget that does not fit the name gives [`Code::InvalidRequest`].
fn measure(
    item: &mut BudgetItem,
    reader: &Reader,
    session: &Session,
    rollup: Option<&StoredRollup>,
    budget: &Budget,
) -> Result<BudgetVerdict> {
    let unfit = |why: &str| Code::InvalidRequest.with(why);
    let kind = budget.choices.kind.as_deref().map(|kind| Subject::deserialize(kind.into_deserializer()));
    let figure = Figure {
        name: budget.name.clone(),
        kind: kind.transpose().map_err(|error: NameError| unfit(&format!("its kind is an {error}")))?,
        stat: Some(budget.stat),
        metric: budget.choices.metric.clone(),
        file: budget.choices.file.clone(),
    };
    let mut reading = FigureReader::new(reader, figure)?;
    let Some(Point { mut unit, value, is_hung, .. }) = reading.point(session, rollup)? else {
        return Ok(BudgetVerdict::Missing);
    };
    item.kind = reading.figure.kind;
    item.metric.clone_from(&reading.figure.metric);
    item.file = reading.file();
    let value = value.and_then(|value| value.as_f64());
    let mut value =
        value.ok_or_else(|| unfit("the figure is not known, as when a span has no times or has not ended"))?;
    if budget.limit.unit == Unit::Percent && item.kind != Some(Subject::Counter) {
        if !matches!(budget.stat, Stat::Own | Stat::Total) {
            return Err(unfit("only self and total can be a share"));
        }
        value = 100.0 * value / share_base(item, &reader.view(session.id)?)?.max(1) as f64;
        unit = PERCENT.to_owned();
    }
    let limit = in_unit(budget.limit, &unit).map_err(|why| unfit(&why))?;
    if (value - limit).abs() <= MAX_HISTOGRAM_ERROR * value {
        value = reading.exactly(session, value)?;
    }
    item.unit = Some(unit);
    item.value = Some(value);
    item.limit = Some(limit);

    let holds = budget.operator.holds(value, limit);
    if is_hung && holds == budget.operator.is_ceiling() {
        return Err(unfit("something of that name never ended, so the figure is only a lower bound"));
    }
    Ok(if holds { BudgetVerdict::Met } else { BudgetVerdict::Broken })
}

/// The whole that a percentage refers to: all the samples, all the time in spans, or else the session's length.
fn share_base(item: &BudgetItem, view: &View) -> Result<i64> {
    let has_sampled_time = view.catalog().metrics().any(|(_, metric)| metric.name == TIME);
    match (item.kind, &item.metric) {
        (Some(Subject::Function), Some(metric)) => profile_width(view, metric),
        (Some(Subject::Span), _) if view.session.counts().open_spans > 0 && !has_sampled_time => {
            profile_width(view, TIME)
        }
        (Some(Subject::Span), _) => {
            Ok(view.summary().sites.iter().fold(0, |sum, site| site.self_ns.saturating_add(sum)))
        }
        _ => Ok(view.session.duration_ns().unwrap_or(0)),
    }
}

/// A limit in the unit of the figure that it bounds.
fn in_unit(limit: Quantity, unit: &str) -> Result<f64, String> {
    let one = Quantity::of_unit(unit).unwrap_or(Quantity { value: 1.0, unit: Unit::None });
    match (limit.unit, one.unit) {
        (Unit::None, Unit::Nanoseconds) if limit.value != 0.0 => Err("a time needs a unit, such as ms".to_owned()),
        (Unit::None, _) => Ok(limit.value),
        // Many formats cannot say that a counter is of bytes, or a percentage.
        (Unit::Bytes | Unit::Percent, _) if unit.is_empty() => Ok(limit.value),
        (given, own) if given == own => Ok(limit.value / one.value),
        _ if unit.is_empty() => Err("the counter has no unit, so write a bare number".to_owned()),
        _ => Err(format!("the figure is in {unit:?}, and the limit is not")),
    }
}

/// The session's name that is most like `wanted`, among those that a budget can be on. A name that contains it, or is
/// contained in it, scores higher.
fn nearest(view: &View, wanted: &str) -> Option<String> {
    let catalog = view.catalog();
    let spans = catalog.sites().zip(&view.summary().sites).filter(|(_, stats)| stats.count > 0);
    let functions = catalog.sites().filter(|_| view.session.counts().samples > 0);
    let intervals = [IntervalKind::Frame, IntervalKind::LockWait]
        .into_iter()
        .filter_map(|kind| view.summary().intervals.get(&kind));
    let names = (spans.map(|((_, site), _)| &*site.name))
        .chain(functions.map(|(_, site)| Function::at(site).without_line().name))
        .chain(intervals.flat_map(|sites| sites.keys()).map(|site| &*catalog.site(*site).name))
        .chain(catalog.counters().map(|(_, counter)| &*counter.name))
        .chain([DURATION]);
    let folded = |name: &str| name.chars().take(COMPARED_CHARS).flat_map(char::to_lowercase).collect::<String>();
    let folded_wanted = folded(wanted);
    let likeness = |name: &str| {
        let folded = folded(name);
        let is_part = folded.contains(&folded_wanted) || (folded.len() > 2 && folded_wanted.contains(&folded));
        strsim::normalized_damerau_levenshtein(&folded, &folded_wanted)
            + if is_part { 0.5 } else { 0.0 }
            + f64::from(name == wanted)
    };
    let scored = names.filter(|name| !name.is_empty()).map(|name| (likeness(name), name));
    scored.max_by(|left, right| left.0.total_cmp(&right.0).then(right.1.cmp(left.1))).map(|(_, name)| name.to_owned())
}
