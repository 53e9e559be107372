//! Bytes that ought to be text.

use std::borrow::Cow;

use crate::model::{Diagnostic, Recorder};

/// The text with whatever is not UTF-8 replaced, which costs a warning.
pub fn lossy<'a>(bytes: &'a [u8], recorder: &Recorder) -> Cow<'a, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let start = bytes[..bytes.len().min(48)].escape_ascii();
        recorder.report(Diagnostic::warning(
            "invalid_text",
            format!("bytes that are not UTF-8 were replaced in \"{start}\""),
        ));
        String::from_utf8_lossy(bytes)
    })
}
