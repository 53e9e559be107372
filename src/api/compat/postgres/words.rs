//! Cuts a query into statements, and a statement into words. It neither recurses nor allocates, so any thread may run
//! it.
//!
//! Where it and the engine's parser disagree, that parser refuses what it is given.

use std::ops::Range;

/// The place of each statement that is not empty, without its semicolon.
pub fn statements(query: &str) -> impl Iterator<Item = Range<usize>> + Send {
    let mut words = places(query);
    std::iter::from_fn(move || {
        let is_end = |word: &Range<usize>| &query[word.clone()] == ";";
        let first = words.find(|word| !is_end(word))?;
        let last = words.by_ref().take_while(|word| !is_end(word)).last();
        Some(first.start..last.map_or(first.end, |last| last.end))
    })
}

/// Names, numbers, signs, and quoted texts with their quotes. Comments are left out.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    places(text).map(|place| &text[place])
}

fn places(text: &str) -> impl Iterator<Item = Range<usize>> + Send {
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let rest = text[end..].trim_start();
            let start = text.len() - rest.len();
            let comment = comment_bytes(rest);
            end = start + comment.or_else(|| word_bytes(rest))?;
            if comment.is_none() {
                return Some(start..end);
            }
        }
    })
}

/// `None` unless the text starts with a whole comment.
fn comment_bytes(text: &str) -> Option<usize> {
    if text.starts_with("--") {
        return Some(text.find(['\n', '\r']).unwrap_or(text.len()));
    }
    let mut rest = text.strip_prefix("/*")?.as_bytes();
    let mut depth = 1;
    while depth > 0 {
        (depth, rest) = match rest {
            [b'/', b'*', rest @ ..] => (depth + 1, rest),
            [b'*', b'/', rest @ ..] => (depth - 1, rest),
            [_, rest @ ..] => (depth, rest),
            [] => return None,
        };
    }
    Some(text.len() - rest.len())
}

/// A quote or a comment that never ends takes the rest of the text.
fn word_bytes(text: &str) -> Option<usize> {
    let is_in_name = |character: char| character.is_alphanumeric() || character == '_';
    let first = text.chars().next()?;
    let end = match text.as_bytes() {
        [b'/', b'*', ..] => None,
        [b'e' | b'E', b'\'', rest @ ..] => quoted_bytes(rest, b'\'', true).map(|bytes| bytes + 2),
        [quote @ (b'\'' | b'"' | b'`'), rest @ ..] => quoted_bytes(rest, *quote, false).map(|bytes| bytes + 1),
        [b'$', ..] => {
            let after_tag = text[1..].trim_start_matches(is_in_name);
            match after_tag.strip_prefix('$') {
                Some(quoted) => {
                    let quote = &text[..text.len() - quoted.len()];
                    quoted.find(quote).map(|bytes| bytes + 2 * quote.len())
                }
                None => Some(text.len() - after_tag.len()),
            }
        }
        _ if is_in_name(first) => text.find(|character| !is_in_name(character) && character != '$'),
        _ => Some(first.len_utf8()),
    };
    Some(end.unwrap_or(text.len()))
}

/// The bytes up to the closing quote and with it. A quote that is doubled does not close.
fn quoted_bytes(text: &[u8], quote: u8, has_escapes: bool) -> Option<usize> {
    let mut rest = text;
    loop {
        rest = match rest {
            [b'\\', _, rest @ ..] if has_escapes => rest,
            [first, second, rest @ ..] if [*first, *second] == [quote; 2] => rest,
            [first, rest @ ..] if *first == quote => return Some(text.len() - rest.len()),
            [_, rest @ ..] => rest,
            [] => return None,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_semicolon_ends_a_statement() {
        let expected = [r"a ';''\' é", r#"";" /* /* ; */ ; */ E'\';'"#, "$x$;$$;$x$ $1 -- ;\n a$b$", "/* ;"];
        let query = format!(" ; -- é\n{}", expected.join(" ;; "));
        assert_eq!(Vec::from_iter(statements(&query).map(|place| &query[place])), expected);
        for (end, _) in query.char_indices() {
            assert!(statements(&query[..end]).count() <= expected.len());
        }
    }
}
