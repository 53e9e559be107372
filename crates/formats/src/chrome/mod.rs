//! Chrome's Trace Event Format, as written by Chromium, node, clang, Bazel, PyTorch, VizTracer and many more.
//!
//! This file finds the events in a document. `event` parses one and `timeline` records it. Events come in any order, so
//! begins and ends (`pairs`), flows and stack samples (`samples`, `v8_profiles`) wait until the file ends.

mod async_lanes;
mod event;
mod export;
pub mod extras;
mod flows;
mod kernels;
mod outline;
mod pairs;
mod samples;
#[cfg(test)]
pub mod tests;
mod threads;
mod timeline;
mod v8_profiles;

use event::Event;
pub use export::EXPORT;
use outline::{MAX_METADATA_VALUE_BYTES, Outline, clock_zero};
use timeline::Timeline;
use tracedock_model::{DiagnosticCode, FileClock, Source};

use crate::common::events::loss_note;
use crate::common::input::HEAD_BYTES;
use crate::common::json::{Json, Kind};
use crate::common::numbers::weights::{Resolution, Tally};
use crate::common::upload::dry_run::{self, Extent};
use crate::common::{json, upload};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

/// Keys that may precede `traceEvents` with values so large that a file's head shows nothing else.
const BULKY_KEYS: [&str; 4] = ["metadata", "otherData", "stackFrames", "systemTraceEvents"];
/// Keys that hold events in a form that is not read.
const UNREAD_KEYS: [&str; 2] = ["systemTraceEvents", "powerTraceAsString"];
const MAX_METADATA_KEYS: usize = 32;

pub struct ChromeJson;

impl Format for ChromeJson {
    fn name(&self) -> &'static str {
        "chrome-json"
    }

    fn recognises(&self, head: &Head) -> bool {
        let keys = json::top_level_keys(head);
        let is_full = head.bytes.len() >= HEAD_BYTES;
        keys.iter().any(|key| key == "traceEvents" || key == "ph")
            || is_full && keys.last().is_some_and(|key| BULKY_KEYS.contains(&key.as_str()))
            || starts_event_array(head).unwrap_or(false)
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, None)
    }

    /// A file is placed among the others by its wall clock, and the weights of all share one resolution.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut zeros = Vec::new();
        let mut tally = Tally::default();
        for file in files.iter().filter(|_| files.len() > 1) {
            let outline = Outline::of(file, recorder)?;
            zeros.push(outline.clock_zero);
            if outline.has_stack_frames {
                outline::tally_weights(file, recorder, &mut tally)?;
            }
        }
        let shared = (files.len() > 1).then(|| tally.resolution());
        let mut zeros = zeros.into_iter();
        upload::read_each(files, recorder, |input| {
            if let Some(zero) = zeros.next().flatten() {
                recorder.set_clock_zero(zero);
            }
            read_file(input, recorder, shared)
        })
    }

    fn foresee_clock(&self, file: &UploadedFile, recorder: &Recorder) -> std::io::Result<Option<FileClock>> {
        let Some(zero) = Outline::of(file, recorder)?.clock_zero else { return Ok(None) };
        dry_run::clock(file, recorder, Extent::FirstEvents, |input, scratch| {
            scratch.set_clock_zero(zero);
            self.read(input, scratch)
        })
    }
}

fn starts_event_array(head: &Head) -> json::Result<bool> {
    let mut bytes = head.bytes;
    let mut json = Json::new(&mut bytes);
    json.begin_array()?;
    if json.is_at_end() {
        return Ok(head.is_whole);
    }
    let mut is_empty = true;
    while json.skip_separators()? != b']' {
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            if key == "ph" {
                return Ok(true);
            }
            is_empty = false;
            json.skip()?;
        }
    }
    json.end_array()?;
    Ok(is_empty && json.is_at_end())
}

fn read_file(input: &mut Input, recorder: &Recorder, resolution: Option<Resolution>) -> Result<(), ReadError> {
    // Some writers leave out both brackets, and put one event on each line.
    let head = Head { bytes: input.peek(1), is_whole: false };
    let is_bare_list = json::top_level_keys(&head).iter().any(|key| key == "ph");
    let mut reader = Reader {
        json: Json::new(input),
        recorder,
        timeline: Timeline::new(recorder),
        event: Event::default(),
        metadata_keys: 0,
        first_damage: None,
    };
    reader.timeline.samples.resolution = resolution;
    let result = reader.read_documents(is_bare_list);
    let has_events = reader.timeline.finish(reader.json.source())?;
    match (result, reader.first_damage) {
        (Err(Failure::Fatal(error)), _) => Err(error),
        (_, Some(damage)) if !has_events => Err(damage.into()),
        (Err(Failure::Json(error)), _) => error.report_or_refuse(recorder),
        (Ok(()), _) => {
            if !has_events {
                let message = "the trace holds no spans, instants, counters or samples";
                recorder.report(DiagnosticCode::NoEvents.warning(message));
            }
            Ok(())
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Failure {
    Json(#[from] json::Error),
    Fatal(#[from] ReadError),
}

struct Reader<'a> {
    json: Json<'a>,
    recorder: &'a Recorder,
    timeline: Timeline<'a>,
    event: Event,
    metadata_keys: usize,
    first_damage: Option<json::Error>,
}

impl Reader<'_> {
    /// A file is one document, or several where runs were appended to it.
    fn read_documents(&mut self, is_bare_list: bool) -> Result<(), Failure> {
        let mut result = if is_bare_list { self.read_events().map(drop) } else { self.read_document() };
        loop {
            let damage = match result {
                Err(Failure::Json(error @ json::Error::Syntax { .. })) => error,
                Ok(()) if !self.json.is_at_end() => {
                    let offset = self.json.offset();
                    if let Ok(Kind::Object | Kind::Array) = self.json.peek() {
                        result = self.read_document();
                        continue;
                    }
                    if !self.seek_event() {
                        let message = format!("the text after the trace, from byte {offset}, holds no events");
                        self.recorder.report(DiagnosticCode::TrailingText.warning(message));
                        return Ok(());
                    }
                    self.report_damage(json::Error::Invalid { offset, reason: "events follow the trace's end".into() });
                    result = self.record_event().and_then(|()| self.read_events()).map(drop);
                    continue;
                }
                result => return result,
            };
            result = if self.recover(damage)? { self.read_events().map(drop) } else { Ok(()) };
        }
    }

    fn read_document(&mut self) -> Result<(), Failure> {
        if self.json.peek()? == Kind::Array {
            self.json.begin_array()?;
            return self.read_events().map(drop);
        }
        let mut has_events = false;
        self.json.begin_object()?;
        while let Some(key) = self.json.next_key()?.map(str::to_owned) {
            match (key.as_str(), self.json.peek()?) {
                ("traceEvents", Kind::Array) => {
                    has_events = true;
                    self.json.begin_array()?;
                    if !self.read_events()? {
                        return Ok(());
                    }
                }
                // Go writes a list with nothing in it as null.
                ("traceEvents", Kind::Null) => {
                    has_events = true;
                    self.json.skip()?;
                }
                ("samples", Kind::Array) => self.read_samples()?,
                ("stackFrames", Kind::Object) => self.timeline.samples.read_frames(&mut self.json, self.recorder)?,
                ("file_info", Kind::Object) => read_sources(&mut self.json, self.recorder)?,
                (loss_note::KEY, _) => loss_note::read_json(&mut self.json, self.recorder)?,
                (key, _) if UNREAD_KEYS.contains(&key) => self.skip_unread(key)?,
                (key, _) => self.read_metadata(key)?,
            }
        }
        self.timeline.samples.flush(self.json.source());
        if has_events { Ok(()) } else { Err(ReadError::unreadable("the JSON object has no traceEvents").into()) }
    }

    fn read_samples(&mut self) -> json::Result<()> {
        self.json.begin_array()?;
        while self.json.next_element()? {
            if self.json.peek()? == Kind::Object {
                self.event.parse(&mut self.json)?;
                self.timeline.record_sample(&self.event);
            } else {
                self.skip_unread("samples")?;
            }
        }
        Ok(())
    }

    /// Returns `false` if the input ended during the search for an event after damage, which has been reported.
    fn read_events(&mut self) -> Result<bool, Failure> {
        loop {
            match self.json.skip_separators() {
                Ok(b']') => return Ok(self.json.end_array().map(|()| true)?),
                Ok(_) => {}
                // The array form may end between events, with no closing bracket.
                Err(_) => return Ok(true),
            }
            match self.json.attempt(|json| self.event.parse(json).map(|()| true)) {
                Ok(_) => self.record_event()?,
                Err(error @ json::Error::Truncated { .. }) => return Err(error.into()),
                Err(damage) => {
                    if !self.recover(damage)? {
                        return Ok(false);
                    }
                }
            }
        }
    }

    fn record_event(&mut self) -> Result<(), Failure> {
        self.timeline.record(&mut self.event).map_err(|error| Failure::Fatal(error.into()))
    }

    /// Records the first whole event after some damage, and says whether there was one.
    fn recover(&mut self, damage: json::Error) -> Result<bool, Failure> {
        let is_found = self.seek_event();
        self.report_damage(damage);
        if is_found {
            self.record_event()?;
        }
        Ok(is_found)
    }

    fn seek_event(&mut self) -> bool {
        while self.json.seek_object().is_ok() {
            if self.json.attempt(|json| self.event.parse(json).map(|()| self.event.phase.is_some())) == Ok(true) {
                return true;
            }
        }
        self.event.offset = self.json.offset();
        false
    }

    fn report_damage(&mut self, damage: json::Error) {
        let message = format!("{damage}; skipped to byte {}", self.event.offset);
        self.recorder.report(DiagnosticCode::InvalidJson.loss(message));
        self.first_damage.get_or_insert(damage);
    }

    fn skip_unread(&mut self, key: &str) -> json::Result<()> {
        let start = self.json.offset();
        self.json.skip()?;
        if self.json.offset() - start > "null".len() as u64 {
            let message = format!("the trace's {key} are not read");
            self.recorder.report(DiagnosticCode::SkippedEvents.warning(message));
        }
        Ok(())
    }

    fn read_metadata(&mut self, key: &str) -> json::Result<()> {
        let Some(value) = self.json.small_value(MAX_METADATA_VALUE_BYTES)? else { return Ok(()) };
        if let Some(zero) = clock_zero(key, &value) {
            self.recorder.set_clock_zero(zero);
        }
        if key == "viztracer_metadata" && value["overflow"] == true {
            let message = "VizTracer's buffer overflowed and dropped the oldest events; raise --tracer_entries";
            self.recorder.report(DiagnosticCode::BufferOverflow.loss(message));
        }
        if self.metadata_keys < MAX_METADATA_KEYS && key.len() <= MAX_METADATA_VALUE_BYTES {
            self.metadata_keys += 1;
            self.recorder.set_metadata(key, value);
        }
        Ok(())
    }
}

/// Reads VizTracer's `file_info`, whose `files` maps each path to its text and its number of lines.
fn read_sources(json: &mut Json, recorder: &Recorder) -> json::Result<()> {
    json.begin_object()?;
    while let Some(key) = json.next_key()? {
        if key != "files" || json.peek()? != Kind::Object {
            json.skip()?;
            continue;
        }
        json.begin_object()?;
        while let Some(file) = json.next_key()?.map(str::to_owned) {
            if let Ok((text, _lines)) = serde_json::from_str::<(String, u64)>(json.raw()?) {
                recorder.push(Source { file, text });
            }
        }
    }
    Ok(())
}
