//! One figure in each of many sessions, and the sessions at which its level changed.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Number;
use tracedock_analysis::find_shifts;
use tracedock_model::{Labels, Stat, State};
use utoipa::{IntoParams, ToSchema};

use super::choice::cut_short::UsualOpenSpans;
use super::compare::fraction;
use super::figure::subject::Subject;
use super::figure::{Figure, Reading};
use super::{Coverage, Reader, Selected, Selection};
use crate::error::Result;
use crate::store::StoredRollup;

const ROLLUPS_AT_ONCE: usize = 250;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrendParams {
    /// A label, whose value becomes each item's `group`. Shifts are then looked for in each group by itself.
    pub group_by: Option<String>,
}

/// `kind`, `stat` and `unit` may be null if no session has the name.
#[derive(Serialize, ToSchema)]
pub struct Trend {
    pub name: String,
    pub kind: Option<Subject>,
    #[schema(value_type = Option<String>)]
    pub stat: Option<Stat>,
    /// `time` for a span, that of the samples for a function, and otherwise null.
    pub metric: Option<String>,
    /// Of a function, or as the request gave it.
    pub file: Option<String>,
    /// The other files in which the newest session has a function of that name.
    pub other_files: Vec<String>,
    pub unit: Option<String>,
    pub sessions: Coverage,
    /// Oldest first.
    pub items: Vec<TrendItem>,
    /// Oldest first. They rest on the items that are `complete` and not `unfinished`.
    pub shifts: Vec<Shift>,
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
    /// The value is a lower bound. Something of the name is open and counts with its time so far, or the value is a sum and
    /// the session was cut short.
    pub unfinished: bool,
    /// Null where it is not known, such as the self time of a session that awaits its nesting pass.
    #[schema(value_type = Option<f64>)]
    pub value: Option<Number>,
}

/// A lasting change of level.
#[derive(Serialize, ToSchema)]
pub struct Shift {
    /// The first at the new level.
    pub session: String,
    /// When that was created.
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    /// The last at the old level.
    pub previous_session: String,
    pub group: Option<String>,
    /// The median since the shift before, or since the first item.
    pub before: f64,
    /// The median up to the next shift, or to the last item.
    pub after: f64,
    /// A fraction of `before`.
    pub change: Option<f64>,
}

pub fn trend(reader: &Reader, selection: &Selection, figure: Figure, params: &TrendParams) -> Result<Trend> {
    let mut reading = Reading::new(reader, figure)?;
    let Selected { sessions, truncated, .. } = reader.select(selection)?;
    let usual = UsualOpenSpans::among(&sessions);
    let mut unit = None;
    let mut items = Vec::new();
    for sessions in sessions.chunks(ROLLUPS_AT_ONCE) {
        let keys: Vec<_> = sessions.iter().map(|session| session.key).collect();
        let rollups = reader.runtime.block_on(reader.store.rollups(&keys))?;
        let _rollups = reader.memory.hold(rollups.values().map(StoredRollup::bytes).sum())?;
        for session in sessions {
            let Some(point) = reading.point(session, rollups.get(&session.key))? else { continue };
            // A point in another unit than the first is skipped.
            if *unit.get_or_insert_with(|| point.unit.clone()) != point.unit {
                continue;
            }
            let is_sum = reading.figure.stat.is_some_and(Stat::is_sum);
            items.push(TrendItem {
                time: session.created_at,
                session: session.id.to_string(),
                session_name: session.name.clone(),
                state: session.state(),
                labels: session.effective_labels(),
                group: params.group_by.as_deref().and_then(|label| session.label(label)).map(str::to_owned),
                unfinished: point.is_open || (is_sum && usual.is_cut_short(session)),
                value: point.value,
            });
        }
    }
    items.reverse();
    let shifts = shifts(reader, &items)?;
    let file = reading.file();
    let Reading { figure: Figure { name, kind, stat, metric, .. }, other_files, .. } = reading;
    let sessions = Coverage { used: items.len(), skipped: sessions.len() - items.len(), truncated };
    Ok(Trend { name, kind, stat, metric, file, other_files, unit, sessions, items, shifts })
}

fn shifts(reader: &Reader, items: &[TrendItem]) -> Result<Vec<Shift>> {
    let mut groups = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for item in items.iter().filter(|item| item.state == State::Complete && !item.unfinished) {
        if let Some(value) = item.value.as_ref().and_then(Number::as_f64) {
            groups.entry(&item.group).or_default().extend([(item, value)]);
        }
    }
    let mut shifts = Vec::new();
    for (group, (items, values)) in groups {
        shifts.extend(find_shifts(&values, || reader.deadline.check())?.into_iter().map(|found| Shift {
            session: items[found.index].session.clone(),
            time: items[found.index].time,
            previous_session: items[found.index - 1].session.clone(),
            group: group.clone(),
            before: found.before,
            after: found.after,
            change: fraction(found.before, found.after),
        }));
    }
    shifts.sort_by_key(|shift| shift.time);
    Ok(shifts)
}
