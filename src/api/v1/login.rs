//! The server's side of `tracedock login`, and a person's own tokens.

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Serialize;
use tracedock_client::api::{CodeExchange, Login, Page};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::{Caller, LoginRequest, Token};
use crate::api::request::{JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::{Code, Result};
use crate::query::Paging;

const MAX_EXCHANGE_BYTES: usize = 1024;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_login_code))
        .routes(routes!(exchange_login_code))
        .routes(routes!(list_personal_tokens))
        .routes(routes!(revoke_personal_token))
}

#[derive(Serialize, ToSchema)]
struct LoginCode {
    code: String,
    #[schema(value_type = String, format = DateTime)]
    expires_at: Timestamp,
}

/// Approve a personal token, and get the code for it. Only a person who is signed in on the page may.
#[utoipa::path(post, path = "/login/codes", tag = "access", request_body = LoginRequest,
    responses((status = CREATED, body = LoginCode)))]
async fn create_login_code(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<LoginRequest>,
) -> Result<(StatusCode, Json<LoginCode>)> {
    let (code, expires_at) = app.access.approve_login(&caller, request).await?;
    Ok((StatusCode::CREATED, Json(LoginCode { code, expires_at })))
}

/// Exchange a code and its verifier for the personal token. A code works once.
#[utoipa::path(post, path = "/login/token", tag = "access", request_body = CodeExchange,
    responses((status = CREATED, body = Login)))]
async fn exchange_login_code(State(app): State<App>, body: Body) -> Result<(StatusCode, Json<Login>)> {
    // `JsonBody` would let someone with no token take room in the buffer that senders share.
    let bytes = axum::body::to_bytes(body, MAX_EXCHANGE_BYTES).await.ok();
    let exchange = bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).ok_or_else(|| {
        let detail = format!("the body must be JSON with a code and a verifier, of at most {MAX_EXCHANGE_BYTES} bytes");
        Code::InvalidRequest.with(detail)
    })?;
    Ok((StatusCode::CREATED, Json(app.access.finish_login(exchange).await?)))
}

/// List the caller's own personal tokens, oldest first. It needs no role.
#[utoipa::path(get, path = "/personal-tokens", tag = "access", params(Paging),
    responses((status = OK, body = Page<Token>)))]
async fn list_personal_tokens(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    paging.slice(app.access.personal_tokens(&caller).await?).map(List::page)
}

/// Revoke one of the caller's own personal tokens, and with it the share links that it made.
#[utoipa::path(delete, path = "/personal-tokens/{id}", tag = "access",
    params(("id" = String, Path, description = "The token's id")), responses((status = NO_CONTENT)))]
async fn revoke_personal_token(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    app.access.revoke_personal_token(&caller, &id).await.map(|()| StatusCode::NO_CONTENT)
}
