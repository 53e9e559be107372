//! Strings: borrowed from the input where they are plain ASCII, and otherwise decoded and repaired.

use std::borrow::Cow;

use super::{Json, Repair, Result, Source, Text};

impl<S: Source> Json<'_, S> {
    #[inline(always)]
    pub(super) fn take_string(&mut self) -> Result<Text> {
        self.take(b'"', "a string")?;
        self.is_after_value = true;
        let rest = self.rest();
        let length = plain_length(rest);
        if rest.get(length) != Some(&b'"') {
            return self.decode_string();
        }
        let start = self.position;
        self.position += length + 1;
        Ok(Text::Buffered(start..start + length))
    }

    /// Takes the next key and its colon, or else the end of the object.
    #[inline(always)]
    pub(super) fn take_key(&mut self) -> Result<Option<Text>> {
        if !self.next_member(b'}')? {
            return Ok(None);
        }
        let mut key = self.take_string()?;
        self.is_after_value = false;
        self.is_after_key = true;
        if self.rest().first() == Some(&b':') {
            self.position += 1;
            return Ok(Some(key));
        }
        // The search for the colon may refill the buffer.
        if let Text::Buffered(_) = key {
            self.decoded = self.text_of(key).to_owned();
            key = Text::Decoded;
        }
        self.take(b':', "':'")?;
        Ok(Some(key))
    }

    /// Moves past a string of any length without keeping it.
    pub(super) fn skip_string(&mut self) -> Result<()> {
        self.take(b'"', "a string")?;
        self.is_after_value = true;
        self.pass_string(false)
    }

    fn decode_string(&mut self) -> Result<Text> {
        let offset = self.offset() - 1;
        self.undecoded.clear();
        self.pass_string(true)?;
        let written = String::from_utf8_lossy(&self.undecoded);
        self.decoded.clear();
        let is_valid = unescape(&written, &mut self.decoded).unwrap_or_else(|UnknownEscape| {
            // This writer escapes nothing, so the `\t` in `lib\torch\data` is no tab either.
            self.decoded = written.replace("\\\"", "\"");
            false
        });
        if !is_valid || matches!(written, Cow::Owned(_)) {
            self.note_repair(Repair::Text, offset);
        }
        Ok(Text::Decoded)
    }

    /// Moves past the rest of a string, and adds it to `undecoded` as it is written if it `is_kept`.
    #[inline(always)]
    fn pass_string(&mut self, is_kept: bool) -> Result<()> {
        loop {
            let rest = &self.source.buffered()[self.position..];
            let (length, stop) = match memchr::memchr2(b'"', b'\\', rest) {
                Some(index) if rest[index] == b'"' => (index, Stop::Quote),
                Some(index) if index + 1 < rest.len() => (index + 2, Stop::Escape),
                backslash => (backslash.unwrap_or(rest.len()), Stop::Buffer),
            };
            if is_kept {
                self.undecoded.extend_from_slice(&rest[..length]);
                if !self.source.admits(self.undecoded.len()) {
                    return Err(self.cut());
                }
            }
            self.position += length + usize::from(stop == Stop::Quote);
            match stop {
                Stop::Quote => return Ok(()),
                Stop::Escape => {}
                Stop::Buffer => self.refill()?,
            }
        }
    }
}

/// What ends a piece of a string: the closing quote, the first two bytes of an escape, or the bytes that have arrived.
#[derive(PartialEq)]
enum Stop {
    Quote,
    Escape,
    Buffer,
}

struct UnknownEscape;

/// Appends what `written` stands for, and says whether it was free of lone surrogates.
fn unescape(mut written: &str, out: &mut String) -> std::result::Result<bool, UnknownEscape> {
    let mut is_valid = true;
    while let Some(backslash) = written.find('\\') {
        out.push_str(&written[..backslash]);
        let escape = &written.as_bytes()[backslash..];
        let (character, length) = match escape.get(1) {
            Some(&byte @ (b'"' | b'\\' | b'/')) => (Some(char::from(byte)), 2),
            Some(b'b') => (Some('\u{8}'), 2),
            Some(b'f') => (Some('\u{c}'), 2),
            Some(b'n') => (Some('\n'), 2),
            Some(b'r') => (Some('\r'), 2),
            Some(b't') => (Some('\t'), 2),
            _ => unicode_escape(escape).ok_or(UnknownEscape)?,
        };
        is_valid &= character.is_some();
        out.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
        written = &written[backslash + length..];
    }
    out.push_str(written);
    Ok(is_valid)
}

/// The character of the `\uXXXX` that `text` starts with, unless it is a lone surrogate, and how many bytes it takes.
fn unicode_escape(text: &[u8]) -> Option<(Option<char>, usize)> {
    let unit_at = |start: usize| {
        let digits = text.get(start..start + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit: u16, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([unit_at(0)?].into_iter().chain(unit_at(6))).next()?.ok();
    Some((character, 6 * character.map_or(1, char::len_utf16)))
}

/// How many bytes come before the first quote, backslash or byte outside ASCII.
///
/// Most strings are a few bytes long, so testing eight at a time beats the set-up of a vector search.
#[inline(always)]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A byte that matches becomes zero, and borrows when one is taken from it.
        let borrows_at = |byte: u8| (word ^ (ONES * u64::from(byte))).wrapping_sub(ONES);
        let stops = (word | borrows_at(b'"') | borrows_at(b'\\')) & (ONES << 7);
        if stops != 0 {
            return index * 8 + stops.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&byte| byte.is_ascii() && byte != b'"' && byte != b'\\').count()
}
