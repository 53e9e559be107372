//! The row of units that people put below a table's header.

use tracedock_model::DiagnosticCode;

use super::Table;
use crate::ReadError;

/// The spellings of each unit of time, the first of which names it.
const TIME_UNITS: [&[&str]; 5] = [
    &["ns", "nsec", "nanosecond", "nanoseconds"],
    &["us", "\u{b5}s", "\u{3bc}s", "usec", "microsecond", "microseconds"],
    &["ms", "msec", "millisecond", "milliseconds"],
    &["s", "sec", "second", "seconds"],
    &["cycles", "ticks"],
];

impl Table<'_> {
    /// Takes the first row for one of units if it has no digit, since every row of data has an id, a count or a time.
    pub(super) fn take_units(&mut self) -> Result<(), ReadError> {
        let Some(line) = self.next_non_blank_line() else { return Ok(()) };
        let has_digit = line.text.contains(|c: char| c.is_ascii_digit());
        if !line.has_end || has_digit || !self.parse(&line) || self.repeats_header() {
            self.read_ahead = Some(line);
            return Ok(());
        }
        if self.separator == '|' && line.text.contains("--") {
            return Err(ReadError::unreadable(
                "a Markdown table is not read; upload the file as the profiler wrote it",
            ));
        }
        let message = format!("{} has no number, so it is taken for a row of units", self.place(&line));
        self.recorder.report(DiagnosticCode::UnitsRow.info(message));
        self.row.line = line.number;
        self.units = Some(std::mem::take(&mut self.row));
        Ok(())
    }

    /// Fails if the row of units says that one of these columns was converted from the unit that it is read in.
    pub fn expect_time_unit(&self, columns: &[Option<usize>], expected: &str) -> Result<(), ReadError> {
        let Some(units) = &self.units else { return Ok(()) };
        for &column in columns.iter().flatten() {
            let unit = units.text(column).trim_matches(|c: char| !c.is_alphabetic()).to_lowercase();
            if TIME_UNITS.iter().any(|spellings| spellings.contains(&&*unit) && spellings[0] != expected) {
                return Err(ReadError::unreadable(format!(
                    "line {} says that {} is in {unit}, but the profiler writes it in {expected}; upload the file as the \
                     profiler wrote it",
                    units.line, self.header.names[column]
                )));
            }
        }
        Ok(())
    }
}
