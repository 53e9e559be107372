//! A recording that Pyroscope's Java SDK pushes, with the profile types that Pyroscope's `jfr-parser` gives it.

use std::cell::Cell;

use foldhash::HashMap;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{MetricId, Sample};

use super::jfr_labels::{Context, LabelTables};
use super::types::metric_of_id;
use crate::jfr::{self, Chunk, Key, Kind, Record, Source, Value};
use crate::{ReadError, Recorder};

/// The memory of one sum in its table and in their list.
const SUM_BYTES: usize = 320;
/// The constants that are decoded may add up to this many times the largest batch.
const MAX_EXPANSION: u64 = 16;

/// The ids of the profile types that one kind of event gives values for.
type ProfileTypes = &'static [&'static str];

const CPU: ProfileTypes = &["process_cpu:cpu:nanoseconds:cpu:nanoseconds"];
const WALL: ProfileTypes = &["wall:wall:nanoseconds:wall:nanoseconds"];
const IN_NEW_TLAB: ProfileTypes =
    &["memory:alloc_in_new_tlab_objects:count:space:bytes", "memory:alloc_in_new_tlab_bytes:bytes:space:bytes"];
const OUTSIDE_TLAB: ProfileTypes =
    &["memory:alloc_outside_tlab_objects:count:space:bytes", "memory:alloc_outside_tlab_bytes:bytes:space:bytes"];
const ALLOCATION_SAMPLES: ProfileTypes =
    &["memory:alloc_sample_objects:count:space:bytes", "memory:alloc_sample_bytes:bytes:space:bytes"];
const MALLOC: ProfileTypes = &["memory:malloc_objects:count::", "memory:malloc_bytes:bytes::"];
const LIVE: ProfileTypes = &["memory:live:count:objects:count"];
const MUTEX: ProfileTypes = &["mutex:contentions:count:mutex:count", "mutex:delay:nanoseconds:mutex:count"];
const BLOCK: ProfileTypes = &["block:contentions:count:block:count", "block:delay:nanoseconds:block:count"];

#[derive(Default)]
pub struct About {
    pub start_unix_ns: Option<i64>,
    /// What async-profiler sampled, such as `itimer` or `wall`.
    pub event: Option<String>,
}

/// Records a sample for each kind of event, stack and set of labels, with no time.
///
/// A CPU or wall-clock sample is worth `period_ns`, unless the recording gives its interval.
pub fn record_profiles(
    recording: &[u8],
    labels: &[u8],
    period_ns: i64,
    recorder: &Recorder,
) -> Result<About, ReadError> {
    let tables = LabelTables::read(labels, recorder);
    let tables = tables.map_err(|error| ReadError::unreadable(format!("labels: {error}")))?;
    let limit = recorder.limits().max_batch_size.saturating_mul(MAX_EXPANSION);
    let decoded_bytes = Cell::new(0_u64);
    let admits = |bytes| {
        decoded_bytes.set(decoded_bytes.get().saturating_add(bytes));
        if decoded_bytes.get() > limit {
            recorder.stop(LimitExceeded::bytes("the decoded recording", limit, "max-batch-size"));
        }
        decoded_bytes.get() <= limit
    };
    let mut about = About::default();
    jfr::read_chunks(Source::Memory(recording), recorder, &admits, |chunk| {
        about.start_unix_ns.get_or_insert(chunk.clock.start_unix_ns);
        about.event = chunk.settings.event.as_deref().map(str::to_owned);
        let mut sums = Sums { recorder, period_ns, list: Vec::new(), places: HashMap::default() };
        // Both kinds of sample would count the same CPU time.
        let has_execution_samples = chunk.has(Kind::ExecutionSample);
        let is_wanted = |kind| kind != Kind::CpuTimeSample || !has_execution_samples;
        chunk.each_event(is_wanted, |chunk, kind, event| sums.add_event(chunk, kind, event))?;
        sums.record(chunk, &tables, &admits)
    })?;
    Ok(about)
}

/// What events must share in order to be added up.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Group {
    types: ProfileTypes,
    stack: Value,
    context: Context,
}

struct Sums<'a> {
    recorder: &'a Recorder,
    period_ns: i64,
    list: Vec<(Group, [i64; 2])>,
    places: HashMap<Group, usize>,
}

impl Sums<'_> {
    fn add_event(&mut self, chunk: &mut Chunk, kind: Kind, event: &Record) -> jfr::Result<()> {
        let number = |key| event.number(key).unwrap_or(0);
        let clock = chunk.clock;
        match kind {
            Kind::ExecutionSample | Kind::WallClockSample => self.add_tick(chunk, kind, event)?,
            Kind::CpuTimeSample => self.add(CPU, event, [clock.span_ns(number(Key::SamplingPeriod)), 0]),
            Kind::AllocationInNewTlab => self.add(IN_NEW_TLAB, event, [1, number(Key::TlabSize)]),
            Kind::AllocationOutsideTlab => self.add(OUTSIDE_TLAB, event, [1, number(Key::AllocationSize)]),
            Kind::AllocationSample => self.add(ALLOCATION_SAMPLES, event, [1, number(Key::Weight)]),
            Kind::Malloc => self.add(MALLOC, event, [1, number(Key::Size)]),
            Kind::LiveObject => self.add(LIVE, event, [1, 0]),
            Kind::MonitorEnter => self.add(MUTEX, event, [1, clock.span_ns(number(Key::Duration))]),
            Kind::ThreadPark => self.add(BLOCK, event, [1, clock.span_ns(number(Key::Duration))]),
            _ => {}
        }
        Ok(())
    }

    fn add_tick(&mut self, chunk: &mut Chunk, kind: Kind, event: &Record) -> jfr::Result<()> {
        let state = chunk.text(event.get(Key::State))?.unwrap_or_default();
        let settings = &chunk.settings;
        let is_running = &*state != "STATE_SLEEPING";
        if kind == Kind::WallClockSample || settings.is_wall_clock(event) {
            let interval_ns = settings.wall_interval_ns().unwrap_or(self.period_ns);
            let wall_ns = interval_ns.saturating_mul(event.number(Key::Samples).unwrap_or(1));
            self.add(WALL, event, [wall_ns, 0]);
            // Where nothing else samples the CPU, the threads that were running stand in for it.
            if is_running && settings.samples_only_wall_clock() {
                self.add(CPU, event, [wall_ns, 0]);
            }
        } else if is_running {
            self.add(CPU, event, [settings.cpu_interval_ns().unwrap_or(self.period_ns), 0]);
        }
        Ok(())
    }

    fn add(&mut self, types: ProfileTypes, event: &Record, values: [i64; 2]) {
        let group = Group { types, stack: event.get(Key::StackTrace), context: Context::of(event) };
        let place = *self.places.entry(group).or_insert_with(|| {
            self.recorder.retain(SUM_BYTES);
            self.list.push((group, [0; 2]));
            self.list.len() - 1
        });
        for (sum, value) in self.list[place].1.iter_mut().zip(values) {
            *sum = sum.saturating_add(value);
        }
    }

    fn record(self, chunk: &mut Chunk, tables: &LabelTables, admits: jfr::Admits) -> jfr::Result<()> {
        let recorder = self.recorder;
        let mut metrics = HashMap::<&str, MetricId>::default();
        let mut metric = |id: &&'static str| *metrics.entry(id).or_insert_with(|| recorder.metric(&metric_of_id(id)));
        // An empty snapshot needs a sample of 0, or else queries would show the previous snapshot as the latest.
        if chunk.settings.tracks_live_objects && !chunk.has(Kind::LiveObject) {
            recorder.push(Sample { values: vec![(metric(&LIVE[0]), 0)], ..Sample::default() });
        }
        for (group, sums) in self.list.iter().take_while(|_| recorder.stopped().is_none()) {
            let labels = tables.labels(group.context, recorder);
            admits(labels.as_json().len() as u64);
            let values = group.types.iter().map(&mut metric).zip(*sums).collect();
            recorder.push(Sample { stack: chunk.stack(group.stack)?, values, labels, ..Sample::default() });
        }
        recorder.release(self.list.len() * SUM_BYTES);
        Ok(())
    }
}
