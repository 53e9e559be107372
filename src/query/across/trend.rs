//! One figure in each of many sessions, and the sessions at which its level changed.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Number;
use tracedock_analysis::find_shifts;
use tracedock_client::api::{Coverage, Shift, Trend, TrendItem};
use tracedock_model::{Stat, State};
use utoipa::IntoParams;

use super::choice::UsualOpenSpans;
use super::figure::{Figure, FigureReader};
use super::{Selected, Selection, fraction};
use crate::error::Result;
use crate::query::engine::Reader;
use crate::store::StoredRollup;

const ROLLUPS_PER_STATEMENT: usize = 250;

#[derive(Clone, Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TrendParams {
    /// A label, whose value becomes each item's `group`. Shifts are then looked for in each group by itself. The sessions
    /// of several projects are never one group: each's `group` is `PROJECT`, or `PROJECT/VALUE`.
    pub group_by: Option<String>,
}

pub fn trend(reader: &Reader, selection: &Selection, figure: Figure, params: &TrendParams) -> Result<Trend> {
    let mut reading = FigureReader::new(reader, figure)?;
    let Selected { sessions, truncated, .. } = reader.select(selection)?;
    let usual = UsualOpenSpans::among(&sessions);
    let has_several_projects = !sessions.iter().map(|session| &session.project).all_equal();
    let mut unit = None;
    let mut items = Vec::new();
    for sessions in sessions.chunks(ROLLUPS_PER_STATEMENT) {
        let keys: Vec<_> = sessions.iter().map(|session| session.key).collect();
        let rollups = reader.runtime.block_on(reader.store.rollups(&keys))?;
        let _rollups = reader.memory.hold(rollups.values().map(StoredRollup::bytes).sum())?;
        for session in sessions {
            let Some(point) = reading.point(session, rollups.get(&session.key))? else { continue };
            // Values in different units cannot be compared, so the newest point decides the unit.
            if *unit.get_or_insert_with(|| point.unit.clone()) != point.unit {
                continue;
            }
            let is_sum = reading.figure.stat.is_some_and(Stat::is_sum);
            let project = has_several_projects.then_some(session.project.as_str());
            let value = params.group_by.as_deref().and_then(|label| session.label(label));
            items.push(TrendItem {
                time: session.created_at,
                session: session.id.to_string(),
                session_name: session.name.clone(),
                state: session.state(),
                labels: session.effective_labels(),
                group: project.or(value).map(|_| project.into_iter().chain(value).join("/")),
                unfinished: point.is_open || (is_sum && usual.is_cut_short(session)),
                value: point.value,
            });
        }
    }
    items.reverse();
    let shifts = shifts(reader, &items)?;
    let file = reading.file();
    let FigureReader { figure: Figure { name, kind, stat, metric, .. }, other_files, .. } = reading;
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
