//! Skips whole values, or copies them as strict JSON. Neither recurses, so deep nesting cannot overflow the stack.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use tracedock_model::Attributes;
use tracedock_model::limits::check_json_tree;

use super::{Error, Json, Kind, Result, Source, Text};
use crate::common::numbers::decimal::count_digits;

const MAX_NESTING: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
enum Walk {
    Skip,
    /// NaN and the infinities become `null`.
    Copy,
    /// NaN and the infinities become strings, for people to read.
    CopyForDisplay,
}

impl<S: Source> Json<'_, S> {
    /// Moves past a value of any size.
    pub fn skip(&mut self) -> Result<()> {
        self.walk(Walk::Skip, usize::MAX)
    }

    /// Takes a value as valid, compact JSON text, within the limit on a record. NaN and infinities become `null`.
    pub fn raw(&mut self) -> Result<&str> {
        self.copy_value(Walk::Copy)
    }

    /// Takes an object. Any other value but `null` is kept under the key `value`.
    pub fn attributes(&mut self) -> Result<Attributes> {
        Ok(match self.copy_value(Walk::CopyForDisplay)? {
            "{}" | "null" => Attributes::new(),
            object if object.starts_with('{') => Attributes::from_stored(object.to_owned()),
            value => Attributes::from_stored(format!("{{\"value\":{value}}}")),
        })
    }

    /// Takes a value through [`Self::raw`] and serde. A time needs a `Box<RawValue>` to keep its digits.
    pub fn deserialize<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.peek()?;
        let offset = self.offset();
        serde_json::from_str(self.raw()?).map_err(|error| {
            // Serde's line and column refer to the copy, which the user never sees, so they are dropped.
            let reason = error.to_string();
            Error::Invalid { offset, reason: reason.rsplit_once(" at line ").map_or(&*reason, |split| split.0).into() }
        })
    }

    /// Takes a value, and gives it only if its text is at most `max_bytes` long.
    pub fn small_value(&mut self, max_bytes: usize) -> Result<Option<serde_json::Value>> {
        self.copy.clear();
        self.walk(Walk::Copy, max_bytes)?;
        Ok((self.copy.len() <= max_bytes).then(|| serde_json::from_slice(&self.copy).ok()).flatten())
    }

    fn copy_value(&mut self, walk: Walk) -> Result<&str> {
        let offset = self.offset();
        self.copy.clear();
        self.walk(walk, usize::MAX)?;
        let text = str::from_utf8(&self.copy).expect("strings are repaired as they are copied");
        check_json_tree(text).map_err(|limit| Error::Invalid { offset, reason: limit.to_string().into() })?;
        Ok(text)
    }

    /// Moves past one value and copies it as `walk` says. A copy that outgrows `max_bytes` is left unfinished.
    fn walk(&mut self, mut walk: Walk, max_bytes: usize) -> Result<()> {
        self.nesting.clear();
        loop {
            self.walk_token(walk)?;
            if walk != Walk::Skip && !self.source.admits(self.copy.len()) {
                return Err(self.cut());
            }
            if self.copy.len() > max_bytes {
                walk = Walk::Skip;
            }
            if !self.walk_to_next_value(walk)? {
                return Ok(());
            }
        }
    }

    /// Takes a scalar or an opening bracket.
    fn walk_token(&mut self, walk: Walk) -> Result<()> {
        match self.peek()? {
            Kind::Object | Kind::Array if self.nesting.len() == MAX_NESTING => {
                return Err(self.expected("at most 65536 levels of nesting"));
            }
            kind @ (Kind::Object | Kind::Array) => {
                self.nesting.push(if kind == Kind::Object { b'}' } else { b']' });
                self.emit(walk, self.rest()[0]);
                self.position += 1;
                self.is_after_value = false;
            }
            Kind::String => self.walk_string(walk)?,
            kind => {
                let word = match self.take_word()? {
                    Text::Buffered(range) => &self.source.buffered()[range],
                    Text::Decoded => self.decoded.as_bytes(),
                };
                match walk {
                    Walk::Skip => {}
                    _ if kind != Kind::Number || is_strict_number(word) => self.copy.extend_from_slice(word),
                    Walk::CopyForDisplay => self.copy.extend([b"\"", word, b"\""].into_iter().flatten()),
                    Walk::Copy => {
                        let number = String::from_utf8_lossy(word).parse::<f64>().ok();
                        serde_json::to_writer(&mut self.copy, &number).expect("memory takes every write");
                    }
                }
            }
        }
        Ok(())
    }

    /// Takes closing brackets, a comma and a key, and says whether a value follows within the one being walked.
    fn walk_to_next_value(&mut self, walk: Walk) -> Result<bool> {
        while let Some(&closer) = self.nesting.last() {
            let needs_comma = self.is_after_value;
            if !self.next_member(closer)? {
                self.emit(walk, closer);
                self.nesting.pop();
                continue;
            }
            if needs_comma {
                self.emit(walk, b',');
            }
            if closer == b'}' {
                self.walk_string(walk)?;
                self.take(b':', "':'")?;
                self.is_after_key = true;
                self.emit(walk, b':');
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn walk_string(&mut self, walk: Walk) -> Result<()> {
        if walk == Walk::Skip {
            return self.skip_string();
        }
        let text = match self.take_string()? {
            Text::Decoded => Cow::from(&self.decoded),
            Text::Buffered(range) => {
                let quoted = &self.source.buffered()[range.start - 1..range.end + 1];
                if quoted.iter().fold(true, |is_plain, &byte| is_plain & (byte >= b' ')) {
                    self.copy.extend_from_slice(quoted);
                    return Ok(());
                }
                String::from_utf8_lossy(&self.source.buffered()[range])
            }
        };
        serde_json::to_writer(&mut self.copy, &text).expect("memory takes every write");
        Ok(())
    }

    fn emit(&mut self, walk: Walk, byte: u8) {
        if walk != Walk::Skip {
            self.copy.push(byte);
        }
    }
}

/// The length of the word that `bytes` starts with, if it is only digits and at most one point, as most words are.
#[inline(always)]
pub(super) fn plain_number_length(bytes: &[u8]) -> Option<usize> {
    let mut length = count_digits(bytes);
    if length > 0 && bytes.get(length) == Some(&b'.') {
        length += 1 + count_digits(&bytes[length + 1..]);
    }
    (length > 0 && !is_in_word(*bytes.get(length)?)).then_some(length)
}

#[inline]
pub(super) fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+')
}

/// Whether this is a literal, or a number as JSON, Python, JavaScript or `printf` writes one.
#[inline]
pub(super) fn is_word(word: &[u8]) -> bool {
    is_strict_number(word)
        || matches!(word, b"true" | b"false" | b"null")
        || str::from_utf8(word).is_ok_and(|word| word.parse::<f64>().is_ok())
}

#[inline]
fn is_strict_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let digits = count_digits(text);
        (digits > 0).then(|| &text[digits..])
    }
    let rest = match word.strip_prefix(b"-").unwrap_or(word) {
        [b'0', rest @ ..] => Some(rest),
        whole => after_digits(whole),
    };
    let rest = match rest {
        Some([b'.', fraction @ ..]) => after_digits(fraction),
        rest => rest,
    };
    let rest = match rest {
        Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) => after_digits(exponent),
        rest => rest,
    };
    rest.is_some_and(<[u8]>::is_empty)
}
