//! Errors as `application/problem+json` (RFC 9457).

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa::openapi::path::{Operation, PathItem};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};

use crate::error::{Code, Error};

const CONTENT_TYPE: &str = "application/problem+json";

#[derive(Serialize, ToSchema)]
pub struct Problem {
    pub status: u16,
    pub title: &'static str,
    /// A stable word for the kind of error.
    pub code: &'static str,
    /// The cause and the remedy.
    pub detail: String,
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (code, status) = self.code.describe();
        let status_code = StatusCode::from_u16(status).expect("every code has a real status");
        let title = status_code.canonical_reason().unwrap_or_default();
        let mut response =
            (status_code, Json(Problem { status, title, code, detail: self.detail.clone() })).into_response();
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
        if matches!(self.code, Code::Overloaded | Code::Unavailable | Code::StorageFull) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if self.code == Code::Unauthorized {
            // Not Basic, which would make a browser ask for the token and then add it to other sites' requests.
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"tracedock\""));
        }
        // For the log and the metrics.
        response.extensions_mut().insert(self);
        response
    }
}

/// Any operation may fail, and all do it alike.
pub fn document_errors(document: &mut OpenApi) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let response = ResponseBuilder::new().description("An error").content(CONTENT_TYPE, content).build();
    for PathItem { get, put, post, patch, delete, .. } in document.paths.paths.values_mut() {
        for Operation { responses, .. } in [get, put, post, patch, delete].into_iter().flatten() {
            responses.responses.insert("default".to_owned(), response.clone().into());
        }
    }
}
