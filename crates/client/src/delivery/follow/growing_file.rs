//! Reads a file that another program is still writing, and decides when it has ended.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tempfile::{NamedTempFile, TempPath};
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::writers;
use crate::Error;
use crate::delivery::files::{LocalFile, open_pipe};

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// pycrunch-trace writes this file beside a recording when the recording ends.
const PYCRUNCH_END: &str = "pycrunch-trace.meta.json";
/// How long a writer has for its last lines once an end is reached. Ctrl-C, for one, stops it and us together.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How many of the bytes last read are read again, to notice that the file was rewritten.
const RECHECKED_BYTES: usize = 256;

/// What ends the following, besides the end of a pipe or of a pycrunch-trace recording.
pub struct EndConditions {
    /// The exit of this process.
    pub pid: Option<i32>,
    /// This long a time without growth.
    pub idle: Option<Duration>,
    /// The caller's setting this flag.
    pub is_stopped: Arc<AtomicBool>,
}

pub struct GrowingFile {
    pub(super) path: PathBuf,
    ends: EndConditions,
    /// For a pipe, the temporary file at `path`.
    pipe_copy: Option<TempPath>,
    /// Set when the copying of the pipe has ended.
    pipe_outcome: Arc<OnceLock<io::Result<u64>>>,
    /// Whether the last reader ended because the file was rewritten, or because another file took its name.
    pub(super) is_replaced: AtomicBool,
    /// Set if the end came while the writer still had the file open.
    pub(super) loss: OnceLock<Diagnostic>,
}

impl GrowingFile {
    /// The file need not exist yet. A pipe is copied to a file from now on, so its writer never waits for the server.
    pub fn open(path: &Path, ends: EndConditions) -> io::Result<Arc<Self>> {
        let pipe_outcome = Arc::new(OnceLock::new());
        let mut pipe_copy = None;
        if let Some(mut pipe) = open_pipe(path)? {
            let (mut file, temporary_path) = NamedTempFile::new()?.into_parts();
            pipe_copy = Some(temporary_path);
            let outcome = pipe_outcome.clone();
            std::thread::spawn(move || {
                if outcome.get_or_init(|| io::copy(&mut pipe, &mut file)).is_err() {
                    // The writer must not block on a full pipe while the push winds down.
                    io::copy(&mut pipe, &mut io::sink()).ok();
                }
            });
        }
        let path = pipe_copy.as_deref().unwrap_or(path).to_owned();
        Ok(Arc::new(Self { path, ends, pipe_copy, pipe_outcome, is_replaced: false.into(), loss: OnceLock::new() }))
    }

    pub(super) fn wait_to_appear(&self, notify: fn(String)) -> Result<(), Error> {
        let path = &self.path;
        if !path.exists() {
            notify(format!("waiting for {} to appear", path.display()));
        }
        let started = Instant::now();
        while !path.exists() && !self.has_ended(started.elapsed()) {
            std::thread::sleep(POLL_INTERVAL);
        }
        if !path.exists() {
            return Err(Error::Invalid(format!("{} never appeared", path.display())));
        }
        self.contents_so_far().map(drop)
    }

    pub(super) fn is_pipe(&self) -> bool {
        self.pipe_copy.is_some()
    }

    pub(super) fn name(&self) -> Option<String> {
        self.path.file_name().filter(|_| !self.is_pipe()).map(|name| name.to_string_lossy().into_owned())
    }

    pub(super) fn contents_so_far(&self) -> Result<LocalFile, Error> {
        self.check_pipe()?;
        let file = LocalFile::find(&self.path)?.pop().ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        Ok(LocalFile { name: self.name(), ..file })
    }

    /// Sleeps for `time`, unless the file ends first.
    pub(super) fn ends_within(&self, time: Duration) -> bool {
        let started = Instant::now();
        while started.elapsed() < time {
            let modified = self.path.metadata().and_then(|file| file.modified()).ok();
            if self.has_ended(modified.and_then(|at| at.elapsed().ok()).unwrap_or_default()) {
                return true;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        false
    }

    /// A reader at the file's present end, by which to tell later whether the file has only grown. `None` if the file
    /// is empty or gone.
    pub(super) fn bookmark(self: &Arc<Self>) -> Option<Reader> {
        let mut reader = self.reader().ok()?;
        reader.position = reader.file.metadata().ok().map(|file| file.len()).filter(|bytes| *bytes > 0)?;
        reader.last_bytes = vec![0; RECHECKED_BYTES.min(reader.position as usize)];
        let offset = reader.position - reader.last_bytes.len() as u64;
        reader.file.read_exact_at(&mut reader.last_bytes, offset).ok().map(|()| reader)
    }

    /// Reads from the first byte, and waits for more until the file has ended.
    pub(super) fn reader(self: &Arc<Self>) -> io::Result<Reader> {
        Ok(Reader {
            source: self.clone(),
            file: File::open(&self.path)?,
            position: 0,
            last_bytes: Vec::new(),
            grew_at: Instant::now(),
            is_last_pass: false,
        })
    }

    /// `idle_time` is how long the file has not grown. An end that cuts the writer off is noted as a loss.
    fn has_ended(&self, idle_time: Duration) -> bool {
        if self.pipe_outcome.get().is_some() || (idle_time >= GRACE_PERIOD && self.is_finished_recording()) {
            return true;
        }
        if self.ends.is_stopped.load(SeqCst) {
            self.wait_for_writer();
            return true;
        }
        let cause = if let Some(pid) = self.ends.pid.filter(|pid| writers::has_exited(*pid)) {
            // An open file is no sign of loss here: whoever started the process may keep it open, and write nothing.
            (!self.wait_for_writer() && self.is_pipe()).then(|| format!("process {pid} exited (--pid)"))
        } else if let Some(idle) = self.ends.idle.filter(|idle| idle_time >= *idle) {
            (!self.wait_for_writer()).then(|| format!("nothing came for {} (--idle)", humantime::format_duration(idle)))
        } else {
            return false;
        };
        if let Some(cause) = cause {
            let what = if self.is_pipe() { "the pipe".to_owned() } else { self.path.display().to_string() };
            let message = format!("{cause}, but {what} was still open for writing; what was written later is missing");
            self.loss.get_or_init(|| DiagnosticCode::WriterStillRunning.loss(message));
        }
        true
    }

    /// Says whether the writer closed the file within the grace period.
    fn wait_for_writer(&self) -> bool {
        let started = Instant::now();
        while if self.is_pipe() { self.pipe_outcome.get().is_none() } else { writers::is_open_for_writing(&self.path) }
        {
            if started.elapsed() >= GRACE_PERIOD {
                return false;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        true
    }

    fn is_finished_recording(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "pycrunch-trace")
            && self.path.with_file_name(PYCRUNCH_END).exists()
    }

    /// Fails if the pipe could not be copied whole. Such a copy must never end as a complete session.
    pub(super) fn check_pipe(&self) -> io::Result<()> {
        let Some(Err(error)) = self.pipe_outcome.get() else { return Ok(()) };
        Err(io::Error::other(format!("cannot copy the pipe to {}: {error}", self.path.display())))
    }
}

pub(super) struct Reader {
    source: Arc<GrowingFile>,
    file: File,
    position: u64,
    /// The bytes just before `position`.
    last_bytes: Vec<u8>,
    grew_at: Instant,
    /// The end has been seen, and what was written before it is still to be read.
    is_last_pass: bool,
}

impl Reader {
    pub(super) fn is_replaced(&self) -> bool {
        self.is_rewritten() || self.is_path_reused()
    }

    /// Compares contents, since the length alone would miss a file that was truncated and has grown past us again.
    fn is_rewritten(&self) -> bool {
        let mut found = vec![0; self.last_bytes.len()];
        let offset = self.position - found.len() as u64;
        self.file.read_exact_at(&mut found, offset).is_err() || found != self.last_bytes
    }

    /// Whether the path now leads to another file than the one that is open.
    fn is_path_reused(&self) -> bool {
        matches!((self.file.metadata(), self.source.path.metadata()), (Ok(read), Ok(named)) if read.ino() != named.ino())
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.is_rewritten() {
                self.source.is_replaced.store(true, SeqCst);
                return Ok(0);
            }
            let count = self.file.read(buffer)?;
            if count > 0 {
                self.position += count as u64;
                self.grew_at = Instant::now();
                self.last_bytes = buffer[count.saturating_sub(RECHECKED_BYTES)..count].to_vec();
                return Ok(count);
            }
            if self.is_last_pass {
                return self.source.check_pipe().map(|()| 0);
            }
            std::thread::sleep(POLL_INTERVAL);
            let is_replaced = self.is_path_reused();
            self.source.is_replaced.store(is_replaced, SeqCst);
            self.is_last_pass = is_replaced || self.source.has_ended(self.grew_at.elapsed());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_whose_copy_failed_is_read_to_an_error() {
        let mut copy = NamedTempFile::new().unwrap();
        io::Write::write_all(&mut copy, b"start").unwrap();
        let ends = EndConditions { pid: None, idle: None, is_stopped: Arc::default() };
        let file = GrowingFile::open(copy.path(), ends).unwrap();
        file.pipe_outcome.set(Err(io::ErrorKind::StorageFull.into())).unwrap();
        let mut read = Vec::new();
        assert!(file.reader().unwrap().read_to_end(&mut read).is_err() && file.contents_so_far().is_err());
        assert_eq!(read, b"start");
    }
}
