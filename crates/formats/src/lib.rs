//! Readers and writers of file formats. They know nothing of tokio, HTTP or SQL.
//!
//! A new format is one module that implements [`Format`] and one line in [`FORMATS`].

mod callgrind;
mod chrome;
mod common;
mod cpuprofile;
mod event_table;
mod firefox;
mod folded;
mod heapprofile;
mod jfr;
mod perf_script;
mod perfetto;
mod pprof;
mod pstats;
pub mod push;
mod pycrunch;
mod pyinstrument;
mod rcp;
mod rocprof;
mod scalene;
mod speedscope;
mod strace;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod tracy_file;

use std::io;

pub use common::input::{Head, Input};
pub use common::recorder::Recorder;
pub use common::upload::raw::RawFormat;
pub use common::upload::survey::FileKind;
pub use common::upload::unsupported::{is_side_file, stem_of_task_file};
pub use common::upload::{Original, Outcome, UploadedFile, read_files, read_stream};
use tracedock_analysis::{Recording, Stacks};
use tracedock_model::{FileClock, Kind};

/// Every reader. The first one that recognises a file reads it, so the specific come before the general.
pub static FORMATS: &[&dyn Format] = &[
    // Formats with a magic number.
    &jfr::Jfr,
    &pstats::Pstats,
    &pycrunch::Pycrunch,
    &tracy_file::TracyFile,
    // Tools whose output also passes for a common format.
    &scalene::Scalene,
    &rcp::Rcp,
    &rocprof::Rocprof,
    // Common formats.
    &pprof::Pprof,
    &perfetto::Perfetto,
    &chrome::ChromeJson,
    &firefox::Firefox,
    &speedscope::Speedscope,
    &heapprofile::HeapProfile,
    &cpuprofile::CpuProfile,
    &pyinstrument::Pyinstrument,
    &callgrind::Callgrind,
    // Text with no header.
    &strace::Strace,
    &perf_script::PerfScript,
    // Any line that ends in a number passes for a folded stack, so this stays last.
    &folded::Folded,
];

pub trait Format: Sync {
    /// The session's `format`, and what the `format` parameter of an upload takes.
    fn name(&self) -> &'static str;

    /// Whether a file that starts like this is of this format. File names play no part.
    fn recognises(&self, head: &Head) -> bool;

    /// Reads one file to its end. Damage is reported through the recorder; an error means that the rest of the file is
    /// unreadable. The upload is then `partial` if events were recorded, and refused if none were.
    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError>;

    /// Reads an upload's files of this format. A format whose files overlap or refer to each other overrides this.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        common::upload::read_each(files, recorder, |input| self.read(input, recorder))
    }

    /// The name of a session that was uploaded as these files and was given none. `None` leaves it to the first file.
    fn name_run(&self, _file_names: &[&str]) -> Option<String> {
        None
    }

    /// Reads ahead to find the file's clock, so that files which are read before it can be placed by it. Only a format
    /// that relates a machine's uptime to the time of day needs this.
    fn foresee_clock(&self, _file: &UploadedFile, _recorder: &Recorder) -> io::Result<Option<FileClock>> {
        Ok(None)
    }
}

/// Why a file, or the rest of it, cannot be read: what was found, where, and what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Unreadable(String),
    /// Scratch space failed. Faults in the input itself never surface as I/O errors: see [`Input`].
    #[error("a temporary file failed: {0}")]
    Io(#[from] io::Error),
}

impl ReadError {
    pub fn unreadable(message: impl Into<String>) -> Self {
        Self::Unreadable(message.into())
    }
}

/// Every download format but `original`.
pub static EXPORTS: &[Export] = &[
    // Timelines.
    chrome::EXPORT,
    tracy_file::EXPORT,
    perfetto::EXPORT,
    // Profiles.
    pprof::EXPORT,
    folded::EXPORT,
    speedscope::EXPORT,
    // Tables.
    event_table::parquet::EXPORT,
    event_table::csv::EXPORT,
];

/// The names of the formats in which several sessions can share a time axis, and that a viewer draws.
pub const COMBINED_TIMELINES: [&str; 2] = [chrome::EXPORT.name, perfetto::EXPORT.name];
/// The names of the formats that are a table of events, which several sessions can share.
pub const TABLE_FORMATS: [&str; 2] = [event_table::parquet::EXPORT.name, event_table::csv::EXPORT.name];

/// A download format and its writer.
pub struct Export {
    /// What the `format` parameter of a download takes.
    pub name: &'static str,
    pub content_type: &'static str,
    /// How the file's name ends, without the first dot.
    pub extension: &'static str,
    /// Whether the session holds anything that this format can carry.
    pub suits: fn(&dyn Recording) -> bool,
    /// Streams the file, in memory that does not grow with the number of events.
    pub write: fn(&dyn Recording, &ExportOptions, &mut dyn io::Write) -> io::Result<()>,
}

fn has_timeline(recording: &dyn Recording) -> bool {
    let counts = recording.about().counts;
    counts.all_spans() + counts.messages + counts.counter_points + counts.flows > 0
}

#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    /// The metric, for a format that carries only one.
    pub metric: Option<String>,
    /// The kind of event, for a format that is one table.
    pub table: Option<String>,
}

impl ExportOptions {
    /// Fails if the options name a metric or a table that the session lacks.
    pub fn check(&self, recording: &dyn Recording) -> Result<(), String> {
        if let Some(metric) = &self.metric {
            Stacks::new(recording, Some(metric)).map_err(|error| error.to_string())?;
        }
        self.table_kind(recording).map(drop)
    }

    /// The kind of event that a table would hold.
    pub fn table_kind(&self, recording: &dyn Recording) -> Result<Kind, String> {
        event_table::choose(recording, self).map(|(kind, _)| kind).map_err(|error| error.to_string())
    }
}
