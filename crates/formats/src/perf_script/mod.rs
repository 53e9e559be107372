//! The text that Linux's `perf script` prints: a header for each sample, then its frames, leaf first.

mod frame;
mod header;
#[cfg(test)]
mod tests;

use frame::{Frame, parse_source_line, without_trailing_fields};
use header::{Header, clock_zero, event_name, record_in};
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Attributes, Diagnostic, DiagnosticCode, FileClock, Metric, MetricId, Sample, Site, Track};

use crate::common::input::text::{is_line_break, lossy};
use crate::common::upload::dry_run::{self, Extent};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub const NAME: &str = "perf-script";
/// How many lines are searched for a sample. It leaves room for a title, or for perf's warnings, above the first one.
const LINES_TO_RECOGNISE: usize = 20;

pub struct PerfScript;

impl Format for PerfScript {
    fn name(&self) -> &'static str {
        NAME
    }

    fn recognises(&self, head: &Head) -> bool {
        let lines = head.bytes.split(is_line_break);
        let lines = lines.filter(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"#"));
        let lines: Vec<_> = lines.take(LINES_TO_RECOGNISE).map(String::from_utf8_lossy).collect();
        let is_frame = |line: &str| line.starts_with(['\t', ' ']) && Frame::parse(line).is_some();
        let has_header = lines.iter().enumerate().any(|(index, line)| {
            Header::parse(line).is_some_and(|header| {
                let has_columns = header.time_ns.is_some() && header.tid.is_some();
                (has_columns && (header.event.is_some() || record_in(line).is_some()))
                    || Frame::parse_among_fields(header.rest).is_some_and(|frame| frame.binary.is_some())
                    || (header.rest.is_empty() && lines.get(index + 1).is_some_and(|next| is_frame(next)))
            })
        });
        // A header with few columns looks like any text, so such a file is recognised by its frames.
        let holds_frame = |line: &str| {
            Frame::is_unmistakable(line.strip_prefix('\t').unwrap_or_else(|| Header::parse_bare(line).rest))
        };
        let frames = lines.iter().filter(|line| holds_frame(line)).count();
        has_header || (frames > 0 && frames * 3 >= lines.len())
    }

    fn foresee_clock(&self, file: &UploadedFile, recorder: &Recorder) -> std::io::Result<Option<FileClock>> {
        dry_run::clock(file, recorder, Extent::FirstEvents, |input, scratch| self.read(input, scratch))
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut reader = Reader::new(recorder);
        let mut bytes = Vec::new();
        while let Some(is_terminated) = input.next_line(&mut bytes) {
            let line = lossy(&bytes, recorder);
            // A last line with no line break is whole if it ends in the bracket that closes a frame.
            if is_terminated || line.trim().is_empty() || line.ends_with(')') || reader.needs_no_binary(&line) {
                reader.read_line(&line);
            } else {
                let offset = input.offset() - bytes.len() as u64;
                let message = format!("the text stops inside the line that starts at byte {offset}");
                recorder.report(DiagnosticCode::Truncated.loss(message));
            }
        }
        reader.finish()
    }
}

struct Reader<'a> {
    recorder: &'a Recorder,
    samples_metric: MetricId,
    /// The last event as it was spelt, and its metric. Most files have only one event, so this saves parsing its name.
    last_event: Option<(String, MetricId)>,
    /// The first event with a period is the default metric.
    first_event: Option<String>,
    /// Whether any header has had a time or an event. If so, a line that has neither is no header.
    has_columns: bool,
    /// The last line, if it may be a header with no time and no event. It is one if a frame follows it.
    possible_header: Option<String>,
    sample: Option<Sample>,
    /// Whether the sample has frames on lines of their own.
    has_call_graph: bool,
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
            has_columns: false,
            possible_header: None,
            sample: None,
            has_call_graph: false,
            frame: Site::default(),
            has_frame: false,
            has_binaries: true,
            lines: 0,
            samples: 0,
            skipped: 0,
        }
    }

    /// Whether the line can be whole although it does not end in a binary's name.
    fn needs_no_binary(&self, line: &str) -> bool {
        let is_tracepoint = |header: Header| header.event.is_some_and(is_tracepoint) && !header.rest.is_empty();
        let has_trailing_fields = without_trailing_fields(line) != line.trim_end();
        !self.has_binaries
            || has_trailing_fields
            || record_in(line).is_some()
            || parse_source_line(line).is_some()
            || Header::parse(line).is_some_and(is_tracepoint)
    }

    fn read_line(&mut self, line: &str) {
        self.lines += 1;
        if let Some(frame) = line.strip_prefix('\t').and_then(Frame::parse) {
            return self.add_caller(&frame);
        }
        self.skip_possible_header();
        if let Some(unix_ns) = clock_zero(line) {
            self.recorder.set_clock_zero(unix_ns);
        }
        if is_between_samples(line) {
            self.end_sample();
            // With no columns at all, a header is a blank line.
            self.possible_header = (!self.has_columns).then(String::new);
            return;
        }
        if let Some(loss) = loss_in(line) {
            self.recorder.report(loss);
            return self.end_sample();
        }
        if record_in(line).is_some() {
            return self.end_sample();
        }
        if let Some(header) = Some(line).filter(|line| !line.starts_with('\t')).and_then(Header::parse) {
            self.has_columns = true;
            return self.begin_sample(&header);
        }
        let bare = (!self.has_columns && !self.has_call_graph).then(|| Header::parse_bare(line));
        if let Some(header) = bare.filter(|header| Frame::parse_among_fields(header.rest).is_some())
            && (self.sample.is_none() || self.has_frame)
        {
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
        // Frames are indented with spaces once the text has been through a terminal.
        match Frame::parse(line).filter(|_| self.sample.is_some() && line.starts_with(' ')) {
            Some(frame) => self.add_caller(&frame),
            None if self.has_columns || self.sample.is_some() || line.starts_with('\t') => self.skip_line(self.lines),
            None => self.possible_header = Some(line.to_owned()),
        }
    }

    fn skip_possible_header(&mut self) {
        if self.possible_header.take().is_some_and(|line| !line.is_empty()) {
            self.skip_line(self.lines - 1);
        }
    }

    fn skip_line(&mut self, number: u64) {
        self.skipped += 1;
        let message = format!("line {number} is neither a sample nor a frame, and was skipped");
        self.recorder.report(DiagnosticCode::SkippedLine.warning(message));
    }

    /// Takes a line of a call graph.
    fn add_caller(&mut self, frame: &Frame) {
        if let Some(line) = self.possible_header.take() {
            self.begin_sample(&Header::parse_bare(&line));
        }
        if self.sample.is_none() {
            return self.skip_line(self.lines);
        }
        if !std::mem::replace(&mut self.has_call_graph, true) {
            // Above a call graph, what looks like the header's frame is the address of the data that was accessed.
            self.has_frame = false;
        }
        self.begin_frame(frame);
    }

    fn begin_sample(&mut self, header: &Header) {
        self.end_sample();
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
        match Frame::parse_among_fields(header.rest).filter(|_| !header.event.is_some_and(is_tracepoint)) {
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
        self.frame.line = 0;
        self.has_frame = true;
        self.has_binaries = frame.binary.is_some();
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
        self.has_call_graph = false;
        if let Some(sample) = self.sample.take() {
            self.samples += 1;
            self.recorder.push(sample);
        }
    }

    fn finish(mut self) -> Result<(), ReadError> {
        self.lines += 1;
        self.skip_possible_header();
        self.end_sample();
        match (self.samples, self.skipped) {
            (0, 0) => self.recorder.report(DiagnosticCode::NoSamples.warning("perf script printed no samples")),
            (0, lines) => return Err(ReadError::Unreadable(format!("none of the {lines} lines is a perf sample"))),
            _ => {}
        }
        Ok(())
    }
}

/// Whether the line is blank, a comment, source code from `-F +srccode`, or the fields that follow a call graph.
fn is_between_samples(line: &str) -> bool {
    let is_code = line.strip_prefix('|').is_some_and(|code| code.starts_with(|first: char| first.is_ascii_digit()));
    is_code || line.starts_with('#') || without_trailing_fields(line).trim().is_empty()
}

/// The loss that the line reports, if it is a record of lost events (`--show-lost-events`) or the warning that perf
/// writes to standard error after them.
fn loss_in(line: &str) -> Option<Diagnostic> {
    let loss = |what: &str| {
        let message = format!("perf could not keep up while recording: {what}; raise its -m");
        DiagnosticCode::ProducerLostData.loss(message)
    };
    if line.starts_with("Processed ") && line.contains(" and lost ") {
        return Some(loss(line.trim_end()));
    }
    let details = record_in(line)?.strip_prefix("PERF_RECORD_LOST")?;
    let count = details.split_whitespace().next_back().and_then(|count| count.parse().ok()).unwrap_or(1);
    Some(loss("it lost events").times(count))
}

/// Tracepoints are named `group:name`, and their headers end in their fields instead of a frame.
fn is_tracepoint(event: &str) -> bool {
    event.contains(':') && event_name(event).contains(':')
}
