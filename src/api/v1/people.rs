//! The people who have signed in, for an admin of every project.

use axum::extract::State;
use axum::http::StatusCode;
use tracedock_client::api::Page;
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::{Path, Query};
use crate::api::{App, List, Routes};
use crate::error::Result;
use crate::query::Paging;
use crate::store::Person;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_people)).routes(routes!(remove_person))
}

/// List the people, the latest to sign in first.
#[utoipa::path(get, path = "/people", tag = "access", params(Paging), responses((status = OK, body = Page<Person>)))]
async fn list_people(State(app): State<App>, Query(paging): Query<Paging>) -> Result<List> {
    paging.slice(app.access.people().await?).map(List::page)
}

/// End a person's sign-ins, share links and personal tokens. Grants stay, so they can sign in again if the provider
/// lets them.
#[utoipa::path(delete, path = "/people/{id}", tag = "access",
    params(("id" = String, Path, description = "The person's id")), responses((status = NO_CONTENT)))]
async fn remove_person(State(app): State<App>, permit: Permit, Path(id): Path<String>) -> Result<StatusCode> {
    app.access.remove_person(&permit, &id).await.map(|()| StatusCode::NO_CONTENT)
}
