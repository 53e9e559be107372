//! Among a run's files of one format, finds those that are inputs or repeat the others.

use std::collections::HashSet;
use std::path::Path;

use super::clues::{Claim, Clues};
use super::{Candidate, shown};

/// Takes such files out, and gives each with the reason. The reason completes "it was left out, since".
pub fn remove<'a>(candidates: &mut Vec<Candidate<'a>>, clues: &Clues) -> Vec<(&'a Path, String)> {
    let mut removed = Vec::new();
    let outputs = candidates.iter().filter(|file| file.claim == Some(Claim::Output));
    let named: HashSet<_> = outputs.filter_map(Candidate::profile_format).collect();
    let paths: HashSet<_> = candidates.iter().map(|file| file.entry.path.clone()).collect();
    candidates.retain(|file| {
        let path = file.entry.path.as_path();
        let Some(format) = file.profile_format().filter(|_| file.claim != Some(Claim::Output)) else { return true };
        if named.contains(format) {
            removed.push((path, format!("the run names another {format} file as its output, so this may be an input")));
        } else if path.extension().is_some_and(|ending| ending == "old") && paths.contains(&path.with_extension("")) {
            // perf renames the file that it is about to replace.
            removed.push((path, "a later recording replaced it".to_owned()));
        } else {
            return true;
        }
        false
    });
    let derived: Vec<_> =
        candidates.iter().filter_map(|file| Some((file.entry, source_of(file, candidates, clues)?))).collect();
    for (entry, source) in derived {
        candidates.retain(|file| file.entry.path != entry.path);
        removed.push((&entry.path, format!("it was made from {}", shown(source))));
    }
    removed
}

/// An earlier profile of the same format that the command which wrote `file` had as an argument.
fn source_of<'a>(file: &Candidate, all: &[Candidate<'a>], clues: &Clues) -> Option<&'a Path> {
    let format = file.profile_format()?;
    let arguments = clues.arguments_beside.get(&file.entry.path)?;
    let arguments: HashSet<_> = arguments.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_source = |other: &&Candidate| {
        other.profile_format() == Some(format)
            && other.entry.modified < file.entry.modified
            && arguments.contains(&other.entry.path)
    };
    all.iter().find(is_source).map(|other| other.entry.path.as_path())
}
