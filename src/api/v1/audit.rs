//! The audit list.

use axum::extract::State;
use serde::Deserialize;
use tracedock_client::api::Page;
use utoipa::IntoParams;
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::Query;
use crate::api::{App, List, Routes};
use crate::error::Result;
use crate::query::{Paging, cursor};
use crate::session::naming::check_text;
use crate::store::{Action, AuditEntry, AuditFilter};

const MAX_FILTER_BYTES: usize = 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_audit_entries))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AuditParams {
    #[param(inline)]
    action: Option<Action>,
    /// The name of a token, a person or a CI job.
    actor: Option<String>,
    /// The id of a session, a token, a grant or a target, or the name of a project.
    subject: Option<String>,
}

/// List who deleted, shared or granted what, newest first.
#[utoipa::path(get, path = "/audit", tag = "access", params(AuditParams, Paging),
    responses((status = OK, body = Page<AuditEntry>)))]
async fn list_audit_entries(
    State(app): State<App>,
    permit: Permit,
    Query(AuditParams { action, actor, subject }): Query<AuditParams>,
    Query(paging): Query<Paging>,
) -> Result<List> {
    for text in actor.iter().chain(&subject) {
        check_text("the filter", text, MAX_FILTER_BYTES)?;
    }
    let limit = paging.limit()?;
    let filter = AuditFilter { action, actor, subject, before: paging.after()?.map(|[key]| key) };
    let mut items = app.access.audit_entries(&permit, &filter, limit + 1).await?;
    let next_cursor = (items.len() > limit).then(|| cursor([items[limit - 1].key]));
    items.truncate(limit);
    Ok(List::page(Page { items, next_cursor }))
}
