//! Batches with what the fixtures lack: the corners of nesting, of frames and of JSON text.

use tracedock_model::*;

use crate::harness::Random;

const NAMES: [&str; 8] = ["a", "b", "c", "a", "", "Frame", "quote \" and \\u001B", "\u{1b}[0m \u{b}\n\u{7f} é 😀"];
/// Each is inlined into the next, and the last into itself.
const INLINED: std::ops::Range<u32> = 8..11;
const TRACKS: u32 = 60;

/// How the spans of a track come.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// With nothing but times, and overlapping at random.
    Inferred,
    /// With depths and self times, but with some left out, or of unknown length.
    Nested,
    /// With parent ids that may be missing, repeated or in a loop.
    Linked,
}

fn style(track: u32) -> Style {
    [Style::Inferred, Style::Nested, Style::Nested, Style::Inferred, Style::Linked][track as usize % 5]
}

fn site(random: &mut Random) -> SiteId {
    SiteId(random.below(NAMES.len()) as u32)
}

fn stack(random: &mut Random) -> Vec<SiteId> {
    (0..random.below(4)).map(|_| SiteId(random.below(INLINED.end as usize) as u32)).collect()
}

fn definitions() -> Batch {
    let named = (0..).zip(NAMES).map(|(id, name)| (SiteId(id), Site::at(name, "game.c", id)));
    let inlined = INLINED.map(|id| {
        let inlined_into = Some(SiteId((id + 1).min(INLINED.end - 1)));
        (SiteId(id), Site { inlined_into, ..Site::named(format!("inlined {id}")) })
    });
    let track = |id| {
        let kind = if style(id) == Style::Linked { TrackKind::Linked } else { TrackKind::Thread };
        (TrackId(id), Track::new(format!("track {id}"), kind))
    };
    Batch {
        sites: named.chain(inlined).collect(),
        tracks: (0..TRACKS).map(track).collect(),
        counters: (0..).zip(NAMES).map(|(id, name)| (CounterId(id), Counter::new(name, ""))).collect(),
        metrics: vec![(MetricId(0), Metric::sum("cpu", "ns")), (MetricId(1), Metric::snapshot("heap", "bytes"))],
        ..Batch::default()
    }
}

/// Adds calls that lie within `times`, and the calls within those.
fn add_calls(random: &mut Random, track: TrackId, depth: u16, times: std::ops::Range<i64>, spans: &mut Vec<Span>) {
    let mut start_ns = times.start + random.below(3) as i64;
    while start_ns <= times.end && depth < 6 {
        let duration_ns = random.below((times.end - start_ns + 1) as usize) as i64;
        let self_ns = random.below(duration_ns as usize + 1) as i64;
        let span = Span::new(track, site(random), start_ns, duration_ns).nested(depth, self_ns);
        match random.below(16) {
            0 | 1 => {}
            2 => spans.push(Span { duration_ns: None, self_ns: None, ..span }),
            3 => spans.push(Span { duration_ns: None, self_ns: None, open: true, ..span }),
            _ => spans.push(span),
        }
        add_calls(random, track, depth + 1, start_ns..start_ns + duration_ns, spans);
        start_ns += duration_ns + 1 + random.below(3) as i64;
    }
}

fn spans_of(random: &mut Random, track: u32) -> Vec<Span> {
    let style = style(track);
    let track = TrackId(track);
    let mut spans = Vec::new();
    for _ in 0..if style == Style::Nested { 0 } else { 25 } {
        spans.push(Span::new(track, site(random), random.below(200) as i64 - 20, random.below(60) as i64));
    }
    if style == Style::Nested {
        add_calls(random, track, 0, -20..200, &mut spans);
    }
    for _ in 0..random.below(4) {
        let span = Span::open(track, site(random), Some(random.below(300) as i64 - 60));
        spans.push(Span { open: random.below(4) > 0, ..span });
    }
    spans.push(Span { start_ns: None, ..Span::new(track, site(random), 0, 9) });
    for span in spans.iter_mut().filter(|_| style == Style::Linked) {
        let trace = ["ab", "00AB", "cd", "not hexadecimal"][random.below(4)];
        let mut id = || Some(u64::MAX - random.below(80) as u64);
        let attributes = Attributes::new().with("trace_id", trace);
        span.detail = SpanDetail { id: id(), parent_id: id(), attributes, ..SpanDetail::default() }.boxed();
    }
    spans
}

/// Events of every kind that has a corner. An odd seed gives a frame set named `Frame`.
pub fn batch(seed: u64) -> Batch {
    let random = &mut Random(seed);
    let mut batch = definitions();
    batch.spans = (0..TRACKS).flat_map(|track| spans_of(random, track)).collect();
    for span in batch.spans.iter_mut().step_by(20) {
        span.detail_mut().stack = stack(random);
        span.detail_mut().name = Some(NAMES[random.below(NAMES.len())].to_owned());
    }
    let frame =
        |site, start_ns, duration_ns| Interval { site: SiteId(site), start_ns, duration_ns, ..Interval::default() };
    for set in 0..5 + seed as u32 % 2 {
        // Every site's frames take the same time in all, so the sets `b`, `c` and `` tie. `a` has two sites.
        let durations = if set % 3 == 0 { [0, 1, 2] } else { [0, 30, 50] };
        batch.intervals.extend(durations.map(|ns| frame(set, random.below(4) as i64 * 40, Some(ns))));
        batch.open_intervals.push(frame(set, 120 + random.below(2) as i64 * 60, None));
    }
    batch.intervals.push(frame(5, -5, None));

    let is_running = |span: &mut Span| span.open && style(span.track.0) != Style::Linked && random.below(2) == 0;
    let mut running: Vec<_> = batch.spans.extract_if(.., is_running).collect();
    running[0].detail = SpanDetail {
        name: Some("its own".to_owned()),
        attributes: Attributes::new().with("n", 1.5),
        stack: vec![SiteId(INLINED.start)],
        id: Some(u64::MAX),
        parent_id: Some(1),
    }
    .boxed();
    batch.open_spans = Some(running);

    let numbers = [0.0, -0.0, 1.0, 0.1 + 0.2, 1e-5, -9.5e-6, 1.25e-4, 1e7, 123456789012345.6, 1e16, -1.5e300];
    for (index, value) in numbers.into_iter().enumerate() {
        let mut counter = || CounterId(random.below(NAMES.len()) as u32);
        let counters = vec![(counter(), 2.0), (counter(), 3.0), (counter(), value)];
        batch.points.push(Point::new(counter(), index as i64, value));
        batch.dispatches.push(Dispatch { counters, grid: vec![1; index % 3], ..Dispatch::default() });
        let values = [(MetricId(0), 5), (MetricId(1), -7)][..1 + index % 2].to_vec();
        batch.samples.push(Sample { stack: stack(random), values, ..Sample::default() });
        let text = NAMES[index % NAMES.len()].to_owned();
        let level = Level::ALL.get(index).copied();
        batch.messages.push(Message { text, level, is_output: index == 3, stack: stack(random), ..Message::default() });
        batch.allocations.push(Allocation { address: !(index as u64), stack: stack(random), ..Allocation::default() });
    }
    batch.dispatches.push(Dispatch::default());
    let from = FlowEnd { span_id: Some(1 << 63), ..FlowEnd::at(TrackId(1), 5) };
    batch.flows.push(Flow { name: String::new(), from, to: FlowEnd::at(TrackId(2), 3) });
    batch
}

/// More spans than a block holds, all within one, so that a parent has children in another block.
pub fn long_batch() -> Batch {
    let random = &mut Random(0);
    let mut batch = definitions();
    let track = TrackId(0);
    batch.spans.push(Span::new(track, SiteId(0), 0, 1 << 40));
    for start_ns in (0..24_000).map(|call| call * 100_000) {
        for depth in 0..3 {
            let duration_ns = 90_000 - depth * 30_000 - random.below(20_000) as i64;
            batch.spans.push(Span::new(track, site(random), start_ns + depth, duration_ns));
        }
    }
    batch
}
