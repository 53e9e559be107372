//! Uploads: runs a format's reader over one or more files, and writes what it finds to a session.

mod body;
mod original;
mod slots;
mod target;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub use body::UploadBody;
use jiff::Timestamp;
use original::OriginalSpool;
use ring::digest::{SHA256, digest};
use slots::UploadSlot;
pub use slots::UploadSlots;
pub use target::Destination;
use target::{Target, TargetSink, holds_upload};
use tokio::runtime::Handle;
use tracedock_formats::{Format, Original, Recorder};
use tracedock_model::{DiagnosticCode, Ending, FINISHED, FileClock, Session, SessionId, Stopped};

use crate::error::{Code, Error, Result};
use crate::ingest::writer::Writer;
use crate::ingest::{Ingest, Sender};
use crate::session::lifecycle;

pub struct Upload {
    pub destination: Destination,
    /// Found from the content if not given.
    pub format: Option<&'static dyn Format>,
    /// Makes a retry harmless. An upload that has one is stored whole or not at all.
    pub key: Option<String>,
    pub body: UploadBody,
    pub slot: UploadSlot,
}

impl Ingest {
    pub async fn upload(self: &Arc<Self>, mut upload: Upload) -> Result<Session> {
        match &mut upload.destination {
            Destination::New(new) => {
                new.check()?;
                new.id = upload.key.as_deref().map(|key| session_id_for(&new.sender, key));
            }
            Destination::Existing(projects, id) => {
                let session = self.store.session(projects, *id).await?;
                // A retry of a stored upload succeeds even if the stream has been finished since.
                if !session.is_stream || !holds_upload(&session, upload.key.as_ref()) {
                    lifecycle::check_takes_files(&session)?;
                }
            }
        }
        let ingest = self.clone();
        self.run_blocking(move || run(ingest, upload)).await
    }
}

/// Derives the id from the key and its sender, so that every attempt at an upload reaches the same session on any
/// server, and another sender's key never does.
fn session_id_for(Sender { project, name }: &Sender, key: &str) -> SessionId {
    let key = name.as_ref().map_or_else(|| key.to_owned(), |name| format!("{name}\0{key}"));
    // No name or key holds a NUL, so the three forms never meet.
    let key = if project.is_default() { key } else { format!("\0{project}\0{key}") };
    let bytes = digest(&SHA256, key.as_bytes()).as_ref()[..16].try_into().expect("the digest is longer than a UUID");
    SessionId(uuid::Builder::from_custom_bytes(bytes).into_uuid())
}

fn run(ingest: Arc<Ingest>, upload: Upload) -> Result<Session> {
    let Upload { destination, format: hint, key, body, slot: _slot } = upload;
    let is_new = matches!(destination, Destination::New(_));
    let target = Rc::new(Target {
        ingest: ingest.clone(),
        destination,
        key,
        file_names: body.file_names(),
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
            // An upload from a pipe may last for hours, and must not hold up the compaction of other large sessions. So
            // its session is charged to the readers' memory instead.
            recorder.occupy(writer.contents.weight());
            writer.reserved_memory = None;
        })?;
    }

    let read = body::read(body, hint, &recorder, &target).and_then(|read| {
        let stopped = recorder.stopped();
        match (&stopped, &read.fault) {
            (Some(Stopped::Limit(limit)), _) if !recorder.has_content() => return Err(limit.clone().into()),
            // A keyed upload is stored whole or not at all, and its retry may find the shared memory free.
            (Some(Stopped::Limit(limit)), _) if limit.is_shared() && target.key.is_some() => {
                return Err(limit.clone().into());
            }
            (Some(Stopped::Limit(limit)), _) => recorder.report(DiagnosticCode::LimitExceeded.loss(limit.to_string())),
            (Some(Stopped::Sink(reason)), _) | (None, Some(reason)) if target.key.is_some() => {
                ingest.space.check_for_files()?;
                let detail = format!("the upload broke off and nothing of it is stored: {reason}");
                return Err(Code::Unavailable.with(detail));
            }
            _ => {}
        }
        target.format.set(read.outcome.format);
        recorder.flush();
        Ok((stopped.is_some() || read.fault.is_some(), read))
    });

    let writer = target.writer.replace(Ok(None));
    let (mut writer, (ended_early, read)) = match (writer, read) {
        (Ok(Some(writer)), _) if holds_upload(writer.session(), target.key.as_ref()) => {
            let session = if is_new { writer.end(Ending::now(FINISHED)) } else { writer.close(|_| {}) }?;
            return check_is_the_same_upload(session, &target);
        }
        (Ok(Some(writer)), Ok(read)) if writer.failure().is_none() => (writer, read),
        (Ok(Some(writer)), _) if is_new && target.key.is_none() && writer.is_at_quota() => {
            let refusal = writer.failure().cloned().expect("the quota is its failure");
            // What arrived stays, and its diagnostics say why the rest is missing.
            writer.end(Ending::now(DiagnosticCode::StorageFailed))?;
            return Err(refusal);
        }
        (Ok(Some(writer)), read) => return Err(abandon(writer, is_new, read.err())),
        (Err(error), _) | (Ok(None), Err(error)) => return Err(error),
        (Ok(None), Ok(_)) => unreachable!("the last flush opens the writer"),
    };
    writer.upload.fingerprint = target.fingerprint.take();
    let is_stopped = ended_early && ingest.stopping.is_cancelled();
    let reason = if is_stopped { DiagnosticCode::ServerStopped.as_str() } else { FINISHED };
    if is_stopped && !is_new {
        writer.report(DiagnosticCode::ServerStopped.loss("the server stopped while it added a file"));
    }
    store(writer, read, recorder.file_clocks(), is_new.then(|| Ending::now(reason)))
}

/// The clocks of the stream's earlier files. A session of storage version 1 recorded only their origin.
fn file_clocks(writer: &Writer) -> Vec<FileClock> {
    let session = writer.session();
    match writer.contents.file_origin_ns.filter(|_| session.file_clocks.is_empty()) {
        Some(origin_ns) => vec![FileClock::from_origin(&session.format, origin_ns, session.totals.range)],
        None => session.file_clocks.clone(),
    }
}

/// Refuses different bytes under a key that is already used, since acknowledging them would lose them silently.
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
        // If the deletion fails too, background work frees the lease and the session ends as empty.
        drop(Handle::current().block_on(ingest.delete(&session.project.clone().into(), session.id, true, None)));
    }
    error
}

fn store(mut writer: Writer, read: body::Finished, clocks: Vec<FileClock>, ending: Option<Ending>) -> Result<Session> {
    if writer.upload.key.is_none() && writer.ingest().stopping.is_cancelled() {
        // The events are committed first, since a stopping server may have no time to store the original.
        writer.commit_with(|_| {})?;
    }
    let originals = match read.outcome.original {
        Original::AsSent => read.originals,
        Original::Replaced { name, file } => vec![(Some(name), OriginalSpool::copy_of(file.reopen()?)?)],
        Original::Withheld => Vec::new(),
    };
    let added = originals.into_iter().try_for_each(|(name, spool)| spool.add_to(&mut writer, name));
    if let Err(error) = added.and_then(|()| writer.reserve_the_rest()) {
        return Err(abandon(writer, ending.is_some(), Some(error)));
    }
    let format = read.outcome.format;
    match ending {
        Some(ending) => writer.end_with(ending, move |session| session.file_clocks.clone_from(&clocks)),
        None => writer.close(move |session| {
            session.stream.last_heard = Timestamp::now();
            session.file_clocks.clone_from(&clocks);
            if session.format == "stream" && session.stream.received == 0 {
                format.clone_into(&mut session.format);
            }
        }),
    }
}
