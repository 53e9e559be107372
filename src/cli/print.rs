//! Output for people: aligned tables and human units.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind, Write};

use bytesize::ByteSize;
use itertools::Itertools;
use serde::Serialize;
use tracedock_client::Session;

/// What stands in a table for a value that is not known.
pub const UNKNOWN: &str = "-";
/// How much of a program's output `run` records for `show`. Of a longer one it keeps both ends.
pub const KEPT_OUTPUT_BYTES: usize = 64 << 10;

/// Writes a line to standard output.
pub fn line(text: impl Display) -> io::Result<()> {
    ignore_closed_pipe(writeln!(io::stdout(), "{text}"))
}

/// A reader of standard output that has had enough (`| head`) is not an error.
pub fn ignore_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

/// Writes a line to standard error. If that fails there is nobody left to tell.
pub fn note(text: impl Display) {
    io::stderr().write_all(format!("tracedock: {text}\n").as_bytes()).ok();
}

/// Like [`note`], for a caller that must not wait when standard error is a full pipe.
pub fn note_later(text: String) {
    std::thread::spawn(move || note(text));
}

/// Text from a trace, without the control characters that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub struct Table {
    is_right_aligned: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` makes its column right-aligned.
    pub fn new(headings: &[&str]) -> Self {
        Self::with_columns(headings.iter().map(|heading| (heading.trim_start_matches('>'), heading.starts_with('>'))))
    }

    /// Each column is a heading, which may be any text, and whether it is right-aligned.
    pub fn with_columns<'a>(columns: impl Iterator<Item = (&'a str, bool)>) -> Self {
        let (headings, is_right_aligned) = columns.map(|(heading, is_right)| (plain(heading), is_right)).unzip();
        Self { is_right_aligned, rows: vec![headings] }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().map(|cell| plain(&cell)).collect());
    }

    /// Whether it has only its headings.
    pub fn is_empty(&self) -> bool {
        self.rows.len() == 1
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One very long cell should not push every row off the screen.
        const MAX_WIDTH: usize = 60;
        let width = |column: usize| {
            let widest = self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
            widest.unwrap_or(0).min(MAX_WIDTH)
        };
        let columns: Vec<_> = (0..).map(width).zip(&self.is_right_aligned).collect();
        let mut lines = self.rows.iter().map(|row| {
            let mut cells = row.iter().zip(&columns).map(|(cell, &(width, &is_right_aligned))| {
                if is_right_aligned { format!("{cell:>width$}") } else { format!("{cell:<width$}") }
            });
            cells.join("  ").trim_end().to_owned()
        });
        f.write_str(&lines.join("\n"))
    }
}

/// Three digits and a unit: `812 ns`, `1.25 ms`, `4m 05s`.
pub fn duration(ns: i64) -> String {
    let sign = if ns < 0 { "-" } else { "" };
    let ns = ns.unsigned_abs();
    if ns < 1000 {
        return format!("{sign}{ns} ns");
    }
    for (unit, unit_ns, most) in [("µs", 1_000, 1000), ("ms", 1_000_000, 1000), ("s", 1_000_000_000, 100)] {
        for decimals in [2, 1, 0] {
            let scale = 10_u64.pow(decimals);
            let digits = (ns + unit_ns / scale / 2) / (unit_ns / scale);
            if digits < 1000 && digits / scale < most {
                return match decimals as usize {
                    0 => format!("{sign}{digits} {unit}"),
                    decimals => format!("{sign}{}.{:0decimals$} {unit}", digits / scale, digits % scale),
                };
            }
        }
    }
    match (ns + 500_000_000) / 1_000_000_000 {
        seconds @ ..3600 => format!("{sign}{}m {:02}s", seconds / 60, seconds % 60),
        seconds => format!("{sign}{}h {:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

/// `1,234,567`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Describes a session's counts, as in `1,056 spans, 16 messages`.
pub fn contents(session: &Session) -> String {
    let describe = |(kind, &number): (&String, &u64)| {
        let kind = match (number, kind.as_str()) {
            (1, "dispatches") => "dispatch",
            (1, kind) => kind.trim_end_matches('s'),
            (_, kind) => kind,
        };
        format!("{} {}", count(number), kind.replace('_', " "))
    };
    let counts = session.counts.iter().filter(|(_, number)| **number > 0);
    let text = counts.sorted_by_key(|(_, number)| std::cmp::Reverse(**number)).map(describe).join(", ");
    if text.is_empty() { "no events".to_owned() } else { text }
}

/// A value of a metric that has this unit.
pub fn quantity(value: f64, unit: &str) -> String {
    let sign = if value < 0.0 { "-" } else { "" };
    match unit {
        "ns" | "nanoseconds" => duration(value as i64),
        "bytes" => format!("{sign}{}", size(value.abs() as u64)),
        _ if value.fract() == 0.0 => format!("{sign}{}", count(value.abs() as u64)),
        _ => format!("{value:.2}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_that_rounds_up_takes_the_next_unit() {
        let cases = [
            (999, "999 ns"),
            (1_005, "1.01 µs"),
            (-12_340, "-12.3 µs"),
            (999_499, "999 µs"),
            (999_500, "1.00 ms"),
            (99_940_000_000, "99.9 s"),
            (99_950_000_000, "1m 40s"),
            (i64::MIN, "-2562047h 47m"),
        ];
        for (ns, text) in cases {
            assert_eq!(duration(ns), text);
        }
    }

    #[test]
    fn a_table_aligns_its_columns_and_disarms_escape_sequences() {
        let mut table = Table::new(&[">TOTAL", "NAME"]);
        table.row(["1.00 µs".to_owned(), "a\x1b[2J".to_owned()]);
        assert_eq!(table.to_string(), "  TOTAL  NAME\n1.00 µs  a\\u{1b}[2J");
    }
}
