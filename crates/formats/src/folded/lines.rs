//! The lines of folded text, and the count and frames of each.

use std::collections::VecDeque;

use crate::Head;
use crate::common::input::text::is_line_break;
use crate::common::numbers::locale::NumberFormat;

/// The highest value of `--max-depth`.
const MAX_FRAMES: usize = u16::MAX as usize;
/// How many open brackets of one kind are remembered. Older ones are forgotten.
const MAX_OPEN_BRACKETS: usize = 256;

pub fn is_blank_or_comment(line: &[u8]) -> bool {
    line.trim_ascii().is_empty() || (line.starts_with(b"# ") && !line.contains(&b';')) || line.trim_ascii() == b"#"
}

/// The head's complete lines, without blank lines and comments.
pub fn whole_lines<'a>(head: &Head<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let end = if head.is_whole { Some(head.bytes.len()) } else { head.bytes.iter().rposition(is_line_break) };
    head.bytes[..end.unwrap_or(0)].split(is_line_break).filter(|line| !is_blank_or_comment(line))
}

/// Splits a line into its stack and its count, which follows the last space. The start of the line is not trimmed,
/// since py-spy writes ` 2` for an empty stack.
///
/// A count may have a fraction, which `flamegraph.pl` allows, or be negative, as in a difference of two profiles.
pub fn split_count(line: &[u8]) -> Option<(&[u8], &str)> {
    let line = line.trim_ascii_end();
    let space = memchr::memrchr2(b' ', b'\t', line)?;
    let count = str::from_utf8(&line[space + 1..]).ok()?;
    NumberFormat::default().read(count).map(|_| (line[..space].trim_ascii_end(), count))
}

/// Splits a stack into its frames, root first. It stops after one frame more than any stack may have.
///
/// The format has no escapes, so a semicolon between a pair of brackets is taken to be part of a name, as it is in
/// Rust's `[u8; 4]` and Java's `(Ljava/lang/String;)V`. A bracket that is never closed hides nothing.
pub fn split_frames(stack: &str) -> Vec<&str> {
    let mut frames = Vec::new();
    let mut start = 0;
    // For each open square and round bracket: how many frames came before its own, and where that one starts.
    let mut open = [VecDeque::new(), VecDeque::new()];
    for (index, byte) in stack.bytes().enumerate() {
        match byte {
            b';' => {
                frames.extend((start < index).then(|| &stack[start..index]));
                start = index + 1;
                if frames.len() > MAX_FRAMES {
                    return frames;
                }
            }
            b'[' | b'(' => {
                let open = &mut open[usize::from(byte == b'(')];
                if open.len() == MAX_OPEN_BRACKETS {
                    open.pop_front();
                }
                open.push_back((frames.len(), start));
            }
            b']' | b')' => {
                if let Some((count, frame_start)) = open[usize::from(byte == b')')].pop_back()
                    && frame_start < start
                {
                    frames.truncate(count);
                    start = frame_start;
                    // Brackets of the other kind that were opened within this pair are void.
                    let other = &mut open[usize::from(byte != b')')];
                    while other.pop_back_if(|&mut (_, other_start)| other_start > start).is_some() {}
                }
            }
            _ => {}
        }
    }
    frames.extend((start < stack.len()).then(|| &stack[start..]));
    frames
}
