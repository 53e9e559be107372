//! Numbers with commas in them, from writers that format them by the locale: `"dur":318,25`.
//!
//! In an object a comma before a digit can only be part of a number, since a key starts with a quote. In an array it
//! cannot be told from the comma between two numbers, and is never taken for one.

use tracedock_model::{Diagnostic, DiagnosticCode};

use super::{Json, Repair, Result, Source, Text};
use crate::common::numbers::locale::{DecimalMark, NumberFormat, Survey};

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
            self.source
                .report(Diagnostic::warning(DiagnosticCode::AmbiguousNumber, format!("byte {offset} has {doubt}")));
        }
        if is_grouped_by_points(text) && self.groups_by_points.replace(true) == Some(false) {
            let message = format!(
                "byte {offset} has {text:?}, in which points group digits, but earlier numbers such as 2.500 were read \
                 as fractions"
            );
            self.source.report(Diagnostic::warning(DiagnosticCode::AmbiguousNumber, message));
        }
        self.repairs.note(Repair::Number, offset);
        self.position += length;
        Ok(Text::Decoded)
    }

    /// Takes a number such as `2.500` as a whole one, if another such as `1.000,5` shows that points group digits.
    #[inline]
    pub(super) fn take_number_with_points(&mut self, length: usize) -> Option<Text> {
        let offset = self.offset();
        let (word, following) = self.source.buffered()[self.position..].split_at(length);
        let text = str::from_utf8(Some(word).filter(|word| may_be_grouped(word))?).ok()?;
        let whole = NumberFormat::guessed(DecimalMark::Comma).read(text).filter(|whole| !whole.contains('.'))?;
        if !*self.groups_by_points.get_or_insert_with(|| numbers_with_commas(following).any(is_grouped_by_points)) {
            return None;
        }
        self.decoded = whole.into_owned();
        // A writer may format only some of its fields by the locale.
        let message = format!(
            "byte {offset} has {text:?}, which was read as {} since points group the digits of the file's other numbers",
            self.decoded
        );
        self.source.report(Diagnostic::warning(DiagnosticCode::AmbiguousNumber, message));
        self.repairs.note(Repair::Number, offset);
        self.position += length;
        Some(Text::Decoded)
    }
}

/// Whether a number with no comma starts and ends as one does whose digits are grouped by points.
#[inline(always)]
pub(super) fn may_be_grouped(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"-").unwrap_or(word);
    matches!(digits, [b'1'..=b'9', .., b'.', _, _, _]) && digits[..4].contains(&b'.')
}

fn is_grouped_by_points(number: &str) -> bool {
    number.split_once(',').is_some_and(|(whole, _)| whole.contains('.'))
        && NumberFormat::default().read(number).is_some()
}

/// Decides from the first number with a comma, and from the others in the text that has arrived after it. Numbers with
/// no comma say nothing, since a writer may format only some of its fields by the locale.
fn survey(first: &str, following: &[u8]) -> NumberFormat {
    let mut survey = Survey::default();
    survey.add(first);
    numbers_with_commas(following).for_each(|number| survey.add(number));
    survey.decide(NumberFormat::guessed(DecimalMark::Comma))
}

/// Those that follow a key, and not an escaped quote within a string.
fn numbers_with_commas(text: &[u8]) -> impl Iterator<Item = &str> {
    let colons = memchr::memmem::find_iter(text, b"\":").filter(|&quote| !text[..quote].ends_with(b"\\"));
    colons.filter_map(|quote| {
        let value = text[quote + 2..].trim_ascii_start();
        let length = value.iter().position(|byte| !matches!(byte, b'0'..=b'9' | b',' | b'.' | b'-'))?;
        Some(str::from_utf8(&value[..length]).ok()?.trim_end_matches(',')).filter(|number| number.contains(','))
    })
}
