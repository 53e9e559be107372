//! Exports of one kind of event as a flat table, with names in place of ids so that the file stands alone.

pub mod csv;
pub mod parquet;
mod tables;

use std::borrow::Cow;
use std::io;

use tracedock_analysis::Recording;
use tracedock_model::{Catalog, Counts, Event};

use crate::ExportOptions;

/// A cell is held as text, in its column, in its page and compressed.
const CELL_COPIES: usize = 4;

/// It knows its type even when it is null, so any row gives the table's schema.
enum Cell<'a> {
    Integer(Option<i64>),
    Float(f64),
    Flag(bool),
    Text(Option<Cow<'a, str>>),
}

/// Cells with the names of their columns.
#[derive(Default)]
struct Row<'a>(Vec<(&'static str, Cell<'a>)>);

impl<'a> Row<'a> {
    fn integer(&mut self, column: &'static str, value: impl Into<Option<i64>>) {
        self.0.push((column, Cell::Integer(value.into())));
    }

    fn float(&mut self, column: &'static str, value: f64) {
        self.0.push((column, Cell::Float(value)));
    }

    fn flag(&mut self, column: &'static str, value: bool) {
        self.0.push((column, Cell::Flag(value)));
    }

    /// Empty text is the model's way to say unknown, and so is null.
    fn text(&mut self, column: &'static str, value: impl Into<Cow<'a, str>>) {
        self.0.push((column, Cell::Text(Some(value.into()).filter(|text| !text.is_empty()))));
    }
}

/// An event that a table can show.
trait Tabular: Event {
    /// Adds the same columns whatever the event is. `part` is below [`Self::rows`], or 0.
    fn fill<'a>(&'a self, part: usize, catalog: &'a Catalog, row: &mut Row<'a>);

    fn rows(&self) -> usize {
        1
    }

    /// The bytes of the names that a row lists in one cell, which may be far more than the event's own.
    fn listed_bytes(&self, catalog: &Catalog) -> usize {
        catalog.stack_name_bytes(self.stack())
    }
}

/// What writes a table in some format.
trait Sheet {
    /// Called once, before any row, with a row whose values mean nothing.
    fn start(&mut self, columns: &Row) -> io::Result<()>;
    fn add(&mut self, row: &Row) -> io::Result<()>;
}

pub struct Table {
    /// What the `table` parameter of a download takes.
    name: &'static str,
    events: fn(&Counts) -> u64,
    write: fn(&dyn Recording, &mut dyn Sheet) -> io::Result<()>,
}

fn write_table<E: Tabular>(recording: &dyn Recording, sheet: &mut dyn Sheet) -> io::Result<()> {
    let catalog = recording.catalog();
    let blank = E::default();
    let mut columns = Row::default();
    blank.fill(0, catalog, &mut columns);
    sheet.start(&columns)?;
    let mut room = 0;
    recording.scan(E::KIND, &mut |batch| {
        let mut row = Row::default();
        for event in E::of(&batch) {
            let row_bytes = CELL_COPIES * event.listed_bytes(catalog);
            if row_bytes > room {
                room = row_bytes;
                recording.make_room(room)?;
            }
            for part in 0..event.rows() {
                row.0.clear();
                event.fill(part, catalog, &mut row);
                sheet.add(&row)?;
            }
        }
        Ok(())
    })
}

fn first_with_events(recording: &dyn Recording) -> Option<&'static Table> {
    tables::ALL.iter().find(|table| (table.events)(&recording.about().counts) > 0)
}

fn suits(recording: &dyn Recording) -> bool {
    first_with_events(recording).is_some()
}

pub fn choose(recording: &dyn Recording, options: &ExportOptions) -> io::Result<&'static Table> {
    let Some(name) = &options.table else { return Ok(first_with_events(recording).unwrap_or(&tables::ALL[0])) };
    tables::ALL.iter().find(|table| table.name == name).ok_or_else(|| {
        let names: Vec<_> = tables::ALL.iter().map(|table| table.name).collect();
        let message = format!("there is no table {name:?}; choose from: {}", names.join(", "));
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}
