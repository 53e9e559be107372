use super::pyroscope::{self, IngestBody};
use super::*;
use crate::common::protobuf::Encoder;

/// The error of the request, or else that of its first refused part.
fn refusal(read: impl FnOnce(&mut Pushes) -> Result<(), InputError>) -> String {
    let mut pushes = Pushes::new(Limits { max_batch_size: 2 << 20, ..Limits::default() });
    let error = read(&mut pushes).err().or(pushes.refusal).unwrap();
    assert!(matches!(error, InputError::TooLarge(_)) && pushes.read.is_empty(), "{error}");
    error.to_string()
}

/// JSON with this many zeros at the end of a path of lists.
fn zeros(path: &[&str], count: usize) -> Bytes {
    path.iter().rfold(vec!["0"; count].join(","), |inner, key| format!(r#"{{"{key}":[{inner}]}}"#)).into()
}

#[test]
fn parts_that_are_empty_or_bad_count_against_limits() {
    let traces = ["resourceSpans", "scopeSpans", "spans"];
    let profiles = ["resourceProfiles", "scopeProfiles", "profiles", "samples"];
    type Reader = fn(&mut Pushes, &Bytes, bool) -> Result<(), InputError>;
    for (read, path) in [(otlp::read as Reader, &traces[..]), (otlp::read_profiles, &profiles)] {
        let of_json = |depth, count| refusal(|pushes| read(pushes, &zeros(&path[..depth], count), true));
        for depth in 1..path.len() {
            assert!(of_json(depth, 70_000).contains("resources, scopes"));
        }
        assert!(of_json(path.len(), 70_000).contains("bad spans or samples"));
        assert!(of_json(path.len(), 140_000).contains("number of spans or samples"));
        assert!(refusal(|pushes| read(pushes, &b"\n\0".repeat(70_000).into(), false)).contains("resources, scopes"));
    }
}

#[test]
fn a_push_has_limits_on_its_series_profiles_and_labels() {
    let of_push = |body: &[u8]| refusal(|pushes| pyroscope::read_push(pushes, &Bytes::copy_from_slice(body)));
    assert!(of_push(&b"\n\0".repeat(70_000)).contains("series and profiles"));
    assert!(of_push(Encoder::default().bytes(1, b"\x12\0".repeat(70_000)).as_bytes()).contains("series and profiles"));
    let mut long_label = Encoder::default();
    long_label.message(1, |series| series.message(1, |label| label.bytes(2, "x".repeat(200_000))));
    assert!(of_push(long_label.as_bytes()).contains("labels"));
}

fn ingest(pushes: &mut Pushes, format: Option<&str>, profile: Vec<u8>) -> Result<(), InputError> {
    let params = serde_json::from_value(serde_json::json!({"name": "app", "format": format})).unwrap();
    pyroscope::read_ingest(pushes, &params, &IngestBody { profile: profile.into(), ..IngestBody::default() })
}

#[test]
fn lines_that_are_no_stacks_count_against_a_limit() {
    assert!(refusal(|pushes| ingest(pushes, None, b"a\n".repeat(140_000))).contains("number of spans or samples"));
}

#[test]
fn binary_with_a_line_that_ends_in_a_count_is_no_folded_text_but_a_misread_name_is() {
    let mut pushes = Pushes::new(Limits::default());
    let binary: Vec<u8> = (0..=255).chain(*b"\nmain 1\n").collect();
    for format in [None, Some("folded"), Some("lines")] {
        assert!(ingest(&mut pushes, format, binary.clone()).unwrap_err().to_string().contains("binary"));
    }
    ingest(&mut pushes, None, b"main;\x01\0\xff 1\n".to_vec()).unwrap();
    assert_eq!(pushes.read[0].batch.samples.len(), 1);
}
