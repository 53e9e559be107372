//! The tables of events, whose columns are those of the downloads.

use std::io;

use datafusion::arrow::datatypes::Field;
use tracedock_model::{Batch, Catalog, Cell, Event, Kind, Row, Table, for_each_kind};

use super::SESSION_ID;
use super::rows::{Output, field};

/// A list of names is held as a list, as JSON, and in its column.
const LIST_COPIES: usize = 3;

pub fn fields(kind: Kind) -> Vec<Field> {
    [vec![field(SESSION_ID, &Cell::Text(None))], Table::columns(kind, field)].concat()
}

pub fn add(session_id: &str, catalog: &Catalog, batch: &Batch, out: &mut Output) -> io::Result<()> {
    let mut row = out.new_row();
    for_each_kind!(E => for event in E::of(batch) {
        for index in 0..event.table_rows() {
            fill(session_id, catalog, event, index, &mut row, out)?;
            out.add(&mut row)?;
        }
    });
    Ok(())
}

/// Fills an empty row with the session's id and one row of the event.
pub fn fill<'a>(
    session_id: &'a str,
    catalog: &'a Catalog,
    event: &'a impl Event,
    index: usize,
    row: &mut Row<'a>,
    out: &mut Output,
) -> io::Result<()> {
    if out.lists_names {
        out.make_room(LIST_COPIES * event.listed_name_bytes(catalog))?;
    }
    row.text(SESSION_ID, session_id);
    event.table_row(index, catalog, row);
    Ok(())
}
