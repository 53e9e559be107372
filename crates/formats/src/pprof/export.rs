//! Writes a session as one gzipped profile with all its metrics.
//!
//! Repeated fields may be interleaved, so each string, function and location is written when it is first needed.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use tracedock_analysis::{Grouping, Recording, Stack, Stacks};
use tracedock_model::{Catalog, Metric, SiteId};

use crate::common::events::loss_note;
use crate::common::input::text::name_or_unnamed;
use crate::common::protobuf::Encoder;
use crate::{Export, ExportOptions};

pub const EXPORT: Export = Export {
    name: "pprof",
    content_type: "application/gzip",
    extension: "pb.gz",
    suits: |recording| Stacks::exist_in(recording),
    write,
};

const MAPPING_ID: u64 = 1;
const WRITE_BYTES: usize = 64 << 10;

fn write(recording: &dyn Recording, options: &ExportOptions, out: &mut dyn Write) -> io::Result<()> {
    let stacks = Stacks::new(recording, options.metric.as_deref())?;
    let mut out = GzEncoder::new(out, Compression::fast());
    let mut writer = Writer {
        catalog: recording.catalog(),
        profile: Encoder::default(),
        strings: HashMap::default(),
        string_count: 0,
        functions: HashMap::default(),
        locations: HashSet::default(),
    };
    writer.write_header(recording, &stacks);
    stacks.scan(Grouping::TracksAndLabels, |chunk| {
        for (stack, values) in chunk {
            writer.write_sample(stack, values);
            if writer.profile.as_bytes().len() >= WRITE_BYTES {
                out.write_all(writer.profile.as_bytes())?;
                writer.profile.clear();
            }
        }
        // Labels are unbounded, and the table may hold a string twice. Only the empty one has a fixed place.
        writer.strings.retain(|string, _| string.is_empty());
        Ok(())
    })?;
    out.write_all(writer.profile.as_bytes())?;
    out.finish()?.flush()
}

/// Drops a metric's `block_` or `mutex_` prefix unless the session has both kinds, so that it is named as Go names it.
fn type_name<'a>(metric: &'a Metric, all: &[Metric]) -> &'a str {
    let is_alone = || all.iter().filter(|other| other.sample_type() == metric.sample_type()).count() == 1;
    if metric.accumulates_in_go() && is_alone() { metric.sample_type() } else { &metric.name }
}

struct Writer<'a> {
    catalog: &'a Catalog,
    profile: Encoder,
    strings: HashMap<String, u64>,
    string_count: u64,
    /// Function ids, by name and file.
    functions: HashMap<(&'a str, &'a str), u64>,
    locations: HashSet<SiteId>,
}

impl Writer<'_> {
    fn write_header(&mut self, recording: &dyn Recording, stacks: &Stacks) {
        self.string("");
        for metric in stacks.metrics() {
            let name = self.string(type_name(metric, stacks.metrics()));
            let unit = self.string(if metric.unit == "ns" { "nanoseconds" } else { &metric.unit });
            self.profile.message(1, |sample_type| sample_type.uint(1, name).uint(2, unit));
        }
        let about = recording.about();
        let program = self.string(&about.name);
        let default_type = self.string(type_name(stacks.chosen(), stacks.metrics()));
        // The flags say that functions, files, lines and inlining are known, so pprof looks for no binary.
        self.profile.message(3, |mapping| {
            (7..=10).fold(mapping.uint(1, MAPPING_ID).uint(5, program), |mapping, flag| mapping.uint(flag, 1))
        });
        let (first_ns, last_ns) = about.range.bounds().unwrap_or_default();
        let (first_ns, last_ns) = about.clip.map_or((first_ns, last_ns.max(about.end_ns)), |(from_ns, to_ns)| {
            let first_ns = first_ns.max(from_ns);
            (first_ns, about.end_ns.min(to_ns).max(first_ns))
        });
        let mut duration_ns = last_ns.saturating_sub(first_ns);
        // A reader tells running totals from their growth by whether the profile has a duration.
        if stacks.metrics().iter().any(Metric::is_running_total) {
            duration_ns = 0;
        } else if stacks.metrics().iter().any(Metric::accumulates_in_go) {
            duration_ns = duration_ns.max(1);
        }
        self.profile.int(9, about.started_at_unix_ns.saturating_add(first_ns)).int(10, duration_ns);
        if let Some(note) = loss_note::of(recording) {
            let comment = self.string(&note);
            self.profile.packed(13, [comment]);
        }
        self.profile.uint(14, default_type);
    }

    fn write_sample(&mut self, stack: &Stack, values: &[i64]) {
        let locations: Vec<_> = stack.frames.iter().rev().map(|&site| self.location(site)).collect();
        let mut sample = Encoder::default();
        sample.packed(1, locations).packed(2, values.iter().map(|&value| value as u64));
        let mut labels = stack.labels.to_map();
        if let Some(track) = stack.track {
            labels.entry("thread").or_insert_with(|| self.catalog.track(track).name.as_str().into());
        }
        for (key, value) in &labels {
            let key = self.string(key);
            for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                // pprof drops a numeric label that is 0 and has no unit, so the default unit, the key, is written.
                sample.message(3, |label| match (value.as_i64(), value) {
                    (Some(number), _) => label.uint(1, key).int(3, number).uint(4, key),
                    (None, Value::String(text)) => label.uint(1, key).uint(2, self.string(text)),
                    (None, other) => label.uint(1, key).uint(2, self.string(&other.to_string())),
                });
            }
        }
        self.profile.bytes(2, sample.as_bytes());
    }

    fn location(&mut self, id: SiteId) -> u64 {
        let location_id = u64::from(id.0) + 1;
        if self.locations.insert(id) {
            let site = self.catalog.site(id);
            let new_id = self.functions.len() as u64 + 1;
            let function_id = *self.functions.entry((&site.name, &site.file)).or_insert(new_id);
            if function_id == new_id {
                let name = self.string(name_or_unnamed(&site.name));
                let file = self.string(&site.file);
                self.profile.message(5, |function| function.uint(1, function_id).uint(2, name).uint(4, file));
            }
            self.profile.message(4, |location| {
                location.uint(1, location_id).uint(2, MAPPING_ID);
                location.message(4, |line| line.uint(1, function_id).uint(2, site.line.into()))
            });
        }
        location_id
    }

    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        self.profile.bytes(6, text);
        self.strings.insert(text.to_owned(), self.string_count);
        self.string_count += 1;
        self.string_count - 1
    }
}
