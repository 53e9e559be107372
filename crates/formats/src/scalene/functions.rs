//! Which function each line is in. Scalene's own table of functions misses lines and confuses equal names.

use std::collections::BTreeMap;

use super::profile::File;

pub const MODULE: &str = "<module>";

/// The bare name of the innermost `def` around each line of the file.
pub fn by_line(file: &File) -> BTreeMap<u32, &str> {
    let is_whole = file.lines.keys().zip(1..).all(|(number, expected)| *number == expected);
    if is_whole { from_source(file) } else { from_table(file) }
}

fn from_source(file: &File) -> BTreeMap<u32, &str> {
    let mut names = BTreeMap::new();
    // The indentation and the name of each enclosing `def`.
    let mut enclosing: Vec<(usize, &str)> = Vec::new();
    let mut statement = Statement::default();
    for (&number, line) in &file.lines {
        let code = line.text.trim_start_matches([' ', '\t', '\x0c', '\u{feff}']);
        if statement.has_ended() && !code.is_empty() && !code.starts_with('#') {
            let indent = line.text.len() - code.len();
            enclosing.truncate(enclosing.partition_point(|(outer, _)| *outer < indent));
            enclosing.extend(defined_name(code).map(|name| (indent, name)));
        }
        statement.scan(code.as_bytes());
        names.insert(number, enclosing.last().map_or(MODULE, |(_, name)| name));
    }
    names
}

/// With lines missing, an indented line is taken to be in the nearest function that starts above it.
fn from_table(file: &File) -> BTreeMap<u32, &str> {
    let names = file.lines.iter().map(|(&number, line)| {
        let nearest = file.functions.range(..=number).next_back().filter(|(start, _)| match line.function_start {
            Some(known) => known > 0 && **start >= known,
            None => line.text.starts_with([' ', '\t']),
        });
        let own = defined_name(line.text.trim_start());
        (number, own.or(nearest.map(|(_, name)| &**name)).unwrap_or(MODULE))
    });
    names.collect()
}

fn defined_name(code: &str) -> Option<&str> {
    fn after<'a>(keyword: &str, code: &'a str) -> Option<&'a str> {
        code.strip_prefix(keyword).filter(|rest| rest.starts_with([' ', '\t'])).map(str::trim_start)
    }
    let rest = after("def", after("async", code).unwrap_or(code))?;
    rest.split(['(', '[', ' ', '\t', '\\']).next()
}

/// Follows a statement over lines. Inside brackets and strings, indentation means nothing.
#[derive(Default)]
struct Statement {
    open_brackets: usize,
    /// What will end the string that is open.
    closing_quote: Option<&'static [u8]>,
    has_backslash: bool,
}

impl Statement {
    fn has_ended(&self) -> bool {
        self.open_brackets == 0 && self.closing_quote.is_none() && !self.has_backslash
    }

    fn scan(&mut self, mut rest: &[u8]) {
        const QUOTES: [&[u8]; 4] = [b"\"\"\"", b"'''", b"\"", b"'"];
        self.has_backslash = false;
        while let Some(&byte) = rest.first() {
            let mut length = 1;
            match (byte, self.closing_quote) {
                (b'\\', _) => {
                    length = rest.len().min(2);
                    self.has_backslash = rest.len() == 1;
                }
                (_, Some(quote)) if rest.starts_with(quote) => {
                    length = quote.len();
                    self.closing_quote = None;
                }
                (b'"' | b'\'', None) => {
                    self.closing_quote = QUOTES.into_iter().find(|quote| rest.starts_with(quote));
                    length = self.closing_quote.map_or(1, <[u8]>::len);
                }
                (b'#', None) => break,
                (b'(' | b'[' | b'{', None) => self.open_brackets += 1,
                (b')' | b']' | b'}', None) => self.open_brackets = self.open_brackets.saturating_sub(1),
                _ => {}
            }
            rest = &rest[length..];
        }
        self.closing_quote.take_if(|quote| quote.len() == 1 && !self.has_backslash);
    }
}
