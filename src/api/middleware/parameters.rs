//! Refuses the query parameters that the OpenAPI document does not give a route.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use utoipa::openapi::OpenApi;

use crate::error::{Code, Result};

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
        route @ "/api/v1/sessions/{id}/files" => (route, &Method::POST),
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
