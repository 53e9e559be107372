//! The samples of an uploaded recording. Each event that has a stack is one sample, with its thread and its time.

use foldhash::HashMap;
use tracedock_model::{Attributes, Metric, MetricId, Sample};

use super::allocations::Allocations;
use super::chunk::Chunk;
use super::cursor::Result;
use super::kinds::Kind;
use super::record::Record;
use super::threads::Threads;
use super::types::Key;
use crate::Recorder;

/// A metric's name and unit.
type Measure = (&'static str, &'static str);

const SAMPLES: Measure = ("samples", "count");
const CPU: Measure = ("cpu", "ns");
const WALL: Measure = ("wall", "ns");
const ALLOC_SPACE: Measure = ("alloc_space", "bytes");
const LIVE_SPACE: Measure = ("live_space", "bytes");
const LIVE_OBJECTS: Measure = ("live_objects", "count");

/// `lists_tlabs` says that the recording has both TLAB events, of which a short chunk may hold only one.
pub fn record_samples(
    chunk: &mut Chunk,
    recorder: &Recorder,
    pid: Option<i64>,
    lists_tlabs: bool,
    allocations: &mut Allocations,
) -> Result<()> {
    let mut samples = Samples { recorder, threads: Threads::new(pid), metrics: HashMap::default(), allocations };
    // The default of a query is the first metric that is marked as one, so their order must not be left to the events.
    if chunk.has(Kind::ExecutionSample) && !chunk.settings.samples_only_wall_clock() {
        samples.metric(SAMPLES);
    }
    // The samples are drawn from the allocations that the two TLAB events list in full, so only one of them may count.
    let has_tlab_event = chunk.has(Kind::AllocationInNewTlab) || chunk.has(Kind::AllocationOutsideTlab);
    let counts_tlabs = (lists_tlabs && has_tlab_event) || !chunk.has(Kind::AllocationSample);
    let is_wanted = |kind| match kind {
        Kind::AllocationInNewTlab | Kind::AllocationOutsideTlab => counts_tlabs,
        Kind::AllocationSample => !counts_tlabs,
        _ => true,
    };
    chunk.each_event(is_wanted, |chunk, kind, event| samples.record(chunk, kind, event))
}

struct Samples<'a> {
    recorder: &'a Recorder,
    threads: Threads,
    metrics: HashMap<Measure, MetricId>,
    allocations: &'a mut Allocations,
}

impl Samples<'_> {
    fn metric(&mut self, measure: Measure) -> MetricId {
        *self.metrics.entry(measure).or_insert_with(|| {
            let (name, unit) = measure;
            self.recorder.metric(&match measure {
                SAMPLES | CPU | WALL => Metric::sum(name, unit).shown_by_default(),
                LIVE_SPACE | LIVE_OBJECTS => Metric::snapshot(name, unit),
                _ => Metric::sum(name, unit),
            })
        })
    }

    fn record(&mut self, chunk: &mut Chunk, kind: Kind, event: &Record) -> Result<()> {
        let is_wall_clock =
            kind == Kind::WallClockSample || (kind == Kind::ExecutionSample && chunk.settings.is_wall_clock(event));
        let values = measure(chunk, if is_wall_clock { Kind::WallClockSample } else { kind }, event);
        let values: Vec<_> =
            values.into_iter().flatten().map(|(measure, value)| (self.metric(measure), value)).collect();
        if values.is_empty() {
            return Ok(());
        }
        let mut labels = Attributes::new();
        if is_wall_clock && let Some(state) = chunk.text(event.get(Key::State))? {
            labels.push_text("state", &state.trim_start_matches("STATE_").to_lowercase());
        }
        if let Some(class) = chunk.stacks.class(&mut chunk.constants, event.get(Key::Class))? {
            labels.push_text("class", &class);
        }
        (chunk.constants.admits)(labels.as_json().len() as u64);
        let time_ns = match kind {
            // The samples of one snapshot must share their time.
            Kind::LiveObject => Some(chunk.clock.end_unix_ns()),
            _ => event.number(Key::StartTime).map(|ticks| chunk.clock.unix_ns(ticks)),
        };
        let track = self.threads.track(&mut chunk.constants, event.get(Key::Thread))?;
        let stack = chunk.stack(event.get(Key::StackTrace))?;
        let sample = Sample { time_ns, track, stack, values, labels };
        match kind {
            Kind::AllocationInNewTlab | Kind::AllocationOutsideTlab | Kind::AllocationSample => {
                self.allocations.record(sample, kind == Kind::AllocationSample, self.recorder);
            }
            _ => self.recorder.push(sample),
        }
        Ok(())
    }
}

/// What an event adds to which metrics.
fn measure(chunk: &Chunk, kind: Kind, event: &Record) -> [Option<(Measure, i64)>; 2] {
    let field = |measure, key| Some((measure, event.number(key)?));
    let ticks = |measure, key| Some((measure, chunk.clock.span_ns(event.number(key)?)));
    let duration = |name| ticks((name, "ns"), Key::Duration);
    match kind {
        Kind::ExecutionSample => [Some((SAMPLES, 1)), chunk.settings.cpu_interval_ns().map(|ns| (CPU, ns))],
        Kind::NativeMethodSample => [Some((("native_samples", "count"), 1)), None],
        Kind::CpuTimeSample => [ticks(CPU, Key::SamplingPeriod), None],
        Kind::WallClockSample => {
            let count = event.number(Key::Samples).unwrap_or(1);
            let wall = chunk.settings.wall_interval_ns().map(|ns| (WALL, ns.saturating_mul(count)));
            [wall, Some((("wall_samples", "count"), count))]
        }
        Kind::AllocationInNewTlab => [field(ALLOC_SPACE, Key::TlabSize), None],
        Kind::AllocationOutsideTlab => [field(ALLOC_SPACE, Key::AllocationSize), None],
        Kind::AllocationSample => [field(ALLOC_SPACE, Key::Weight), None],
        Kind::LiveObject => [field(LIVE_SPACE, Key::AllocationSize), Some((LIVE_OBJECTS, 1))],
        Kind::Malloc => [field(("malloc_space", "bytes"), Key::Size), None],
        Kind::MonitorEnter => [duration("delay"), Some((("contentions", "count"), 1))],
        Kind::MonitorWait => [duration("wait_time"), None],
        Kind::ThreadPark => [duration("park_time"), None],
        Kind::ThreadSleep => [duration("sleep_time"), None],
        Kind::VirtualThreadPinned => [duration("pinned_time"), None],
        Kind::NativeLock => [duration("native_lock_time"), None],
        _ => [None, None],
    }
}
