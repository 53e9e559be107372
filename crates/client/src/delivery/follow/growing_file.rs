//! `tracedock push --follow`: a file that is sent while it grows.
//!
//! The file is its own spool. When the connection breaks, the half-sent session makes way for a new one that starts
//! from the first byte.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use clap::Args;
use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Runtime;
use tracedock_client::{Backoff, Client, Error, Finish, LocalFile, NewSession, Request, retry};
use tracedock_model::{Diagnostic, DiagnosticCode, SessionId};

use super::writers;
use crate::cli::{print, signals};

const POLL: Duration = Duration::from_millis(50);
/// pycrunch-trace writes this beside a recording when that ends.
const PYCRUNCH_END: &str = "pycrunch-trace.meta.json";
/// How long a writer has for its last lines once an end is reached. Ctrl-C, for one, stops it and us together.
const GRACE: Duration = Duration::from_secs(1);
/// How long the last small request of a session is tried.
const FINISH_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Args, Clone)]
pub struct Ends {
    /// With --follow, end when this process has exited
    #[arg(long, env = "TRACEDOCK_PID", requires = "follow", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,

    /// With --follow, end when the file has not grown for this long
    #[arg(long, env = "TRACEDOCK_IDLE", requires = "follow", value_parser = humantime::parse_duration, value_name = "TIME")]
    idle: Option<Duration>,
}

pub struct Follower {
    source: Arc<Source>,
    /// What a pipe has given so far.
    copy: Option<TempPath>,
    _signals: Runtime,
}

struct Source {
    path: PathBuf,
    ends: Ends,
    is_pipe: bool,
    is_pipe_drained: AtomicBool,
    is_stopped: AtomicBool,
    is_replaced: AtomicBool,
    /// Set if the end came while the writer was still there.
    loss: OnceLock<Diagnostic>,
}

impl Follower {
    /// Waits for the file to appear. A pipe is drained into a file, so that its writer never waits for the server.
    pub fn start(path: &Path, pipe: Option<Box<dyn Read + Send>>, ends: &Ends) -> io::Result<Self> {
        let (file, copy) = pipe.is_some().then(NamedTempFile::new).transpose()?.map(NamedTempFile::into_parts).unzip();
        let source = Arc::new(Source {
            path: copy.as_deref().unwrap_or(path).to_owned(),
            ends: ends.clone(),
            is_pipe: pipe.is_some(),
            is_pipe_drained: AtomicBool::new(false),
            is_stopped: AtomicBool::new(false),
            loss: OnceLock::new(),
            is_replaced: AtomicBool::new(false),
        });
        let runtime = signals::runtime()?;
        let stopped = source.clone();
        signals::catch(&runtime, &[Signal::INT, Signal::TERM], move |signal| {
            // A second signal is from someone who will not wait for the server.
            if stopped.is_stopped.swap(true, SeqCst) {
                std::process::exit(128 + signal.as_raw());
            }
        })?;
        if let Some((mut pipe, mut file)) = pipe.zip(file) {
            let source = source.clone();
            std::thread::spawn(move || {
                if let Err(error) = io::copy(&mut pipe, &mut file) {
                    print::note(format!("cannot copy the pipe to {}: {error}", source.path.display()));
                    // Ending the session properly would call a cut trace complete.
                    std::process::exit(1);
                }
                source.is_pipe_drained.store(true, SeqCst);
            });
        }
        if !source.path.exists() {
            print::note(format!("waiting for {} to appear", path.display()));
        }
        let started = Instant::now();
        while !source.path.exists() && !source.has_ended(started.elapsed()) {
            std::thread::sleep(POLL);
        }
        if !source.path.exists() {
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("{} never appeared", path.display())));
        }
        let follower = Self { source, copy, _signals: runtime };
        follower.whole_file().map(|_| follower)
    }

    pub fn file_name(&self) -> Option<String> {
        self.source.path.file_name().filter(|_| self.copy.is_none()).map(|name| name.to_string_lossy().into_owned())
    }

    pub fn whole_file(&self) -> io::Result<LocalFile> {
        let file = LocalFile::find(&self.source.path)?.pop().ok_or(io::ErrorKind::NotFound)?;
        Ok(LocalFile { name: self.file_name(), ..file })
    }

    pub fn loss(&self) -> Option<Diagnostic> {
        self.source.loss.get().cloned()
    }

    /// Whether the last session ended because another file took the name.
    pub fn take_replacement(&self) -> bool {
        self.source.is_replaced.swap(false, SeqCst)
    }

    /// Gives the ended session. A failure that may pass is an error only once the file has ended.
    pub fn stream(&self, client: &Client, session: &NewSession, format: Option<&str>) -> Result<Value, Error> {
        let mut backoff = Backoff::default();
        let mut broken = Vec::new();
        let mut has_warned = false;
        loop {
            let error = match self.attempt(client, session, format, &mut broken) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            broken.retain(|&id| withdraw(client, id).is_err_and(|error| error.is_transient()));
            // The writer of a pipe must not be cut off, whatever the server thinks of our token.
            let is_hopeless = error.has_code(&["unreadable", "invalid_request"]);
            if is_hopeless || (!error.is_transient() && self.copy.is_none()) {
                return Err(error);
            }
            if !std::mem::replace(&mut has_warned, true) {
                print::note(format!("{error}; trying again"));
            }
            let failed_at = Instant::now();
            let pause = backoff.pause(&error);
            while failed_at.elapsed() < pause {
                let quiet =
                    self.source.path.metadata().and_then(|file| file.modified()).ok().and_then(|at| at.elapsed().ok());
                if self.source.has_ended(quiet.unwrap_or_default()) {
                    return Err(error);
                }
                std::thread::sleep(POLL);
            }
        }
    }

    fn attempt(
        &self,
        client: &Client,
        session: &NewSession,
        format: Option<&str>,
        broken: &mut Vec<SessionId>,
    ) -> Result<Value, Error> {
        let file = File::open(&self.source.path)?;
        let id = SessionId::random();
        Request::Create { id, session: session.clone(), format: None, started_at: jiff::Timestamp::now() }
            .send(client, &[])?;
        broken.retain(|&id| withdraw(client, id).is_err_and(|error| error.is_transient()));
        broken.push(id);
        print::note(format!("following at {}", client.page_url(&id.to_string())));
        let tail = Tail {
            source: self.source.clone(),
            file,
            position: 0,
            landmark: Vec::new(),
            grew_at: Instant::now(),
            is_last_pass: false,
        };
        client.stream_file(id, self.file_name().as_deref(), format, tail)?;
        let request = Request::Finish { id, finish: self.loss().map(Finish::because).unwrap_or_default() };
        retry(FINISH_PATIENCE, || request.send(client, &[]))
    }
}

/// Removes a half-sent session. With a token that may not delete, it is marked instead.
fn withdraw(client: &Client, id: SessionId) -> Result<(), Error> {
    client.delete(&id.to_string()).or_else(|_| {
        let loss = Diagnostic::loss(
            DiagnosticCode::UploadBrokeOff,
            "the upload broke off; a later session may hold the whole file",
        );
        Request::Finish { id, finish: Finish::because(loss) }.send(client, &[]).map(drop)
    })
}

impl Source {
    fn has_ended(&self, quiet: Duration) -> bool {
        if self.is_pipe_drained.load(SeqCst) || (quiet >= GRACE && self.is_finished_recording()) {
            return true;
        }
        if self.is_stopped.load(SeqCst) {
            self.writer_stays();
            return true;
        }
        let cause = if let Some(pid) = self.ends.pid.filter(|pid| Pid::from_raw(*pid).is_some_and(writers::has_exited))
        {
            // Whoever started that process may keep the file open, and write nothing.
            (self.writer_stays() && self.is_pipe).then(|| format!("process {pid} exited (--pid)"))
        } else if let Some(idle) = self.ends.idle.filter(|idle| quiet >= *idle) {
            self.writer_stays().then(|| format!("nothing came for {} (--idle)", humantime::format_duration(idle)))
        } else {
            return false;
        };
        if let Some(cause) = cause {
            let what = if self.is_pipe { "the pipe".to_owned() } else { self.path.display().to_string() };
            let message = format!("{cause}, but {what} was still open for writing; what was written later is missing");
            self.loss.get_or_init(|| Diagnostic::loss(DiagnosticCode::WriterStillRunning, message));
        }
        true
    }

    /// Waits a little for the writer to close its end.
    fn writer_stays(&self) -> bool {
        let started = Instant::now();
        while if self.is_pipe { !self.is_pipe_drained.load(SeqCst) } else { writers::is_open_for_writing(&self.path) } {
            if started.elapsed() >= GRACE {
                return true;
            }
            std::thread::sleep(POLL);
        }
        false
    }

    fn is_finished_recording(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "pycrunch-trace")
            && self.path.with_file_name(PYCRUNCH_END).exists()
    }
}

struct Tail {
    source: Arc<Source>,
    file: File,
    position: u64,
    /// The bytes just before `position`.
    landmark: Vec<u8>,
    grew_at: Instant,
    /// The end has been seen, and what was written before it is still to be read.
    is_last_pass: bool,
}

impl Tail {
    const LANDMARK_BYTES: usize = 256;

    /// The length alone would miss a file that was truncated and has grown past us again.
    fn is_rewritten(&self) -> bool {
        let mut found = vec![0; self.landmark.len()];
        let offset = self.position - found.len() as u64;
        self.file.read_exact_at(&mut found, offset).is_err() || found != self.landmark
    }

    fn has_lost_its_name(&self) -> io::Result<bool> {
        let ours = self.file.metadata()?.ino();
        Ok(self.source.path.metadata().is_ok_and(|named| named.ino() != ours))
    }
}

impl Read for Tail {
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
                self.landmark = buffer[count.saturating_sub(Self::LANDMARK_BYTES)..count].to_vec();
            }
            if count > 0 || self.is_last_pass {
                return Ok(count);
            }
            std::thread::sleep(POLL);
            let is_replaced = self.has_lost_its_name()?;
            self.source.is_replaced.store(is_replaced, SeqCst);
            self.is_last_pass = is_replaced || self.source.has_ended(self.grew_at.elapsed());
        }
    }
}
