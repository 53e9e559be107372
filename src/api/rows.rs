//! `format=csv` and `format=rows`, for spreadsheets and generic data sources: any list's items as flat rows.

use std::collections::HashSet;
use std::fmt;
use std::io::Write;
use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::Response;
use foldhash::HashMap;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa::openapi::OpenApi;

use super::extract::Query;
use super::replies::counted;
use crate::error::{Code, Result};
use crate::formats::write_csv_text;
use crate::query::{Account, Queries};

/// Items with attributes of their own could otherwise make a table of any width.
const MAX_COLUMNS: usize = 1000;
/// Deeper objects stay JSON text in one cell.
const MAX_DEPTH: usize = 2;
/// The length of `,"":null`.
const EMPTY_CELL_BYTES: usize = 8;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Shape {
    /// `csv`, or `rows` for a JSON array of flat objects. The header `X-Next-Cursor` then has the next cursor.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Clone, Copy, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Csv,
    Rows,
}

/// The routes whose answer has `items`, and that have no `format` of their own.
pub struct ListRoutes(HashSet<String>);

impl ListRoutes {
    /// Also gives each of them the parameter.
    pub fn find(document: &mut OpenApi) -> Self {
        let plain = json!(document);
        let mut routes = HashSet::new();
        for (path, item) in &mut document.paths.paths {
            let Some(operation) = &mut item.get else { continue };
            let described = &plain["paths"][path]["get"];
            let schema = described["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].as_str();
            let schema = schema.and_then(|name| plain.pointer(name.trim_start_matches('#'))).unwrap_or(&Value::Null);
            let mut parameters = described["parameters"].as_array().into_iter().flatten();
            if has_items(schema) && parameters.all(|parameter| parameter["name"] != "format") {
                let parameters = Shape::into_params(|| None).into_iter().map(Into::into);
                operation.parameters.get_or_insert_default().extend(parameters);
                routes.insert(path.clone());
            }
        }
        Self(routes)
    }
}

fn has_items(schema: &Value) -> bool {
    schema["properties"]["items"].is_object() || schema["allOf"].as_array().is_some_and(|all| all.iter().any(has_items))
}

pub async fn flatten_lists(
    State((lists, queries)): State<(Arc<ListRoutes>, Arc<Queries>)>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    if !matches!(*request.method(), Method::GET | Method::HEAD) || !lists.0.contains(route.as_str()) {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let Query(Shape { format }) = Query::from_request_parts(&mut parts, &()).await?;
    let response = next.run(Request::from_parts(parts, body)).await;
    let (Some(format @ (Format::Csv | Format::Rows)), true) = (format, response.status().is_success()) else {
        return Ok(response);
    };
    let (mut parts, body) = response.into_parts();
    let page = axum::body::to_bytes(body, usize::MAX).await.map_err(|error| Code::Internal.with(error.to_string()))?;
    let page = counted(&queries.budget, page);
    let (body, next_cursor) = queries.across(move |reader| convert(&page, format, &reader.memory)).await?;
    let content_type = if matches!(format, Format::Csv) { "text/csv; charset=utf-8" } else { "application/json" };
    parts.headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    parts.headers.remove(CONTENT_LENGTH);
    if let Some(cursor) = next_cursor.and_then(|cursor| cursor.try_into().ok()) {
        parts.headers.insert("x-next-cursor", cursor);
    }
    Ok(Response::from_parts(parts, body.into()))
}

fn convert(page: &[u8], format: Format, memory: &Account) -> Result<(Vec<u8>, Option<String>)> {
    #[derive(Deserialize)]
    struct Page<'a> {
        #[serde(borrow, default)]
        items: Vec<&'a RawValue>,
        next_cursor: Option<String>,
    }
    // The answer to HEAD has no body.
    let page = if page.is_empty() { b"{}" } else { page };
    let Page { items, next_cursor } = serde_json::from_slice(page).map_err(std::io::Error::other)?;
    let mut table = Table { memory, columns: Vec::new(), positions: HashMap::default(), rows: Vec::new() };
    for item in items {
        table.rows.push(Vec::new());
        table.add("", serde_json::from_str(item.get()).map_err(std::io::Error::other)?, 1)?;
    }
    // Every row has every column, and as an object it repeats their names. Cells may double when they are quoted again.
    let names = if matches!(format, Format::Csv) { 0 } else { table.columns.iter().map(String::len).sum() };
    let row_bytes = names + table.columns.len() * EMPTY_CELL_BYTES;
    memory.keep(2 * (page.len() + table.rows.len() * row_bytes))?;
    let mut out = Vec::new();
    if matches!(format, Format::Csv) { table.write_csv(&mut out) } else { table.write_rows(&mut out) }?;
    Ok((out, next_cursor))
}

/// The fields of an object, in their order and with every digit.
struct Fields<'a>(Vec<(String, &'a RawValue)>);

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Fields<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Fields)
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}

struct Table<'a> {
    memory: &'a Account,
    columns: Vec<String>,
    positions: HashMap<String, usize>,
    /// Each cell's JSON. A row may lack the last columns.
    rows: Vec<Vec<&'a str>>,
}

impl<'a> Table<'a> {
    /// Adds to the last row. The field `branch` of `labels` is the column `labels.branch`.
    fn add(&mut self, prefix: &str, Fields(fields): Fields<'a>, depth: usize) -> Result<()> {
        for (name, value) in fields {
            let column = format!("{prefix}{name}");
            if depth < MAX_DEPTH
                && value.get().starts_with('{')
                && let Ok(inner) = serde_json::from_str(value.get())
            {
                self.add(&format!("{column}."), inner, depth + 1)?;
                continue;
            }
            let position = *self.positions.entry(column).or_insert_with_key(|column| {
                self.columns.push(column.clone());
                self.columns.len() - 1
            });
            if position == MAX_COLUMNS {
                let detail = format!("the items have more than {MAX_COLUMNS} different fields; lower the limit");
                return Err(Code::LimitExceeded.with(detail));
            }
            let row = self.rows.last_mut().expect("the caller began a row");
            if position >= row.len() {
                self.memory.keep((position + 1 - row.len()) * size_of::<&str>())?;
            }
            row.resize(row.len().max(position + 1), "null");
            row[position] = value.get();
        }
        Ok(())
    }

    fn write_csv(&self, out: &mut Vec<u8>) -> std::io::Result<()> {
        let names: Vec<_> = self.columns.iter().map(|name| json!(name).to_string()).collect();
        let header: Vec<_> = names.iter().map(String::as_str).collect();
        for row in [&header].into_iter().filter(|header| !header.is_empty()).chain(&self.rows) {
            for position in 0..header.len() {
                out.write_all(if position == 0 { b"" } else { b"," })?;
                match row.get(position).copied().unwrap_or("null") {
                    "null" => {}
                    cell if cell.starts_with(['"', '[', '{']) => {
                        write_csv_text(out, serde_json::from_str::<String>(cell).as_deref().unwrap_or(cell))?;
                    }
                    cell => out.write_all(cell.as_bytes())?,
                }
            }
            out.write_all(b"\r\n")?;
        }
        Ok(())
    }

    /// Every object has every column, since data sources take the columns from the first.
    fn write_rows(&self, out: &mut Vec<u8>) -> std::io::Result<()> {
        let names: Vec<_> = self.columns.iter().map(|name| json!(name).to_string()).collect();
        out.push(b'[');
        for (index, row) in self.rows.iter().enumerate() {
            out.write_all(if index == 0 { b"{" } else { b",{" })?;
            for (position, name) in names.iter().enumerate() {
                write!(out, "{}{name}:", if position == 0 { "" } else { "," })?;
                match row.get(position).copied().unwrap_or("null") {
                    cell if cell.starts_with(['[', '{']) => write!(out, "{}", json!(cell))?,
                    cell => out.write_all(cell.as_bytes())?,
                }
            }
            out.push(b'}');
        }
        out.write_all(b"]")
    }
}
