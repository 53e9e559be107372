//! Requests that wait on disk.
//!
//! Each command has a folder of its own, which it keeps locked while it lives. There a file `NAME.request` holds a line
//! of JSON and then the body, and the requests are sent in the order of their names.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use tracedock_model::Project;

use super::destination::Destination;
use super::files::{LocalFile, Upload};
use super::request::Request;

/// It also holds the URL of the server that the requests were meant for, and then lines of JSON, of which the last
/// whole one is the [`Destination`]. The first release wrote only the URL.
const LOCK_FILE: &str = "server";
const REQUEST_SUFFIX: &str = ".request";

pub struct Spool {
    folder: PathBuf,
    pub url: String,
    pub destination: Option<Destination>,
    lock: File,
}

impl Spool {
    pub fn create(root: &Path, url: &str, destination: Destination) -> io::Result<Self> {
        let name = format!("{}-{}", jiff::Timestamp::now().as_millisecond(), uuid::Uuid::new_v4().simple());
        let folder = std::path::absolute(root)?.join(name);
        // Only the owner may read the folder, since captures can hold secrets.
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        // The file gets its name after it is locked, so that a flush never takes a running command's folder.
        let mut lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        write!(lock, "{url}\n{}", serde_json::to_string(&destination)?)?;
        let lock = lock.persist(folder.join(LOCK_FILE))?;
        Ok(Self { folder, url: url.to_owned(), destination: Some(destination), lock })
    }

    /// Records that the server has put a session of this folder into `project`, where the rest must follow it.
    pub fn settle_in(&self, project: &Project) -> io::Result<()> {
        let destination = Destination { project: Some(project.clone()), token_id: None, has_taken: true };
        (&self.lock).write_all(format!("\n{}", serde_json::to_string(&destination)?).as_bytes())
    }

    /// Every command's folder, oldest first.
    pub fn folders(root: &Path) -> io::Result<Vec<PathBuf>> {
        // The root may be a folder that is used for other things too, and those must never be removed.
        let is_ours = |name: &str| {
            name.split_once('-')
                .is_some_and(|(time, id)| time.parse::<i64>().is_ok() && id.parse::<uuid::Uuid>().is_ok())
        };
        match names_in(root) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => Ok(names?.iter().filter(|name| is_ours(name)).map(|name| root.join(name)).collect()),
        }
    }

    /// Takes over one of [`Self::folders`], unless a command that still runs has it.
    pub fn claim(folder: PathBuf) -> io::Result<Option<Self>> {
        let lock = match File::options().read(true).write(true).open(folder.join(LOCK_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match lock.try_lock() {
            Ok(()) if folder.exists() => {
                let text = io::read_to_string(&lock)?;
                let mut lines = text.lines();
                let url = lines.next().unwrap_or_default().to_owned();
                let destination = lines.rev().find_map(|line| serde_json::from_str(line).ok());
                Ok(Some(Self { folder, url, destination, lock }))
            }
            Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// The size of all commands' folders. A file that vanishes meanwhile is not counted.
    pub fn bytes_in(root: &Path) -> u64 {
        let folders = Self::folders(root).unwrap_or_default();
        let files = folders.iter().filter_map(|folder| folder.read_dir().ok()).flatten();
        files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
    }

    /// The names of the requests, in the order in which they are to be sent.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let files = names_in(&self.folder)?;
        Ok(files.iter().filter_map(|name| name.strip_suffix(REQUEST_SUFFIX)).map(str::to_owned).collect())
    }

    /// The request appears whole or not at all, whenever the process is killed.
    pub fn write(&self, name: &str, request: &Request, body: &[u8]) -> io::Result<()> {
        let mut head = serde_json::to_vec(request)?;
        head.push(b'\n');
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&head)?;
        file.write_all(body)?;
        file.persist(self.path(name))?;
        Ok(())
    }

    pub fn read(&self, name: &str) -> io::Result<(Request, Vec<u8>)> {
        let mut head = fs::read(self.path(name))?;
        let body = head.split_off(memchr::memchr(b'\n', &head).map_or(0, |end| end + 1));
        Ok((serde_json::from_slice(&head)?, body))
    }

    pub fn remove(&self, name: &str) {
        // A request that cannot be removed is sent again, which is harmless.
        fs::remove_file(self.path(name)).ok();
    }

    /// Copies the files here while `free_bytes` last, so that the next run may overwrite the originals. The others are
    /// sent from where they are, if they have not changed by then. Says whether all were copied.
    pub fn copy_files(&self, upload: &mut Upload, free_bytes: &mut u64) -> bool {
        let mut has_copied_all = true;
        for file in &mut upload.files {
            let copy = self.folder.join(format!("{}.file", uuid::Uuid::new_v4().simple()));
            if file.bytes <= *free_bytes && copy_contents(file, &copy).is_ok() {
                *free_bytes -= file.bytes;
                *file = LocalFile::whole(file.name.take(), copy, file.bytes);
            } else {
                // A copy that failed may have left a part, or nothing.
                fs::remove_file(copy).ok();
                file.modified = file.path.metadata().and_then(|metadata| metadata.modified()).ok();
                has_copied_all = false;
            }
        }
        has_copied_all
    }

    /// Writes the folder through to the disk, so that it outlasts a power cut.
    pub fn sync(&self) -> io::Result<()> {
        for name in names_in(&self.folder)? {
            File::open(self.folder.join(name))?.sync_all()?;
        }
        File::open(&self.folder)?.sync_all()
    }

    pub fn discard(&self) {
        // If this fails, the next flush removes the folder.
        fs::remove_dir_all(&self.folder).ok();
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}{REQUEST_SUFFIX}"))
    }
}

fn copy_contents(file: &LocalFile, target: &Path) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(1 << 20, file.contents()), &mut File::create(target)?)
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let names = folder.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
    names.process_results(|names| names.sorted().collect())
}
