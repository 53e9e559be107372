use serde_json::{Value, json};
use tracedock_model::MetricKind;
use tracedock_model::limits::Limits;

use crate::testing::{fixture, read, read_run, read_within};

fn node(name: &str, size: i64, children: &[Value]) -> Value {
    json!({"callFrame": {"functionName": name, "url": "a.js", "lineNumber": 0}, "selfSize": size, "children": children})
}

/// A profile of objects of 10 bytes each, given as their ordinals and their nodes.
fn heap(objects: &[(i64, i64)]) -> String {
    let object = |&(ordinal, node): &(i64, i64)| json!({"size": 10, "nodeId": node, "ordinal": ordinal});
    let head = node("(root)", 0, &[node("keep", 10 * objects.len() as i64, &[])]);
    json!({"head": head, "samples": objects.iter().map(object).collect::<Vec<_>>()}).to_string()
}

fn chain(depth: usize) -> String {
    let open = r#"{"callFrame": {"functionName": "down"}, "selfSize": 0, "children": ["#;
    format!(r#"{{"head": {}{}{}}}"#, open.repeat(depth), node("leaf", 8, &[]), "]}".repeat(depth))
}

#[test]
fn node_gives_a_snapshot_of_the_sizes_in_the_tree() {
    let loaded = read(fixture("heapprofile/cache.heapprofile")).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("heapprofile", "complete"));
    let folded = loaded.folded("inuse_space");
    assert_eq!(folded.values().sum::<i64>(), 11_010_904);
    assert_eq!(folded.iter().filter(|(stack, _)| stack.ends_with(";tree")).map(|it| it.1).sum::<i64>(), 2_621_592);
    assert!(folded.keys().all(|stack| stack.starts_with("(anonymous);")));
    assert!(loaded.catalog.metrics().all(|(_, metric)| metric.kind == MetricKind::Snapshot && metric.unit == "bytes"));
}

#[test]
fn the_order_of_keys_and_the_inspectors_wrapper_change_nothing() {
    let frame = |name: &str| json!({"functionName": name});
    let inner = format!(r#"{{"selfSize": 5, "callFrame": {}}}"#, frame("inner"));
    let head = format!(r#"{{"children": [{inner}], "selfSize": 3, "callFrame": {}}}"#, frame("outer"));
    let loaded = read(format!(r#"{{"profile": {{"samples": [], "head": {head}}}}}"#)).unwrap();
    assert_eq!(json!(loaded.folded("inuse_space")), json!({"outer": 3, "outer;inner": 5}));
}

#[test]
fn a_tree_may_be_as_deep_as_the_limit() {
    assert_eq!(read(chain(60_000)).unwrap().events.samples[0].stack.len(), 60_001);
    assert!(read(chain(70_000)).err().unwrap().to_string().contains("--max-depth"));
    let limits = Limits { max_reader_memory: 100_000, ..Limits::default() };
    assert!(read_within(limits, chain(60_000)).err().unwrap().to_string().contains("--max-reader-memory"));
}

#[test]
fn a_cut_keeps_the_sizes_before_it() {
    let first = node("first", 4, &[]);
    let root = r#""callFrame": {"functionName": "main"}, "selfSize": 2"#;
    let loaded = read(format!(r#"{{"head": {{{root}, "children": [{first}, {{"callFr"#)).unwrap();
    assert_eq!(json!(loaded.folded("inuse_space")), json!({"main": 2, "main;first": 4}));
    assert_eq!((loaded.state(), loaded.reported("truncated")), ("partial", 1));
}

#[test]
fn a_size_that_is_no_number_is_a_loss() {
    let mut bad = node("bad", 0, &[]);
    bad["selfSize"] = "many".into();
    let loaded = read(json!({"head": node("main", 2, &[bad])}).to_string()).unwrap();
    assert_eq!((loaded.state(), loaded.reported("bad_value")), ("partial", 1));
}

#[test]
fn heaps_add_up_and_a_later_picture_of_one_replaces_the_earlier() {
    let first = heap(&[(1, 2), (2, 3), (3, 2)]);
    let grown = heap(&[(1, 2), (3, 2), (4, 3), (5, 3)]);
    let threads = ["Heap.20260101.120000.7.0.001.heapprofile", "Heap.20260101.120000.7.1.002.heapprofile"];
    for (names, second, bytes, replaced) in [
        (["a", "b"], &grown, 40, 1),
        (["a", "b"], &first, 30, 1),
        (["a", "b"], &heap(&[(2, 3)]), 10, 1),
        (["a", "b"], &heap(&[(1, 2), (2, 2)]), 50, 0),
        (["one/a", "two/a"], &grown, 70, 0),
        (threads, &first, 60, 0),
    ] {
        let mut files = [(names[0], first.as_bytes()), (names[1], second.as_bytes())];
        for _ in 0..2 {
            let loaded = read_run(&files).unwrap();
            assert_eq!((loaded.folded("inuse_space")["keep"], loaded.reported("later_snapshot")), (bytes, replaced));
            files.reverse();
        }
    }
}

#[test]
fn another_formats_heap_does_not_replace_it() {
    let files = [("a", &fixture("heapprofile/cache.heapprofile")[..]), ("b", &fixture("pprof/go-heap.pb.gz"))];
    let together = read_run(&files).unwrap();
    assert_eq!(together.folded("inuse_space"), read(files[1].1).unwrap().folded("inuse_space"));
    assert_eq!(together.folded("js_inuse_space"), read(files[0].1).unwrap().folded("inuse_space"));
}
