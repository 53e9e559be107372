//! Label selectors in Prometheus syntax: `{branch="main",host=~"ci-.*"}`.

use std::str::FromStr;

use regex::{Regex, RegexBuilder};

const MAX_MATCHERS: usize = 64;
/// A regular expression is charged the first of these sizes that it compiles within. Even a short one can need the last.
const PATTERN_SIZES: [usize; 3] = [16 << 10, 128 << 10, 1 << 20];
/// The most that the regular expressions of one selector may be charged together.
const MAX_PATTERN_BYTES: usize = 8 << 20;

/// Matches when all of its matchers do. A missing label equals `""`.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub matchers: Vec<Matcher>,
}

#[derive(Clone, Debug)]
pub struct Matcher {
    pub name: String,
    test: Test,
    negated: bool,
}

#[derive(Clone, Debug)]
enum Test {
    Equals(String),
    /// A regular expression, and the bytes that it is charged.
    Pattern(Regex, usize),
}

impl Selector {
    /// Whether its regular expressions take more memory than one request may.
    pub fn is_too_large(&self) -> bool {
        let bytes = |matcher: &Matcher| match matcher.test {
            Test::Equals(_) => 0,
            Test::Pattern(_, bytes) => bytes,
        };
        self.matchers.iter().map(bytes).sum::<usize>() > MAX_PATTERN_BYTES
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.matchers.iter().all(|matcher| matcher.accepts(label(&matcher.name).unwrap_or("")))
    }
}

impl Matcher {
    pub fn equals(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), test: Test::Equals(value.to_owned()), negated: false }
    }

    pub fn accepts(&self, value: &str) -> bool {
        let passes = match &self.test {
            Test::Equals(wanted) => value == wanted,
            Test::Pattern(pattern, _) => pattern.is_match(value),
        };
        passes != self.negated
    }

    /// The one value that it accepts, if it is a plain `=`.
    pub fn only_value(&self) -> Option<&str> {
        match &self.test {
            Test::Equals(value) if !self.negated => Some(value),
            _ => None,
        }
    }
}

impl FromStr for Selector {
    type Err = String;

    /// The braces may be left out, since shells and curl both make them awkward.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser { rest: text };
        parser.selector().map_err(|expected| {
            let offset = text.len() - parser.rest.len();
            format!(r#"the selector needs {expected} at byte {offset}; write it like {{branch="main",host=~"ci-.*"}}"#)
        })
    }
}

/// An error of the parser is a phrase for what it expected next.
struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn selector(&mut self) -> Result<Selector, String> {
        let has_braces = self.take("{");
        let mut selector = Selector::default();
        while !matches!(self.rest.trim_start().as_bytes(), [] | [b'}', ..]) {
            if selector.matchers.len() == MAX_MATCHERS {
                return Err(format!("to end after {MAX_MATCHERS} matchers"));
            }
            selector.matchers.push(self.matcher()?);
            if selector.is_too_large() {
                return Err("fewer or simpler regular expressions".to_owned());
            }
            if !self.take(",") {
                break;
            }
        }
        if has_braces && !self.take("}") {
            return Err("a comma or a closing brace".to_owned());
        }
        if !self.rest.trim_start().is_empty() {
            return Err("to end".to_owned());
        }
        Ok(selector)
    }

    fn matcher(&mut self) -> Result<Matcher, String> {
        self.rest = self.rest.trim_start();
        let bare = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c)).unwrap_or(self.rest.len());
        let name = match self.rest.split_at(bare) {
            ("", _) => self.string().map_err(|_| "a label name")?,
            (name, rest) => {
                self.rest = rest;
                name.to_owned()
            }
        };
        let operator = ["=~", "!~", "!=", "="].into_iter().find(|operator| self.take(operator));
        let operator = operator.ok_or("one of =, !=, =~ and !~")?;
        let value = self.string()?;
        let test = if operator.ends_with('~') { anchored(&value)? } else { Test::Equals(value) };
        Ok(Matcher { name, test, negated: operator.starts_with('!') })
    }

    /// A string with Go's quotes and escapes.
    fn string(&mut self) -> Result<String, String> {
        let quote = ["\"", "'", "`"].into_iter().find(|quote| self.take(quote)).ok_or("a quoted value")?;
        let mut bytes = Vec::new();
        loop {
            match self.next_char().ok_or("a closing quote")? {
                c if quote.starts_with(c) => return String::from_utf8(bytes).map_err(|_| "valid UTF-8".to_owned()),
                '\\' if quote != "`" => self.escape(&mut bytes).ok_or(r"a valid escape (write \\ for a backslash)")?,
                c => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
    }

    fn escape(&mut self, bytes: &mut Vec<u8>) -> Option<()> {
        if self.rest.starts_with(|c: char| c.is_digit(8)) {
            bytes.push(self.number(3, 8)?.try_into().ok()?);
            return Some(());
        }
        let c = match self.next_char()? {
            'x' => return self.number(2, 16).map(|byte| bytes.push(byte as u8)),
            'u' => char::from_u32(self.number(4, 16)?)?,
            'U' => char::from_u32(self.number(8, 16)?)?,
            c @ ('\\' | '"' | '\'') => c,
            letter => "\x07\x08\x0c\n\r\t\x0b".chars().nth("abfnrtv".find(letter)?)?,
        };
        bytes.extend(c.encode_utf8(&mut [0; 4]).bytes());
        Some(())
    }

    fn number(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let (number, rest) = self.rest.split_at_checked(digits)?;
        self.rest = rest;
        u32::from_str_radix(number, radix).ok()
    }

    fn next_char(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }
}

fn anchored(pattern: &str) -> Result<Test, String> {
    let build = |bytes: usize| {
        let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(bytes).build();
        // The pattern is compiled on its own first, so that `a)|(b` cannot slip out of the anchors.
        build(pattern).and_then(|_| build(&format!("^(?s:{pattern})$"))).map(|regex| Test::Pattern(regex, bytes))
    };
    let [small, medium, large] = PATTERN_SIZES;
    build(small).or_else(|_| build(medium)).or_else(|_| build(large)).map_err(|error| {
        let error = error.to_string();
        format!("a valid regular expression ({})", error.lines().last().unwrap_or_default())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(selector: &str) -> bool {
        let labels = [("branch", "main"), ("otel.name", "a\"ü\n"), ("host", "ci-7")];
        let selector: Selector = selector.parse().unwrap();
        selector.matches(|name| labels.iter().find(|(key, _)| *key == name).map(|(_, value)| *value))
    }

    #[test]
    fn selectors_match_as_in_prometheus() {
        for selector in ["", "{}", r#"branch="main""#, r#"{ branch != 'dev', host=~`ci-\d`, absent="", }"#] {
            assert!(matches(selector), "{selector}");
        }
        assert!(matches(r#"{"otel.name"="\141\"\xc3\xbc\n", otel.name=~"a.\u00fc."}"#));
        for selector in [r#"{host=~"ci"}"#, r#"{host!~"ci-.*"}"#, r#"{absent!=""}"#, r#"{branch="main",host="x"}"#] {
            assert!(!matches(selector), "{selector}");
        }
    }

    #[test]
    fn errors_say_what_is_missing_and_where() {
        for (selector, expected) in [
            ("{branch=main}", "a quoted value at byte 8"),
            (r#"{branch="main""#, "a comma or a closing brace at byte 14"),
            (r#"{a=~"x)|(y"}"#, "a valid regular expression"),
            (r#"{a="\q"}"#, "a valid escape"),
            (r#"cpu{a="b"}"#, "one of ="),
        ] {
            let error = selector.parse::<Selector>().unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
