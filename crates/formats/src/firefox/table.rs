//! A table in either layout. The processed format has an array for each column. The Gecko format has rows under `data`,
//! which leave out their last nulls, and the position of each column under `schema`.

use std::collections::BTreeMap;

use tracedock_model::Attributes;

use crate::Recorder;
use crate::common::json::{self, Json, Kind, Retained};

/// Numbers are kept in millionths, which makes nanoseconds of the format's milliseconds. What a column holds is not
/// known before its `schema`, which may come last.
const SCALE: u32 = 6;
pub const ONE: i64 = 10i64.pow(SCALE);
const NULL: i64 = i64::MIN;
/// Gecko's widest table has eight columns.
const MAX_POSITIONS: usize = 16;

/// The columns that are read, of all tables together.
const COLUMNS: [&str; 25] = [
    "address",
    "category",
    "count",
    "endTime",
    "fileName",
    "filename",
    "flags",
    "frame",
    "func",
    "lib",
    "line",
    "lineNumber",
    "location",
    "name",
    "phase",
    "prefix",
    "prefixOffset",
    "resource",
    "source",
    "stack",
    "startTime",
    "threadCPUDelta",
    "time",
    "timeDeltas",
    "weight",
];

pub struct Table {
    /// The columns of Gecko's rows.
    by_position: Vec<Vec<i64>>,
    positions: BTreeMap<&'static str, usize>,
    by_name: BTreeMap<&'static str, Vec<i64>>,
    /// The object in each row, which only markers have.
    payloads: Vec<Attributes>,
    pub weight_type: Option<String>,
    pub rows: usize,
    retained: Retained,
}

#[derive(Clone, Copy)]
pub struct Column<'a>(Option<&'a [i64]>);

impl Column<'_> {
    pub fn exists(self) -> bool {
        self.0.is_some()
    }

    /// Whether the column reaches this row, even if with a null.
    pub fn reaches(self, row: usize) -> bool {
        self.0.is_some_and(|cells| row < cells.len())
    }

    pub fn millionths(self, row: usize) -> Option<i64> {
        self.0?.get(row).copied().filter(|&cell| cell != NULL)
    }

    /// A whole number from 0 on. The format writes "none" as null in some columns and as -1 in others.
    pub fn index(self, row: usize) -> Option<usize> {
        self.millionths(row).filter(|&cell| cell >= 0).and_then(|cell| (cell / ONE).try_into().ok())
    }
}

impl Table {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            by_position: Vec::new(),
            positions: BTreeMap::new(),
            by_name: BTreeMap::new(),
            payloads: Vec::new(),
            weight_type: None,
            rows: 0,
            retained: Retained::new(recorder),
        }
    }

    pub fn column(&self, name: &str) -> Column<'_> {
        debug_assert!(COLUMNS.contains(&name));
        let by_position = || self.by_position.get(*self.positions.get(name)?);
        Column(self.by_name.get(name).or_else(by_position).map(Vec::as_slice))
    }

    /// [`Column::index`] for a column that may be unset. From version 71 on, a bit in `flags` says so and the cell is 0.
    pub fn optional_index(&self, name: &str, flag: usize, row: usize) -> Option<usize> {
        let flags = self.column("flags");
        let is_set = !flags.exists() || flags.index(row)? & flag != 0;
        self.column(name).index(row).filter(|_| is_set)
    }

    pub fn payload(&self, row: usize) -> Option<&Attributes> {
        self.payloads.get(row)
    }

    /// Each row's time, from either column that may give it.
    pub fn times_ns(&self) -> impl Iterator<Item = Option<i64>> {
        let times = self.column("time");
        let deltas = self.column("timeDeltas");
        let mut sum_ns = Some(0i64);
        (0..self.rows).map(move |row| {
            sum_ns = sum_ns.and_then(|sum_ns| sum_ns.checked_add(deltas.millionths(row)?));
            times.millionths(row).or(sum_ns)
        })
    }

    /// After an error the table has what came before.
    pub fn parse(&mut self, json: &mut Json) -> json::Result<()> {
        if json.peek()? == Kind::Null {
            return json.skip();
        }
        json.each_member(|json, key| match (key, known_column(key), json.peek()?) {
            ("schema", ..) => json.each_member(|json, key| {
                let position = json.integer()?.and_then(|position| usize::try_from(position).ok());
                self.positions.extend(known_column(key).zip(position));
                Ok(())
            }),
            ("data", ..) => self.parse_data(json),
            ("weightType", ..) => json.scalar().map(|text| self.weight_type = text.map(|it| self.retained.copy(it))),
            (_, Some(name), Kind::Array) => {
                let cells = self.by_name.entry(name).or_default();
                cells.clear();
                let parsed = json.each_element(|json| {
                    self.retained.add(size_of::<i64>());
                    json.scaled(SCALE).map(|cell| cells.push(cell.unwrap_or(NULL)))
                });
                self.rows = self.rows.max(cells.len());
                parsed
            }
            _ => json.skip(),
        })
    }

    /// `data` is Gecko's rows, or the column of a processed profile's payloads.
    fn parse_data(&mut self, json: &mut Json) -> json::Result<()> {
        let mut row = 0;
        json.each_element(|json| {
            match json.peek()? {
                Kind::Array => self.parse_row(json, row)?,
                Kind::Object => self.parse_payload(json, row)?,
                _ => json.skip()?,
            }
            row += 1;
            self.rows = self.rows.max(row);
            Ok(())
        })
    }

    fn parse_row(&mut self, json: &mut Json, row: usize) -> json::Result<()> {
        let mut cells = [NULL; MAX_POSITIONS];
        let mut width = 0;
        json.each_element(|json| {
            match json.peek()? {
                _ if width == MAX_POSITIONS => return json.skip(),
                Kind::Object => self.parse_payload(json, row)?,
                _ => cells[width] = json.scaled(SCALE)?.unwrap_or(NULL),
            }
            width += 1;
            Ok(())
        })?;
        self.by_position.resize_with(self.by_position.len().max(width), Vec::new);
        for (column, cell) in self.by_position.iter_mut().zip(cells) {
            if self.retained.add(size_of::<i64>() * (row + 1).saturating_sub(column.len())) {
                column.resize(row, NULL);
                column.push(cell);
            }
        }
        Ok(())
    }

    fn parse_payload(&mut self, json: &mut Json, row: usize) -> json::Result<()> {
        let payload = json.attributes()?;
        let new_rows = (row + 1).saturating_sub(self.payloads.len());
        if self.retained.add(size_of::<Attributes>() * new_rows + payload.as_json().len()) {
            self.payloads.resize_with(row, Attributes::new);
            self.payloads.push(payload);
        }
        Ok(())
    }
}

fn known_column(key: &str) -> Option<&'static str> {
    COLUMNS.into_iter().find(|name| *name == key)
}
