//! Links the events that share a flow id. Most ids are never closed, so they are sorted on disk, not kept in a table.

use std::io;

use serde::{Deserialize, Serialize};
use tracedock_model::{Flow, FlowEnd};
use tracedock_sort::{Sorter, Spill};

use super::tracks::{TrackIndex, Tracks};
use crate::Recorder;

/// How much memory a sort of flow steps takes before it spills to disk.
pub const SORT_BYTES: usize = 32 << 20;

/// One event's part in one flow.
#[derive(Serialize, Deserialize)]
pub struct FlowStep {
    /// Keeps apart the kinds of id that may collide.
    pub scope: u64,
    pub id: u64,
    pub time_ns: i64,
    pub track: TrackIndex,
    pub role: Role,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    /// Starts a new flow, even if its id is in use.
    Start,
    /// Continues the flow, or begins it.
    Step,
    /// Is caused by the last step, which may have further effects.
    Effect,
    End,
}

impl Spill for FlowStep {
    type Key = (u64, u64, i64, bool);

    /// Effects sort last among equal times, since an effect may be written ahead of its cause.
    fn key(&self) -> Self::Key {
        (self.scope, self.id, self.time_ns, self.role == Role::Effect)
    }
}

/// Records a flow from each step to the next one with the same id, under the name of the earlier step.
pub fn link(steps: Sorter<FlowStep>, tracks: &mut Tracks, recorder: &Recorder) -> io::Result<()> {
    let mut last: Option<FlowStep> = None;
    for step in steps.finish()? {
        let step = step?;
        let cause =
            last.take().filter(|last| (last.scope, last.id) == (step.scope, step.id) && step.role != Role::Start);
        if let Some(cause) = &cause {
            let [from, to] = [cause, &step].map(|end| FlowEnd::at(tracks.track_id(end.track), end.time_ns));
            recorder.push(Flow { name: cause.name.clone(), from, to });
        }
        last = match step.role {
            Role::Start | Role::Step => Some(step),
            Role::Effect => cause,
            Role::End => None,
        };
    }
    Ok(())
}
