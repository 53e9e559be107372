//! Finds a profile inside other text: the viewer's HTML page, or a program's output.

use std::io::{self, BufWriter, Write};
use std::sync::LazyLock;

use regex::bytes::Regex;
use tempfile::NamedTempFile;

use super::profile::Profile;
use crate::common::json::{self, Json, Source, skip_to};
use crate::{Input, ReadError, Recorder};

/// How near the start of a page its first tag is.
pub const START_BYTES: usize = 4096;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static HTML: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)\A\s*<[!?a-z]|<(!doctype html|html|script)\b"));
static EMBEDDED: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)const profile = \s{0,64}(\{)\s{0,64}["}]"#));
pub static PRINTED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?-u)(\{)\s{0,64}"(alloc_samples|elapsed_time_sec)":\s{0,64}[0-9]"#));
/// The viewer's title, and the heading of the table that `--cli --html` renders.
static SCALENE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)<title>\s*Scalene|: % of time = "));

pub fn is_page(head: &[u8]) -> bool {
    !head.trim_ascii_start().starts_with(b"{")
        && (HTML.is_match(&head[..head.len().min(START_BYTES)]) || EMBEDDED.is_match(head))
}

/// Whether a file that does not start as JSON is Scalene's page or its printed output.
pub fn holds_profile(head: &[u8]) -> bool {
    if is_page(head) {
        return SCALENE.is_match(head) || (EMBEDDED.is_match(head) && PRINTED.is_match(head));
    }
    // Other formats quote JSON too, but not at the start of a line of plain text.
    let before = PRINTED.find(head).map(|found| &head[..found.start()]);
    before.is_some_and(|before| before.ends_with(b"\n") && !before.contains(&0))
}

/// Reads the profile inside a page, and has it stored in place of the page. The viewer fills in API keys from its
/// author's environment.
pub fn read(input: &mut Input, recorder: &Recorder) -> Result<(Profile, json::Result<()>), ReadError> {
    input.withhold_original(None);
    if !skip_to(&EMBEDDED, input) {
        return Err(ReadError::unreadable(
            "this HTML page has no Scalene profile inside, as is the case with the table from --cli --html; send the \
             JSON file, from `scalene run` or from --cli --json",
        ));
    }
    let mut tee = Tee { input, copy: Ok(BufWriter::new(NamedTempFile::new()?)) };
    let (profile, parsed) = Profile::parse(&mut Json::new(&mut tee), recorder);
    // The copy of broken JSON may have run on into the page and its keys, so it is not stored.
    if parsed.is_ok() {
        let mut file = tee.copy?.into_inner().map_err(io::IntoInnerError::into_error)?;
        io::Seek::rewind(&mut file)?;
        input.withhold_original(Some(("scalene-profile.json".to_owned(), file)));
    }
    Ok((profile, parsed))
}

/// A source that copies what the parser consumes into a temporary file.
struct Tee<'a> {
    input: &'a mut Input,
    copy: io::Result<BufWriter<NamedTempFile>>,
}

impl Source for Tee<'_> {
    fn buffered(&self) -> &[u8] {
        self.input.buffered()
    }

    fn consume(&mut self, bytes: usize) {
        if let Ok(copy) = &mut self.copy
            && let Err(error) = copy.write_all(&self.input.buffered()[..bytes])
        {
            self.copy = Err(error);
        }
        self.input.consume(bytes);
    }

    fn extend(&mut self) -> bool {
        Source::extend(self.input)
    }

    fn input(&self) -> Option<&Input> {
        Some(self.input)
    }
}
