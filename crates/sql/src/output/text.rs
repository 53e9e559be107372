//! An answer as JSON or CSV.

use std::io::Write;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::arrow::json::writer::{EncoderOptions, make_encoder};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use itertools::Itertools;
use serde_json::json;
use tracedock_model::write_csv_text;

use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    /// An object with `columns` and `items`.
    Json,
    /// An array of flat objects, in which a list or a map is JSON text.
    Rows,
    /// Text is safe to open in a spreadsheet, and a list or a map is JSON text.
    Csv,
}

pub struct TextWriter {
    pub out: Vec<u8>,
    syntax: Syntax,
    /// What comes before each cell of a row.
    before_cells: Vec<String>,
    has_rows: bool,
}

impl TextWriter {
    pub fn new(syntax: Syntax, schema: &Schema) -> Result<Self> {
        let mut out = Vec::new();
        let mut before_cells = Vec::new();
        for (index, field) in schema.fields().iter().enumerate() {
            let comma = if index == 0 { "" } else { "," };
            if syntax == Syntax::Csv {
                out.extend(comma.bytes());
                write_csv_text(&mut out, field.name())?;
                before_cells.push(comma.to_owned());
            } else {
                before_cells.push(format!("{comma}{}:", json!(field.name())));
            }
        }
        let columns = schema.fields().iter().map(|it| json!({"name": it.name(), "type": it.data_type().to_string()}));
        match syntax {
            Syntax::Json => write!(out, r#"{{"columns":[{}],"items":["#, columns.format(","))?,
            Syntax::Rows => out.push(b'['),
            Syntax::Csv => out.extend(b"\r\n"),
        }
        Ok(Self { out, syntax, before_cells, has_rows: false })
    }

    pub fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.syntax == Syntax::Csv { self.add_csv(rows) } else { self.add_json(rows) }
    }

    fn add_json(&mut self, rows: &RecordBatch) -> Result<()> {
        let options = EncoderOptions::default().with_explicit_nulls(true);
        let fields = rows.schema_ref().fields();
        let columns = fields.iter().zip(rows.columns()).map(|(field, column)| make_encoder(field, column, &options));
        let mut columns: Vec<_> = columns.try_collect()?;
        for row in 0..rows.num_rows() {
            let is_first = !std::mem::replace(&mut self.has_rows, true);
            self.out.extend(if is_first { "{" } else { ",{" }.bytes());
            for ((column, field), before) in columns.iter_mut().zip(fields).zip(&self.before_cells) {
                self.out.extend(before.bytes());
                if column.is_null(row) {
                    self.out.extend(b"null");
                } else if self.syntax == Syntax::Rows && field.data_type().is_nested() {
                    let mut json = Vec::new();
                    column.encode(row, &mut json);
                    write!(self.out, "{}", json!(String::from_utf8_lossy(&json)))?;
                } else {
                    column.encode(row, &mut self.out);
                }
            }
            self.out.push(b'}');
        }
        Ok(())
    }

    fn add_csv(&mut self, rows: &RecordBatch) -> Result<()> {
        let json_options = EncoderOptions::default().with_explicit_nulls(true);
        let mut columns = Vec::new();
        for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let json = field.data_type().is_nested().then(|| make_encoder(field, column, &json_options)).transpose()?;
            columns.push((
                column,
                column.logical_nulls(),
                json,
                ArrayFormatter::try_new(column, &FormatOptions::new())?,
            ));
        }
        let mut cell = String::new();
        for row in 0..rows.num_rows() {
            let start = self.out.len();
            for ((column, nulls, json, plain), before) in columns.iter_mut().zip(&self.before_cells) {
                self.out.extend(before.bytes());
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    continue;
                }
                if let Some(json) = json {
                    let mut text = Vec::new();
                    json.encode(row, &mut text);
                    write_csv_text(&mut self.out, &String::from_utf8_lossy(&text))?;
                } else if column.data_type() == &DataType::Utf8 {
                    write_csv_text(&mut self.out, column.as_string::<i32>().value(row))?;
                } else {
                    cell.clear();
                    plain.value(row).write(&mut cell)?;
                    self.out.extend(cell.bytes());
                }
            }
            // Most readers skip an empty line, and would lose a row whose only cell is null.
            self.out.extend(if self.out.len() == start { "\"\"\r\n" } else { "\r\n" }.bytes());
        }
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u8> {
        match self.syntax {
            Syntax::Json => self.out.extend(b"]}"),
            Syntax::Rows => self.out.push(b']'),
            Syntax::Csv => {}
        }
        self.out
    }
}
