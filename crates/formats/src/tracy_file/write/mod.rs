//! Writes a session as a file of version 0.10.0, which every Tracy from 0.10 on opens.
//!
//! Every table and count comes before the events that it describes. So the session is first gathered into scratch
//! files, which is also where it is refused if the format cannot hold it, and only then is the first byte written.

mod events;
mod locks;
mod memory;
mod out;
mod stacks;
mod strings;
mod tables;
mod zones;

use std::io::{self, Write};

use events::{Frames, Messages, Plots, Samples};
use locks::Locks;
use memory::Memory;
use out::Out;
use serde_json::Value;
use strings::plain_text;
use tables::Tables;
use tracedock_analysis::Recording;
use tracedock_model::{Interval, IntervalKind, Site, Source};
use zones::Zones;

use super::layout::CPU_LISTS;
use super::scratch::ScratchBuffer;
use crate::common::events::loss_note;

/// Tracy reads each text of the header into a buffer of 1024 bytes.
const MAX_HEADER_TEXT_BYTES: usize = 1023;

pub fn write(recording: &dyn Recording, sink: &mut dyn Write) -> io::Result<()> {
    let tables = &mut Tables::new(recording);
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
    // Messages are gathered last, since only their texts may lie beyond the strings that 24 bits can number.
    let mut messages = Messages::gather(recording, tables)?;
    let (source_count, mut sources) = gather_sources(recording)?;
    if tables.has_open_end {
        // The viewer draws what is open up to the file's last time, which in a hang no event reaches.
        let about = recording.about();
        tables.include_time(about.clip.map_or(about.end_ns, |(_, to_ns)| to_ns.min(about.end_ns)));
    }
    if tables.stacks.left_out > 0 {
        tables.notes.insert("call stacks beyond Tracy's limits left out", tables.stacks.left_out);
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
    out.empty_lists(3).u64(source_count).copy_from(&mut sources)?;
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
    let track = tables.catalog.tracks().find(|(_, track)| track.tid.is_some_and(|tid| crash["thread"] == tid));
    let thread = tables.thread(track.map(|(id, _)| id))?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let site = |frame: &Value| {
        Site::at(text(&frame["name"]), text(&frame["file"]), frame["line"].as_u64().unwrap_or(0) as u32)
    };
    let frames: Vec<_> = crash["stack"].as_array().into_iter().flatten().map(site).collect();
    let stack = tables.stacks.add_sites(&frames, &mut tables.strings)?;
    let reason = tables.strings.key(reason)?;
    // The zones that were open should reach the crash, but a slice that has none is not stretched to it.
    if let Some(time_ns) = time_ns.filter(|_| tables.has_open_end) {
        tables.include_time(time_ns);
    }
    Ok(Some(Crash { tid: tables.threads.list[thread].tid, time_ns, reason, stack }))
}

fn gather_sources(recording: &dyn Recording) -> io::Result<(u64, ScratchBuffer)> {
    let mut count = 0;
    let mut sources = ScratchBuffer::default();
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
