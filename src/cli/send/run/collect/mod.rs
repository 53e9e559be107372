//! Finds the files that a run wrote: those that match a pattern, and with no `--collect` any other profile.

mod discover;
mod profiler_paths;
mod scan;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use discover::{Observed, Watcher};
use glob::Pattern;
use itertools::Itertools;
use profiler_paths::Outputs;
use scan::Scan;
use tracedock_client::delivery::{LocalFile, Secrets};
use tracedock_formats::{FileKind, is_side_file, stem_of_task_file};
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::groups::Group;
use crate::cli::print;

pub fn parse_glob(text: &str) -> Result<String, glob::PatternError> {
    Pattern::new(text).map(|_| text.to_owned())
}

pub struct Collector {
    outputs: Outputs,
    /// The patterns of `--collect` and of the command's profilers.
    named: Vec<String>,
    /// The names that `--collect` gives with no wildcard.
    required: Vec<String>,
    has_globs: bool,
    before: Scan,
}

pub struct Collected {
    /// The files that match the patterns.
    pub files: Vec<LocalFile>,
    /// The other profiles, by format.
    pub discovered: Vec<Group>,
    /// Why files that might have been the profile were passed over. It matters only if nothing was captured.
    pub passed_over: Vec<Diagnostic>,
    /// What was left out or is in doubt.
    pub diagnostics: Vec<Diagnostic>,
    /// A loss for each name that `--collect` gave with no wildcard and that the run did not write.
    pub missing: Vec<Diagnostic>,
    /// If there are no files, this completes the phrase "the run wrote".
    pub absence: String,
}

impl Collector {
    /// Notes what is there before the run.
    pub fn new(globs: &[String], command: &[String]) -> Self {
        let mut outputs = Outputs::of(command);
        let named = [globs, &outputs.patterns].concat();
        let required = globs.iter().filter(|glob| !glob.contains(['*', '?', '['])).cloned().collect();
        if !globs.is_empty() {
            outputs.patterns = globs.to_vec();
        }
        Self { before: Scan::of(&outputs.patterns), outputs, named, required, has_globs: !globs.is_empty() }
    }

    /// What to do about a run that captured nothing.
    pub fn remedy(&self) -> &'static str {
        self.outputs
            .remedy
            .unwrap_or("build it with TRACY_ENABLE, or have its profiler write a file and name that with --collect")
    }

    /// Nothing below `spool` is taken.
    pub fn collect(&self, observed: &Observed, spool: &Path, secrets: &Secrets) -> Collected {
        let mut collected = self.collect_matches(secrets);
        if self.has_globs {
            return collected;
        }
        let matched: BTreeSet<_> = collected.files.iter().map(|file| canonical(&file.path)).collect();
        // A profiler that is known by name may write its results a second time in files that are not asked for.
        let known: BTreeSet<_> =
            matched.iter().filter_map(|path| FileKind::of(path, 64 << 10).ok()?.format()).collect();
        let found = discover::discover(observed, spool, |path| matched.contains(path));
        collected.diagnostics.extend(found.diagnostics);
        collected.passed_over = found.passed_over;
        let others = found.files.into_iter().filter(|(format, _)| !known.contains(format));
        for (format, group) in &others.chunk_by(|(format, _)| *format) {
            let whole = |(_, path): (_, PathBuf)| {
                let bytes = path.metadata().map_or(0, |metadata| metadata.len());
                LocalFile::whole(Some(discover::shown(&path)), path, bytes)
            };
            let losses = found.losses.iter().filter(|(own, _)| *own == format);
            let mut diagnostics = losses.map(|(_, loss)| loss.clone()).collect();
            let files = group.map(whole).filter_map(|file| mask(file, secrets, &mut diagnostics)).collect();
            collected.discovered.push(Group { qualifier: Some(format), is_discovered: true, files, diagnostics });
        }
        collected
    }

    fn collect_matches(&self, secrets: &Secrets) -> Collected {
        let Scan { files: mut written, errors } = Scan::of(&self.outputs.patterns);
        let before = |path: &Path| self.before.files.get(path).map(|(fingerprint, _)| fingerprint);
        let stale = written.extract_if(.., |path, (now, _)| before(path) == Some(now)).count();
        let missing = self.find_missing(&Vec::from_iter(written.keys()));
        let appended: BTreeSet<_> = Scan::of(&self.outputs.appended).files.values().map(|(now, _)| now.inode).collect();
        let filled = written.values().filter(|(now, _)| now.bytes > 0).filter_map(|(_, file)| file.name.as_deref());
        let task_stems: BTreeSet<_> = filled.filter_map(stem_of_task_file).map(str::to_owned).collect();
        let mut files = Vec::new();
        let mut diagnostics = Vec::new();
        let mut has_empty = false;
        for (path, (now, mut file)) in written {
            let name = file.name.clone().unwrap_or_default();
            if is_side_file(&name) && self.is_named(&name) {
                // A file that the user named is a result, but the server goes by the name alone.
                file.name = Some(format!("{name}.result"));
            }
            let mut report = |diagnostic: Diagnostic| diagnostics.push(diagnostic.in_file(Some(&name)));
            if now.bytes == 0 && stem_of_task_file(&name).is_some_and(|stem| task_stems.contains(stem)) {
                // `strace -ff` leaves empty files, which are no loss. The server finds out whether these are strace's.
                files.push(file);
                continue;
            }
            if now.bytes == 0 {
                has_empty = true;
                let message = format!("the run left {name} empty; its profiler may have ended before it could write");
                let data_lost = !file.name.as_deref().is_some_and(is_side_file);
                report(Diagnostic { data_lost, ..DiagnosticCode::EmptyFile.warning(message) });
                continue;
            }
            if let Some(old) = before(&path).filter(|old| old.is_prefix_of(&path, &now)) {
                let size = print::size(old.bytes);
                // A file that was written anew may begin as it did before, so only the command can show an append.
                if appended.contains(&now.inode) {
                    file.offset = old.bytes;
                    file.bytes = file.bytes.saturating_sub(old.bytes);
                    let message = format!("{name} had {size} before the run, which were left out");
                    report(DiagnosticCode::AppendedFile.info(message));
                } else {
                    let message = format!(
                        "{name} still begins with the {size} that it had before the run, so the session may hold the \
                        events of earlier runs too; remove the file before each run"
                    );
                    report(DiagnosticCode::EarlierContents.warning(message));
                }
            }
            files.extend(mask(file, secrets, &mut diagnostics));
        }
        for error in errors {
            // A path that could not be read before the run either is not known to hold the run's results.
            let data_lost = !self.before.errors.contains(&error);
            diagnostics.push(Diagnostic { data_lost, ..DiagnosticCode::UnreadableFile.warning(error) });
        }
        let absence = self.describe_absence(stale, has_empty);
        Collected { files, discovered: Vec::new(), passed_over: Vec::new(), diagnostics, missing, absence }
    }

    /// Whether `--collect` or a profiler's option names this very file.
    fn is_named(&self, name: &str) -> bool {
        let spellings = [canonical(name), canonical(Pattern::escape(name))];
        self.named.iter().any(|pattern| spellings.contains(&canonical(pattern)))
    }

    fn find_missing(&self, written: &[&PathBuf]) -> Vec<Diagnostic> {
        let is_missing = |name: &&String| {
            let spellings = [canonical(name), std::path::absolute(name).unwrap_or_default()];
            !written.iter().any(|path| spellings.iter().any(|required| path.starts_with(required)))
        };
        let loss = |name: &String| {
            let message = format!("the run did not write {name}, which --collect names");
            DiagnosticCode::MissingFile.loss(message).in_file(Some(name))
        };
        self.required.iter().filter(is_missing).map(loss).collect()
    }

    fn describe_absence(&self, stale: usize, has_empty: bool) -> String {
        const MAX_SHOWN: usize = 6;
        if !self.has_globs && !self.outputs.has_profiler() && stale == 0 && !has_empty {
            return "no profile that could be sent".to_owned();
        }
        let patterns = &self.outputs.patterns;
        let shown = patterns[..patterns.len().min(MAX_SHOWN)].join(", ");
        let more = if patterns.len() > MAX_SHOWN { " or the like" } else { "" };
        let what = if has_empty { "only empty files that match" } else { "no file that matches" };
        let stale = match stale {
            0 => String::new(),
            count => format!(" (stale files from before the run were left out: {count})"),
        };
        format!("{what} {shown}{more}{stale}")
    }
}

/// Gives the file with its secrets noted, unless it cannot be read.
fn mask(mut file: LocalFile, secrets: &Secrets, diagnostics: &mut Vec<Diagnostic>) -> Option<LocalFile> {
    let name = file.name.clone().unwrap_or_default();
    let mut report = |diagnostic: Diagnostic| diagnostics.push(diagnostic.in_file(Some(&name)));
    if let Err(error) = secrets.mask_file(&mut file) {
        report(DiagnosticCode::UnreadableFile.loss(format!("cannot read {name}: {error}")));
        return None;
    }
    if !file.masked.is_empty() {
        report(DiagnosticCode::SecretsMasked.info(format!("secrets in {name} were replaced by stars")));
    }
    Some(file)
}

/// A path that does not exist is returned as it is.
fn canonical(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned())
}
