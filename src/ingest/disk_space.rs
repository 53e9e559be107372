//! Refusing new data before a disk is full, so that reading, deleting and finishing still have room.
//!
//! Every check asks the file system, so there is no state to recover from.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::error::{Code, Result};
use crate::store::{Database, create_private};

const DEFAULT_FLOOR_BYTES: u64 = 256 << 20;
const LOW_MARGIN_BYTES: u64 = 1 << 30;
const MAX_RESERVE_BYTES: u64 = 32 << 20;
/// The reserve file is made once free space is down to this many times the floor (`--min-free-space`).
const RESERVE_WITHIN_FLOORS: u64 = 16;

#[derive(Clone)]
pub struct DiskSpace {
    /// `None` for Postgres, whose disk cannot be seen from here and which reports a full disk itself.
    sqlite_file: Option<PathBuf>,
    temporary_folder: PathBuf,
    floor_bytes: Option<u64>,
}

pub(super) struct Disk {
    pub free_bytes: u64,
    pub total_bytes: u64,
    pub floor_bytes: u64,
}

impl Disk {
    /// How far the free space is below the mark at which the disk runs low. The mark is well above the floor, so that
    /// recordings give up their old parts before any data is refused.
    pub fn shortfall_bytes(&self) -> u64 {
        let margin_bytes = LOW_MARGIN_BYTES.min(self.total_bytes / 8);
        self.floor_bytes.saturating_add(margin_bytes).saturating_sub(self.free_bytes)
    }
}

impl DiskSpace {
    pub fn new(database: &Database, floor_bytes: Option<u64>) -> Self {
        let sqlite_file = match database {
            Database::Sqlite(path) => Some(path.canonicalize().unwrap_or_else(|_| path.clone())),
            Database::Postgres(_) => None,
        };
        Self { sqlite_file, temporary_folder: std::env::temp_dir(), floor_bytes }
    }

    pub fn check_database(&self) -> Result<()> {
        self.sqlite_file.as_ref().map_or(Ok(()), |file| self.check(file, "the database's disk"))
    }

    /// `None` for Postgres.
    pub(super) fn database_disk(&self) -> Option<Disk> {
        self.measure(self.sqlite_file.as_ref()?)
    }

    /// Files pass through the temporary folder on their way to the database.
    pub fn check_for_files(&self) -> Result<()> {
        self.check_database()?;
        self.check_temporary_folder()
    }

    pub fn check_temporary_folder(&self) -> Result<()> {
        self.check(&self.temporary_folder, "the disk of the server's temporary folder")
    }

    fn check(&self, path: &Path, what: &str) -> Result<()> {
        let Some(disk) = self.measure(path).filter(|disk| disk.free_bytes < disk.floor_bytes) else { return Ok(()) };
        Err(Code::StorageFull.with(format!(
            "{what} is nearly full: {} is free, and new data needs {} (--min-free-space); delete sessions or add space",
            ByteSize(disk.free_bytes),
            ByteSize(disk.floor_bytes),
        )))
    }

    /// `None` if the file system gives no figures. A full disk then shows only when a write fails.
    fn measure(&self, path: &Path) -> Option<Disk> {
        let disk = statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
        let [free_bytes, total_bytes] = [disk.f_bavail, disk.f_blocks].map(|count| count.saturating_mul(disk.f_frsize));
        let floor_bytes = self.floor_bytes.unwrap_or(DEFAULT_FLOOR_BYTES.min(total_bytes / 10));
        Some(Disk { free_bytes, total_bytes, floor_bytes })
    }

    /// Keeps a reserve file while the disk is nearly full, and removes it when the disk is full. Other programs do not
    /// stop at the floor, and SQLite needs room even to delete.
    pub(super) fn adjust_reserve(&self) {
        let Some((file, disk)) = self.sqlite_file.as_ref().and_then(|file| Some((file, self.measure(file)?))) else {
            return;
        };
        let path = file.with_added_extension("reserve");
        let bytes = MAX_RESERVE_BYTES.min(disk.total_bytes / 16);
        let is_tight = |more_bytes: u64| {
            disk.free_bytes.saturating_add(more_bytes) < disk.floor_bytes.saturating_mul(RESERVE_WITHIN_FLOORS)
        };
        let adjusted = match path.exists() {
            true if disk.free_bytes < bytes / 2 || !is_tight(0) => std::fs::remove_file(&path),
            false if is_tight(bytes) && disk.free_bytes > disk.floor_bytes.saturating_add(2 * bytes) => {
                create_private(&path).and_then(|file| Ok(fallocate(file, FallocateFlags::empty(), 0, bytes)?))
            }
            _ => Ok(()),
        };
        if let Err(error) = adjusted {
            tracing::debug!(%error, "cannot keep space in reserve");
        }
    }
}
