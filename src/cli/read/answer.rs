//! Fetching an answer, and what the commands have in common when they print one.

use anyhow::Context;
use clap::Args;
use itertools::Itertools;
use reqwest::blocking::RequestBuilder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tracedock_client::Client;

use crate::cli::print::{self, Table, UNKNOWN};
use crate::cli::remote::Remote;

/// The largest `limit` that a server takes.
const MAX_PAGE_ITEMS: u64 = 10_000;

/// An answer as the server sent it. `--json` prints this, so the fields that only a newer server has are kept.
pub struct Answer {
    pub json: Value,
    has_more: bool,
}

impl Answer {
    /// Parameters that are `None` are left out of the request.
    pub fn get(client: &Client, path: &str, query: &impl Serialize) -> anyhow::Result<Self> {
        Ok(Self { json: client.json(client.request(reqwest::Method::GET, path).query(query))?, has_more: false })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        T::deserialize(&self.json).context("cannot read the server's answer")
    }

    /// Prints the JSON with `--json`. Otherwise it prints the table, or `if_empty` if the table has no rows.
    pub fn print(&self, remote: &Remote, table: &Table, if_empty: &str) -> anyhow::Result<()> {
        if remote.json {
            print::json(&self.json)?;
        } else if table.is_empty() {
            print::note(if_empty);
        } else {
            print::line(table)?;
            if self.has_more {
                print::note("there are more; raise --limit to see them");
            }
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct RowLimit {
    /// The most rows to print
    #[arg(short = 'n', long, env = "TRACEDOCK_LIMIT", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..), value_name = "N")]
    limit: u64,
}

/// A page of any list, with whatever fields the list has beside its items.
#[derive(Serialize, Deserialize)]
struct AnyPage {
    items: Vec<Value>,
    next_cursor: Option<String>,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl RowLimit {
    /// Follows a list's cursors, and joins its pages into one of up to `limit` items.
    pub fn fetch(&self, client: &Client, request: impl Fn() -> RequestBuilder) -> anyhow::Result<Answer> {
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let limit = Some((self.limit - items.len() as u64).min(MAX_PAGE_ITEMS).to_string());
            let mut page: AnyPage = client.json(request().query(&[("limit", &limit), ("cursor", &cursor)]))?;
            items.append(&mut page.items);
            if page.next_cursor.is_none() || items.len() as u64 >= self.limit {
                return Ok(Answer { has_more: page.next_cursor.is_some(), json: json!(AnyPage { items, ..page }) });
            }
            cursor = page.next_cursor;
        }
    }
}

pub fn duration(ns: Option<i64>) -> String {
    ns.map_or(UNKNOWN.to_owned(), print::duration)
}

pub fn quantity(value: Option<f64>, unit: &str) -> String {
    value.map_or(UNKNOWN.to_owned(), |value| print::quantity(value, unit))
}

pub fn amount(value: Option<i64>, unit: &str) -> String {
    quantity(value.map(|value| value as f64), unit)
}

/// A fraction as `+12.5%`.
pub fn signed_percent(fraction: Option<f64>) -> String {
    fraction.map_or(UNKNOWN.to_owned(), |fraction| format!("{:+.1}%", 100.0 * fraction))
}

/// A value as the API spells it, without the quotes of a string. It gives the name of an enum's variant.
pub fn text(value: impl Serialize) -> String {
    match json!(value) {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

pub fn note_truncation(is_truncated: bool) {
    if is_truncated {
        print::note("older sessions match too and are left out; raise --max-sessions to take them");
    }
}

/// Says which function was taken, if other files have one of the same name.
pub fn note_other_files(file: Option<&str>, other_files: &[String]) {
    if !other_files.is_empty() {
        let file = file.unwrap_or_default();
        let others = other_files.iter().map(|other| json!(other).to_string()).join(", ");
        print::note(print::plain(&format!("this is the function in {file:?}; --file chooses that in {others}")));
    }
}
