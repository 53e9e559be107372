//! Share links.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_client::api::Page;
use tracedock_model::{Project, SessionId};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::access::{Access, Permit};
use crate::api::request::{Id, JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::{Code, Result};
use crate::query::Paging;
use crate::store::Share;

const DEFAULT_SHARE_SECONDS: u64 = 7 * 86_400;
const MAX_SHARE_SECONDS: u64 = 90 * 86_400;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(create_share, delete_shares))
        .routes(routes!(list_shares))
        .routes(routes!(withdraw_share))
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
#[schema(as = Share)]
struct ShareBody {
    /// The start of the secret's SHA-256.
    id: String,
    session: String,
    project: Project,
    made_by: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    created_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    expires_at: Timestamp,
    include_private: bool,
    /// False while its maker may not read the session.
    works: bool,
}

impl ShareBody {
    fn new(share: Share, access: &Access) -> Self {
        let works = access.is_backed(&share);
        let id = share.id().to_owned();
        let Share { session, project, maker_name: made_by, created_at, expires_at, include_private, .. } = share;
        Self { id, session: session.to_string(), project, made_by, created_at, expires_at, include_private, works }
    }
}

#[derive(Serialize, ToSchema)]
struct CreatedShare {
    #[serde(flatten)]
    share: ShareBody,
    /// Sent like a token, or as the query parameter `share` of any GET under the session.
    secret: String,
    /// The link to the session's page, relative to the server's URL.
    path: String,
}

/// Make a link that reads this session, and nothing else, until it expires.
#[utoipa::path(post, path = "/sessions/{id}/shares", tag = "access", params(Id), request_body = NewShare,
    responses((status = CREATED, body = CreatedShare)))]
async fn create_share(
    State(app): State<App>,
    permit: Permit,
    Id(id): Id,
    JsonBody(new): JsonBody<NewShare>,
) -> Result<(StatusCode, Json<CreatedShare>)> {
    let seconds = new.expires_in_seconds.unwrap_or(DEFAULT_SHARE_SECONDS);
    if !(1..=MAX_SHARE_SECONDS).contains(&seconds) {
        return Err(Code::InvalidRequest.with(format!("expires_in_seconds must be from 1 to {MAX_SHARE_SECONDS}")));
    }
    let expires_at = Timestamp::now() + Duration::from_secs(seconds);
    let (share, secret) = app.access.share(&permit, id, expires_at, new.include_private).await?;
    // The secret goes in the fragment, which a browser never sends to a server.
    let path = format!("sessions/{id}#share={secret}");
    Ok((StatusCode::CREATED, Json(CreatedShare { share: ShareBody::new(share, &app.access), secret, path })))
}

/// End every share link to this session.
#[utoipa::path(delete, path = "/sessions/{id}/shares", tag = "access", params(Id), responses((status = NO_CONTENT)))]
async fn delete_shares(State(app): State<App>, permit: Permit, Id(id): Id) -> Result<StatusCode> {
    app.access.withdraw_all_shares(&permit, id).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ShareParams {
    /// Only the links to this session.
    #[param(value_type = Option<String>)]
    session: Option<SessionId>,
}

/// List your share links, the last to expire first. An admin gets everyone's.
#[utoipa::path(get, path = "/shares", tag = "access", params(ShareParams, Paging),
    responses((status = OK, body = Page<ShareBody>)))]
async fn list_shares(
    State(app): State<App>,
    permit: Permit,
    Query(params): Query<ShareParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    let shares = app.access.shares(&permit, params.session).await?;
    Ok(List::page(paging.slice(shares)?.map(|share| ShareBody::new(share, &app.access))))
}

/// Withdraw one of your share links. An admin may withdraw anyone's.
#[utoipa::path(delete, path = "/shares/{id}", tag = "access",
    params(("id" = String, Path, description = "The link's id")), responses((status = NO_CONTENT)))]
async fn withdraw_share(State(app): State<App>, permit: Permit, Path(id): Path<String>) -> Result<StatusCode> {
    app.access.withdraw_share(&permit, &id).await.map(|()| StatusCode::NO_CONTENT)
}
