//! What a profile says about itself, and the metrics that its sample types become.

use itertools::Itertools;
use tracedock_model::{Contention, DiagnosticCode, Metric};

use crate::Recorder;
use crate::common::events::loss_note;

/// A measure and its unit, both as the profile spells them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueType {
    pub name: String,
    pub unit: String,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub sample_types: Vec<ValueType>,
    pub default_type: ValueType,
    pub period_type: Option<ValueType>,
    pub period: i64,
    pub time_unix_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub comments: Vec<String>,
    /// The main binary and its load address, which are the same in all the profiles of a process.
    pub program: Option<String>,
    /// Some of the profile's functions are in `.go` files.
    pub is_of_go: bool,
    /// The profile has a negative value, so it is the difference between two profiles.
    pub is_difference: bool,
    /// Whether this is a block profile or a mutex profile, where its functions show that.
    pub contention: Option<Contention>,
    /// How many samples were recorded.
    pub samples: u64,
}

impl Summary {
    pub fn describe_session(mut self, recorder: &Recorder) {
        if self.time_unix_ns.is_some() {
            recorder.set_clock_zero(0);
        }
        if let Some(duration_ns) = self.duration_ns {
            recorder.set_duration(duration_ns);
        }
        if self.is_difference {
            let message = "the profile has negative values, so it is read as one profile less another";
            recorder.report(DiagnosticCode::DifferenceProfile.info(message));
        }
        if let Some(ValueType { name, unit }) = self.period_type {
            recorder.set_metadata("period", serde_json::json!({"type": name, "unit": unit, "value": self.period}));
        }
        self.comments.retain(|comment| !loss_note::read(comment, recorder));
        if !self.comments.is_empty() {
            recorder.set_metadata("comments", self.comments);
        }
        if self.samples == 0 {
            let types = self.sample_types.iter().map(|sample_type| &sample_type.name).join(", ");
            recorder.report(DiagnosticCode::NoSamples.warning(format!("the profile of {types} holds no samples")));
        }
    }
}

pub fn metric(ValueType { name, unit }: &ValueType) -> Metric {
    let unit = if unit == "nanoseconds" { "ns" } else { unit };
    // These types measure what exists at one moment: Go's runtime profiles, Node's heap and Java's live objects.
    let snapshots = ["goroutine", "goroutines", "goroutineleak", "threadcreate", "objects", "space", "live"];
    let is_snapshot = name.starts_with("inuse_") || snapshots.contains(&name.as_str());
    if is_snapshot { Metric::snapshot(name, unit) } else { Metric::sum(name, unit) }
}

/// Refines [`metric`] by what an uploaded file's name and contents show.
pub fn uploaded_metric(file: Option<&str>, profile: &Summary, sample_type: &ValueType) -> Metric {
    let mut metric = Metric { is_default: *sample_type == profile.default_type, ..metric(sample_type) };
    let file = file.unwrap_or_default().rsplit('/').next().unwrap_or_default();
    let named_in_file = || Contention::ALL.into_iter().find(|kind| file.contains(kind.name()));
    if let Some(contention) = profile.contention.or_else(named_in_file) {
        contention.qualify(&mut metric);
    }
    if profile.duration_ns.is_none() && !profile.is_difference {
        metric.count_from_process_start();
    }
    metric
}
