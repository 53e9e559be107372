//! psycopg, SQLAlchemy and pandas over the Postgres protocol.

use crate::harness::sql_wire::{SqlServer, record_runs};
use crate::harness::{on_both_databases, path, tool};
use crate::programs::isolated;

#[test]
fn psycopg_and_pandas_get_exact_values() {
    let python = tool(&["python", "postgres-clients"]).join("bin/python");
    on_both_databases(|database| {
        let admin = database.token("admin", "admin");
        let reader = database.token("notebook", "read");
        let server = SqlServer::start(database, &[]);
        record_runs(&server.http.with_token(&admin));
        let output =
            isolated(&python).arg(path("tests/outside/sql_wire.py")).arg(server.url(&reader)).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    });
}
