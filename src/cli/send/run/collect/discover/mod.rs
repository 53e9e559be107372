//! Finds the profiles that a run wrote, with no pattern to go by.
//!
//! A file is sent if it changed during the run, is a profile by its content, was written by the run, and is no input or copy.
//! Linux does not tell an unprivileged process who wrote a file, so that is judged from what `watch` saw of the run's
//! processes: a file is theirs if they [claim](Claim) it, or if they wrote enough at the time to account for it.

mod clues;
mod copies;
mod overlap;
mod search;
mod watch;
mod writes;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clues::Claim;
use copies::Copies;
use search::{Entry, Search};
use tracedock_formats::FileKind;
use tracedock_model::{Diagnostic, DiagnosticCode};
pub use watch::{Observed, Watcher};
use writes::Writes;

use crate::cli::send::run::system::files::Written;

/// How many changed files are opened. A build can write far more.
const MAX_OPENED_FILES: usize = 5000;
/// How much is read of a file to tell its kind. The larger is what the server looks at.
const HEAD_BYTES: usize = 64 << 10;
const LONG_HEAD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Discovered {
    /// Each file with its format.
    pub files: Vec<(&'static str, PathBuf)>,
    /// A loss for each file that may belong with those of this format that are sent.
    pub losses: Vec<(&'static str, Diagnostic)>,
    /// The recordings that are not read, and the profiles that may be the run's.
    pub diagnostics: Vec<Diagnostic>,
    /// Why other files were passed over. This matters only if the run captured nothing.
    pub passed_over: Vec<Diagnostic>,
}

struct Candidate<'a> {
    entry: &'a Entry,
    kind: FileKind,
    claim: Option<Claim>,
}

impl Candidate<'_> {
    /// The format, unless the file has no events.
    fn profile_format(&self) -> Option<&'static str> {
        self.kind.format().filter(|_| !matches!(self.kind, FileKind::Eventless(_)))
    }
}

#[derive(PartialEq)]
enum Author {
    TheRun,
    Unknown,
    /// Another process wrote the file, or it was only touched.
    NotTheRun,
}

/// Nothing below `spool` is looked at, nor any file for which `is_taken` is true.
pub fn discover(observed: &Observed, spool: &Path, is_taken: impl Fn(&Path) -> bool) -> Discovered {
    let search = Search::of(&observed.clues, observed.started_at, spool);
    let mut discovered = Discovered::default();
    if search.is_cut_short || search.changed.len() > MAX_OPENED_FILES {
        discovered.pass_over("there were too many files to look at all of them; name the profile with --collect");
    }
    let mut candidates = Vec::new();
    for entry in search.changed.iter().filter(|entry| !is_taken(&entry.path)).take(MAX_OPENED_FILES) {
        candidates.extend(discovered.examine(entry, observed.clues.claim(&entry.path)));
    }
    // Of two equal files, the one that a profiler was told to write is the original.
    candidates.sort_by_key(|candidate| candidate.claim != Some(Claim::Output));
    let doubtful = discovered.keep_the_runs(&mut candidates, observed);
    let mut copies = Copies::among(&search.unchanged);
    candidates.retain(|Candidate { entry, kind, claim }| {
        // Symbols may well come out as they did in an earlier run.
        let may_repeat = *claim == Some(Claim::Output) || matches!(kind, FileKind::Eventless(_));
        let Some(source) = copies.source_of(entry, may_repeat) else { return true };
        discovered.pass_over(left_out(&entry.path, &format!("it is a copy of {source}")));
        false
    });
    for (path, why) in overlap::remove(&mut candidates, &observed.clues) {
        discovered.diagnostics.push(warning(left_out(path, &why)));
    }
    let mut eventless = Vec::new();
    for candidate in &candidates {
        let Candidate { entry, kind, claim } = candidate;
        let name = shown(&entry.path);
        let unread = |reason| DiagnosticCode::UnknownFile.loss(format!("{name}: {reason}")).in_file(Some(&name));
        match kind {
            FileKind::UnreadRecording(reason) => discovered.diagnostics.push(unread(reason)),
            FileKind::UnreadReport(reason) => discovered.passed_over.push(unread(reason)),
            FileKind::Eventless(format) => eventless.push((*format, *claim, entry.path.clone())),
            kind => discovered.files.extend(kind.format().map(|format| (format, entry.path.clone()))),
        }
    }
    for (format, claim, path) in eventless {
        // samply's symbols go with its profile. No other format has such a file, so there it would be a program's own.
        let is_symbols = format == "firefox" && discovered.files.iter().any(|(known, _)| *known == format);
        let is_profilers = claim == Some(Claim::Output) && format != "chrome-json" && format != "perfetto";
        if is_symbols || is_profilers {
            discovered.files.push((format, path));
        } else {
            discovered.pass_over(format!("{} starts as {format} does, but holds no events", shown(&path)));
        }
    }
    // After `gzip -k` a profile would count twice.
    let sent: HashSet<_> = discovered.files.iter().map(|(_, path)| path.clone()).collect();
    let is_compressed = |path: &Path| path.extension().is_some_and(|ending| ending == "gz" || ending == "zst");
    discovered.files.retain(|(_, path)| !(is_compressed(path) && sent.contains(&path.with_extension(""))));
    discovered.files.sort();
    for file in doubtful {
        let message = left_out(&file.entry.path, "another process may have written it");
        // Where the run names its outputs, a file that it does not name would not be sent whoever wrote it.
        let mut alike = candidates.iter().filter(|other| other.profile_format() == file.profile_format()).peekable();
        let is_missed = alike.peek().is_some() && alike.all(|other| other.claim != Some(Claim::Output));
        match file.profile_format().filter(|_| is_missed) {
            Some(format) => discovered.losses.push((format, DiagnosticCode::FileLeftOut.loss(message))),
            None => discovered.diagnostics.push(warning(message)),
        }
    }
    discovered
}

impl Discovered {
    /// Leaves the files that the run recorded, and gives those that it may have.
    fn keep_the_runs<'a>(&mut self, candidates: &mut Vec<Candidate<'a>>, observed: &Observed) -> Vec<Candidate<'a>> {
        let Observed { writes, started_at, .. } = observed;
        let authors: Vec<_> = candidates.iter().map(|file| author(file, candidates, writes, *started_at)).collect();
        let mut doubtful = Vec::new();
        for (file, author) in std::mem::take(candidates).into_iter().zip(authors) {
            let path = &file.entry.path;
            if author == Author::NotTheRun {
                self.pass_over(left_out(path, "it changed during the run, but the run did not write it"));
            } else if file.claim != Some(Claim::Output) && file.kind.ended_before(path, *started_at) {
                self.pass_over(left_out(path, "it was recorded before the run began"));
            } else if author == Author::Unknown {
                doubtful.push(file);
            } else {
                candidates.push(file);
            }
        }
        doubtful
    }

    /// Gives the file if its content makes it worth sending or reporting.
    fn examine<'a>(&mut self, entry: &'a Entry, claim: Option<Claim>) -> Option<Candidate<'a>> {
        let name = shown(&entry.path);
        let is_output = claim == Some(Claim::Output);
        // What tells one kind of JSON from another can come after a long table.
        let head_bytes = if claim.is_some() || name.contains(".json") { LONG_HEAD_BYTES } else { HEAD_BYTES };
        let kind = match FileKind::of(&entry.path, head_bytes) {
            Ok(kind) => kind,
            Err(error) => {
                let message = format!("cannot read {name}: {error}");
                match claim {
                    Some(Claim::Output) => self.diagnostics.push(DiagnosticCode::UnreadableFile.warning(message)),
                    _ => self.pass_over(message),
                }
                return None;
            }
        };
        let doubt = match kind {
            FileKind::Other if !is_output => return None,
            FileKind::Other if entry.bytes == 0 => format!("the run left {name} empty"),
            FileKind::Other => format!("the run wrote {name}, which is in no format that is read"),
            FileKind::MaybeFolded => {
                format!("if {name} holds folded stacks, name it with --collect or end it in .folded")
            }
            FileKind::Trace(format) if !is_output => {
                format!("if {name} is the output of {format}, name it with --collect")
            }
            kind => return Some(Candidate { entry, kind, claim }),
        };
        self.pass_over(doubt);
        None
    }

    fn pass_over(&mut self, message: impl Into<String>) {
        const MAX_PASSED_OVER: usize = 5;
        if self.passed_over.len() < MAX_PASSED_OVER {
            self.passed_over.push(warning(message));
        }
    }
}

fn left_out(path: &Path, why: &str) -> String {
    format!("{} was left out, since {why}; --collect sends it regardless", shown(path))
}

fn warning(message: impl Into<String>) -> Diagnostic {
    DiagnosticCode::FileLeftOut.warning(message.into())
}

fn author(file: &Candidate, all: &[Candidate], writes: &Writes, started_at: SystemTime) -> Author {
    /// A file that took longer to write would have been seen open, had the run written it.
    const MAX_WRITING_TIME: Duration = Duration::from_secs(1);
    let entry = file.entry;
    let created = entry.created.filter(|created| *created >= started_at);
    // `touch` sets both times, whereas writing leaves the time of access alone.
    let is_touched = entry.created.is_some() && created.is_none() && entry.accessed == entry.modified;
    match file.claim {
        Some(Claim::Output) => return Author::TheRun,
        _ if is_touched => return Author::NotTheRun,
        Some(Claim::Opened) => return Author::TheRun,
        None => {}
    }
    let from = created.unwrap_or(started_at).max(entry.modified - MAX_WRITING_TIME);
    let Some((period, written)) = writes.around(from..entry.modified) else { return Author::Unknown };
    // The same bytes cannot account for two files. One that was begun before the period has an unknown share of them.
    let is_rival = |other: &&Candidate| {
        let is_begun_earlier = match other.entry.created.filter(|created| *created >= started_at) {
            Some(created) => created < *period.start(),
            // A file that was overwritten was begun earlier only if a reading found it open.
            None => other.claim.is_some(),
        };
        other.entry.device == entry.device && period.contains(&other.entry.modified) && !is_begun_earlier
    };
    let contested = all.iter().filter(is_rival).map(|other| Written::of_file(other.entry.bytes));
    if !written.covers(Written::of_file(entry.bytes), &entry.path) {
        Author::NotTheRun
    } else if !written.covers(contested.sum(), &entry.path) {
        Author::Unknown
    } else {
        Author::TheRun
    }
}

/// The path from the working folder, if it is below that.
pub fn shown(path: &Path) -> String {
    let folder = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned()
}
