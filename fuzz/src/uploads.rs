//! Fuzzes files through the readers that the upload route uses.

use std::io::{Cursor, Write};

use tempfile::NamedTempFile;
use tracedock_formats::{FORMATS, Format, Outcome, ReadError, Recorder, read_files, read_stream};

use crate::sink::Session;
use crate::{parts, small_limits};

/// Reads a file as this format, whatever it looks like.
pub fn forced(format: &str, file: &[u8]) {
    let format = FORMATS.iter().find(|known| known.name() == format).expect("a target names a format");
    read_one(Some(*format), file);
}

/// Reads a file or an archive as what it looks like.
pub fn sniffed(file: &[u8]) {
    read_one(None, file);
}

/// Reads a file, and writes it in every format that suits it.
pub fn exported(file: &[u8]) {
    read_one(None, file).export();
}

/// Reads the files of one run. The parts of the input are a name and its file, in turn.
pub fn several(input: &[u8]) {
    let parts: Vec<_> = parts(input).collect();
    let spool = |&[name, bytes]: &[&[u8]; 2]| {
        let mut file = NamedTempFile::new().expect("there is scratch space");
        file.write_all(bytes).expect("there is scratch space");
        (Some(String::from_utf8_lossy(name).into_owned()), file.into_temp_path())
    };
    let files = parts.as_chunks().0.iter().take(small_limits().max_archive_members + 1).map(spool).collect();
    record(|recorder| read_files(files, None, recorder, &|_| {}));
}

fn read_one(format: Option<&'static dyn Format>, file: &[u8]) -> Session {
    record(|recorder| read_stream(None, Box::new(Cursor::new(file.to_vec())), format, recorder, &|_| {}))
}

fn record(read: impl FnOnce(&Recorder) -> Result<Outcome, ReadError>) -> Session {
    let session = Session::default();
    let recorder = Recorder::new(Box::new(session.clone()), small_limits());
    if let Err(ReadError::Io(error)) = read(&recorder) {
        panic!("a fault of the input was taken for one of scratch space: {error}");
    }
    recorder.flush();
    session.summarise();
    session
}
