//! Flow events, linked after a sort by flow and time, so that ids which never meet a partner take no memory.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;
use tracedock_model::{DiagnosticCode, Flow, FlowEnd, TrackId};
use tracedock_sort::{Sorter, Spill};

use crate::Recorder;

const SORT_BYTES: usize = 8 << 20;
const SPAN_STARTS_IN_MEMORY_BYTES: usize = 1 << 20;

/// One event of a flow.
#[derive(Serialize, Deserialize)]
pub struct FlowStep {
    pub flow: u128,
    pub role: Role,
    pub at: FlowEnd,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Role {
    Start,
    Step,
    End,
    /// An `f` without `"bp": "e"`, which belongs to the next span that starts on its thread.
    EndAtNextSpan,
    /// A span with `flow_in` and no `flow_out`. Its cause may have further effects.
    Branch,
}

pub struct Flows {
    steps: Sorter<FlowStep>,
    /// The track and start of every span on a thread, kept because a flow may end at the next span.
    span_starts: BufWriter<SpooledTempFile>,
}

impl Flows {
    pub fn new() -> Self {
        let span_starts = BufWriter::with_capacity(64 << 10, SpooledTempFile::new(SPAN_STARTS_IN_MEMORY_BYTES));
        Self { steps: Sorter::new(SORT_BYTES), span_starts }
    }

    pub fn push(&mut self, step: &FlowStep) -> io::Result<()> {
        self.steps.push(step)
    }

    #[inline]
    pub fn note_span_start(&mut self, track: TrackId, time_ns: i64) -> io::Result<()> {
        self.span_starts.write_all(&track.0.to_le_bytes())?;
        self.span_starts.write_all(&time_ns.to_le_bytes())
    }

    pub fn finish(self, recorder: &Recorder) -> io::Result<()> {
        let mut linker = Linker { recorder, cause: None, early_end: None, waiting: Vec::new(), unmatched: 0 };
        let mut flow = None;
        for step in self.steps.finish()? {
            let step = step?;
            if flow.replace(step.flow) != Some(step.flow) {
                linker.end_flow();
            }
            linker.take(step);
        }
        linker.end_flow();
        let message = "flow events with no partner were skipped";
        recorder.report(DiagnosticCode::UnmatchedFlow.info(message).times(linker.unmatched));
        if !linker.waiting.is_empty() {
            move_to_next_spans(&mut linker.waiting, self.span_starts.into_inner()?)?;
        }
        for flow in linker.waiting {
            recorder.release(size_of::<Flow>() + flow.name.len());
            recorder.push(flow);
        }
        Ok(())
    }
}

/// Walks the steps of one flow after another.
struct Linker<'a> {
    recorder: &'a Recorder,
    /// The step that the next link starts at, and whether it is already part of a link.
    cause: Option<(FlowStep, bool)>,
    /// An end that no start came before. A GPU's clock can run behind the CPU's, so its start may yet follow.
    early_end: Option<FlowStep>,
    /// Links that end at the next span on their thread, whose start is yet to be looked up.
    waiting: Vec<Flow>,
    unmatched: u64,
}

impl Linker<'_> {
    fn take(&mut self, step: FlowStep) {
        match (step.role, self.cause.take()) {
            (Role::Start, cause) => {
                self.unmatched += u64::from(cause.is_some_and(|(_, is_linked)| !is_linked));
                self.cause = Some((step, false));
            }
            (Role::Step, None) => self.cause = Some((step, false)),
            (_, None) => self.unmatched += u64::from(self.early_end.replace(step).is_some()),
            (role, Some((cause, _))) => {
                self.link(&cause, &step);
                self.cause = match role {
                    Role::Step => Some((step, true)),
                    Role::Branch => Some((cause, true)),
                    _ => None,
                };
            }
        }
    }

    fn end_flow(&mut self) {
        match (self.cause.take().filter(|(_, is_linked)| !is_linked), self.early_end.take()) {
            (Some((cause, _)), Some(end)) => self.link(&cause, &end),
            (None, None) => {}
            _ => self.unmatched += 1,
        }
    }

    fn link(&mut self, cause: &FlowStep, effect: &FlowStep) {
        let flow = Flow { name: cause.name.clone(), from: cause.at, to: effect.at };
        if effect.role != Role::EndAtNextSpan {
            self.recorder.push(flow);
        } else if self.recorder.retain(size_of::<Flow>() + flow.name.len()) {
            self.waiting.push(flow);
        }
    }
}

/// Moves each flow's end to the first span that starts on its track at that time or later, if there is one.
fn move_to_next_spans(flows: &mut [Flow], mut span_starts: SpooledTempFile) -> io::Result<()> {
    let place = |flow: &Flow| (flow.to.track, flow.to.time_ns);
    flows.sort_by_key(place);
    // A start is noted only for the last flow before it. The backward pass below hands it on to earlier flows.
    let mut offers: Vec<Option<(TrackId, i64)>> = vec![None; flows.len()];
    span_starts.rewind()?;
    let mut span_starts = BufReader::new(span_starts);
    while !span_starts.fill_buf()?.is_empty() {
        let mut track = [0; 4];
        let mut time_ns = [0; 8];
        span_starts.read_exact(&mut track)?;
        span_starts.read_exact(&mut time_ns)?;
        let start = (TrackId(u32::from_le_bytes(track)), i64::from_le_bytes(time_ns));
        if let Some(index) = flows.partition_point(|flow| place(flow) <= start).checked_sub(1) {
            offers[index] = Some(offers[index].map_or(start, |known| known.min(start)));
        }
    }
    let mut next = None;
    for (flow, offer) in flows.iter_mut().zip(offers).rev() {
        next = offer.or(next);
        if let Some((_, time_ns)) = next.filter(|&(track, _)| track == flow.to.track) {
            flow.to.time_ns = time_ns;
        }
    }
    Ok(())
}

impl Spill for FlowStep {
    type Key = (u128, i64);

    fn key(&self) -> Self::Key {
        (self.flow, self.at.time_ns)
    }
}
