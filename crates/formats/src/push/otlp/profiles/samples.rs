//! Resolves a profile's samples against the dictionary.

use foldhash::HashMap;
use opentelemetry_proto::tonic::profiles::v1development as proto;
use tracedock_model::limits::Limits;
use tracedock_model::{Attributes, DiagnosticCode, Event, InputError, MetricId, Sample, Site, SiteId};

use super::SERVICE;
use super::dictionary::Dictionary;
use super::groups::Part;
use super::types::Measure;
use crate::Recorder;
use crate::push::counts::Failures;
use crate::push::otlp::raw::Raw;
use crate::push::otlp::values::{hex, time_ns, to_attributes};

/// What all the samples of a request may still use.
pub struct Allowance {
    failures: Failures,
    /// The memory for the copies of samples that have several times.
    copy_bytes: u64,
}

impl Allowance {
    pub fn new(limits: &Limits) -> Self {
        Self { failures: Failures::default(), copy_bytes: limits.max_batch_size }
    }
}

pub struct Samples<'a> {
    recorder: &'a Recorder,
    dictionary: &'a Dictionary<'a>,
    allowance: &'a mut Allowance,
    /// The metrics of the part that is being recorded.
    metrics: Vec<(MetricId, i64)>,
    /// Each location's frames, the innermost inlined one first.
    frames: HashMap<i32, Vec<SiteId>>,
}

impl<'a> Samples<'a> {
    pub fn new(recorder: &'a Recorder, dictionary: &'a Dictionary<'a>, allowance: &'a mut Allowance) -> Self {
        Self { recorder, dictionary, allowance, metrics: Vec::new(), frames: HashMap::default() }
    }

    pub fn record(&mut self, part: &Part) -> Result<(), InputError> {
        let recorder = self.recorder;
        self.metrics = part.measure.metrics.iter().map(|(metric, scale)| (recorder.metric(metric), *scale)).collect();
        // An empty snapshot needs a sample of 0, or else queries would show the previous snapshot as the latest.
        if part.samples.is_empty() {
            recorder.push(Sample { time_ns: Some(part.measure.time_ns), values: self.values(0)?, ..Sample::default() });
        }
        for sample in part.samples.iter().take_while(|_| recorder.stopped().is_none()) {
            match self.record_sample(*sample, part) {
                Err(InputError::Unreadable(reason)) => {
                    let loss = DiagnosticCode::BadSample.loss(format!("a sample is lost: {reason}"));
                    self.allowance.failures.report(recorder, loss);
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn record_sample(&mut self, sample: Raw, part: &Part) -> Result<(), InputError> {
        let sample: proto::Sample = self.dictionary.decode(sample)?;
        let mut observations = observations(&sample, &part.measure)?;
        let labels = self.labels(&sample, part)?;
        let stack = self.stack(sample.stack_index)?;
        let template = Sample { stack, labels, values: self.values(0)?, ..Sample::default() };
        let copy_bytes = (observations.len() as u64 - 1) * Sample::weight(std::slice::from_ref(&template)) as u64;
        match self.allowance.copy_bytes.checked_sub(copy_bytes) {
            Some(left) => self.allowance.copy_bytes = left,
            None => {
                let message = "the request has more times than fit in memory (--max-batch-size), so some samples have all \
                               their values at their first time";
                self.recorder.report(DiagnosticCode::BadTimes.warning(message));
                observations = vec![(observations[0].0, observations.iter().map(|(_, value)| value).sum())];
            }
        }
        for (time_ns, value) in observations {
            self.recorder.push(Sample { time_ns: Some(time_ns), values: self.values(value)?, ..template.clone() });
        }
        Ok(())
    }

    fn values(&self, value: i128) -> Result<Vec<(MetricId, i64)>, InputError> {
        let too_large =
            || InputError::Unreadable(format!("its value {value} times the period needs more than 64 bits"));
        let scale_by = |scale| i64::try_from(value).ok()?.checked_mul(scale);
        self.metrics.iter().map(|&(metric, scale)| Ok((metric, scale_by(scale).ok_or_else(too_large)?))).collect()
    }

    fn labels(&self, sample: &proto::Sample, part: &Part) -> Result<Attributes, InputError> {
        let mut labels = part.labels.clone();
        labels.extend(self.dictionary.attributes(&sample.attribute_indices)?);
        labels.remove(SERVICE);
        let link: proto::Link = self.dictionary.get(&self.dictionary.links, sample.link_index)?;
        for (name, id) in [("span_id", link.span_id), ("trace_id", link.trace_id)] {
            // An id of zeros is no id.
            if id.iter().any(|byte| *byte != 0) {
                labels.insert(name.to_owned(), hex(&id).into());
            }
        }
        Ok(to_attributes(labels))
    }

    fn stack(&mut self, index: i32) -> Result<Vec<SiteId>, InputError> {
        let proto::Stack { location_indices } = self.dictionary.get(&self.dictionary.stacks, index)?;
        let mut stack = Vec::new();
        for location in location_indices {
            if !self.frames.contains_key(&location) {
                self.frames.insert(location, self.frames_of(location)?);
            }
            stack.extend(&self.frames[&location]);
            self.recorder.limits().check_stack(stack.len())?;
        }
        self.dictionary.charge(size_of_val(&*stack))?;
        Ok(stack)
    }

    fn frames_of(&self, index: i32) -> Result<Vec<SiteId>, InputError> {
        let dictionary = self.dictionary;
        let location: proto::Location = dictionary.get(&dictionary.locations, index)?;
        let lines = if location.lines.is_empty() { &[proto::Line::default()][..] } else { &location.lines };
        let frame = |line: &proto::Line| {
            let function: proto::Function = dictionary.get(&dictionary.functions, line.function_index)?;
            let name = match [function.name_strindex, function.system_name_strindex] {
                [0, 0] => self.name_without_symbol(&location)?,
                [0, name] | [name, _] => dictionary.string(name)?,
            };
            let file = dictionary.string(function.filename_strindex)?;
            Ok(self.recorder.site(&Site::at(name, file, u32::try_from(line.line).unwrap_or(0))))
        };
        lines.iter().map(frame).collect()
    }

    /// Names a frame that has no symbol by its binary in brackets, as pprof does, or else by its address.
    fn name_without_symbol(&self, location: &proto::Location) -> Result<String, InputError> {
        let mapping: proto::Mapping = self.dictionary.get(&self.dictionary.mappings, location.mapping_index)?;
        Ok(match self.dictionary.string(mapping.filename_strindex)?.rsplit('/').next().unwrap_or_default() {
            "" if location.address == 0 => "[unknown]".to_owned(),
            "" => format!("{:#x}", location.address),
            name => format!("[{name}]"),
        })
    }
}

/// The time and the value of each observation, of which there is at least one. One that has only a time counts 1.
fn observations(sample: &proto::Sample, measure: &Measure) -> Result<Vec<(i64, i128)>, InputError> {
    let values = &sample.values;
    let times = &sample.timestamps_unix_nano;
    let count = match (values.len(), times.len()) {
        (0, count @ 1..) | (count @ 1.., 0) => count,
        (count @ 1.., other) if count == other => count,
        (values, times) => return Err(InputError::Unreadable(format!("it has {values} values for {times} times"))),
    };
    let times = if measure.is_snapshot() { &[][..] } else { times };
    let time_at = |index| times.get(index).copied().and_then(time_ns).unwrap_or(measure.time_ns);
    Ok((0..count).map(|index| (time_at(index), values.get(index).copied().unwrap_or(1).into())).collect())
}
