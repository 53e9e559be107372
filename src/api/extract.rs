//! Extractors whose refusals are problem documents that name the field at fault.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, MatchedPath, Request, State};
use axum::http::Method;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;
use utoipa::openapi::OpenApi;

use super::App;
use super::body::read_batch;
use crate::error::{Code, Error, Result};
use crate::limits::LimitExceeded;
use crate::model::SessionId;

const MAX_JSON_BYTES: u64 = 2 << 20;

/// The query parameters that `T` names. A handler may take several of these, since each ignores the others' names and
/// [`refuse_unknown_parameters`] has seen to the rest.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = serde_html_form::Deserializer::from_bytes(parts.uri.query().unwrap_or_default().as_bytes());
        let invalid = |error| Code::InvalidRequest.with(format!("bad query parameter {error}"));
        serde_path_to_error::deserialize(query).map(Self).map_err(invalid)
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

/// A JSON body, whatever its `Content-Type`, since `curl -d` sends another. No body is `{}`.
pub struct JsonBody<T>(pub T);

impl<T: DeserializeOwned> FromRequest<App> for JsonBody<T> {
    type Rejection = Error;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let too_large = LimitExceeded::fixed("a JSON body", format!("{MAX_JSON_BYTES} bytes"));
        let (body, _room) = read_batch(&app.ingest, request.into_body(), MAX_JSON_BYTES, too_large).await?;
        let text = if body.trim_ascii().is_empty() { b"{}" } else { &*body };
        let invalid = |error: &dyn std::fmt::Display| Code::InvalidRequest.with(format!("bad JSON body: {error}"));
        let mut json = serde_json::Deserializer::from_slice(text);
        let value = serde_path_to_error::deserialize(&mut json).map_err(|error| invalid(&error))?;
        json.end().map(|()| Self(value)).map_err(|error| invalid(&error))
    }
}

/// The query parameters of each operation under `/api/v1`, as the OpenAPI document has them.
pub struct KnownParameters(HashMap<String, Vec<(Method, Vec<String>)>>);

impl KnownParameters {
    pub fn of(document: &OpenApi) -> Self {
        let paths = serde_json::to_value(&document.paths).expect("the document is plain data");
        let operation = |(method, operation): (&String, &serde_json::Value)| {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let names = parameters
                .filter(|parameter| parameter["in"] == "query")
                .filter_map(|parameter| parameter["name"].as_str());
            Some((method.to_uppercase().parse().ok()?, names.map(str::to_owned).collect()))
        };
        let paths = paths.as_object().into_iter().flatten().filter(|(path, _)| path.starts_with("/api/v1/"));
        Self(
            paths
                .map(|(path, item)| {
                    (path.clone(), item.as_object().into_iter().flatten().filter_map(operation).collect())
                })
                .collect(),
        )
    }
}

/// A misspelt filter would otherwise give a wrong answer that looks right.
pub async fn refuse_unknown_parameters(
    State(known): State<Arc<KnownParameters>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    // The spellings that `curl -T -` needs are one operation in the document.
    let (route, method) = match route.as_str() {
        "/api/v1/uploads" | "/api/v1/uploads/" => ("/api/v1/uploads", &Method::POST),
        route => (route, method),
    };
    let mut operations = known.0.get(route).into_iter().flatten();
    if let (Some(query), Some((_, names))) = (request.uri().query(), operations.find(|(known, _)| known == method)) {
        let given: Vec<(String, String)> = serde_html_form::from_str(query)
            .map_err(|error| Code::InvalidRequest.with(format!("bad query: {error}")))?;
        if let Some((unknown, _)) = given.iter().find(|(name, _)| !names.contains(name)) {
            let takes = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            return Err(
                Code::InvalidRequest.with(format!("unknown query parameter {unknown:?}; this route takes {takes}"))
            );
        }
    }
    Ok(next.run(request).await)
}
