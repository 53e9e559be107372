//! Tells strace's own lines from the program's output, and whole lines from cut ones, by how the log has looked so far.

use super::Log;
use crate::strace::line::{Body, Ending, Entry, LineStyle, Return};
use crate::strace::{line, summary_table};

/// How far into a line an entry is looked for, after output that had no newline.
const MAX_LEADING_OUTPUT_BYTES: usize = 1024;
const MAX_CANDIDATES: usize = 4;

impl Log {
    /// Whether the log's last line, which has no line break, also lacks some of its text.
    pub(super) fn is_cut_short(&self, text: &str) -> bool {
        if let Some(columns) = &self.file.table {
            return !matches!(columns.parse(text), Some(summary_table::Line::Total));
        }
        let is_cut = |call: &str| match line::ending(call) {
            Some((_, Ending::Returned(result))) if self.has_durations => result.duration_ns.is_none(),
            Some((_, Ending::Returned(result))) => result.value == "-1" && result.note.is_empty(),
            ending => ending.is_none(),
        };
        match line::entry(text).filter(|entry| self.is_by_strace(entry)).map(|entry| entry.body) {
            Some(Body::Call { rest, .. }) => is_cut(rest),
            Some(Body::Signal(_) | Body::Exit(_)) => false,
            None if self.file.interrupted.is_some() => is_cut(text),
            None if line::frame(text).is_some() => !text.ends_with(']'),
            // Text after the last task's exit is a prompt or the rest of a pasted page, and no loss.
            None => self.tasks.count() > 0 && !text.trim_ascii().is_empty() && line::notice(text).is_none(),
        }
    }

    /// Whether strace wrote this line, and not a program that prints something like it.
    pub(super) fn is_by_strace(&self, entry: &Entry) -> bool {
        let Body::Call { name, is_resumed: false, rest } = entry.body else { return true };
        // A second log with task ids may follow one without, but only a whole call is believed to start it.
        if entry.style.is_numbered && self.file.style.is_some_and(|style| !style.is_numbered) {
            return self.file.interrupted.is_none() && line::is_syscall(name) && line::ending(rest).is_some();
        }
        if entry.style.is_marked && (entry.task.is_some() || self.file.style.is_some_and(|style| style.is_marked)) {
            return true;
        }
        let has_prefix = entry.style.is_marked || entry.task.is_some() || entry.stamp.is_some();
        if !line::is_syscall(name) {
            // A system call that is newer than the list of names is known by a prefix, an errno or a duration.
            let has_errno_or_duration = |result: Return| result.errno.is_some() || result.duration_ns.is_some();
            return line::ending(rest).is_some_and(|(_, ending)| match ending {
                Ending::Returned(result) => has_prefix || has_errno_or_duration(result),
                Ending::Unfinished | Ending::NeverReturned => true,
            });
        }
        if has_prefix {
            return true;
        }
        // While several tasks are traced, each of strace's lines starts with `[pid N]`.
        let is_id_due = self.tasks.count() > 1 && self.file.style.is_some_and(|style| style.is_marked);
        if is_id_due && rest.split('"').next().is_some_and(|unquoted| unquoted.contains("[pid ")) {
            return false;
        }
        // A traceback quotes lines such as `open(path,`, and indents them.
        let may_be_open = self.file.interrupted.is_none()
            && !is_id_due
            && self.file.style.is_none_or(|style| style.indent == entry.style.indent)
            && (name == "write" || name == "wait4" || line::open_brackets(rest) >= 0);
        self.clock.kind.is_none() && (may_be_open || line::ending(rest).is_some())
    }

    /// Finds an entry that follows output with no newline on the same line. Returns it with its offset.
    pub(super) fn entry_after_output<'a>(&self, text: &'a str) -> Option<(usize, Entry<'a>)> {
        let style = self.file.style?;
        let has_ending = text.ends_with(" ---") || text.ends_with(" +++") || line::ending(text).is_some();
        // Only the start of the line is searched, which bounds the work that a long one takes.
        let window = &text[..text.floor_char_boundary(MAX_LEADING_OUTPUT_BYTES)];
        let starts_entry = |at: &usize| {
            line::entry(&window[*at..]).is_some_and(|entry| {
                let LineStyle { is_marked, is_numbered, .. } = entry.style;
                let is_known = !matches!(entry.body, Body::Call { name, .. } if !line::is_syscall(name));
                // `[pid N]` comes and goes with the number of tasks.
                let is_marked_alike = is_marked == style.is_marked || self.clock.kind.is_none();
                is_known && (has_ending || is_marked) && is_marked_alike && is_numbered == style.is_numbered
            })
        };
        // `reopen(x) = 1` is not an `open` after the output `re`.
        let starts_like_entry = line::entry(text).is_some();
        let places = window.char_indices().skip(1).filter(|(_, c)| c.is_ascii_graphic()).map(|(at, _)| at);
        places.filter(starts_entry).take(MAX_CANDIDATES).find_map(|at| {
            let entry = line::entry(&text[at..])?;
            ((entry.style.is_marked || !starts_like_entry) && self.is_by_strace(&entry)).then_some((at, entry))
        })
    }
}
