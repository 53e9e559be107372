//! What Linux's `/proc` shows of the files that a process uses. Elsewhere nothing is known.

use std::fs;
use std::iter::Sum;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a process has written, together with the children that it has reaped.
#[derive(Clone, Copy, Default)]
pub struct Written {
    /// To files, pipes and terminals alike.
    bytes: u64,
    /// To files only, in whole pages.
    stored_bytes: u64,
}

impl Written {
    /// The least that it takes to write a file of this size.
    pub fn of_file(bytes: u64) -> Self {
        const MIN_PAGE_BYTES: u64 = 4096;
        Self { bytes, stored_bytes: bytes.next_multiple_of(MIN_PAGE_BYTES) }
    }

    /// Whether this is enough to have written `needed` to the file system of `path`.
    pub fn covers(self, needed: Self, path: &Path) -> bool {
        self.bytes >= needed.bytes && (self.stored_bytes >= needed.stored_bytes || !counts_stored_bytes(path))
    }

    pub fn since(self, earlier: Self) -> Self {
        let stored_bytes = self.stored_bytes.saturating_sub(earlier.stored_bytes);
        Self { bytes: self.bytes.saturating_sub(earlier.bytes), stored_bytes }
    }
}

impl Sum for Written {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let add = |a: Self, b: Self| Self { bytes: a.bytes + b.bytes, stored_bytes: a.stored_bytes + b.stored_bytes };
        parts.fold(Self::default(), add)
    }
}

/// A process with more privileges than ours does not show it.
pub fn written(pid: u32) -> Option<Written> {
    let counts = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    let count = |name: &str| counts.lines().find_map(|line| line.strip_prefix(name)?.parse().ok());
    Some(Written { bytes: count("wchar: ")?, stored_bytes: count("write_bytes: ")? })
}

/// Whether what is written to this file is known to count in [`Written::stored_bytes`]. On tmpfs it does not.
fn counts_stored_bytes(path: &Path) -> bool {
    // These are ext4, XFS and overlayfs, from statfs(2).
    cfg!(target_os = "linux")
        && rustix::fs::statfs(path).is_ok_and(|system| matches!(system.f_type, 0xef53 | 0x5846_5342 | 0x794c_7630))
}

pub fn command(pid: u32) -> Vec<String> {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).split_terminator('\0').map(str::to_owned).collect()
}

pub fn working_folder(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/cwd")).ok()
}

/// A descriptor is a link, whose mode says how it was opened. A server may have very many, so only the first are read.
pub fn open_for_writing(pid: u32) -> impl Iterator<Item = PathBuf> {
    const MAX_DESCRIPTORS: usize = 1024;
    const WRITABLE: u32 = 0o200;
    let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().take(MAX_DESCRIPTORS);
    links.filter_map(|link| {
        let target = link.path().read_link().ok().filter(|target| target.is_absolute())?;
        (link.metadata().ok()?.mode() & WRITABLE != 0).then_some(target)
    })
}
