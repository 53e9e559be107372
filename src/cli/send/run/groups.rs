//! Sorts a run's files into sessions.
//!
//! Two formats would add their `samples` together in one session, so each that was discovered gets its own.

use tracedock_client::delivery::LocalFile;
use tracedock_model::Diagnostic;

use super::collect::Collected;
use crate::cli::send::convert::{Converted, Converter};

/// The files of one session.
#[derive(Default)]
pub struct Group {
    /// The format, if it must be in the session's name to tell it from the run's others. The gate goes by that name.
    pub qualifier: Option<&'static str>,
    /// No pattern asked for the files.
    pub is_discovered: bool,
    pub files: Vec<LocalFile>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Takes the files out of `collected`, and converts them. No group is empty: the diagnostics of one go to `collected`.
pub fn convert(collected: &mut Collected, converter: &mut Converter) -> Vec<Group> {
    let matched = Group { files: std::mem::take(&mut collected.files), ..Group::default() };
    let matched = Some(matched).filter(|group| !group.files.is_empty());
    let sets: Vec<_> = matched.into_iter().chain(collected.discovered.drain(..)).collect();
    let has_several = sets.len() > 1;
    let mut groups = Vec::new();
    for set in sets {
        let Converted { files, losses, failures, notes } = converter.convert(set.files);
        let diagnostics = [set.diagnostics, failures, losses, notes].concat();
        if files.is_empty() {
            collected.diagnostics.extend(diagnostics);
        } else {
            groups.push(Group { qualifier: set.qualifier.filter(|_| has_several), files, diagnostics, ..set });
        }
    }
    groups
}
