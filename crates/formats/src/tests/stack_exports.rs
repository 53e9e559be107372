//! The exports that are made from weighted stacks.

use std::collections::BTreeMap;

use tracedock_model::{Attributes, Metric, Sample, Site, Span, Track, TrackKind};

use crate::testing::{Loaded, fixture, read, recorded};
use crate::{Export, ExportOptions, folded, pprof, speedscope};

fn export(loaded: &Loaded, export: &Export, metric: Option<&str>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    (export.write)(loaded, &ExportOptions { metric: metric.map(String::from), table: None }, &mut bytes).map(|()| bytes)
}

/// Checks that each format, uploaded again, gives these stacks for the metric, which is in nanoseconds.
fn assert_stacks(loaded: &Loaded, metric: &str, expected: &BTreeMap<String, i64>) {
    for (format, metric_there) in
        [(&pprof::EXPORT, metric), (&folded::EXPORT, "samples"), (&speedscope::EXPORT, "time")]
    {
        let again = read(export(loaded, format, Some(metric)).unwrap()).unwrap();
        assert_eq!((again.format, again.state()), (format.name, "complete"));
        // In pprof every stack has a value for every metric.
        let mut stacks = again.folded(metric_there);
        stacks.retain(|_, value| *value != 0);
        assert_eq!(&stacks, expected, "{}", format.name);
    }
}

fn sums<const N: usize>(stacks: [(&str, i64); N]) -> BTreeMap<String, i64> {
    stacks.map(|(stack, value)| (stack.to_owned(), value)).into()
}

#[test]
fn samples_keep_their_stacks_and_totals() {
    for (file, metric) in [("pprof/go-cpu.pb.gz", "cpu"), ("perf-script/two-events.txt", "cpu-clock")] {
        let loaded = read(fixture(file)).unwrap();
        assert_stacks(&loaded, metric, &loaded.folded(metric));
    }
}

#[test]
fn pprof_carries_every_metric_with_labels_and_lines() {
    let loaded = read(fixture("pprof/go-cpu.pb.gz")).unwrap();
    let again = read(pprof::EXPORT.to_bytes(&loaded)).unwrap();
    assert!(again.catalog.metrics().eq(loaded.catalog.metrics()));
    assert_eq!(again.folded("samples"), loaded.folded("samples"));
    assert!(again.catalog.sites().any(|(_, site)| *site == Site::at("main.mix", "shop/main.go", 13)));
    let route = Attributes::new().with("route", "/price");
    let labelled = again.events.samples.iter().filter(|sample| sample.labels == route);
    assert_eq!(labelled.map(|sample| sample.values[0].1).sum::<i64>(), 11);
}

#[test]
fn only_the_latest_picture_of_a_snapshot_counts() {
    let loaded = recorded(|recorder| {
        let metrics =
            [Metric::sum("spent", "ns"), Metric::snapshot("held", "ns")].map(|metric| recorder.metric(&metric));
        for (time_ns, name, value) in [(20, "a", 3), (10, "a", 100), (10, "gone", 7), (20, "", 5)] {
            let stack = (!name.is_empty()).then(|| recorder.site(&Site::named(name))).into_iter().collect();
            let values = metrics.map(|metric| (metric, value)).into();
            recorder.push(Sample { time_ns: Some(time_ns), stack, values, ..Sample::default() });
        }
    });
    assert_stacks(&loaded, "spent", &sums([("", 5), ("a", 103), ("gone", 7)]));
    assert_eq!(export(&loaded, &folded::EXPORT, Some("held")).unwrap(), b" 5\na 3\n");
    let again = read(pprof::EXPORT.to_bytes(&loaded)).unwrap();
    assert_eq!(again.folded("held"), sums([("", 5), ("a", 3), ("gone", 0)]));
}

#[test]
fn spans_give_self_time_by_stack_whether_or_not_their_nesting_is_known() {
    for is_nested in [false, true] {
        let loaded = recorded(|recorder| {
            let [main, gpu] = [TrackKind::Thread, TrackKind::Gpu].map(|kind| recorder.track(&Track::new("t", kind)));
            let site = |name| recorder.site(&Site::named(name));
            recorder.push(Span { depth: is_nested.then_some(0), ..Span::open(main, site("main"), Some(0)) });
            for (name, start_ns, duration_ns, depth, self_ns) in
                [("draw", 10, 20, 2, 20), ("draw", 30, 20, 2, 20), ("frame", 10, 50, 1, 10), ("frame", 60, 7, 1, 7)]
            {
                let span = Span::new(main, site(name), start_ns, duration_ns);
                recorder.push(if is_nested { span.nested(depth, self_ns) } else { span });
            }
            recorder.push(Span::new(gpu, site("long"), 0, 100).flat());
            recorder.push(Span::new(gpu, site("short"), 5, 9).flat());
            recorder.push(Span { start_ns: None, ..Span::new(gpu, site("untimed"), 0, 4) });
        });
        let expected = [("main;frame", 17), ("main;frame;draw", 40), ("long", 100), ("short", 9), ("untimed", 4)];
        assert_stacks(&loaded, "time", &sums(expected));
        assert_eq!(read(pprof::EXPORT.to_bytes(&loaded)).unwrap().folded("calls")["main;frame;draw"], 2);
    }
}

#[test]
fn names_cannot_break_a_folded_line() {
    let loaded = recorded(|recorder| {
        let stack = vec![recorder.site(&Site::named("# [u8; 4]\nnext 9"))];
        let values = vec![(recorder.metric(&Metric::sum("n", "count")), 2)];
        recorder.push(Sample { stack, values, ..Sample::default() });
    });
    assert_eq!(read(folded::EXPORT.to_bytes(&loaded)).unwrap().folded("samples"), sums([(" # [u8: 4] next 9", 2)]));
}

#[test]
fn an_unknown_metric_is_refused_with_the_known_ones() {
    let error = export(&read(fixture("pprof/go-cpu.pb.gz")).unwrap(), &folded::EXPORT, Some("wall")).unwrap_err();
    assert_eq!(error.to_string(), r#"the session has no metric named "wall"; it has samples, cpu"#);
}
