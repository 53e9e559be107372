//! Runs a format's reader over the body of an upload, and keeps a copy of the bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::rc::Rc;

use tempfile::TempPath;
use tracedock_formats::{Format, Outcome, ReadError, Recorder};
use tracedock_model::{DiagnosticCode, Stopped};

use super::original::OriginalSpool;
use super::target::Target;
use crate::error::{Code, Error, Result};

pub enum UploadBody {
    /// A body that is read as it arrives. `source` returns [`io::ErrorKind::WouldBlock`] now and then while it has no
    /// bytes.
    Stream { name: Option<String>, source: Box<dyn Read + Send> },
    /// The files of one run, and why the last of them is cut short, if it is.
    Files { files: Vec<(Option<String>, TempPath)>, fault: Option<String> },
}

impl UploadBody {
    pub fn file_names(&self) -> Vec<String> {
        match self {
            Self::Stream { name, .. } => name.iter().cloned().collect(),
            Self::Files { files, .. } => files.iter().filter_map(|(name, _)| name.clone()).collect(),
        }
    }
}

pub struct Finished {
    pub outcome: Outcome,
    pub originals: Vec<(Option<String>, OriginalSpool)>,
    /// Why the body ended early.
    pub fault: Option<String>,
}

pub fn read(
    body: UploadBody,
    hint: Option<&'static dyn Format>,
    recorder: &Recorder,
    target: &Target,
) -> Result<Finished> {
    let announce = |format| target.format.set(format);
    let (outcome, originals, fault, is_whole) = match body {
        UploadBody::Stream { name, source } => {
            let tee = Rc::new(RefCell::new(Tee { source, copy: OriginalSpool::default(), fault: None, refusal: None }));
            let source = Box::new(SharedTee(tee.clone()));
            let outcome = tracedock_formats::read_stream(name.clone(), source, hint, recorder, &announce);
            let tee = &mut *tee.borrow_mut();
            // The reader may stop before the end of the body, and the rest still belongs in the original.
            let wants_the_rest = (outcome.is_ok() && recorder.stopped().is_none()) || target.is_repeat();
            if wants_the_rest && tee.fault.is_none() {
                tee.drain(recorder);
            }
            if let Some(refusal) = tee.refusal.take().filter(|_| target.key.is_some()) {
                return Err(refusal);
            }
            let is_whole = wants_the_rest && tee.fault.is_none();
            (outcome, vec![(name, std::mem::take(&mut tee.copy))], tee.fault.take(), is_whole)
        }
        UploadBody::Files { files, fault } => {
            let copy = |(name, path): &(Option<String>, TempPath)| {
                Ok((name.clone(), OriginalSpool::copy_of(File::open(path)?)?))
            };
            let originals = files.iter().map(copy).collect::<io::Result<Vec<_>>>()?;
            report_duplicates(&originals, recorder);
            let is_whole = fault.is_none();
            fault.iter().for_each(|fault| recorder.report(DiagnosticCode::Truncated.loss(fault)));
            (tracedock_formats::read_files(files, hint, recorder, &announce), originals, fault, is_whole)
        }
    };
    if is_whole {
        let mut files: Vec<_> = originals.iter().map(|(_, spool)| spool.fingerprint()).collect();
        files.sort_unstable();
        let bytes: u64 = files.iter().map(|(bytes, _)| bytes).sum();
        target.fingerprint.set(Some(format!("{bytes}-{:08x}", crc32fast::hash(format!("{files:?}").as_bytes()))));
    }
    match (outcome, recorder.stopped()) {
        (Ok(outcome), _) => Ok(Finished { outcome, originals, fault }),
        (Err(_), Some(Stopped::Limit(limit))) => Err(limit.into()),
        (Err(ReadError::Io(error)), _) => Err(error.into()),
        (Err(ReadError::Unreadable(reason)), _) => {
            target.ingest.check_running()?;
            Err(Code::Unreadable.with(reason))
        }
    }
}

/// Warns of identical files, which overlapping globs send. Both are kept, since two processes can write the same
/// profile.
fn report_duplicates(files: &[(Option<String>, OriginalSpool)], recorder: &Recorder) {
    let mut seen = HashMap::new();
    for (name, spool) in files.iter().filter(|(_, spool)| spool.bytes() > 0) {
        let name = name.as_deref().unwrap_or("a file with no name");
        if let Some(first) = seen.insert(spool.fingerprint(), name) {
            let message = format!("{name} has the same bytes as {first}, so its events may be counted twice");
            recorder.report(DiagnosticCode::DuplicateFile.warning(message));
        }
    }
}

/// Copies a body as the reader takes it.
struct Tee {
    source: Box<dyn Read + Send>,
    copy: OriginalSpool,
    fault: Option<String>,
    /// The fault, if it is a limit that a retry would meet again.
    refusal: Option<Error>,
}

impl Tee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.source.read(buffer).and_then(|bytes| self.copy.write_all(&buffer[..bytes]).map(|()| bytes));
        if let Some(error) = read.as_ref().err().filter(|error| error.kind() != io::ErrorKind::WouldBlock) {
            self.fault = Some(error.to_string());
            let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<Error>());
            self.refusal = cause.filter(|cause| cause.code == Code::LimitExceeded).cloned();
        }
        read
    }

    fn drain(&mut self, recorder: &Recorder) {
        let mut buffer = vec![0; 64 << 10];
        while self.fault.is_none() {
            match self.read(&mut buffer) {
                Ok(0) => return,
                Err(_) if recorder.has_content() => recorder.commit(),
                _ => {}
            }
        }
        if let Some(fault) = &self.fault {
            recorder.report(DiagnosticCode::Truncated.loss(format!("the upload broke off: {fault}")));
        }
    }
}

struct SharedTee(Rc<RefCell<Tee>>);

impl Read for SharedTee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}
