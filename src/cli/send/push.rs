//! `tracedock push`.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use clap::builder::FalseyValueParser;
use indicatif::{ProgressBar, ProgressStyle};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tracedock_client::{Client, Error, Finish, LocalFile, NewSession, Request, Spool, Upload, retry};
use tracedock_model::Diagnostic;

use super::follow::{Ends, Follower};
use super::{Delivery, Naming, SpoolSize, Status, summarise};
use crate::cli::print;
use crate::cli::remote::Remote;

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

    #[command(flatten)]
    ends: Ends,

    #[command(flatten)]
    delivery: Delivery,

    #[command(flatten)]
    spool_size: SpoolSize,

    #[command(flatten)]
    remote: Remote,
}

impl Push {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let client = self.remote.connect()?;
        let session = self.naming.session([])?;
        ensure!(!self.files.is_empty() || !io::stdin().is_terminal(), "name a file or a folder, or pipe a trace in");
        let paths = if self.files.is_empty() { vec![PathBuf::from("-")] } else { self.files.clone() };
        let status = match &*paths {
            [path] if self.follow => self.follow(&client, session, path)?,
            _ if self.follow => bail!("--follow takes one file; start a push for each"),
            paths => {
                let mut files = Vec::new();
                let mut copies = Vec::new();
                for path in paths {
                    match open_pipe(path)? {
                        Some(mut pipe) => {
                            let mut copy = NamedTempFile::new()?;
                            let bytes = io::copy(&mut pipe, &mut copy).context("cannot copy the pipe to a file")?;
                            let path = copy.path().to_owned();
                            files.push(LocalFile::whole(None, path, bytes));
                            copies.push(copy);
                        }
                        None => files.extend(LocalFile::find(path)?),
                    }
                }
                ensure!(!files.is_empty(), "{} holds no files", paths[0].display());
                let folder = paths.first().filter(|path| path.is_dir()).and_then(|path| path.canonicalize().ok());
                let name = session.name.or_else(|| Some(folder?.file_name()?.to_string_lossy().into_owned()));
                self.upload(&client, NewSession { name, ..session }, files)?
            }
        };
        Ok(ExitCode::from(status as u8))
    }

    fn follow(&self, client: &Client, session: NewSession, path: &Path) -> anyhow::Result<Status> {
        ensure!(!path.is_dir(), "--follow takes a file, and {} is a folder", path.display());
        let follower = Follower::start(path, open_pipe(path)?, &self.ends)?;
        let name = session.name.or_else(|| follower.file_name());
        let session = NewSession { name, ..session };
        let mut status = Status::Stored;
        loop {
            let outcome = match follower.stream(client, &session, self.format.as_deref()) {
                Ok(answer) => self.report(client, &answer)?,
                Err(error) if error.has_code(&["unreadable", "invalid_request"]) => return Err(error.into()),
                Err(_) => {
                    let files = vec![follower.whole_file()?];
                    return match follower.loss() {
                        Some(loss) => self.upload_cut(client, session, files, loss),
                        None => self.upload(client, session, files),
                    };
                }
            };
            status = if status == Status::Stored { outcome } else { status };
            if !follower.take_replacement() {
                return Ok(status);
            }
            print::note(format!("{} was started anew, so a new session follows it", path.display()));
        }
    }

    fn upload(&self, client: &Client, session: NewSession, files: Vec<LocalFile>) -> anyhow::Result<Status> {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left")?;
        let mut upload = Upload::new(files, self.format.clone());
        // It draws only on a terminal.
        upload.progress = ProgressBar::new(0).with_style(style);
        let request = Request::Upload { session: session.clone(), upload: upload.clone() };
        let answer = retry(self.delivery.wait, || request.send(client, &[]));
        upload.progress.finish_and_clear();

        // A file can be pushed again once the token is right, but what came through a pipe exists only here.
        let is_only_copy = upload.files.iter().any(|file| file.name.is_none());
        match answer {
            Ok(answer) => self.report(client, &answer),
            Err(error)
                if error.is_transient() || (is_only_copy && !error.has_code(&["unreadable", "invalid_request"])) =>
            {
                self.spool(client, session, upload, is_only_copy).map_err(|why| anyhow!("{error}; {why}"))?;
                self.report_spooled(&error)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// One request could not say that the files are cut short, so this takes three, as a run does.
    fn upload_cut(
        &self,
        client: &Client,
        session: NewSession,
        files: Vec<LocalFile>,
        loss: Diagnostic,
    ) -> anyhow::Result<Status> {
        let outbox = self.delivery.open_outbox(client, &self.spool_size);
        let id = outbox.create(session, None, Timestamp::now());
        outbox.files(id, Upload::new(files, self.format.clone()));
        outbox.finish(id, Finish::because(loss.clone()));
        let report = outbox.close(self.delivery.wait, |_| false);
        self.delivery.explain(&report);
        if let Some(answer) = report.sessions.first() {
            return self.report(client, answer);
        }
        print::note(print::plain(&loss.message));
        if self.remote.json {
            print::json(&json!({"id": id, "state": "spooled"}))?;
        }
        Ok(Status::Partial)
    }

    fn spool(&self, client: &Client, session: NewSession, mut upload: Upload, needs_copy: bool) -> Result<(), String> {
        let root = self.delivery.spool_root();
        let unwritable = |error: io::Error| format!("the spool {} cannot be written: {error}", root.display());
        let mut room = self.spool_size.room(&self.delivery);
        let spool = Spool::create(&root, client.url()).map_err(unwritable)?;
        if !spool.adopt(&mut upload, &mut room) && needs_copy {
            spool.discard();
            return Err("the spool has no room for what came through the pipe (--spool-size)".to_owned());
        }
        spool.write("0", &Request::Upload { session, upload }, &[]).and_then(|()| spool.sync()).map_err(unwritable)
    }

    fn report(&self, client: &Client, answer: &Value) -> anyhow::Result<Status> {
        let (status, page) = summarise(client, answer)?;
        if self.remote.json { print::json(answer) } else { print::line(page) }?;
        Ok(status)
    }

    fn report_spooled(&self, cause: &Error) -> anyhow::Result<Status> {
        print::note(cause);
        print::note(format!("the upload is spooled; {}", self.delivery.flush_advice()));
        if self.remote.json {
            print::json(&json!({"id": null, "state": "spooled"}))?;
        }
        Ok(Status::Spooled)
    }
}

/// Opens what can be read only once.
fn open_pipe(path: &Path) -> anyhow::Result<Option<Box<dyn Read + Send>>> {
    if path == Path::new("-") {
        return Ok(Some(Box::new(io::stdin())));
    }
    if path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
        return Ok(Some(Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)));
    }
    Ok(None)
}
