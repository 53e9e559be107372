//! SQL over HTTP.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tracedock_client::api::SqlAnswer;
use tracedock_model::SessionId;
use tracedock_model::limits::LimitExceeded;
use tracedock_sql::arrow::datatypes::SchemaRef;
use tracedock_sql::{FileEncoder, Format, MAX_STATEMENT_BYTES};
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::sessions::SessionParams;
use crate::api::request::{Query, read_batch};
use crate::api::{App, Routes};
use crate::error::{Code, Error, Result};
use crate::query::Queries;
use crate::query::sql::{Chunks, SessionScope};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_sql, post_sql))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SqlParams {
    /// Every table holds only the session with this id. It may repeat.
    #[serde(default)]
    #[param(required = false, value_type = Vec<String>)]
    session: Vec<SessionId>,
    /// `rows` is a JSON array of flat objects, and `arrow` an Arrow IPC stream.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StatementParam {
    /// The statement.
    query: String,
}

type SqlRequest = (State<App>, Queries, Query<SqlParams>, Query<SessionParams>);

/// Answer an SQL query that is given as a parameter.
#[utoipa::path(get, path = "/sql", tag = "analysis", params(StatementParam, SqlParams, SessionParams),
    responses((status = OK, body = SqlAnswer)))]
async fn get_sql(request: SqlRequest, Query(StatementParam { query }): Query<StatementParam>) -> Result<Response> {
    answer(request, query.into()).await
}

/// Answer the SQL query in the body.
///
/// A large answer is streamed. If its statement then fails, the transfer breaks off and the file is invalid.
#[utoipa::path(post, path = "/sql", tag = "analysis", params(SqlParams, SessionParams),
    request_body(content = String, content_type = "text/plain"), responses((status = OK, body = SqlAnswer)))]
async fn post_sql(request: SqlRequest, body: Body) -> Result<Response> {
    let too_long = LimitExceeded::fixed("the statement", format!("{MAX_STATEMENT_BYTES} bytes"));
    let as_bad_request = |error: Error| match error.code {
        Code::LimitExceeded => Code::InvalidRequest.with(error.detail),
        _ => error,
    };
    let (bytes, room) =
        read_batch(&request.0.ingest, body, MAX_STATEMENT_BYTES as u64, too_long).await.map_err(as_bad_request)?;
    // Senders of batches wait for this room, so it is not kept while the statement runs.
    drop(room);
    let (statement, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(Code::InvalidRequest.with("the statement is not UTF-8"));
    }
    answer(request, statement.into()).await
}

async fn answer(
    (State(app), queries, Query(params), Query(sessions)): SqlRequest,
    statement: Arc<str>,
) -> Result<Response> {
    let scope = SessionScope { filter: sessions.into_filter()?, ids: params.session };
    let format = params.format.unwrap_or_default();
    let encoder = move |schema: &SchemaRef| FileEncoder::new(format, schema);
    let Chunks { first, rest } = app.sql.run(&queries, statement, scope, encoder).await?;
    let head = [(CONTENT_TYPE, format.content_type())];
    let Some(rest) = rest else { return Ok((head, first).into_response()) };

    // A client of HTTP/1.0, as a proxy may be, cannot tell a transfer that broke off, so the file itself must show it.
    let with_reason = move |chunk: Result<Vec<u8>>| {
        let reason = chunk.as_ref().err().map(|error| {
            tracing::warn!(%error, "the answer to a statement broke off");
            Ok(format.broken_end(&error.detail))
        });
        stream::iter(reason).chain(stream::once(async {
            if chunk.is_err() {
                // The connection writes what it holds only while it waits for the body.
                tokio::task::yield_now().await;
            }
            chunk
        }))
    };
    let chunks = stream::iter([Ok(first)]).chain(rest.into_stream().flat_map(with_reason));
    Ok((head, Body::from_stream(chunks)).into_response())
}
