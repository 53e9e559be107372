//! Refuses the query parameters that the OpenAPI document does not list for a route. A misspelt filter would
//! otherwise give a wrong answer that looks right.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa::openapi::{OpenApi, RefOr};

use crate::api::openapi::operations;
use crate::error::{Code, Result};

/// The query parameters of each operation under `/api/v1`, as the OpenAPI document has them.
pub struct KnownParameters(HashMap<(Method, String), Vec<String>>);

impl KnownParameters {
    pub fn of(document: &OpenApi) -> Self {
        let mut known = HashMap::new();
        for (method, route, operation) in operations(&mut document.clone()) {
            let names = operation.parameters.iter().flatten().filter_map(|parameter| match parameter {
                RefOr::T(Parameter { name, parameter_in: ParameterIn::Query, .. }) => Some(name.clone()),
                _ => None,
            });
            if route.starts_with("/api/v1/") {
                known.insert((method, route.to_owned()), names.collect());
            }
        }
        Self(known)
    }
}

pub async fn refuse_unknown_parameters(
    State(known): State<Arc<KnownParameters>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response> {
    let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
    // The upload routes also take PUT and a trailing slash, for `curl -T -`, but the document lists only the POST.
    let (route, method) = match route.as_str() {
        "/api/v1/uploads" | "/api/v1/uploads/" => ("/api/v1/uploads", &Method::POST),
        route @ "/api/v1/sessions/{id}/files" if method == Method::PUT => (route, &Method::POST),
        route => (route, method),
    };
    if let Some(query) = request.uri().query()
        && let Some(names) = known.0.get(&(method.clone(), route.to_owned()))
    {
        let given: Vec<(String, String)> = serde_html_form::from_str(query)
            .map_err(|error| Code::InvalidRequest.with(format!("bad query: {error}")))?;
        if let Some((unknown, _)) = given.iter().find(|(name, _)| !names.contains(name)) {
            let takes = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            let detail = format!("unknown query parameter {unknown:?}; this route takes {takes}");
            return Err(Code::InvalidRequest.with(detail));
        }
    }
    Ok(next.run(request).await)
}
