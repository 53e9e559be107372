//! Every fixture, cut and corrupted. A fixture is covered as soon as it is in the folder.

use std::io::Read;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;
use tracedock_model::limits::Limits;

use crate::testing::read_within;

/// Each file is damaged until about this many bytes have been read, which keeps a large one from slowing the test.
const BYTES_PER_FILE: usize = 200 << 10;

/// Bytes that mean something to one parser or another.
const TROUBLE: [&[u8]; 10] =
    [b"\0", b"\n", b"\"", b"{", b"[", b"-", b"\\", b"99999999999999999999", b"9223372036854775807", &[0xff; 9]];

#[derive(Clone, Debug)]
enum Damage {
    Overwrite(Index, Vec<u8>),
    Insert(Index, Vec<u8>),
    Remove(Index, usize),
    Repeat(Index, usize),
}

impl Damage {
    fn any() -> impl Strategy<Value = Self> {
        let trouble = || prop::sample::select(&TROUBLE[..]).prop_map(Vec::from);
        let bytes = || prop_oneof![prop::collection::vec(any::<u8>(), 1..4), trouble()];
        prop_oneof![
            (any::<Index>(), bytes()).prop_map(|(place, bytes)| Self::Overwrite(place, bytes)),
            (any::<Index>(), bytes()).prop_map(|(place, bytes)| Self::Insert(place, bytes)),
            (any::<Index>(), 1..200usize).prop_map(|(place, length)| Self::Remove(place, length)),
            (any::<Index>(), 1..200usize).prop_map(|(place, length)| Self::Repeat(place, length)),
        ]
    }

    fn apply(&self, file: &mut Vec<u8>) {
        let range = |place: &Index, length: usize| {
            let start = place.index(file.len() + 1);
            start..file.len().min(start + length)
        };
        let (range, replacement) = match self {
            Self::Overwrite(place, bytes) => (range(place, bytes.len()), bytes.clone()),
            Self::Insert(place, bytes) => (range(place, 0), bytes.clone()),
            Self::Remove(place, length) => (range(place, *length), Vec::new()),
            Self::Repeat(place, length) => (range(place, *length), file[range(place, *length)].repeat(2)),
        };
        file.splice(range, replacement);
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// The file, and what it inflates to: damage to compressed bytes seldom gets past the decompressor.
fn forms(path: &Path) -> Vec<Vec<u8>> {
    let bytes = std::fs::read(path).unwrap();
    let mut inflated = Vec::new();
    let is_gzip = flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut inflated).is_ok() && !bytes.is_empty();
    if is_gzip { vec![bytes, inflated] } else { vec![bytes] }
}

#[test]
fn damage_never_panics_and_a_cut_never_adds_spans() {
    let limits = Limits { max_reader_memory: 64 << 20, max_inflated_size: 64 << 20, ..Limits::default() };
    let spans = |bytes: &[u8]| read_within(limits.clone(), bytes).map_or(0, |loaded| loaded.counts().spans);
    let paths = files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures"));
    assert!(!paths.is_empty());
    for path in paths {
        for whole in forms(&path) {
            let all_spans = spans(&whole);
            let cases = (BYTES_PER_FILE / (whole.len() + 1)).clamp(2, 12) as u32;
            let damage = (any::<Index>(), prop::collection::vec(Damage::any(), 1..6));
            let result = TestRunner::new(tracedock_model::testing::seeded(cases)).run(&damage, |(cut, damages)| {
                prop_assert!(spans(&whole[..cut.index(whole.len() + 1)]) <= all_spans);
                let mut damaged = whole.clone();
                damages.iter().for_each(|damage| damage.apply(&mut damaged));
                spans(&damaged);
                Ok(())
            });
            assert!(result.is_ok(), "{} as {} bytes: {result:?}", path.display(), whole.len());
        }
    }
}
