//! From the files of one upload to events: finds each file's format and runs its reader.

mod archive;
pub mod dry_run;
pub mod unsupported;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::rc::Rc;

use archive::{Archive, Unpacker};
use tempfile::{NamedTempFile, TempPath};
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::input::{FileProgress, UploadState};
use crate::{FORMATS, Format, Head, Input, ReadError, Recorder, folded, strace};

pub struct Outcome {
    pub format: &'static str,
    pub original: Original,
}

/// What `download?format=original` may give back.
#[derive(Default)]
pub enum Original {
    #[default]
    AsSent,
    /// The upload may hold secrets, and this part of it is kept instead.
    Replaced { name: String, file: NamedTempFile },
    /// The upload may hold secrets, and nothing of it is kept.
    Withheld,
}

/// One file of a run. It is on disk, so a reader may open it more than once.
#[derive(Clone)]
pub struct UploadedFile {
    name: Option<String>,
    format: &'static str,
    path: Rc<TempPath>,
    progress: Rc<FileProgress>,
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

/// Reads an upload of one file as it arrives, or an archive once all of it has arrived. `announce` is told the format
/// before the first event is recorded.
///
/// An error means that nothing was recorded and the upload is refused.
pub fn read_stream(
    name: Option<String>,
    source: Box<dyn Read>,
    hint: Option<&'static dyn Format>,
    recorder: &Recorder,
    announce: &dyn Fn(&'static str),
) -> Result<Outcome, ReadError> {
    let mut input = Input::open(name, source, recorder, Rc::default())?;
    let head = match hint {
        // A pipe whose format is known is read from its first bytes on.
        Some(_) => Head { bytes: input.peek(1), is_whole: false },
        None => input.head(|head| Archive::of(head.bytes).is_some() || recognise(head).is_some()),
    };
    if let Some(archive) = Archive::of(head.bytes) {
        let mut unpacker = Unpacker::new(recorder);
        unpacker.add_archive(archive, &mut input)?;
        return read_run(unpacker, hint, recorder, announce);
    }
    let format = identify(&head, hint).map_err(|reason| refusal(&input, reason))?;
    announce(format.name());
    recorder.begin_clock(format.name(), input.name());
    recorder.set_file(input.name());
    keep_what_was_read(format.read(&mut input, recorder), recorder)?;
    Ok(Outcome { format: format.name(), original: std::mem::take(&mut input.original) })
}

/// Reads the files of one run, any of which may be an archive. One that cannot be read is named in a diagnostic, and
/// the others are kept.
pub fn read_files(
    files: Vec<(Option<String>, TempPath)>,
    hint: Option<&'static dyn Format>,
    recorder: &Recorder,
    announce: &dyn Fn(&'static str),
) -> Result<Outcome, ReadError> {
    let mut unpacker = Unpacker::new(recorder);
    for (name, path) in files {
        unpacker.add_file(name, path)?;
    }
    read_run(unpacker, hint, recorder, announce)
}

fn read_run(
    unpacker: Unpacker,
    hint: Option<&'static dyn Format>,
    recorder: &Recorder,
    announce: &dyn Fn(&'static str),
) -> Result<Outcome, ReadError> {
    if let Some(stopped) = recorder.stopped() {
        return Err(ReadError::unreadable(stopped.to_string()));
    }
    let upload = Rc::new(UploadState::default());
    let mut groups: Vec<(&dyn Format, Vec<UploadedFile>)> = Vec::new();
    let mut left_out = Vec::new();
    let has_results = unpacker.files.iter().any(|(name, _)| !name.as_deref().is_some_and(unsupported::is_side_file));
    for (name, path) in unpacker.files {
        let file = UploadedFile { name, format: "", path: Rc::new(path), progress: FileProgress::within(&upload) };
        let mut input = file.open(recorder)?;
        let head = input.head(|_| false);
        let blank = unsupported::describe_blank(&head);
        let code = if blank.is_some() { DiagnosticCode::EmptyFile } else { DiagnosticCode::UnknownFile };
        let is_side_file = unsupported::is_side_file(file.name()) && !head.bytes.contains(&0);
        let is_empty = head.is_whole && head.bytes.is_empty();
        let identified = blank.map_or_else(|| identify(&head, hint), Err).and_then(|format| {
            let is_log = is_side_file && has_results && format.name() == folded::NAME && !folded::has_callers(&head);
            if is_log { Err("its lines end in numbers, but it is named as a side file".to_owned()) } else { Ok(format) }
        });
        match identified {
            Ok(format) => {
                let file = UploadedFile { format: format.name(), ..file };
                match groups.iter_mut().find(|(known, _)| known.name() == format.name()) {
                    Some((_, group)) => group.push(file),
                    None => groups.push((format, vec![file])),
                }
            }
            Err(reason) => {
                let message = format!("{}: {}", file.name(), refusal(&input, reason));
                let warning = Diagnostic::warning(code, &message).in_file(file.name.as_deref());
                left_out.push((Diagnostic { data_lost: !is_side_file, ..warning }, is_empty));
            }
        }
    }
    // `strace -ff` leaves an empty file for each task that made none of the traced calls.
    let logs = groups.iter().filter(|(format, _)| format.name() == strace::NAME).flat_map(|(_, files)| files);
    let log_stems: HashSet<_> = logs.filter_map(|log| unsupported::stem_of_task_file(log.name())).collect();
    let mut refusals = Vec::new();
    for (diagnostic, is_empty) in left_out {
        let stem = diagnostic.file.as_deref().and_then(unsupported::stem_of_task_file);
        if !(is_empty && stem.is_some_and(|stem| log_stems.contains(stem))) {
            refusals.push(diagnostic.message.clone());
            recorder.report(diagnostic);
        }
    }
    groups.sort_by_key(|(format, _)| FORMATS.iter().position(|known| known.name() == format.name()));
    read_clocks_ahead(&groups, recorder)?;

    let mut first_read = None;
    for (format, group) in groups {
        announce(first_read.unwrap_or(format.name()));
        match format.read_run(&group, recorder) {
            Ok(()) => first_read = first_read.or(Some(format.name())),
            Err(ReadError::Unreadable(reason)) => {
                recorder.report(Diagnostic::loss(DiagnosticCode::UnreadableData, &reason));
                first_read = first_read.or(recorder.has_content().then_some(format.name()));
                refusals.push(reason);
            }
            Err(error) => return Err(error),
        }
    }
    // After a stop, a file with secrets may not have reached the reader that would say so.
    let is_withheld = upload.may_hold_secrets.get() || recorder.stopped().is_some();
    let original = if is_withheld { Original::Withheld } else { Original::AsSent };
    refusals.splice(..0, unpacker.faults);
    match first_read {
        Some(format) => Ok(Outcome { format, original }),
        None if refusals.is_empty() => Err(ReadError::unreadable("the upload holds no files")),
        None => Err(ReadError::unreadable(refusals[..refusals.len().min(5)].join("; "))),
    }
}

/// Reads the clocks of the third and later files ahead, since one of them may relate two earlier files that nothing
/// else does.
fn read_clocks_ahead(groups: &[(&dyn Format, Vec<UploadedFile>)], recorder: &Recorder) -> io::Result<()> {
    let files = groups.iter().flat_map(|(format, files)| files.iter().map(move |file| (format, file)));
    if groups.len() > 1 {
        for (format, file) in files.skip(2) {
            format.foresee_clock(file, recorder)?.into_iter().for_each(|clock| recorder.foresee_clock(clock));
        }
    }
    Ok(())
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
        recorder.report(Diagnostic::loss(DiagnosticCode::UnreadableData, reason).in_file(file.name.as_deref()));
    }
    last.map_or(Ok(()), |(_, reason)| Err(ReadError::Unreadable(reason)))
}

/// Turns an error that came after some events into a loss, so that those events are kept.
fn keep_what_was_read(result: Result<(), ReadError>, recorder: &Recorder) -> Result<(), ReadError> {
    match result {
        Err(error) if recorder.has_content() => {
            recorder.report(Diagnostic::loss(DiagnosticCode::UnreadableData, error.to_string()));
            Ok(())
        }
        other => other,
    }
}

fn recognise(head: &Head) -> Option<&'static dyn Format> {
    FORMATS.iter().copied().find(|format| format.recognises(head))
}

/// The file's format, or why it has none.
fn identify(head: &Head, hint: Option<&'static dyn Format>) -> Result<&'static dyn Format, String> {
    if let Some(reason) = unsupported::describe_unmarked_utf16(head) {
        return Err(reason);
    }
    if let Some(format) = hint {
        return Ok(format);
    }
    if let Some(reason) = unsupported::describe_lookalike(head) {
        return Err(reason);
    }
    let describe = || unsupported::describe(head).or_else(|| unsupported::describe_blank(head));
    recognise(head).ok_or_else(|| describe().unwrap_or_else(|| describe_unknown(head)))
}

/// The error for a file that was not identified. If its bytes broke off, that is the likelier cause and is named first.
fn refusal(input: &Input, reason: String) -> ReadError {
    ReadError::Unreadable(match input.fault() {
        Some(fault) if input.buffered().is_empty() => fault.to_owned(),
        Some(fault) => format!("{fault}; {reason}"),
        None => reason,
    })
}

fn describe_unknown(head: &Head) -> String {
    let formats: Vec<_> = FORMATS.iter().map(|format| format.name()).collect();
    let start = head.bytes[..head.bytes.len().min(48)].escape_ascii();
    format!("the file starts with \"{start}\", which is none of the formats read here: {}", formats.join(", "))
}
