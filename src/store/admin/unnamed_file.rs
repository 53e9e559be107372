//! A private file that gets its name only when it is whole, so that a process that is killed leaves nothing behind.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

const CHUNK_BYTES: u64 = 4 << 20;

/// Moves the contents of `source`, which has no name, into a new file at `path`. It fails if there is one already.
///
/// A file that has lost its name cannot be linked again, so the bytes have to move.
pub fn move_to(source: &File, path: &Path) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    if !move_through_unnamed_file(source, folder, path)? {
        let target = tempfile::Builder::new().prefix(".tracedock-backup-").tempfile_in(folder)?;
        move_contents(source, target.as_file())?;
        target.persist_noclobber(path)?;
    }
    File::open(folder)?.sync_all()
}

/// Returns false where there is no `/proc`, or the file system lacks `O_TMPFILE`. See open(2).
#[cfg(target_os = "linux")]
fn move_through_unnamed_file(source: &File, folder: &Path, path: &Path) -> io::Result<bool> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let Ok(target) = rustix::fs::open(folder, flags, Mode::from(crate::store::db::private_files::FILE_MODE)) else {
        return Ok(false);
    };
    let target = File::from(target);
    let handle = format!("/proc/self/fd/{}", target.as_raw_fd());
    if !Path::new(&handle).exists() {
        return Ok(false);
    }
    move_contents(source, &target)?;
    rustix::fs::linkat(CWD, handle, CWD, path, AtFlags::SYMLINK_FOLLOW)?;
    Ok(true)
}

#[cfg(not(target_os = "linux"))]
fn move_through_unnamed_file(_: &File, _: &Path, _: &Path) -> io::Result<bool> {
    Ok(false)
}

/// Copies from the end and shortens the source at each step, so that the disk needs room for only one copy.
fn move_contents(source: &File, target: &File) -> io::Result<()> {
    let mut end = source.metadata()?.len();
    let mut chunk = Vec::new();
    while end > 0 {
        let start = (end - 1) / CHUNK_BYTES * CHUNK_BYTES;
        chunk.resize((end - start) as usize, 0);
        source.read_exact_at(&mut chunk, start)?;
        source.set_len(start)?;
        target.write_all_at(&chunk, start)?;
        end = start;
    }
    target.sync_all()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn every_byte_moves_and_no_file_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("whole");
        let bytes: Vec<u8> = (0..2 * CHUNK_BYTES + 5).map(|index| (index % 251) as u8).collect();
        let mut source = tempfile::tempfile().unwrap();
        source.write_all(&bytes).unwrap();
        move_to(&source, &path).unwrap();
        assert_eq!(move_to(&source, &path).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert!(std::fs::read(&path).unwrap() == bytes);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
