//! The one error that crosses the server's layers: a code from a small set, and a sentence for a person.

use std::io;

use tracedock_model::InputError;
use tracedock_model::limits::LimitExceeded;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    InvalidRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Conflict,
    LimitExceeded,
    Unreadable,
    Overloaded,
    Internal,
    Unimplemented,
    DamagedData,
    Unavailable,
    Timeout,
    StorageFull,
    QuotaOfBytes,
    QuotaOfSessions,
}

impl Code {
    /// The `code` of a problem document, and its HTTP status.
    pub fn describe(self) -> (&'static str, u16) {
        match self {
            Self::InvalidRequest => ("invalid_request", 400),
            Self::Unauthorized => ("unauthorized", 401),
            Self::Forbidden => ("forbidden", 403),
            Self::NotFound => ("not_found", 404),
            Self::MethodNotAllowed => ("method_not_allowed", 405),
            Self::Conflict => ("conflict", 409),
            Self::LimitExceeded => ("limit_exceeded", 413),
            Self::Unreadable => ("unreadable", 422),
            Self::Overloaded => ("overloaded", 429),
            Self::Internal => ("internal", 500),
            Self::Unimplemented => ("unimplemented", 501),
            Self::DamagedData => ("damaged_data", 500),
            Self::Unavailable => ("unavailable", 503),
            Self::Timeout => ("timeout", 504),
            Self::StorageFull => ("storage_full", 507),
            Self::QuotaOfBytes => ("quota_exceeded", 507),
            Self::QuotaOfSessions => ("quota_exceeded", 429),
        }
    }

    pub fn is_quota(self) -> bool {
        matches!(self, Self::QuotaOfBytes | Self::QuotaOfSessions)
    }

    /// An error with this code.
    pub fn with(self, detail: impl Into<String>) -> Error {
        Error { code: self, detail: detail.into(), hint: None, is_curable: false }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    /// Names the cause and, where there is one, the remedy.
    pub detail: String,
    /// The request that helps a caller of the API. It is kept out of `detail`, which the page shows.
    pub hint: Option<&'static str>,
    pub is_curable: bool,
}

impl Error {
    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint: Some(hint), ..self }
    }

    /// Marks a refusal that is about the token or the project, so that a sender keeps its data until that is put right.
    pub fn curable(self) -> Self {
        Self { is_curable: true, ..self }
    }
}

/// A library's outer errors only say which of its layers failed.
pub fn root_cause<'a>(error: &'a (dyn std::error::Error + 'static)) -> &'a (dyn std::error::Error + 'static) {
    error.source().map_or(error, root_cause)
}

impl From<LimitExceeded> for Error {
    fn from(limit: LimitExceeded) -> Self {
        let code = if limit.is_shared() { Code::Overloaded } else { Code::LimitExceeded };
        code.with(limit.to_string())
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        match error {
            InputError::BadParameter(detail) => Code::InvalidRequest.with(detail),
            InputError::Unreadable(detail) => Code::Unreadable.with(detail),
            InputError::TooLarge(detail) => Code::LimitExceeded.with(detail),
        }
    }
}

impl From<tracedock_blocks::Error> for Error {
    fn from(error: tracedock_blocks::Error) -> Self {
        let code = match error {
            tracedock_blocks::Error::Encoding(_) => Code::Internal,
            tracedock_blocks::Error::Damaged { .. } => Code::DamagedData,
        };
        code.with(error.to_string())
    }
}

impl From<tracedock_sql::Error> for Error {
    fn from(error: tracedock_sql::Error) -> Self {
        use tracedock_sql::ErrorKind;
        let code = match &error.kind {
            ErrorKind::Invalid => Code::InvalidRequest,
            ErrorKind::OutOfMemory => Code::LimitExceeded,
            ErrorKind::Internal => Code::Internal,
            ErrorKind::Source(cause) => {
                let own = cause.get_ref().and_then(|own| own.downcast_ref::<Self>()).cloned();
                return own.unwrap_or_else(|| io::Error::new(cause.kind(), error.message).into());
            }
        };
        code.with(error.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Self>().or_else(|error| error.downcast::<LimitExceeded>().map(Self::from)) {
            Ok(error) => error,
            Err(error) => match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                    Code::StorageFull.with("the server's disk is full; delete sessions or add space")
                }
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => Code::Unreadable.with(error.to_string()),
                _ => Code::Internal.with(error.to_string()),
            },
        }
    }
}

/// Lets an error pass through code that returns `io::Result`. The opposite conversion recovers it unchanged.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Code::Internal.with(format!("a worker failed: {error}"))
    }
}
