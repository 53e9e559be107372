//! The CSV files of all three versions.

use tracedock_model::DiagnosticCode;

use super::columns::{Columns, Layout};
use super::processes::Agent;
use super::run::Run;
use crate::common::csv::Table;
use crate::{Input, ReadError};

pub fn read(input: &mut Input, run: &mut Run) -> Result<(), ReadError> {
    let recorder = run.recorder.clone();
    let table = Table::open(input, &recorder, |header| Layout::of(header).is_some())?;
    let Some((layout, mut table)) = table.and_then(|table| Some((Layout::of(&table.header)?, table))) else {
        let reason = "the file is none of the CSV, JSON, SQLite or Perfetto files of rocprofiler";
        return Err(ReadError::unreadable(reason));
    };
    match layout {
        Layout::Totals => read_totals(&mut table, run)?,
        Layout::Agents => read_agents(&mut table, run),
        _ => {
            let columns = Columns::new(&table.header, layout, &recorder);
            table.expect_time_unit(&columns.time_columns(), "ns")?;
            table.text_column = columns.text_column();
            // `rocprofv2 --plugin-version 1` of ROCm 6.1 names these two and writes neither.
            table.omitted_columns = ["sig", "obj"].iter().filter_map(|key| table.header.column(&[key])).collect();
            while let Some(row) = table.next_row() {
                if !row.is_labelled_total() || columns.text_column() == Some(0) {
                    run.add(columns.record(row, run));
                }
            }
        }
    }
    Ok(())
}

fn read_totals(table: &mut Table, run: &mut Run) -> Result<(), ReadError> {
    let [name, calls, time] = ["name", "calls", "totaldurationns"].map(|key| table.header.column(&[key]));
    table.expect_time_unit(&[time], "ns")?;
    table.text_column = name;
    let mut sums = (0i64, 0i64);
    while let Some(row) = table.next_row() {
        match (row.integer(calls), row.nanoseconds(time)) {
            // A marker may be named "total" too, so a row is skipped only if it equals the sums of those above it.
            (Some(calls), Some(time_ns)) if row.is_labelled_total() && (calls, time_ns) == sums => {}
            (Some(calls @ 0..), Some(time_ns @ 0..)) => {
                sums = (sums.0.saturating_add(calls), sums.1.saturating_add(time_ns));
                run.totals.add(row.text(name), calls, time_ns, &run.recorder);
            }
            _ => {
                let place = format!("line {} of {}", row.line, run.file_name);
                let [calls, time] = [calls, time].map(|column| row.text(column));
                let message = format!("{place} has {calls:?} calls and {time:?} ns, which are not counts");
                run.recorder.report(DiagnosticCode::BadValue.loss(message));
            }
        }
    }
    Ok(())
}

fn read_agents(table: &mut Table, run: &mut Run) {
    let node = table.header.column(&["logicalnodeid", "nodeid"]);
    let [kind, name, product, compute_units] =
        ["agenttype", "name", "productname", "cucount"].map(|key| table.header.column(&[key]));
    while let Some(row) = table.next_row() {
        let Some(node) = row.integer(node) else {
            let message = format!("line {} of {} has no node id", row.line, run.file_name);
            run.recorder.report(DiagnosticCode::BadValue.loss(message));
            continue;
        };
        let kind = if row.text(kind).eq_ignore_ascii_case("GPU") { "GPU" } else { "CPU" };
        let [name, product] = [name, product].map(|column| row.text(column).to_owned());
        let compute_units = row.integer(compute_units);
        run.processes.add_agent(Agent { node, kind, name, product, compute_units }, &run.recorder);
    }
    if run.is_one_file() && run.processes.has_agents() {
        run.recorder.count_metadata_as_content();
    }
}
