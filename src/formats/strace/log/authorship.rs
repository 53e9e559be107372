//! Judges which lines are strace's own, and whole, by what the log has looked like so far.

use super::Log;
use crate::formats::strace::line::{self, Body, Ending, Entry, Return};
use crate::formats::strace::table;

/// How far into a line an entry is looked for, after output that had no newline.
const MAX_LEADING_OUTPUT_BYTES: usize = 1024;

impl Log {
    /// Whether a last line with no newline lacks more than that.
    pub(super) fn is_torn(&self, text: &str) -> bool {
        if let Some(columns) = &self.file.table {
            return !matches!(columns.parse(text), Some(table::Line::Total));
        }
        let is_cut = |call: &str| match line::ending(call) {
            Some((_, Ending::Returned(result))) if self.has_durations => result.duration_ns.is_none(),
            Some((_, Ending::Returned(result))) => result.value == "-1" && result.note.is_empty(),
            ending => ending.is_none(),
        };
        match line::entry(text).filter(|entry| self.is_genuine(entry)).map(|entry| entry.body) {
            Some(Body::Call { rest, .. }) => is_cut(rest),
            Some(Body::Signal(_) | Body::Exit(_)) => false,
            None if self.file.broken.is_some() => is_cut(text),
            None if line::frame(text).is_some() => !text.ends_with(']'),
            // After the last exit it is a prompt or the rest of a page.
            None => !self.tasks.is_empty() && !text.trim_ascii().is_empty() && line::notice(text).is_none(),
        }
    }

    /// Whether strace wrote this line, and not a program that prints something like it.
    pub(super) fn is_genuine(&self, entry: &Entry) -> bool {
        let Body::Call { name, is_resumed: false, rest } = entry.body else { return true };
        if entry.is_marked && (entry.task.is_some() || self.file.style.is_some_and(|(_, is_marked)| is_marked)) {
            return true;
        }
        let has_prefix = entry.is_marked || entry.task.is_some() || entry.stamp.is_some();
        if !line::is_syscall(name) {
            // A call that is newer than the list gives itself away by an errno or a duration.
            let is_telling = |result: Return| result.errno.is_some() || result.duration_ns.is_some();
            return line::ending(rest).is_some_and(|(_, ending)| match ending {
                Ending::Returned(result) => has_prefix || is_telling(result),
                Ending::Unfinished | Ending::NeverReturned => true,
            });
        }
        if has_prefix {
            return true;
        }
        // A traceback quotes lines such as `open(path,`, and indents them.
        let may_be_open = self.file.broken.is_none()
            && self.file.style.is_none_or(|(indent, _)| indent == entry.indent)
            && (name == "write" || name == "wait4" || line::open_brackets(rest) >= 0);
        self.clock.kind.is_none() && (may_be_open || line::ending(rest).is_some())
    }

    pub(super) fn entry_after_output<'a>(&self, text: &'a str) -> Option<(usize, Entry<'a>)> {
        let (_, was_marked) = self.file.style?;
        if !text.ends_with(" ---") && !text.ends_with(" +++") {
            line::ending(text)?;
        }
        // Only the start of the line is searched, which bounds the work that a long one takes.
        let window = &text[..text.floor_char_boundary(MAX_LEADING_OUTPUT_BYTES)];
        let starts_entry = |at: &usize| {
            line::entry(&window[*at..]).is_some_and(|entry| {
                let is_known = !matches!(entry.body, Body::Call { name, .. } if !line::is_syscall(name));
                is_known && entry.is_marked == was_marked && (entry.is_marked || entry.task.is_none())
            })
        };
        let at = window.char_indices().map(|(at, _)| at).skip(1).find(starts_entry)?;
        let entry = line::entry(text[at..].trim_ascii_start())?;
        // `reopen(x) = 1` is not an `open` after the output `re`.
        let is_inside_word = !entry.is_marked && line::entry(text).is_some();
        (!is_inside_word && self.is_genuine(&entry)).then_some((at, entry))
    }
}
