//! Files: runs a format's reader over an upload and writes what it finds to a session.

mod original;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use original::OriginalSpool;
use ring::digest::{SHA256, digest};
use tempfile::TempPath;
use tokio::runtime::Handle;
use tokio::sync::OwnedSemaphorePermit;
use tracedock_formats::{Format, Original, Outcome, ReadError, Recorder};
use tracedock_model::{
    Batch, Diagnostic, DiagnosticCode, Ending, FINISHED, FileClock, Session, SessionId, Sink, Stopped,
};

use super::stream::LEASE_WAIT;
use crate::error::{Code, Error, Result};
use crate::ingest::writer::Writer;
use crate::ingest::{Ingest, NewSession};
use crate::session::lifecycle;
use crate::session::naming::check_text;

pub struct Upload {
    pub destination: Destination,
    /// Found from the content if not given.
    pub format: Option<&'static dyn Format>,
    /// Makes a retry harmless. An upload that has one is stored whole or not at all.
    pub key: Option<String>,
    pub body: UploadBody,
    pub slot: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub enum Destination {
    /// Its format comes from the file, and so does its name if it has none.
    New(NewSession),
    Existing(SessionId),
}

pub enum UploadBody {
    /// Read as it arrives. It returns [`io::ErrorKind::WouldBlock`] now and then while it has nothing.
    Stream { name: Option<String>, source: Box<dyn Read + Send> },
    /// The files of one run, and why the last of them is cut short, if it is.
    Files { files: Vec<(Option<String>, TempPath)>, fault: Option<String> },
}

impl UploadBody {
    pub fn first_name(&self) -> Option<&str> {
        match self {
            Self::Stream { name, .. } => name.as_deref(),
            Self::Files { files, .. } => files.first()?.0.as_deref(),
        }
    }
}

impl Ingest {
    /// Waits for a turn to upload.
    pub async fn upload_slot(&self) -> Result<OwnedSemaphorePermit> {
        self.check_running()?;
        self.space.check_for_files()?;
        let slot = tokio::time::timeout(LEASE_WAIT, self.upload_slots.clone().acquire_owned()).await;
        let limit = self.options.max_uploads;
        let full =
            || Code::Overloaded.with(format!("{limit} uploads are under way (--max-uploads); try again shortly"));
        slot.map_err(|_| full())?.map_err(|_| full())
    }

    pub async fn upload(self: &Arc<Self>, mut upload: Upload) -> Result<Session> {
        check_text("the idempotency key", upload.key.as_deref().unwrap_or_default(), 256)?;
        match &mut upload.destination {
            Destination::New(new) => {
                new.check()?;
                new.id = upload.key.as_deref().map(|key| session_id_for(new.owner.as_deref(), key));
            }
            Destination::Existing(id) => {
                let session = self.store.session(*id).await?;
                // A retry of a stored upload succeeds even if the stream has been finished since.
                if !(session.is_stream && holds(&session, upload.key.as_ref())) {
                    lifecycle::check_takes_files(&session)?;
                }
            }
        }
        let ingest = self.clone();
        self.run_blocking(move || run(ingest, upload)).await
    }
}

/// Every attempt at one upload arrives at the same session, on any server. Another sender's key never does.
fn session_id_for(owner: Option<&str>, key: &str) -> SessionId {
    let key = owner.map_or_else(|| key.to_owned(), |owner| format!("{owner}\0{key}"));
    let bytes = digest(&SHA256, key.as_bytes()).as_ref()[..16].try_into().expect("the digest is longer than a UUID");
    SessionId(uuid::Builder::from_custom_bytes(bytes).into_uuid())
}

fn holds(session: &Session, key: Option<&String>) -> bool {
    key.is_some_and(|key| session.upload_keys.contains(key))
}

fn run(ingest: Arc<Ingest>, upload: Upload) -> Result<Session> {
    let Upload { destination, format: hint, key, body, slot: _slot } = upload;
    let is_new = matches!(destination, Destination::New(_));
    let target = Rc::new(Target {
        ingest: ingest.clone(),
        destination,
        key,
        format: Cell::new(""),
        has_start: Cell::new(false),
        fingerprint: Cell::new(None),
        writer: RefCell::new(Ok(None)),
    });
    let recorder = Recorder::new(Box::new(TargetSink(target.clone())), ingest.limits.clone());
    if !is_new {
        target.with_writer(|writer| {
            recorder.resume_clocks(file_clocks(writer));
            target.has_start.set(writer.session().totals.has_content);
            // A pipe may last for hours, and must not hold up the compaction of other large sessions. So the session
            // counts among the readers' memory instead.
            recorder.occupy(writer.contents.weight());
            writer.reserved_memory = None;
        })?;
    }

    let read = read(body, hint, &recorder, &target).and_then(|read| {
        let stopped = recorder.stopped();
        match (&stopped, &read.fault) {
            (Some(Stopped::Limit(limit)), _) if !recorder.has_content() => return Err(limit.clone().into()),
            // A retry may find the memory free, and a key promises that the upload is stored whole or not at all.
            (Some(Stopped::Limit(limit)), _) if limit.is_shared() && target.key.is_some() => {
                return Err(limit.clone().into());
            }
            (Some(Stopped::Limit(limit)), _) => {
                recorder.report(Diagnostic::loss(DiagnosticCode::LimitExceeded, limit.to_string()))
            }
            (Some(Stopped::Sink(reason)), _) | (None, Some(reason)) if target.key.is_some() => {
                ingest.space.check_for_files()?;
                return Err(
                    Code::Unavailable.with(format!("the upload broke off and nothing of it is stored: {reason}"))
                );
            }
            _ => {}
        }
        target.format.set(read.outcome.format);
        recorder.flush();
        Ok((stopped.is_some() || read.fault.is_some(), read))
    });

    let writer = target.writer.replace(Ok(None));
    let (mut writer, (is_cut, read)) = match (writer, read) {
        (Ok(Some(writer)), _) if holds(writer.session(), target.key.as_ref()) => {
            let session = if is_new { writer.end(Ending::now(FINISHED)) } else { writer.close(|_| {}) }?;
            return check_is_the_same_upload(session, &target);
        }
        (Ok(Some(writer)), Ok(read)) if writer.failure().is_none() => (writer, read),
        (Ok(Some(writer)), read) => return Err(abandon(writer, is_new, read.err())),
        (Err(error), _) | (Ok(None), Err(error)) => return Err(error),
        (Ok(None), Ok(_)) => unreachable!("the last flush opens the writer"),
    };
    writer.upload.fingerprint = target.fingerprint.take();
    let is_stopped = is_cut && ingest.stopping.is_cancelled();
    let reason = if is_stopped { DiagnosticCode::ServerStopped.as_str() } else { FINISHED };
    if is_stopped && !is_new {
        writer.report(Diagnostic::loss(DiagnosticCode::ServerStopped, "the server stopped while it added a file"));
    }
    store(writer, read, recorder.file_clocks(), is_new.then(|| Ending::now(reason)))
}

/// A session of storage version 1 has only the origin of its files.
fn file_clocks(writer: &Writer) -> Vec<FileClock> {
    let session = writer.session();
    match writer.contents.file_origin_ns.filter(|_| session.file_clocks.is_empty()) {
        Some(origin_ns) => vec![FileClock::from_origin(&session.format, origin_ns, session.totals.range)],
        None => session.file_clocks.clone(),
    }
}

/// Answering "stored" for other bytes under a used key would lose them in silence.
fn check_is_the_same_upload(session: Session, target: &Target) -> Result<Session> {
    let stored = target.key.as_ref().and_then(|key| session.upload_fingerprints.get(key));
    match (stored, target.fingerprint.take()) {
        (Some(stored), Some(sent)) if *stored != sent => Err(Code::Conflict.with(format!(
            "session {} holds other bytes under this Idempotency-Key; give each upload a key of its own",
            session.id
        ))),
        _ => Ok(session),
    }
}

/// Gives up the lease, and removes a session that was made for this upload and got no events.
fn abandon(writer: Writer, is_new: bool, error: Option<Error>) -> Error {
    let error = writer.failure().cloned().or(error).expect("an upload is abandoned for a reason");
    let ingest = writer.ingest().clone();
    let session = writer.session();
    if is_new && !session.totals.has_content {
        // If this fails too, the janitor ends the session as empty.
        drop(Handle::current().block_on(ingest.delete(session.id)));
    }
    error
}

struct Finished {
    outcome: Outcome,
    originals: Vec<(Option<String>, OriginalSpool)>,
    /// Why the body ended early.
    fault: Option<String>,
}

fn read(body: UploadBody, hint: Option<&'static dyn Format>, recorder: &Recorder, target: &Target) -> Result<Finished> {
    let announce = |format| target.format.set(format);
    let (outcome, originals, fault, is_whole) = match body {
        UploadBody::Stream { name, source } => {
            let tee = Rc::new(RefCell::new(Tee { source, copy: OriginalSpool::default(), fault: None, refusal: None }));
            let outcome = tracedock_formats::read_stream(
                name.clone(),
                Box::new(SharedTee(tee.clone())),
                hint,
                recorder,
                &announce,
            );
            let tee = &mut *tee.borrow_mut();
            // The reader may be done before the body is. What follows belongs to the original.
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
            report_twins(&originals, recorder);
            let is_whole = fault.is_none();
            fault.iter().for_each(|fault| recorder.report(Diagnostic::loss(DiagnosticCode::Truncated, fault)));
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

/// Overlapping globs send a file twice. Two processes may also write the same profile, so both are kept.
fn report_twins(files: &[(Option<String>, OriginalSpool)], recorder: &Recorder) {
    let mut seen = std::collections::HashMap::new();
    for (name, spool) in files.iter().filter(|(_, spool)| spool.bytes() > 0) {
        let name = name.as_deref().unwrap_or("a file with no name");
        if let Some(twin) = seen.insert(spool.fingerprint(), name) {
            let message = format!("{name} has the same bytes as {twin}, so its events may be counted twice");
            recorder.report(Diagnostic::warning(DiagnosticCode::DuplicateFile, message));
        }
    }
}

fn store(mut writer: Writer, read: Finished, clocks: Vec<FileClock>, ending: Option<Ending>) -> Result<Session> {
    if writer.upload.key.is_none() && writer.ingest().stopping.is_cancelled() {
        // There may be no time for the original.
        writer.commit_with(|_| {})?;
    }
    let originals = match read.outcome.original {
        Original::AsSent => read.originals,
        Original::Replaced { name, file } => vec![(Some(name), OriginalSpool::copy_of(file.reopen()?)?)],
        Original::Withheld => Vec::new(),
    };
    for (name, spool) in originals {
        if let Err(error) = spool.add_to(&mut writer, name) {
            return Err(abandon(writer, ending.is_some(), Some(error)));
        }
    }
    let format = read.outcome.format;
    match ending {
        Some(ending) => writer.end(ending),
        None => writer.close(move |session| {
            session.stream.last_heard = Timestamp::now();
            session.file_clocks.clone_from(&clocks);
            if session.format == "stream" && session.stream.received == 0 {
                format.clone_into(&mut session.format);
            }
        }),
    }
}

/// The session that an upload goes to. It is opened by the first batch, so a refused upload never makes one.
struct Target {
    ingest: Arc<Ingest>,
    destination: Destination,
    key: Option<String>,
    format: Cell<&'static str>,
    /// The session had events before this upload, which settles its start whatever the files' clocks say.
    has_start: Cell<bool>,
    /// Of the whole body, once that has been read.
    fingerprint: Cell<Option<String>>,
    writer: RefCell<Result<Option<Writer>>>,
}

impl Target {
    fn with_writer<T>(&self, work: impl FnOnce(&mut Writer) -> T) -> Result<T> {
        let slot = &mut *self.writer.borrow_mut();
        if matches!(slot, Ok(None)) {
            *slot = self.open().map(Some);
        }
        Ok(work(slot.as_mut().map_err(|error| error.clone())?.as_mut().expect("it was just opened")))
    }

    /// Whether the session is open, and an earlier attempt has stored this upload in it.
    fn is_repeat(&self) -> bool {
        matches!(&*self.writer.borrow(), Ok(Some(writer)) if holds(writer.session(), self.key.as_ref()))
    }

    fn open(&self) -> Result<Writer> {
        let opening = match self.destination.clone() {
            Destination::Existing(id) => Handle::current().block_on(self.ingest.open_writer(id, LEASE_WAIT)),
            Destination::New(new) => {
                let format = self.format.get().to_owned();
                let name = if new.name.is_empty() { format.clone() } else { new.name };
                Handle::current().block_on(self.ingest.create_writer(NewSession { name, format, ..new }, LEASE_WAIT))
            }
        };
        let mut writer = opening?.into_writer()?;
        writer.upload.adds_to_stream = matches!(self.destination, Destination::Existing(_));
        writer.upload.key = self.key.clone().filter(|key| !holds(writer.session(), Some(key)));
        Ok(writer)
    }

    fn as_sink(&self, work: impl FnOnce(&mut Writer) -> Result<(), Stopped>) -> Result<(), Stopped> {
        let worked = self.with_writer(|writer| {
            if holds(writer.session(), self.key.as_ref()) {
                return Err(Stopped::Sink("an earlier attempt stored this upload".to_owned()));
            }
            work(writer)
        });
        worked
            .and_then(|result| self.ingest.check_running().map(|()| result))
            .map_err(|error| Stopped::Sink(error.detail))?
    }
}

/// The recorder's handle on a target that the upload keeps using.
struct TargetSink(Rc<Target>);

impl Sink for TargetSink {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        if self.0.has_start.get() {
            batch.started_at_unix_ns = None;
        }
        self.0.as_sink(|writer| {
            writer.write(batch).and_then(|()| writer.require_space(self.0.ingest.space.check_for_files()))
        })
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        self.0.as_sink(Sink::commit)
    }

    fn batch_bytes(&self) -> usize {
        self.0.ingest.writer_share()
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
        self.fault.iter().for_each(|fault| {
            recorder.report(Diagnostic::loss(DiagnosticCode::Truncated, format!("the upload broke off: {fault}")))
        });
    }
}

struct SharedTee(Rc<RefCell<Tee>>);

impl Read for SharedTee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.borrow_mut().read(buffer)
    }
}
