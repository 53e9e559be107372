//! Numbers with a decimal comma, as Chrome, TensorFlow and PyTorch have written in some locales: `"dur":318,25`.
//!
//! In an object a comma before a digit can only be part of a number, since a key starts with a quote. In an array it
//! cannot be told from the comma between two numbers, and is never taken for a decimal mark.

use super::{Json, Repair, Result, Source, Text};

impl<S: Source> Json<'_, S> {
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
        self.repairs.note(Repair::DecimalComma, self.offset());
        self.position += length;
        Ok(Text::Decoded)
    }
}
