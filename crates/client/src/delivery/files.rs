//! Sending files.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use indicatif::ProgressBar;
use reqwest::Method;
use reqwest::blocking::multipart::{Form, Part};
use reqwest::blocking::{Body, RequestBuilder};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracedock_model::SessionId;
use uuid::Uuid;

use crate::delivery::retry::{PATIENCE, retry};
use crate::{Client, Error, NewSession, Request, Session};

/// A request's timeout covers its whole body, which for an upload has no bound. TCP keepalive finds a dead peer.
pub(super) const LONG_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// The files of one run, which the server stores whole or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    pub files: Vec<LocalFile>,
    format: Option<String>,
    key: Uuid,
    #[serde(skip, default = "ProgressBar::hidden")]
    pub progress: ProgressBar,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalFile {
    /// What the server is told.
    pub name: Option<String>,
    pub path: PathBuf,
    /// Where the `bytes` that are sent begin.
    #[serde(default)]
    pub offset: u64,
    pub bytes: u64,
    /// Set where the file is sent later, by when another run may have overwritten it.
    pub modified: Option<SystemTime>,
    /// The secrets that are sent as stars, in order and counted from `offset`.
    #[serde(default)]
    pub masked: Vec<Range<u64>>,
}

impl LocalFile {
    pub fn whole(name: Option<String>, path: PathBuf, bytes: u64) -> Self {
        Self { name, path, offset: 0, bytes, modified: None, masked: Vec::new() }
    }

    /// The regular file at `path`, or all below the folder at `path`. Their names start at its last component.
    pub fn find(path: &Path) -> io::Result<Vec<Self>> {
        let (files, faults) = Self::find_readable(path);
        faults.into_iter().next().map_or(Ok(files), Err)
    }

    /// Like [`Self::find`], but it goes on past what it cannot read, and gives those errors too.
    pub fn find_readable(path: &Path) -> (Vec<Self>, Vec<io::Error>) {
        let mut files = Vec::new();
        let mut faults = Vec::new();
        let fault = Self::walk(path, path.file_name().map(PathBuf::from).unwrap_or_default(), &mut files, &mut faults);
        faults.extend(fault.err());
        (files, faults)
    }

    fn walk(path: &Path, name: PathBuf, files: &mut Vec<Self>, faults: &mut Vec<io::Error>) -> io::Result<()> {
        let metadata = path.metadata().map_err(unreadable(path))?;
        if metadata.is_file() {
            let name = Some(name.to_string_lossy().into_owned());
            let path = std::path::absolute(path)?;
            files.push(Self::whole(name, path, metadata.len()));
        } else if metadata.is_dir() {
            let mut entries =
                path.read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(unreadable(path))?;
            entries.sort_by_key(std::fs::DirEntry::file_name);
            for entry in entries {
                // A link to a folder could lead in a circle.
                let is_wanted = entry.path().is_file() || entry.file_type()?.is_dir();
                if is_wanted && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                    let fault = Self::walk(&entry.path(), name.join(entry.file_name()), files, faults);
                    faults.extend(fault.err());
                }
            }
        }
        Ok(())
    }

    /// The bytes that are sent.
    pub(super) fn contents(&self) -> impl Read + use<> {
        Contents { source: self.clone(), file: None, position: 0 }
    }

    fn check(&self) -> io::Result<()> {
        let metadata = File::open(&self.path).and_then(|file| file.metadata()).map_err(unreadable(&self.path))?;
        if metadata.len() < self.offset + self.bytes
            || self.modified.is_some_and(|then| metadata.modified().ok() != Some(then))
        {
            return Err(io::Error::other(format!("{} changed before it could be sent", self.path.display())));
        }
        Ok(())
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

/// Has its file open only while it is read, since a run may have more files than a process may hold open.
struct Contents {
    source: LocalFile,
    file: Option<File>,
    /// How many bytes have been read.
    position: u64,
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
        self.file = (end < *bytes).then_some(file);
        Ok(count)
    }
}

impl Upload {
    pub fn new(mut files: Vec<LocalFile>, format: Option<String>) -> Self {
        // A link such as `latest.json` beside its target would otherwise double every event.
        let mut seen = std::collections::HashSet::new();
        files.retain(|file| seen.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())));
        Self { files, format, key: Uuid::new_v4(), progress: ProgressBar::hidden() }
    }

    pub(super) fn send(&self, client: &Client, request: RequestBuilder) -> Result<Value, Error> {
        self.files.iter().try_for_each(LocalFile::check)?;
        self.progress.reset();
        self.progress.set_length(self.files.iter().map(|file| file.bytes).sum());
        let contents = |file: &LocalFile| self.progress.wrap_read(file.contents());
        let request = request.header("Idempotency-Key", self.key.to_string()).query(&[("format", &self.format)]);
        let request = match &*self.files {
            // The server reads a plain body as it arrives, where multipart goes to its disk first.
            [file] => request.query(&[("filename", &file.name)]).body(Body::sized(contents(file), file.bytes)),
            files => request.multipart(files.iter().fold(Form::new(), |form, file| {
                let part = Part::reader_with_length(contents(file), file.bytes);
                form.part("file", part.file_name(file.name.clone().unwrap_or_default()))
            })),
        };
        client.json(request.timeout(LONG_TIMEOUT))
    }
}

impl Client {
    /// Uploads the files of one run as one session. A folder stands for the files below it.
    ///
    /// A damaged file gives a session that is [partial](crate::State::Partial), and only one with nothing readable
    /// gives an error.
    pub fn upload(&self, session: &NewSession, paths: &[impl AsRef<Path>]) -> Result<Session, Error> {
        let files = paths.iter().map(|path| LocalFile::find(path.as_ref())).collect::<io::Result<Vec<_>>>()?;
        let request = Request::Upload { session: session.clone(), upload: Upload::new(files.concat(), None) };
        Session::from_answer(&retry(PATIENCE, || request.send(self, &[]))?)
    }

    /// Sends a file to a live session, where it can be queried as it arrives. This is not safe to repeat.
    pub fn stream_file(
        &self,
        id: SessionId,
        name: Option<&str>,
        format: Option<&str>,
        contents: impl Read + Send + 'static,
    ) -> Result<(), Error> {
        let request = self.request(Method::POST, &format!("sessions/{id}/files"));
        let request = request.query(&[("filename", name), ("format", format)]).timeout(LONG_TIMEOUT);
        self.send(request.body(Body::new(contents))).map(drop)
    }
}
