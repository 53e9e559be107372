//! Why a statement failed, in words for the person who wrote it.

use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

use datafusion::common::{Column, DataFusionError, SchemaError, Span};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::Location;
use itertools::Itertools;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error may quote an expression or a value of any length.
const MAX_MESSAGE_CHARS: usize = 2000;
const MAX_LISTED_COLUMNS: usize = 30;

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub position: Option<Position>,
}

#[derive(Clone, Debug)]
pub enum ErrorKind {
    /// The statement is wrong, is too large or is no query, or it met a value that it cannot work with.
    Invalid,
    /// It needs more memory than one statement may have, and cannot move the rest to disk.
    OutOfMemory,
    /// The [`crate::Source`] or a temporary file failed.
    Source(Arc<io::Error>),
    Internal,
}

/// A place in a statement. Both numbers start at 1, and a column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl Position {
    /// `None` for the location that stands for an unknown one.
    pub(crate) fn of(location: Location) -> Option<Self> {
        (location.line > 0).then_some(Self { line: location.line, column: location.column })
    }

    fn at_start_of(span: Span) -> Self {
        Self { line: span.start.line, column: span.start.column }
    }
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn too_deep() -> Self {
        Self::invalid("the statement is nested too deeply")
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let mut message = message.into();
        if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(end.., "...");
        }
        Self { kind, message, position: None }
    }

    pub(crate) fn at(self, position: Option<Position>) -> Self {
        Self { position: self.position.or(position), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.message)
    }
}

impl StdError for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.downcast() {
            Ok(error) => error,
            Err(error) => {
                let message = error.to_string();
                Self::new(ErrorKind::Source(Arc::new(error)), message)
            }
        }
    }
}

// These two let an error pass through a source's or DataFusion's code. The opposite conversions recover it unchanged.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<datafusion::arrow::error::ArrowError> for Error {
    fn from(error: datafusion::arrow::error::ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error else {
            return Self::too_deep();
        };
        // The parser gives the position only as the end of its message.
        let parts = message.rsplit_once(" at Line: ").and_then(|(message, position)| {
            let (line, column) = position.split_once(", Column: ")?;
            Some((message, Position { line: line.parse().ok()?, column: column.parse().ok()? }))
        });
        let (message, position) = parts.map_or((&*message, None), |(message, position)| (message, Some(position)));
        Self::invalid(message.replacen("Expected: ", "expected ", 1).replacen("found: ", "found ", 1)).at(position)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let error = error.iter().next().unwrap_or(&error);
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        describe(error).at(span.map(Position::at_start_of))
    }
}

fn describe(error: &DataFusionError) -> Error {
    let causes = || std::iter::successors(Some(error as &dyn StdError), |error| (*error).source());
    let own = causes().find_map(|cause| {
        let wrapped = cause.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        cause.downcast_ref::<Error>().or_else(|| wrapped?.downcast_ref())
    });
    if let Some(own) = own {
        return own.clone();
    }
    match error.find_root() {
        DataFusionError::SQL(error, _) => (**error).clone().into(),
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::AmbiguousReference { field } if field.relation.is_none() => {
                let name = field.quoted_flat_name();
                Error::invalid(format!("several tables have a column {name}; write it as TABLE.{name}"))
            }
            SchemaError::FieldNotFound { field, valid_fields } => no_such_column(field, valid_fields),
            cause => Error::invalid(cause.to_string()),
        },
        DataFusionError::ResourcesExhausted(cause) => Error::new(
            ErrorKind::OutOfMemory,
            format!(
                "the statement needs more memory than it may have, and cannot move the rest to disk ({cause}); \
                 narrow it, or raise --query-memory"
            ),
        ),
        DataFusionError::IoError(error) => io::Error::new(error.kind(), error.to_string()).into(),
        error @ DataFusionError::ExecutionJoin(_) => Error::new(ErrorKind::Internal, error.message()),
        error => Error::invalid(error.message().trim()),
    }
}

fn no_such_column(wanted: &Column, columns: &[Column]) -> Error {
    let distance = |column: &&Column| {
        (strsim::damerau_levenshtein(&wanted.name.to_lowercase(), &column.name), column.relation != wanted.relation)
    };
    let mut message = format!("there is no column {}", wanted.quoted_flat_name());
    if let Some(nearest) = columns.iter().min_by_key(distance) {
        let name = if wanted.relation.is_some() { nearest.clone() } else { Column::from_name(&nearest.name) };
        let names = columns.iter().map(|column| &column.name).unique().take(MAX_LISTED_COLUMNS).join(", ");
        message += &format!("; the nearest is {}, among {names}", name.quoted_flat_name());
    }
    Error::invalid(message).at(wanted.spans().first().map(Position::at_start_of))
}
