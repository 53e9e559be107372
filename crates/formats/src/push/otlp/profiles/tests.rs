use proptest::prelude::*;
use serde_json::{Value, json};
use tracedock_model::limits::Limits;

use super::*;
use crate::common::protobuf::Encoder;
use crate::push::Push;

const NOON_NS: u64 = 1_769_860_800_000_000_000;
const STRINGS: [&str; 11] = [
    "",
    "samples",
    "count",
    "cpu",
    "nanoseconds",
    "main",
    "thread.id",
    "profile.frame.type",
    "wall",
    "inuse_space",
    "bytes",
];

type Fill = fn(&mut Encoder) -> &mut Encoder;

/// Its stack 1 is `main`, its attributes are a frame's (1) and a thread's (2), and it has a link 1.
fn request(profile: impl FnOnce(&mut Encoder) -> &mut Encoder) -> Vec<u8> {
    let mut request = Encoder::default();
    request.message(1, |resource| resource.message(2, |scope| scope.message(2, profile)));
    request.message(2, |dictionary| {
        for table in [2, 3, 4, 6, 7] {
            dictionary.bytes(table, []);
        }
        dictionary.message(2, |location| location.message(3, |line| line.uint(1, 1)));
        dictionary.message(3, |function| function.uint(1, 5));
        dictionary.message(4, |link| link.bytes(1, [0xcd; 16]).bytes(2, [0xab; 8]));
        for key in [7, 6] {
            dictionary.message(6, |attribute| attribute.uint(1, key).message(2, |value| value.uint(3, 42)));
        }
        dictionary.message(7, |stack| stack.packed(1, [1]));
        STRINGS.iter().fold(dictionary, |dictionary, string| dictionary.bytes(5, string))
    });
    request.as_bytes().to_vec()
}

/// A profile of 10 ns, with a period of 10 ns. Its types are indices of [`STRINGS`].
fn typed([name, unit, period]: [u64; 3], samples: &[Fill]) -> Vec<u8> {
    request(|profile| {
        profile.message(1, |it| it.uint(1, name).uint(2, unit)).fixed64(3, NOON_NS).uint(4, 10);
        profile.message(5, |it| it.uint(1, period).uint(2, 4)).uint(6, 10);
        samples.iter().fold(profile, |profile, sample| profile.message(2, sample))
    })
}

fn cpu(samples: &[Fill]) -> Vec<u8> {
    typed([1, 2, 3], samples)
}

fn read(body: impl Into<Bytes>, is_json: bool) -> Result<Pushes, String> {
    let mut pushes = Pushes::new(Limits::default());
    read_profiles(&mut pushes, &body.into(), is_json).map_err(|error| error.to_string())?;
    Ok(pushes)
}

/// Each sample's time after noon, and its first value.
fn points(push: &Push) -> Vec<(i64, i64)> {
    push.batch.samples.iter().map(|sample| (sample.time_ns.unwrap() - NOON_NS as i64, sample.values[0].1)).collect()
}

#[test]
fn samples_of_every_shape_keep_their_times_values_and_labels() {
    let body = cpu(&[
        |sample| sample.uint(1, 1).packed(2, [2]).uint(3, 1).fixed64(5, NOON_NS + 1).fixed64(5, NOON_NS + 2),
        |sample| sample.uint(1, 1).uint(4, 7),
        |sample| sample.packed(4, [3, 4]).fixed64(5, NOON_NS + 3).fixed64(5, NOON_NS + 4),
    ]);
    let push = &read(body, false).unwrap().read[0];
    assert_eq!(points(push), [(1, 10), (2, 10), (0, 70), (3, 30), (4, 40)]);
    let labels = json!({"span_id": "ab".repeat(8), "thread.id": 42, "trace_id": "cd".repeat(16)});
    assert_eq!(push.batch.samples[0].labels.as_json().parse::<Value>().unwrap(), labels);
    assert_eq!((&*push.name, &*push.batch.sites[0].1.name), ("unknown_service", "main"));
}

#[test]
fn a_bad_sample_is_lost_alone() {
    let body = cpu(&[
        |sample| sample.uint(1, 9).packed(4, [1]),
        |sample| sample.packed(2, [9]).packed(4, [1]),
        |sample| sample.packed(4, [1, 2]).fixed64(5, NOON_NS),
        |sample| sample.packed(4, [1 << 62]),
        |sample| sample.uint(1, 1),
        |sample| sample.packed(4, [2]),
    ]);
    let push = &read(body, false).unwrap().read[0];
    assert_eq!(points(push), [(0, 20)]);
    assert_eq!(push.batch.diagnostics.iter().map(|loss| loss.count).sum::<u64>(), 5);
}

#[test]
fn wall_samples_stay_apart_from_cpu_samples_and_a_snapshot_has_one_time() {
    let sample: Fill = |sample| sample.packed(4, [3]).fixed64(5, NOON_NS + 3);
    let wall = read(typed([1, 2, 8], &[sample]), false).unwrap();
    let metrics: Vec<_> = wall.read[0].batch.metrics.iter().map(|(_, it)| (&*it.name, &*it.profile_type)).collect();
    assert_eq!(metrics, [("wall", ""), ("wall_samples", "wall:samples:count:wall:nanoseconds")]);
    assert_eq!(points(&read(typed([9, 10, 0], &[sample]), false).unwrap().read[0]), [(10, 3)]);
    assert_eq!(points(&read(typed([9, 10, 0], &[]), false).unwrap().read[0]), [(10, 0)]);
    assert!(read(cpu(&[]), false).unwrap().read.is_empty());
}

#[test]
fn earlier_releases_are_refused_by_name() {
    // In 1.9 the fields 2, 3 and 4 are values, attributes and a link.
    let old_samples: [Fill; 7] = [
        |sample| sample.uint(1, 1).packed(2, [2]),
        |sample| sample.uint(1, 1).packed(3, [2]).fixed64(5, NOON_NS),
        |sample| sample.uint(1, 1).uint(3, 2).fixed64(5, NOON_NS),
        |sample| sample.uint(1, 1).packed(2, [2]).uint(4, 1),
        |sample| sample.uint(1, 1).packed(2, [500]).fixed64(5, NOON_NS),
        |sample| sample.uint(1, 1).packed(2, [1]).fixed64(5, NOON_NS),
        |sample| sample.uint(1, 1).packed(2, [2, 2]).fixed64(5, NOON_NS).fixed64(5, NOON_NS),
    ];
    for sample in old_samples {
        assert!(read(cpu(&[sample]), false).err().unwrap().contains("1.8 or 1.9"));
    }
    let old = request(|profile| profile.message(2, |sample| sample.uint(2, 1)).packed(3, [1]).uint(4, NOON_NS));
    assert!(read(old, false).err().unwrap().contains("1.7 or earlier"));
    let old = json!({"resourceProfiles": [{"scopeProfiles": [{"profiles": [{"sample": [{}]}]}]}]});
    assert!(read(old.to_string(), true).err().unwrap().contains("1.8 or earlier"));
}

#[test]
fn the_processes_of_a_program_with_no_service_name_share_their_labels() {
    let resource = |id: u32| {
        let attributes = json!([
            {"key": "process.pid", "value": {"intValue": id}},
            {"key": "process.executable.name", "value": {"stringValue": "make"}},
        ]);
        let profile = json!({"sampleType": {"typeStrindex": 1}, "samples": [{"values": [1]}]});
        json!({"resource": {"attributes": attributes}, "scopeProfiles": [{"profiles": [profile]}]})
    };
    let request = json!({"dictionary": {"stringTable": STRINGS}, "resourceProfiles": [resource(1), resource(2)]});
    let [push] = &read(request.to_string(), true).unwrap().read[..] else { panic!("one push") };
    assert_eq!((&*push.name, push.labels.get("process.pid"), push.items), ("unknown_service:make", None, 2));
    assert_eq!(push.batch.samples[1].labels.as_json(), r#"{"process.pid":2}"#);
}

#[test]
fn the_times_of_a_sample_are_added_up_where_their_copies_would_not_fit() {
    let sample = json!({"stackIndex": 1, "timestampsUnixNano": Vec::from_iter(NOON_NS..NOON_NS + 100)});
    let profile = json!({"sampleType": {"typeStrindex": 1}, "samples": [sample]});
    let request = json!({
        "dictionary": {"stringTable": STRINGS, "stackTable": [{}, {"locationIndices": vec![0; 60]}]},
        "resourceProfiles": vec![json!({"scopeProfiles": [{"profiles": [profile]}]}); 100],
    });
    let mut pushes = Pushes::new(Limits { max_batch_size: 100_000, ..Limits::default() });
    read_profiles(&mut pushes, &request.to_string().into(), true).unwrap();
    let points = points(&pushes.read[0]);
    assert_eq!((pushes.refused, points.iter().map(|(_, count)| count).sum::<i64>()), (0, 10_000));
    assert_eq!((points[99], points.last()), ((99, 1), Some(&(0, 100))));
}

#[test]
fn a_request_that_expands_far_beyond_its_size_is_refused() {
    // The attribute is looked up for every sample, and none of them is kept.
    let samples = vec![json!({"attributeIndices": [1], "stackIndex": 9, "values": [1]}); 1000];
    let attribute = json!({"keyStrindex": 1, "value": {"stringValue": "x".repeat(10_000)}});
    let request = json!({
        "dictionary": {"stringTable": STRINGS, "attributeTable": [{}, attribute]},
        "resourceProfiles": [{"scopeProfiles": [{"profiles": [{"sampleType": {"typeStrindex": 1}, "samples": samples}]}]}],
    });
    let mut pushes = Pushes::new(Limits { max_batch_size: 100_000, ..Limits::default() });
    read_profiles(&mut pushes, &request.to_string().into(), true).unwrap();
    assert_eq!((pushes.read.len(), pushes.refused), (0, 1));
    assert!(pushes.refusal.unwrap().to_string().contains("--max-batch-size"));
}

proptest! {
    #![proptest_config(tracedock_model::testing::seeded(2048))]

    #[test]
    fn damage_is_refused_or_gives_batches_that_can_be_stored(place: prop::sample::Index, byte: u8, is_cut: bool) {
        let mut body = cpu(&[|sample| sample.uint(1, 1).packed(2, [2]).uint(3, 1).packed(4, [3]).fixed64(5, NOON_NS)]);
        let place = place.index(body.len());
        if is_cut { body.truncate(place) } else { body[place] = byte }
        for push in read(body, false).into_iter().flat_map(|pushes| pushes.read) {
            let stored = tracedock_model::wire::decode(&tracedock_model::wire::encode(&push.batch)).unwrap();
            prop_assert_eq!(stored.counts(), push.batch.counts());
        }
    }
}
