//! Resolves a profile's samples against its tables.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, DiagnosticCode, Metric, MetricId, Sample, Site, SiteId};

use super::profile::Profile;
use super::summary::{Summary, ValueType};
use crate::common::protobuf::Value::Bytes;
use crate::common::protobuf::{WireError, fields, varints};
use crate::{ReadError, Recorder};

const UNKNOWN: &str = "[unknown]";

/// Hands each sample of one uncompressed profile to `take`, with the metric that `metric` gives for each sample type.
///
/// A sample of a few bytes can name deep stacks and long labels, so `admits` is asked about the size of each.
pub fn read_samples(
    bytes: &[u8],
    recorder: &Recorder,
    metric: impl Fn(&Summary, &ValueType) -> Metric,
    admits: impl Fn(u64) -> bool,
    mut take: impl FnMut(Sample),
) -> Result<Summary, ReadError> {
    let profile = &Profile::index(bytes, recorder);
    let mut summary = profile.summary().map_err(ReadError::Unreadable)?;
    let metrics = summary.sample_types.iter().map(|sample_type| recorder.metric(&metric(&summary, sample_type)));
    let mut resolver = Resolver { profile, metrics: metrics.collect(), frames: HashMap::default() };
    let mut walk = fields(profile.tables.intact);
    while let (offset, Some(Ok(field))) = (walk.offset(), walk.next()) {
        let (2, Bytes(message)) = field else { continue };
        let mut sample = Sample { time_ns: summary.time_unix_ns, ..Sample::default() };
        let mut labels = Labels::default();
        let filled = resolver.fill(&mut sample, &mut labels, message);
        if !admits(size_of_val(sample.stack.as_slice()) as u64 + labels.bytes) {
            break;
        }
        match filled {
            Ok(()) => {
                labels.append_to(&mut sample.labels);
                take(sample);
                summary.samples += 1;
            }
            Err(Fault::Limit(limit)) => recorder.stop(limit),
            Err(fault) => {
                let message = format!("the sample at byte {offset} is lost: {fault}");
                recorder.report(DiagnosticCode::BadSample.loss(message));
            }
        }
        if recorder.stopped().is_some() {
            break;
        }
    }
    Ok(summary)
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
        match profile.tables.locations.get(&id) {
            Some(location) => stack.extend(&*self.frames.entry(id).or_insert_with(|| frames(profile, location))),
            None => stack.push(profile.recorder.site(&undefined(profile, "location"))),
        }
    }
}

fn frames(profile: &Profile, location: &[u8]) -> Vec<SiteId> {
    // Indexing has already walked the location's fields, so this cannot fail.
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
    let &[name, system_name, file] = profile.tables.functions.get(&function)?;
    let name = profile.string(if name == 0 { system_name } else { name })?;
    Some(Site::at(name, profile.string(file).unwrap_or_default(), u32::try_from(line).unwrap_or(0)))
}

/// Names a frame that has no symbol by its binary in brackets, as pprof does, or else by its address.
fn name_without_symbol(profile: &Profile, mapping: u64, address: u64) -> String {
    let binary = profile.tables.mappings.get(&mapping).and_then(|&file| profile.string(file)).unwrap_or_default();
    match binary.rsplit('/').next().unwrap_or_default() {
        "" if address == 0 => UNKNOWN.to_owned(),
        "" => format!("{address:#x}"),
        name => format!("[{name}]"),
    }
}

fn undefined(profile: &Profile, what: &str) -> Site {
    let message = format!("a stack refers to a {what} that the profile does not define; it is shown as {UNKNOWN}");
    profile.recorder.report(DiagnosticCode::UnknownFrame.warning(message));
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
            profile.recorder.report(DiagnosticCode::UnknownLabel.warning(message));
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
