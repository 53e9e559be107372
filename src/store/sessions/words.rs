//! What a person types to find a session.

use tracedock_model::Session;

/// Fewer letters than this would be the start of many ids by chance.
const MIN_ID_LETTERS: usize = 4;
/// Git shortens a commit's id to no fewer digits than this.
const MIN_HASH_DIGITS: usize = 7;

/// Whether each word of `text` describes the session, in any case.
pub fn describe(text: &str, session: &Session) -> bool {
    text.to_lowercase().split_whitespace().all(|word| {
        session.labels.values().chain([&session.name]).any(|value| value.to_lowercase().contains(word))
            || word.split_once('=').is_some_and(|(name, value)| has_label(session, name, value))
            || session.format == word
            || session.format.split('-').any(|part| part == word)
            || (word.len() >= MIN_ID_LETTERS && session.id.to_string().starts_with(word))
    })
}

/// `branch=main` does not find `branch=maintenance`, but a hash may be shortened. Of a value with spaces, the later
/// words are words of their own.
fn has_label(session: &Session, name: &str, wanted: &str) -> bool {
    let wanted = wanted.trim_matches('"');
    let is_hash = wanted.len() >= MIN_HASH_DIGITS && wanted.chars().all(|letter| letter.is_ascii_hexdigit());
    let named = session.labels.iter().filter(|(own, _)| own.to_lowercase() == name).map(|(_, value)| value.as_str());
    named.chain(session.label(name)).map(str::to_lowercase).any(|value| {
        wanted.is_empty() || value.split_whitespace().next() == Some(wanted) || (is_hash && value.starts_with(wanted))
    })
}
