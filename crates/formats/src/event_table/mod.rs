//! Downloads of one kind of event as a flat table. Each kind's [`Event::table_row`] gives the columns.

pub mod csv;
pub mod parquet;

use std::io;

use tracedock_analysis::Recording;
use tracedock_model::{Event, Kind, Row, Table, for_each_kind};

use crate::ExportOptions;

/// A cell is held as text, in its column, in its page and compressed.
const CELL_COPIES: usize = 4;

/// Writes a table in one file format.
trait TableWriter {
    /// Called once, before any row, with a row whose values mean nothing.
    fn start(&mut self, columns: &Row) -> io::Result<()>;
    fn add(&mut self, row: &Row) -> io::Result<()>;
}

fn write_table(kind: Kind, recording: &dyn Recording, writer: &mut dyn TableWriter) -> io::Result<()> {
    for_each_kind!(E => if E::KIND == kind { write_rows::<E>(recording, writer)? });
    Ok(())
}

fn write_rows<E: Event>(recording: &dyn Recording, writer: &mut dyn TableWriter) -> io::Result<()> {
    let catalog = recording.catalog();
    let blank = E::default();
    let mut columns = Row::default();
    blank.table_row(0, catalog, &mut columns);
    writer.start(&columns)?;
    let mut reserved_bytes = 0;
    recording.scan(E::KIND, &mut |batch| {
        let mut row = Row::default();
        for event in E::of(&batch) {
            let row_bytes = CELL_COPIES * event.listed_name_bytes(catalog);
            if row_bytes > reserved_bytes {
                reserved_bytes = row_bytes;
                recording.make_room(reserved_bytes)?;
            }
            for index in 0..event.table_rows() {
                row.0.clear();
                event.table_row(index, catalog, &mut row);
                writer.add(&row)?;
            }
        }
        Ok(())
    })
}

/// Every table, in order of rank.
fn tables() -> Vec<(Kind, Table)> {
    let mut tables = Vec::new();
    for_each_kind!(E => tables.extend(E::TABLE.map(|table| (E::KIND, table))));
    tables.sort_by_key(|(_, table)| table.rank);
    tables
}

fn first_with_events(recording: &dyn Recording) -> Option<(Kind, Table)> {
    tables().into_iter().find(|(kind, _)| recording.about().counts.of(*kind) > 0)
}

fn suits(recording: &dyn Recording) -> bool {
    first_with_events(recording).is_some()
}

/// The table that `options` names, or else the default one.
pub fn choose(recording: &dyn Recording, options: &ExportOptions) -> io::Result<(Kind, Table)> {
    let tables = tables();
    let Some(name) = &options.table else { return Ok(first_with_events(recording).unwrap_or(tables[0])) };
    tables.iter().copied().find(|(_, table)| table.name == name).ok_or_else(|| {
        let names: Vec<_> = tables.iter().map(|(_, table)| table.name).collect();
        let message = format!("there is no table {name:?}; choose from: {}", names.join(", "));
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
