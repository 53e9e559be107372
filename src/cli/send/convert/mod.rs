//! Converts perf.data and Memray's files to formats that the server reads, each with its profiler's own tool.
//!
//! Flight recordings pass through here too, to be masked. The original is only read. The result is compressed into a temporary file as it comes.

mod memray;
mod perf;
mod tool;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tool::Runner;
use tracedock_client::delivery::{LocalFile, MaskedRecording, Secrets};
use tracedock_formats::RawFormat;
use tracedock_model::{Diagnostic, DiagnosticCode};

use crate::cli::print;

pub struct Converter<'a> {
    /// The programs that a run started. Their perf or Python is likelier to read its files than that on the `PATH`.
    programs: Vec<PathBuf>,
    runner: Runner<'a>,
    /// The results, each of which is removed when it is dropped.
    results: Vec<TempPath>,
}

#[derive(Default)]
pub struct Converted {
    pub files: Vec<LocalFile>,
    /// What the tools found to be missing from files that they did convert.
    pub losses: Vec<Diagnostic>,
    /// The files that could not be converted, and why.
    pub failures: Vec<Diagnostic>,
    /// The files in which something was masked.
    pub notes: Vec<Diagnostic>,
}

/// What a tool made of one file.
struct Conversion {
    path: TempPath,
    has_secrets: bool,
    /// Completes the name of the file, as in "is cut short".
    loss: Option<String>,
    /// Text that any other conversion of the same recording holds near its start.
    mark: Option<String>,
}

impl<'a> Converter<'a> {
    pub fn new(programs: Vec<PathBuf>, secrets: &'a Secrets, is_interrupted: &'a dyn Fn() -> bool) -> Self {
        Self { programs, runner: Runner { secrets, is_interrupted }, results: Vec::new() }
    }

    /// Replaces the files that need it by their conversions. The others pass through.
    pub fn convert(&mut self, files: Vec<LocalFile>) -> Converted {
        let formats: Vec<_> =
            files.iter().map(|file| RawFormat::of(&head(&file.path, RawFormat::HEAD_BYTES))).collect();
        let others: Vec<_> = files.iter().zip(&formats).filter(|(_, format)| format.is_none()).collect();
        let mut converted = Converted::default();
        let mut seen = HashSet::new();
        for (file, format) in files.iter().zip(&formats) {
            // A link beside its target would otherwise double every sample.
            if !seen.insert(file.path.canonicalize().unwrap_or_else(|_| file.path.clone())) {
                continue;
            }
            let added = match format {
                Some(format) => self.add(file, *format, others.iter().map(|(other, _)| *other), &mut converted),
                None if perf::is_part_of_folder(&file.path) => continue,
                None => self.pass_through(file, &mut converted),
            };
            if let Err(error) = added {
                let message = format!(
                    "cannot convert {}: {error}; the file is left as it is, and `tracedock push` can send it later",
                    file.name.as_deref().unwrap_or("the input")
                );
                let failure = DiagnosticCode::ConversionFailed.loss(message);
                converted.failures.push(failure.in_file(file.name.as_deref()));
            }
        }
        converted
    }

    fn add<'f>(
        &mut self,
        file: &LocalFile,
        format: RawFormat,
        mut others: impl Iterator<Item = &'f LocalFile>,
        converted: &mut Converted,
    ) -> io::Result<()> {
        const MARK_WITHIN_BYTES: usize = 256 << 10;
        let name = file.name.as_deref().unwrap_or("the input");
        print::note(print::plain(&format!("converting {name}")));
        let (conversion, ending) = match format {
            RawFormat::Perf => (perf::convert(&file.path, &self.programs, self.runner)?, "txt.zst"),
            RawFormat::Memray => (memray::convert(&file.path, &self.programs, self.runner)?, "pb.zst"),
        };
        let Conversion { path, has_secrets, loss, mark } = conversion;
        let holds = |other: &LocalFile, mark: &str| {
            String::from_utf8_lossy(&head(&other.path, MARK_WITHIN_BYTES)).contains(mark)
        };
        if let Some(twin) = mark.and_then(|mark| others.find(|other| holds(other, &mark))) {
            let twin = twin.name.as_deref().unwrap_or("the input");
            print::note(print::plain(&format!("{name} is left out, since {twin} holds the same samples")));
            return Ok(());
        }
        let new_name = file.name.as_ref().map(|name| format!("{name}.{ending}"));
        converted.files.push(LocalFile::temporary(new_name, path.to_path_buf(), path.metadata()?.len()));
        let loss = loss.map(|loss| DiagnosticCode::Truncated.loss(format!("{name} {loss}")));
        converted.losses.extend(loss.map(|loss| loss.in_file(file.name.as_deref())));
        if has_secrets {
            let message = format!("secrets in the conversion of {name} were replaced by stars");
            converted.notes.push(DiagnosticCode::SecretsMasked.info(message).in_file(file.name.as_deref()));
        }
        self.results.push(path);
        Ok(())
    }

    fn pass_through(&mut self, file: &LocalFile, converted: &mut Converted) -> io::Result<()> {
        let Some(MaskedRecording { file, copy, damage }) = self.runner.secrets.mask_recording(file)? else {
            converted.files.push(file.clone());
            return Ok(());
        };
        let name = file.name.as_deref().unwrap_or("the input");
        let message = format!("the variables, properties and command lines in {name} were replaced by stars");
        converted.notes.push(DiagnosticCode::SecretsMasked.info(message).in_file(file.name.as_deref()));
        let loss = damage.map(|why| DiagnosticCode::Truncated.loss(format!("{name} cannot all be unpacked: {why}")));
        converted.losses.extend(loss.map(|loss| loss.in_file(file.name.as_deref())));
        converted.files.push(file);
        self.results.extend(copy);
        Ok(())
    }

    /// Leaves the results on disk, for a spool that refers to them.
    pub fn keep_results(mut self) {
        self.results.iter_mut().for_each(|path| path.disable_cleanup(true));
    }
}

/// A file that cannot be read has no head. Sending it reports the error.
fn head(path: &Path, bytes: usize) -> Vec<u8> {
    let mut head = Vec::new();
    File::open(path).and_then(|file| file.take(bytes as u64).read_to_end(&mut head)).ok();
    head
}

/// Where a shell would find the program, with these folders as its `PATH`.
pub fn find_program(name: &str, folders: &std::ffi::OsStr) -> Option<PathBuf> {
    std::env::split_paths(folders).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// Whether the command's program is one that a conversion can use, or shows where one is.
pub fn is_tool(command: &[String]) -> bool {
    match command.first().and_then(|program| program.rsplit('/').next()).unwrap_or_default() {
        // A benchmark may be called `perf` too.
        "perf" => command.iter().any(|word| word == "record"),
        name => name == "memray" || memray::is_python(name),
    }
}
