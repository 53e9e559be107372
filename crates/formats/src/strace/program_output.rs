//! Tells a call's arguments from what the program printed right after them.
//!
//! strace writes the arguments when a call starts and the result when it ends. If the program shares its terminal or
//! file, output lands between the two with nothing to mark where it begins.

use super::line::split_while;

/// The calls that block after strace has written their first arguments and a comma.
const WAIT_AFTER_COMMA: [&str; 4] = ["wait4", "waitid", "waitpid", "read"];

/// Splits the text of a call that has no ending yet into arguments and output.
pub fn split_open_call<'a>(name: &str, text: &'a str) -> (&'a str, &'a str) {
    if let Some(write) = Write::parse(name, text) {
        return (write.args, write.output);
    }
    let mut rest = text;
    while let Some(after) = rest[argument_length(rest)..].strip_prefix(", ") {
        rest = after;
    }
    if !WAIT_AFTER_COMMA.contains(&name) {
        rest = &rest[argument_length(rest)..];
    }
    text.split_at(text.len() - rest.len())
}

/// How much of `text` looks like one argument: numbers, flags, `name=`, strings and bracketed values.
fn argument_length(text: &str) -> usize {
    let (key, after) = split_while(text, |byte| byte.is_ascii_lowercase() || byte == b'_');
    let mut rest = after.strip_prefix('=').filter(|_| !key.is_empty()).unwrap_or(text);
    loop {
        let length = match rest.as_bytes() {
            [b'"', ..] => string_length(rest),
            [b'[' | b'{' | b'<', ..] => bracketed_length(rest),
            [b'0', b'x', ..] => Some(2 + split_while(&rest[2..], |byte| byte.is_ascii_hexdigit()).0.len()),
            [b' ', b'/', b'*', ..] => rest.find("*/").map(|end| end + 2),
            // A capital before a small letter starts a word of the program's output, since flags are all capitals.
            [b'A'..=b'Z', b'a'..=b'z', ..] => None,
            [b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'|' | b'-' | b'~' | b'*' | b'.', ..] => Some(1),
            _ => None,
        };
        let Some(length) = length else { return text.len() - rest.len() };
        rest = &rest[length..];
    }
}

/// The length of the quoted string that `text` starts with.
fn string_length(text: &str) -> Option<usize> {
    let mut bytes = text.bytes().enumerate().skip(1);
    loop {
        match bytes.next()? {
            (_, b'\\') => drop(bytes.next()),
            (at, b'"') => return Some(at + 1),
            _ => {}
        }
    }
}

fn bracketed_length(text: &str) -> Option<usize> {
    let open = text.as_bytes()[0];
    // In ASCII each of these closing brackets comes two after its opening one.
    let close = open + 2;
    let mut depth = 0_usize;
    let mut at = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        at += if byte == b'"' && open != b'<' { string_length(&text[at..])? } else { 1 };
        depth = depth + usize::from(byte == open) - usize::from(byte == close);
        if depth == 0 {
            return Some(at);
        }
    }
    None
}

/// The arguments of a `write`, and as much of what it wrote as follows them on the line.
pub struct Write<'a> {
    pub args: &'a str,
    pub output: &'a str,
    /// `output` holds all the bytes that the call was asked to write.
    pub is_whole: bool,
}

impl<'a> Write<'a> {
    pub fn parse(name: &str, text: &'a str) -> Option<Self> {
        if name != "write" {
            return None;
        }
        let quoted = &text[text.find(", \"")? + 2..];
        let (string, rest) = quoted.split_at(string_length(quoted)?);
        let rest = rest.strip_prefix("...").unwrap_or(rest).strip_prefix(", ")?;
        let (digits, after) = split_while(rest, |byte| byte.is_ascii_digit());
        // Output that starts with digits runs into the count, and the string shows which digits those are.
        let (shown, after_shown) = split_while(&string[1..], |byte| byte.is_ascii_digit());
        let may_have_output = !after.is_empty() || after_shown == "\"" || after_shown.starts_with("\\n");
        let count = match digits.strip_suffix(shown) {
            Some(count) if may_have_output && count.parse().is_ok_and(|count: usize| count >= shown.len()) => count,
            _ => digits,
        };
        let (args, output) = text.split_at(text.len() - rest.len() + count.len());
        Some(Self { args, output, is_whole: count.parse() == Ok(output.len()) })
    }
}
