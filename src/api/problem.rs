//! Errors as `application/problem+json` (RFC 9457).

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Code, Error};

pub const CONTENT_TYPE: &str = "application/problem+json";
pub const QUOTA_RETRY_SECONDS: i64 = 5;

#[derive(Serialize, ToSchema)]
pub struct Problem {
    pub status: u16,
    pub title: &'static str,
    /// A stable word for the kind of error.
    pub code: &'static str,
    /// The cause and the remedy.
    pub detail: String,
    /// The request that helps, such as the one that lists what there is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<&'static str>,
    /// The fault is in the token or the project. A sender should keep its data until that is put right.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub curable: bool,
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (code, status) = self.code.describe();
        let status_code = StatusCode::from_u16(status).expect("every code has a real status");
        let title = status_code.canonical_reason().unwrap_or_default();
        let problem =
            Problem { status, title, code, detail: self.detail.clone(), hint: self.hint, curable: self.is_curable };
        let is_temporary = matches!(self.code, Code::Overloaded | Code::Unavailable | Code::StorageFull);
        let retry_seconds = if self.code.is_quota() { Some(QUOTA_RETRY_SECONDS) } else { is_temporary.then_some(1) };
        let retry_after = retry_seconds.map(|seconds| [(header::RETRY_AFTER, seconds)]);
        // A Basic challenge would make a browser ask for the token and then add it to other sites' requests.
        let challenge =
            (self.code == Code::Unauthorized).then_some([(header::WWW_AUTHENTICATE, "Bearer realm=\"tracedock\"")]);
        // The outer layers read the error from the extensions, to log, count and translate it.
        (status_code, [(header::CONTENT_TYPE, CONTENT_TYPE)], retry_after, challenge, Extension(self), Json(problem))
            .into_response()
    }
}
