//! The labels that a run takes from its surroundings.

use crate::cli::send::revision;

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `host`, and `commit` and `branch` as far as they are known.
pub fn labels() -> Vec<(String, String)> {
    [("host".to_owned(), host())].into_iter().chain(revision::labels()).collect()
}
