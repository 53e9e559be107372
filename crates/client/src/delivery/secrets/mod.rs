//! Keeps the secrets of a run out of what is spooled and sent.
//!
//! Text for people (the command and its output) is masked generously, since a lost word costs little there. A capture's
//! own data is masked only where a known secret cannot be anything else: a password that is also a function's name must
//! not change the profile.

mod jfr;
mod patterns;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use itertools::Itertools;
pub use jfr::MaskedRecording;
use patterns::{Found, is_measurement, is_secret_name, is_unambiguous};
pub use stream::MaskingWriter;

use super::files::LocalFile;

const MASK: &str = "***";
/// A shorter value is masked only beside its name.
const MIN_TEXT_BYTES: usize = 4;
/// From this length up, a value that looks random does not occur by chance.
const MIN_DISTINCT_BYTES: usize = 12;
/// The values that a switch such as `REQUIRE_AUTH` has.
const SWITCH_VALUES: &[&str] = &["true", "false", "none", "null", "auto", "enabled", "disabled", "default"];
/// How gzip, zstd, zip and Tracy's three kinds of file begin. Overwriting a byte of such a file would damage it.
const COMPRESSED_MAGICS: &[&[u8]] = &[b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"tr\xfdP", b"tlZ\x04", b"tZst"];

/// Gathers the secrets that a run knows of before it starts.
#[derive(Default)]
pub struct KnownSecrets {
    text: Needles,
    data: Needles,
}

/// The byte strings to look for. Each has the length of its start that is only context, and is not masked.
type Needles = BTreeMap<Vec<u8>, usize>;

impl KnownSecrets {
    /// Adds a value that is a secret wherever it stands.
    pub fn add_token(&mut self, token: &str) {
        self.add_value(token);
        if token.len() >= MIN_DISTINCT_BYTES {
            self.add_to_data("", token);
        }
    }

    pub fn add_variable(&mut self, name: &str, value: &str) {
        if is_secret_name(name) {
            self.add_in_context(&format!("{name}="), value);
        }
        self.add_secrets_within(value);
    }

    /// `arguments` begins with the program's name.
    pub fn add_arguments(&mut self, arguments: &[String]) {
        for (index, argument) in arguments.iter().enumerate() {
            match secret_start(arguments, index) {
                // These are the ways in which programs and profilers write a list of arguments.
                Some(0) => [" ", "\0", "\", \"", "\",\"", "', '"].into_iter().for_each(|separator| {
                    self.add_in_context(&format!("{}{separator}", arguments[index - 1]), argument)
                }),
                Some(start) => self.add_in_context(&argument[..start], &argument[start..]),
                None => {}
            }
            self.add_secrets_within(argument);
        }
    }

    fn add_secrets_within(&mut self, text: &str) {
        let found = patterns::passwords(text.as_bytes()).chain(patterns::named_values(text.as_bytes()));
        for Found { context_start, secret } in found {
            self.add_in_context(&text[context_start..secret.start], &text[secret]);
        }
    }

    fn add_in_context(&mut self, context: &str, value: &str) {
        if value.is_empty() {
            return;
        }
        if !context.is_empty() {
            self.text.insert([context, value].concat().into(), context.len());
            if !is_ordinary(value) {
                self.add_to_data(context, value);
            }
        }
        self.add_value(value);
        // A key in PEM form may be printed with other line ends.
        value.lines().filter(|line| line.len() >= MIN_DISTINCT_BYTES).for_each(|line| self.add_value(line));
    }

    fn add_value(&mut self, value: &str) {
        let value = value.trim();
        if !is_ordinary(value) {
            self.text.insert(value.into(), 0);
        }
        // A path, as in `GOOGLE_APPLICATION_CREDENTIALS`, only says where a secret is.
        if looks_random(value) && !value.starts_with(['/', '.']) {
            self.add_to_data("", value);
        }
    }

    fn add_to_data(&mut self, context: &str, value: &str) {
        // A file escapes these characters within its strings, so a match would be the file's own syntax.
        if !value.contains(['"', '\\', '\n']) {
            self.data.insert([context, value].concat().into(), context.len());
        }
    }

    pub fn build(self) -> Secrets {
        Secrets { text: Searcher::new(self.text), data: Searcher::new(self.data) }
    }
}

/// Whether the value is too common to be masked wherever it stands.
fn is_ordinary(value: &str) -> bool {
    value.len() < MIN_TEXT_BYTES
        || is_measurement(value)
        || SWITCH_VALUES.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// Unlike `shadow_cascade_0` or `conv2d`, a generated secret has digits scattered among its letters.
fn looks_random(value: &str) -> bool {
    let is_change = |pair: &&[u8]| pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic);
    let changes = value.as_bytes().windows(2).filter(is_change).count();
    let is_long_run = |run: &str| run.len() >= 2 * MIN_DISTINCT_BYTES;
    value.len() >= MIN_DISTINCT_BYTES
        && (changes >= 4 || value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_long_run))
}

/// Where the secret begins that fills the rest of an argument, as in `--password=a b` and after `--password`.
fn secret_start(arguments: &[String], index: usize) -> Option<usize> {
    let is_name = |text: &str| text.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) && is_secret_name(text);
    let argument = &arguments[index];
    let previous = arguments[..index].last().map_or("", String::as_str);
    // A password may begin with a dash.
    let is_flag =
        argument.starts_with("--") || (argument.starts_with('-') && (argument.len() <= 2 || !is_unambiguous(previous)));
    if previous.starts_with('-') && is_name(previous) && !is_flag {
        return Some(0);
    }
    if (previous == "-u" || previous == "--user") && arguments[..index].iter().any(|program| program.ends_with("curl"))
    {
        return argument.find(':').map(|colon| colon + 1);
    }
    // The script of `sh -c` may begin with an assignment, and goes on after it.
    let is_script = previous.starts_with('-') && previous.ends_with('c') && argument.contains(' ');
    argument.split_once('=').filter(|(name, _)| is_name(name) && !is_script).map(|(name, _)| name.len() + 1)
}

struct Searcher {
    automaton: AhoCorasick,
    context_bytes: Vec<usize>,
}

impl Searcher {
    fn new(needles: Needles) -> Self {
        let automaton = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(needles.keys());
        let automaton = automaton.expect("an environment is too small to overflow the automaton");
        Self { automaton, context_bytes: needles.into_values().collect() }
    }

    fn find(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        let mut from = 0;
        while !self.context_bytes.is_empty()
            && let Some(found) = self.automaton.find(&bytes[from..])
        {
            ranges.push(from + found.start() + self.context_bytes[found.pattern()]..from + found.end());
            // Two secrets may overlap.
            from += found.start() + 1;
        }
        ranges
    }
}

pub struct Secrets {
    text: Searcher,
    data: Searcher,
}

impl Secrets {
    pub fn mask_text(&self, text: &str) -> String {
        self.mask_part(text.as_bytes(), 0..text.len())
    }

    /// Masks and returns one part of a text. The rest is searched too, for the secrets that cross the part's ends.
    pub fn mask_part(&self, text: &[u8], part: Range<usize>) -> String {
        let mut secrets = self.text.find(text);
        secrets.extend(patterns::passwords(text).chain(patterns::named_values(text)).map(|found| found.secret));
        replace(text, part, secrets)
    }

    /// Masks a session's name, label or diagnostic, where a word that only resembles a secret must stay.
    pub fn mask_label(&self, label: &str) -> String {
        let mut secrets = self.data.find(label.as_bytes());
        secrets.extend(patterns::passwords(label.as_bytes()).map(|found| found.secret));
        replace(label.as_bytes(), 0..label.len(), secrets)
    }

    pub fn mask_arguments(&self, arguments: &[String]) -> Vec<String> {
        let mask = |(index, argument): (usize, &String)| match secret_start(arguments, index) {
            Some(start) if start < argument.len() => format!("{}{MASK}", self.mask_text(&argument[..start])),
            _ => self.mask_text(argument),
        };
        arguments.iter().enumerate().map(mask).collect()
    }

    /// Overwrites each secret with as many stars, which keeps a binary format valid. Says whether there was one.
    pub fn mask_data(&self, data: &mut [u8]) -> bool {
        let secrets = self.data.find(data);
        secrets.iter().for_each(|secret| data[secret.clone()].fill(b'*'));
        !secrets.is_empty()
    }

    /// Notes where a file has secrets, so that it is masked as it is read. The file itself is not changed.
    pub fn mask_file(&self, file: &mut LocalFile) -> io::Result<()> {
        const CHUNK_BYTES: u64 = 1 << 20;
        let mut head = Vec::new();
        File::open(&file.path)?.take(4).read_to_end(&mut head)?;
        if self.data.context_bytes.is_empty() || COMPRESSED_MAGICS.iter().any(|magic| head.starts_with(magic)) {
            return Ok(());
        }
        let mut contents = file.contents();
        let mut window = Vec::new();
        let mut window_start = 0;
        while contents.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
            let in_file = |secret: Range<usize>| window_start + secret.start as u64..window_start + secret.end as u64;
            file.masked.extend(self.data.find(&window).into_iter().map(in_file));
            let done = window.len().saturating_sub(self.data.automaton.max_pattern_len());
            window.drain(..done);
            window_start += done as u64;
        }
        file.masked = merge(std::mem::take(&mut file.masked));
        Ok(())
    }
}

/// Sorts the ranges, and joins those that touch.
fn merge<T: Ord + Copy>(mut ranges: Vec<Range<T>>) -> Vec<Range<T>> {
    ranges.sort_by_key(|range| range.start);
    let join = |a: Range<T>, b: Range<T>| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) };
    ranges.into_iter().coalesce(join).collect()
}

fn replace(text: &[u8], part: Range<usize>, secrets: Vec<Range<usize>>) -> String {
    let mut masked = Vec::new();
    let mut from = part.start;
    for secret in merge(secrets).into_iter().filter(|secret| secret.end > part.start && secret.start < part.end) {
        masked.extend_from_slice(&text[from..secret.start.max(from)]);
        masked.extend_from_slice(MASK.as_bytes());
        from = secret.end.min(part.end);
    }
    masked.extend_from_slice(&text[from..part.end]);
    String::from_utf8_lossy(&masked).into_owned()
}
