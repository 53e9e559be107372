//! What a person types to find a session.

use tracedock_model::Session;

/// Fewer letters than this would be the start of many ids by chance.
const MIN_ID_LETTERS: usize = 4;
/// Git shortens a commit's id to no fewer digits than this.
const MIN_HASH_DIGITS: usize = 7;

/// Whether each word of `text` describes the session, in any case. Double quotes make several words one.
pub fn describe(text: &str, session: &Session) -> bool {
    let mut is_quoted = false;
    let ends_word = |letter: char| {
        is_quoted ^= letter == '"';
        letter.is_whitespace() && !is_quoted
    };
    text.to_lowercase().split(ends_word).all(|word| {
        let word = &*word.replace('"', "");
        session.labels.values().chain([&session.name]).any(|value| value.to_lowercase().contains(word))
            || word.split_once('=').is_some_and(|(name, value)| has_label(session, name, value))
            || session.format == word
            || session.format.split('-').any(|part| part == word)
            || (word.len() >= MIN_ID_LETTERS && session.id.to_string().starts_with(word))
    })
}

/// `branch=main` does not find `branch=maintenance`, but a hash may be shortened. Where a value with spaces is typed
/// without quotes, `wanted` is its first word.
fn has_label(session: &Session, name: &str, wanted: &str) -> bool {
    let is_hash = wanted.len() >= MIN_HASH_DIGITS && wanted.chars().all(|letter| letter.is_ascii_hexdigit());
    let named = session.labels.iter().filter(|(own, _)| own.to_lowercase() == name).map(|(_, value)| value.as_str());
    named.chain(session.label(name)).map(str::to_lowercase).any(|value| {
        wanted.is_empty()
            || value == wanted
            || value.split_whitespace().next() == Some(wanted)
            || (is_hash && value.starts_with(wanted))
    })
}
