//! What a sender may give as `rotate_seconds`, `keep_seconds` and `keep_if`.

use tracedock_analysis::Budget;
use tracedock_model::RecordingOptions;

use crate::error::{Code, Result};

const MIN_ROTATE_SECONDS: f64 = 0.1;
const MIN_KEEP_SECONDS: f64 = 0.001;
const MAX_SECONDS: f64 = 366.0 * 86_400.0;
/// Every part's record repeats the conditions, and every part is judged by all of them.
const MAX_KEEP_IF_BYTES: usize = 4096;
const MAX_CONDITIONS: usize = 16;

pub fn check_options(options: &RecordingOptions) -> Result<()> {
    check_seconds("rotate_seconds", options.rotate_seconds, MIN_ROTATE_SECONDS)?;
    check_keep_rules(options.keep_seconds, options.keep_if.as_deref())
}

pub fn check_keep_rules(keep_seconds: Option<f64>, keep_if: Option<&str>) -> Result<()> {
    check_seconds("keep_seconds", keep_seconds, MIN_KEEP_SECONDS)?;
    keep_if.map(parse_conditions).transpose().map(drop)
}

fn check_seconds(field: &str, seconds: Option<f64>, least: f64) -> Result<()> {
    let Some(seconds) = seconds.filter(|seconds| !(least..=MAX_SECONDS).contains(seconds)) else { return Ok(()) };
    Err(Code::InvalidRequest
        .with(format!("{field} is {seconds:?}, and must be from {least} to {MAX_SECONDS} (a year)")))
}

/// One condition on each line.
pub fn parse_conditions(keep_if: &str) -> Result<Vec<Budget>> {
    let invalid = |why: String| Code::InvalidRequest.with(format!("keep_if {why}"));
    if keep_if.len() > MAX_KEEP_IF_BYTES {
        return Err(invalid(format!("has {} bytes, and the limit is {MAX_KEEP_IF_BYTES}", keep_if.len())));
    }
    if keep_if.contains('\0') {
        return Err(invalid("holds a NUL character".to_owned()));
    }
    let conditions = Budget::read_all(keep_if.as_bytes())
        .map_err(|error| invalid(format!("is not a condition such as max(Frame) > 50ms: {error}")))?;
    if conditions.len() > MAX_CONDITIONS {
        return Err(invalid(format!("has {} conditions, and the limit is {MAX_CONDITIONS}", conditions.len())));
    }
    Ok(conditions)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_rule_is_refused_by_the_name_of_its_field() {
        for seconds in [0.0, -1.0, f64::NAN, f64::INFINITY, 1e-9, 1e300] {
            assert!(check_keep_rules(Some(seconds), None).unwrap_err().detail.starts_with("keep_seconds is "));
        }
        let many = "max(a) > 1ms\n".repeat(MAX_CONDITIONS + 1);
        let long = format!("max({}) > 1ms", "a".repeat(MAX_KEEP_IF_BYTES));
        for text in ["", "# nothing", "Frame > 5ms", "max(a) > 1ms or max(b) > 1ms", "max(\0) > 1ms", &many, &long] {
            assert!(check_keep_rules(None, Some(text)).unwrap_err().detail.starts_with("keep_if "), "{text}");
        }
        check_keep_rules(Some(0.5), Some("max(Frame) > 50ms\ncount(retry) >= 3")).unwrap();
    }
}
