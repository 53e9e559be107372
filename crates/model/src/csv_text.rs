//! Text as a cell of CSV, for downloads, lists and SQL alike.

use std::io::{self, Write};

/// Text that a spreadsheet would take for a formula gets an apostrophe in front. All text is quoted, so that a reader
/// that also splits at semicolons or tabs finds no new cell inside it.
pub fn write_csv_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    out.write_all(if is_formula { b"\"'" } else { b"\"" })?;
    for piece in text.split_inclusive('"') {
        out.write_all(piece.as_bytes())?;
        if piece.ends_with('"') {
            out.write_all(b"\"")?;
        }
    }
    out.write_all(b"\"")
}
