//! Budgets: fixed bounds on a session's figures, such as `p99(Frame) < 16ms`.

mod quantity;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

pub use quantity::{Quantity, Unit};
use tracedock_model::{Selector, Stat};

pub const MAX_BUDGET_FILE_BYTES: u64 = 2 << 20;
const MAX_BUDGETS: usize = 10_000;
const MAX_LINE_BYTES: usize = 16 << 10;
/// The most closing brackets that are tried as the end of a budget's name.
const MAX_BRACKETS: usize = 256;
const EXAMPLE: &str = "write it like p99(Frame) < 16ms";

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// The budget as it was written, without its comment.
    pub text: String,
    pub stat: Stat,
    pub name: String,
    pub choices: Choices,
    pub operator: Operator,
    pub limit: Quantity,
}

/// What `{kind="function",metric="cpu",file="main.go"}` after the name says. Each means what it does in a trend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choices {
    pub kind: Option<String>,
    pub metric: Option<String>,
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Below,
    AtMost,
    Above,
    AtLeast,
}

impl Operator {
    /// The first match wins, so `<=` must come before `<`.
    const SPELLINGS: [(&str, Self); 6] = [
        ("<=", Self::AtMost),
        (">=", Self::AtLeast),
        ("≤", Self::AtMost),
        ("≥", Self::AtLeast),
        ("<", Self::Below),
        (">", Self::Above),
    ];

    pub fn holds(self, value: f64, limit: f64) -> bool {
        match self {
            Self::Below => value < limit,
            Self::AtMost => value <= limit,
            Self::Above => value > limit,
            Self::AtLeast => value >= limit,
        }
    }

    pub fn is_ceiling(self) -> bool {
        matches!(self, Self::Below | Self::AtMost)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BudgetError {
    #[error("column {column} of {text:?}: {reason}")]
    Syntax { text: String, column: usize, reason: String },
    #[error("a budget has {0} bytes, and may have {MAX_LINE_BYTES}")]
    TooLong(usize),
    #[error("line {0}, {1}")]
    OnLine(usize, Box<Self>),
    #[error("it holds no budget; put one on each line, and {EXAMPLE}")]
    EmptyFile,
    #[error("it is over {MAX_BUDGET_FILE_BYTES} bytes or {MAX_BUDGETS} budgets")]
    LargeFile,
    #[error(transparent)]
    Unreadable(#[from] io::Error),
}

/// Where parsing stopped, as the text from there on, and why.
type Stop<'a> = (&'a str, String);

impl Budget {
    pub fn parse(line: &str) -> Result<Self, BudgetError> {
        if line.len() > MAX_LINE_BYTES {
            return Err(BudgetError::TooLong(line.len()));
        }
        let line = line.trim_end();
        parse(line.trim_start()).map_err(|(rest, reason)| {
            let column = line[..line.len() - rest.trim_start().len()].chars().count() + 1;
            BudgetError::Syntax { text: line.to_owned(), column, reason }
        })
    }

    /// Reads a budget from each line that is not blank or a comment. A file with none is refused: it would pass every run.
    pub fn read_all(file: impl Read) -> Result<Vec<Self>, BudgetError> {
        let mut bytes = Vec::new();
        if file.take(MAX_BUDGET_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BUDGET_FILE_BYTES {
            return Err(BudgetError::LargeFile);
        }
        // A byte-order mark overrides UTF-8.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        let lines = text.lines().flat_map(|line| line.split('\r'));
        let written = (1..).zip(lines).filter(|(_, line)| !is_comment(line));
        let parse = |(number, line)| Self::parse(line).map_err(|error| BudgetError::OnLine(number, error.into()));
        let budgets = written.take(MAX_BUDGETS + 1).map(parse).collect::<Result<Vec<_>, _>>()?;
        match budgets.len() {
            0 => Err(BudgetError::EmptyFile),
            1..=MAX_BUDGETS => Ok(budgets),
            _ => Err(BudgetError::LargeFile),
        }
    }
}

fn is_comment(text: &str) -> bool {
    text.trim_start().chars().next().is_none_or(|first| first == '#')
}

fn parse(line: &str) -> Result<Budget, Stop<'_>> {
    let stat_end = line.find(|c: char| !c.is_alphanumeric() && c != '.').unwrap_or(line.len());
    let (stat, rest) = line.split_at(stat_end);
    let Some(rest) = rest.trim_start().strip_prefix('(').filter(|_| !stat.is_empty()) else {
        return Err((rest, format!("a statistic and a name in brackets should come first; {EXAMPLE}")));
    };
    let stat: Stat = stat.parse().map_err(|reason| (line, reason))?;

    // A name may hold any character, as `operator<(a, b)` does. So it ends at the first bracket that a bound follows.
    let quoted_bytes =
        quoted(rest.trim_start()).map_or(0, |name| rest.len() - rest.trim_start().len() + name.len() + 2);
    let brackets = rest.match_indices(')').map(|(end, _)| end).filter(|end| *end >= quoted_bytes);
    let mut furthest = ("", "the name's closing bracket is missing".to_owned());
    for (index, end) in brackets.take(MAX_BRACKETS).enumerate() {
        match parse_bound(&rest[end + 1..], stat) {
            Ok((choices, operator, limit, comment)) => {
                let name = rest[..end].trim();
                let name = quoted(name).filter(|within| within.len() + 2 == name.len()).unwrap_or(name);
                if name.is_empty() {
                    return Err((rest, "the name is empty".to_owned()));
                }
                let text = line[..line.len() - comment.len()].trim_end().to_owned();
                return Ok(Budget { text, stat, name: name.to_owned(), choices, operator, limit });
            }
            // An error at a number is in the bound itself, so no later bracket can be the end of the name.
            Err(stop) if stop.0.trim_start().starts_with(|c: char| c.is_ascii_digit()) => return Err(stop),
            Err(stop) if index == 0 || !is_in_comment(&rest[..end]) => furthest = stop,
            Err(_) => {}
        }
    }
    Err(furthest)
}

/// Whether what follows `before` is in a comment, so that a bracket there is a poor guess at the name's end.
fn is_in_comment(before: &str) -> bool {
    before.split_once(')').is_some_and(|(_, after)| after.contains('#'))
}

/// What lies between the quote that `text` starts with and the next one.
fn quoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| Some(text.strip_prefix(quote)?.split_once(quote)?.0))
}

/// Parses what follows the name. The last part is the comment, which may be empty.
fn parse_bound(text: &str, stat: Stat) -> Result<(Choices, Operator, Quantity, &str), Stop<'_>> {
    let (choices, rest) = parse_choices(text.trim_start())?;
    let rest = rest.trim_start();
    let operator = Operator::SPELLINGS.iter().find_map(|(text, operator)| Some((*operator, rest.strip_prefix(text)?)));
    let (operator, rest) = operator.ok_or_else(|| (rest, "<, <=, > or >= should come here".to_owned()))?;
    let (limit, comment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
    let limit = Quantity::parse(limit, stat == Stat::Count).map_err(|reason| (rest, reason))?;
    Ok((choices, operator, limit, comment))
}

fn parse_choices(text: &str) -> Result<(Choices, &str), Stop<'_>> {
    let mut choices = Choices::default();
    if !text.starts_with('{') {
        return Ok((choices, text));
    }
    let wrong = || (text, r#"the braces take kind, metric and file, as in {metric="alloc_space"}"#.to_owned());
    let (braces, rest) = text.split_at(text.find('}').ok_or_else(wrong)? + 1);
    // Regular expressions are refused before parsing, since compiling one is costly.
    if braces.contains("=~") || braces.contains("!~") {
        return Err(wrong());
    }
    let selector: Selector = braces.parse().map_err(|_| wrong())?;
    for matcher in &selector.matchers {
        let choice = match &*matcher.name {
            "kind" => &mut choices.kind,
            "metric" => &mut choices.metric,
            "file" => &mut choices.file,
            _ => return Err(wrong()),
        };
        *choice = Some(matcher.only_value().ok_or_else(wrong)?.to_owned());
    }
    Ok((choices, rest))
}
