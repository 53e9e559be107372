//! The cells of one row, and the numbers in them.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use crate::common::numbers::decimal;
use crate::common::numbers::locale::NumberFormat;

/// How far the closing brace of a size such as `{128; 1; 1}` is looked for.
const MAX_BRACED_BYTES: usize = 80;

/// One row of a table. Its accessors take a column as [`super::Header::column`] gives it, and a column that the table
/// lacks reads as an empty cell.
#[derive(Clone, Debug, Default)]
pub struct Row {
    /// The row's line number, from 1. It is 0 for a row that was not read from text.
    pub line: u64,
    /// The file ends with this row, and without a line end.
    pub may_be_cut: bool,
    text: String,
    cells: Vec<Range<usize>>,
    /// How each column spells its numbers. Empty for a row that was not read from text.
    pub(super) formats: Vec<NumberFormat>,
}

struct Rounded {
    value: i64,
    is_exact: bool,
}

impl Row {
    pub fn clear(&mut self) {
        self.text.clear();
        self.cells.clear();
    }

    pub fn push(&mut self, cell: &str) {
        let start = self.text.len();
        self.text.push_str(cell);
        self.cells.push(start..self.text.len());
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|range| &self.text[range.clone()])
    }

    pub fn text(&self, column: impl Into<Option<usize>>) -> &str {
        column.into().and_then(|column| self.cells.get(column)).map_or("", |range| &self.text[range.clone()])
    }

    /// Whether the cell is empty or says that it has no value.
    pub fn is_missing(&self, column: impl Into<Option<usize>>) -> bool {
        let text = self.text(column);
        ["", "NA", "N/A", "NULL", "nan", "-nan"].iter().any(|word| text.eq_ignore_ascii_case(word))
    }

    /// Whether the first cell is the label of a row of totals, which someone may have added in a spreadsheet.
    pub fn is_labelled_total(&self) -> bool {
        ["total", "totals", "grand total", "sum"].iter().any(|word| self.text(0).eq_ignore_ascii_case(word))
    }

    /// A whole number with all its digits: `8.1097E+14` has lost some, and is not one.
    pub fn integer(&self, column: impl Into<Option<usize>>) -> Option<i64> {
        self.rounded(column.into()).filter(|rounded| rounded.is_exact).map(|rounded| rounded.value)
    }

    /// A time in nanoseconds, without the fraction that the mean of several runs has. As with [`Self::integer`], every
    /// digit before the point must be there.
    pub fn nanoseconds(&self, column: impl Into<Option<usize>>) -> Option<i64> {
        self.rounded(column.into()).map(|rounded| rounded.value)
    }

    fn rounded(&self, column: Option<usize>) -> Option<Rounded> {
        if let Ok(value) = self.text(column).parse() {
            return Some(Rounded { value, is_exact: true });
        }
        let number = self.decimal(column)?;
        let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((&number, "0"));
        let fraction = digits.split_once('.').map_or("", |(_, fraction)| fraction);
        let exponent = exponent.parse::<i64>().ok()?;
        let dropped = fraction.get(exponent.max(0) as usize..)?;
        let is_exact = exponent >= 0 && dropped.bytes().all(|digit| digit == b'0');
        Some(Rounded { value: decimal::scaled(&*number, 0)?, is_exact })
    }

    pub fn number(&self, column: impl Into<Option<usize>>) -> Option<f64> {
        self.decimal(column)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// The cell's number with a decimal point and no grouping marks, however the file spells it.
    pub fn decimal(&self, column: impl Into<Option<usize>>) -> Option<Cow<'_, str>> {
        let column = column.into()?;
        self.format_of(column).read(self.text(column))
    }

    /// The cell as an attribute: a whole number if it is one, or else text.
    pub fn value(&self, column: usize) -> Option<Value> {
        let value = || self.integer(column).map_or_else(|| self.text(column).into(), Value::from);
        (!self.is_missing(column)).then(value)
    }

    /// Each cell with its column, except the cell that holds free text.
    pub(super) fn cells_except(&self, text_column: Option<usize>) -> impl Iterator<Item = (usize, &str)> {
        self.cells().enumerate().filter(move |(column, _)| Some(*column) != text_column)
    }

    pub(super) fn format_of(&self, column: usize) -> NumberFormat {
        self.formats.get(column).copied().unwrap_or_default()
    }

    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    /// Drops empty cells from the end, down to `width`.
    pub(super) fn trim_to(&mut self, width: usize) {
        while self.cells.len() > width && self.cells.pop_if(|cell| cell.start == cell.end).is_some() {}
    }

    pub(super) fn insert_empty(&mut self, column: usize) {
        self.cells.insert(column.min(self.cells.len()), 0..0);
    }

    /// Replaces the row with the cells of `line`, and returns whether every quote was closed.
    pub(super) fn split(&mut self, line: &str, separator: char) -> bool {
        self.clear();
        let mut rest = Some(line);
        while let Some(text) = rest {
            let Some(after) = self.take_cell(text, separator) else { return false };
            rest = after.strip_prefix(separator);
        }
        true
    }

    /// Splits a line whose `column` may hold unescaped separators. The other cells are counted from both ends, and the
    /// text between them goes to `column`. Returns whether the result is plausible.
    pub(super) fn split_around(&mut self, line: &str, separator: char, column: usize, width: usize) -> bool {
        self.clear();
        let mut rest = line;
        for _ in 0..column {
            match self.take_cell(rest, separator).and_then(|after| after.strip_prefix(separator)) {
                Some(after) => rest = after,
                None => return false,
            }
        }
        let mut cells: Vec<_> = rest.rsplitn(width - column, separator).map(str::trim).collect();
        let Some(text) = cells.pop().filter(|_| column + 1 + cells.len() == width) else { return false };
        match unquoted(text) {
            Some(text) => self.push(text),
            // A name does not end in a separator and a number, so this row has a cell too many.
            None if text.rsplit(separator).next().is_some_and(|last| last.trim().parse::<f64>().is_ok()) => {
                return false;
            }
            None if text.starts_with('"') => return false,
            None => self.push(text),
        }
        cells.iter().rev().for_each(|cell| self.push(unquoted(cell).unwrap_or(cell)));
        true
    }

    /// Takes the cell that `text` starts with and gives the rest, from its separator on. `None` if a quote stays open.
    fn take_cell<'a>(&mut self, text: &'a str, separator: char) -> Option<&'a str> {
        let text = text.trim_start_matches(' ');
        let Some(quoted) = text.strip_prefix('"') else {
            let braced = text.starts_with('{').then(|| text.bytes().take(MAX_BRACED_BYTES).position(|b| b == b'}'));
            let from = braced.flatten().unwrap_or(0);
            let end = text[from..].find(separator).map_or(text.len(), |index| from + index);
            self.push(text[..end].trim());
            return Some(&text[end..]);
        };
        let mut searched = 0;
        loop {
            let quote = searched + quoted[searched..].find('"')?;
            let after = quoted[quote + 1..].trim_start_matches(' ');
            if after.is_empty() || after.starts_with(separator) {
                let cell = quoted[..quote].trim();
                self.push(&if searched == 0 { Cow::from(cell) } else { cell.replace("\"\"", "\"").into() });
                return Some(after);
            }
            searched = quote + if quoted[quote + 1..].starts_with('"') { 2 } else { 1 };
        }
    }
}

fn unquoted(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"')
}
