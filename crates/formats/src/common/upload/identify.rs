//! Finds the format of each file, or the reason why it has none.

use std::collections::HashSet;
use std::io;
use std::rc::Rc;

use tempfile::TempPath;
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::files::UploadedFile;
use super::raw::RawFormat;
use super::unsupported::{self, Known};
use crate::common::input::{FileProgress, UploadState};
use crate::{FORMATS, Format, Head, Input, ReadError, Recorder, folded, strace};

type Group = (&'static dyn Format, Vec<UploadedFile>);

/// Groups a run's files in the order of [`FORMATS`]. Reports those that are left out, and returns the reasons too.
pub fn group_by_format(
    files: Vec<(Option<String>, TempPath)>,
    upload: &Rc<UploadState>,
    hint: Option<&'static dyn Format>,
    recorder: &Recorder,
) -> io::Result<(Vec<Group>, Vec<String>)> {
    let mut groups: Vec<Group> = Vec::new();
    let mut left_out = Vec::new();
    let has_results = files.iter().any(|(name, _)| !name.as_deref().is_some_and(unsupported::is_side_file));
    for (name, path) in files {
        let file = UploadedFile { name, format: "", path: Rc::new(path), progress: FileProgress::within(upload) };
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
                let warning = code.warning(&message).in_file(file.name.as_deref());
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
    Ok((groups, refusals))
}

pub fn recognise(head: &Head) -> Option<&'static dyn Format> {
    FORMATS.iter().copied().find(|format| format.recognises(head))
}

/// The file's format, or why it has none.
pub fn identify(head: &Head, hint: Option<&'static dyn Format>) -> Result<&'static dyn Format, String> {
    if let Some(format) = RawFormat::of(head.bytes) {
        return Err(format.refusal().to_owned());
    }
    if let Some(reason) = unsupported::describe_unmarked_utf16(head) {
        return Err(reason);
    }
    if let Some(format) = hint {
        return Ok(format);
    }
    if let Some(known) = unsupported::lookalike(head) {
        return Err(known.refusal());
    }
    let describe = || unsupported::known(head).map(Known::refusal).or_else(|| unsupported::describe_blank(head));
    recognise(head).ok_or_else(|| describe().unwrap_or_else(|| describe_unknown(head)))
}

/// The error for a file that was not identified. If its bytes broke off, that is the likelier cause and is named first.
pub fn refusal(input: &Input, reason: String) -> ReadError {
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
