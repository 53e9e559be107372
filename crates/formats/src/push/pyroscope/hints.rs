//! The hints that a sender gives beside a pprof profile: which kind it is, and whether its values are running totals.

use std::collections::BTreeMap;

use serde::Deserialize;
use tracedock_model::{Contention, InputError, Labels, Metric, ScrapedProfile};

use crate::pprof::Summary;
use crate::push::invalid;

/// An entry of `/ingest`'s part `sample_type_config`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct TypeConfig {
    display_name: String,
    cumulative: bool,
}

#[derive(Default)]
pub struct Hints {
    /// The label `__name__`, or what stands for it. It may be empty.
    pub family: String,
    /// The label `__delta__`, which asks the server to take differences or not to.
    wants_differences: Option<bool>,
    /// The entries of `sample_type_config`, by sample type.
    config: BTreeMap<String, TypeConfig>,
    /// The profile came through `/ingest`, whose SDKs normally send the values of one time window.
    expects_windows: bool,
    has_previous_profile: bool,
}

impl Hints {
    pub fn of_push(labels: &Labels) -> Self {
        let name = labels.get("__name__").map_or("", String::as_str);
        // Alloy passes on what it scrapes from godeltaprof under names of this form.
        let (family, wants_differences) = match name.strip_prefix("godeltaprof_") {
            Some(family) => (family, Some(false)),
            None => (name, wants_differences(labels)),
        };
        Self { family: family.to_owned(), wants_differences, ..Self::default() }
    }

    /// For a profile that comes straight from Go's runtime.
    pub fn of_scrape(profile: ScrapedProfile) -> Self {
        Self { family: profile.family().to_owned(), wants_differences: Some(true), ..Self::default() }
    }

    pub fn of_ingest(labels: &Labels, config: &[u8], has_previous_profile: bool) -> Result<Self, InputError> {
        let config: Option<BTreeMap<String, TypeConfig>> = match config.trim_ascii() {
            [] => None,
            text => serde_json::from_slice(text).map_err(|error| invalid(format!("sample_type_config: {error}")))?,
        };
        let config = config.unwrap_or_default();
        let family = config.values().find_map(|entry| match &*entry.display_name {
            name if name.starts_with("goroutine") => Some(name),
            name => Contention::ALL.map(Contention::name).into_iter().find(|kind| name.starts_with(kind)),
        });
        Ok(Self {
            family: family.unwrap_or_default().to_owned(),
            wants_differences: wants_differences(labels),
            config,
            expects_windows: true,
            has_previous_profile,
        })
    }

    /// The profile's `__name__`. If the sender gives none, it is inferred for profiles that need one to stay apart.
    pub fn family_of(&self, profile: &Summary) -> &str {
        let period_type = profile.period_type.as_ref().map_or("", |period_type| &period_type.name);
        match period_type {
            _ if !self.family.is_empty() => &self.family,
            "wallclock" => "fgprof",
            "goroutine" => "goroutines",
            _ => profile.contention.map_or("", Contention::name),
        }
    }

    pub fn is_running_total(&self, metric: &Metric, profile: &Summary) -> bool {
        match (self.wants_differences, self.config.get(metric.sample_type())) {
            (Some(false), _) => false,
            (_, Some(config)) if config.cumulative => true,
            _ if profile.is_difference || !metric.accumulates_in_go() => false,
            (Some(true), _) => true,
            _ if self.has_previous_profile => true,
            (None, Some(_)) => false,
            // Pyroscope's Go SDK always sends a config, so a Go profile without one came straight from the runtime.
            (None, None) => profile.duration_ns.is_none() && (profile.is_of_go || !self.expects_windows),
        }
    }
}

fn wants_differences(labels: &Labels) -> Option<bool> {
    labels.get("__delta__").filter(|value| !value.is_empty()).map(|value| value != "false")
}
