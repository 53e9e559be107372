//! Extractors whose refusals are problem documents that name the field at fault.

use std::convert::Infallible;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tracedock_model::SessionId;
use tracedock_model::limits::LimitExceeded;
use utoipa::IntoParams;

use crate::access::{Caller, Permit};
use crate::api::App;
use crate::error::{Code, Error, Result};
use crate::ingest::sources::whole_body::read_batch;
use crate::query::{Audience, ListScope, Paging, ProfileParams, Queries, RangeParam, StackFilter};

const MAX_JSON_BYTES: u64 = 2 << 20;

/// The query parameters that `T` names. A handler may take several of these, since each ignores the names that it
/// does not know. [`crate::api::middleware::parameters`] refuses the names that none of them knows.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = serde_html_form::Deserializer::from_bytes(parts.uri.query().unwrap_or_default().as_bytes());
        let invalid = |error| Code::InvalidRequest.with(format!("bad query parameter {error}"));
        serde_path_to_error::deserialize(query).map(Self).map_err(invalid)
    }
}

impl<S: Sync> FromRequestParts<S> for ListScope {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query(scope) = Query::from_request_parts(parts, state).await?;
        let Query(RangeParam { range }) = Query::from_request_parts(parts, state).await?;
        Ok(Self { scope, rule: range })
    }
}

impl<S: Sync> FromRequestParts<S> for StackFilter {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query(ProfileParams { metric, sample_selector }) = Query::from_request_parts(parts, state).await?;
        Ok(Self { metric, sample_selector, label_test: None, scope: Query::from_request_parts(parts, state).await?.0 })
    }
}

/// Extracting `Paging` directly lets a request for a whole list send the items to a
/// [`WholeList`](crate::query::WholeList) in place of the page. That is right only for a handler that returns its page
/// unchanged. Any other handler takes `Query<Paging>`.
impl<S: Sync> FromRequestParts<S> for Paging {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Query(paging) = Query::from_request_parts(parts, state).await?;
        Ok(Self { whole_list: parts.extensions.get().cloned(), ..paging })
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|error| Code::InvalidRequest.with(error.body_text()))
    }
}

/// The `{id}` of a route under `/sessions`.
#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
pub struct Id(
    /// The session's id.
    #[param(value_type = String)]
    pub SessionId,
);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        #[derive(Deserialize)]
        struct Text {
            id: String,
        }
        let Path(Text { id }) = Path::from_request_parts(parts, state).await?;
        id.parse().map(Self).map_err(|_| Code::NotFound.with(format!("there is no session {id:?}; an id is a UUID")))
    }
}

impl<S: Sync> FromRequestParts<S> for Permit {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let missing = || Code::Internal.with("this route needs no scope, and so may not read a project");
        parts.extensions.get().cloned().ok_or_else(missing)
    }
}

impl FromRequestParts<App> for Queries {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Ok(app.engine.within(Permit::from_request_parts(parts, app).await?.projects))
    }
}

impl<S: Sync> FromRequestParts<S> for Audience {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(if parts.extensions.get().is_some_and(Caller::reads_private) { Self::Private } else { Self::Public })
    }
}

/// A JSON body, whatever its `Content-Type`, since `curl -d` labels it as a form. An empty body counts as `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let too_large = LimitExceeded::fixed("a JSON body", format!("{MAX_JSON_BYTES} bytes"));
        let (body, _reservation) = read_batch(&app.ingest, request.into_body(), MAX_JSON_BYTES, too_large).await?;
        let text = if body.trim_ascii().is_empty() { b"{}" } else { &*body };
        let invalid = |error: &dyn std::fmt::Display| Code::InvalidRequest.with(format!("bad JSON body: {error}"));
        let mut json = serde_json::Deserializer::from_slice(text);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| invalid(&error))?;
        json.end().map(|()| Self(value)).map_err(|error| invalid(&error))
    }
}

/// Whether the `Content-Type` starts with `wanted`, in any case.
pub fn has_type(headers: &HeaderMap, wanted: &str) -> bool {
    let given = headers.get(CONTENT_TYPE).and_then(|given| given.as_bytes().get(..wanted.len()));
    given.is_some_and(|given| given.eq_ignore_ascii_case(wanted.as_bytes()))
}
