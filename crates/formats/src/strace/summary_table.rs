//! The table of totals that `-c` and `-C` print.

use tracedock_model::{Metric, Sample};

use super::line::{seconds_ns, syscall_site};
use crate::Recorder;

/// A column of the table. `-U` picks and orders them.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    Syscall,
    Calls,
    Errors,
    Seconds,
    /// A share, mean or extreme, none of which adds up.
    Derived,
}

pub struct Columns(Vec<Column>);

pub enum Line {
    Rule,
    Row(Row),
    Total,
}

#[derive(Default)]
pub struct Row {
    name: String,
    calls: Option<i64>,
    errors: Option<i64>,
    time_ns: Option<i64>,
}

impl Columns {
    pub fn from_header(line: &str) -> Option<Self> {
        let column = |title: &str| match &*title.to_ascii_lowercase() {
            "syscall" => Some(Column::Syscall),
            "calls" => Some(Column::Calls),
            "errors" => Some(Column::Errors),
            "seconds" => Some(Column::Seconds),
            "time" | "usecs/call" | "shortest" | "longest" => Some(Column::Derived),
            _ => None,
        };
        let titles = line.split_ascii_whitespace().filter(|title| *title != "%");
        let columns = titles.map(column).collect::<Option<Vec<_>>>()?;
        (columns.len() > 1 && columns.contains(&Column::Syscall)).then_some(Self(columns))
    }

    pub fn parse(&self, line: &str) -> Option<Line> {
        if line.bytes().all(|byte| matches!(byte, b'-' | b' ')) {
            return Some(Line::Rule);
        }
        let cells: Vec<_> = line.split_ascii_whitespace().take(self.0.len() + 1).collect();
        if cells.contains(&"total") {
            return Some(Line::Total);
        }
        let mut row = Row::default();
        let mut columns = self.0.clone();
        // The cell of errors is blank where there were none.
        if cells.len() < columns.len() {
            columns.retain(|column| *column != Column::Errors);
            row.errors = Some(0);
        }
        if cells.len() != columns.len() {
            return None;
        }
        for (column, cell) in columns.into_iter().zip(cells) {
            match column {
                Column::Syscall if cell.starts_with(|c: char| c.is_ascii_digit()) => return None,
                Column::Syscall => row.name = cell.to_owned(),
                Column::Calls => row.calls = Some(cell.parse().ok()?),
                Column::Errors => row.errors = Some(cell.parse().ok()?),
                // Some versions print the locale's decimal comma.
                Column::Seconds => row.time_ns = Some(seconds_ns(&cell.replace(',', "."))?),
                Column::Derived => {}
            }
        }
        Some(Line::Row(row))
    }
}

impl Row {
    pub fn record(self, recorder: &Recorder) {
        let metrics = [
            (Metric::sum("calls", "count").shown_by_default(), self.calls),
            (Metric::sum("time", "ns"), self.time_ns),
            (Metric::sum("errors", "count"), self.errors),
        ];
        let values = metrics.iter().filter_map(|(metric, value)| value.map(|value| (recorder.metric(metric), value)));
        let stack = vec![recorder.site(&syscall_site(&self.name))];
        recorder.push(Sample { stack, values: values.collect(), ..Sample::default() });
    }
}
