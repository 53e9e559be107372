//! Uploads files as one session, and spools them if the server does not take them.

use std::io;
use std::path::PathBuf;

use tempfile::NamedTempFile;
use tracedock_model::{Diagnostic, SessionId};

use super::Delivery;
use super::files::{LocalFile, Progress, Upload, open_pipe};
use super::outbox::{Outbox, Report};
use super::request::{Finish, Request, StoredSession};
use super::retry::retry;
use super::spool::Spool;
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
    /// A followed file lacks its end, for the reason in `loss`. The report says whether it reached the server.
    Incomplete {
        id: SessionId,
        loss: Diagnostic,
        report: Report,
    },
}

impl Push<'_> {
    /// Each path is a file, a folder, a named pipe, or `-` for standard input. There must be at least one.
    pub fn send(mut self, paths: &[PathBuf]) -> Result<Pushed, Error> {
        let mut files = Vec::new();
        // Each copy is removed when it is dropped, so they are held until the upload has ended.
        let mut pipe_copies = Vec::new();
        for path in paths {
            let Some(mut pipe) = open_pipe(path)? else {
                files.extend(LocalFile::find(path)?);
                continue;
            };
            let mut copy = NamedTempFile::new()?;
            let bytes = io::copy(&mut pipe, &mut copy)
                .map_err(|error| Error::Invalid(format!("cannot copy the pipe to a file: {error}")))?;
            files.push(LocalFile::whole(None, copy.path().to_owned(), bytes));
            pipe_copies.push(copy);
        }
        if files.is_empty() {
            return Err(Error::Invalid(format!("{} holds no files", paths[0].display())));
        }
        let folder = paths[0].canonicalize().ok().filter(|_| paths[0].is_dir());
        self.session.name = self.session.name.or_else(|| Some(folder?.file_name()?.to_string_lossy().into_owned()));
        self.upload(files)
    }

    pub(super) fn upload(&self, files: Vec<LocalFile>) -> Result<Pushed, Error> {
        let mut upload = Upload::new(files, self.format.clone());
        upload.progress = Some(self.progress.clone());
        let request = Request::Upload { session: self.session.clone(), upload: upload.clone() };
        // A file can be pushed again once the token is right, but what came through a pipe exists only here.
        let is_only_copy = upload.files.iter().any(|file| file.name.is_none());
        match retry(self.delivery.max_wait, || request.send(&self.delivery.client, &[])) {
            Ok(session) => Ok(Pushed::Stored(session)),
            Err(error) if error.is_transient() || (is_only_copy && !error.is_bad_upload()) => {
                self.spool(upload, is_only_copy).map_err(|why| Error::Invalid(format!("{error}; {why}")))?;
                Ok(Pushed::Spooled(error))
            }
            Err(error) => Err(error),
        }
    }

    /// A plain upload cannot say that its file lacks the end, so this creates, fills and finishes a session.
    pub(super) fn upload_incomplete(&self, file: LocalFile, loss: Diagnostic) -> Pushed {
        let outbox = Outbox::open(self.delivery);
        let id = outbox.create(self.session.clone(), None, jiff::Timestamp::now());
        outbox.files(id, Upload::new(vec![file], self.format.clone()));
        self.finish_incomplete(&outbox, id, loss)
    }

    pub(super) fn finish_incomplete(&self, outbox: &Outbox, id: SessionId, loss: Diagnostic) -> Pushed {
        outbox.finish(id, Finish::because(loss.clone()));
        Pushed::Incomplete { id, loss, report: outbox.close(self.delivery.max_wait, |_| false) }
    }

    fn spool(&self, mut upload: Upload, must_copy: bool) -> Result<(), String> {
        let root = &self.delivery.spool_root;
        let unwritable = |error: io::Error| format!("the spool {} cannot be written: {error}", root.display());
        let mut free_bytes = self.delivery.free_spool_bytes();
        let spool = Spool::create(root, self.delivery.client.url()).map_err(unwritable)?;
        if !spool.copy_files(&mut upload, &mut free_bytes) && must_copy {
            spool.discard();
            return Err("the spool has no room for what came through the pipe (--spool-size)".to_owned());
        }
        let request = Request::Upload { session: self.session.clone(), upload };
        spool.write("0", &request, &[]).and_then(|()| spool.sync()).map_err(unwritable)
    }
}
