//! Delimited text with a header row, as profilers write it and as spreadsheets save it again.
//!
//! A CSV library cannot read these files: AMD's writers leave names with commas unquoted, never escape a quote, and put
//! the separator inside `{...}`. A row is therefore accepted if it can be split into as many cells as the header has.

mod header;
mod row;
#[cfg(test)]
mod tests;
mod units;

use std::io::{BufRead, Read};

pub use header::{Header, is_row_below};
use header::{HeaderLine, SEPARATORS, is_blank_or_comment, is_filler, locate};
pub use row::Row;
use tracedock_model::DiagnosticCode;

use super::input::text::lossy;
use super::numbers::locale::{DecimalMark, NumberFormat, Survey};
use crate::{Input, ReadError, Recorder};

/// How many lines one quoted cell may span.
const MAX_CELL_LINES: usize = 64;
/// How long a row may grow while lines are joined to complete a quoted cell.
const MAX_JOINED_BYTES: usize = 256 << 10;

pub struct Table<'a> {
    pub header: Header,
    /// The lines above the header, without the quotes and empty cells that a spreadsheet adds.
    pub preamble: Vec<String>,
    /// The column that may hold separators, quotes and line breaks that its writer did not escape.
    pub text_column: Option<usize>,
    /// Columns, in order, that a writer may name in the header and leave out of a row altogether.
    pub omitted_columns: Vec<usize>,
    input: &'a mut Input,
    recorder: &'a Recorder,
    separator: char,
    line_end: u8,
    lines_read: u64,
    has_rows: bool,
    read_ahead: Option<Line>,
    row: Row,
    units: Option<Row>,
}

struct Line {
    text: String,
    number: u64,
    has_end: bool,
}

impl<'a> Table<'a> {
    /// Reads up to the end of the first header that `accepts` takes. Returns `None` if the file has no such header.
    pub fn open(
        input: &'a mut Input,
        recorder: &'a Recorder,
        accepts: impl Fn(&Header) -> bool,
    ) -> Result<Option<Self>, ReadError> {
        let head = input.head(|head| locate(head, &accepts).is_some());
        let Some(HeaderLine { header, separator, line_end, start, end }) = locate(&head, &accepts) else {
            return Ok(None);
        };
        let above = String::from_utf8_lossy(&head.bytes[..start]);
        let preamble: Vec<_> =
            above.split_terminator(char::from(line_end)).map(|line| line.trim_matches(is_filler).to_owned()).collect();
        if preamble.iter().any(|line| line.starts_with("```")) {
            return Err(ReadError::unreadable("the table is inside a Markdown code fence; remove the lines with ```"));
        }
        input.consume(end);
        let mut table = Self {
            header,
            lines_read: preamble.len() as u64 + 1,
            preamble,
            text_column: None,
            omitted_columns: Vec::new(),
            input,
            recorder,
            separator,
            line_end,
            has_rows: false,
            read_ahead: None,
            row: Row::default(),
            units: None,
        };
        table.take_units()?;
        Ok(Some(table))
    }

    /// Whether the current row is the header or its units again, as it is in files that were joined with `cat`.
    fn repeats_header(&self) -> bool {
        self.row.cells().eq(&self.header.names)
            || self.units.as_ref().is_some_and(|units| self.row.cells().eq(units.cells()))
    }

    /// The next row that has a cell for every column. Any other is reported as lost.
    pub fn next_row(&mut self) -> Option<&Row> {
        loop {
            let mut line = self.next_non_blank_line()?;
            if !(self.parse(&line) || self.try_other_separators(&line) || self.join_following_lines(&mut line)) {
                self.report_bad_row(&line);
                continue;
            }
            if self.repeats_header() {
                continue;
            }
            if !line.has_end {
                let message = format!("{} has no line end, so its last value may be cut short", self.place(&line));
                self.recorder.report(DiagnosticCode::NoFinalNewline.info(message));
            }
            if !self.has_rows {
                self.row.formats = self.survey_numbers();
            }
            self.report_ambiguous_numbers(&line);
            self.has_rows = true;
            self.row.line = line.number;
            self.row.may_be_cut = !line.has_end;
            return Some(&self.row);
        }
    }

    /// Decides how each column spells its numbers, from the first row and the rows that are buffered after it. A
    /// spreadsheet does not convert the columns that it takes for text, so a column's own numbers overrule the file's.
    fn survey_numbers(&mut self) -> Vec<NumberFormat> {
        let mut file = Survey::default();
        let mut columns = vec![Survey::default(); self.header.names.len()];
        let mut add = |row: &Row| {
            let is_aligned = row.len() == columns.len();
            for (column, cell) in row.cells_except(self.text_column) {
                file.add(cell);
                if is_aligned {
                    columns[column].add(cell);
                }
            }
        };
        add(&self.row);
        let head = self.input.head(|_| true);
        let mut row = Row::default();
        for line in head.bytes.split_inclusive(|&byte| byte == self.line_end) {
            let is_whole = head.is_whole || line.ends_with(&[self.line_end]);
            if is_whole && row.split(String::from_utf8_lossy(line).trim_end_matches(['\r', '\n']), self.separator) {
                row.trim_to(self.header.names.len());
                add(&row);
            }
        }
        let format = file.decide(match self.separator {
            ',' => NumberFormat::default(),
            // Spreadsheets and rcprof turn to semicolons where the comma is the decimal mark.
            ';' => NumberFormat::guessed(DecimalMark::Comma),
            _ => NumberFormat::guessed(DecimalMark::Point),
        });
        columns.iter().map(|column| column.decide(format)).collect()
    }

    fn report_ambiguous_numbers(&self, line: &Line) {
        let doubt = |(column, cell)| self.row.format_of(column).doubt(cell);
        if let Some(doubt) = self.row.cells_except(self.text_column).find_map(doubt) {
            let message = format!("{} has {doubt}", self.place(line));
            self.recorder.report(DiagnosticCode::AmbiguousNumber.warning(message));
        }
    }

    /// Splits the line into the current row, and returns whether that has a cell for every column.
    fn parse(&mut self, line: &Line) -> bool {
        let width = self.header.names.len();
        let is_closed = self.row.split(&line.text, self.separator);
        self.row.trim_to(width);
        if is_closed && line.has_end && self.row.len() + self.omitted_columns.len() == width {
            self.omitted_columns.iter().for_each(|&column| self.row.insert_empty(column));
        }
        (is_closed && self.row.len() == width)
            || self.text_column.is_some_and(|column| self.row.split_around(&line.text, self.separator, column, width))
    }

    /// CodeXL joins an occupancy file's column names with commas whatever separates its values.
    fn try_other_separators(&mut self, line: &Line) -> bool {
        let width = self.header.names.len();
        let fits = |&separator: &char| self.row.split(&line.text, separator) && self.row.len() == width;
        let other = if self.has_rows { None } else { SEPARATORS.into_iter().find(fits) };
        self.separator = other.unwrap_or(self.separator);
        other.is_some()
    }

    /// Completes a quoted cell that holds line breaks. A following line that is a whole row by itself is never joined.
    fn join_following_lines(&mut self, line: &mut Line) -> bool {
        if self.text_column.is_none() || self.row.split(&line.text, self.separator) {
            return false;
        }
        for _ in 0..MAX_CELL_LINES {
            let Some(next) = self.read_line() else { return false };
            if self.parse(&next) || line.text.len() > MAX_JOINED_BYTES {
                self.read_ahead = Some(next);
                return false;
            }
            line.text.push('\n');
            line.text.push_str(&next.text);
            line.has_end = next.has_end;
            if self.parse(line) {
                return true;
            }
        }
        false
    }

    fn next_non_blank_line(&mut self) -> Option<Line> {
        loop {
            let line = self.read_ahead.take().or_else(|| self.read_line())?;
            if !line.text.chars().all(is_filler) {
                return Some(line);
            }
        }
    }

    fn read_line(&mut self) -> Option<Line> {
        let mut bytes = Vec::new();
        let limit = self.recorder.limits().max_record_size.saturating_add(1);
        // Reading an input never fails.
        let length = self.input.by_ref().take(limit).read_until(self.line_end, &mut bytes).ok()?;
        if length == 0 || !self.input.admits_record(length as u64) {
            return None;
        }
        self.lines_read += 1;
        let text = lossy(&bytes, self.recorder).trim_end_matches(['\r', '\n']).to_owned();
        Some(Line { text, number: self.lines_read, has_end: bytes.ends_with(&[self.line_end]) })
    }

    fn report_bad_row(&mut self, line: &Line) {
        if is_blank_or_comment(&line.text) {
            return;
        }
        self.row.split(&line.text, self.separator);
        let place = self.place(line);
        let cells = self.row.len();
        let columns = self.header.names.len();
        let (code, what) = match line.has_end {
            true => (DiagnosticCode::BadRow, format!("has {cells} cells for {columns} columns and was skipped")),
            false => (DiagnosticCode::Truncated, format!("breaks off after {cells} of {columns} cells")),
        };
        self.recorder.report(code.loss(format!("{place} {what}")));
    }

    fn place(&self, line: &Line) -> String {
        format!("line {} of {}", line.number, self.input.name().unwrap_or("the file"))
    }
}
