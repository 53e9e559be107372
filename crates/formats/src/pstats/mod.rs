//! Python's pstats files, from cProfile, yappi and `profiling.sampling`.
//!
//! The file is one marshalled dictionary. A key is `(file, line, name)`, and its value is `(primitive calls, calls,
//! own seconds, cumulative seconds, callers)`. `callers` has the same keys, each with `(calls, primitive calls, own
//! seconds, cumulative seconds)` or with a count alone.

mod marshal;
#[cfg(test)]
mod tests;

use marshal::{Entries, Fault, Value, type_of};
use tracedock_model::{DiagnosticCode, Metric};

use crate::common::call_graph::{CallGraph, Place};
use crate::{Format, Head, Input, ReadError, Recorder};

/// The file of a built-in function.
const NO_FILE: &str = "~";
/// The key by which the sampling profiler says that its counts are of samples and not of calls.
const SAMPLED: &str = "__sampled__";

pub struct Pstats;

impl Format for Pstats {
    fn name(&self) -> &'static str {
        "pstats"
    }

    fn recognises(&self, head: &Head) -> bool {
        let is_text = |code: u8| b"zZaAust".contains(&type_of(code));
        match *head.bytes {
            [0xfb, b'0'] => head.is_whole,
            [first, key, 3, 0, 0, 0, file, ..] if type_of(key) == b'(' => type_of(first) == b'{' && is_text(file),
            [first, key, 3, file, ..] if type_of(key) == b')' => type_of(first) == b'{' && is_text(file),
            _ => false,
        }
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut functions = Vec::new();
        let mut is_sampled = false;
        let mut entries = Entries::open(input).map_err(|fault| ReadError::unreadable(describe(&fault, 0)))?;
        let fault = loop {
            match entries.next() {
                Ok(None) => break None,
                Ok(Some((Value::Tuple(key), _))) if matches!(&*key, [Value::Text(key)] if **key == *SAMPLED) => {
                    is_sampled = true;
                }
                Ok(Some(entry)) => functions.push(entry),
                Err(fault) => break Some(fault),
            }
        };
        let offset = entries.offset();

        let counts = Metric::sum(if is_sampled { "samples" } else { "calls" }, "count");
        let metrics = vec![Metric::sum("time", "ns").shown_by_default(), counts];
        let mut graph = CallGraph::new(recorder, metrics, (!is_sampled).then_some(1));
        let mut skipped = 0;
        for (key, figures) in functions.iter().take_while(|_| recorder.stopped().is_none()) {
            skipped += u64::from(add_function(&mut graph, key, figures, is_sampled).is_none());
        }
        graph.record(None);
        drop(entries);

        let message = "an entry is not a function with its figures and callers";
        recorder.report(DiagnosticCode::BadRecord.loss(message).times(skipped));
        match fault {
            Some(fault) if !recorder.has_content() => return Err(ReadError::unreadable(describe(&fault, offset))),
            Some(fault @ Fault::Cut) => recorder.report(DiagnosticCode::Truncated.loss(describe(&fault, offset))),
            Some(fault) => recorder.report(DiagnosticCode::UnreadableData.loss(describe(&fault, offset))),
            None if !input.peek(1).is_empty() => {
                let message = format!("the profile ends at byte {offset}, and what follows it was not read");
                recorder.report(DiagnosticCode::UnreadableData.loss(message));
            }
            None if functions.is_empty() => {
                recorder.report(DiagnosticCode::NoSamples.warning("no function ran while the profiler was enabled"));
            }
            None => {}
        }
        Ok(())
    }
}

fn describe(fault: &Fault, offset: u64) -> String {
    match fault {
        Fault::Cut => format!("the pstats file breaks off after byte {offset}"),
        Fault::Invalid(reason) => format!("the pstats file cannot be read from byte {offset}: {reason}"),
    }
}

/// `None` if the entry has another shape.
fn add_function(graph: &mut CallGraph, key: &Value, figures: &Value, is_sampled: bool) -> Option<()> {
    let Value::Tuple(figures) = figures else { return None };
    let [first_count, count, own, total, Value::Dictionary(callers)] = &**figures else { return None };
    // yappi writes the two counts the other way round.
    let count = integer(count)?.max(integer(first_count)?);
    // The sampling profiler's first count is of the samples in which the function was the innermost.
    let own = [nanoseconds(own)?, if is_sampled { integer(first_count)? } else { count }];
    let total = [nanoseconds(total)?, count];
    let function = place(graph, key)?;
    graph.add_own(function, &own);
    graph.add_total(function, &total);
    for (caller, figures) in &**callers {
        let values = match figures {
            Value::Tuple(figures) => [nanoseconds(figures.get(3)?)?, integer(&figures[0])?],
            &Value::Integer(samples) if is_sampled => [(total[0] / count.max(1)).saturating_mul(samples), samples],
            calls => [0, integer(calls)?],
        };
        let caller = place(graph, caller)?;
        graph.add_call(caller, function, &values);
    }
    Some(())
}

fn place(graph: &mut CallGraph, key: &Value) -> Option<Place> {
    let Value::Tuple(key) = key else { return None };
    let [Value::Text(file), line, Value::Text(name)] = &**key else { return None };
    let line = integer(line).and_then(|line| line.try_into().ok()).unwrap_or(0);
    Some(graph.place(name, if **file == *NO_FILE { "" } else { file }, None, line))
}

fn integer(value: &Value) -> Option<i64> {
    if let Value::Integer(integer) = *value { Some(integer) } else { None }
}

fn nanoseconds(seconds: &Value) -> Option<i64> {
    match *seconds {
        Value::Float(seconds) => seconds.is_finite().then(|| (seconds * 1e9).round() as i64),
        _ => integer(seconds)?.checked_mul(1_000_000_000),
    }
}
