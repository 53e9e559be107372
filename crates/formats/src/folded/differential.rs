//! Tells a differential file, which has two counts on each line, from one whose leaves have names that end in a number.

use foldhash::HashSet;
use tracedock_model::DiagnosticCode;

use super::lines::{split_count, whole_lines};
use crate::{Head, ReadError, Recorder};

/// How many callers of a stack are compared, since the time for that grows with the square of their number.
const MAX_COMPARED_CALLERS: usize = 256;

/// Fails if the file may be differential. `difffolded.pl` writes each stack once, and two counts on every line.
pub fn refuse(head: &Head, recorder: &Recorder) -> Result<(), ReadError> {
    let lines = || whole_lines(head).filter(|line| split_count(line).is_some());
    let mut stacks = HashSet::default();
    if !lines().all(|line| before_two_counts(line).is_some_and(|stack| stacks.insert(stack))) {
        return Ok(());
    }
    // A caller such as `main;phase 1` shows that the leaf of `main;phase 2 30` is numbered too.
    let is_numbered_leaf = |caller| split_count(caller).is_some_and(|(stack, _)| stacks.contains(stack));
    let has_caller = |is_wanted: &dyn Fn(_) -> bool| stacks.iter().any(|stack| callers(stack).any(is_wanted));
    if has_caller(&is_numbered_leaf) && !has_caller(&|caller| stacks.contains(caller)) {
        return Ok(());
    }
    let Some(first) = lines().next() else { return Ok(()) };
    if stacks.len() == 1 {
        let message = "the only stack ends in two numbers, and the first was read as part of a name";
        recorder.report(DiagnosticCode::AmbiguousNumber.warning(message));
        return Ok(());
    }
    let leaf = first.rsplit(|&byte| byte == b';').next().unwrap_or(first);
    Err(ReadError::unreadable(format!(
        "every line ends in two numbers, as in \"{:.80}\", so either the file is a differential profile or every leaf's \
         name ends in a number; for the first, upload the two profiles that it was made from and use `tracedock \
         compare`; for the second, put `;` after the name on any one line",
        String::from_utf8_lossy(leaf).trim()
    )))
}

/// The stack, if the line ends as those of a differential file do: in two counts that are written alike.
fn before_two_counts(line: &[u8]) -> Option<&[u8]> {
    let (rest, _) = split_count(line)?;
    let (stack, first) = split_count(rest)?;
    let is_padded = matches!(first.as_bytes(), [b'0', b'0'..=b'9', ..]);
    (!is_padded && line[stack.len()] == line[rest.len()]).then_some(stack)
}

/// The stack up to each of its callers.
fn callers(stack: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memchr_iter(b';', stack).take(MAX_COMPARED_CALLERS).map(|end| &stack[..end])
}
