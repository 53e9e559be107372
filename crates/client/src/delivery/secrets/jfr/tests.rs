use super::*;
use crate::delivery::KnownSecrets;

/// Every number here is below 128, and so takes one byte. The size takes two.
fn event(type_id: u8, body: &[u8]) -> Vec<u8> {
    let size = body.len() + 3;
    [&[size as u8 | 0x80, (size >> 7) as u8, type_id], body].concat()
}

fn text(encoding: u8, text: &str) -> Vec<u8> {
    [&[encoding, text.len() as u8], text.as_bytes()].concat()
}

/// A chunk with a variable `NAME` for each value, and two pooled strings.
fn recording(values: &[Vec<u8>], pooled: &str) -> Vec<u8> {
    let strings = "root metadata class field name id java.lang.String 20 jdk.InitialEnvironmentVariable 30 key value";
    let mut metadata = vec![0, 0, 0, 12];
    metadata.extend(strings.split(' ').flat_map(|string| text(3, string)));
    metadata.extend([0, 0, 1, 1, 0, 2]);
    metadata.extend([2, 2, 4, 6, 5, 7, 0]);
    metadata.extend([2, 2, 4, 8, 5, 9, 3, 3, 0, 0, 3, 2, 4, 10, 2, 7, 0, 3, 2, 4, 11, 2, 7, 0]);
    let mut chunk = b"FLR\0\0\x02\0\x01".to_vec();
    chunk.resize(68, 0);
    chunk.extend(values.iter().flat_map(|value| event(30, &[&[9], &*text(3, "NAME"), value].concat())));
    chunk.extend(event(1, &[&[0, 0, 0, 0, 1, 20, 2, 6], &*text(4, "public"), &[7], &text(4, pooled)].concat()));
    chunk.extend(event(0, &metadata));
    chunk
}

fn mask(bytes: &[u8]) -> (Vec<u8>, Option<String>) {
    let source = NamedTempFile::new().unwrap();
    std::fs::write(&source, bytes).unwrap();
    let file = LocalFile::whole(None, source.path().to_owned(), bytes.len() as u64);
    let Some(masked) = KnownSecrets::default().build().mask_recording(&file).unwrap() else {
        return (bytes.to_vec(), None);
    };
    let mut sent = Vec::new();
    masked.file.contents().read_to_end(&mut sent).unwrap();
    (sent, masked.damage)
}

fn with_values(value: &str) -> Vec<u8> {
    recording(&[text(3, value), text(4, value), text(5, value), vec![0], vec![1], vec![2, 7]], value)
}

#[test]
fn values_are_masked_in_every_encoding_and_every_chunk() {
    let file = |value| [with_values(value), b"\0damage".to_vec(), with_values(value)].concat();
    assert_eq!(mask(&file("hunter2")).0, file("*******"));
    // A unit of two bytes stays one of two bytes.
    assert_eq!(mask(&recording(&[vec![4, 2, 0xe4, 1, b'a']], "")).0, recording(&[vec![4, 2, 0xe4, b'*', b'*']], ""));
}

#[test]
fn a_compressed_recording_is_masked_and_its_damage_is_told() {
    let packed = zstd::encode_all(&*with_values("hunter2"), 0).unwrap();
    let (sent, damage) = mask(&packed);
    assert_eq!((zstd::decode_all(&*sent).unwrap(), damage), (with_values("*******"), None));
    assert!(mask(&[&packed[..], &packed[..20]].concat()).1.is_some());
}

#[test]
fn a_cut_or_changed_recording_keeps_its_length() {
    let whole = with_values("hunter2");
    for at in 0..whole.len() {
        assert_eq!(mask(&whole[..at]).0.len(), at);
        let mut changed = whole.clone();
        changed[at] = 0xff;
        assert_eq!(mask(&changed).0.len(), whole.len());
    }
}
