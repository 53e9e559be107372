//! A fast path through the members of an object, for files that are millions of small objects.

use super::strings::plain_length;
use super::values::plain_number_length;
use super::{Json, Source};

impl<S: Source> Json<'_, S> {
    /// Offers `take` the next members of the innermost object, as [`Self::next_key_bytes`] and [`Self::scalar_bytes`]
    /// would give them. It stops before one that `take` refuses, that is unusual, or that has not arrived whole.
    #[inline(always)]
    pub fn take_plain_members(&mut self, mut take: impl FnMut(&[u8], &[u8]) -> bool) {
        let mut rest = self.rest();
        let mut is_after_value = self.is_after_value;
        while let Some((key, value, after)) = plain_member(rest, is_after_value)
            && take(key, value)
        {
            rest = after;
            is_after_value = true;
        }
        self.position = self.source.buffered().len() - rest.len();
        self.is_after_value = is_after_value;
    }
}

/// Splits the member that `text` starts with into its key, its value and the text after it.
#[inline(always)]
fn plain_member(text: &[u8], is_after_value: bool) -> Option<(&[u8], &[u8], &[u8])> {
    let (key, rest) = plain_string(if is_after_value { after(b',', text)? } else { text })?;
    let rest = after(b':', rest)?;
    let (value, rest) = if rest.first() == Some(&b'"') { plain_string(rest)? } else { plain_number(rest)? };
    Some((key, value, rest))
}

#[inline(always)]
fn plain_number(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (number, rest) = text.split_at(plain_number_length(text)?);
    // A comma before a digit is a decimal mark, which the general path reads.
    (!matches!(rest, [b','] | [b',', b'0'..=b'9', ..])).then_some((number, rest))
}

#[inline(always)]
fn after(separator: u8, text: &[u8]) -> Option<&[u8]> {
    match text {
        [first, b' ', rest @ ..] | [first, rest @ ..] if *first == separator => Some(rest),
        _ => None,
    }
}

#[inline(always)]
fn plain_string(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = text.strip_prefix(b"\"")?;
    let (string, rest) = text.split_at(plain_length(text));
    Some((string, rest.strip_prefix(b"\"")?))
}
