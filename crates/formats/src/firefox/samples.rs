//! A thread's samples, and its sampled allocations.

use std::cell::LazyCell;

use tracedock_model::{Metric, Sample, TrackId};

use super::frames::{Context, Stacks};
use super::table::{ONE, Table};
use super::trouble::Fault;

pub fn record(table: &Table, track: TrackId, stacks: &Stacks, context: &Context) {
    let Context { recorder, meta, trouble, .. } = context;
    // A weight of `tracing-ms` is in milliseconds, so its millionths are nanoseconds.
    let (metric, unit) = match table.weight_type.as_deref() {
        None | Some("samples") => (Metric::sum("samples", "count").shown_by_default(), ONE),
        Some("tracing-ms") => (Metric::sum("time", "ns").shown_by_default(), 1),
        Some("bytes") => (Metric::sum("bytes", "bytes").shown_by_default(), ONE),
        Some(_) => return (0..table.rows).for_each(|_| trouble.note(Fault::BadSample)),
    };
    let metric = LazyCell::new(|| recorder.metric(&metric));
    let cpu_metric = LazyCell::new(|| recorder.metric(&Metric::sum("cpu", "ns")));
    let stack_indexes = table.column("stack");
    let weights = table.column("weight");
    let cpu_deltas = table.column("threadCPUDelta");
    for (row, time_ns) in table.times_ns().enumerate() {
        let weight = if weights.exists() { weights.millionths(row) } else { Some(ONE) };
        let Some(weight) = trouble.need(weight.filter(|_| stack_indexes.reaches(row)), Fault::BadSample) else {
            continue;
        };
        if weight % unit != 0 {
            trouble.note(Fault::RoundedWeight);
        }
        let mut values = vec![(*metric, weight.saturating_add(unit / 2).div_euclid(unit))];
        // CPU use is counted since the sample before, so that of the first means nothing.
        if let Some((delta, unit_ns)) = cpu_deltas.millionths(row).zip(meta.cpu_unit_ns()).filter(|_| row > 0) {
            values.push((*cpu_metric, delta / (ONE / unit_ns)));
        }
        let time_ns = time_ns.and_then(|time_ns| meta.unix_ns(time_ns));
        let stack = stacks.stack(stack_indexes.index(row), context);
        recorder.push(Sample { time_ns, track: Some(track), stack, values, ..Sample::default() });
    }
}

#[derive(Clone, Copy)]
pub enum Allocator {
    JavaScript,
    Native,
}

impl Allocator {
    /// Gives the sample its value. A negative size is that of a block that was freed.
    pub fn record(self, bytes: i64, sample: Sample, context: &Context) {
        let name = match self {
            Self::JavaScript => "js_alloc_space",
            Self::Native if bytes < 0 => "freed_space",
            Self::Native => "alloc_space",
        };
        let metric = context.recorder.metric(&Metric::sum(name, "bytes"));
        context.recorder.push(Sample { values: vec![(metric, bytes.saturating_abs())], ..sample });
    }
}

pub fn record_allocations(table: &Table, allocator: Allocator, track: TrackId, stacks: &Stacks, context: &Context) {
    let stack_indexes = table.column("stack");
    let weights = table.column("weight");
    for (row, time_ns) in table.times_ns().enumerate() {
        let weight = weights.millionths(row).filter(|_| stack_indexes.reaches(row));
        let Some(weight) = context.trouble.need(weight, Fault::BadSample) else { continue };
        let time_ns = time_ns.and_then(|time_ns| context.meta.unix_ns(time_ns));
        let stack = stacks.stack(stack_indexes.index(row), context);
        allocator.record(weight / ONE, Sample { time_ns, track: Some(track), stack, ..Sample::default() }, context);
    }
}
