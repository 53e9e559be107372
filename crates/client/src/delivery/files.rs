//! Local files, and the request body that uploads them.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use reqwest::blocking::multipart::{Form, Part};
use reqwest::blocking::{Body, RequestBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Client, Error};

/// A request's timeout covers its whole body, which for an upload has no bound. TCP keepalive finds a dead peer.
pub(super) const LONG_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Is told how many bytes of an upload have been sent, and how many there are. Each attempt starts with 0.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// The files of one run, which the server stores whole or not at all.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upload {
    pub(super) files: Vec<LocalFile>,
    format: Option<String>,
    /// The idempotency key, by which the server recognises a repeat.
    key: Uuid,
    #[serde(skip)]
    pub(super) progress: Option<Progress>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalFile {
    /// The name that the server is told. The copy of a pipe has none.
    pub name: Option<String>,
    pub path: PathBuf,
    /// Where the `bytes` that are sent begin.
    #[serde(default)]
    pub offset: u64,
    pub bytes: u64,
    /// Set for a file that is sent later from where it is, to notice if another run has overwritten it.
    pub modified: Option<SystemTime>,
    /// The secrets that are sent as stars, in order and counted from `offset`.
    #[serde(default)]
    pub masked: Vec<Range<u64>>,
    /// The file is removed when the command ends, so it cannot be sent later from where it is.
    #[serde(skip)]
    pub is_temporary: bool,
}

impl LocalFile {
    pub fn whole(name: Option<String>, path: PathBuf, bytes: u64) -> Self {
        Self { name, path, offset: 0, bytes, modified: None, masked: Vec::new(), is_temporary: false }
    }

    pub fn temporary(name: Option<String>, path: PathBuf, bytes: u64) -> Self {
        Self { is_temporary: true, ..Self::whole(name, path, bytes) }
    }

    /// The regular file at `path`, or all below the folder at `path`. Their names start at its last component.
    pub(super) fn find(path: &Path) -> io::Result<Vec<Self>> {
        Self::walk(path).into_iter().collect()
    }

    /// Lists the file at `path` or the files below it, with an error in the place of each path that cannot be read.
    pub fn walk(path: &Path) -> Vec<io::Result<Self>> {
        let mut found = Vec::new();
        let outcome = Self::walk_into(&mut found, path, Path::new(path.file_name().unwrap_or_default()));
        found.extend(outcome.err().map(Err));
        found
    }

    fn walk_into(found: &mut Vec<io::Result<Self>>, path: &Path, name: &Path) -> io::Result<()> {
        let metadata = path.metadata().map_err(unreadable(path))?;
        if metadata.is_file() {
            let name = Some(name.to_string_lossy().into_owned());
            found.push(Ok(Self::whole(name, std::path::absolute(path)?, metadata.len())));
        } else if metadata.is_dir() {
            let mut entries =
                path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(unreadable(path))?;
            entries.sort_by_key(std::fs::DirEntry::file_name);
            for entry in entries {
                // A link to a folder is not followed, since it could lead in a circle.
                let is_wanted = entry.path().is_file() || entry.file_type()?.is_dir();
                if is_wanted && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                    let outcome = Self::walk_into(found, &entry.path(), &name.join(entry.file_name()));
                    found.extend(outcome.err().map(Err));
                }
            }
        }
        Ok(())
    }

    /// Reads the bytes that are sent, with their secrets masked.
    pub(super) fn contents(&self) -> Contents {
        Contents { source: self.clone(), file: None, position: 0, on_read: Box::new(drop) }
    }

    fn check_unchanged(&self) -> io::Result<()> {
        let metadata = File::open(&self.path).and_then(|file| file.metadata()).map_err(unreadable(&self.path))?;
        if metadata.len() < self.offset + self.bytes
            || self.modified.is_some_and(|then| metadata.modified().ok() != Some(then))
        {
            return Err(io::Error::other(format!("{} changed before it could be sent", self.path.display())));
        }
        Ok(())
    }
}

/// Opens a path that can be read only once: `-` for standard input, a named pipe or a device. Others give `None`.
pub(super) fn open_pipe(path: &Path) -> io::Result<Option<Box<dyn Read + Send>>> {
    if path == Path::new("-") {
        return Ok(Some(Box::new(io::stdin())));
    }
    if path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
        return Ok(Some(Box::new(File::open(path).map_err(unreadable(path))?)));
    }
    Ok(None)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

/// The file is open only while it is being read, since a run may have more files than a process may hold open.
pub(super) struct Contents {
    source: LocalFile,
    file: Option<File>,
    /// How many bytes have been read.
    position: u64,
    /// Is told each new position.
    on_read: Box<dyn Fn(u64) + Send>,
}

impl Read for Contents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let LocalFile { path, offset, bytes, masked, .. } = &self.source;
        let start = self.position;
        if start == *bytes || buffer.is_empty() {
            return Ok(0);
        }
        let file = self.file.take().map_or_else(|| File::open(path), Ok)?;
        let wanted = (bytes - start).min(buffer.len() as u64) as usize;
        let count = file.read_at(&mut buffer[..wanted], offset + start)?;
        if count == 0 {
            return Err(io::Error::other(format!("{} shrank while it was sent", path.display())));
        }
        let end = start + count as u64;
        let ahead = &masked[masked.partition_point(|secret| secret.end <= start)..];
        for secret in ahead.iter().take_while(|secret| secret.start < end) {
            buffer[secret.start.saturating_sub(start) as usize..(secret.end.min(end) - start) as usize].fill(b'*');
        }
        self.position = end;
        (self.on_read)(end);
        self.file = (end < *bytes).then_some(file);
        Ok(count)
    }
}

impl Upload {
    pub fn new(files: Vec<LocalFile>, format: Option<String>) -> Self {
        // A link such as `latest.json` beside its target would otherwise double every event.
        let files = files.into_iter().unique_by(|file| file.path.canonicalize().unwrap_or_else(|_| file.path.clone()));
        Self { files: files.collect(), format, key: Uuid::new_v4(), progress: None }
    }

    pub(super) fn send<T: DeserializeOwned>(&self, client: &Client, request: RequestBuilder) -> Result<T, Error> {
        self.files.iter().try_for_each(LocalFile::check_unchanged)?;
        let total_bytes = self.files.iter().map(|file| file.bytes).sum();
        let progress = self.progress.clone().unwrap_or_else(|| Arc::new(|_, _| {}));
        progress(0, total_bytes);
        let mut earlier_bytes = 0;
        let mut contents = |file: &LocalFile| {
            let progress = progress.clone();
            let on_read = Box::new(move |position| progress(earlier_bytes + position, total_bytes));
            earlier_bytes += file.bytes;
            Contents { on_read, ..file.contents() }
        };
        let request = request.header("Idempotency-Key", self.key.to_string()).query(&[("format", &self.format)]);
        let request = match &*self.files {
            // The server reads a plain body as it arrives, whereas multipart goes to its disk first.
            [file] => request.query(&[("filename", &file.name)]).body(Body::sized(contents(file), file.bytes)),
            files => request.multipart(files.iter().fold(Form::new(), |form, file| {
                let part = Part::reader_with_length(contents(file), file.bytes);
                form.part("file", part.file_name(file.name.clone().unwrap_or_default()))
            })),
        };
        client.json(request.timeout(LONG_TIMEOUT))
    }
}
