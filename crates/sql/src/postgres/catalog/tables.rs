//! The catalog's tables that have rows.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, MemorySchemaProvider, SchemaProvider};
use datafusion::common::{Result, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::ObjectName;

use super::{PG_CATALOG, name_in_catalog, parts};
use crate::postgres::types::Type;
use crate::scan::{CATALOG, SCHEMA};
use crate::tables::Table;

// These ids are the ones that a new Postgres database gives.
const CATALOG_OID: i64 = 11;
const SCHEMA_OID: i64 = 2200;
const OWNER_OID: i64 = 10;
const HEAP_OID: i64 = 2;
const FIRST_TABLE_OID: i64 = 16_384;
const UTF8_ID: i64 = 6;

/// It takes the place of `information_schema.columns`, in which the engine gives Arrow's names of types.
const COLUMNS: &str = "columns";

type Row = Vec<(&'static str, ScalarValue)>;
type Rows = fn() -> Vec<Row>;

macro_rules! row {
    ($($column:ident: $value:expr),* $(,)?) => { vec![$((stringify!($column), ScalarValue::from($value))),*] };
}

const TABLES: [(&str, Rows); 7] = [
    ("pg_am", || vec![row!(oid: HEAP_OID, amname: "heap")]),
    ("pg_attribute", attributes),
    ("pg_class", classes),
    ("pg_database", databases),
    ("pg_namespace", namespaces),
    ("pg_type", types),
    (COLUMNS, columns),
];

/// The catalog's table that a statement means by this name. `hidden` has the names of its `WITH` queries.
pub fn table_named(name: &ObjectName, hidden: &[String]) -> Option<&'static str> {
    if parts(name)? == ["information_schema", COLUMNS] {
        return Some(COLUMNS);
    }
    let wanted = name_in_catalog(name).filter(|name| name != COLUMNS && !hidden.contains(name))?;
    TABLES.iter().map(|(name, _)| *name).find(|name| *name == wanted)
}

pub fn add_tables(state: &SessionState) -> Result<()> {
    let schema = MemorySchemaProvider::new();
    for (name, rows) in TABLES {
        let rows = rows();
        let mut columns = Vec::new();
        for (index, (column, _)) in rows[0].iter().enumerate() {
            columns.push((column, ScalarValue::iter_to_array(rows.iter().map(|row| row[index].1.clone()))?));
        }
        let batch = RecordBatch::try_from_iter(columns)?;
        schema.register_table(name.to_owned(), Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
    }
    let catalog = state.catalog_list().catalog(CATALOG).expect("every statement has the catalog");
    catalog.register_schema(PG_CATALOG, Arc::new(schema)).map(drop)
}

fn namespaces() -> Vec<Row> {
    let schemas = [(CATALOG_OID, PG_CATALOG), (SCHEMA_OID, SCHEMA)];
    schemas.map(|(oid, name)| row!(oid: oid, nspname: name, nspowner: OWNER_OID)).into()
}

fn databases() -> Vec<Row> {
    vec![row!(
        oid: 1i64, datname: CATALOG, datdba: OWNER_OID, encoding: UTF8_ID, datcollate: "C", datctype: "C",
        daticulocale: None::<&str>, datlocprovider: "c", datacl: ScalarValue::new_null_list(DataType::Utf8, true, 1),
    )]
}

fn types() -> Vec<Row> {
    let row = |kind: Type| {
        let array_oid = if kind.is_array { 0 } else { kind.scalar.array().oid() };
        row!(
            oid: i64::from(kind.oid()), typname: kind.catalog_name(), typnamespace: CATALOG_OID,
            typarray: i64::from(array_oid), typdelim: ",",
        )
    };
    Type::all().map(row).collect()
}

fn classes() -> Vec<Row> {
    let row = |(oid, (name, _)): (i64, (&str, Table))| {
        row!(
            oid: oid, relname: name, relnamespace: SCHEMA_OID, relowner: OWNER_OID, relam: HEAP_OID, relkind: "r",
            relpersistence: "p", relreplident: "d", relchecks: 0i16, reloftype: 0i64, reltablespace: 0i64,
            reltoastrelid: 0i64, relhasindex: false, relhasrules: false, relhastriggers: false, relrowsecurity: false,
            relforcerowsecurity: false, relispartition: false,
        )
    };
    (FIRST_TABLE_OID..).zip(Table::all()).map(row).collect()
}

struct Column<'a> {
    table_oid: i64,
    table: &'a str,
    /// The first column of a table has 1.
    number: i16,
    name: &'a str,
    kind: Type,
}

fn for_each_column(row: fn(Column) -> Row) -> Vec<Row> {
    let mut rows = Vec::new();
    for (table_oid, (table, contents)) in (FIRST_TABLE_OID..).zip(Table::all()) {
        for (number, field) in (1..).zip(contents.schema().fields()) {
            rows.push(row(Column { table_oid, table, number, name: field.name(), kind: Type::of(field.data_type()) }));
        }
    }
    rows
}

fn attributes() -> Vec<Row> {
    for_each_column(|column| {
        row!(
            attrelid: column.table_oid, attname: column.name, attnum: column.number,
            atttypid: i64::from(column.kind.oid()), atttypmod: -1i32, attnotnull: false, attisdropped: false,
            attidentity: "", attgenerated: "",
        )
    })
}

fn columns() -> Vec<Row> {
    for_each_column(|column| {
        row!(
            table_catalog: CATALOG, table_schema: SCHEMA, table_name: column.table, column_name: column.name,
            ordinal_position: i32::from(column.number), column_default: None::<&str>, is_nullable: "YES",
            data_type: column.kind.sql_name(), udt_name: column.kind.catalog_name(),
        )
    })
}
