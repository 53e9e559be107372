//! The syntax of one line of a log: optional prefixes in a fixed order, then a body.

use std::borrow::Cow;
use std::sync::LazyLock;

use foldhash::HashSet;
use regex::Regex;
use tracedock_model::Site;

use crate::common::numbers::decimal;

const NS_PER_SECOND: i64 = 1_000_000_000;
/// No name, time or address is longer.
const MAX_WORD_BYTES: usize = 40;
/// Linux hands out ids below 2^22, so a longer number is a time in whole seconds.
const MAX_TASK_DIGITS: usize = 7;
/// A command's 15 bytes may each be a four-character escape.
const MAX_COMMAND_BYTES: usize = 60;
const UNFINISHED: &str = " <unfinished ...>";

/// A line that strace may have written. Without a prefix only the name tells a call from a program's `f(x) = 1`.
pub struct Entry<'a> {
    pub task: Option<i64>,
    pub command: Option<&'a str>,
    pub stamp: Option<Stamp>,
    pub style: LineStyle,
    pub body: Body<'a>,
}

#[derive(Clone, Copy)]
pub struct LineStyle {
    pub indent: usize,
    /// The line has `[pid N]`, a time, a syscall number or an address, none of which programs print before a call.
    pub is_marked: bool,
    /// The line starts with a plain number, as every line does with `-f -o`, and as a program's output often does.
    pub is_numbered: bool,
}

#[derive(Clone, Copy)]
pub enum Stamp {
    TimeOfDay(i64),
    /// Nanoseconds since 1970 (`-ttt`) or since the previous line (`-r`).
    Seconds(i64),
}

pub enum Body<'a> {
    /// `rest` follows the opening bracket, or `resumed>`.
    Call { name: &'a str, is_resumed: bool, rest: &'a str },
    /// What stands between `---` marks.
    Signal(&'a str),
    /// What stands between `+++` marks.
    Exit(&'a str),
}

/// How the text of a call ends.
pub enum Ending<'a> {
    Returned(Return<'a>),
    /// The call is resumed on a later line.
    Unfinished,
    /// The task exited or was killed inside the call, or strace detached from it.
    NeverReturned,
}

pub struct Return<'a> {
    pub value: &'a str,
    pub errno: Option<&'a str>,
    /// What strace decoded from the value: a `-y` path, flags, `(Timeout)`, the errno's text.
    pub note: &'a str,
    pub duration_ns: Option<i64>,
}

/// Whether Linux has a system call of this name. The list is from the kernel's `unistd.h` headers.
pub fn is_syscall(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| include_str!("syscalls.txt").split_whitespace().collect());
    NAMES.contains(name) || name.starts_with("syscall_")
}

pub fn syscall_site(name: &str) -> Site {
    Site { category: "syscall".to_owned(), ..Site::named(name) }
}

/// Removes the colours and no-break spaces that terminals and web pages add. A call's strings are not affected, since
/// strace escapes both there.
pub fn plain(text: &str) -> Cow<'_, str> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;]*[mK]").expect("the pattern is valid"));
    if memchr::memchr2(0x1b, 0xa0, text.as_bytes()).is_none() {
        return text.into();
    }
    COLOUR.replace_all(text, "").replace('\u{a0}', " ").into()
}

/// Parses a line's prefixes and body. `None` if strace cannot have written it.
pub fn entry(line: &str) -> Option<Entry<'_>> {
    let mut rest = line.trim_ascii_start();
    let indent = line.len() - rest.len();
    let mut task = None;
    let mut command = None;
    let mut is_marked = false;
    if let Some(inside) = rest.strip_prefix("[pid ") {
        let (id, name, after) = task_id(inside.trim_ascii_start())?;
        task = Some(id);
        command = name;
        is_marked = true;
        rest = after.strip_prefix("] ")?;
    } else if let Some((id, name, after)) = task_id(rest)
        && after.starts_with(' ')
        // `--relative-timestamps=s` is a whole number too, right-aligned in six columns.
        && (indent == 0 || line.len() - after.len() != 6)
    {
        task = Some(id);
        command = name;
        rest = after;
    }

    rest = rest.trim_ascii_start();
    let (word, after) = split_word(rest, |byte| byte.is_ascii_digit() || matches!(byte, b'.' | b':'));
    let mut stamp = None;
    if !word.is_empty() {
        stamp = Some(time_of_day(word).map(Stamp::TimeOfDay).or_else(|| seconds_ns(word).map(Stamp::Seconds))?);
        is_marked |= word.contains(['.', ':']);
        rest = after.strip_prefix(' ')?;
    }
    // The `-r` time beside an absolute one, the `-n` number and the `-i` address.
    for (open, close) in [("(+", ") "), ("[", "] "), ("[", "] ")] {
        if let Some(inside) = rest.strip_prefix(open) {
            let (_, after) = split_word(inside, |byte| byte.is_ascii_hexdigit() || b" .?".contains(&byte));
            is_marked = true;
            rest = after.strip_prefix(close)?;
        }
    }
    let is_numbered = if task.is_some() { !line[indent..].starts_with('[') } else { stamp.is_some() && !is_marked };
    Some(Entry { task, command, stamp, style: LineStyle { indent, is_marked, is_numbered }, body: body(rest)? })
}

fn task_id(text: &str) -> Option<(i64, Option<&str>, &str)> {
    let (digits, rest) = split_word(text, |byte| byte.is_ascii_digit());
    let id = digits.parse().ok().filter(|_| digits.len() <= MAX_TASK_DIGITS)?;
    let Some(inside) = rest.strip_prefix('<') else { return Some((id, None, rest)) };
    let length = inside.bytes().take(MAX_COMMAND_BYTES + 1).position(|byte| byte == b'>')?;
    Some((id, Some(&inside[..length]), &inside[length + 1..]))
}

fn body(text: &str) -> Option<Body<'_>> {
    if let Some(signal) = text.strip_prefix("--- ") {
        let signal = signal.trim_ascii_end().strip_suffix(" ---")?;
        return (signal.starts_with("SIG") || signal.starts_with("stopped by ")).then_some(Body::Signal(signal));
    }
    if let Some(exit) = text.strip_prefix("+++ ") {
        let exit = exit.trim_ascii_end().strip_suffix(" +++")?;
        let is_exit = ["exited with ", "killed by ", "superseded by "].iter().any(|start| exit.starts_with(start));
        return is_exit.then_some(Body::Exit(exit));
    }
    let resumed = text.strip_prefix("<... ");
    let is_in_name = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || matches!(byte, b'_' | b'?');
    let (name, rest) = split_word(resumed.unwrap_or(text), is_in_name);
    let rest = rest.strip_prefix(if resumed.is_some() { " resumed>" } else { "(" })?;
    (!name.is_empty()).then_some(Body::Call { name, is_resumed: resumed.is_some(), rest })
}

/// Splits the text of a call into its arguments and its ending, if it has one.
///
/// Strings and paths may hold `) = 5`, so the result is the last such place that the rest of the line fits.
pub fn ending(text: &str) -> Option<(&str, Ending<'_>)> {
    let text = text.trim_ascii_end();
    if let Some(args) = text.strip_suffix(UNFINISHED.trim_ascii_start()) {
        return Some((args.strip_suffix(' ').unwrap_or(args), Ending::Unfinished));
    }
    if let Some(args) = text.strip_suffix("<detached ...>") {
        return Some((args.trim_ascii_end(), Ending::NeverReturned));
    }
    // A thread's `execve` goes on under the id of the process.
    if let Some((args, _)) = text.strip_suffix(" ...>").and_then(|text| text.rsplit_once(" <pid changed to ")) {
        return Some((args, Ending::Unfinished));
    }
    let (text, duration_ns) = match text.strip_suffix('>').and_then(|text| text.rsplit_once(" <")) {
        Some((before, "unavailable")) => (before, None),
        Some((before, seconds)) => seconds_ns(seconds).map_or((text, None), |ns| (before, Some(ns))),
        None => (text, None),
    };
    memchr::memrchr_iter(b'=', text.as_bytes()).find_map(|at| {
        let args = text[..at].strip_suffix(' ')?.trim_ascii_end().strip_suffix(')')?;
        let ending = result(text[at + 1..].strip_prefix(' ')?, duration_ns)?;
        Some((args.strip_suffix(UNFINISHED).unwrap_or(args), ending))
    })
}

fn result(text: &str, duration_ns: Option<i64>) -> Option<Ending<'_>> {
    let (value, rest) = split_while(text, |byte| byte.is_ascii_hexdigit() || b"-x?".contains(&byte));
    if value != "?" && !value.strip_prefix('-').unwrap_or(value).starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (errno, note) = if rest.starts_with(" E") {
        let (errno, note) = split_while(&rest[1..], |byte| byte.is_ascii_alphanumeric() || byte == b'_');
        (Some(errno), note)
    } else {
        // An errno that strace has no name for.
        (rest.strip_prefix(" (errno ").map(|number| split_while(number, |byte| byte.is_ascii_digit()).0), rest)
    };
    let note = note.trim_ascii_start();
    let is_bracketed = (note.starts_with(['(', '<']) && note.ends_with([')', '>']))
        || (note.starts_with("/* ") && note.ends_with(" */"));
    match (value, errno) {
        _ if !note.is_empty() && !is_bracketed => None,
        ("?", None) => Some(Ending::NeverReturned),
        _ => Some(Ending::Returned(Return { value, errno, note, duration_ns })),
    }
}

/// How many more brackets `text` opens than it closes, outside strings and `-y` paths.
pub fn open_brackets(text: &str) -> i64 {
    let mut open = 0;
    let mut skip_to = None;
    let mut previous = b' ';
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, skip_to) {
            (b'\\', _) => drop(bytes.next()),
            (_, Some(end)) if byte == end => skip_to = None,
            (b'"', None) => skip_to = Some(b'"'),
            (b'<', None) if previous.is_ascii_alphanumeric() && bytes.peek() != Some(&b'<') => skip_to = Some(b'>'),
            (b'(', None) => open += 1,
            (b')', None) => open -= 1,
            _ => {}
        }
        previous = byte;
    }
    open
}

/// Splits a line at a notice of strace's own, which starts with the name or path that strace was run by.
pub fn notice(line: &str) -> Option<(&str, &str)> {
    let (before, notice) = line.split_once("strace: ")?;
    let word = before.rfind(' ').map_or(0, |space| space + 1);
    let start = match before[word..].find('/') {
        Some(slash) if before.ends_with('/') => before[..word + slash].trim_end_matches('.').len(),
        _ => before.len(),
    };
    // Only the notice of a new task lands inside a call.
    let is_notice = before[..start].trim_ascii().is_empty() || attachment(notice).is_some();
    is_notice.then(|| (&before[..start], notice.trim_ascii_end()))
}

/// The task that a notice is about, and whether it was attached or else detached.
pub fn attachment(notice: &str) -> Option<(i64, bool)> {
    let (id, _, rest) = task_id(notice.strip_prefix("Process ")?)?;
    let is_attached = rest.starts_with(" attached");
    (is_attached || rest.trim_ascii_end() == " detached").then_some((id, is_attached))
}

/// The function and the binary of a `-k` line, ` > /lib/libc.so.6(write+0x10) [0xf8350]`.
pub fn frame(line: &str) -> Option<(&str, &str)> {
    let text = line.trim_ascii().strip_prefix("> ")?;
    let Some((place, _address)) = text.split_once(") [0x") else {
        // The unwinder failed here, and says why.
        return Some((text, ""));
    };
    let (binary, symbol) = place.split_once('(')?;
    Some((symbol.rsplit_once("+0x").map_or(symbol, |(function, _offset)| function), binary))
}

fn time_of_day(word: &str) -> Option<i64> {
    let (hours, rest) = word.split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let minutes =
        i64::from(hours.parse::<u8>().ok().filter(|_| hours.len() == 2)?) * 60 + i64::from(minutes.parse::<u8>().ok()?);
    seconds_ns(seconds)?.checked_add(minutes * 60 * NS_PER_SECOND)
}

pub fn seconds_ns(word: &str) -> Option<i64> {
    decimal::scaled(word, decimal::SECONDS).filter(|ns| *ns >= 0)
}

fn split_word(text: &str, test: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().take(MAX_WORD_BYTES).take_while(|&byte| test(byte)).count())
}

/// Splits the text at the first byte that fails `test`, which must accept only ASCII bytes.
pub fn split_while(text: &str, test: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(text.bytes().position(|byte| !test(byte)).unwrap_or(text.len()))
}
