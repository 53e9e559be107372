//! The part `labels` that the Java SDK sends beside a recording, whose events hold only the ids of their labels.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::Attributes;
use tracedock_model::limits::LimitExceeded;

use super::span_labels::{PROFILE_ID, SPAN_ID};
use crate::common::input::text::lossy;
use crate::common::protobuf::varints;
use crate::jfr::{Key, Record};
use crate::push::{invalid, messages};
use crate::{ReadError, Recorder};

/// The most memory that an entry of one of the tables takes.
const ENTRY_BYTES: usize = 64;

/// The fields that Grafana's build of async-profiler adds to its events. 0 is none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    id: u64,
    span_id: u64,
    span_name: u64,
    trace_id: [u64; 2],
}

impl Context {
    pub fn of(event: &Record) -> Self {
        let field = |key| event.number(key).unwrap_or(0) as u64;
        Self {
            id: field(Key::ContextId),
            span_id: field(Key::SpanId),
            span_name: field(Key::SpanName),
            trace_id: [field(Key::TraceIdHi), field(Key::TraceIdLo)],
        }
    }
}

/// A `LabelsSnapshot`: maps from ids to contexts (1) and to strings (2). A context maps names to values (1) by their ids.
#[derive(Default)]
pub struct LabelTables<'a> {
    contexts: HashMap<u64, Vec<[u64; 2]>>,
    strings: HashMap<u64, &'a [u8]>,
}

impl<'a> LabelTables<'a> {
    pub fn read(snapshot: &'a [u8], recorder: &Recorder) -> Result<Self, ReadError> {
        let mut tables = Self::default();
        for entry in messages(snapshot, 1).take_while(|_| recorder.retain(ENTRY_BYTES)) {
            let (id, context) = map_entry(entry?)?;
            let pairs = messages(context, 1).take_while(|_| recorder.retain(ENTRY_BYTES));
            let pairs = pairs.map(|pair| varints(pair?, [1, 2]).map_err(invalid));
            tables.contexts.insert(id, pairs.collect::<Result<_, _>>()?);
        }
        for entry in messages(snapshot, 2).take_while(|_| recorder.retain(ENTRY_BYTES)) {
            let (id, text) = map_entry(entry?)?;
            tables.strings.insert(id, text);
        }
        Ok(tables)
    }

    pub fn labels(&self, context: Context, recorder: &Recorder) -> Attributes {
        let string = |id: &u64| self.strings.get(id).copied().unwrap_or_default();
        let pairs = self.contexts.get(&context.id).map_or(&[][..], Vec::as_slice);
        let limit = recorder.limits().max_name_length;
        let ids = pairs.iter().flatten().chain([&context.span_name]);
        if ids.map(|id| (string(id).len() + ENTRY_BYTES) as u64).sum::<u64>() > limit {
            recorder.stop(LimitExceeded::bytes("the size of one sample's labels", limit, "max-name-length"));
            return Attributes::new();
        }
        let mut labels = BTreeMap::new();
        for [name, value] in pairs {
            let name = lossy(string(name), recorder);
            labels.insert(if name == PROFILE_ID { SPAN_ID.into() } else { name }, lossy(string(value), recorder));
        }
        // Older SDKs give the id as text, without its leading zeros.
        let as_text = || u64::from_str_radix(labels.get(SPAN_ID)?, 16).ok();
        if let Some(span_id) = Some(context.span_id).filter(|id| *id != 0).or_else(as_text) {
            labels.insert(SPAN_ID.into(), format!("{span_id:016x}").into());
        }
        if context.span_name != 0 {
            labels.insert("span_name".into(), lossy(string(&context.span_name), recorder));
        }
        if let [high, low] = context.trace_id
            && high | low != 0
        {
            labels.insert("trace_id".into(), format!("{high:016x}{low:016x}").into());
        }
        let mut attributes = Attributes::new();
        for (name, value) in labels.iter().filter(|(name, value)| !name.is_empty() && !value.is_empty()) {
            attributes.push_text(name, value);
        }
        attributes
    }
}

/// The number (1) and the bytes (2) of an entry of a protobuf map.
fn map_entry(entry: &[u8]) -> Result<(u64, &[u8]), ReadError> {
    let [key] = varints(entry, [1]).map_err(invalid)?;
    Ok((key, messages(entry, 2).last().transpose()?.unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::push::Pushes;

    #[test]
    fn a_span_id_in_text_gets_its_leading_zeros() {
        for (id, expected) in [("f067aa0ba902b7", "00f067aa0ba902b7"), ("checkout", "checkout")] {
            let strings = [(1, PROFILE_ID.as_bytes()), (2, id.as_bytes())].into_iter().collect();
            let tables = LabelTables { contexts: [(1, vec![[1, 2]])].into_iter().collect(), strings };
            let context = Context { id: 1, span_id: 0, span_name: 0, trace_id: [0; 2] };
            let mut labels = Attributes::new();
            let read = |recorder: &Recorder| {
                labels = tables.labels(context, recorder);
                Ok(())
            };
            Pushes::new(Default::default()).record(read).unwrap();
            assert_eq!(labels.to_labels()[SPAN_ID], expected);
        }
    }
}
