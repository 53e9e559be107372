//! Downloads of one kind of event as a flat table. Each kind's [`Event::table_row`] gives the columns.

pub mod csv;
pub mod parquet;

use std::io;

use itertools::Itertools;
use tracedock_analysis::Recording;
use tracedock_model::{Cell, Event, Kind, Row, Table, for_each_kind};

use crate::ExportOptions;

/// A cell is held as text, in its column, in its page and compressed.
const CELL_COPIES: usize = 4;
/// The columns that follow a kind's own in a table of several sessions.
const SESSION_ID: &str = "session_id";
const PROCESS_ID: &str = "process_id";

/// What `describe` makes of each column's name and of a cell of its type.
fn columns<T>(kind: Kind, recording: &dyn Recording, describe: impl Fn(&'static str, &Cell) -> T) -> Vec<T> {
    let mut columns = Table::columns(kind, &describe);
    if recording.about().axis.is_some() {
        columns.extend([SESSION_ID, PROCESS_ID].map(|name| describe(name, &Cell::Text(None))));
    }
    columns
}

fn each_row(kind: Kind, recording: &dyn Recording, visit: &mut dyn FnMut(&Row) -> io::Result<()>) -> io::Result<()> {
    for_each_kind!(E => if E::KIND == kind { each_row_of::<E>(recording, visit)? });
    Ok(())
}

fn each_row_of<E: Event>(recording: &dyn Recording, visit: &mut dyn FnMut(&Row) -> io::Result<()>) -> io::Result<()> {
    let catalog = recording.catalog();
    let mut reserved_bytes = 0;
    recording.scan_with_origins(E::KIND, &mut |origin, batch| {
        let mut row = Row::default();
        for event in E::of(&batch) {
            let row_bytes = CELL_COPIES * event.listed_name_bytes(catalog);
            if row_bytes > reserved_bytes {
                reserved_bytes = row_bytes;
                recording.make_room(reserved_bytes)?;
            }
            for index in 0..event.table_rows() {
                row.cells.clear();
                event.table_row(index, catalog, &mut row);
                if let Some(origin) = origin {
                    row.text(SESSION_ID, &origin.session_id);
                    row.text(PROCESS_ID, &origin.process_id);
                }
                visit(&row)?;
            }
        }
        Ok(())
    })
}

fn first_with_events(recording: &dyn Recording) -> Option<(Kind, Table)> {
    Table::all().into_iter().find(|(kind, _)| recording.about().counts.of(*kind) > 0)
}

fn suits(recording: &dyn Recording) -> bool {
    first_with_events(recording).is_some()
}

/// The table that `options` names, or else the default one.
pub fn choose(recording: &dyn Recording, options: &ExportOptions) -> io::Result<(Kind, Table)> {
    let tables = Table::all();
    let Some(name) = &options.table else { return Ok(first_with_events(recording).unwrap_or(tables[0])) };
    tables.iter().copied().find(|(_, table)| table.name == name).ok_or_else(|| {
        let names = tables.iter().map(|(_, table)| table.name).join(", ");
        io::Error::new(io::ErrorKind::InvalidInput, format!("there is no table {name:?}; choose from: {names}"))
    })
}
