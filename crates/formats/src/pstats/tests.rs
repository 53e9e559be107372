use crate::testing::{fixture, read};

/// Marshals Python values, with no references.
#[derive(Clone)]
struct Python(Vec<u8>);

fn int(value: i32) -> Python {
    Python([&b"i"[..], &value.to_le_bytes()].concat())
}

fn float(value: f64) -> Python {
    Python([&b"g"[..], &value.to_le_bytes()].concat())
}

fn text(value: &str) -> Python {
    Python([&b"u"[..], &(value.len() as u32).to_le_bytes(), value.as_bytes()].concat())
}

fn tuple(items: &[Python]) -> Python {
    Python([b')', items.len() as u8].into_iter().chain(items.iter().flat_map(|item| item.0.clone())).collect())
}

fn dictionary(entries: &[(Python, Python)]) -> Python {
    let entries = entries.iter().flat_map(|(key, value)| [&key.0[..], &value.0].concat());
    Python([b'{'].into_iter().chain(entries).chain([b'0']).collect())
}

fn key(line: i32, name: &str) -> Python {
    tuple(&[text("a.py"), int(line), text(name)])
}

fn function(counts: [i32; 2], own: f64, total: f64, callers: &[(Python, Python)]) -> Python {
    tuple(&[int(counts[0]), int(counts[1]), float(own), float(total), dictionary(callers)])
}

fn call(total: f64) -> Python {
    tuple(&[int(1), int(1), float(0.0), float(total)])
}

const SECOND: i64 = 1_000_000_000;

#[test]
fn cprofile_has_the_figures_of_pstats() {
    let loaded = read(fixture("pstats/cprofile.prof")).unwrap();
    assert_eq!((loaded.format, loaded.state()), ("pstats", "complete"));
    let of =
        |metric: &str, name: &str| loaded.costs(metric).into_iter().find(|(key, _)| key.starts_with(name)).unwrap().1;
    assert_eq!(of("time", "digest ("), (99_265, 34_510_022));
    assert_eq!(of("time", "retry ("), (316_014, 1_845_928));
    assert_eq!(of("time", "fail ("), (1_529_914, 1_529_914));
    assert_eq!(of("calls", "größe ("), (16_001, 16_001));
    assert_eq!(loaded.costs("calls")["<method 'findall' of 're.Pattern' objects>"], (1, 1));
    assert_eq!(loaded.folded("calls").values().sum::<i64>(), 117_677);
}

#[test]
fn functions_of_one_name_count_once_when_one_calls_the_other() {
    let file = dictionary(&[
        (key(1, "forward"), function([1, 1], 1.0, 7.0, &[])),
        (key(5, "dispatch"), function([1, 1], 0.0, 6.0, &[(key(1, "forward"), call(6.0))])),
        (key(9, "forward"), function([1, 1], 2.0, 6.0, &[(key(5, "dispatch"), call(6.0))])),
        (key(12, "add"), function([1, 1], 4.0, 4.0, &[(key(9, "forward"), call(4.0))])),
        (key(20, "<lambda>"), function([1, 1], 1.0, 1.0, &[])),
        (key(21, "<lambda>"), function([1, 1], 2.0, 2.0, &[])),
    ]);
    let costs = read(file.0).unwrap().costs("time");
    assert_eq!(costs["forward (a.py)"], (3 * SECOND, 7 * SECOND));
    assert_eq!(costs["<lambda> (a.py)"], (3 * SECOND, 3 * SECOND));
}

#[test]
fn counts_are_of_all_calls_in_either_order() {
    for counts in [[1, 177], [177, 1]] {
        let loaded = read(dictionary(&[(key(1, "fib"), function(counts, 1.0, 1.0, &[]))]).0).unwrap();
        assert_eq!(loaded.costs("calls")["fib (a.py)"], (177, 177));
    }
}

#[test]
fn the_sampling_profiler_counts_samples_and_not_calls() {
    let file = dictionary(&[
        (key(2, "main"), function([1, 4], 1.0, 4.0, &[])),
        (key(7, "work"), function([3, 3], 3.0, 3.0, &[(key(2, "main"), int(3))])),
        (tuple(&[text("__sampled__")]), Python(b"T".to_vec())),
    ]);
    let loaded = read(file.0).unwrap();
    assert_eq!((loaded.state(), loaded.costs("samples")["main (a.py)"]), ("complete", (1, 4)));
    assert_eq!(loaded.folded("time_callees")["main;work"], 3 * SECOND);
    assert!(loaded.folded("calls").is_empty());
}

#[test]
fn a_cut_file_keeps_its_whole_functions() {
    let file = fixture("pstats/cprofile.prof");
    let whole = read(&file).unwrap().folded("time");
    for length in [file.len() / 2, file.len() - 1] {
        let cut = read(&file[..length]).unwrap();
        assert_eq!((cut.state(), cut.reported("truncated")), ("partial", 1));
        assert!(cut.folded("time").iter().all(|(name, own)| *own <= whole[name]));
    }
    assert_eq!(read([&file[..], &file].concat()).unwrap().state(), "partial");
    assert_eq!(read(b"\xfb0").unwrap().state(), "empty");
}

#[test]
fn what_no_profile_holds_is_refused_by_name() {
    let nested = (0..10_000).fold(int(0), |inner, _| tuple(&[inner]));
    let causes = [
        (nested, "nested more than"),
        (Python(b"r\x07\0\0\0".to_vec()), "reference 7"),
        (Python(b"c".to_vec()), "use cProfile"),
    ];
    for (value, cause) in causes {
        let error = read(dictionary(&[(key(1, "f"), value)]).0).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
