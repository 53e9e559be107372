//! Lines and names in text that may not be valid UTF-8.

use std::borrow::Cow;

use tracedock_model::DiagnosticCode;

use crate::Recorder;

/// A frame's name for an export whose readers would take an empty one for no frame, or for one with no symbol.
pub fn name_or_unnamed(name: &str) -> &str {
    if name.is_empty() { "[unnamed]" } else { name }
}

pub fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// The lines that are not empty, whatever ends them.
pub fn non_empty_lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(is_line_break).filter(|line| !line.is_empty())
}

/// Decodes UTF-8. Invalid bytes are replaced, with a warning.
pub fn lossy<'a>(bytes: &'a [u8], recorder: &Recorder) -> Cow<'a, str> {
    str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        let start = bytes[..bytes.len().min(48)].escape_ascii();
        let message = format!("bytes that are not UTF-8 were replaced in \"{start}\"");
        recorder.report(DiagnosticCode::InvalidText.warning(message));
        String::from_utf8_lossy(bytes)
    })
}
