//! The routes that answer questions about stored events.

pub mod across;
pub mod combined;
pub mod events;
pub mod profile;
pub mod timeline;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Serialize;
use tracedock_client::api::Page;
use tracedock_model::SessionId;

use crate::api::request::{Id, Query};
use crate::api::{App, List};
use crate::error::{Error, Result};
use crate::query::{Audience, ListScope, Paging, Queries, View};

/// Runs queries on the session that the route's `{id}` names, and shows them only what the caller may see.
struct Target {
    queries: Queries,
    audience: Audience,
    id: SessionId,
}

impl FromRequestParts<App> for Target {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Id(id) = Id::from_request_parts(parts, app).await?;
        let Ok(audience) = Audience::from_request_parts(parts, app).await;
        Ok(Self { queries: Queries::from_request_parts(parts, app).await?, audience, id })
    }
}

impl Target {
    async fn run<T: Send + 'static>(
        self,
        query: impl FnOnce(&View) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        self.queries.run(self.audience, self.id, query).await
    }

    async fn list<T: Serialize + Send + Sync + 'static>(
        self,
        query: impl FnOnce(&View) -> Result<Page<T>> + Clone + Send + 'static,
    ) -> Result<List> {
        self.run(query).await.map(List::page)
    }
}

/// The usual request for a list within one session: a filter of type `F`, a range with its rule, and a page.
type EventList<F> = (Target, Query<F>, ListScope, Paging);

async fn list_events<F: Clone + Send + 'static, T: Serialize + Send + Sync + 'static>(
    (target, Query(filter), scope, paging): EventList<F>,
    query: fn(&View, &F, &ListScope, &Paging) -> Result<Page<T>>,
) -> Result<List> {
    target.list(move |view| query(view, &filter, &scope, &paging)).await
}
