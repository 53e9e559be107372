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
    pub files: Vec<LocalFile>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Takes the files out of `collected`, and adds a loss to it for each that cannot be converted. No group is empty.
pub fn convert(collected: &mut Collected, converter: &mut Converter) -> Vec<Group> {
    let matched = Some((None, std::mem::take(&mut collected.files))).filter(|(_, files)| !files.is_empty());
    let discovered = collected.discovered.drain(..).map(|(format, files)| (Some(format), files));
    let sets: Vec<_> = matched.into_iter().chain(discovered).collect();
    let has_several = sets.len() > 1;
    let mut groups = Vec::new();
    for (format, files) in sets {
        let Converted { files, losses, failures } = converter.convert(files);
        collected.diagnostics.extend(failures);
        if !files.is_empty() {
            groups.push(Group { qualifier: format.filter(|_| has_several), files, diagnostics: losses });
        }
    }
    groups
}
