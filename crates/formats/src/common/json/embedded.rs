//! Finds JSON inside other text, such as a viewer's HTML page.

use regex::bytes::Regex;

use crate::Input;

/// No match of a pattern may be longer.
const MAX_MATCH_BYTES: usize = 4096;

/// Consumes the input up to the first group of `pattern`, or to its end if that never matches.
pub fn skip_to(pattern: &Regex, input: &mut Input) -> bool {
    loop {
        let bytes = input.peek(2 * MAX_MATCH_BYTES);
        let available = bytes.len();
        if let Some(start) = pattern.captures(bytes).and_then(|found| found.get(1)).map(|group| group.start()) {
            input.consume(start);
            return true;
        }
        if input.has_ended() {
            input.consume(available);
            return false;
        }
        input.consume(available - MAX_MATCH_BYTES);
    }
}
