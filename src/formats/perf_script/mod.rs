//! The text that Linux's `perf script` prints: a header for each sample, then its frames, leaf first.

mod lines;
#[cfg(test)]
mod tests;

use lines::{Frame, Header, event_name, parse_source_line};

use super::text::{each_line, is_line_break, lossy};
use super::{Format, Head, Input, ReadError};
use crate::limits::LimitExceeded;
use crate::model::{Attributes, Diagnostic, Metric, MetricId, Recorder, Sample, Site, Track};

/// Room for a title, or for perf's warnings, above the first sample.
const LINES_TO_RECOGNISE: usize = 20;

pub struct PerfScript;

impl Format for PerfScript {
    fn name(&self) -> &'static str {
        "perf-script"
    }

    fn recognises(&self, head: &Head) -> bool {
        let lines = head.bytes.split(is_line_break);
        let lines = lines.filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"#"));
        let lines: Vec<_> = lines.take(LINES_TO_RECOGNISE).map(String::from_utf8_lossy).collect();
        let is_frame = |line: &str| line.starts_with(['\t', ' ']) && Frame::parse(line).is_some();
        lines.iter().enumerate().any(|(index, line)| {
            Header::parse(line).is_some_and(|header| {
                let has_columns = header.time_ns.is_some() && header.tid.is_some();
                (has_columns && (header.event.is_some() || header.rest.starts_with("PERF_RECORD_")))
                    || Frame::parse(header.rest).is_some_and(|frame| frame.binary.is_some())
                    || (header.rest.is_empty() && lines.get(index + 1).is_some_and(|next| is_frame(next)))
            })
        })
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut reader = Reader::new(recorder);
        each_line(input, |bytes, offset, is_terminated| {
            let line = lossy(bytes, recorder);
            // An editor may have taken the last line break, but not the bracket that ends a frame.
            if is_terminated || line.trim().is_empty() || line.ends_with(')') || reader.is_plain(&line) {
                return reader.read_line(&line);
            }
            let message = format!("the text stops inside the line that starts at byte {offset}");
            recorder.report(Diagnostic::loss("truncated", message));
        });
        reader.finish()
    }
}

struct Reader<'a> {
    recorder: &'a Recorder,
    samples_metric: MetricId,
    /// The metric of the last event as it was spelt, since most files have only one.
    last_event: Option<(String, MetricId)>,
    /// The first event with a period is the default metric.
    first_event: Option<String>,
    sample: Option<Sample>,
    /// The sample's last frame, which a source line may yet follow.
    frame: Site,
    has_frame: bool,
    /// Whether the last frame named its binary.
    has_binaries: bool,
    lines: u64,
    samples: u64,
    skipped: u64,
}

impl<'a> Reader<'a> {
    fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            samples_metric: recorder.metric(&Metric::sum("samples", "count")),
            last_event: None,
            first_event: None,
            sample: None,
            frame: Site::default(),
            has_frame: false,
            has_binaries: true,
            lines: 0,
            samples: 0,
            skipped: 0,
        }
    }

    /// Whether this line is whole without ending in a binary's name.
    fn is_plain(&self, line: &str) -> bool {
        let is_tracepoint = |header: Header| header.event.is_some_and(is_tracepoint) && !header.rest.is_empty();
        !self.has_binaries || parse_source_line(line).is_some() || Header::parse(line).is_some_and(is_tracepoint)
    }

    fn read_line(&mut self, line: &str) {
        self.lines += 1;
        if line.trim().is_empty() || line.starts_with('#') {
            return self.end_sample();
        }
        // Frames are indented with a tab, or with spaces once the text has been through a terminal.
        if let Some(header) = Some(line).filter(|line| !line.starts_with('\t')).and_then(Header::parse) {
            self.end_sample();
            return self.begin_sample(&header);
        }
        if self.has_frame
            && let Some((file, number)) = parse_source_line(line)
        {
            if number > 0 {
                file.clone_into(&mut self.frame.file);
                self.frame.line = number;
            }
            return;
        }
        match Frame::parse(line).filter(|_| self.sample.is_some() && line.starts_with(['\t', ' '])) {
            Some(frame) => self.begin_frame(&frame),
            None => {
                self.skipped += 1;
                let message = format!("line {} is neither a sample nor a frame, and was skipped", self.lines);
                self.recorder.report(Diagnostic::warning("skipped_line", message));
            }
        }
    }

    fn begin_sample(&mut self, header: &Header) {
        if let Some(record) = header.rest.strip_prefix("PERF_RECORD_") {
            if record.starts_with("LOST") {
                let message = format!("perf could not keep up while recording: {}", header.rest);
                self.recorder.report(Diagnostic::warning("producer_lost_data", message));
            }
            return;
        }
        let mut values = vec![(self.samples_metric, 1)];
        if let Some(period) = header.period {
            values.push((self.metric(header.event.unwrap_or("period")), period));
        }
        let mut labels = Attributes::new().with("comm", header.comm);
        if let Some(cpu) = header.cpu {
            labels.push("cpu", cpu);
        }
        if let (Some(event), None) = (header.event, header.period) {
            labels.push("event", event_name(event));
        }
        match Frame::parse(header.rest).filter(|_| !header.event.is_some_and(is_tracepoint)) {
            Some(frame) => self.begin_frame(&frame),
            None if header.rest.is_empty() => {}
            None => labels.push("trace", header.rest),
        }
        let track = Track { name: header.comm.to_owned(), pid: header.pid, tid: header.tid, ..Track::default() };
        let track = Some(self.recorder.track(&track));
        self.sample = Some(Sample { time_ns: header.time_ns, track, stack: Vec::new(), values, labels });
    }

    fn metric(&mut self, event: &str) -> MetricId {
        if let Some((_, metric)) = self.last_event.as_ref().filter(|(last, _)| last == event) {
            return *metric;
        }
        let name = event_name(event);
        let unit = if matches!(name.as_str(), "cpu-clock" | "task-clock" | "offcpu-time") { "ns" } else { "count" };
        let is_default = *self.first_event.get_or_insert_with(|| name.clone()) == name;
        let metric = self.recorder.metric(&Metric { is_default, ..Metric::sum(name, unit) });
        self.last_event = Some((event.to_owned(), metric));
        metric
    }

    fn begin_frame(&mut self, frame: &Frame) {
        self.end_frame();
        frame.symbol.clone_into(&mut self.frame.name);
        frame.binary.filter(|&binary| binary != "inlined").unwrap_or_default().clone_into(&mut self.frame.file);
        (self.frame.line, self.has_frame, self.has_binaries) = (0, true, frame.binary.is_some());
    }

    fn end_frame(&mut self) {
        let (true, Some(sample)) = (std::mem::take(&mut self.has_frame), &mut self.sample) else { return };
        let max_depth = self.recorder.limits().max_depth;
        if sample.stack.len() == usize::from(max_depth) {
            let what = format!("the depth of the stack at line {}", self.lines);
            return self.recorder.stop(LimitExceeded::count(what, max_depth.into(), "max-depth"));
        }
        sample.stack.push(self.recorder.site(&self.frame));
    }

    fn end_sample(&mut self) {
        self.end_frame();
        if let Some(sample) = self.sample.take() {
            self.samples += 1;
            self.recorder.push(sample);
        }
    }

    fn finish(mut self) -> Result<(), ReadError> {
        self.end_sample();
        match (self.samples, self.skipped) {
            (0, 0) => self.recorder.report(Diagnostic::warning("no_samples", "perf script printed no samples")),
            (0, lines) => return Err(ReadError::Unreadable(format!("none of the {lines} lines is a perf sample"))),
            _ => {}
        }
        Ok(())
    }
}

/// Tracepoints are named `group:name`, and their headers end in their fields instead of a frame.
fn is_tracepoint(event: &str) -> bool {
    event.contains(':') && event_name(event).contains(':')
}
