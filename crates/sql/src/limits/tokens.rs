//! Refuses, before it is parsed, what would overflow the parser's stack or keep it busy for years.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Position, Result};

/// Words, values and signs. This also bounds the depth of a chain such as `1 + 1 + ...`, which the parser does not.
const MAX_TOKENS: usize = 50_000;
/// Brackets, calls and subqueries within one another. To the parser a subquery counts twice.
pub const MAX_NESTING: usize = 100;
/// The parser tries these in two ways, so each level of them doubles its time.
const TRIED_TWICE: [Keyword; 6] = [
    Keyword::CURRENT_DATE,
    Keyword::CURRENT_TIME,
    Keyword::CURRENT_TIMESTAMP,
    Keyword::LOCALTIME,
    Keyword::LOCALTIMESTAMP,
    Keyword::POSITION,
];
const MAX_TRIED_TWICE: usize = 6;

/// `tokens` has no white space.
pub fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let count = tokens.len();
    if count > MAX_TOKENS {
        return Err(Error::invalid(format!("the statement has {count} words and signs, and may have {MAX_TOKENS}")));
    }
    // For each open bracket, whether it follows one of `TRIED_TWICE`.
    let mut brackets = Vec::new();
    // `EXPLAIN EXPLAIN ...` and `int[][]...` nest without a bracket that stays open.
    let mut chained = 0;
    let mut previous = &Token::EOF;
    for TokenWithSpan { token, span } in tokens {
        chained += usize::from(match token {
            Token::Word(word) => word.keyword == Keyword::EXPLAIN,
            token => (previous, token) == (&Token::RBracket, &Token::LBracket),
        });
        match token {
            Token::LParen | Token::LBracket | Token::LBrace => {
                brackets.push(matches!(previous, Token::Word(word) if TRIED_TWICE.contains(&word.keyword)));
            }
            Token::RParen | Token::RBracket | Token::RBrace => drop(brackets.pop()),
            _ => {}
        }
        let tried_twice = brackets.iter().filter(|is_tried_twice| **is_tried_twice).count();
        if brackets.len().max(chained) > MAX_NESTING || tried_twice > MAX_TRIED_TWICE {
            return Err(Error::too_deep().at(Position::of(span.start)));
        }
        previous = token;
    }
    Ok(())
}
