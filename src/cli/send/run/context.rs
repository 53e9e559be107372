//! What a run takes from its surroundings: labels, and secrets to mask.

use tracedock_client::delivery::{KnownSecrets, Secrets};

use super::command_line;
use crate::cli::send::revision;

pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// `host`, and `commit` and `branch` as far as they are known.
pub fn labels() -> Vec<(String, String)> {
    [("host".to_owned(), host())].into_iter().chain(revision::labels()).collect()
}

/// The secrets in the environment and on the command line, which the program may repeat.
pub fn secrets(token: Option<&str>, command: &[String]) -> Secrets {
    let mut known = KnownSecrets::default();
    token.into_iter().for_each(|token| known.add_token(token.trim()));
    for (name, value) in std::env::vars_os() {
        known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    known.add_arguments(&command_line::flatten(command));
    known.build()
}
