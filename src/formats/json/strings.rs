//! Strings: borrowed from the input where they are plain ASCII, and otherwise decoded and repaired.

use std::borrow::Cow;

use super::{Json, Result, Source, Text};

/// Two `\uXXXX` escapes, which make a surrogate pair.
const LONGEST_ESCAPE: usize = 12;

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

    /// Takes a key and its colon.
    #[inline(always)]
    pub(super) fn take_key(&mut self) -> Result<Text> {
        let mut key = self.take_string()?;
        self.is_after_value = false;
        if self.rest().first() == Some(&b':') {
            self.position += 1;
            return Ok(key);
        }
        // The search for the colon may refill the buffer.
        if let Text::Buffered(_) = key {
            self.decoded = self.text_of(key).to_owned();
            key = Text::Decoded;
        }
        self.take(b':', "':'")?;
        Ok(key)
    }

    /// Moves past a string of any length without keeping it.
    pub(super) fn skip_string(&mut self) -> Result<()> {
        self.take(b'"', "a string")?;
        self.is_after_value = true;
        loop {
            let rest = self.rest();
            match memchr::memchr2(b'"', b'\\', rest) {
                Some(index) if rest[index] == b'"' => {
                    self.position += index + 1;
                    return Ok(());
                }
                Some(index) if index + 1 < rest.len() => self.position += index + 2,
                backslash => {
                    self.position += backslash.unwrap_or(rest.len());
                    self.refill()?;
                }
            }
        }
    }

    fn decode_string(&mut self) -> Result<Text> {
        let offset = self.offset() - 1;
        let mut needs_repair = false;
        self.undecoded.clear();
        loop {
            let rest = &self.source.buffered()[self.position..];
            let length = memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
            self.undecoded.extend_from_slice(&rest[..length]);
            self.position += length;
            if !self.source.admits(self.undecoded.len()) {
                return Err(self.cut());
            }
            match rest.get(length) {
                Some(b'"') => break,
                Some(_) => needs_repair |= !self.decode_escape(),
                None => self.refill()?,
            }
        }
        self.position += 1;
        let text = String::from_utf8_lossy(&self.undecoded);
        if needs_repair || matches!(text, Cow::Owned(_)) {
            if self.repairs == 0 {
                self.first_repair_offset = offset;
            }
            self.repairs += 1;
        }
        self.decoded.clear();
        self.decoded.push_str(&text);
        Ok(Text::Decoded)
    }

    /// Takes the escape that comes next, and says whether it was a valid one.
    fn decode_escape(&mut self) -> bool {
        let (character, length) = match self.look_ahead(2).get(1).copied() {
            Some(byte @ (b'"' | b'\\' | b'/')) => (Ok(char::from(byte)), 2),
            Some(b'b') => (Ok('\u{8}'), 2),
            Some(b'f') => (Ok('\u{c}'), 2),
            Some(b'n') => (Ok('\n'), 2),
            Some(b'r') => (Ok('\r'), 2),
            Some(b't') => (Ok('\t'), 2),
            Some(b'u') => unicode_escape(self.look_ahead(LONGEST_ESCAPE)),
            _ => (Err('\\'), 1),
        };
        let (Ok(kept) | Err(kept)) = character;
        self.undecoded.extend_from_slice(kept.encode_utf8(&mut [0; 4]).as_bytes());
        self.position += length;
        character.is_ok()
    }
}

/// The character that `text` starts with, or what stands in for it, and how many bytes that takes.
fn unicode_escape(text: &[u8]) -> (std::result::Result<char, char>, usize) {
    let unit_at = |start: usize| {
        let digits = text.get(start..start + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit: u16, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let Some(first) = unit_at(0) else { return (Err('\\'), 1) };
    match char::decode_utf16([first].into_iter().chain(unit_at(6))).next() {
        Some(Ok(character)) => (Ok(character), 6 * character.len_utf16()),
        _ => (Err(char::REPLACEMENT_CHARACTER), 6),
    }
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
