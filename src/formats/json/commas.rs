//! Numbers with commas in them, from writers that format them by the locale: `"dur":318,25`.
//!
//! In an object a comma before a digit can only be part of a number, since a key starts with a quote. In an array it
//! cannot be told from the comma between two numbers, and is never taken for one.

use super::{Json, Repair, Result, Source, Text};
use crate::formats::number_format::{DecimalMark, NumberFormat, Survey};
use crate::model::Diagnostic;

impl<S: Source> Json<'_, S> {
    /// Whether a comma and a digit follow the next `length` bytes, which must have arrived with one more.
    #[inline(always)]
    pub(super) fn has_comma_within(&mut self, length: usize) -> bool {
        self.rest()[length] == b',' && self.look_ahead(length + 2).get(length + 1).is_some_and(u8::is_ascii_digit)
    }

    /// Takes the number whose first comma comes after `length` bytes.
    #[cold]
    pub(super) fn take_number_with_commas(&mut self, mut length: usize) -> Result<Text> {
        while self.has_comma_within(length) {
            length = self.word_end(length + 1)?;
        }
        let offset = self.offset();
        let rest = &self.source.buffered()[self.position..];
        let text = str::from_utf8(&rest[..length]).expect("words are ASCII");
        let numbers = *self.numbers.get_or_insert_with(|| survey(text, &rest[length..]));
        let Some(number) = numbers.read(text) else { return Err(self.expected("a number")) };
        self.decoded = number.into_owned();
        if let Some(doubt) = numbers.doubt(text) {
            self.source.report(Diagnostic::warning("ambiguous_number", format!("byte {offset} has {doubt}")));
        }
        self.repairs.note(Repair::Number, offset);
        self.position += length;
        Ok(Text::Decoded)
    }
}

/// Decides from the first number with a comma, and from the others in the text that has arrived after it. Numbers with
/// no comma say nothing, since a writer may format only some of its fields by the locale.
fn survey(first: &str, following: &[u8]) -> NumberFormat {
    let mut survey = Survey::default();
    survey.add(first);
    for colon in memchr::memmem::find_iter(following, b"\":") {
        let value = following[colon + 2..].trim_ascii_start();
        if let Some(length) = value.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b',' | b'.' | b'-'))
            && let Ok(number) = str::from_utf8(&value[..length]).map(|number| number.trim_end_matches(','))
            && number.contains(',')
        {
            survey.add(number);
        }
    }
    survey.decide(NumberFormat::guessed(DecimalMark::Comma))
}
