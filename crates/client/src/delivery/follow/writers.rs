//! Whether the program that writes a file is still running, or still has it open.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

/// A process keeps its number until its parent asks how it ended. Only on Linux does such a zombie count as exited.
pub fn has_exited(pid: i32) -> bool {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let is_zombie = status.contains("\nState:\tZ") && status.contains("\nThreads:\t1\n");
    is_zombie || Pid::from_raw(pid).is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

/// Checks every process that Linux's `/proc` shows. There a descriptor is a link, whose mode says how it was opened.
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
