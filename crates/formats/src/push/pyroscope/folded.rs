//! Folded stacks and lines on `/ingest`.

use tracedock_model::{Batch, InputError, Metric};

use super::types::folded_metric;
use super::{IngestParams, stamp_samples};
use crate::common::input::text::{is_line_break, non_empty_lines};
use crate::folded::FoldedLines;
use crate::push::Pushes;
use crate::push::counts::Parts;

/// Splits a name like `app.alloc_space` into the service and the suffix, and adds the suffix's [`folded_metric`].
pub fn split_folded_name<'a>(name: &'a str, params: &IngestParams) -> (&'a str, &'a str, (Metric, i64)) {
    let units = params.units.as_deref().unwrap_or("samples");
    let typed = |(service, suffix)| Some((service, suffix, folded_metric(suffix, units, params.period_ns())?));
    name.rsplit_once('.').and_then(typed).or_else(|| typed((name, "cpu"))).expect("cpu is a type")
}

/// In the `lines` format a line is one sample and has no count.
pub fn read_folded(
    pushes: &mut Pushes,
    text: &[u8],
    from_ns: Option<i64>,
    (metric, scale): (Metric, i64),
    is_lines: bool,
) -> Result<Batch, InputError> {
    if is_binary(text) {
        let detail =
            "the body is binary and not folded stacks; give format=pprof or format=jfr, or upload it as a file";
        return Err(InputError::Unreadable(detail.to_owned()));
    }
    let mut parts = Parts::new(&pushes.limits);
    non_empty_lines(text).try_for_each(|_| parts.add_item())?;
    let mut batch = pushes.record(|recorder| {
        let mut lines = FoldedLines::new(recorder, recorder.metric(&metric)).with_multiplier(scale);
        for line in text.split(is_line_break).take_while(|_| recorder.stopped().is_none()) {
            if is_lines && !line.trim_ascii().is_empty() {
                lines.record(&[line, b" 1"].concat());
            } else {
                lines.record(line);
            }
        }
        lines.finish()
    })?;
    stamp_samples(&mut batch, from_ns);
    Ok(batch)
}

/// A name that a profiler misread may have a few control characters. Of compressed or random bytes a ninth are such, and
/// of protobuf more.
fn is_binary(bytes: &[u8]) -> bool {
    let controls = bytes.iter().filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()).count();
    controls > (bytes.len() / 20).max(4)
}
