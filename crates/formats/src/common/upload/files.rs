//! The files of a run, and the ways in which a reader goes through them.

use std::fs::File;
use std::io;
use std::rc::Rc;

use tempfile::TempPath;
use tracedock_model::DiagnosticCode;

use crate::common::input::FileProgress;
use crate::{Head, Input, ReadError, Recorder};

/// One file of a run. It is on disk, so a reader may open it more than once.
#[derive(Clone)]
pub struct UploadedFile {
    pub(super) name: Option<String>,
    pub(super) format: &'static str,
    pub(super) path: Rc<TempPath>,
    pub(super) progress: Rc<FileProgress>,
}

impl UploadedFile {
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or("a file with no name")
    }

    pub fn open(&self, recorder: &Recorder) -> io::Result<Input> {
        Input::open(self.name.clone(), Box::new(File::open(&*self.path)?), recorder, self.progress.clone())
    }

    pub fn begin_clock(&self, recorder: &Recorder) {
        recorder.begin_clock(self.format, self.name.as_deref());
    }
}

/// Runs `read` on each file, with a clock of its own. It fails only if every file does.
pub fn read_each(
    files: &[UploadedFile],
    recorder: &Recorder,
    mut read: impl FnMut(&mut Input) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    visit_each(files, recorder, |file| {
        file.begin_clock(recorder);
        read(&mut file.open(recorder)?)
    })
}

/// Like [`read_each`], for files that one tool wrote together and whose reader relates their times itself.
pub fn read_each_on_one_clock(
    files: &[UploadedFile],
    recorder: &Recorder,
    mut read: impl FnMut(&mut Input) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    files.first().inspect(|first| first.begin_clock(recorder));
    visit_each(files, recorder, |file| read(&mut file.open(recorder)?))
}

/// Sorts the files of a run by what `classify` makes of their heads. Returns their kinds, and the files in that order.
pub fn sort_by_kind<K: Ord + Copy>(
    files: &[UploadedFile],
    recorder: &Recorder,
    classify: fn(&Head) -> Option<K>,
) -> io::Result<(Vec<Option<K>>, Vec<UploadedFile>)> {
    let with_kind = |file: &UploadedFile| Ok((file.open(recorder)?.classify(classify), file.clone()));
    let mut sorted = files.iter().map(with_kind).collect::<io::Result<Vec<_>>>()?;
    sorted.sort_by_key(|(kind, _)| *kind);
    Ok(sorted.into_iter().unzip())
}

fn visit_each(
    files: &[UploadedFile],
    recorder: &Recorder,
    mut visit: impl FnMut(&UploadedFile) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    let mut failures = Vec::new();
    for file in files {
        recorder.set_file(file.name.as_deref());
        let result = visit(file);
        recorder.set_file(None);
        match result {
            Ok(()) => {}
            Err(ReadError::Unreadable(reason)) => failures.push((file, format!("{}: {reason}", file.name()))),
            Err(error) => return Err(error),
        }
    }
    let last = if failures.len() == files.len() { failures.pop() } else { None };
    for (file, reason) in failures {
        recorder.report(DiagnosticCode::UnreadableData.loss(reason).in_file(file.name.as_deref()));
    }
    last.map_or(Ok(()), |(_, reason)| Err(ReadError::Unreadable(reason)))
}
