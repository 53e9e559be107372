//! What the caller may do.

use axum::extract::State;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Serialize;
use tracedock_model::Project;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::{Caller, Scope};
use crate::api::{App, Routes};
use crate::store::ActorKind;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_access))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Access)]
struct AccessBody {
    token_required: bool,
    /// Whether people can sign in, at `/auth/sign-in`.
    sign_in_offered: bool,
    /// The name of the token, the person or the CI job.
    name: Option<String>,
    kind: Option<ActorKind>,
    /// Those that hold in any project, with those that they imply, but `admin` stands for `edit` too. A share link has none.
    scopes: Vec<Scope>,
    /// Those that hold in every project, also in those that are made later.
    scopes_everywhere: Vec<Scope>,
    projects: Vec<ProjectAccess>,
    /// The session that a share link reads.
    session: Option<String>,
    /// When the token, the sign-in or the share link ends.
    #[schema(value_type = Option<String>, format = DateTime)]
    expires_at: Option<Timestamp>,
    /// Whether a share link also reads the command, the output and the original.
    include_private: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct ProjectAccess {
    name: Project,
    scopes: Vec<Scope>,
}

/// Whether the server needs a token, and what the one that was sent may do.
#[utoipa::path(get, path = "/access", tag = "access", responses((status = OK, body = AccessBody)))]
async fn get_access(State(app): State<App>, Extension(caller): Extension<Caller>) -> Json<AccessBody> {
    let share = if let Caller::Guest(share) = &caller { Some(share) } else { None };
    let member = caller.member();
    let rights = caller.rights();
    let describe = |name| {
        let scopes = rights.scopes().filter(|scope| rights.projects(*scope).contains(&name)).collect();
        ProjectAccess { name, scopes }
    };
    Json(AccessBody {
        token_required: !matches!(caller, Caller::Local),
        sign_in_offered: app.access.provider.is_some(),
        name: caller.name(),
        kind: member.map(|member| member.actor.kind),
        scopes: rights.scopes().filter(|scope| *scope != Scope::Edit || !caller.has(Scope::Admin)).collect(),
        scopes_everywhere: rights.scopes().filter(|scope| rights.projects(*scope).is_all()).collect(),
        projects: app.access.existing(&rights.member_of()).into_iter().map(describe).collect(),
        session: share.map(|share| share.session.to_string()),
        expires_at: share.map(|share| share.expires_at).or(member.and_then(|member| member.expires_at)),
        include_private: share.map(|share| share.include_private),
    })
}
