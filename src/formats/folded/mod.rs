//! Folded stacks, as Brendan Gregg's FlameGraph scripts write them: `root;caller;leaf COUNT` on each line.

mod export;
#[cfg(test)]
mod tests;

pub use export::EXPORT;

use super::text::{each_line, is_line_break, lossy};
use super::{Format, Head, Input, ReadError, decimal};
use crate::limits::LimitExceeded;
use crate::model::{Diagnostic, Metric, MetricId, Recorder, Sample, Site};

const LINES_TO_RECOGNISE: usize = 200;

pub struct Folded;

impl Format for Folded {
    fn name(&self) -> &'static str {
        "folded"
    }

    fn recognises(&self, head: &Head) -> bool {
        let whole_lines =
            if head.is_whole { Some(head.bytes.len()) } else { head.bytes.iter().rposition(is_line_break) };
        let lines = head.bytes[..whole_lines.unwrap_or(0)].split(is_line_break);
        let (mut stacks, mut deep_stacks, mut others) = (0, 0, 0);
        for line in lines.filter(|line| !is_blank_or_comment(line)).take(LINES_TO_RECOGNISE) {
            match split_count(line) {
                _ if line.contains(&0) => return false,
                Some((stack, _)) if stack.contains(&b';') => deep_stacks += 1,
                Some(_) => stacks += 1,
                None => others += 1,
            }
        }
        // Any log has lines that end in a number, so other lines are forgiven only among stacks of several frames.
        if others == 0 { stacks + deep_stacks > 0 } else { deep_stacks >= others }
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let metric = recorder.metric(&Metric::sum("samples", "count").shown_by_default());
        let mut lines = FoldedLines::new(recorder, metric);
        let mut unterminated = Vec::new();
        each_line(
            input,
            |line, _, is_terminated| if is_terminated { lines.record(line) } else { unterminated = line.to_vec() },
        );
        // Where the input broke off, the last count may lack digits.
        if input.fault().is_none() {
            lines.record(&unterminated);
        }
        lines.finish()
    }
}

/// Records folded text, a line at a time.
pub struct FoldedLines<'a> {
    recorder: &'a Recorder,
    metric: MetricId,
    site: Site,
    lines: u64,
    stacks: u64,
    skipped: u64,
}

impl<'a> FoldedLines<'a> {
    /// Counts become values of `metric`.
    pub fn new(recorder: &'a Recorder, metric: MetricId) -> Self {
        Self { recorder, metric, site: Site::default(), lines: 0, stacks: 0, skipped: 0 }
    }

    pub fn record(&mut self, line: &[u8]) {
        self.lines += 1;
        if is_blank_or_comment(line) {
            return;
        }
        let Some((frames, count)) = split_count(line) else {
            self.skipped += 1;
            let message = format!("line {} does not end in a space and a count, and was skipped", self.lines);
            return self.recorder.report(Diagnostic::warning("skipped_line", message));
        };
        let max_depth = self.recorder.limits().max_depth;
        let mut stack = Vec::new();
        for frame in lossy(frames, self.recorder).rsplit(';').filter(|frame| !frame.is_empty()) {
            if stack.len() == usize::from(max_depth) {
                let what = format!("the depth of the stack on line {}", self.lines);
                return self.recorder.stop(LimitExceeded::count(what, max_depth.into(), "max-depth"));
            }
            if let Err(limit) = self.recorder.limits().check_name(frame) {
                return self.recorder.stop(limit);
            }
            frame.clone_into(&mut self.site.name);
            stack.push(self.recorder.site(&self.site));
        }
        self.stacks += 1;
        self.recorder.push(Sample { stack, values: vec![(self.metric, count)], ..Sample::default() });
    }

    /// Fails if there was text and none of it was a stack.
    pub fn finish(self) -> Result<(), ReadError> {
        match (self.stacks, self.skipped) {
            (0, 0) => self.recorder.report(Diagnostic::warning("no_samples", "the text holds no stacks")),
            (0, lines) => {
                let reason = format!("none of the {lines} lines is a folded stack, such as `main;parse 12`");
                return Err(ReadError::Unreadable(reason));
            }
            _ => {}
        }
        Ok(())
    }
}

fn is_blank_or_comment(line: &[u8]) -> bool {
    line.trim_ascii().is_empty() || (line.starts_with(b"# ") && !line.contains(&b';')) || line.trim_ascii() == b"#"
}

/// The count follows the last space. The left is not trimmed, since py-spy writes ` 2` for an empty stack.
fn split_count(line: &[u8]) -> Option<(&[u8], i64)> {
    let line = line.trim_ascii_end();
    let space = memchr::memrchr2(b' ', b'\t', line)?;
    // `flamegraph.pl` takes fractions, which are rounded here. A difference of two profiles has negative counts.
    Some((line[..space].trim_ascii_end(), decimal::scaled(&line[space + 1..], 0)?))
}
