//! What property tests share: a fixed seed, and random batches with every field in use and the extremes of every range.

use proptest::collection::vec;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::select;
use strum::VariantArray;

use crate::*;

/// Property tests run the same cases every time, so that a failure repeats.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(8470), failure_persistence: None, ..Config::default() }
}

fn time() -> impl Strategy<Value = i64> {
    prop_oneof![8 => -50..500i64, 1 => any::<i64>(), 1 => select(vec![i64::MIN, i64::MAX])]
}

fn duration() -> impl Strategy<Value = i64> {
    prop_oneof![8 => 0..300i64, 1 => 0..=i64::MAX]
}

fn id() -> impl Strategy<Value = u32> {
    prop_oneof![8 => 0..3u32, 1 => any::<u32>()]
}

fn track() -> impl Strategy<Value = TrackId> {
    id().prop_map(TrackId)
}

fn site() -> impl Strategy<Value = SiteId> {
    id().prop_map(SiteId)
}

fn stack() -> impl Strategy<Value = Vec<SiteId>> {
    vec(site(), 0..3)
}

fn text() -> impl Strategy<Value = String> {
    select(vec!["", "a", "größe\0\"\n", "<frozen importlib._bootstrap>"]).prop_map(str::to_owned)
}

fn attributes() -> impl Strategy<Value = Attributes> {
    vec((text(), any::<i64>()), 0..2)
        .prop_map(|pairs| pairs.iter().fold(Attributes::new(), |all, (k, v)| all.with(k, v)))
}

prop_compose! {
    fn detail()(name in of(text()), attributes in attributes(), stack in stack(), id: Option<u64>, parent_id: Option<u64>)
        -> Option<Box<SpanDetail>> {
        SpanDetail { name, attributes, stack, id, parent_id }.boxed()
    }
}

prop_compose! {
    fn span()(
        track in track(), site in site(), start_ns in prop::option::weighted(0.9, time()),
        duration_ns in prop::option::weighted(0.9, duration()), self_ns in of(duration()), depth in of(0..4u16), open: bool,
        detail in prop_oneof![3 => Just(None), 1 => detail()],
    ) -> Span {
        Span { track, site, start_ns, duration_ns, self_ns, depth, open: open && duration_ns.is_none(), detail }
    }
}

prop_compose! {
    fn interval()(
        kind in select(IntervalKind::VARIANTS), site in site(), track in of(track()), start_ns in time(),
        duration_ns in of(duration()), attributes in attributes(),
    ) -> Interval {
        Interval { kind, site, track, start_ns, duration_ns, attributes }
    }
}

prop_compose! {
    fn message()(
        time_ns in of(time()), track in of(track()), text in text(), level in of(select(Level::ALL.to_vec())),
        is_output: bool, attributes in attributes(), stack in stack(),
    ) -> Message {
        Message { time_ns, track, text, level, is_output, attributes, stack }
    }
}

prop_compose! {
    fn point()(counter in id(), time_ns in of(time()), value: f64, builtin: bool) -> Point {
        Point { counter: CounterId(counter), time_ns, value, builtin }
    }
}

prop_compose! {
    fn sample()(
        time_ns in of(time()), track in of(track()), stack in stack(),
        values in vec((id().prop_map(MetricId), any::<i64>()), 0..3), labels in attributes(),
    ) -> Sample {
        Sample { time_ns, track, stack, values, labels }
    }
}

prop_compose! {
    fn flow_end()(track in track(), time_ns in time(), span_id: Option<u64>) -> FlowEnd {
        FlowEnd { track, time_ns, span_id }
    }
}

prop_compose! {
    fn step()(index in time(), time_ns in of(time()), track in track(), site in site(), depth: u16, variables in attributes())
        -> Step {
        Step { index, time_ns, track, site, depth, variables }
    }
}

prop_compose! {
    fn dispatch()(
        site in site(), track in of(track()), start_ns in of(time()), duration_ns in of(duration()),
        grid in vec(duration(), 0..4), workgroup in vec(duration(), 0..4),
        counters in vec((id().prop_map(CounterId), any::<f64>()), 0..3), attributes in attributes(),
    ) -> Dispatch {
        Dispatch { site, track, start_ns, duration_ns, grid, workgroup, counters, attributes }
    }
}

prop_compose! {
    fn allocation()(
        pool in id(), time_ns in time(), track in of(track()), address: u64, bytes in duration(), is_free: bool, stack in stack(),
    ) -> Allocation {
        Allocation { pool: CounterId(pool), time_ns, track, address, bytes, is_free, stack }
    }
}

prop_compose! {
    fn facts()(id in id(), name in text(), other in text(), number in of(time()), flag: bool, attributes in attributes())
        -> Batch {
        let kind = if flag { TrackKind::Gpu } else { TrackKind::Fiber };
        let track = Track { name: name.clone(), kind, process: other.clone(), pid: number, tid: Some(1) };
        let function = other.clone();
        let category = name.clone();
        let site = Site { function, category, inlined_into: Some(SiteId(id)), attributes, ..Site::at(&name, &other, id) };
        let mut batch = Batch {
            self_contained: flag,
            tracks: vec![(TrackId(id), track)],
            sites: vec![(SiteId(id), site)],
            counters: vec![(CounterId(id), Counter::new(&name, &other))],
            metrics: vec![(MetricId(id), Metric::snapshot(&name, &other).shown_by_default())],
            sources: vec![Source { file: name.clone(), text: other.clone() }],
            metadata: Metadata::from([(name.clone(), number.into())]),
            metadata_is_content: !flag,
            started_at_unix_ns: number,
            duration_ns: Some(id.into()),
            ..Batch::default()
        };
        batch.diagnostics.extend([DiagnosticCode::from(name.as_str()).loss(&other).times(3), DiagnosticCode::from("note").info(&other)]);
        batch
    }
}

prop_compose! {
    pub fn batch()(
        facts in facts(), spans in vec(span(), 0..40), open_spans in of(vec(span(), 0..3)), intervals in vec(interval(), 0..4),
        messages in vec(message(), 0..4), points in vec(point(), 0..4), samples in vec(sample(), 0..4),
        flows in vec((text(), flow_end(), flow_end()).prop_map(|(name, from, to)| Flow { name, from, to }), 0..4),
        steps in vec(step(), 0..4), dispatches in vec(dispatch(), 0..4), allocations in vec(allocation(), 0..4),
    ) -> Batch {
        let mut batch =
            Batch { spans, open_spans, intervals, messages, points, samples, flows, steps, dispatches, allocations, ..facts };
        batch.open_intervals = batch.open_spans.iter().flat_map(|_| batch.intervals.first().cloned()).collect();
        let earlier = |Allocation { pool, stack, bytes, .. }| EarlierBlocks { pool, stack, blocks: 2, bytes };
        batch.earlier_blocks = batch.allocations.iter().cloned().map(earlier).collect();
        batch.repair();
        batch
    }
}
