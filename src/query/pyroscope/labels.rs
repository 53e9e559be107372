//! The names and values of labels, for completion and for a dashboard's variables.

use std::collections::BTreeSet;

use tracedock_model::{Attributes, Labels, SERVICE_NAME, Sample, Session};

use super::{Match, SESSION_ID, Target};
use crate::error::Result;
use crate::query::engine::{REPLY_COPIES, Reader};

pub fn label_names(reader: &Reader, target: &Target) -> Result<Vec<String>> {
    let mut names = Names { reader, found: BTreeSet::new(), scanned: None };
    let visit = |Match { session, .. }| {
        let known = session.labels.keys().chain(session.totals.samples.labels.keys());
        known.map(String::as_str).chain([SERVICE_NAME, SESSION_ID]).try_for_each(|name| names.add(name))?;
        if session.totals.samples.may_lack_names() {
            names.add_from_samples(&session, |labels| labels.into_keys().collect())?;
        }
        Ok(())
    };
    target.each(reader, |_| true, visit)?;
    Ok(names.found.into_iter().collect())
}

pub fn label_values(reader: &Reader, target: &Target, name: &str) -> Result<Vec<String>> {
    let mut values = Names { reader, found: BTreeSet::new(), scanned: None };
    let visit = |chosen: Match| {
        if let Some(value) = chosen.label(name) {
            return values.add(value);
        }
        let index = &chosen.session.totals.samples;
        index.labels.get(name).into_iter().flatten().try_for_each(|value| values.add(value))?;
        if index.may_lack_values(name) {
            values.add_from_samples(&chosen.session, |mut labels| labels.remove(name).into_iter().collect())?;
        }
        Ok(())
    };
    target.each(reader, |profile_type| !profile_type.is_alias || profile_type.label(name).is_none(), visit)?;
    Ok(values.found.into_iter().collect())
}

/// A sorted set of label names or values. Only the query's memory bounds its size.
struct Names<'a> {
    reader: &'a Reader,
    found: BTreeSet<String>,
    /// The key of the session whose samples were read last. A session comes once for each of its types, all in a row.
    scanned: Option<i64>,
}

impl Names<'_> {
    fn add(&mut self, name: &str) -> Result<()> {
        if !self.found.contains(name) {
            self.reader.memory.keep(REPLY_COPIES * (size_of::<String>() + name.len()))?;
            self.found.insert(name.to_owned());
        }
        Ok(())
    }

    /// Adds what `pick` takes from the labels of each sample.
    fn add_from_samples(&mut self, session: &Session, pick: impl Fn(Labels) -> Vec<String>) -> Result<()> {
        if self.scanned.replace(session.key) == Some(session.key) {
            return Ok(());
        }
        let Some(view) = self.reader.view_listed(session)? else { return Ok(()) };
        let mut last = Attributes::new();
        let add = |samples: &mut Vec<Sample>| {
            for sample in samples.drain(..) {
                // Labels repeat from one sample to the next.
                if sample.labels != last {
                    pick(sample.labels.to_labels()).iter().try_for_each(|name| self.add(name))?;
                    last = sample.labels;
                }
            }
            Ok(())
        };
        view.scan(|_| true, add)
    }
}
