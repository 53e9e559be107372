//! `tracedock sql`.

use std::io::{self, Read};

use anyhow::{Context, bail};
use clap::{Args, ValueEnum};
use reqwest::Method;
use serde::Serialize;
use serde_json::Value;
use tracedock_client::api::SqlAnswer;

use super::answer::text;
use super::{Period, resolve_for_events};
use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::remote::Remote;

/// A table is laid out in memory.
const MAX_TABLE_BYTES: u64 = 64 << 20;

#[derive(Args)]
pub struct Sql {
    /// The query, or - to read it from standard input
    #[arg(allow_hyphen_values = true)]
    statement: String,

    /// Only this session: its id, the start of it, or the URL of its page. It may repeat
    #[arg(long, value_name = "ID")]
    session: Vec<String>,

    /// Only the sessions whose labels match, such as '{branch="main"}'
    #[arg(long, env = "TRACEDOCK_SELECTOR", value_name = "SELECTOR")]
    selector: Option<String>,

    #[command(flatten)]
    period: Period,

    /// Write a file of this format to standard output, in place of a table
    #[arg(short, long, conflicts_with = "json", value_name = "FORMAT")]
    format: Option<Format>,

    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Rows,
    Csv,
    Parquet,
    Arrow,
}

impl Sql {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.connect()?;
        let mut statement = self.statement.into_bytes();
        if statement == b"-" {
            statement.clear();
            io::stdin().read_to_end(&mut statement).context("cannot read the statement")?;
        }
        let format = self.format.or(self.remote.json.then_some(Format::Json));
        let mut request = client.request(Method::POST, "sql").body(statement).query(&self.period);
        request = request.query(&[("selector", &self.selector)]).query(&[("format", format)]);
        for session in &self.session {
            request = request.query(&[("session", resolve_for_events(&client, session)?)]);
        }

        let mut response = client.send(request)?;
        let broke_off = "the answer broke off, so it is not whole; the server's log says why";
        if format.is_some() {
            return print::ignore_closed_pipe(io::copy(&mut response, &mut io::stdout()).map(drop)).context(broke_off);
        }
        let mut body = Vec::new();
        if response.take(MAX_TABLE_BYTES).read_to_end(&mut body).context(broke_off)? as u64 == MAX_TABLE_BYTES {
            bail!("the answer is too large for a table; add a LIMIT, or use --format csv");
        }
        let answer = serde_json::from_slice(&body).context("cannot read the server's answer")?;
        Ok(print::line(table(&answer))?)
    }
}

fn table(SqlAnswer { columns, items }: &SqlAnswer) -> Table {
    let is_number = |kind: &str| ["Int", "UInt", "Float", "Decimal"].iter().any(|start| kind.starts_with(start));
    let mut table = Table::with_columns(columns.iter().map(|column| (&*column.name, is_number(&column.kind))));
    for item in items {
        table.row(columns.iter().map(|column| match item.get(&column.name) {
            None | Some(Value::Null) => UNKNOWN.to_owned(),
            Some(value) => text(value),
        }));
    }
    table
}
