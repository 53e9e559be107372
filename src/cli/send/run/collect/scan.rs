//! Lists the files that match some patterns, with enough about each to tell later whether it was written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use tracedock_client::delivery::LocalFile;

#[derive(Default)]
pub struct Scan {
    pub files: BTreeMap<PathBuf, (Fingerprint, LocalFile)>,
    /// Why some paths could not be read.
    pub errors: BTreeSet<String>,
}

impl Scan {
    pub fn of(patterns: &[String]) -> Self {
        let mut scan = Self::default();
        for pattern in patterns {
            // Alone, `**` matches only folders.
            let ending = if pattern.ends_with("**") { "/*" } else { "" };
            for matched in glob::glob(&format!("{pattern}{ending}")).into_iter().flatten() {
                match matched {
                    Ok(path) => scan.add(&path),
                    Err(error) => {
                        scan.errors.insert(format!("cannot read {}: {}", error.path().display(), error.error()));
                    }
                }
            }
            // As in a shell, a name such as `run[1].json` stands for itself too.
            if Path::new(pattern).exists() {
                scan.add(Path::new(pattern));
            }
        }
        scan
    }

    fn add(&mut self, path: &Path) {
        for found in LocalFile::walk(path) {
            match found {
                Ok(file) => {
                    let Ok(fingerprint) = Fingerprint::of(&file.path) else { continue };
                    // The name keeps its folders, which tell rocprof's passes and pycrunch-trace's recordings apart.
                    let name = file.name.map(|name| path.with_file_name(name).to_string_lossy().into_owned());
                    self.files.insert(file.path.clone(), (fingerprint, LocalFile { name, ..file }));
                }
                // A file that is gone by now, or a link to one, simply does not match.
                Err(error) => self.errors.extend((error.kind() != ErrorKind::NotFound).then(|| error.to_string())),
            }
        }
    }
}

/// It changes with any write, and not with `chmod`. Comparing two works even if the file system's clock is not ours.
#[derive(PartialEq)]
pub struct Fingerprint {
    pub inode: u64,
    pub bytes: u64,
    modified: [i64; 2],
    checksum: Option<u32>,
}

impl Fingerprint {
    fn of(path: &Path) -> io::Result<Self> {
        let meta = path.metadata()?;
        let modified = [meta.mtime(), meta.mtime_nsec()];
        Ok(Self { inode: meta.ino(), bytes: meta.len(), modified, checksum: checksum_of_ends(path, meta.len()) })
    }

    /// Whether the file has grown since this fingerprint was taken, and still begins with what it held then.
    pub fn is_prefix_of(&self, path: &Path, now: &Self) -> bool {
        let has_grown = self.inode == now.inode && (1..now.bytes).contains(&self.bytes);
        has_grown && self.checksum.is_some() && self.checksum == checksum_of_ends(path, self.bytes)
    }
}

/// A checksum of both ends of a file's first `bytes`. Reading a large file whole would delay the program.
fn checksum_of_ends(path: &Path, bytes: u64) -> Option<u32> {
    const END_BYTES: u64 = 4096;
    let file = File::open(path).ok()?;
    let mut hasher = crc32fast::Hasher::new();
    let mut end = vec![0; bytes.min(END_BYTES) as usize];
    for offset in [0, bytes.saturating_sub(END_BYTES)] {
        file.read_exact_at(&mut end, offset).ok()?;
        hasher.update(&end);
    }
    Some(hasher.finalize())
}
