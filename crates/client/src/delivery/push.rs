//! Uploads files as one session, and spools them if the server does not take them.

use std::io;
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempPath};
use tracedock_model::{Diagnostic, SessionId};

use super::Delivery;
use super::files::{LocalFile, Progress, Upload, open_pipe};
use super::outbox::Outbox;
use super::report::Report;
use super::request::{Finish, Request, StoredSession};
use super::retry::retry;
use crate::{Error, NewSession};

pub struct Push<'a> {
    pub delivery: &'a Delivery,
    pub session: NewSession,
    /// Without one, the server finds the format from the content.
    pub format: Option<String>,
    pub progress: Progress,
}

pub enum Pushed {
    Stored(StoredSession),
    /// The upload waits in the spool, because of this error.
    Spooled(Error),
    /// A file lacks its end, for the reason in `loss`. The report says whether it reached the server.
    Incomplete {
        id: SessionId,
        loss: Diagnostic,
        report: Report,
    },
}

/// The files at some paths.
pub struct Gathered {
    pub files: Vec<LocalFile>,
    /// The copies of pipes, which are among the files. Each is removed when it is dropped.
    pub pipe_copies: Vec<TempPath>,
}

impl Gathered {
    /// Each path is a file, a folder, a named pipe, or `-` for standard input. There must be at least one.
    pub fn from_paths(paths: &[PathBuf]) -> Result<Self, Error> {
        let mut files = Vec::new();
        let mut pipe_copies = Vec::new();
        for path in paths {
            let Some(mut pipe) = open_pipe(path)? else {
                files.extend(LocalFile::find(path)?);
                continue;
            };
            let mut copy = NamedTempFile::new()?;
            let bytes = io::copy(&mut pipe, &mut copy)
                .map_err(|error| Error::Invalid(format!("cannot copy the pipe to a file: {error}")))?;
            files.push(LocalFile::temporary(None, copy.path().to_owned(), bytes));
            pipe_copies.push(copy.into_temp_path());
        }
        if files.is_empty() {
            return Err(Error::Invalid(format!("{} holds no files", paths[0].display())));
        }
        Ok(Self { files, pipe_copies })
    }
}

impl Push<'_> {
    pub fn upload(&self, files: Vec<LocalFile>) -> Result<Pushed, Error> {
        let mut upload = Upload::new(files, self.format.clone());
        upload.progress = Some(self.progress.clone());
        let request = Request::Upload { session: self.session.clone(), upload: upload.clone() };
        // A file can be pushed again once the token is right, but what came through a pipe exists only here.
        let is_only_copy = upload.files.iter().any(|file| file.name.is_none());
        match retry(self.delivery.max_wait, || request.send(&self.delivery.client, &[])) {
            Ok(session) => Ok(Pushed::Stored(session)),
            Err(error) if error.is_curable() || (is_only_copy && !error.is_bad_upload()) => {
                self.spool(upload, is_only_copy).map_err(|why| Error::Invalid(format!("{error}; {why}")))?;
                Ok(Pushed::Spooled(error))
            }
            Err(error) => Err(error),
        }
    }

    /// A plain upload cannot say that its file lacks the end, so this creates, fills and finishes a session.
    pub fn upload_incomplete(&self, files: Vec<LocalFile>, loss: Diagnostic) -> Pushed {
        let outbox = Outbox::open(self.delivery);
        let id = outbox.create(self.session.clone(), jiff::Timestamp::now());
        outbox.files(id, Upload::new(files, self.format.clone()));
        self.finish_incomplete(&outbox, id, loss)
    }

    pub(super) fn finish_incomplete(&self, outbox: &Outbox, id: SessionId, loss: Diagnostic) -> Pushed {
        outbox.finish(id, Finish::because(loss.clone()));
        Pushed::Incomplete { id, loss, report: outbox.close(self.delivery.max_wait, |_| false) }
    }

    fn spool(&self, mut upload: Upload, is_only_copy: bool) -> Result<(), String> {
        let root = &self.delivery.spool_root;
        let unwritable = |error: io::Error| format!("the spool {} cannot be written: {error}", root.display());
        let mut free_bytes = self.delivery.free_spool_bytes();
        let spool = self.delivery.create_spool().map_err(unwritable)?;
        let is_copied = spool.copy_files(&mut upload, &mut free_bytes);
        if (is_only_copy && !is_copied) || upload.files.iter().any(|file| file.is_temporary) {
            spool.discard();
            let what = if is_only_copy { "what came through the pipe" } else { "the converted file" };
            return Err(format!("the spool has no room for {what} (--spool-size)"));
        }
        let request = Request::Upload { session: self.session.clone(), upload };
        spool.write("0", &request, &[]).and_then(|()| spool.sync()).map_err(unwritable)
    }
}
