//! A pull parser for JSON as profilers write it: too large to hold, often cut short, and not always valid.
//!
//! ```text
//! let mut json = Json::new(input);
//! json.begin_object()?;
//! while let Some(key) = json.next_key()? {
//!     match key {
//!         "title" => title = json.scalar()?.map(str::to_owned),
//!         "rows" => json.each_element(|json| Ok(rows.push(json.deserialize()?)))?,
//!         _ => json.skip()?,
//!     }
//! }
//! ```
//!
//! Each key and each element must be followed by one call that takes its value.
//!
//! Beyond JSON it accepts trailing commas, NaN and infinities, and control characters in strings. It also repairs the
//! faults that [`Repair`] lists, with one warning for each kind.

pub mod call_tree;
mod embedded;
mod members;
mod recovery;
mod repairs;
mod retained;
mod source;
mod strings;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeMap;
use std::ops::Range;

pub use embedded::skip_to;
use repairs::Repair;
pub use retained::Retained;
pub use source::Source;
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::numbers::decimal;
use crate::{Head, Input, ReadError, Recorder};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The bytes stop inside a value. A limit ends the input in this way too.
    #[error("the JSON is cut short at byte {offset}")]
    Truncated { offset: u64 },
    /// The text is not JSON, or not of the kind asked for.
    #[error("expected {expected} at byte {offset}, found '{}'", .found.escape_ascii())]
    Syntax { offset: u64, expected: &'static str, found: u8 },
    /// A whole value was taken and is not what the format has there. The parser can go on.
    #[error("the value at byte {offset} is not valid: {reason}")]
    Invalid { offset: u64, reason: Box<str> },
}

impl Error {
    /// Turns the error into a reader's result, once the reader has recorded all that it could. A cut after some events
    /// is reported as a loss, and any other error is returned.
    pub fn report_or_refuse(self, recorder: &Recorder) -> std::result::Result<(), ReadError> {
        match self {
            Self::Truncated { .. } if recorder.stopped().is_some() => {}
            Self::Truncated { .. } if recorder.has_content() => {
                recorder.report(DiagnosticCode::Truncated.loss(self.to_string()));
            }
            _ => return Err(self.into()),
        }
        Ok(())
    }
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    Array,
    String,
    Number,
    Bool,
    Null,
}

/// The parser. Dropping it leaves the source just past what was parsed, and reports the repairs that were made.
pub struct Json<'a, S: Source = Input> {
    source: &'a mut S,
    /// The offset of the source's first buffered byte.
    base: u64,
    /// How many of the buffered bytes have been parsed.
    position: usize,
    /// Where [`Self::attempt`] may have to go back to, among the buffered bytes. Refills keep the bytes from there on.
    rewind_to: Option<usize>,
    /// How many bytes [`Self::attempt`] has gone back over in all.
    rewound_bytes: u64,
    /// A value has just ended, so a comma or a closing bracket is due.
    is_after_value: bool,
    /// A key has just ended. After this value a comma can only be followed by another key.
    is_after_key: bool,
    /// The last scalar, if it could not be borrowed from the source.
    decoded: String,
    /// The last such string, with its escapes as they were written.
    undecoded: Vec<u8>,
    /// The text of the last value that was taken whole.
    copy: Vec<u8>,
    /// The closing brackets that are due within a value that is being skipped or copied.
    nesting: Vec<u8>,
    repairs: BTreeMap<Repair, Diagnostic>,
}

impl<'a, S: Source> Json<'a, S> {
    pub fn new(source: &'a mut S) -> Self {
        Self {
            base: source.input().map_or(0, Input::offset),
            source,
            position: 0,
            rewind_to: None,
            rewound_bytes: 0,
            is_after_value: false,
            is_after_key: false,
            decoded: String::new(),
            undecoded: Vec::new(),
            copy: Vec::new(),
            nesting: Vec::new(),
            repairs: BTreeMap::new(),
        }
    }

    pub fn offset(&self) -> u64 {
        self.base + self.position as u64
    }

    pub fn source(&self) -> &S {
        self.source
    }

    /// Whether nothing but white space is left.
    pub fn is_at_end(&mut self) -> bool {
        self.peek_byte().is_err()
    }

    /// The kind of the next value, which stays unread.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<Kind> {
        Ok(match self.peek_byte()? {
            b'"' => Kind::String,
            b'0'..=b'9' | b'-' | b'+' | b'.' | b'N' | b'I' | b'i' => Kind::Number,
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b't' | b'f' => Kind::Bool,
            b'n' if self.look_ahead(2).starts_with(b"na") => Kind::Number,
            b'n' => Kind::Null,
            b',' | b'}' if self.is_after_key => Kind::Null,
            _ => return Err(self.expected("a value")),
        })
    }

    #[inline]
    pub fn begin_object(&mut self) -> Result<()> {
        self.is_after_value = false;
        self.take(b'{', "an object")
    }

    /// The next key of the innermost object, or `None` once it has ended.
    #[inline]
    pub fn next_key(&mut self) -> Result<Option<&str>> {
        Ok(self.take_key()?.map(|key| self.text_of(key)))
    }

    /// [`Self::next_key`] for a hot loop, where it pays to match bytes.
    #[inline(always)]
    pub fn next_key_bytes(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.take_key()?.map(|key| self.bytes_of(key)))
    }

    /// Calls `take` at each member of an object, with a copy of its key.
    pub fn each_member(&mut self, mut take: impl FnMut(&mut Self, &str) -> Result<()>) -> Result<()> {
        self.begin_object()?;
        while let Some(key) = self.next_key()?.map(str::to_owned) {
            take(self, &key)?;
        }
        Ok(())
    }

    #[inline]
    pub fn begin_array(&mut self) -> Result<()> {
        self.is_after_value = false;
        self.take(b'[', "an array")
    }

    /// Whether the innermost array has another element.
    #[inline]
    pub fn next_element(&mut self) -> Result<bool> {
        self.next_member(b']')
    }

    /// Calls `take` at each element of an array. `null` counts as an empty one.
    pub fn each_element(&mut self, mut take: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.peek()? == Kind::Null {
            return self.skip();
        }
        self.begin_array()?;
        while self.next_element()? {
            take(self)?;
        }
        Ok(())
    }

    /// Takes any value. Gives a string's text, or a number or a boolean as it is written.
    #[inline]
    pub fn scalar(&mut self) -> Result<Option<&str>> {
        Ok(self.take_scalar()?.map(|text| self.text_of(text)))
    }

    /// [`Self::scalar`] for a hot loop. The bytes are UTF-8.
    #[inline]
    pub fn scalar_bytes(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.take_scalar()?.map(|text| self.bytes_of(text)))
    }

    /// Takes any value. Gives a number, quoted or not, as [`decimal::scaled`] does.
    #[inline]
    pub fn scaled(&mut self, scale: u32) -> Result<Option<i64>> {
        Ok(self.take_scalar()?.and_then(|text| decimal::scaled(self.bytes_of(text), scale)))
    }

    /// Takes any value. Gives a number, quoted or not, rounded to an integer.
    pub fn integer(&mut self) -> Result<Option<i64>> {
        self.scaled(0)
    }

    /// Takes any value. Gives a number, quoted or not, which may be NaN or infinite.
    pub fn float(&mut self) -> Result<Option<f64>> {
        Ok(self.scalar()?.and_then(|text| text.trim_ascii().parse().ok()))
    }

    #[inline(always)]
    fn take_scalar(&mut self) -> Result<Option<Text>> {
        match self.peek()? {
            Kind::String => self.take_string().map(Some),
            Kind::Number | Kind::Bool => self.take_word().map(Some),
            Kind::Object | Kind::Array | Kind::Null => self.skip().map(|()| None),
        }
    }

    #[inline(always)]
    fn next_member(&mut self, closer: u8) -> Result<bool> {
        self.is_after_key = false;
        let mut byte = self.peek_byte()?;
        if self.is_after_value && byte != closer {
            self.take(b',', if closer == b'}' { "',' or '}'" } else { "',' or ']'" })?;
            byte = self.peek_byte()?;
        }
        self.is_after_value = byte == closer;
        self.position += usize::from(byte == closer);
        Ok(byte != closer)
    }

    /// Takes a number, `true`, `false` or `null`. One at the very end of the input may be incomplete, and is a cut.
    #[inline]
    fn take_word(&mut self) -> Result<Text> {
        let plain_length = values::plain_number_length(self.rest());
        let length = plain_length.map_or_else(|| self.word_end(0), Ok)?;
        self.is_after_value = true;
        if self.is_after_key && length == 0 {
            self.note_repair(Repair::MissingValue, self.offset());
            "null".clone_into(&mut self.decoded);
            return Ok(Text::Decoded);
        }
        if self.is_after_key && self.has_comma_after(length) {
            return self.take_number_with_comma(length);
        }
        if plain_length.is_none() && !values::is_word(&self.rest()[..length]) {
            return Err(self.expected("a value"));
        }
        self.position += length;
        Ok(Text::Buffered(self.position - length..self.position))
    }

    /// Where a word ends that is at least `length` bytes long. A word is made of letters, digits, signs and points.
    fn word_end(&mut self, mut length: usize) -> Result<usize> {
        loop {
            let rest = self.rest();
            length += rest[length..].iter().take_while(|&&byte| values::is_in_word(byte)).count();
            if length < rest.len() {
                return Ok(length);
            }
            self.refill()?;
        }
    }

    #[inline(always)]
    fn take(&mut self, byte: u8, expected: &'static str) -> Result<()> {
        if self.peek_byte()? != byte {
            return Err(self.expected(expected));
        }
        self.position += 1;
        Ok(())
    }

    /// Moves past white space and shows the byte after it.
    #[inline(always)]
    fn peek_byte(&mut self) -> Result<u8> {
        loop {
            match self.source.buffered().get(self.position) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.position += 1,
                Some(&byte) => return Ok(byte),
                None => self.refill()?,
            }
        }
    }

    /// The bytes that have arrived and are not parsed yet.
    #[inline]
    fn rest(&self) -> &[u8] {
        &self.source.buffered()[self.position..]
    }

    /// [`Self::rest`], with at least `bytes` in it unless the input ends first.
    fn look_ahead(&mut self, bytes: usize) -> &[u8] {
        while self.rest().len() < bytes && self.refill().is_ok() {}
        self.rest()
    }

    /// Consumes the parsed bytes and waits for more. This moves `position`, which invalidates every [`Text::Buffered`].
    #[cold]
    fn refill(&mut self) -> Result<()> {
        let parsed = self.rewind_to.unwrap_or(self.position);
        self.source.consume(parsed);
        self.base += parsed as u64;
        self.position -= parsed;
        self.rewind_to = self.rewind_to.and(Some(0));
        if self.source.admits(self.source.buffered().len()) && self.source.extend() { Ok(()) } else { Err(self.cut()) }
    }

    #[cold]
    fn cut(&self) -> Error {
        Error::Truncated { offset: self.base + self.source.buffered().len() as u64 }
    }

    #[cold]
    fn expected(&self, expected: &'static str) -> Error {
        match self.rest().first() {
            Some(&found) => Error::Syntax { offset: self.offset(), expected, found },
            None => self.cut(),
        }
    }

    #[inline]
    fn bytes_of(&self, text: Text) -> &[u8] {
        match text {
            Text::Buffered(range) => &self.source.buffered()[range],
            Text::Decoded => self.decoded.as_bytes(),
        }
    }

    #[inline]
    fn text_of(&self, text: Text) -> &str {
        match text {
            Text::Buffered(range) => str::from_utf8(&self.source.buffered()[range]).expect("borrowed text is ASCII"),
            Text::Decoded => &self.decoded,
        }
    }
}

impl<S: Source> Drop for Json<'_, S> {
    fn drop(&mut self) {
        self.source.consume(self.position);
        if let Some(input) = self.source.input() {
            self.repairs.values().for_each(|warning| input.recorder().report(warning.clone()));
        }
    }
}

/// Where the text that was just taken lies.
enum Text {
    /// In the source's buffer. It is ASCII.
    Buffered(Range<usize>),
    Decoded,
}

/// The keys of the object that a file starts with, as far as its head shows them. Empty for any other file.
pub fn top_level_keys(head: &Head) -> Vec<String> {
    let mut bytes = head.bytes;
    let mut json = Json::new(&mut bytes);
    let mut keys = Vec::new();
    let mut is_valid = json.begin_object().is_ok();
    while is_valid && let Ok(Some(key)) = json.next_key() {
        keys.push(key.to_owned());
        is_valid = json.skip().is_ok();
    }
    keys
}
