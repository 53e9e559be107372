//! What the flight recorder needs to know of a part: how it does by `keep_if`, and whether the program made progress.

use tracedock_analysis::Budget;
use tracedock_client::api::{BudgetItem, BudgetVerdict};
use tracedock_model::{Interval, IntervalKind, Session};

use super::budgets;
use crate::error::Result;
use crate::query::engine::{Reader, View};
use crate::session::keeping::judging::{Outcome, Progress};

pub fn keep_if_outcomes(reader: &Reader, part: &Session, conditions: &[Budget]) -> Result<Vec<Outcome>> {
    Ok(budgets::judge(reader, part, conditions)?.into_iter().map(outcome).collect())
}

fn outcome(item: BudgetItem) -> Outcome {
    match item.verdict {
        BudgetVerdict::Met => Outcome::Met,
        BudgetVerdict::Broken => Outcome::NotMet,
        BudgetVerdict::Missing => Outcome::Missing { condition: item.budget, nearest: item.nearest },
        // The figure is a lower bound, because work is still open. That work is judged in the part in which it ends.
        BudgetVerdict::Unknown if item.value.is_some() => Outcome::NotMet,
        BudgetVerdict::Unknown => Outcome::Failed(format!("in {:?}, {}", item.budget, item.reason.unwrap_or_default())),
    }
}

pub fn progress(view: &View) -> Result<Progress> {
    let frame_sets = view.summary().intervals.get(&IntervalKind::Frame).into_iter().flat_map(|sets| sets.values());
    let waits_throughout = |interval: &Interval| {
        interval.kind == IntervalKind::LockWait && interval.start_ns <= 0 && interval.duration_ns.is_none()
    };
    let mut has_lock_wait_throughout = false;
    let look = |intervals: &mut Vec<Interval>| {
        has_lock_wait_throughout |= intervals.iter().any(waits_throughout);
        Ok(())
    };
    view.scan(|block| block.first_position <= 0, look)?;
    let latest_start_ns = view.contents.running.iter().filter_map(|span| span.start_ns).max();
    let started_at_ns = view.session.started_at().as_nanosecond() as i64;
    Ok(Progress {
        latest_running_start_ns: latest_start_ns.map(|start_ns| started_at_ns.saturating_add(start_ns)),
        ended_spans: view.session.counts().spans,
        ended_frames: frame_sets.map(|frames| frames.count).sum(),
        has_lock_wait_throughout,
    })
}
