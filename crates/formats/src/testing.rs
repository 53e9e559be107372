//! Runs readers and writers in memory, for their tests.

use std::cell::RefCell;
use std::io::{Cursor, Read, Write};
use std::rc::Rc;

pub use tracedock_analysis::testing::Loaded;
use tracedock_model::limits::Limits;
use tracedock_model::{Batch, Counts, DiagnosticCode, Sink, Stopped};

use crate::common::input::read_with;
use crate::{Export, ExportOptions, Format, Original, ReadError, Recorder};

/// A sink whose contents the test can still read after a recorder has taken ownership of it.
struct Shared(Rc<RefCell<Loaded>>);

impl Sink for Shared {
    fn write(&mut self, batch: &mut Batch) -> Result<(), Stopped> {
        self.0.borrow_mut().write(batch)
    }

    fn commit(&mut self) -> Result<(), Stopped> {
        Ok(())
    }
}

/// Loads what `record` records. As in the server, a limit is a loss after some events and a refusal before any.
pub fn record(
    limits: Limits,
    record: impl FnOnce(&Recorder) -> Result<&'static str, ReadError>,
) -> Result<Loaded, ReadError> {
    let loaded = Rc::new(RefCell::new(Loaded::default()));
    let recorder = Recorder::new(Box::new(Shared(loaded.clone())), limits);
    let format = record(&recorder);
    match recorder.stopped() {
        Some(stopped) if !recorder.has_content() => return Err(ReadError::unreadable(stopped.to_string())),
        Some(stopped) => recorder.report(DiagnosticCode::LimitExceeded.loss(stopped.to_string())),
        None => {}
    }
    recorder.flush();
    Ok(Loaded { format: format?, ..loaded.take() })
}

/// Loads events that a test records by hand. Their times stay as they are.
pub fn recorded(fill: impl FnOnce(&Recorder)) -> Loaded {
    let fill = |recorder: &Recorder| {
        recorder.set_origin(0);
        fill(recorder);
        Ok("test")
    };
    record(Limits::default(), fill).unwrap()
}

/// Reads one file as an upload with no name and no format hint.
pub fn read(bytes: impl AsRef<[u8]>) -> Result<Loaded, ReadError> {
    read_within(Limits::default(), bytes)
}

pub fn read_within(limits: Limits, bytes: impl AsRef<[u8]>) -> Result<Loaded, ReadError> {
    read_from(Cursor::new(bytes.as_ref().to_vec()), None, limits).map(|(loaded, _)| loaded)
}

/// Reads an upload with no name, and also gives what would be kept of its bytes.
pub fn read_from(
    source: impl Read + 'static,
    hint: Option<&'static dyn Format>,
    limits: Limits,
) -> Result<(Loaded, Original), ReadError> {
    let mut original = Original::AsSent;
    let loaded = record(limits, |recorder| {
        let outcome = crate::read_stream(None, Box::new(source), hint, recorder, &|_| {})?;
        original = outcome.original;
        Ok(outcome.format)
    })?;
    Ok((loaded, original))
}

/// Reads a file that arrives in pieces. Also gives the counts that were visible while it waited after each piece.
pub fn read_growing(format: &'static dyn Format, pieces: &[&[u8]]) -> (Vec<Counts>, Loaded) {
    let loaded = Rc::new(RefCell::new(Loaded::default()));
    let seen = Rc::new(RefCell::new(Vec::new()));
    let recorder = Recorder::new(Box::new(Shared(loaded.clone())), Limits::default());
    let mut pieces: Vec<_> = pieces.iter().rev().map(|piece| Cursor::new(piece.to_vec())).collect();
    let loaded_in_pipe = loaded.clone();
    let seen_in_pipe = seen.clone();
    let recorder_in_pipe = recorder.clone();
    let pipe = read_with(move |out| {
        while let Some(piece) = pieces.last_mut() {
            if let bytes @ 1.. = piece.read(out)? {
                return Ok(bytes);
            }
            pieces.pop();
            recorder_in_pipe.flush();
            seen_in_pipe.borrow_mut().push(loaded_in_pipe.borrow().counts());
        }
        Ok(0)
    });
    crate::read_stream(None, Box::new(pipe), Some(format), &recorder, &|_| {}).unwrap();
    recorder.flush();
    (seen.take(), loaded.take())
}

/// Reads named files as one run.
pub fn read_run(files: &[(&str, &[u8])]) -> Result<Loaded, ReadError> {
    let spool = |&(name, bytes): &(&str, &[u8])| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(bytes).unwrap();
        (Some(name.to_owned()), file.into_temp_path())
    };
    let files = files.iter().map(spool).collect();
    record(Limits::default(), |recorder| Ok(crate::read_files(files, None, recorder, &|_| {})?.format))
}

/// The bytes of a file under `tests/fixtures`.
pub fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

impl Export {
    /// The whole file, with the default options.
    pub fn to_bytes(&self, loaded: &Loaded) -> Vec<u8> {
        let mut bytes = Vec::new();
        (self.write)(loaded, &ExportOptions::default(), &mut bytes).unwrap();
        bytes
    }
}
