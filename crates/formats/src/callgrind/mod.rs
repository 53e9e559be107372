//! The Callgrind format, from Valgrind's Callgrind and Cachegrind, Xdebug and many converters. The chapter "Callgrind
//! Format Specification" of Valgrind's manual defines it.

mod body;
mod names;
mod part;
#[cfg(test)]
mod tests;

use body::{Body, integer};
use itertools::Itertools;
use part::Part;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{DiagnosticCode, Track, TrackKind};

use crate::common::input::text::{lossy, non_empty_lines};
use crate::{Format, Head, Input, ReadError, Recorder};

const MAGIC: &[u8] = b"# callgrind format";
/// Xdebug puts this between the profiles that it appends to one file.
const XDEBUG_SEPARATOR: &[u8] = b"==== NEW PROFILING FILE";
const HEADER_KEYS: [&[u8]; 10] =
    [b"version", b"creator", b"pid", b"cmd", b"part", b"thread", b"desc", b"positions", b"event", b"summary"];
/// Callgrind has 18 with every option on.
const MAX_EVENTS: usize = 256;

pub struct Callgrind;

impl Format for Callgrind {
    fn name(&self) -> &'static str {
        "callgrind"
    }

    fn recognises(&self, head: &Head) -> bool {
        let has_key = |line: &[u8], keys: &[&[u8]]| split_header(line).is_some_and(|(key, _)| keys.contains(&key));
        let mut lines = non_empty_lines(head.bytes).filter(|line| !is_ignored(line));
        let has_events =
            lines.find(|line| !has_key(line, &HEADER_KEYS)).is_some_and(|line| has_key(line, &[b"events"]));
        // YAML may have such a header too.
        head.bytes.starts_with(MAGIC) || (has_events && lines.any(|line| line.starts_with(b"fn=")))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut file = File::new(recorder);
        let mut line = Vec::new();
        let mut number = 0u64;
        let mut outcome = Ok(());
        while outcome.is_ok()
            && recorder.stopped().is_none()
            && let Some(has_line_break) = input.next_line(&mut line)
        {
            number += 1;
            outcome = file.read_line(line.trim_ascii(), number, has_line_break);
        }
        file.end_part();
        recorder.release(file.body.names.retained_bytes);
        if !file.has_events {
            return outcome.and(Err(ReadError::unreadable("the Callgrind file has no \"events:\" line")));
        }
        outcome
    }
}

fn is_ignored(line: &[u8]) -> bool {
    matches!(line.trim_ascii().first(), None | Some(b'#')) || line.starts_with(XDEBUG_SEPARATOR)
}

/// Splits a line such as `pid: 7`.
fn split_header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (key, rest) = line.split_at(line.iter().position(|byte| !byte.is_ascii_lowercase())?);
    Some((key, rest.strip_prefix(b":")?.trim_ascii())).filter(|_| !key.is_empty())
}

struct File<'a> {
    recorder: &'a Recorder,
    body: Body,
    part: Option<Part>,
    has_events: bool,
    /// The process and thread of the part that is being read, and those that the next part's header has given so far.
    ids: [Option<i64>; 2],
    next_ids: [Option<i64>; 2],
    /// The key of the line with which this file's producer ends every part.
    last_key: Option<&'static str>,
    has_part_ended: bool,
    omits_last_line_break: bool,
}

impl<'a> File<'a> {
    fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            body: Body::default(),
            part: None,
            has_events: false,
            ids: [None; 2],
            next_ids: [None; 2],
            last_key: None,
            has_part_ended: false,
            omits_last_line_break: false,
        }
    }

    fn read_line(&mut self, line: &[u8], number: u64, has_line_break: bool) -> Result<(), ReadError> {
        if is_ignored(line) {
            return Ok(());
        }
        if let Some((key, value)) = split_header(line) {
            return self.read_header(&lossy(key, self.recorder), &lossy(value, self.recorder), has_line_break);
        }
        if !has_line_break && !self.omits_last_line_break {
            // The part lacks its last line, which is reported, so this one is likely to be cut short.
            if self.last_key.is_some() {
                return Ok(());
            }
            let message = format!("line {number} has no line end, so its last cost may be cut short");
            self.recorder.report(DiagnosticCode::NoFinalNewline.warning(message));
        }
        if self.part.as_mut().and_then(|part| self.body.read(line, part, self.recorder)).is_none() {
            let start = line[..line.len().min(48)].escape_ascii();
            let message = format!("line {number} is not valid where it stands, and was skipped: \"{start}\"");
            self.recorder.report(DiagnosticCode::SkippedLine.loss(message));
        }
        Ok(())
    }

    fn read_header(&mut self, key: &str, value: &str, has_line_break: bool) -> Result<(), ReadError> {
        self.has_part_ended |= self.last_key == Some(key);
        match key {
            "version" if value.split('.').next().is_none_or(|major| !matches!(major, "0" | "1")) => {
                return Err(ReadError::unreadable(format!(
                    "only version 1 of Callgrind's format is read, not {value:.20}"
                )));
            }
            "creator" => {
                self.recorder.set_metadata("creator", value);
                self.omits_last_line_break = value == "yappi";
                let producers = [("callgrind-", "totals"), ("xtree-", "totals"), ("xdebug ", "summary")];
                self.last_key = producers.iter().find(|(name, _)| value.starts_with(name)).map(|(_, key)| *key);
            }
            // Cachegrind names no creator, and is the only one to describe itself before all else.
            "desc" if !self.has_events && self.last_key.is_none() && value.starts_with("I1 cache:") => {
                self.last_key = Some("summary");
            }
            // The arguments may hold secrets.
            "cmd" => self.recorder.set_metadata("program", value.split_ascii_whitespace().next()),
            "pid" => self.next_ids[0] = value.parse().ok(),
            "thread" => self.next_ids[1] = value.parse().ok(),
            "positions" => self.body.set_columns(value),
            "events" => self.begin_part(value)?,
            "totals" if has_line_break => self.check_totals(value),
            _ => {}
        }
        Ok(())
    }

    fn begin_part(&mut self, events: &str) -> Result<(), ReadError> {
        self.end_part();
        let events: Vec<_> = events.split_ascii_whitespace().take(MAX_EVENTS + 1).collect();
        if events.is_empty() {
            return Err(ReadError::unreadable("the \"events:\" line of the Callgrind file names no event"));
        }
        if events.len() > MAX_EVENTS {
            self.recorder.stop(LimitExceeded::fixed("the number of a Callgrind file's events", MAX_EVENTS));
        }
        self.part = Some(Part::new(&events, self.recorder));
        self.ids = self.next_ids;
        self.has_events = true;
        self.has_part_ended = false;
        Ok(())
    }

    fn check_totals(&self, stated: &str) {
        let Some(part) = &self.part else { return };
        let mut totals = stated.split_ascii_whitespace().map(|total| integer(total.as_bytes()));
        if part.totals.iter().any(|&sum| totals.next().unwrap_or(Some(0)) != Some(sum)) {
            let sums = part.totals.iter().join(" ");
            let message = format!("the costs add up to {sums}, but the file gives its totals as {stated:.400}");
            self.recorder.report(DiagnosticCode::UnreadableData.loss(message));
        }
    }

    fn end_part(&mut self) {
        let Some(part) = self.part.take() else { return };
        let [pid, tid] = self.ids;
        let name = tid.map(|tid| format!("thread {tid}")).or(pid.map(|pid| format!("process {pid}")));
        part.record(name.map(|name| self.recorder.track(&Track { pid, tid, ..Track::new(name, TrackKind::Thread) })));
        if let Some(key) = self.last_key.filter(|_| !self.has_part_ended) {
            let message = format!("the profile breaks off before its \"{key}:\" line");
            self.recorder.report(DiagnosticCode::Truncated.loss(message));
        }
    }
}
