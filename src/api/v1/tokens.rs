//! Tokens, share links, and what the caller may do.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_client::api::Page;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::{Caller, Scope, Token};
use crate::api::request::{Id, JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::{Code, Result};
use crate::query::Paging;

const DEFAULT_SHARE_SECONDS: u64 = 7 * 86_400;
const MAX_SHARE_SECONDS: u64 = 90 * 86_400;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_access))
        .routes(routes!(create_token, list_tokens))
        .routes(routes!(revoke_token))
        .routes(routes!(create_share, delete_shares))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Access)]
struct AccessBody {
    token_required: bool,
    /// The token's name.
    name: Option<String>,
    /// Those that admin implies are listed too. A share link has none.
    scopes: Vec<Scope>,
    /// The session that a share link reads.
    session: Option<String>,
    /// When a share link ends.
    #[schema(value_type = Option<String>, format = DateTime)]
    expires_at: Option<Timestamp>,
    /// Whether a share link also reads the command, the output and the original.
    include_private: Option<bool>,
}

/// Whether the server needs a token, and what the one that was sent may do.
#[utoipa::path(get, path = "/access", tag = "access", responses((status = OK, body = AccessBody)))]
async fn get_access(Extension(caller): Extension<Caller>) -> Json<AccessBody> {
    let share = if let Caller::Guest(share) = &caller { Some(share) } else { None };
    Json(AccessBody {
        token_required: !matches!(caller, Caller::Local),
        name: caller.name(),
        scopes: [Scope::Ingest, Scope::Read, Scope::Admin].into_iter().filter(|scope| caller.has(*scope)).collect(),
        session: share.map(|share| share.session.to_string()),
        expires_at: share.map(|share| share.expires_at),
        include_private: share.map(|share| share.include_private),
    })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    /// Tokens of one name may send to each other's sessions.
    name: String,
    #[schema(value_type = Vec<Scope>)]
    scopes: BTreeSet<Scope>,
}

#[derive(Serialize, ToSchema)]
struct CreatedToken {
    #[serde(flatten)]
    token: Token,
    /// It is shown only this once.
    secret: String,
}

/// Create a token. From the first one on, the server answers nobody who has none.
#[utoipa::path(post, path = "/tokens", tag = "access", request_body = NewToken,
    responses((status = CREATED, body = CreatedToken)))]
async fn create_token(
    State(app): State<App>,
    JsonBody(NewToken { name, scopes }): JsonBody<NewToken>,
) -> Result<(StatusCode, Json<CreatedToken>)> {
    let (token, secret) = Token::create(&app.queries.store, name, scopes).await?;
    tracing::info!(token = token.id, name = ?token.name, scopes = token.scope_names(), "token created");
    // The secret must reach the caller even if this reload fails. The server then picks the token up on its next one.
    app.access.catch_up().await.ok();
    Ok((StatusCode::CREATED, Json(CreatedToken { token, secret })))
}

/// List the tokens, oldest first.
#[utoipa::path(get, path = "/tokens", tag = "access", params(Paging), responses((status = OK, body = Page<Token>)))]
async fn list_tokens(State(app): State<App>, Query(paging): Query<Paging>) -> Result<List> {
    paging.slice(Token::list(&app.queries.store).await?).map(List::page)
}

/// Revoke a token, and with it the share links that it made.
#[utoipa::path(delete, path = "/tokens/{id}", tag = "access",
    params(("id" = String, Path, description = "The token's id, or its name if no other has it")),
    responses((status = NO_CONTENT)))]
async fn revoke_token(State(app): State<App>, Path(id): Path<String>) -> Result<StatusCode> {
    let token = Token::revoke(&app.queries.store, &id).await?;
    tracing::info!(token = token.id, name = ?token.name, "token revoked");
    app.access.catch_up().await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewShare {
    #[schema(default = 604800, minimum = 1, maximum = 7776000)]
    expires_in_seconds: Option<u64>,
    /// The link also reads the command, the output and the original, any of which may hold secrets.
    #[serde(default)]
    include_private: bool,
}

#[derive(Serialize, ToSchema)]
struct CreatedShare {
    /// Sent like a token, or as the query parameter `share` of any GET under the session.
    secret: String,
    /// The link to the session's page, relative to the server's URL.
    path: String,
    #[schema(value_type = String, format = DateTime)]
    expires_at: Timestamp,
    include_private: bool,
}

/// Make a link that reads this session, and nothing else, until it expires.
#[utoipa::path(post, path = "/sessions/{id}/shares", tag = "access", params(Id), request_body = NewShare,
    responses((status = CREATED, body = CreatedShare)))]
async fn create_share(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    Id(id): Id,
    JsonBody(new): JsonBody<NewShare>,
) -> Result<(StatusCode, Json<CreatedShare>)> {
    let seconds = new.expires_in_seconds.unwrap_or(DEFAULT_SHARE_SECONDS);
    if !(1..=MAX_SHARE_SECONDS).contains(&seconds) {
        return Err(Code::InvalidRequest.with(format!("expires_in_seconds must be from 1 to {MAX_SHARE_SECONDS}")));
    }
    let expires_at = Timestamp::now() + Duration::from_secs(seconds);
    let secret = app.access.share(&caller, id, expires_at, new.include_private).await?;
    // The secret goes in the fragment, which a browser never sends to a server.
    let path = format!("sessions/{id}#share={secret}");
    Ok((StatusCode::CREATED, Json(CreatedShare { secret, path, expires_at, include_private: new.include_private })))
}

/// End every share link to this session.
#[utoipa::path(delete, path = "/sessions/{id}/shares", tag = "access", params(Id), responses((status = NO_CONTENT)))]
async fn delete_shares(State(app): State<App>, Id(id): Id) -> Result<StatusCode> {
    app.queries.store.session(id).await?;
    app.queries.store.delete_shares(id).await.map(|()| StatusCode::NO_CONTENT)
}
