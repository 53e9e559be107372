//! Tokens. An admin manages those that have no project outside the admin's own.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tracedock_client::api::{Page, TokenDestination};
use tracedock_model::{Project, Projects};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::access::{NewToken, Permit, Scope, Token};
use crate::api::request::{JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::Result;
use crate::query::Paging;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_token, list_tokens))
        .routes(routes!(revoke_token))
        .routes(routes!(get_destination))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewToken)]
struct TokenRequest {
    /// Tokens of one name may send to each other's sessions.
    name: String,
    #[schema(value_type = Vec<Scope>)]
    scopes: BTreeSet<Scope>,
    /// All of the caller's if not given. For an admin of every project, those that do not exist are made.
    projects: Option<Vec<Project>>,
    /// Without it the token works until it is revoked.
    #[schema(minimum = 1)]
    expires_in_seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct CreatedToken {
    #[serde(flatten)]
    token: Token,
    /// It is shown only this once.
    secret: String,
}

/// Create a token. From the first one on, the server answers nobody who has none.
#[utoipa::path(post, path = "/tokens", tag = "access", request_body = TokenRequest,
    responses((status = CREATED, body = CreatedToken)))]
async fn create_token(
    State(app): State<App>,
    permit: Permit,
    JsonBody(TokenRequest { name, scopes, projects, expires_in_seconds }): JsonBody<TokenRequest>,
) -> Result<(StatusCode, Json<CreatedToken>)> {
    let projects = projects.map_or_else(|| permit.projects.clone(), Projects::from_iter);
    let new = NewToken { name, scopes, projects, expires_in: expires_in_seconds.map(Duration::from_secs) };
    let (token, secret) = app.access.create_token(&permit, new).await?;
    Ok((StatusCode::CREATED, Json(CreatedToken { token, secret })))
}

/// List the tokens, oldest first. An admin of every project also gets everyone's personal tokens.
#[utoipa::path(get, path = "/tokens", tag = "access", params(Paging), responses((status = OK, body = Page<Token>)))]
async fn list_tokens(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    paging.slice(app.access.tokens(&permit).await?).map(List::page)
}

/// Revoke a token, and with it the share links that it made.
#[utoipa::path(delete, path = "/tokens/{id}", tag = "access",
    params(("id" = String, Path, description = "The token's id, or its name if no other has it")),
    responses((status = NO_CONTENT)))]
async fn revoke_token(State(app): State<App>, permit: Permit, Path(id): Path<String>) -> Result<StatusCode> {
    app.access.revoke_token(&permit, &id).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TokenParam {
    /// The id of a token, which may have ended. The caller if not given.
    token: Option<String>,
}

/// The project to which a token sends when none is chosen.
///
/// A flush asks this about what was spooled with another token. It is 403 if that project is not the caller's.
#[utoipa::path(get, path = "/destination", tag = "access", params(TokenParam),
    responses((status = OK, body = TokenDestination)))]
async fn get_destination(
    State(app): State<App>,
    permit: Permit,
    Query(TokenParam { token }): Query<TokenParam>,
) -> Result<Json<TokenDestination>> {
    let project = match token {
        Some(id) => app.access.destination_of(&permit, &id).await?,
        None => permit.destination().ok(),
    };
    Ok(Json(TokenDestination { project }))
}
