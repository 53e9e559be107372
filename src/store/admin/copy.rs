//! Copying a whole database into an empty one. The tables and columns come from the schema, so none can be forgotten.

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, QueryBuilder, Row, SqlitePool};
use tokio::sync::mpsc;

use crate::error::{Code, Result};
use crate::store::db::cluster::lock_out_servers;
use crate::store::{Database, Dialect, Pool, Store};

/// SQLite takes 32,766 parameters in a statement.
const CHUNK_CELLS: usize = 16_000;
const CHUNK_BYTES: usize = 4 << 20;

struct Table {
    name: String,
    /// Each column's name, and a null of its type.
    columns: Vec<(String, Cell)>,
    /// The column that the database numbers by itself.
    serial: Option<String>,
}

#[derive(Clone)]
enum Cell {
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Cell {
    fn of_type(declared: &str) -> Option<Self> {
        Some(match &*declared.to_uppercase() {
            "INTEGER" | "BIGINT" => Self::Integer(None),
            "TEXT" => Self::Text(None),
            "BLOB" => Self::Bytes(None),
            _ => return None,
        })
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Bytes(Some(bytes)) => bytes.len(),
            _ => 0,
        }
    }
}

impl Table {
    fn column_list(&self) -> String {
        self.columns.iter().map(|(name, _)| format!("\"{name}\"")).collect::<Vec<_>>().join(", ")
    }
}

enum Piece<'a> {
    /// Whole rows, one after another.
    Rows(&'a Table, Vec<Cell>),
    /// The last key that the table gave out. A deleted session's key must not be used again while its blocks remain.
    Serial(&'a Table, i64),
    End,
}

impl Store {
    /// Copies this SQLite database, which no server may be using, into an empty Postgres one, whole or not at all.
    pub async fn copy_to_postgres(&self, target: &Database) -> Result<Self> {
        let (Database::Sqlite(path), Database::Postgres(_)) = (&self.database, target) else {
            let detail = "copy goes from SQLite to Postgres; backup makes an SQLite file of either";
            return Err(Code::InvalidRequest.with(detail));
        };
        let busy = format!(
            "a server is using {}, and what it takes in from now on would be left behind; stop it",
            self.database
        );
        let _lock = lock_out_servers(path)?.ok_or_else(|| Code::Conflict.with(busy))?;
        let target = Self::open(target).await?;
        self.copy_into(&target).await?;
        Ok(target)
    }

    /// Copies the database as it is at one moment. One of the two must be SQLite.
    pub(super) async fn copy_into(&self, target: &Self) -> Result<()> {
        let ((Pool::Sqlite(schema), _) | (_, Pool::Sqlite(schema))) = (&self.reader, &target.reader) else {
            unreachable!("both callers have an SQLite database")
        };
        let tables = tables(schema).await?;
        target.check_is_empty(&tables).await?;
        let (sender, pieces) = mpsc::channel(2);
        tokio::try_join!(self.read_tables(&tables, sender), target.write_tables(pieces)).map(drop)
    }

    async fn check_is_empty(&self, tables: &[Table]) -> Result<()> {
        for Table { name, .. } in tables {
            let sql = AssertSqlSafe(format!("SELECT 1 FROM \"{name}\" LIMIT 1"));
            if let Some(()) = fetch_optional!(self.reader, sql).await? {
                let detail = format!("{} is not empty (it has {name}); copy into a new database", self.database);
                return Err(Code::Conflict.with(detail));
            }
        }
        Ok(())
    }

    async fn read_tables<'a>(&self, tables: &'a [Table], sender: mpsc::Sender<Piece<'a>>) -> Result<()> {
        let send = async |piece| sender.send(piece).await.map_err(|_| Code::Internal.with("the copy was given up"));
        let last_serial = match self.reader {
            Pool::Sqlite(_) => "SELECT max(seq) FROM sqlite_sequence WHERE name = $1 AND $2 IS NOT NULL",
            Pool::Postgres(_) => "SELECT pg_sequence_last_value(CAST(pg_get_serial_sequence($1, $2) AS regclass))",
        };
        with_pool!(self.reader, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_SNAPSHOT).await?;
            for table in tables {
                let select = AssertSqlSafe(format!("SELECT {} FROM \"{}\"", table.column_list(), table.name));
                let mut rows = sqlx::query(select).fetch(&mut *transaction);
                let mut cells = Vec::new();
                let mut bytes = 0;
                while let Some(row) = rows.try_next().await? {
                    for (index, (_, null)) in table.columns.iter().enumerate() {
                        let cell = match null {
                            Cell::Integer(_) => Cell::Integer(row.try_get(index)?),
                            Cell::Text(_) => Cell::Text(row.try_get(index)?),
                            Cell::Bytes(_) => Cell::Bytes(row.try_get(index)?),
                        };
                        bytes += cell.bytes();
                        cells.push(cell);
                    }
                    if cells.len() >= CHUNK_CELLS || bytes >= CHUNK_BYTES {
                        send(Piece::Rows(table, std::mem::take(&mut cells))).await?;
                        bytes = 0;
                    }
                }
                drop(rows);
                if !cells.is_empty() {
                    send(Piece::Rows(table, cells)).await?;
                }
                if let Some(column) = &table.serial {
                    let last = sqlx::query_scalar(last_serial).bind(&table.name).bind(column);
                    if let Some(last) = last.fetch_one(&mut *transaction).await? {
                        send(Piece::Serial(table, last)).await?;
                    }
                }
            }
            transaction.commit().await?;
        });
        send(Piece::End).await
    }

    async fn write_tables(&self, mut pieces: mpsc::Receiver<Piece<'_>>) -> Result<()> {
        let is_sqlite = matches!(self.writer, Pool::Sqlite(_));
        let set_serial: &[&str] = if is_sqlite {
            &["DELETE FROM sqlite_sequence WHERE name = $1", "INSERT INTO sqlite_sequence VALUES ($1, $3)"]
        } else {
            &["SELECT setval(pg_get_serial_sequence($1, $2), $3)"]
        };
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            while let Some(piece) = pieces.recv().await {
                match piece {
                    Piece::Rows(table, cells) => {
                        let sql = format!("INSERT INTO \"{}\" ({}) ", table.name, table.column_list());
                        let mut insert = QueryBuilder::<Db>::new(sql);
                        insert.push_values(cells.chunks(table.columns.len()), |mut row, cells| {
                            for cell in cells {
                                match cell {
                                    Cell::Integer(value) => row.push_bind(value),
                                    Cell::Text(value) => row.push_bind(value),
                                    Cell::Bytes(value) => row.push_bind(value),
                                };
                            }
                        });
                        insert.build().persistent(false).execute(&mut *transaction).await?;
                    }
                    Piece::Serial(table, last) => {
                        for &sql in set_serial {
                            execute_in!(transaction, sql, &table.name, &table.serial, last).await?;
                        }
                    }
                    Piece::End => return Ok(transaction.commit().await?),
                }
                // A backup commits each piece, since one transaction would need twice the space. That is safe because
                // the file gets its name only when it is complete.
                if is_sqlite {
                    transaction.commit().await?;
                    transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
                }
            }
        });
        Err(Code::Internal.with("the copy was given up"))
    }
}

/// The tables in the order of their creation, which puts each after those that it refers to. The tables that describe
/// running servers are left out.
async fn tables(schema: &SqlitePool) -> Result<Vec<Table>> {
    let sql = "SELECT name, sql LIKE '%AUTOINCREMENT%' FROM sqlite_master WHERE type = 'table' \
               AND name NOT LIKE 'sqlite%' AND name NOT IN ('_sqlx_migrations', 'servers', 'leases', 'readers') \
               ORDER BY rowid";
    let mut tables = Vec::new();
    for (name, has_serial) in sqlx::query_as::<_, (String, bool)>(sql).fetch_all(schema).await? {
        let mut table = Table { name, columns: Vec::new(), serial: None };
        let columns = sqlx::query_as::<_, (String, String, i64)>("SELECT name, type, pk FROM pragma_table_info($1)");
        for (column, declared, place_in_key) in columns.bind(&table.name).fetch_all(schema).await? {
            let unknown = || Code::Internal.with(format!("cannot copy {}.{column}, of type {declared}", table.name));
            let null = Cell::of_type(&declared).ok_or_else(unknown)?;
            if has_serial && place_in_key > 0 {
                table.serial = Some(column.clone());
            }
            table.columns.push((column, null));
        }
        tables.push(table);
    }
    Ok(tables)
}
