//! The faults of JSON writers that the parser repairs, and the warning for each.

use tracedock_model::{Diagnostic, DiagnosticCode};

use super::{Json, Result, Source, Text};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repair {
    /// Invalid UTF-8, a lone surrogate, or a string that was never escaped.
    Text,
    /// `"dur":318,25`, as Chrome, TensorFlow and PyTorch have written in some locales. In an object a comma before a
    /// digit can only be part of a number, since a key starts with a quote. In an array it is never a decimal mark.
    DecimalComma,
    /// A key with nothing after its colon.
    MissingValue,
}

impl Repair {
    fn warning(self, first_offset: u64) -> Diagnostic {
        let (code, message) = match self {
            Self::Text => (
                DiagnosticCode::InvalidText,
                "strings hold invalid UTF-8, which was replaced, or unknown escapes, so that their backslashes were \
                 kept as written",
            ),
            Self::DecimalComma => {
                (DiagnosticCode::LocalisedNumbers, "numbers hold a comma, which was read as a decimal mark")
            }
            Self::MissingValue => (DiagnosticCode::MissingValue, "keys have no value, which was read as null"),
        };
        code.warning(format!("{message}; the first is at byte {first_offset}"))
    }
}

impl<S: Source> Json<'_, S> {
    #[cold]
    pub(super) fn note_repair(&mut self, repair: Repair, offset: u64) {
        self.repairs.entry(repair).and_modify(|warning| warning.count += 1).or_insert_with(|| repair.warning(offset));
    }

    /// Whether a comma and a digit follow the next `length` bytes. At least `length + 1` bytes must have arrived.
    #[inline(always)]
    pub(super) fn has_comma_after(&mut self, length: usize) -> bool {
        self.rest()[length] == b',' && self.look_ahead(length + 2).get(length + 1).is_some_and(u8::is_ascii_digit)
    }

    /// Takes the number whose comma comes after `whole_length` bytes.
    #[cold]
    pub(super) fn take_number_with_comma(&mut self, whole_length: usize) -> Result<Text> {
        let length = self.word_end(whole_length + 1)?;
        self.decoded = String::from_utf8_lossy(&self.rest()[..length]).replace(',', ".");
        if self.has_comma_after(length) || self.decoded.parse::<f64>().is_err() {
            return Err(self.expected("a number without thousands separators"));
        }
        self.note_repair(Repair::DecimalComma, self.offset());
        self.position += length;
        Ok(Text::Decoded)
    }
}
