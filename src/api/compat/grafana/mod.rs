//! The part of Pyroscope's API that Grafana's data source and its Profiles Drilldown app call.

mod dot;
mod labels;
mod pprof;
mod render;
mod select;
mod settings;

use tracedock_model::{Labels, Matcher, Selector};

use super::schema::LabelPair;
use crate::api::Routes;
use crate::api::v1::sessions::parse_selector;
use crate::error::{Code, Result};
use crate::query::pyroscope::Target;

const MAX_SELECTORS: usize = 16;

pub fn routes() -> Routes {
    labels::routes().merge(select::routes()).merge(render::routes()).merge(settings::routes())
}

/// The sessions and the time range that a request selects. An `end` of 0 means that the request gave none.
fn target(selectors: &[String], start: i64, end: i64) -> Result<Target> {
    refuse_if(selectors.len() > MAX_SELECTORS, &format!("more than {MAX_SELECTORS} selectors"))?;
    let mut selector = Selector::default();
    for text in selectors {
        let (profile_type, labels) = split_query(text);
        if !profile_type.is_empty() {
            selector.matchers.push(Matcher::equals("__profile_type__", profile_type));
        }
        selector.matchers.append(&mut parse_selector(labels)?.matchers);
        refuse_if(selector.is_too_large(), "selectors whose regular expressions are this large together")?;
    }
    let to_ms = if end == 0 { i64::MAX } else { end };
    if start > to_ms {
        return Err(Code::InvalidRequest.with(format!("start ({start}) is after end ({end})")));
    }
    Ok(Target { selector, from_ms: start, to_ms })
}

/// Splits off the profile type, which may be empty. `/pyroscope/render` has it where a metric's name would be, and so
/// have some versions of Grafana for a dashboard's variables.
fn split_query(text: &str) -> (&str, &str) {
    let (profile_type, labels) = text.split_at(text.find('{').filter(|at| !text[..*at].contains('=')).unwrap_or(0));
    (profile_type.trim(), labels)
}

/// Refuses an option that is not supported. Ignoring it would show wrong data that looks right.
fn refuse_if(is_given: bool, what: &str) -> Result<()> {
    if is_given { Err(Code::InvalidRequest.with(format!("Tracedock does not support {what}"))) } else { Ok(()) }
}

/// The name, sample type, sample unit, period type and period unit of a profile type.
fn parts_of(profile_type: &str) -> [&str; 5] {
    let mut parts = profile_type.split(':');
    std::array::from_fn(|_| parts.next().unwrap_or_default())
}

fn label_pairs(labels: Labels) -> Vec<LabelPair> {
    labels.into_iter().map(|(name, value)| LabelPair { name, value }).collect()
}
