//! Writes a session as a file of version 0.10.0, which every Tracy from 0.10 on opens.
//!
//! Every table and count comes before the events that it describes. So the session is first gathered into scratch
//! files, which is also where it is refused if the format cannot hold it, and only then is the first byte written.

mod events;
mod locks;
mod memory;
mod out;
mod stacks;
mod tables;
mod zones;

use std::collections::BTreeMap;
use std::io::{self, Write};

use events::{Frames, Messages, Plots, Samples};
use locks::Locks;
use memory::Memory;
use out::Out;
use serde_json::Value;
use stacks::Stacks;
use tables::{Locations, Strings, Threads};
use tracedock_analysis::Recording;
use tracedock_model::{Catalog, Interval, IntervalKind, Site, Source};
use zones::Zones;

use super::scratch::Tape;
use super::{CPU_LISTS, TIME_LIMIT_NS};
use crate::common::events::loss_note;

/// The end of something that never ended.
const NEVER: i64 = i64::MAX;
/// Tracy reads each text of the header into a buffer of 1024 bytes.
const MAX_HEADER_TEXT_BYTES: usize = 1023;

/// What all kinds of event share while they are gathered.
struct Tables<'a> {
    catalog: &'a Catalog,
    strings: Strings,
    locations: Locations,
    threads: Threads,
    stacks: Stacks,
    range: Option<(i64, i64)>,
    has_open_end: bool,
    /// What did not go into the file as it was, and how many. The viewer shows it as app info.
    notes: BTreeMap<&'static str, u64>,
}

impl Tables<'_> {
    /// Every time of an event passes through here.
    #[inline]
    fn cover(&mut self, time_ns: i64) -> i64 {
        let time_ns = time_ns.min(NEVER - 1);
        let (first_ns, last_ns) = self.range.unwrap_or((time_ns, time_ns));
        self.range = Some((first_ns.min(time_ns), last_ns.max(time_ns)));
        time_ns
    }

    fn cover_interval(&mut self, start_ns: i64, duration_ns: Option<i64>) -> (i64, i64) {
        self.has_open_end |= duration_ns.is_none();
        let end_ns = duration_ns.map(|duration_ns| start_ns.saturating_add(duration_ns.max(0)));
        (self.cover(start_ns), end_ns.map_or(NEVER, |end_ns| self.cover(end_ns)))
    }

    fn note(&mut self, what: &'static str) {
        *self.notes.entry(what).or_default() += 1;
    }

    /// What to add to every time. Offsets are kept as they are wherever the format can hold them.
    fn shift_ns(&self) -> io::Result<i64> {
        let (first_ns, last_ns) = self.range.unwrap_or_default();
        let length_ns = last_ns.abs_diff(first_ns);
        if length_ns >= TIME_LIMIT_NS as u64 {
            let hours = length_ns / 3_600_000_000_000;
            return Err(refusal(format!("the events cover {hours} hours and a Tracy file holds at most 39")));
        }
        Ok(if first_ns < 0 || last_ns >= TIME_LIMIT_NS { first_ns.wrapping_neg() } else { 0 })
    }
}

fn refusal(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{why}; download a shorter time range or another format"))
}

pub fn write(recording: &dyn Recording, sink: &mut dyn Write) -> io::Result<()> {
    let tables = &mut Tables {
        catalog: recording.catalog(),
        strings: Strings::default(),
        locations: Locations::default(),
        threads: Threads::new(recording),
        stacks: Stacks::default(),
        range: None,
        has_open_end: false,
        notes: BTreeMap::new(),
    };
    let mut zones = Zones::gather(recording, tables)?;
    let mut frames = Frames::new(tables)?;
    let mut locks = Locks::default();
    recording.each(|interval: Interval| match interval.kind {
        IntervalKind::Frame => frames.add(tables, &interval),
        IntervalKind::LockWait | IntervalKind::LockHold => locks.add(tables, &interval),
        IntervalKind::Section => {
            tables.note("sections left out");
            Ok(())
        }
    })?;
    frames.find_gaps()?;
    let mut memory = Memory::gather(recording, tables)?;
    let mut plots = Plots::gather(recording, tables, &memory)?;
    let mut samples = Samples::gather(recording, tables)?;
    let crash = gather_crash(recording, tables)?;
    // Last, since their texts alone may lie beyond the strings that 24 bits can number.
    let mut messages = Messages::gather(recording, tables)?;
    let (source_count, mut sources) = gather_sources(recording)?;
    if tables.has_open_end {
        // The viewer draws what is open up to the file's last time, which in a hang no event reaches.
        let about = recording.about();
        tables.cover(about.clip.map_or(about.end_ns, |(_, to_ns)| to_ns.min(about.end_ns)));
    }
    let shift_ns = tables.shift_ns()?;
    let app_info = gather_app_info(recording, tables, shift_ns)?;

    let mut out = Out::new(sink, shift_ns)?;
    write_header(&mut out, recording, tables, samples.period_ns);
    match crash {
        Some(Crash { tid, time_ns, reason, stack }) => {
            let time_ns = out.shifted(time_ns.unwrap_or(tables.range.unwrap_or_default().1));
            out.u64(tid).i64(time_ns).u64(reason).u32(stack)
        }
        None => out.bytes(&[0; 28]),
    };
    frames.write(&mut out)?;
    tables.strings.write(&mut out)?;
    tables.threads.write(&mut out)?;
    tables.locations.write(&mut out)?;
    locks.write(&mut out)?;
    messages.write(&mut out)?;
    zones.write_threads(&mut out, &tables.threads, &mut messages, &mut samples)?;
    zones.write_gpu_contexts(&mut out, &tables.threads)?;
    plots.write(&mut out)?;
    memory.write(&mut out)?;
    tables.stacks.write(&mut out)?;
    out.count(app_info.len());
    app_info.into_iter().try_for_each(|line| out.reference(line).send())?;
    // No frame images or their dictionary, context switches by thread, in all or by CPU, processes or running times.
    out.u32(0).empty_lists(3 + CPU_LISTS + 2);
    tables.stacks.write_symbols(&mut out)?;
    // No machine code, symbols by address or hardware samples.
    out.empty_lists(3).u64(source_count).tape(&mut sources)?;
    out.finish()
}

fn write_header(out: &mut Out, recording: &dyn Recording, tables: &Tables, sampling_period_ns: i64) {
    let about = recording.about();
    let fact = |key: &str| about.metadata.get(key).unwrap_or(&Value::Null);
    let last_time_ns = tables.range.map_or(0, |(_, last_ns)| out.shifted(last_ns)).max(1);
    // The queue's delay, the timer's resolution and multiplier, and after the last time the frames before the capture.
    out.bytes(b"tracy").bytes(&[0, 10, 0]).i64(0).i64(1).f64(1.0).i64(last_time_ns).u64(0);
    // The CPU's architecture, id and maker are unknown, and the capture was not on demand.
    out.u64(fact("pid").as_u64().unwrap_or(0)).i64(sampling_period_ns).bytes(&[0; 18]);

    let text = |out: &mut Out, text: &str| {
        let text = &text[..text.floor_char_boundary(MAX_HEADER_TEXT_BYTES)];
        out.count(text.len()).bytes(text.as_bytes());
    };
    text(out, &about.name);
    text(out, fact("program").as_str().unwrap_or(&about.name));
    let zero_unix_ns = about.started_at_unix_ns.saturating_sub(out.shifted(0));
    out.i64(zero_unix_ns.max(0) / 1_000_000_000).u64(0);
    let host = fact("host").as_object().into_iter().flatten();
    text(out, &host.map(|(key, value)| format!("{key}: {}\n", plain_text(value))).collect::<String>());
    // The CPU's topology.
    out.empty_lists(1);
}

struct Crash {
    tid: u64,
    time_ns: Option<i64>,
    reason: u64,
    stack: u32,
}

fn gather_crash(recording: &dyn Recording, tables: &mut Tables) -> io::Result<Option<Crash>> {
    let Some(crash) = recording.about().metadata.get("crash") else { return Ok(None) };
    let reason = crash["reason"].as_str().unwrap_or_default();
    let time_ns = crash["time_ns"].as_i64().filter(|&time_ns| time_ns >= 0);
    let track = tables
        .catalog
        .tracks()
        .find(|(_, track)| track.tid.is_some_and(|tid| crash["thread"] == tid))
        .map(|(id, _)| id);
    let thread = tables.thread(track)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let site = |frame: &Value| {
        Site::at(text(&frame["name"]), text(&frame["file"]), frame["line"].as_u64().unwrap_or(0) as u32)
    };
    let frames: Vec<_> = crash["stack"].as_array().into_iter().flatten().map(site).collect();
    let stack = tables.stack_of_sites(&frames)?;
    let reason = tables.strings.key(reason)?;
    // The zones that were open should reach the crash, but a slice that has none is not stretched to it.
    if let Some(time_ns) = time_ns.filter(|_| tables.has_open_end) {
        tables.cover(time_ns);
    }
    Ok(Some(Crash { tid: tables.threads.list[thread].tid, time_ns, reason, stack }))
}

fn gather_sources(recording: &dyn Recording) -> io::Result<(u64, Tape)> {
    let mut count = 0;
    let mut sources = Tape::default();
    recording.each(|Source { file, text }| {
        count += 1;
        [file, text].iter().try_for_each(|part| {
            sources.append(&u32::try_from(part.len()).map_err(io::Error::other)?.to_le_bytes())?;
            sources.append(part.as_bytes())
        })
    })?;
    Ok((count, sources))
}

fn gather_app_info(recording: &dyn Recording, tables: &mut Tables, shift_ns: i64) -> io::Result<Vec<u64>> {
    let about = recording.about();
    let own = about.metadata.get("app_info").and_then(Value::as_array).into_iter().flatten().map(plain_text);
    let whole_kinds = [("flows", about.counts.flows), ("steps", about.counts.steps)];
    let whole_kinds = whole_kinds.iter().filter(|(_, count)| *count > 0).map(|(what, _)| format!("{what} left out"));
    let shift = (shift_ns != 0).then(|| format!("every time was moved by {shift_ns} ns"));
    let notes = tables.notes.iter().map(|(what, count)| format!("{what}: {count}")).chain(whole_kinds).chain(shift);
    let lines = own.chain(loss_note::of(recording)).chain(notes.map(|note| format!("Tracedock export: {note}")));
    lines.map(|line| tables.strings.position(&line)).collect()
}

fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The value of a `color` attribute as the file has it, with red in the low byte.
fn parse_color(value: &Value) -> Option<u32> {
    let digits = value.as_str()?.strip_prefix('#').filter(|digits| digits.len() == 6)?;
    u32::from_str_radix(digits, 16).ok().map(|rgb| rgb.swap_bytes() >> 8)
}
