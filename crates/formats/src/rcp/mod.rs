//! Radeon Compute Profiler (`rcprof`) and CodeXL: `.atp` traces, counter tables and `.occupancy` tables.

mod dispatches;
mod tables;
#[cfg(test)]
mod tests;
mod trace;

use dispatches::Dispatches;
use tracedock_model::{Diagnostic, DiagnosticCode};

use crate::common::csv::Header;
use crate::common::input::text::filled_lines;
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub struct Rcp;

/// In the order that a run's files are read: each kind adds to the dispatches of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FileKind {
    Occupancy,
    Counters,
    Trace,
}

impl FileKind {
    fn of(head: &Head) -> Option<Self> {
        let start = head.bytes.trim_ascii_start();
        let mut first_lines = filled_lines(start).take(8);
        // A file that starts with `//` is CodeXL's frame trace, which is another format.
        if first_lines.any(|line| line.trim_ascii_start().starts_with(b"TraceFileVersion")) {
            return Some(Self::Trace);
        }
        match Header::find(head, tables::is_header) {
            Some(header) if tables::is_occupancy(&header) => Some(Self::Occupancy),
            Some(_) => Some(Self::Counters),
            None if start.starts_with(b"#ProfileFileVersion") => Some(Self::Counters),
            None => start.starts_with(b"# ProfilerVersion").then_some(Self::Occupancy),
        }
    }

    fn of_input(input: &mut Input) -> Option<Self> {
        Self::of(&input.head(|head| Self::of(head).is_some()))
    }
}

impl Format for Rcp {
    fn name(&self) -> &'static str {
        "rcp"
    }

    fn recognises(&self, head: &Head) -> bool {
        FileKind::of(head).is_some()
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, &mut Dispatches::new(recorder, None))?;
        explain_if_empty(recorder);
        Ok(())
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut sorted = Vec::new();
        for file in files {
            sorted.push((FileKind::of_input(&mut file.open(recorder)?), file.clone()));
        }
        sorted.sort_by_key(|(kind, _)| *kind);
        let mut dispatches = Dispatches::new(recorder, sorted.last().and_then(|(kind, _)| *kind));
        let files: Vec<_> = sorted.into_iter().map(|(_, file)| file).collect();
        upload::read_each(&files, recorder, |input| read_file(input, recorder, &mut dispatches))?;
        dispatches.finish();
        explain_if_empty(recorder);
        Ok(())
    }
}

fn read_file(input: &mut Input, recorder: &Recorder, dispatches: &mut Dispatches) -> Result<(), ReadError> {
    let kind = FileKind::of_input(input).ok_or_else(|| {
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
        recorder.report(Diagnostic::warning(
            DiagnosticCode::NoEvents,
            "rcprof recorded no call and no kernel; -t and -p see only OpenCL, so for a HIP or HSA program such as \
             PyTorch use -A or -C, or rocprofv3",
        ));
    }
}

/// Keeps one `key=value` line of a file's header. Only known keys are taken: `EnvVar` lines may hold secrets.
fn record_setting(line: &str, recorder: &Recorder) {
    let Some((key, value)) = line.split_once('=') else { return };
    let key = match key.trim_start_matches('#').trim() {
        "ProfilerVersion" => "profiler_version",
        "Application" => "program",
        "ApplicationArgs" => "arguments",
        "WorkingDirectory" => "working_directory",
        "OS Version" => "os",
        "DisplayName" => "display_name",
        "API" => "api",
        "UserTimer" => "user_timer",
        "CLExcludedAPIs" | "HSAExcludedAPIs" => "excluded_calls",
        _ => return,
    };
    if !value.trim().is_empty() {
        recorder.set_metadata(key, value.trim());
    }
}

fn unescape(name: &str) -> String {
    name.replace("&nbsp;", " ").replace("&comma;", ",")
}

/// The dimensions in `{4096,1}`, `{ 4096 1 1}` or `{128; 1; 1}`, and none for `NULL`.
fn dimensions(text: &str) -> Vec<i64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).take(3).collect()
}
