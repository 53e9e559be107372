//! SQL over HTTP and from the command.

mod agreement;
mod formats;
mod language;
mod limits;
mod pushdown;
mod recipes;

use crate::harness::{Api, Reply};

/// It would run for hours, in little memory.
const ENDLESS: &str = "SELECT count(*) FROM range(1000000000000000) WHERE value % 7 = 9 - value";

fn ask(server: &Api, parameters: &str, statement: &str) -> Reply {
    server.send("POST", &format!("sql?{parameters}"), statement.to_owned())
}
