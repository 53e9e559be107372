//! How a kind of event fills the rows of its table, in a download and in SQL. Names stand in place of ids, so that the
//! table stands alone.

use std::borrow::Cow;

use serde::Serialize;

use crate::{Catalog, Event, Kind, Site, SiteId, TrackId, for_each_kind};

#[derive(Clone, Copy)]
pub struct Table {
    /// What the `table` parameter of a download takes.
    pub name: &'static str,
    /// A download that names no table gets the one of lowest rank that has events.
    pub rank: u8,
}

impl Table {
    /// Every table, in order of rank.
    pub fn all() -> Vec<(Kind, Self)> {
        let mut tables = Vec::new();
        for_each_kind!(E => tables.extend(E::TABLE.map(|table| (E::KIND, table))));
        tables.sort_by_key(|(_, table)| table.rank);
        tables
    }

    /// What `describe` makes of each column's name and of a cell of its type, whose value means nothing.
    pub fn columns<T>(kind: Kind, describe: impl Fn(&'static str, &Cell) -> T) -> Vec<T> {
        let catalog = Catalog::default();
        let mut columns = Vec::new();
        for_each_kind!(E => if E::KIND == kind {
            let blank = E::default();
            let mut row = Row::default();
            blank.table_row(0, &catalog, &mut row);
            columns.extend(row.cells.iter().map(|(name, cell)| describe(name, cell)));
        });
        columns
    }
}

/// A cell has a type even when it is null, so any row gives the table's schema.
pub enum Cell<'a> {
    Integer(Option<i64>),
    Float(f64),
    Flag(bool),
    Text(Option<Cow<'a, str>>),
}

#[derive(Default)]
pub struct Row<'a> {
    /// The cells, with the names of their columns.
    pub cells: Vec<(&'static str, Cell<'a>)>,
    /// A bit for each cell that will not be read, by its position. Those that are costly to make are left null.
    pub unread: u64,
}

impl<'a> Row<'a> {
    pub fn integer(&mut self, column: &'static str, value: impl Into<Option<i64>>) {
        self.cells.push((column, Cell::Integer(value.into())));
    }

    pub(crate) fn float(&mut self, column: &'static str, value: f64) {
        self.cells.push((column, Cell::Float(value)));
    }

    pub(crate) fn flag(&mut self, column: &'static str, value: bool) {
        self.cells.push((column, Cell::Flag(value)));
    }

    /// Empty text means unknown in the model, so it becomes null.
    pub fn text(&mut self, column: &'static str, value: impl Into<Cow<'a, str>>) {
        self.cells.push((column, Cell::Text(Some(value.into()).filter(|text| !text.is_empty()))));
    }

    /// Like [`Self::text`], for text that is made only if the cell will be read.
    pub(crate) fn costly_text(&mut self, column: &'static str, make: impl FnOnce() -> Option<String>) {
        let is_read = self.unread >> self.cells.len() & 1 == 0;
        self.text(column, is_read.then(make).flatten().unwrap_or_default());
    }

    pub fn track(&mut self, catalog: &'a Catalog, track: Option<TrackId>) {
        let track = track.map(|track| catalog.track(track));
        self.text("track", track.map_or("", |track| &track.name));
        self.text("process", track.map_or("", |track| &track.process));
        self.integer("pid", track.and_then(|track| track.pid));
        self.integer("tid", track.and_then(|track| track.tid));
    }

    pub(crate) fn file_and_line(&mut self, site: Option<&'a Site>) {
        self.text("file", site.map_or("", |site| &site.file));
        self.integer("line", site.map(|site| i64::from(site.line)).filter(|line| *line > 0));
    }

    /// A JSON array of function names, leaf first.
    pub(crate) fn stack(&mut self, catalog: &Catalog, stack: &[SiteId]) {
        let names = || catalog.frames(stack).map(|site| &catalog.site(site).name).collect::<Vec<_>>();
        self.costly_text("stack", || json_array(&names()));
    }

    pub(crate) fn list(&mut self, column: &'static str, items: &[impl Serialize]) {
        self.costly_text(column, || json_array(items));
    }

    /// An enum's value, by the name that it has in the API.
    pub(crate) fn variant(&mut self, column: &'static str, value: impl Serialize) {
        let name = || serde_json::to_value(value).expect("an enum is plain data");
        self.costly_text(column, || name().as_str().map(str::to_owned));
    }

    /// Ids and addresses are text, as in the API. They use all 64 bits, which a spreadsheet would round.
    pub(crate) fn hexadecimal(&mut self, column: &'static str, value: Option<u64>) {
        self.costly_text(column, || value.map(|value| format!("{value:016x}")));
    }
}

fn json_array(items: &[impl Serialize]) -> Option<String> {
    (!items.is_empty()).then(|| serde_json::to_string(items).expect("names and numbers are plain data"))
}
