//! From the files of one upload to events: finds each file's format and runs its reader.

mod archive;
pub mod dry_run;
mod files;
mod identify;
pub mod raw;
pub mod survey;
pub mod unsupported;

use std::io::Read;
use std::rc::Rc;

use archive::{Archive, Unpacker};
pub use files::{UploadedFile, read_each, read_each_on_one_clock, sort_by_kind};
use identify::{group_by_format, identify, recognise, refusal};
use tempfile::{NamedTempFile, TempPath};
use tracedock_model::DiagnosticCode;

use super::input::UploadState;
use crate::{Format, Head, Input, ReadError, Recorder};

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
    match format.read(&mut input, recorder) {
        Err(error) if recorder.has_content() => {
            recorder.report(DiagnosticCode::UnreadableData.loss(error.to_string()));
        }
        result => result?,
    }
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
    let (groups, mut refusals) = group_by_format(unpacker.files, &upload, hint, recorder)?;
    if groups.len() > 1 {
        // The clock of a third or later file may be all that relates two earlier ones, so it is read ahead.
        for (format, file) in groups.iter().flat_map(|(format, files)| std::iter::repeat(format).zip(files)).skip(2) {
            format.foresee_clock(file, recorder)?.into_iter().for_each(|clock| recorder.foresee_clock(clock));
        }
    }

    let mut first_read = None;
    for (format, group) in groups {
        announce(first_read.unwrap_or(format.name()));
        match format.read_run(&group, recorder) {
            Ok(()) => first_read = first_read.or(Some(format.name())),
            Err(ReadError::Unreadable(reason)) => {
                recorder.report(DiagnosticCode::UnreadableData.loss(&reason));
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
