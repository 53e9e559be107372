//! As much of `pg_catalog` as psql, SQLAlchemy and Grafana read in order to list tables and columns.

mod absent;
mod functions;
mod tables;

pub use absent::{has_no_rows, make_empty};
use datafusion::sql::sqlparser::ast::ObjectName;
pub use functions::add_functions;
pub use tables::{add_tables, table_named};

pub const PG_CATALOG: &str = "pg_catalog";
/// The one user, who owns everything.
const OWNER: &str = "tracedock";

/// The last part of a name in lower case, if the name has no schema or has `pg_catalog`.
pub fn name_in_catalog(name: &ObjectName) -> Option<String> {
    match &parts(name)?[..] {
        [name] => Some(name.clone()),
        [schema, name] if schema == PG_CATALOG => Some(name.clone()),
        _ => None,
    }
}

fn parts(name: &ObjectName) -> Option<Vec<String>> {
    name.0.iter().map(|part| Some(part.as_ident()?.value.to_lowercase())).collect()
}
