//! `tracedock push`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use clap::builder::FalseyValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::Signal;
use serde_json::json;
use tracedock_client::Client;
use tracedock_client::delivery::{self, EndConditions, Gathered, GrowingFile, Pushed, Secrets, StoredSession};

use super::convert::{Converted, Converter};
use super::flags::{CaptureFlags, Naming};
use super::summary::{Status, summarise};
use super::{revision, run_id, secrets};
use crate::cli::{print, signals};

#[derive(Args)]
pub struct Push {
    /// The files or folders of one run; standard input if there is none, or for -
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    naming: Naming,

    /// The files' format [default: found from their content]
    #[arg(long, env = "TRACEDOCK_PUSH_FORMAT")]
    format: Option<String>,

    /// Send one file while it grows, so that it can be queried already; Ctrl-C ends the session
    #[arg(short, long, env = "TRACEDOCK_FOLLOW", value_parser = FalseyValueParser::new())]
    follow: bool,

    /// With --follow, end when this process has exited
    #[arg(long, env = "TRACEDOCK_PID", requires = "follow", value_parser = clap::value_parser!(i32).range(1..))]
    pid: Option<i32>,

    /// With --follow, end when the file has not grown for this long
    #[arg(long, env = "TRACEDOCK_IDLE", requires = "follow", value_parser = humantime::parse_duration, value_name = "TIME")]
    idle: Option<Duration>,

    #[command(flatten)]
    flags: CaptureFlags,
}

impl Push {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let delivery = self.flags.connect()?;
        let session = self.naming.session(revision::labels().into_iter().chain(run_id::inherited()))?;
        ensure!(!self.files.is_empty() || !io::stdin().is_terminal(), "name a file or a folder, or pipe a trace in");
        let paths = if self.files.is_empty() { vec![PathBuf::from("-")] } else { self.files.clone() };
        let push =
            delivery::Push { delivery: &delivery, session, format: self.format.clone(), progress: progress_bar() };
        let status = match &*paths {
            [path] if self.follow => self.follow(push, path)?,
            _ if self.follow => bail!("--follow takes one file; start a push for each"),
            paths => {
                let secrets = secrets::known(self.flags.delivery.remote.token()?.as_deref(), &[]);
                self.report(&delivery.client, send(push, paths, &secrets)?)?
            }
        };
        Ok(ExitCode::from(status as u8))
    }

    fn follow(&self, push: delivery::Push, path: &Path) -> anyhow::Result<Status> {
        ensure!(!path.is_dir(), "--follow takes a file, and {} is a folder", path.display());
        let runtime = signals::runtime()?;
        let is_stopped = Arc::new(AtomicBool::new(false));
        // Opening a named pipe waits for its writer, and until then a signal must end the process as usual.
        let file =
            GrowingFile::open(path, EndConditions { pid: self.pid, idle: self.idle, is_stopped: is_stopped.clone() })?;
        signals::catch(&runtime, &[Signal::INT, Signal::TERM], move |signal| {
            // A second signal means that the user will not wait for the server.
            if is_stopped.swap(true, Ordering::SeqCst) {
                std::process::exit(128 + signal.as_raw());
            }
        })?;
        let client = &push.delivery.client;
        let mut status = Status::Stored;
        push.follow(&file, |pushed| {
            let latest = self.report(client, pushed)?;
            status = if status == Status::Stored { latest } else { status };
            anyhow::Ok(())
        })?;
        Ok(status)
    }

    fn report(&self, client: &Client, pushed: Pushed) -> anyhow::Result<Status> {
        let flags = &self.flags.delivery;
        let (id, status) = match pushed {
            Pushed::Stored(StoredSession { session, json }) => {
                let status = summarise(&session)?;
                if flags.remote.json { print::json(&json) } else { print::line(client.page_url(&session.id)) }?;
                return Ok(status);
            }
            Pushed::Spooled(cause) => {
                print::note(cause);
                print::note(format!("the upload is spooled; {}", flags.flush_advice()));
                (None, Status::Spooled)
            }
            Pushed::Incomplete { id, loss, mut report } => {
                flags.explain(&report);
                if let Some(stored) = report.sessions.pop() {
                    return self.report(client, Pushed::Stored(stored));
                }
                print::note(print::plain(&loss.message));
                (Some(id), Status::Partial)
            }
        };
        if flags.remote.json {
            print::json(&json!({"id": id, "state": "spooled"}))?;
        }
        Ok(status)
    }
}

/// Sends nothing unless every file that needs converting could be converted.
fn send(mut push: delivery::Push, paths: &[PathBuf], secrets: &Secrets) -> anyhow::Result<Pushed> {
    let Gathered { files, pipe_copies } = Gathered::from_paths(paths)?;
    let first_name = files[0].name.clone();
    let mut converter = Converter::new(Vec::new(), secrets, &|| false);
    let Converted { files, losses, failures, notes } = converter.convert(files);
    if let Some(failure) = failures.first() {
        for copy in pipe_copies {
            print::note(format!("what came through the pipe is kept in {}", copy.keep()?.display()));
        }
        bail!("{}", print::plain(&failure.message));
    }
    ensure!(!files.is_empty(), "{} holds only a part of a perf recording; name its folder", paths[0].display());
    notes.iter().for_each(|note| print::note(print::plain(&note.message)));
    let folder = paths[0].canonicalize().ok().filter(|folder| folder.is_dir());
    let folder_name = folder.and_then(|folder| Some(folder.file_name()?.to_string_lossy().into_owned()));
    // The server would name the session after the conversion.
    let original_name = first_name.filter(|name| files[0].is_temporary && files[0].name.as_ref() != Some(name));
    push.session.name = push.session.name.or(folder_name).or(original_name);
    Ok(match losses.into_iter().next() {
        Some(loss) => push.upload_incomplete(files, loss),
        None => push.upload(files)?,
    })
}

/// The bar is drawn only on a terminal, and is cleared when the result is dropped.
fn progress_bar() -> delivery::Progress {
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
    let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
    Arc::new(move |sent_bytes, total_bytes| {
        if sent_bytes == 0 {
            bar.reset();
            bar.set_length(total_bytes);
        }
        bar.set_position(sent_bytes);
    })
}
