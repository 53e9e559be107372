//! The names, values and sets of labels, for completion, for a dashboard's variables and for Drilldown's lists.
//!
//! As in Pyroscope, the ids of spans and traces are given only to a request that names their label.

use std::collections::BTreeSet;

use tracedock_model::{Attributes, Labels, Matcher, SERVICE_NAME, Sample, SampleIndex};

use super::profile_types::{PART_LABELS, ProfileType, TYPE_LABEL};
use super::spelling::{self, Spelling};
use super::{Match, SESSION_ID, Target};
use crate::error::Result;
use crate::query::engine::{REPLY_COPIES, Reader};

/// About what a set of labels takes beside its text: the nodes of its map.
const SET_BYTES: usize = 640;

pub fn label_names(reader: &Reader, target: &Target, spelling: Spelling) -> Result<Vec<String>> {
    let mut names = Names { reader, found: BTreeSet::new() };
    let visit = |chosen: Match| {
        let index = &chosen.session.totals.samples;
        let mut add = |name: &str, is_of_sample: bool| {
            if is_of_sample && SampleIndex::is_id_label(name) { Ok(()) } else { names.add(&spelling.of(name)) }
        };
        let mut is_any_selected = chosen.samples.matchers.is_empty();
        if chosen.has_labelled_samples() && (!is_any_selected || index.may_lack_names()) {
            each_label_set(reader, target, &chosen, |labels| {
                is_any_selected = true;
                labels.keys().try_for_each(|name| add(name, true))
            })?;
        } else {
            index.labels.keys().try_for_each(|name| add(name, true))?;
        }
        let own = chosen.session.labels.keys().map(String::as_str).chain([SERVICE_NAME, SESSION_ID]);
        own.filter(|_| is_any_selected).try_for_each(|name| add(name, false))
    };
    target.each(reader, |profile_type| target.lists(profile_type), visit)?;
    Ok(names.found.into_iter().collect())
}

pub fn label_values(reader: &Reader, target: &Target, name: &str) -> Result<Vec<String>> {
    let mut values = Names { reader, found: BTreeSet::new() };
    let visit = |chosen: Match| {
        let takes_all_samples = chosen.samples.matchers.is_empty();
        match chosen.label(name) {
            Some(value) if takes_all_samples || values.found.contains(value) => values.add(value),
            Some(value) => each_label_set(reader, target, &chosen, |_| values.add(value)),
            None if !chosen.has_labelled_samples() => Ok(()),
            None => match indexed_values(&chosen.session.totals.samples, name) {
                Some(indexed) if takes_all_samples || indexed.is_empty() => {
                    indexed.into_iter().try_for_each(|value| values.add(value))
                }
                _ => each_label_set(reader, target, &chosen, |labels| {
                    spelling::find(labels, name).map_or(Ok(()), |value| values.add(value))
                }),
            },
        }
    };
    target.each(reader, |profile_type| target.lists(profile_type), visit)?;
    Ok(values.found.into_iter().collect())
}

/// The distinct sets of the labels with these names, or of all labels if there are none. Empty sets are left out.
pub fn label_sets(reader: &Reader, target: &Target, names: &[String], spelling: Spelling) -> Result<BTreeSet<Labels>> {
    let mut sets = BTreeSet::new();
    let visit = |chosen: Match| {
        let mut add = |of_sample: &Labels| {
            let set = label_set(&chosen, of_sample, names, spelling);
            if !set.is_empty() && !sets.contains(&set) {
                let pair_bytes = |(name, value): (&String, &String)| 2 * size_of::<String>() + name.len() + value.len();
                reader.memory.keep(SET_BYTES + REPLY_COPIES * set.iter().map(pair_bytes).sum::<usize>())?;
                sets.insert(set);
            }
            Ok(())
        };
        let are_all_of_session = !names.is_empty() && names.iter().all(|name| chosen.label(name).is_some());
        if !chosen.has_labelled_samples() || (are_all_of_session && chosen.samples.matchers.is_empty()) {
            return add(&Labels::new());
        }
        each_label_set(reader, target, &chosen, add)
    };
    target.each(reader, |profile_type| target.lists(profile_type), visit)?;
    Ok(sets)
}

fn label_set(chosen: &Match, of_sample: &Labels, names: &[String], spelling: Spelling) -> Labels {
    let value = |name: &str| chosen.label(name).or(spelling::find(of_sample, name)).filter(|value| !value.is_empty());
    let pair = |name: String| value(&name).map(str::to_owned).map(|value| (name, value));
    if !names.is_empty() {
        return names.iter().cloned().filter_map(pair).collect();
    }
    let sampled = of_sample.keys().filter(|name| !SampleIndex::is_id_label(name));
    let given = chosen.session.labels.keys().chain(sampled).map(|name| spelling.of(name));
    let built_in = [TYPE_LABEL, SERVICE_NAME, SESSION_ID].into_iter().chain(PART_LABELS).map(str::to_owned);
    given.chain(built_in).filter_map(pair).collect()
}

impl Target {
    /// An alias is listed only for a selector that names it.
    fn lists(&self, profile_type: &ProfileType) -> bool {
        let names_it = |matcher: &Matcher| matcher.name == TYPE_LABEL && matcher.only_value() == Some(&profile_type.id);
        !profile_type.is_alias || self.selector.matchers.iter().any(names_it)
    }
}

/// The values of a label among a session's samples. `None` if only the samples can tell.
fn indexed_values<'a>(index: &'a SampleIndex, wanted: &str) -> Option<Vec<&'a str>> {
    let mut names = index.labels.keys().filter(|name| spelling::answers_to(name, wanted));
    let name = names.next().map_or(wanted, String::as_str);
    let is_whole = names.next().is_none() && !index.may_lack_values(name);
    is_whole.then(|| index.labels.get(name).into_iter().flatten().map(String::as_str).collect())
}

/// Calls `visit` with the labels of the samples that the target selects. One set may come several times.
fn each_label_set(
    reader: &Reader,
    target: &Target,
    chosen: &Match,
    mut visit: impl FnMut(&Labels) -> Result<()>,
) -> Result<()> {
    let is_ruled_out = |matcher: &Matcher| {
        let values = indexed_values(&chosen.session.totals.samples, &matcher.name);
        values.is_some_and(|values| !values.into_iter().chain([""]).any(|value| matcher.accepts(value)))
    };
    let metric = chosen.profile_type.metric().filter(|_| !chosen.samples.matchers.iter().any(is_ruled_out));
    let Some(metric) = metric else { return Ok(()) };
    let Some(view) = reader.view_listed(&chosen.session)? else { return Ok(()) };
    let is_wanted: Vec<bool> = view.catalog().metrics().map(|(_, known)| known.name == metric.name).collect();
    let has_metric = |sample: &Sample| sample.values.iter().any(|(id, _)| is_wanted.get(id.0 as usize) == Some(&true));
    let window = target.scope(&view.session).resolve(&view)?;
    let mut last = None::<Attributes>;
    let visit = |samples: &mut Vec<Sample>| {
        for sample in samples.drain(..).filter(|sample| window.admits(sample) && has_metric(sample)) {
            // Labels repeat from one sample to the next.
            if last.as_ref() != Some(&sample.labels) {
                let labels = last.insert(sample.labels).to_labels();
                if chosen.samples.matches(|name| spelling::find(&labels, name)) {
                    visit(&labels)?;
                }
            }
        }
        Ok(())
    };
    view.scan(|block| window.touches::<Sample>(block), visit)
}

/// A sorted set of label names or values. Only the query's memory bounds its size.
struct Names<'a> {
    reader: &'a Reader,
    found: BTreeSet<String>,
}

impl Names<'_> {
    fn add(&mut self, name: &str) -> Result<()> {
        if !self.found.contains(name) {
            self.reader.memory.keep(REPLY_COPIES * (size_of::<String>() + name.len()))?;
            self.found.insert(name.to_owned());
        }
        Ok(())
    }
}
