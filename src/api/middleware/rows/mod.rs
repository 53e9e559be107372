//! Writes the answer of a list route: as JSON, or as flat rows for spreadsheets and generic data sources (`format=csv`
//! and `format=rows`).

mod columns;
mod list;
mod table;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{Method, Uri};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::stream;
pub use list::List;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use table::{File, Syntax, Table};
use tokio::task::spawn_blocking;
use utoipa::IntoParams;
use utoipa::openapi::OpenApi;

use crate::api::App;
use crate::api::request::Query;
use crate::error::{Code, Error, Result};
use crate::query::{FlatRow, ItemSink, Paging, Rank, Reservation, WholeList};

/// A table's memory is counted again, and the disk is checked, whenever it has grown by this much.
const CHECK_INTERVAL_BYTES: u64 = 1 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct FormatParam {
    /// `csv`, or `rows` for a JSON array of flat objects. The header `X-Next-Cursor` then has the next cursor.
    /// Without `limit`, `csv` gives every row.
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

/// The routes whose answer has `items`, and that have no `format` of their own, each with its documented columns.
pub struct ListRoutes(HashMap<String, Vec<String>>);

impl ListRoutes {
    /// Also adds the `format` parameter to each of them in the document.
    pub fn find(document: &mut OpenApi) -> Self {
        let plain = json!(document);
        let mut routes = HashMap::new();
        for (path, item) in &mut document.paths.paths {
            let Some(operation) = &mut item.get else { continue };
            let described = &plain["paths"][path]["get"];
            let answer = &described["responses"]["200"]["content"]["application/json"]["schema"];
            let mut parameters = described["parameters"].as_array().into_iter().flatten();
            if let Some(columns) = columns::of_answer(&plain, answer)
                && parameters.all(|parameter| parameter["name"] != "format")
            {
                let parameters = FormatParam::into_params(|| None).into_iter().map(Into::into);
                operation.parameters.get_or_insert_default().extend(parameters);
                routes.insert(path.clone(), columns);
            }
        }
        Self(routes)
    }
}

pub async fn write_lists(
    State((lists, app)): State<(Arc<ListRoutes>, App)>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let Some(documented_columns) = lists.0.get(route.as_str()).filter(|_| is_read) else {
        return Ok(as_json(next.run(request).await));
    };
    let (mut request, body) = request.into_parts();
    let Query(FormatParam { format }) = Query::from_request_parts(&mut request, &()).await?;
    let (syntax, content_type) = match format {
        None | Some(Format::Json) => return Ok(as_json(next.run(Request::from_parts(request, body)).await)),
        Some(Format::Csv) => (Syntax::Csv, "text/csv; charset=utf-8"),
        Some(Format::Rows) => (Syntax::Json, "application/json"),
    };
    let Query(Paging { limit, .. }) = Query::from_request_parts(&mut request, &()).await?;
    let filling = Mutex::new(Filling { table: Table::new(syntax), reservation: None });
    let rows = Arc::new(Rows { app, syntax, filling });
    // A JSON data source holds its whole answer in memory, so it still gets a page.
    let is_whole = syntax == Syntax::Csv && limit.is_none();
    if is_whole {
        request.extensions.insert(WholeList(rows.clone()));
    }

    // For a whole list, most queries pass all their items to `rows` and answer with an empty page. The others are paged
    // through.
    let next_cursor = loop {
        let response = next.clone().run(Request::from_parts(request.clone(), Body::empty())).await;
        if !response.status().is_success() {
            return Ok(response);
        }
        let list = response.extensions().get::<List>().cloned();
        let list = list.ok_or_else(|| Code::Internal.with("the route's handler gave no List"))?;
        let rows = rows.clone();
        match spawn_blocking(move || list.0.add_items_to(&*rows, &rows.app.engine.budget)).await?? {
            Some(cursor) if is_whole => request.uri = with_cursor(&request.uri, cursor)?,
            next_cursor => break next_cursor,
        }
    };
    let documented_columns = documented_columns.clone();
    let (file, reservation) = spawn_blocking(move || rows.finish(documented_columns)).await??;
    // The length lets a client tell a file that broke off from a whole one.
    let head = Response::builder().header(CONTENT_TYPE, content_type).header(CONTENT_LENGTH, file.length);
    let head = next_cursor.into_iter().fold(head, |head, cursor| head.header("x-next-cursor", cursor));
    Ok(head.body(send(file, reservation)).map_err(io::Error::other)?)
}

/// Any response that is not a [`List`] passes unchanged.
fn as_json(response: Response) -> Response {
    response.extensions().get::<List>().map(|list| list.0.to_json()).unwrap_or(response)
}

fn with_cursor(uri: &Uri, cursor: String) -> io::Result<Uri> {
    let mut query: Vec<(String, String)> =
        serde_html_form::from_str(uri.query().unwrap_or_default()).map_err(io::Error::other)?;
    query.retain(|(name, _)| name != "cursor");
    query.push(("cursor".to_owned(), cursor));
    let query = serde_html_form::to_string(query).map_err(io::Error::other)?;
    format!("{}?{query}", uri.path()).parse().map_err(io::Error::other)
}

/// Streams the file, without holding a thread while the client reads.
fn send(file: File, reservation: Reservation) -> Body {
    Body::from_stream(stream::try_unfold((file, reservation), async |(mut file, reservation)| {
        let (chunk, file) = spawn_blocking(move || file.next_chunk().map(|chunk| (chunk, file))).await??;
        Ok::<_, Error>((!chunk.is_empty()).then_some((chunk, (file, reservation))))
    }))
}

/// A table that is being filled, within the server's limits on memory and disk.
struct Rows {
    app: App,
    syntax: Syntax,
    filling: Mutex<Filling>,
}

struct Filling {
    table: Table,
    /// The reservation for the table's memory, as of the last check.
    reservation: Option<Reservation>,
}

impl Rows {
    fn finish(&self, documented_columns: Vec<String>) -> Result<(File, Reservation)> {
        let table = std::mem::replace(&mut self.filling.lock().table, Table::new(self.syntax));
        let reservation = self.app.engine.budget.count_reply(table.weight());
        Ok((table.finish(documented_columns)?, reservation))
    }
}

impl ItemSink for Rows {
    fn clear(&self) {
        *self.filling.lock() = Filling { table: Table::new(self.syntax), reservation: None };
    }

    fn add(&self, rank: Rank, row: FlatRow) -> Result<()> {
        let Filling { table, reservation } = &mut *self.filling.lock();
        let budget = &self.app.engine.budget;
        let checks_before = table.stored_bytes() / CHECK_INTERVAL_BYTES;
        table.add(rank, row)?;
        if table.repeated_bytes() > budget.max_query_bytes() as u64 {
            return Err(Code::LimitExceeded.with(
                "as rows, the names of the columns alone would outgrow --query-memory; lower the limit, or ask for csv",
            ));
        }
        if table.stored_bytes() / CHECK_INTERVAL_BYTES > checks_before {
            *reservation = Some(budget.count_reply(table.weight()));
            self.app.ingest.space.check_temporary_folder()?;
        }
        Ok(())
    }
}
