//! The session that an upload goes to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use tokio::runtime::Handle;
use tracedock_formats::FORMATS;
use tracedock_model::{Batch, Projects, Session, SessionId, Sink, Stopped};

use crate::error::Result;
use crate::ingest::sources::stream::LEASE_WAIT;
use crate::ingest::writer::Writer;
use crate::ingest::{Ingest, NewSession};

#[derive(Clone)]
pub enum Destination {
    /// A new session, which takes its format from the file. It is named after its files if it has no name.
    New(NewSession),
    /// A session in one of these projects.
    Existing(Projects, SessionId),
}

/// Whether an earlier attempt has stored the upload with this key.
pub fn holds_upload(session: &Session, key: Option<&String>) -> bool {
    key.is_some_and(|key| session.upload_keys.contains(key))
}

/// The session is opened by the upload's first batch, so a refused upload never creates one.
pub struct Target {
    pub ingest: Arc<Ingest>,
    pub destination: Destination,
    pub key: Option<String>,
    pub file_names: Vec<String>,
    pub format: Cell<&'static str>,
    /// The session had events before this upload, so its start time is fixed whatever the files' clocks say.
    pub has_start: Cell<bool>,
    /// The size and checksum of the whole body, once that has been read.
    pub fingerprint: Cell<Option<String>>,
    pub writer: RefCell<Result<Option<Writer>>>,
}

impl Target {
    pub fn with_writer<T>(&self, work: impl FnOnce(&mut Writer) -> T) -> Result<T> {
        let slot = &mut *self.writer.borrow_mut();
        if matches!(slot, Ok(None)) {
            *slot = self.open().map(Some);
        }
        Ok(work(slot.as_mut().map_err(|error| error.clone())?.as_mut().expect("it was just opened")))
    }

    /// Whether the session is open, and an earlier attempt has stored this upload in it.
    pub fn is_repeat(&self) -> bool {
        matches!(&*self.writer.borrow(), Ok(Some(writer)) if holds_upload(writer.session(), self.key.as_ref()))
    }

    fn default_name(&self) -> String {
        let file_names: Vec<_> = self.file_names.iter().map(String::as_str).collect();
        let format = FORMATS.iter().find(|format| format.name() == self.format.get());
        let first_name = file_names.first().filter(|name| !name.is_empty()).copied().unwrap_or(self.format.get());
        format.and_then(|format| format.name_run(&file_names)).unwrap_or_else(|| first_name.to_owned())
    }

    fn open(&self) -> Result<Writer> {
        let opening = match self.destination.clone() {
            Destination::Existing(projects, id) => {
                Handle::current().block_on(self.ingest.open_writer(&projects, id, LEASE_WAIT))
            }
            Destination::New(new) => {
                let format = self.format.get().to_owned();
                let name = if new.name.is_empty() { self.default_name() } else { new.name };
                Handle::current().block_on(self.ingest.create_writer(NewSession { name, format, ..new }, LEASE_WAIT))
            }
        };
        let mut writer = opening?.into_writer()?;
        writer.upload.adds_to_stream = matches!(self.destination, Destination::Existing(..));
        writer.upload.key = self.key.clone().filter(|key| !holds_upload(writer.session(), Some(key)));
        Ok(writer)
    }

    fn as_sink(&self, work: impl FnOnce(&mut Writer) -> Result<(), Stopped>) -> Result<(), Stopped> {
        let worked = self.with_writer(|writer| {
            if holds_upload(writer.session(), self.key.as_ref()) {
                return Err(Stopped::Sink("an earlier attempt stored this upload".to_owned()));
            }
            work(writer)
        });
        worked
            .and_then(|result| self.ingest.check_running().map(|()| result))
            .map_err(|error| Stopped::Sink(error.detail))?
    }
}

/// Lets the recorder write to a target that the upload also uses.
pub struct TargetSink(pub Rc<Target>);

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
