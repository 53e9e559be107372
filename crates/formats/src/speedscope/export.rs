//! Writes one metric of a session as a speedscope file, with a sampled profile for each track.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use serde_json::json;
use tracedock_analysis::{Grouping, Recording, Stacks, WeightedStack};
use tracedock_model::SiteId;

use crate::common::events::loss_note;
use crate::{Export, ExportOptions};

pub const EXPORT: Export = Export {
    name: "speedscope",
    content_type: "application/json",
    extension: "speedscope.json",
    suits: |recording| Stacks::exist_in(recording),
    write,
};

const SCHEMA: &str = "https://www.speedscope.app/file-format-schema.json";

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Profile<'a> {
    name: &'a str,
    unit: &'a str,
    start_value: i64,
    end_value: i64,
    samples: Vec<&'a [SiteId]>,
    weights: Vec<i64>,
}

fn write(recording: &dyn Recording, options: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let stacks = Stacks::new(recording, options.metric.as_deref())?.only_chosen();
    let catalog = recording.catalog();
    let metric = stacks.chosen();
    let unit = match metric.unit.as_str() {
        "ns" => "nanoseconds",
        "bytes" => "bytes",
        _ => "none",
    };
    let mut out = BufWriter::with_capacity(64 << 10, out);
    // Nothing is written until the first stacks are gathered, so that a lack of memory can still be an error reply.
    let mut has_begun = false;
    stacks.scan(Grouping::Tracks, |chunk| {
        chunk.chunk_by(|left, right| left.0.track == right.0.track).try_for_each(|stacks| {
            if std::mem::replace(&mut has_begun, true) {
                out.write_all(b",")?;
            } else {
                write_head(recording, &mut out)?;
            }
            let name = stacks[0].0.track.map_or(&metric.name, |track| &catalog.track(track).name);
            out.write_all(b"\n")?;
            Ok(serde_json::to_writer(&mut out, &profile(name, unit, stacks))?)
        })
    })?;
    if !has_begun {
        write_head(recording, &mut out)?;
    }
    out.write_all(b"\n]}\n")?;
    out.flush()
}

fn write_head(recording: &dyn Recording, out: &mut impl Write) -> io::Result<()> {
    let name = json!(recording.about().name);
    let loss = loss_note::as_json_member(recording);
    write!(out, r#"{{"$schema":"{SCHEMA}","exporter":"tracedock",{loss}"name":{name},"shared":{{"frames":"#)?;
    // A site's id is its frame's index.
    let frames = recording.catalog().sites().map(|(_, site)| Frame {
        name: &site.name,
        file: &site.file,
        line: Some(site.line).filter(|&line| line > 0),
    });
    serde_json::to_writer(&mut *out, &frames.collect::<Vec<_>>())?;
    out.write_all(br#"},"profiles":["#)
}

fn profile<'a>(name: &'a str, unit: &'a str, stacks: &'a [WeightedStack]) -> Profile<'a> {
    let (samples, weights): (_, Vec<_>) = stacks.iter().map(|(stack, values)| (&*stack.frames, values[0])).unzip();
    let end_value = weights.iter().copied().fold(0, i64::saturating_add);
    Profile { name, unit, start_value: 0, end_value, samples, weights }
}
