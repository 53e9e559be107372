//! Folded stacks, as Brendan Gregg's FlameGraph scripts write them: `root;caller;leaf COUNT` on each line.

mod differential;
mod export;
mod lines;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use export::EXPORT;
use lines::{is_blank_or_comment, split_count, split_frames, whole_lines};
use regex::bytes::Regex;
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Diagnostic, DiagnosticCode, MetricId, Sample, Site, SiteId};

use crate::common::events::loss_note;
use crate::common::input::text::lossy;
use crate::common::numbers::locale::{NumberFormat, Survey};
use crate::common::numbers::weights::{self, Resolution, Tally};
use crate::common::{csv, upload};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub const NAME: &str = "folded";
const LINES_TO_RECOGNISE: usize = 200;
/// So many zeros in a row are a part of the file that was never written. A name that a profiler misread has fewer.
const ZERO_RUN: [u8; 64] = [0; 64];

pub struct Folded;

impl Format for Folded {
    fn name(&self) -> &'static str {
        NAME
    }

    fn recognises(&self, head: &Head) -> bool {
        let mut stacks = 0;
        let mut deep_stacks = 0;
        let mut others = 0;
        let lines = || whole_lines(head).take(LINES_TO_RECOGNISE);
        // The rows of a table end in a number too, and may hold semicolons. Its header ends in a name.
        let header = lines().take_while(|line| split_count(line).is_none()).last();
        let is_row = |line| header.is_some_and(|header| csv::is_row_below(header, line));
        for line in lines() {
            match split_count(line).filter(|_| !line.contains(&0) && !is_row(line)) {
                Some((stack, _)) if stack.contains(&b';') => deep_stacks += 1,
                Some(_) => stacks += 1,
                None => others += 1,
            }
        }
        // Any log has lines that end in a number, so other lines are allowed only among stacks of several frames.
        if others == 0 { stacks + deep_stacks > 0 } else { deep_stacks >= others }
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let resolution = Resolution::of(counts(&first_lines(input)));
        read_file(input, recorder, resolution)
    }

    /// The files of a run are added up, so they share one resolution.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut tally = Tally::default();
        for file in files {
            tally.extend(counts(&first_lines(&mut file.open(recorder)?)));
        }
        upload::read_each(files, recorder, |input| read_file(input, recorder, tally.resolution()))
    }
}

/// Whether any stack has several frames, as the lines of a log do not.
pub fn has_callers(head: &Head) -> bool {
    whole_lines(head).filter_map(split_count).any(|(stack, _)| stack.contains(&b';'))
}

/// Whether most stacks have a frame as py-spy writes them: `parse (app.py:12)`, or `<module> (<string>:1)`.
pub fn is_from_py_spy(head: &Head) -> bool {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        let frame = r"(?-u)(^|;)[^; ]+ \([^;]*(\.pyx?|>)(:\d+)?\)(;|$)";
        Regex::new(frame).expect("the expression is valid")
    });
    let stacks = || whole_lines(head).take(LINES_TO_RECOGNISE).filter_map(split_count).map(|(stack, _)| stack);
    let python_stacks = stacks().filter(|stack| FRAME.is_match(stack)).count();
    python_stacks > 0 && python_stacks * 2 >= stacks().count()
}

fn read_file(input: &mut Input, recorder: &Recorder, resolution: Resolution) -> Result<(), ReadError> {
    let head = first_lines(input);
    differential::refuse(&head, recorder)?;
    let metric = recorder.metric(&resolution.metric("samples").shown_by_default());
    let mut lines = FoldedLines::new(recorder, metric).with_multiplier(resolution.factor());
    lines.numbers = number_format(&head);
    let mut line = Vec::new();
    while let Some(is_terminated) = input.next_line(&mut line) {
        // Where the input broke off, the last count may lack digits.
        if is_terminated || input.fault().is_none() {
            lines.record(&line);
        }
    }
    lines.finish()
}

/// The start of the file, which decides how all its counts are read.
fn first_lines(input: &mut Input) -> Head<'_> {
    input.head(|head| whole_lines(head).next().is_some())
}

fn number_format(head: &Head) -> NumberFormat {
    let mut survey = Survey::default();
    whole_lines(head).filter_map(split_count).for_each(|(_, count)| survey.add(count));
    survey.decide(NumberFormat::default())
}

fn counts(head: &Head) -> Vec<f64> {
    let numbers = number_format(head);
    whole_lines(head).filter_map(|line| numbers.read(split_count(line)?.1)?.parse().ok()).collect()
}

/// Records folded text, a line at a time.
pub struct FoldedLines<'a> {
    recorder: &'a Recorder,
    metric: MetricId,
    numbers: NumberFormat,
    multiplier: i64,
    site: Site,
    lines: u64,
    stacks: u64,
    skipped: u64,
    rounded: u64,
}

impl<'a> FoldedLines<'a> {
    /// Counts become values of `metric`.
    pub fn new(recorder: &'a Recorder, metric: MetricId) -> Self {
        let numbers = NumberFormat::default();
        let site = Site::default();
        Self { recorder, metric, numbers, multiplier: 1, site, lines: 0, stacks: 0, skipped: 0, rounded: 0 }
    }

    /// Sets the value of a count of 1 in the metric's unit. Counts are multiplied before they are rounded.
    pub fn with_multiplier(self, multiplier: i64) -> Self {
        Self { multiplier, ..self }
    }

    pub fn record(&mut self, line: &[u8]) {
        self.lines += 1;
        if is_blank_or_comment(line) {
            if let Some(comment) = line.strip_prefix(b"# ") {
                loss_note::read(&String::from_utf8_lossy(comment), self.recorder);
            }
            return;
        }
        let counted = split_count(line);
        if line.contains(&0) && (counted.is_none() || memchr::memmem::find(line, &ZERO_RUN).is_some()) {
            return self.skip(DiagnosticCode::loss, "is damaged by zero bytes");
        }
        let Some((frames, count)) = counted else {
            return self.skip(DiagnosticCode::warning, "does not end in a space and a count");
        };
        let Some(value) = self.value(count) else {
            return self.skip(DiagnosticCode::loss, "has a count that is too large");
        };
        match self.stack(&lossy(frames, self.recorder)) {
            Ok(stack) => {
                self.stacks += 1;
                self.recorder.push(Sample { stack, values: vec![(self.metric, value)], ..Sample::default() });
            }
            Err(limit) => self.recorder.stop(limit),
        }
    }

    fn value(&mut self, count: &str) -> Option<i64> {
        if let Some(doubt) = self.numbers.doubt(count) {
            let message = format!("line {} has {doubt}", self.lines);
            self.recorder.report(DiagnosticCode::AmbiguousNumber.warning(message));
        }
        let count = self.numbers.read(count)?;
        self.rounded += u64::from(self.multiplier == 1 && weights::has_fraction(&count));
        weights::multiplied(&count, self.multiplier)
    }

    fn stack(&mut self, text: &str) -> Result<Vec<SiteId>, LimitExceeded> {
        let limits = self.recorder.limits();
        let frames = split_frames(text);
        if frames.len() > limits.max_depth.into() {
            let what = format!("the depth of the stack on line {}", self.lines);
            return Err(LimitExceeded::count(what, limits.max_depth.into(), "max-depth"));
        }
        let mut stack = Vec::with_capacity(frames.len());
        for frame in frames.into_iter().rev() {
            limits.check_name(frame)?;
            frame.clone_into(&mut self.site.name);
            stack.push(self.recorder.site(&self.site));
        }
        Ok(stack)
    }

    fn skip(&mut self, diagnostic: fn(DiagnosticCode, String) -> Diagnostic, reason: &str) {
        self.skipped += 1;
        let message = format!("line {} {reason}, and was skipped", self.lines);
        self.recorder.report(diagnostic(DiagnosticCode::SkippedLine, message));
    }

    /// Fails if there was text and none of it was a stack.
    pub fn finish(self) -> Result<(), ReadError> {
        let message = "counts with a fraction were rounded to whole numbers";
        self.recorder.report(DiagnosticCode::RoundedCounts.warning(message).times(self.rounded));
        match (self.stacks, self.skipped) {
            (0, 0) => self.recorder.report(DiagnosticCode::NoSamples.warning("the text holds no stacks")),
            (0, lines) => {
                let reason = format!("none of the {lines} lines is a folded stack, such as `main;parse 12`");
                return Err(ReadError::Unreadable(reason));
            }
            _ => {}
        }
        Ok(())
    }
}
