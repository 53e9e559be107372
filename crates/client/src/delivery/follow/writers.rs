//! Whether the program that writes a file is still at it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// A process keeps its number until its parent asks how it ended. Only Linux tells such a zombie from the living.
pub fn has_exited(pid: Pid) -> bool {
    let status = fs::read_to_string(format!("/proc/{}/status", pid.as_raw_nonzero())).unwrap_or_default();
    test_kill_process(pid) == Err(Errno::SRCH) || (status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n"))
}

/// By any process that Linux's `/proc` lets us see. There a descriptor is a link, whose mode says how it was opened.
pub fn is_open_for_writing(path: &Path) -> bool {
    const WRITABLE: u32 = 0o200;
    let Ok(path) = path.canonicalize() else { return false };
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut descriptors = entries(Path::new("/proc")).flat_map(|process| entries(&process.join("fd")));
    descriptors.any(|link| {
        link.read_link().is_ok_and(|target| target == path)
            && link.symlink_metadata().is_ok_and(|link| link.mode() & WRITABLE != 0)
    })
}
