//! Lists the files that changed during a run, where its processes point and within a fixed effort.
//!
//! It goes by the files' own times, so nothing has to be listed before the program starts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs::{DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use indexmap::IndexSet;

use super::clues::Clues;

/// How many entries are looked at in the folders that the run worked in or named, and in all that is below those.
const MAX_ENTRIES_AT_TOP: usize = 200_000;
const MAX_ENTRIES_BELOW: usize = 20_000;
/// A slow file system ends the search below the top sooner.
const MAX_TIME_BELOW: Duration = Duration::from_secs(2);
const MAX_STEMS_IN_FOLDER: usize = 64;
/// A folder that has one of these is a checkout, a cache or a Python environment.
const MARKERS: [&str; 3] = [".git", "CACHEDIR.TAG", "pyvenv.cfg"];
/// The mode bit of a folder such as `/tmp`.
const STICKY: u32 = 0o1000;

pub struct Entry {
    pub path: PathBuf,
    pub device: u64,
    pub bytes: u64,
    /// Not every file system keeps it.
    pub created: Option<SystemTime>,
    pub modified: SystemTime,
    pub accessed: SystemTime,
}

pub struct Search<'a> {
    /// The likeliest to be a profile come first.
    pub changed: Vec<Entry>,
    pub unchanged: Vec<Entry>,
    pub is_cut_short: bool,
    clues: &'a Clues,
    started_at: SystemTime,
    /// The device and inode of each file and folder that was met, or is to be left alone.
    seen: HashSet<(u64, u64)>,
    entries_left: usize,
    subfolders: VecDeque<PathBuf>,
}

impl<'a> Search<'a> {
    pub fn of(clues: &'a Clues, started_at: SystemTime, spool: &Path) -> Self {
        let mut search = Self {
            changed: Vec::new(),
            unchanged: Vec::new(),
            is_cut_short: false,
            clues,
            started_at,
            seen: spool.metadata().iter().map(identity).collect(),
            entries_left: MAX_ENTRIES_AT_TOP,
            subfolders: VecDeque::new(),
        };
        search.look_at_top();
        // A build writes mostly into other folders, and a profiler usually writes last.
        let here = std::env::current_dir().ok();
        search.changed.sort_by_cached_key(|entry| (entry.path.parent() != here.as_deref(), Reverse(entry.modified)));
        search.entries_left = MAX_ENTRIES_BELOW;
        let began = Instant::now();
        while let Some(folder) = search.subfolders.pop_front() {
            if search.entries_left == 0 || began.elapsed() > MAX_TIME_BELOW {
                search.is_cut_short = true;
                break;
            }
            if !MARKERS.iter().any(|marker| folder.join(marker).exists()) {
                search.list(&folder);
            }
        }
        search
    }

    fn look_at_top(&mut self) {
        let clues = self.clues;
        let mut folders: Vec<_> = std::env::current_dir().into_iter().chain(clues.folders.iter().cloned()).collect();
        if clues.mentioned.iter().any(|path| path.ends_with("pyinstrument")) {
            // With no `-o` it prints its report, and saves the session here.
            folders.extend(dirs::data_dir().map(|folder| folder.join("pyinstrument/reports")));
        }
        let mut stems = BTreeMap::<&Path, Vec<String>>::new();
        for path in clues.outputs.iter().chain(&clues.opened).chain(&clues.mentioned) {
            let metadata = path.metadata().ok();
            if metadata.as_ref().is_some_and(Metadata::is_dir) {
                folders.push(path.clone());
                continue;
            }
            // An output may be a pattern, as in `callgrind.%p`, which names no file.
            if let Some(folder) = path.parent().filter(|_| metadata.is_some() || clues.outputs.contains(path)) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                stems.entry(folder).or_default().extend(name.split(['.', '%']).next().map(str::to_owned));
            }
            if let (Some(metadata), Some(path)) = (metadata, resolve(path)) {
                self.add_file(path, &metadata);
            }
        }
        let folders: IndexSet<_> = folders.iter().filter_map(|folder| resolve(folder)).collect();
        self.seen.extend(folders.iter().filter_map(|folder| Some(identity(&folder.metadata().ok()?))));
        folders.iter().for_each(|folder| self.list(folder));
        for (folder, stems) in stems {
            if let Some(folder) = resolve(folder).filter(|folder| !folders.contains(folder)) {
                self.look_beside(&folder, &stems[..stems.len().min(MAX_STEMS_IN_FOLDER)]);
            }
        }
    }

    /// Profilers name files after their `-o` or their script: `out.1234`, `out.syms.json`, `memray-app.py.1234.bin`.
    fn look_beside(&mut self, folder: &Path, stems: &[String]) {
        for entry in self.entries(folder) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if stems.iter().any(|stem| name.contains(stem))
                && let Ok(metadata) = entry.metadata()
            {
                self.add_file(entry.path(), &metadata);
            }
        }
    }

    fn list(&mut self, folder: &Path) {
        let Ok(parent) = folder.metadata() else { return };
        for entry in self.entries(folder) {
            let name = entry.file_name();
            let Ok(metadata) = entry.metadata() else { continue };
            if name.as_encoded_bytes().starts_with(b".") || name == "node_modules" {
                continue;
            }
            // What is below `/tmp` belongs to other programs, and another device may be `/proc` or a slow network.
            let is_within = parent.mode() & STICKY == 0 && metadata.dev() == parent.dev();
            if metadata.is_dir() && is_within && self.seen.insert(identity(&metadata)) {
                self.subfolders.push_back(entry.path());
            }
            self.add_file(entry.path(), &metadata);
        }
    }

    /// A folder that cannot be listed, or is gone, has no entries.
    fn entries(&mut self, folder: &Path) -> Vec<DirEntry> {
        let mut listed = folder.read_dir().into_iter().flatten().flatten();
        let entries: Vec<_> = listed.by_ref().take(self.entries_left).collect();
        self.entries_left -= entries.len();
        self.is_cut_short |= listed.next().is_some();
        entries
    }

    fn add_file(&mut self, path: PathBuf, metadata: &Metadata) {
        if !metadata.is_file() || self.clues.is_download(&path) || !self.seen.insert(identity(metadata)) {
            return;
        }
        let (Ok(modified), Ok(accessed)) = (metadata.modified(), metadata.accessed()) else { return };
        // A time of change can be set, even to the future, but doing so updates the time of the status.
        let status_changed =
            SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        let created = metadata.created().ok();
        let entry = Entry { path, device: metadata.dev(), bytes: metadata.len(), created, modified, accessed };
        let is_changed = (self.started_at..=status_changed).contains(&modified);
        if is_changed { &mut self.changed } else { &mut self.unchanged }.push(entry);
    }
}

fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// The path without links. The kernel's own files are left alone, since they always look new and reading one may block.
fn resolve(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().filter(|path| !path.starts_with("/proc") && !path.starts_with("/sys"))
}
