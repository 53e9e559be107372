//! The secrets that a command knows of.

use tracedock_client::delivery::{KnownSecrets, Secrets};

/// Those in the environment and in the words of a program's command, which a capture may repeat.
pub fn known(token: Option<&str>, command: &[String]) -> Secrets {
    let mut known = KnownSecrets::default();
    token.into_iter().for_each(|token| known.add_token(token.trim()));
    for (name, value) in std::env::vars_os() {
        known.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
    }
    known.add_arguments(command);
    known.build()
}
