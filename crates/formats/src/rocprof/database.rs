//! Reads the rows of an uploaded SQLite file without running anything that the file defines.
//!
//! Views, triggers, virtual tables, generated columns and indexes on expressions are all code that the sender chose.
//! Only stored columns of ordinary tables are selected, one table at a time, and SQLite is set to refuse the rest.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{Seek, SeekFrom, Write};

use rusqlite::config::DbConfig;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Statement};
use tempfile::NamedTempFile;
use tracedock_model::DiagnosticCode;

use crate::common::numbers::decimal;
use crate::{Input, ReadError, Recorder};

pub const MAGIC: &[u8] = b"SQLite format 3\0";
/// Where the header has its two format versions, and its number of pages. See <https://sqlite.org/fileformat.html>.
const VERSIONS_OFFSET: u64 = 18;
const PAGE_COUNT_OFFSET: u64 = 28;
/// Bounds SQLite's work. A valid file takes a few steps for each byte, and damaged pages that refer to each other take
/// any number.
const MAX_STEPS_PER_BYTE: u64 = 64;
const STEPS_PER_CHECK: i32 = 4096;
/// A cut file is padded with blank pages to at most this many times its size.
const MAX_PADDING_FACTOR: u64 = 16;
const MAX_TABLES: usize = 100_000;

pub struct Database {
    pub bytes: u64,
    connection: Connection,
    pub tables: BTreeSet<String>,
    recorder: Recorder,
    first_failure: RefCell<Option<String>>,
    _file: NamedTempFile,
}

impl Database {
    pub fn open(input: &mut Input, recorder: &Recorder) -> Result<Self, ReadError> {
        let (page_bytes, announced_bytes) = sizes(input.peek(100)).unwrap_or((1, 0));
        let mut file = input.spool()?;
        let bytes = file.as_file().metadata()?.len();
        let is_cut = bytes < announced_bytes;
        if is_cut {
            let message = format!("the database is cut short at byte {bytes} of {announced_bytes}");
            recorder.report(DiagnosticCode::Truncated.loss(message));
            // SQLite would fill a torn page with zeros and read rows from them.
            file.as_file().set_len(bytes - bytes % page_bytes)?;
        }
        // Patch the copy's header so that it names no write-ahead log and no size. SQLite then reads the pages that a
        // cut file has.
        for (offset, patch) in [(VERSIONS_OFFSET, &[1, 1][..]), (PAGE_COUNT_OFFSET, &[0; 4])] {
            file.seek(SeekFrom::Start(offset))?;
            file.write_all(patch)?;
        }
        let open = || connect(&file, bytes, recorder).and_then(|connection| Ok((tables(&connection)?, connection)));
        let mut opened = open();
        if opened.is_err() && is_cut {
            // SQLite refuses the whole file if one table starts beyond its end. Blank pages cost only that table.
            file.as_file().set_len(announced_bytes.min(bytes.saturating_mul(MAX_PADDING_FACTOR)))?;
            opened = open();
        }
        let (tables, connection) =
            opened.map_err(|error| ReadError::unreadable(format!("the SQLite file cannot be opened: {error}")))?;
        let recorder = recorder.clone();
        Ok(Self { bytes, connection, tables, recorder, first_failure: RefCell::default(), _file: file })
    }

    /// The stored columns of an ordinary table, and none for anything else.
    pub fn columns(&self, table: &str) -> Vec<String> {
        let mut columns = Vec::new();
        if self.tables.contains(table) {
            let listed = self.connection.pragma(None, "table_xinfo", table, |column| {
                if column.get::<_, i64>("hidden")? == 0 {
                    columns.push(column.get("name")?);
                }
                Ok(())
            });
            self.check(table, listed);
        }
        columns
    }

    /// Selects `columns`, with null for those that the table lacks. `None` if there is no such table.
    pub fn select(&self, table: &str, columns: &[&str], condition: &str) -> Option<Statement<'_>> {
        let stored = Some(self.columns(table)).filter(|stored| !stored.is_empty())?;
        let column = |name: &&str| if stored.iter().any(|it| it == name) { quoted(name) } else { "NULL".to_owned() };
        let columns = columns.iter().map(column).collect::<Vec<_>>().join(", ");
        let query = format!("SELECT {columns} FROM {} NOT INDEXED {condition}", quoted(table));
        self.check(table, self.connection.prepare(&query))
    }

    pub fn each_row(&self, table: &str, columns: &[&str], mut visit: impl FnMut(&rusqlite::Row)) {
        let Some(mut statement) = self.select(table, columns, "") else { return };
        let mut rows = statement.raw_query();
        while self.recorder.stopped().is_none()
            && let Some(row) = self.check(table, rows.next()).flatten()
        {
            visit(row);
        }
    }

    pub fn each<const N: usize>(&self, table: &str, columns: [&str; N], mut visit: impl FnMut([Cell; N])) {
        self.each_row(table, &columns, |row| visit(cells(row)));
    }

    /// Reports an error as the loss of the rest of one table. The other tables are still read.
    pub fn check<T>(&self, table: &str, result: rusqlite::Result<T>) -> Option<T> {
        let report = |error| {
            let message = format!("table {table} cannot be read to its end: {error}");
            self.recorder.report(DiagnosticCode::DamagedTable.loss(&message));
            self.first_failure.borrow_mut().get_or_insert(message);
        };
        result.map_err(report).ok()
    }

    /// Fails if the file was damaged and nothing could be read from it.
    pub fn finish(&self) -> Result<(), ReadError> {
        match self.first_failure.take() {
            Some(failure) if !self.recorder.has_content() => Err(ReadError::Unreadable(failure)),
            _ => Ok(()),
        }
    }
}

/// The size of a page and of the whole file, as the header gives them.
fn sizes(header: &[u8]) -> Option<(u64, u64)> {
    let &[high, low] = header.get(16..18)? else { return None };
    let page_bytes = match u16::from_be_bytes([high, low]) {
        1 => 1 << 16,
        bytes => u64::from(bytes),
    };
    let pages = u32::from_be_bytes(*header.get(PAGE_COUNT_OFFSET as usize..)?.first_chunk()?);
    Some((page_bytes, page_bytes * u64::from(pages)))
}

fn connect(file: &NamedTempFile, bytes: u64, recorder: &Recorder) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(file.path(), flags)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)?;
    let max_record_size = recorder.limits().max_record_size.try_into().unwrap_or(i32::MAX);
    connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, max_record_size)?;
    let mut checks_left = bytes.saturating_mul(MAX_STEPS_PER_BYTE) / STEPS_PER_CHECK as u64 + 1;
    let is_spent = move || {
        checks_left = checks_left.saturating_sub(1);
        checks_left == 0
    };
    connection.progress_handler(STEPS_PER_CHECK, Some(is_spent))?;
    // One transaction for the whole read spares SQLite a lock and a look at the file for every query.
    connection.execute_batch("PRAGMA cell_size_check = ON; BEGIN")?;
    connection.authorizer(Some(|context: AuthContext<'_>| match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Pragma { pragma_name: "table_xinfo", .. } => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }))?;
    Ok(connection)
}

fn tables(connection: &Connection) -> rusqlite::Result<BTreeSet<String>> {
    let mut statement = connection.prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'table'")?;
    let mut rows = statement.raw_query();
    let mut tables = BTreeSet::new();
    while let Some(row) = rows.next()?.filter(|_| tables.len() < MAX_TABLES) {
        let [name, sql] = cells(row);
        // SQLite stores these two words in this form, whatever was typed.
        if sql.text().starts_with("CREATE TABLE ") {
            tables.insert(name.text().into_owned());
        }
    }
    Ok(tables)
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn cells<'a, const N: usize>(row: &'a rusqlite::Row) -> [Cell<'a>; N] {
    std::array::from_fn(|column| Cell::at(row, column))
}

/// A value of any type, since SQLite lets any column hold any.
#[derive(Clone, Copy)]
pub struct Cell<'a>(ValueRef<'a>);

impl<'a> Cell<'a> {
    pub fn at(row: &'a rusqlite::Row, column: usize) -> Self {
        Self(row.get_ref(column).unwrap_or(ValueRef::Null))
    }

    pub fn integer(self) -> Option<i64> {
        match self.0 {
            ValueRef::Integer(integer) => Some(integer),
            _ => decimal::scaled(&*self.text(), 0),
        }
    }

    pub fn number(self) -> Option<f64> {
        match self.0 {
            ValueRef::Real(number) => Some(number),
            _ => self.text().parse().ok(),
        }
        .filter(|number: &f64| number.is_finite())
    }

    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            ValueRef::Null => "".into(),
            ValueRef::Integer(integer) => integer.to_string().into(),
            ValueRef::Real(number) => format!("{number:?}").into(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes),
        }
    }
}

impl From<Option<i64>> for Cell<'_> {
    fn from(integer: Option<i64>) -> Self {
        Self(integer.map_or(ValueRef::Null, ValueRef::Integer))
    }
}
