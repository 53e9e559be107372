//! Reads a file with nothing recorded or reported, to learn what must be known before the files of a run are read.

use std::io;

use tracedock_model::limits::Limits;
use tracedock_model::{Batch, FileClock, Sink, Stopped};

use crate::{Input, ReadError, Recorder, UploadedFile};

/// How much of a file is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    FirstEvents,
    Whole,
}

struct Discard(Extent);

impl Sink for Discard {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        let is_enough = self.0 == Extent::FirstEvents && batch.time_range().bounds().is_some();
        batch.clear();
        if is_enough { Err(Stopped::Sink("the dry run is over".to_owned())) } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }

    fn batch_bytes(&self) -> usize {
        64 << 10
    }
}

/// A recorder that has the limits of `recorder` and keeps nothing.
pub fn scratch(recorder: &Recorder, extent: Extent) -> Recorder {
    within(recorder.limits().clone(), extent)
}

/// A recorder that keeps nothing.
pub fn within(limits: Limits, extent: Extent) -> Recorder {
    Recorder::new(Box::new(Discard(extent)), limits)
}

/// Opens the file with a [`scratch`] recorder of its own.
pub fn open(file: &UploadedFile, recorder: &Recorder, extent: Extent) -> io::Result<(Input, Recorder)> {
    let scratch = scratch(recorder, extent);
    file.begin_clock(&scratch);
    Ok((file.open(&scratch)?, scratch))
}

/// Reads the file with `read` and returns its clock, if it has times.
pub fn clock(
    file: &UploadedFile,
    recorder: &Recorder,
    extent: Extent,
    read: impl FnOnce(&mut Input, &Recorder) -> Result<(), ReadError>,
) -> io::Result<Option<FileClock>> {
    let (mut input, scratch) = open(file, recorder, extent)?;
    // An error is ignored here, because it is reported when the file is really read.
    read(&mut input, &scratch).ok();
    scratch.flush();
    Ok(scratch.file_clocks().pop())
}
