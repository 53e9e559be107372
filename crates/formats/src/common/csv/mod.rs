//! Delimited text with a header row, as profilers write it and as spreadsheets save it again.
//!
//! A strict CSV parser cannot read these files: AMD's writers leave names with commas unquoted, never escape a quote,
//! and put the separator inside `{...}`. A row is therefore judged by whether it has as many cells as the header.

mod row;
#[cfg(test)]
mod tests;

use std::io::{BufRead, Read};

pub use row::Row;
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::input::text::lossy;
use super::numbers::locale::{DecimalMark, NumberFormat, Survey};
use crate::{Head, Input, ReadError, Recorder};

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// How many lines, other than blank ones and `#` comments, may stand above the header.
const MAX_TITLE_LINES: usize = 20;
const MAX_HEADER_BYTES: usize = 256 << 10;
/// How many lines one quoted cell may span.
const MAX_CELL_LINES: usize = 64;

/// The names of a table's columns.
#[derive(Clone, Debug, Default)]
pub struct Header {
    names: Vec<String>,
    keys: Vec<String>,
}

impl Header {
    pub fn new(names: Vec<String>) -> Self {
        let key = |name: &String| name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        Self { keys: names.iter().map(key).collect(), names }
    }

    /// The header at the start of a file, if `accepts` takes one.
    pub fn find(head: &Head, accepts: impl Fn(&Self) -> bool) -> Option<Self> {
        locate(head, accepts).map(|found| found.header)
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Each name in lower case with only its letters and digits, so that `GPU_ID` and `gpu-id` are one column.
    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// The column of the first of `keys` that the table has.
    pub fn column(&self, keys: &[&str]) -> Option<usize> {
        keys.iter().find_map(|key| self.keys.iter().position(|known| known == key))
    }

    pub fn has(&self, keys: &[&str]) -> bool {
        self.column(keys).is_some()
    }
}

struct Found {
    header: Header,
    separator: char,
    line_end: u8,
    /// Where the header's line starts and ends.
    start: usize,
    end: usize,
}

fn locate(head: &Head, accepts: impl Fn(&Header) -> bool) -> Option<Found> {
    let line_end = if head.bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let mut end = 0;
    let mut titles = 0;
    let mut row = Row::default();
    for bytes in head.bytes.split_inclusive(|&byte| byte == line_end) {
        let start = end;
        end += bytes.len();
        if titles > MAX_TITLE_LINES || bytes.len() > MAX_HEADER_BYTES {
            return None;
        }
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        if is_blank_or_comment(line) {
            continue;
        }
        titles += 1;
        if !head.is_whole && bytes.last() != Some(&line_end) {
            return None;
        }
        // `rcprof -s` takes any character as the separator.
        let unusual = line.chars().find(|&c| !c.is_alphanumeric() && !" \"_-".contains(c) && !SEPARATORS.contains(&c));
        for separator in SEPARATORS.into_iter().chain(unusual).filter(|&separator| line.contains(separator)) {
            row.split(line, separator);
            row.trim_to(0);
            let header = Header::new(row.cells().map(str::to_owned).collect());
            if accepts(&header) {
                return Some(Found { header, separator, line_end, start, end });
            }
        }
    }
    None
}

fn is_filler(c: char) -> bool {
    c.is_whitespace() || c == '"' || SEPARATORS.contains(&c)
}

fn is_blank_or_comment(line: &str) -> bool {
    line.chars().find(|&c| !is_filler(c)).is_none_or(|first| first == '#')
}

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
}

struct Line {
    text: String,
    number: u64,
    has_end: bool,
}

impl<'a> Table<'a> {
    /// Reads up to the end of the first header that `accepts` takes. Gives `None` if the file starts with no such header.
    pub fn open(
        input: &'a mut Input,
        recorder: &'a Recorder,
        accepts: impl Fn(&Header) -> bool,
    ) -> Result<Option<Self>, ReadError> {
        let head = input.head(|head| locate(head, &accepts).is_some());
        let Some(Found { header, separator, line_end, start, end }) = locate(&head, &accepts) else { return Ok(None) };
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
        };
        table.check_first_row()?;
        Ok(Some(table))
    }

    /// Refuses a first row that has no digit, since every row of data has an id, a count or a time. Skipping a row of
    /// units would not be safe, because it may say that the times were converted.
    fn check_first_row(&mut self) -> Result<(), ReadError> {
        let Some(line) = self.next_filled_line() else { return Ok(()) };
        let has_digit = line.text.contains(|c: char| c.is_ascii_digit());
        if line.has_end && !has_digit && self.parse(&line) && !self.repeats_header() {
            return Err(ReadError::unreadable(format!(
                "line {} has no number; a row of units and a Markdown table are not read, so upload the file as the \
                 profiler wrote it",
                line.number
            )));
        }
        self.read_ahead = Some(line);
        Ok(())
    }

    /// Whether the current row is the header again, as it is in files that were joined with `cat`.
    fn repeats_header(&self) -> bool {
        self.row.cells().eq(self.header.names().iter().map(String::as_str))
    }

    /// The next row that has a cell for every column. Any other is reported as lost.
    pub fn next_row(&mut self) -> Option<&Row> {
        loop {
            let mut line = self.next_filled_line()?;
            if !(self.parse(&line) || self.try_other_separators(&line) || self.join_following_lines(&mut line)) {
                self.report_bad_row(&line);
                continue;
            }
            if self.repeats_header() {
                continue;
            }
            if !line.has_end {
                let message = format!("{} has no line end, so its last value may be cut short", self.place(&line));
                self.recorder.report(Diagnostic::info(DiagnosticCode::NoFinalNewline, message));
            }
            if !self.has_rows {
                self.row.formats = self.survey_numbers();
            }
            self.report_doubtful_numbers(&line);
            self.has_rows = true;
            self.row.line = line.number;
            self.row.may_be_cut = !line.has_end;
            return Some(&self.row);
        }
    }

    /// Decides how the file spells its numbers, from the first row and from those that are within reach after it. A
    /// spreadsheet leaves alone the columns that it takes for text, so where columns disagree each keeps its own way.
    fn survey_numbers(&mut self) -> Vec<NumberFormat> {
        let mut file = Survey::default();
        let mut columns = vec![Survey::default(); self.header.names.len()];
        let mut add = |row: &Row| {
            let is_aligned = row.len() == columns.len();
            for (column, cell) in row.cells_but(self.text_column) {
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

    fn report_doubtful_numbers(&self, line: &Line) {
        let doubt = |(column, cell)| self.row.format_of(column).doubt(cell);
        if let Some(doubt) = self.row.cells_but(self.text_column).find_map(doubt) {
            self.recorder.report(Diagnostic::warning(
                DiagnosticCode::AmbiguousNumber,
                format!("{} has {doubt}", self.place(line)),
            ));
        }
    }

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

    /// Completes a quoted cell that holds line breaks. A line that is a row by itself is never swallowed.
    fn join_following_lines(&mut self, line: &mut Line) -> bool {
        if self.text_column.is_none() || self.row.split(&line.text, self.separator) {
            return false;
        }
        for _ in 0..MAX_CELL_LINES {
            let Some(next) = self.read_line() else { return false };
            if self.parse(&next) || line.text.len() > MAX_HEADER_BYTES {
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

    fn next_filled_line(&mut self) -> Option<Line> {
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
        self.recorder.report(if line.has_end {
            Diagnostic::loss(
                DiagnosticCode::BadRow,
                format!("{place} has {cells} cells for {columns} columns and was skipped"),
            )
        } else {
            Diagnostic::loss(DiagnosticCode::Truncated, format!("{place} breaks off after {cells} of {columns} cells"))
        });
    }

    fn place(&self, line: &Line) -> String {
        format!("line {} of {}", line.number, self.input.name().unwrap_or("the file"))
    }
}
