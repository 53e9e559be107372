//! Parses a statement, and refuses one that is no query.

mod calls;
mod corrections;
mod event_columns;

pub use calls::{call_on, take};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::error::{Error, Position, Result};
use crate::limits::{MAX_NESTING, check_syntax_tree, check_tokens};

pub const MAX_STATEMENT_BYTES: usize = 1 << 20;
/// About what parsing and planning take for each byte of a statement.
pub const PLANNING_BYTES_PER_BYTE: usize = 256;

/// It recurses, so it needs the stack of one of the statement's threads.
pub fn parse(text: &str) -> Result<Statement> {
    if text.len() > MAX_STATEMENT_BYTES {
        return Err(Error::invalid(format!("the statement is longer than the limit of {MAX_STATEMENT_BYTES} bytes")));
    }
    let dialect = GenericDialect;
    let mut tokens = Tokenizer::new(&dialect, text).tokenize_with_location().map_err(ParserError::from)?;
    check_comments(&tokens)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    check_tokens(&tokens)?;
    let start = tokens.first().and_then(|token| Position::of(token.span.start));
    let end = tokens.last().and_then(|token| Position::of(token.span.end));

    let parser = DFParserBuilder::new(tokens).with_dialect(&dialect).with_recursion_limit(MAX_NESTING);
    // An error with no position is about the end of the text.
    let statements = parser.build().and_then(|mut parser| parser.parse_statements());
    let mut statements = statements.map_err(|error| Error::from(error).at(end))?;
    let mut statement = statements.pop_front().ok_or_else(|| Error::invalid("the statement is empty"))?;
    if !statements.is_empty() {
        return Err(Error::invalid("this is several statements; send one at a time"));
    }
    let query = query_in(&mut statement).ok_or_else(|| not_a_query().at(start))?;
    check_syntax_tree(query)?;
    corrections::correct(query)?;
    event_columns::qualify(query);
    Ok(statement)
}

/// Only a line feed ends a comment, so one would hide the lines that follow a bare carriage return.
fn check_comments(tokens: &[TokenWithSpan]) -> Result<()> {
    for TokenWithSpan { token, span } in tokens {
        if let Token::Whitespace(Whitespace::SingleLineComment { comment, .. }) = token
            && comment.trim_end().contains('\r')
        {
            let message = "this comment's line ends in a carriage return alone; save the statement with line feeds";
            return Err(Error::invalid(message).at(Position::of(span.start)));
        }
    }
    Ok(())
}

pub fn not_a_query() -> Error {
    Error::invalid("only queries can be run: SELECT, WITH, VALUES, EXPLAIN, DESCRIBE and SHOW TABLES")
}

/// `None` if it is no query.
pub fn query_in(statement: &mut Statement) -> Option<&mut ast::Statement> {
    use ast::Statement::{ExplainTable, Query, ShowColumns, ShowFunctions, ShowTables};
    match statement {
        Statement::Explain(explain) => query_in(&mut explain.statement),
        Statement::Statement(statement) => Some(&mut **statement).filter(|statement| {
            matches!(
                statement,
                Query(_) | ExplainTable { .. } | ShowTables { .. } | ShowColumns { .. } | ShowFunctions { .. }
            )
        }),
        _ => None,
    }
}
