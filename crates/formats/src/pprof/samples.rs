//! Resolves a profile's samples against its tables.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, Diagnostic, DiagnosticCode, Metric, MetricId, Sample, Site, SiteId};

use super::ValueType;
use super::profile::Profile;
use crate::common::protobuf::Value::Bytes;
use crate::common::protobuf::{WireError, fields, varints};

const UNKNOWN: &str = "[unknown]";

/// Hands each sample to `take`, and returns how many there were.
pub fn resolve(
    profile: &Profile,
    metrics: Vec<MetricId>,
    time_ns: Option<i64>,
    admits: impl Fn(u64) -> bool,
    mut take: impl FnMut(Sample),
) -> u64 {
    let recorder = profile.recorder;
    let mut resolver = Resolver { profile, metrics, frames: HashMap::default() };

    let mut recorded = 0;
    let mut walk = fields(profile.intact);
    while let (offset, Some(Ok(field))) = (walk.offset(), walk.next()) {
        let (2, Bytes(message)) = field else { continue };
        let mut sample = Sample { time_ns, ..Sample::default() };
        let mut labels = Labels::default();
        let filled = resolver.fill(&mut sample, &mut labels, message);
        if !admits(size_of_val(sample.stack.as_slice()) as u64 + labels.bytes) {
            break;
        }
        match filled {
            Ok(()) => {
                labels.append_to(&mut sample.labels);
                take(sample);
                recorded += 1;
            }
            Err(Fault::Limit(limit)) => recorder.stop(limit),
            Err(fault) => {
                recorder.report(Diagnostic::loss(
                    DiagnosticCode::BadSample,
                    format!("the sample at byte {offset} is lost: {fault}"),
                ));
            }
        }
        if recorder.stopped().is_some() {
            break;
        }
    }
    recorded
}

pub fn metric(ValueType { name, unit }: &ValueType) -> Metric {
    let unit = if unit == "nanoseconds" { "ns" } else { unit };
    // Go's runtime profiles of what exists now, the heap profile of Node's pprof package, and Java's live objects.
    let snapshots = ["goroutine", "goroutines", "goroutineleak", "threadcreate", "objects", "space", "live"];
    let is_snapshot = name.starts_with("inuse_") || snapshots.contains(&name.as_str());
    if is_snapshot { Metric::snapshot(name, unit) } else { Metric::sum(name, unit) }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Wire(#[from] WireError),
    #[error(transparent)]
    Limit(#[from] LimitExceeded),
    #[error("it has {values} values for {types} sample types")]
    Values { values: usize, types: usize },
}

struct Resolver<'a> {
    profile: &'a Profile<'a>,
    metrics: Vec<MetricId>,
    /// Each location's frames, the innermost inlined one first.
    frames: HashMap<u64, Vec<SiteId>>,
}

impl Resolver<'_> {
    fn fill(&mut self, sample: &mut Sample, labels: &mut Labels, message: &[u8]) -> Result<(), Fault> {
        let limits = self.profile.recorder.limits();
        let max_depth = usize::from(limits.max_depth);
        let mut values = 0;
        for field in fields(message) {
            match field? {
                (1, locations) => locations.each_varint(|location| {
                    if sample.stack.len() <= max_depth {
                        self.append_frames(location, &mut sample.stack);
                    }
                })?,
                (2, numbers) => numbers.each_varint(|value| {
                    sample.values.extend(self.metrics.get(values).map(|&metric| (metric, value as i64)));
                    values += 1;
                })?,
                (3, Bytes(label)) => labels.add(self.profile, varints(label, [1, 2, 3])?)?,
                _ => {}
            }
        }
        if sample.stack.len() > max_depth {
            return Err(LimitExceeded::count("the depth of a stack", limits.max_depth.into(), "max-depth").into());
        }
        if values != self.metrics.len() {
            return Err(Fault::Values { values, types: self.metrics.len() });
        }
        Ok(())
    }

    fn append_frames(&mut self, id: u64, stack: &mut Vec<SiteId>) {
        let profile = self.profile;
        match profile.locations.get(&id) {
            Some(location) => stack.extend(&*self.frames.entry(id).or_insert_with(|| frames(profile, location))),
            None => stack.push(profile.recorder.site(&undefined(profile, "location"))),
        }
    }
}

fn frames(profile: &Profile, location: &[u8]) -> Vec<SiteId> {
    // The location's own fields were walked when it was indexed.
    let [mapping, address] = varints(location, [2, 3]).unwrap_or_default();
    let mut frames = Vec::new();
    for field in fields(location).flatten() {
        let (4, Bytes(line)) = field else { continue };
        let mut site = source_line(profile, line).unwrap_or_else(|| undefined(profile, "function"));
        if site.name.is_empty() {
            site.name = name_without_symbol(profile, mapping, address);
        }
        frames.push(profile.recorder.site(&site));
    }
    if frames.is_empty() {
        frames.push(profile.recorder.site(&Site::named(name_without_symbol(profile, mapping, address))));
    }
    frames
}

fn source_line(profile: &Profile, line: &[u8]) -> Option<Site> {
    let [function, line] = varints(line, [1, 2]).ok()?;
    let &[name, system_name, file] = profile.functions.get(&function)?;
    let name = profile.string(if name == 0 { system_name } else { name })?;
    Some(Site::at(name, profile.string(file).unwrap_or_default(), u32::try_from(line).unwrap_or(0)))
}

/// The binary's name in brackets, as pprof shows it.
fn name_without_symbol(profile: &Profile, mapping: u64, address: u64) -> String {
    let binary = profile.mappings.get(&mapping).and_then(|&file| profile.string(file)).unwrap_or_default();
    match binary.rsplit('/').next().unwrap_or_default() {
        "" if address == 0 => UNKNOWN.to_owned(),
        "" => format!("{address:#x}"),
        name => format!("[{name}]"),
    }
}

fn undefined(profile: &Profile, what: &str) -> Site {
    let message = format!("a stack refers to a {what} that the profile does not define; it is shown as {UNKNOWN}");
    profile.recorder.report(Diagnostic::warning(DiagnosticCode::UnknownFrame, message));
    Site::named(UNKNOWN)
}

/// The labels of one sample. A key may have several values.
#[derive(Default)]
struct Labels {
    values: BTreeMap<String, Vec<serde_json::Value>>,
    bytes: u64,
}

impl Labels {
    fn add(&mut self, profile: &Profile, [key, text, number]: [u64; 3]) -> Result<(), LimitExceeded> {
        let (Some(key), Some(string)) = (profile.string(key), profile.string(text)) else {
            let message = "a label refers to a string that the profile does not hold, and is left out";
            profile.recorder.report(Diagnostic::warning(DiagnosticCode::UnknownLabel, message));
            return Ok(());
        };
        let limit = profile.recorder.limits().max_name_length;
        self.bytes += (key.len() + string.len() + size_of::<serde_json::Value>()) as u64;
        if self.bytes > limit {
            return Err(LimitExceeded::bytes("the size of one sample's labels", limit, "max-name-length"));
        }
        let value = if text == 0 { (number as i64).into() } else { string.into() };
        self.values.entry(key.into()).or_default().push(value);
        Ok(())
    }

    fn append_to(self, labels: &mut Attributes) {
        for (key, values) in self.values {
            match values.as_slice() {
                [value] => labels.push(&key, value),
                several => labels.push(&key, several),
            }
        }
    }
}
