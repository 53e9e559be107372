//! Finds the files that a run wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use glob::Pattern;
use tracedock_client::{LocalFile, Secrets};
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::profiler_paths::Outputs;
use crate::cli::print;

pub fn parse_glob(text: &str) -> Result<String, glob::PatternError> {
    Pattern::new(text).map(|_| text.to_owned())
}

/// Changes with any write, and not with `chmod`. Comparing two of these needs no agreement between our clock and the file system's.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    modified: [i64; 2],
    ends: Option<u32>,
}

#[derive(Default)]
struct Scan {
    files: BTreeMap<PathBuf, (Stamp, LocalFile)>,
    /// Why some paths could not be looked at.
    faults: BTreeSet<String>,
}

pub struct Collector {
    outputs: Outputs,
    /// The patterns of `--collect` and of the command's profilers.
    named: Vec<String>,
    /// The names that `--collect` gives with no wildcard.
    promised: Vec<String>,
    before: Scan,
}

pub struct Collected {
    pub files: Vec<LocalFile>,
    /// What was left out or is in doubt.
    pub diagnostics: Vec<Diagnostic>,
    /// A loss for each name that `--collect` gave with no wildcard and that the run did not write.
    pub missing: Vec<Diagnostic>,
    /// What follows "the run wrote", for when there are no files.
    pub absence: String,
}

impl Collector {
    /// Notes what is there before the run.
    pub fn new(globs: &[String], command: &[String]) -> Self {
        let mut outputs = Outputs::of(command);
        let named = [globs, &outputs.patterns].concat();
        let promised = globs.iter().filter(|glob| !glob.contains(['*', '?', '['])).cloned().collect();
        if !globs.is_empty() {
            outputs.patterns = globs.to_vec();
        }
        Self { before: Scan::of(&outputs.patterns), outputs, named, promised }
    }

    /// What to do about a run that captured nothing.
    pub fn remedy(&self) -> &'static str {
        self.outputs.remedy.unwrap_or("build it with TRACY_ENABLE, or name its profiler's output with --collect")
    }

    pub fn collect(&self, secrets: &Secrets) -> Collected {
        let after = Scan::of(&self.outputs.patterns);
        let appended = Scan::of(&self.outputs.appended);
        let appended: BTreeSet<_> = appended.files.values().map(|(stamp, _)| stamp.inode).collect();
        let mut files = Vec::new();
        let mut diagnostics = Vec::new();
        let mut stale = 0;
        let mut empty = 0;
        let is_written = |path: &Path, stamp: &Stamp| self.before.files.get(path).is_none_or(|(old, _)| old != stamp);
        let written = after.files.iter().filter(|(path, (stamp, _))| is_written(path, stamp));
        let missing = self.find_missing(&Vec::from_iter(written.clone().map(|(path, _)| path.as_path())));
        let filled =
            written.filter(|(_, (stamp, _))| stamp.bytes > 0).filter_map(|(_, (_, file))| file.name.as_deref());
        let task_stems: BTreeSet<_> =
            filled.filter_map(tracedock_formats::stem_of_task_file).map(str::to_owned).collect();
        for (path, (stamp, mut file)) in after.files {
            let before = self.before.files.get(&path).map(|(before, _)| before);
            let name = file.name.clone().unwrap_or_default();
            if before == Some(&stamp) {
                stale += 1;
                continue;
            }
            let is_side_file = tracedock_formats::is_side_file(&name) && !self.is_named(&name);
            if tracedock_formats::is_side_file(&name) && !is_side_file {
                // The server tells a side file by its name alone.
                file.name = Some(format!("{name}.result"));
            }
            let mut report = |diagnostic: Diagnostic| diagnostics.push(diagnostic.in_file(Some(&name)));
            if stamp.bytes == 0
                && tracedock_formats::stem_of_task_file(&name).is_some_and(|stem| task_stems.contains(stem))
            {
                // It is no loss if the files beside it are strace's, which the server finds out.
                files.push(file);
                continue;
            }
            if stamp.bytes == 0 {
                empty += 1;
                let message = format!("the run left {name} empty; its profiler may have ended before it could write");
                report(Diagnostic {
                    data_lost: !is_side_file,
                    ..Diagnostic::warning(DiagnosticCode::EmptyFile, message)
                });
                continue;
            }
            if let Some(old_bytes) = before.and_then(|before| before.bytes_kept_in(&path, &stamp)) {
                let old = print::size(old_bytes);
                // A file that was written anew may begin as it did before, so only the command can tell the two apart.
                report(if appended.contains(&stamp.inode) {
                    file.offset = old_bytes;
                    file.bytes = file.bytes.saturating_sub(old_bytes);
                    Diagnostic::info(
                        DiagnosticCode::AppendedFile,
                        format!("{name} had {old} before the run, which were left out"),
                    )
                } else {
                    let message = format!(
                        "{name} still begins with the {old} that it had before the run, so the session may hold the \
                        events of earlier runs too; remove the file before each run"
                    );
                    Diagnostic::warning(DiagnosticCode::EarlierContents, message)
                });
            }
            if let Err(error) = secrets.mask_file(&mut file) {
                report(Diagnostic::loss(DiagnosticCode::UnreadableFile, format!("cannot read {name}: {error}")));
                continue;
            }
            if !file.masked.is_empty() {
                report(Diagnostic::info(
                    DiagnosticCode::SecretsMasked,
                    format!("secrets in {name} were replaced by stars"),
                ));
            }
            files.push(file);
        }
        for fault in &after.faults {
            // What could not be read before the run either is not known to be the run's.
            let data_lost = !self.before.faults.contains(fault);
            diagnostics.push(Diagnostic { data_lost, ..Diagnostic::warning(DiagnosticCode::UnreadableFile, fault) });
        }
        Collected { files, diagnostics, missing, absence: self.describe_absence(stale, empty) }
    }

    /// Whether `--collect` or a profiler's option names this very file.
    fn is_named(&self, name: &str) -> bool {
        let spellings = [canonical(name), canonical(Pattern::escape(name))];
        self.named.iter().any(|pattern| spellings.contains(&canonical(pattern)))
    }

    fn find_missing(&self, written: &[&Path]) -> Vec<Diagnostic> {
        let is_missing = |name: &&String| {
            let spellings = [canonical(name), std::path::absolute(name).unwrap_or_default()];
            !written.iter().any(|path| spellings.iter().any(|promised| path.starts_with(promised)))
        };
        let loss = |name: &String| {
            let message = format!("the run did not write {name}, which --collect names");
            Diagnostic::loss(DiagnosticCode::MissingFile, message).in_file(Some(name))
        };
        self.promised.iter().filter(is_missing).map(loss).collect()
    }

    fn describe_absence(&self, stale: usize, empty: usize) -> String {
        const MAX_SHOWN: usize = 6;
        let patterns = &self.outputs.patterns;
        let shown = patterns[..patterns.len().min(MAX_SHOWN)].join(", ");
        let more = if patterns.len() > MAX_SHOWN { " or the like" } else { "" };
        let what = if empty > 0 { "only empty files that match" } else { "no file that matches" };
        let stale = match stale {
            0 => String::new(),
            count => format!(" (stale files from before the run were left out: {count})"),
        };
        format!("{what} {shown}{more}{stale}")
    }
}

/// One spelling for all the ways to name a file.
fn canonical(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().canonicalize().unwrap_or_else(|_| path.as_ref().to_owned())
}

impl Stamp {
    fn of(path: &Path) -> io::Result<Self> {
        let meta = path.metadata()?;
        let modified = [meta.mtime(), meta.mtime_nsec()];
        Ok(Self { inode: meta.ino(), bytes: meta.len(), modified, ends: digest_ends(path, meta.len()) })
    }

    /// Its length, if the file has grown since and still begins with what it held.
    fn bytes_kept_in(&self, path: &Path, now: &Self) -> Option<u64> {
        let has_grown = self.inode == now.inode && (1..now.bytes).contains(&self.bytes);
        (has_grown && self.ends.is_some() && self.ends == digest_ends(path, self.bytes)).then_some(self.bytes)
    }
}

/// A checksum of both ends of a file's first `bytes`. Reading a large file whole would delay the program.
fn digest_ends(path: &Path, bytes: u64) -> Option<u32> {
    const END_BYTES: u64 = 4096;
    let file = File::open(path).ok()?;
    let mut digest = crc32fast::Hasher::new();
    let mut end = vec![0; bytes.min(END_BYTES) as usize];
    for offset in [0, bytes.saturating_sub(END_BYTES)] {
        file.read_exact_at(&mut end, offset).ok()?;
        digest.update(&end);
    }
    Some(digest.finalize())
}

impl Scan {
    fn of(patterns: &[String]) -> Self {
        let mut scan = Self::default();
        for pattern in patterns {
            // Alone, `**` matches only folders.
            let ending = if pattern.ends_with("**") { "/*" } else { "" };
            for matched in glob::glob(&format!("{pattern}{ending}")).into_iter().flatten() {
                match matched {
                    Ok(path) => scan.add(&path),
                    Err(error) => {
                        scan.faults.insert(format!("cannot read {}: {}", error.path().display(), error.error()));
                    }
                }
            }
            // As in a shell, a name such as `run[1].json` stands for itself too.
            if Path::new(pattern).exists() {
                scan.add(Path::new(pattern));
            }
        }
        scan
    }

    /// A file that is gone by now, or a link to one, does not match.
    fn add(&mut self, path: &Path) {
        let (files, faults) = LocalFile::find_readable(path);
        self.faults.extend(faults.iter().filter(|fault| fault.kind() != ErrorKind::NotFound).map(io::Error::to_string));
        for file in files {
            let Ok(stamp) = Stamp::of(&file.path) else { continue };
            // The folders tell the passes of one rocprof run apart, and the recordings of pycrunch-trace.
            let name = file.name.map(|name| path.with_file_name(name).to_string_lossy().into_owned());
            self.files.insert(file.path.clone(), (stamp, LocalFile { name, ..file }));
        }
    }
}
