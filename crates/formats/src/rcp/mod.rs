//! Radeon Compute Profiler (`rcprof`) and CodeXL: `.atp` traces, counter tables and `.occupancy` tables.

mod dispatches;
mod fields;
mod tables;
#[cfg(test)]
mod tests;
mod trace;

use dispatches::{Dispatches, FileKind};
use tracedock_model::DiagnosticCode;

use crate::common::csv::Header;
use crate::common::input::text::non_empty_lines;
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub struct Rcp;

fn kind_of(head: &Head) -> Option<FileKind> {
    let start = head.bytes.trim_ascii_start();
    // CodeXL's frame trace, which is another format, has `//` before this key.
    if non_empty_lines(start).take(8).any(|line| line.trim_ascii_start().starts_with(b"TraceFileVersion")) {
        return Some(FileKind::Trace);
    }
    match Header::find(head, tables::is_header) {
        Some(header) if tables::is_occupancy(&header) => Some(FileKind::Occupancy),
        Some(_) => Some(FileKind::Counters),
        None if start.starts_with(b"#ProfileFileVersion") => Some(FileKind::Counters),
        None => start.starts_with(b"# ProfilerVersion").then_some(FileKind::Occupancy),
    }
}

impl Format for Rcp {
    fn name(&self) -> &'static str {
        "rcp"
    }

    fn recognises(&self, head: &Head) -> bool {
        kind_of(head).is_some()
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, &mut Dispatches::default())?;
        explain_if_empty(recorder);
        Ok(())
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let (kinds, files) = upload::sort_by_kind(files, recorder, kind_of)?;
        let mut dispatches = Dispatches::new(kinds.last().copied().flatten());
        upload::read_each(&files, recorder, |input| read_file(input, recorder, &mut dispatches))?;
        dispatches.finish(recorder);
        explain_if_empty(recorder);
        Ok(())
    }
}

fn read_file(input: &mut Input, recorder: &Recorder, dispatches: &mut Dispatches) -> Result<(), ReadError> {
    let kind = input.classify(kind_of).ok_or_else(|| {
        ReadError::unreadable("the file is not an .atp trace, a counter table or an .occupancy table of rcprof")
    })?;
    dispatches.begin_file(kind, input.name());
    match kind {
        FileKind::Trace => trace::read(input, recorder, dispatches),
        FileKind::Counters | FileKind::Occupancy => tables::read(input, recorder, dispatches)?,
    }
    Ok(())
}

fn explain_if_empty(recorder: &Recorder) {
    if !recorder.has_content() {
        recorder.report(DiagnosticCode::NoEvents.warning(
            "rcprof recorded no call and no kernel; -t and -p see only OpenCL, so for a HIP or HSA program such as \
             PyTorch use -A or -C, or rocprofv3",
        ));
    }
}
