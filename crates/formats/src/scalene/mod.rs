//! Profiles of Scalene 1.5 and 2: totals for each line of a Python program, as JSON or inside the viewer's HTML page.

mod functions;
mod page;
mod profile;
mod record;
#[cfg(test)]
mod tests;

use page::PRINTED;
use profile::Profile;
use tracedock_model::DiagnosticCode;

use crate::common::json::{self, Json, skip_to};
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub struct Scalene;

impl Format for Scalene {
    fn name(&self) -> &'static str {
        "scalene"
    }

    fn recognises(&self, head: &Head) -> bool {
        let text = head.bytes.trim_ascii();
        if !text.starts_with(b"{") {
            return page::holds_profile(text);
        }
        let keys = json::top_level_keys(head);
        let has = |wanted: &str| keys.iter().any(|key| key == wanted);
        // Keys are sorted, and the stacks that come second can fill the head. After too short a run the file is `{}`.
        has("alloc_samples")
            || (has("elapsed_time_sec") && has("files"))
            || (head.is_whole && text[1..].trim_ascii() == b"}")
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_unless_seen(input, recorder, &mut Vec::new())
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut seen = Vec::new();
        upload::read_each(files, recorder, |input| read_unless_seen(input, recorder, &mut seen))
    }
}

/// Reads a profile unless the run has had it already, as when a JSON file and the page made from it are both sent.
/// `seen` holds the elapsed times, which tell profiles apart.
fn read_unless_seen(input: &mut Input, recorder: &Recorder, seen: &mut Vec<i64>) -> Result<(), ReadError> {
    let is_page = page::is_page(input.head(|_| false).bytes);
    let (profile, parsed) = if is_page { page::read(input, recorder)? } else { read_text(input, recorder)? };
    match profile.elapsed_ns {
        Some(elapsed_ns) if seen.contains(&elapsed_ns) => {
            let message = format!("{} repeats a profile of this run", input.name().unwrap_or("a file"));
            recorder.report(DiagnosticCode::DuplicateFile.info(message));
            return Ok(());
        }
        Some(elapsed_ns) => {
            seen.extend(parsed.is_ok().then_some(elapsed_ns));
            record::record(&profile, elapsed_ns, recorder);
        }
        None if parsed.is_ok() && profile.has_keys => {
            let reason = "the profile has no number for elapsed_time_sec, which its shares of time refer to";
            return Err(ReadError::unreadable(reason));
        }
        None => {}
    }
    recorder.release(profile.retained_bytes);
    if parsed.is_ok() && !recorder.has_content() {
        let message = "Scalene recorded nothing: the program did not run for long enough, or none of its files passed \
                       Scalene's thresholds";
        recorder.report(DiagnosticCode::NoEvents.warning(message));
    }
    parsed.or_else(|error| error.report_or_refuse(recorder))
}

/// Reads a JSON file, or the last whole profile in Scalene's standard output. There a profile follows what the program
/// printed, and with `--profile-interval` each replaces the one before.
fn read_text(input: &mut Input, recorder: &Recorder) -> Result<(Profile, json::Result<()>), ReadError> {
    if !input.peek(page::START_BYTES).trim_ascii_start().starts_with(b"{") && !skip_to(&PRINTED, input) {
        return Err(ReadError::unreadable("the file holds no Scalene profile"));
    }
    let (mut profile, mut parsed) = Profile::parse(&mut Json::new(input), recorder);
    while parsed.is_ok() && skip_to(&PRINTED, input) {
        let (later, later_parsed) = Profile::parse(&mut Json::new(input), recorder);
        parsed = later_parsed;
        let unused = if parsed.is_ok() { std::mem::replace(&mut profile, later) } else { later };
        recorder.release(unused.retained_bytes);
    }
    Ok((profile, parsed))
}
