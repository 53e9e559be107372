//! What a session's samples measure and how they are labelled, small enough to keep in the session's record.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::{Batch, Definition, Metric};

const MAX_METRICS: usize = 64;
const MAX_LABELS: usize = 16;
const MAX_VALUES: usize = 16;
const MAX_TEXT_BYTES: usize = 128;
/// The most label sets that are indexed from one batch. Parsing every set would slow an upload whose samples all differ.
/// Sets that differ only in the id of a span or a trace count as one.
const MAX_LABEL_SETS: usize = 256;

/// Lets a query over many sessions offer choices and rule sessions out without opening them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SampleIndex {
    pub metrics: Vec<Metric>,
    pub has_labels: bool,
    /// The first few names, each with its first few values. The ids of spans and traces are not added.
    pub labels: BTreeMap<String, BTreeSet<String>>,
}

impl SampleIndex {
    /// The labels under which SDKs give the span that a sample was taken in. Older ones use the second.
    pub const SPAN_LABELS: [&str; 2] = ["span_id", "profile_id"];
    pub const TRACE_LABEL: &str = "trace_id";

    /// Whether the label has another value for each request that a service handles.
    pub fn is_id_label(name: &str) -> bool {
        Self::SPAN_LABELS.contains(&name) || name == Self::TRACE_LABEL
    }

    pub fn of(batch: &Batch) -> Self {
        let mut index = Self::default();
        batch.metrics.iter().for_each(|(_, metric)| index.add_metric(metric));
        let mut seen = HashSet::default();
        let sets = batch.samples.iter().map(|sample| &sample.labels).filter(|set| !set.is_empty() && seen.insert(*set));
        let mut indexed = HashSet::default();
        for set in sets {
            index.has_labels = true;
            let mut labels = set.to_labels();
            labels.retain(|name, _| !Self::is_id_label(name));
            labels.iter().for_each(|(name, value)| index.add_label(name, value));
            indexed.insert(labels);
            if indexed.len() == MAX_LABEL_SETS {
                break;
            }
        }
        index
    }

    pub fn merge(&mut self, later: &Self) {
        later.metrics.iter().for_each(|metric| self.add_metric(metric));
        self.has_labels |= later.has_labels;
        for (name, values) in &later.labels {
            values.iter().for_each(|value| self.add_label(name, value));
        }
    }

    /// Whether the samples may have label names that the index had no room for.
    pub fn may_lack_names(&self) -> bool {
        self.labels.len() == MAX_LABELS
    }

    /// Whether the samples may have values of this label that the index had no room for.
    pub fn may_lack_values(&self, name: &str) -> bool {
        let is_full = self.labels.get(name).map_or(self.may_lack_names(), |values| values.len() == MAX_VALUES);
        is_full || (self.has_labels && Self::is_id_label(name))
    }

    fn add_metric(&mut self, metric: &Metric) {
        if self.metrics.len() < MAX_METRICS
            && metric.is_profile()
            && metric.names().all(|text| text.len() <= MAX_TEXT_BYTES)
            && self.metrics.iter().all(|known| known.name != metric.name)
        {
            self.metrics.push(metric.clone());
        }
    }

    fn add_label(&mut self, name: &str, value: &str) {
        if name.len().max(value.len()) <= MAX_TEXT_BYTES
            && (self.labels.len() < MAX_LABELS || self.labels.contains_key(name))
        {
            let values = self.labels.entry(name.to_owned()).or_default();
            if values.len() < MAX_VALUES {
                values.insert(value.to_owned());
            }
        }
    }
}
