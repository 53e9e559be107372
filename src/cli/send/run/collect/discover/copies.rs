//! Tells a profile that a run recorded from one that it copied or checked out.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::search::Entry;
use super::{MAX_OPENED_FILES, shown};

/// Asking git means hashing the file. Hardly a larger one is ever committed.
const MAX_COMMITTED_BYTES: u64 = 100 << 20;

/// Gzip files, each with its CRC-32, by the size that it unpacks to.
type Packed<'a> = HashMap<u32, Vec<(&'a Path, u32)>>;

pub struct Copies<'a> {
    unchanged: &'a [Entry],
    /// The files from before the run by their size, and likewise the run's own that are no copies.
    earlier: HashMap<u64, Vec<&'a Path>>,
    kept: HashMap<u64, Vec<&'a Path>>,
    /// Those from before the run. Each must be opened, which a run with no file to compare is spared.
    packed: OnceCell<Packed<'a>>,
}

impl<'a> Copies<'a> {
    pub fn among(unchanged: &'a [Entry]) -> Self {
        let mut earlier = HashMap::<_, Vec<_>>::new();
        unchanged.iter().for_each(|entry| earlier.entry(entry.bytes).or_default().push(entry.path.as_path()));
        Self { unchanged, earlier, kept: HashMap::new(), packed: OnceCell::new() }
    }

    /// Names what the file is a copy of. One that `may_repeat`, as a profiler's named output may, is never a copy.
    pub fn source_of(&mut self, entry: &'a Entry, may_repeat: bool) -> Option<String> {
        if !may_repeat {
            let mut others =
                [&self.earlier, &self.kept].into_iter().filter_map(|files| files.get(&entry.bytes)).flatten();
            // A file that cannot be read is not known to be the same.
            if let Some(source) = others.find(|other| are_equal(other, &entry.path).unwrap_or(false)) {
                return Some(shown(source));
            }
            if let Some(packed) = self.packed.get_or_init(|| packed_among(self.unchanged)).get(&(entry.bytes as u32))
                && let Ok(own) = crc32(&entry.path)
                && let Some((source, _)) = packed.iter().find(|(_, checksum)| *checksum == own)
            {
                return Some(format!("what is in {}", shown(source)));
            }
            if entry.bytes <= MAX_COMMITTED_BYTES && is_in_git(&entry.path) {
                return Some("a file in the git repository".to_owned());
            }
        }
        self.kept.entry(entry.bytes).or_default().push(&entry.path);
        None
    }
}

fn are_equal(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::new(File::open(one)?);
    let mut other = BufReader::new(File::open(other)?);
    loop {
        let [left, right] = [one.fill_buf()?, other.fill_buf()?];
        let count = left.len().min(right.len());
        if count == 0 || left[..count] != right[..count] {
            return Ok(left == right);
        }
        one.consume(count);
        other.consume(count);
    }
}

fn packed_among(entries: &[Entry]) -> Packed<'_> {
    let mut packed = Packed::new();
    let gzipped = entries.iter().filter(|entry| entry.path.extension().is_some_and(|ending| ending == "gz"));
    for entry in gzipped.take(MAX_OPENED_FILES) {
        if let Some([checksum, bytes]) = gzip_trailer(entry) {
            packed.entry(bytes).or_default().push((entry.path.as_path(), checksum));
        }
    }
    packed
}

/// A gzip file ends in the CRC-32 of its content, and the lowest 32 bits of that content's size.
fn gzip_trailer(entry: &Entry) -> Option<[u32; 2]> {
    let mut trailer = [0; 8];
    File::open(&entry.path).ok()?.read_exact_at(&mut trailer, entry.bytes.checked_sub(8)?).ok()?;
    let trailer = u64::from_le_bytes(trailer);
    Some([trailer as u32, (trailer >> 32) as u32])
}

fn crc32(path: &Path) -> io::Result<u32> {
    let mut file = BufReader::new(File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        let count = bytes.len();
        hasher.update(bytes);
        file.consume(count);
    }
    Ok(hasher.finalize())
}

/// Whether the repository that the file is in holds its content, under any name and in any commit.
fn is_in_git(path: &Path) -> bool {
    let Some(repository) = path.ancestors().find(|folder| folder.join(".git").exists()) else { return false };
    let git = || {
        let mut git = Command::new("git");
        // A partial clone would fetch an object that it lacks. No protocol is in this list.
        git.current_dir(repository).env("GIT_ALLOW_PROTOCOL", "none").stdin(Stdio::null());
        git
    };
    let Ok(hashed) = git().args(["hash-object", "--no-filters", "--"]).arg(path).output() else { return false };
    let hash = String::from_utf8_lossy(&hashed.stdout);
    git().args(["cat-file", "-e", hash.trim()]).output().is_ok_and(|found| found.status.success())
}
