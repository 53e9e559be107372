//! Why the body or the parameters of a request were refused.

use crate::limits::LimitExceeded;

/// Each variant holds a sentence that names the cause.
#[derive(Clone, Debug, thiserror::Error)]
pub enum InputError {
    #[error("{0}")]
    BadParameter(String),
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    TooLarge(String),
}

impl InputError {
    /// Says which part of the request was at fault.
    pub fn in_part(mut self, part: &str) -> Self {
        let (Self::BadParameter(message) | Self::Unreadable(message) | Self::TooLarge(message)) = &mut self;
        *message = format!("{part}: {message}");
        self
    }
}

impl From<LimitExceeded> for InputError {
    fn from(limit: LimitExceeded) -> Self {
        Self::TooLarge(limit.to_string())
    }
}
