//! How a kind of event fills the rows of its table download. Names stand in place of ids, so that the file stands alone.

use std::borrow::Cow;

use serde::Serialize;

use crate::{Catalog, Site, SiteId, TrackId};

#[derive(Clone, Copy)]
pub struct Table {
    /// What the `table` parameter of a download takes.
    pub name: &'static str,
    /// A download that names no table gets the one of lowest rank that has events.
    pub rank: u8,
}

/// A cell has a type even when it is null, so any row gives the table's schema.
pub enum Cell<'a> {
    Integer(Option<i64>),
    Float(f64),
    Flag(bool),
    Text(Option<Cow<'a, str>>),
}

/// Cells with the names of their columns.
#[derive(Default)]
pub struct Row<'a>(pub Vec<(&'static str, Cell<'a>)>);

impl<'a> Row<'a> {
    pub(crate) fn integer(&mut self, column: &'static str, value: impl Into<Option<i64>>) {
        self.0.push((column, Cell::Integer(value.into())));
    }

    pub(crate) fn float(&mut self, column: &'static str, value: f64) {
        self.0.push((column, Cell::Float(value)));
    }

    pub(crate) fn flag(&mut self, column: &'static str, value: bool) {
        self.0.push((column, Cell::Flag(value)));
    }

    /// Empty text means unknown in the model, so it becomes null.
    pub(crate) fn text(&mut self, column: &'static str, value: impl Into<Cow<'a, str>>) {
        self.0.push((column, Cell::Text(Some(value.into()).filter(|text| !text.is_empty()))));
    }

    pub(crate) fn track(&mut self, catalog: &'a Catalog, track: Option<TrackId>) {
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
        self.list("stack", &catalog.frames(stack).map(|site| &catalog.site(site).name).collect::<Vec<_>>());
    }

    pub(crate) fn list(&mut self, column: &'static str, items: &[impl Serialize]) {
        let json = (!items.is_empty()).then(|| serde_json::to_string(items).expect("names and numbers are plain data"));
        self.text(column, json.unwrap_or_default());
    }

    /// An enum's value, by the name that it has in the API.
    pub(crate) fn variant(&mut self, column: &'static str, value: impl Serialize) {
        let name = serde_json::to_value(value).expect("an enum is plain data");
        self.text(column, name.as_str().unwrap_or_default().to_owned());
    }

    /// Ids and addresses are text, as in the API. They use all 64 bits, which a spreadsheet would round.
    pub(crate) fn hexadecimal(&mut self, column: &'static str, value: Option<u64>) {
        self.text(column, value.map(|value| format!("{value:016x}")).unwrap_or_default());
    }
}
