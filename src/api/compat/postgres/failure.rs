//! Errors as Postgres gives them: with an SQLSTATE, and a position that counts characters.

use std::io;

use pgwire::messages::response::ErrorResponse;

use crate::error::{Code, Error};

pub type Result<T, E = Stop> = std::result::Result<T, E>;

// The names are those of the appendix "PostgreSQL Error Codes".
pub const ADMIN_SHUTDOWN: &str = "57P01";
pub const CHARACTER_NOT_IN_REPERTOIRE: &str = "22021";
pub const DUPLICATE_CURSOR: &str = "42P03";
pub const DUPLICATE_PREPARED_STATEMENT: &str = "42P05";
pub const FEATURE_NOT_SUPPORTED: &str = "0A000";
pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
pub const INVALID_AUTHORIZATION: &str = "28000";
pub const INVALID_CURSOR_NAME: &str = "34000";
pub const INVALID_PASSWORD: &str = "28P01";
pub const INVALID_STATEMENT_NAME: &str = "26000";
pub const PROGRAM_LIMIT_EXCEEDED: &str = "54000";
pub const PROTOCOL_VIOLATION: &str = "08P01";
pub const QUERY_CANCELED: &str = "57014";
pub const SYNTAX_ERROR: &str = "42601";
pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const UNDEFINED_OBJECT: &str = "42704";

/// The engine has one kind of error for every wrong statement, so only its words tell them apart. The first entry that
/// a message has, in lower case, decides.
const STATES_BY_WORDS: &[(&str, &str)] = &[
    ("there is no column", "42703"),
    ("there is no table", "42P01"),
    ("there is no parameter", "42P02"),
    ("there is no setting", UNDEFINED_OBJECT),
    ("several tables have a column", "42702"),
    ("only queries can be run", "25006"),
    ("both numbers and text", "42804"),
    ("is unknown; cast it", "42P18"),
    ("invalid function", "42883"),
    ("divide by zero", "22012"),
    ("overflow", "22003"),
    ("date is out of range", "22008"),
    ("is not a valid", "22P02"),
    ("cannot cast string", "22P02"),
    ("error parsing", "22P02"),
    ("can't cast value", "22003"),
    ("nested too deeply", "54001"),
    ("the statement has", "54001"),
    ("than the limit of", PROGRAM_LIMIT_EXCEEDED),
    (", found ", SYNTAX_ERROR),
    ("unterminated", SYNTAX_ERROR),
    ("not supported", FEATURE_NOT_SUPPORTED),
    ("unsupported", FEATURE_NOT_SUPPORTED),
];
/// The class of syntax errors and broken rules as a whole.
const WRONG_STATEMENT: &str = "42000";
/// A message may quote a name of any length, and libpq takes a very long error for a broken connection.
const MAX_MESSAGE_CHARS: usize = 4000;

pub struct Failure {
    state: &'static str,
    message: String,
    /// The first character of the query has 1.
    position: Option<usize>,
}

/// Why a message was not answered to its end.
pub enum Stop {
    /// The connection goes on, if it has logged in.
    Failed(Failure),
    Fatal(Failure),
    /// The client has left, or wants nothing more.
    Closed,
    Broken(io::Error),
}

impl Failure {
    pub fn new(state: &'static str, message: impl Into<String>) -> Self {
        Self { state, message: message.into(), position: None }
    }

    /// An error of the engine about this statement.
    pub fn of_statement(mut error: Error, statement: &str) -> Self {
        let Some((line, column, message)) = split_position(&error.detail) else { return error.into() };
        let lines_before = statement.split_inclusive('\n').take(line.saturating_sub(1));
        let position = lines_before.map(|line| line.chars().count()).sum::<usize>() + column;
        error.detail = message.to_owned();
        Self { position: Some(position), ..error.into() }
    }

    /// For a statement that had this text before it in its query.
    pub fn after(self, text: &str) -> Self {
        Self { position: self.position.map(|position| position + text.chars().count()), ..self }
    }

    pub fn response(&self, severity: &str) -> ErrorResponse {
        // A zero byte would end the field.
        let message = self.message.replace('\0', "\u{fffd}").chars().take(MAX_MESSAGE_CHARS).collect();
        let mut fields =
            vec![(b'S', severity.into()), (b'V', severity.into()), (b'C', self.state.into()), (b'M', message)];
        fields.extend(self.position.map(|position| (b'P', position.to_string())));
        ErrorResponse::new(fields)
    }
}

/// The line, the column and the rest of a message of the engine.
fn split_position(detail: &str) -> Option<(usize, usize, &str)> {
    let (position, message) = detail.strip_prefix("line ")?.split_once(": ")?;
    let (line, column) = position.split_once(", column ")?;
    Some((line.parse().ok()?, column.parse().ok()?, message))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let state = match error.code {
            Code::InvalidRequest => {
                let message = error.detail.to_lowercase();
                let known = STATES_BY_WORDS.iter().find(|(words, _)| message.contains(words));
                known.map_or(WRONG_STATEMENT, |(_, state)| state)
            }
            Code::Unauthorized => INVALID_AUTHORIZATION,
            Code::Forbidden => INSUFFICIENT_PRIVILEGE,
            Code::NotFound => UNDEFINED_OBJECT,
            Code::MethodNotAllowed | Code::Unimplemented => FEATURE_NOT_SUPPORTED,
            Code::Conflict => "55000",
            Code::LimitExceeded => "53400",
            Code::Overloaded | Code::QuotaOfBytes | Code::QuotaOfSessions => "53000",
            Code::StorageFull => "53100",
            Code::Timeout => QUERY_CANCELED,
            Code::Unavailable => "58000",
            Code::Unreadable | Code::DamagedData => "XX001",
            Code::Internal => "XX000",
        };
        if matches!(error.code, Code::Internal | Code::DamagedData) {
            tracing::error!(%error, "a statement failed");
        }
        Self::new(state, error.detail)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

/// A client that breaks the protocol cannot be trusted to send the start of a message next.
pub fn violation(message: impl Into<String>) -> Stop {
    Stop::Fatal(Failure::new(PROTOCOL_VIOLATION, message))
}
