//! A table of flat rows. Its columns are known only once it has seen every item, so the rows wait in a sorter, which
//! puts a long list on disk.

use std::io::{self, Write};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracedock_model::write_csv_text;
use tracedock_sort::{Sorted, Sorter, Spill};

use crate::error::{Code, Result};
use crate::query::{Cell, FlatRow, MAX_COLUMNS, Rank};

/// The most that the names of all its columns take.
const MAX_NAME_BYTES: usize = 4 << 20;
const SORT_BYTES: usize = 4 << 20;
const CHUNK_BYTES: usize = 64 << 10;
/// Ends each cell of a [`Row`]. No UTF-8 text has this byte.
const END_OF_CELL: u8 = 0xff;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Csv,
    /// An array of objects. Each has every column, since data sources take the columns from the first.
    Json,
}

impl Syntax {
    /// What stands for a value that is null or missing.
    fn null(self) -> &'static [u8] {
        if self == Self::Csv { b"" } else { b"null" }
    }

    fn write_cell(self, out: &mut Vec<u8>, cell: &Cell) -> io::Result<()> {
        match (self, cell) {
            (Self::Csv, Cell::Text(text)) => write_csv_text(out, text),
            (Self::Csv, Cell::Json(json)) if json.starts_with(['"', '[', '{']) => {
                write_csv_text(out, serde_json::from_str::<String>(json).as_deref().unwrap_or(json))
            }
            (Self::Json, Cell::Text(text)) => Ok(serde_json::to_writer(out, text)?),
            (Self::Json, Cell::Json(json)) if json.starts_with(['[', '{']) => Ok(serde_json::to_writer(out, json)?),
            (_, Cell::Json(json)) => out.write_all(json.as_bytes()),
        }
    }
}

pub struct Table {
    syntax: Syntax,
    columns: IndexSet<String, RandomState>,
    name_bytes: usize,
    rows: Sorter<Row>,
    row_count: u64,
    /// The number of cells that are not null, and their total length.
    cell_count: u64,
    cell_bytes: u64,
}

/// A row in the sorter. It has no cells for the columns that first appeared after it, and a null cell is empty.
#[derive(Serialize, Deserialize)]
struct Row {
    rank: Rank,
    cells: Vec<u8>,
}

impl Table {
    pub fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            columns: IndexSet::default(),
            name_bytes: 0,
            rows: Sorter::new(SORT_BYTES),
            row_count: 0,
            cell_count: 0,
            cell_bytes: 0,
        }
    }

    /// About how much its rows take, in memory or on disk.
    pub fn stored_bytes(&self) -> u64 {
        self.cell_bytes + self.row_count * (size_of::<Row>() + self.columns.len()) as u64
    }

    /// About how much memory it takes. The sorter's buffer grows by doubling, and its runs have buffers too.
    pub fn weight(&self) -> usize {
        2 * (self.stored_bytes().min(SORT_BYTES as u64) as usize + self.name_bytes)
    }

    /// How much of the finished file is the names of columns, repeated in each row.
    pub fn repeated_bytes(&self) -> u64 {
        if self.syntax == Syntax::Csv { 0 } else { self.row_count * self.name_bytes as u64 }
    }

    pub fn add(&mut self, rank: Rank, row: FlatRow) -> Result<()> {
        let mut cells = Vec::with_capacity(row.text_bytes());
        let mut values = Vec::with_capacity(self.columns.len());
        for (column, cell) in row.0 {
            let position = self.position(column)?;
            values.resize_with(self.columns.len(), || None);
            values[position] = Some(cell).filter(|cell| !matches!(cell, Cell::Json(json) if json == "null"));
        }
        for value in &values {
            if let Some(cell) = value {
                self.syntax.write_cell(&mut cells, cell)?;
                self.cell_count += 1;
            }
            cells.push(END_OF_CELL);
        }
        self.cell_bytes += (cells.len() - values.len()) as u64;
        self.row_count += 1;
        Ok(self.rows.push(&Row { rank, cells })?)
    }

    fn position(&mut self, column: String) -> Result<usize> {
        if let Some(position) = self.columns.get_index_of(&column) {
            return Ok(position);
        }
        self.name_bytes += column.len();
        if self.columns.len() == MAX_COLUMNS || self.name_bytes > MAX_NAME_BYTES {
            return Err(Code::LimitExceeded.with(format!(
                "the items have more than {MAX_COLUMNS} different fields, or {MAX_NAME_BYTES} bytes of their names; \
                 narrow the list or give a lower limit"
            )));
        }
        Ok(self.columns.insert_full(column).0)
    }

    /// A table with no rows has `columns_if_empty`, since readers of CSV fail on a file with no header.
    pub fn finish(self, columns_if_empty: Vec<String>) -> io::Result<File> {
        let columns = if self.row_count == 0 { columns_if_empty } else { Vec::from_iter(self.columns) };
        let layout = match self.syntax {
            Syntax::Csv => Layout::csv(&columns)?,
            Syntax::Json => Layout::json(&columns),
        };
        let nulls = self.row_count * columns.len() as u64 - self.cell_count;
        let row_bytes = layout.before_cells.iter().map(String::len).sum::<usize>() + layout.after_row.len();
        let length = (layout.head.len() + layout.foot.len()) as u64
            + self.row_count * row_bytes as u64
            + self.row_count.saturating_sub(1) * layout.between_rows.len() as u64
            + nulls * self.syntax.null().len() as u64
            + self.cell_bytes;
        Ok(File { length, syntax: self.syntax, layout, rows: self.rows.finish()?, has_rows: false })
    }
}

/// All of a file that is not a cell.
struct Layout {
    head: Vec<u8>,
    /// One for each column.
    before_cells: Vec<String>,
    after_row: &'static str,
    between_rows: &'static str,
    foot: &'static str,
}

impl Layout {
    fn csv(columns: &[String]) -> io::Result<Self> {
        let before_cells: Vec<_> =
            (0..columns.len()).map(|index| if index == 0 { "" } else { "," }.to_owned()).collect();
        let mut head = Vec::new();
        for (before, name) in before_cells.iter().zip(columns) {
            head.extend(before.bytes());
            write_csv_text(&mut head, name)?;
        }
        if !head.is_empty() {
            head.extend(b"\r\n");
        }
        Ok(Self { head, before_cells, after_row: "\r\n", between_rows: "", foot: "" })
    }

    fn json(columns: &[String]) -> Self {
        let before = |(index, name)| format!("{}{}:", if index == 0 { '{' } else { ',' }, json!(name));
        let before_cells = columns.iter().enumerate().map(before).collect();
        Self { head: b"[".into(), before_cells, after_row: "}", between_rows: ",", foot: "]" }
    }
}

/// A finished table, which is read a chunk at a time.
pub struct File {
    pub length: u64,
    syntax: Syntax,
    layout: Layout,
    rows: Sorted<Row>,
    /// Whether any row has been written.
    has_rows: bool,
}

impl File {
    /// Returns an empty chunk at the end of the file.
    pub fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let mut out = std::mem::take(&mut self.layout.head);
        while out.len() < CHUNK_BYTES {
            let Some(row) = self.rows.next().transpose()? else {
                out.extend(std::mem::take(&mut self.layout.foot).bytes());
                break;
            };
            self.write_row(&row, &mut out);
        }
        Ok(out)
    }

    fn write_row(&mut self, row: &Row, out: &mut Vec<u8>) {
        if std::mem::replace(&mut self.has_rows, true) {
            out.extend(self.layout.between_rows.bytes());
        }
        let mut cells = row.cells.split(|byte| *byte == END_OF_CELL);
        for before in &self.layout.before_cells {
            out.extend_from_slice(before.as_bytes());
            out.extend_from_slice(cells.next().filter(|cell| !cell.is_empty()).unwrap_or(self.syntax.null()));
        }
        out.extend(self.layout.after_row.bytes());
    }
}

impl Spill for Row {
    type Key = Rank;

    fn key(&self) -> Rank {
        self.rank
    }
}
