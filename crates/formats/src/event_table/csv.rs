//! Writes a table as CSV (RFC 4180) that is safe to open in a spreadsheet.

use std::io::{self, BufWriter, Write};

use tracedock_analysis::Recording;
use tracedock_model::{Cell, Row, write_csv_text};

use super::{choose, columns, each_row, suits};
use crate::{Export, ExportOptions};

pub const EXPORT: Export =
    Export { name: "csv", content_type: "text/csv; charset=utf-8", extension: "csv", suits, write };

fn write(recording: &dyn Recording, options: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let (kind, _) = choose(recording, options)?;
    let mut out = BufWriter::with_capacity(64 << 10, out);
    write!(out, "{}\r\n", columns(kind, recording, |name, _| name).join(","))?;
    each_row(kind, recording, &mut |row| write_row(&mut out, row))?;
    out.flush()
}

fn write_row(out: &mut impl Write, row: &Row) -> io::Result<()> {
    for (index, (_, cell)) in row.cells.iter().enumerate() {
        if index > 0 {
            out.write_all(b",")?;
        }
        match cell {
            Cell::Integer(None) | Cell::Text(None) => {}
            Cell::Integer(Some(value)) => out.write_all(itoa::Buffer::new().format(*value).as_bytes())?,
            Cell::Float(value) => write!(out, "{value:?}")?,
            Cell::Flag(value) => write!(out, "{value}")?,
            Cell::Text(Some(text)) => write_csv_text(out, text)?,
        }
    }
    out.write_all(b"\r\n")
}
