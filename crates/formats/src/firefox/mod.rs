//! The Firefox Profiler's JSON: the processed format, which samply writes and profiler.firefox.com saves, and the Gecko
//! format, which Firefox itself writes.

mod counters;
mod frames;
mod locations;
mod markers;
mod meta;
mod profile;
mod samples;
mod symbols;
mod table;
#[cfg(test)]
mod tests;
mod thread;
mod trouble;

use memchr::memmem;
use symbols::Symbols;
use tracedock_model::DiagnosticCode;
use trouble::Trouble;

use crate::common::input::HEAD_BYTES;
use crate::common::json::{self, Json};
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

/// The parts of a profile that have events, with which they can fill a head if they come first.
const EVENT_PARTS: [&str; 3] = ["threads", "processes", "counters"];
const OTHER_PARTS: [&str; 3] = ["meta", "libs", "shared"];
/// Keys within those parts that no other format has.
const OWN_KEYS: [&str; 7] = [
    "preprocessedProfileVersion",
    "stackTable",
    "frameTable",
    "funcTable",
    "stringArray",
    "breakpadId",
    "markerSchema",
];

pub struct Firefox;

/// In the order in which an upload's files are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Symbols,
    Profile,
}

impl Format for Firefox {
    fn name(&self) -> &'static str {
        "firefox"
    }

    fn recognises(&self, head: &Head) -> bool {
        classify(head).is_some()
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        match input.classify(classify) {
            Some(Kind::Symbols) => Err(symbols_alone()),
            _ => read_profile(input, &Symbols::new(recorder), recorder),
        }
    }

    /// Symbols belong to a build of a library and not to a profile, so every profile may use those of every file.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let (kinds, files) = upload::sort_by_kind(files, recorder, classify)?;
        let mut symbols = Symbols::new(recorder);
        let mut profiles = Vec::new();
        for (kind, file) in kinds.into_iter().zip(files) {
            if kind != Some(Kind::Symbols) {
                profiles.push(file);
            } else if let Err(error) = symbols.read(&mut Json::new(&mut file.open(recorder)?), recorder) {
                let message = format!("{error}, so symbols are missing");
                recorder.report(DiagnosticCode::UnreadableData.loss(message).in_file(Some(file.name())));
            }
        }
        if profiles.is_empty() {
            return Err(symbols_alone());
        }
        upload::read_each(&profiles, recorder, |input| read_profile(input, &symbols, recorder))
    }
}

fn classify(head: &Head) -> Option<Kind> {
    let keys = json::top_level_keys(head);
    let has = |key: &str| keys.iter().any(|known| known == key);
    let mentions = |key: &str| memmem::find(head.bytes, format!("\"{key}\"").as_bytes()).is_some();
    let is_full = head.bytes.len() >= HEAD_BYTES;
    if has("string_table") && (is_full || has("data")) || has("data") && mentions("known_addresses") {
        return Some(Kind::Symbols);
    }
    let has_events = EVENT_PARTS.into_iter().any(has);
    let is_marked = (has_events || OTHER_PARTS.into_iter().any(has)) && OWN_KEYS.into_iter().any(mentions);
    let is_filled = has_events && is_full && (mentions("samples") || mentions("markers"));
    (is_marked || is_filled).then_some(Kind::Profile)
}

fn symbols_alone() -> ReadError {
    ReadError::unreadable(
        "the file is samply's symbol file, which has names and no samples; send it in one upload with its profile, as \
         in `tracedock push profile.json.gz profile.json.syms.json`",
    )
}

fn read_profile(input: &mut Input, symbols: &Symbols, recorder: &Recorder) -> Result<(), ReadError> {
    let trouble = Trouble::default();
    let parsed = profile::read(&mut Json::new(input), symbols, &trouble, 0);
    trouble.report(recorder);
    match parsed {
        Ok(()) if !recorder.has_content() => {
            recorder.report(DiagnosticCode::NoEvents.warning("the profile holds no samples and no markers"));
            Ok(())
        }
        Ok(()) => Ok(()),
        Err(profile::Error::Json(error)) => error.report_or_refuse(recorder),
        Err(profile::Error::Refused(reason)) => Err(ReadError::Unreadable(reason)),
    }
}
