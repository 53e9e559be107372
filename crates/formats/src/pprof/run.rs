//! What the profiles of one upload mean for each other.
//!
//! Queries show only the latest picture of a snapshot metric, and a picture is the samples that share one time. Profiles
//! of different processes are parts of one picture, so they are given one time.

use std::collections::{BTreeMap, HashSet};
use std::io;

use tracedock_model::{Diagnostic, DiagnosticCode, Metric, MetricKind, Sample};

use super::processes::Picture;
use super::profile::Profile;
use super::{Summary, processes, uploaded_metric, with_whole_message};
use crate::common::upload::dry_run;
use crate::common::upload::dry_run::Extent;
use crate::{ReadError, Recorder, UploadedFile};

/// The label that tells which of several files a sample of a snapshot is from.
const FILE_LABEL: &str = "profile_file";

/// How one file is read beside the others. The default reads it as it is.
#[derive(Default)]
pub struct Role {
    /// The time of the picture that it is a part of.
    time_unix_ns: Option<i64>,
    file_label: Option<String>,
    /// The names of its running totals that another file has as sums.
    totals_apart: Vec<String>,
    pub notes: Vec<Diagnostic>,
}

impl Role {
    pub fn name_metric(&self, metric: Metric) -> Metric {
        if self.totals_apart.contains(&metric.name) { Metric { name: metric.total_name(), ..metric } } else { metric }
    }

    pub fn place_sample(&self, mut sample: Sample) -> Sample {
        sample.time_ns = self.time_unix_ns.or(sample.time_ns);
        if let Some(file) = &self.file_label
            && !sample.labels.to_map().contains_key(FILE_LABEL)
        {
            sample.labels.push(FILE_LABEL, file);
        }
        sample
    }
}

/// One for each file.
pub fn roles(files: &[UploadedFile], recorder: &Recorder) -> io::Result<Vec<Role>> {
    let mut roles: Vec<_> = files.iter().map(|_| Role::default()).collect();
    if files.len() < 2 {
        return Ok(roles);
    }
    let mut summed = HashSet::new();
    let mut pictures_by_metrics = BTreeMap::<Vec<String>, Vec<Picture>>::new();
    let mut retained_bytes = 0;
    for (index, file) in files.iter().enumerate() {
        let Some(summary) = summarise(file, recorder)? else { continue };
        let metric = |sample_type| uploaded_metric(Some(file.name()), &summary, sample_type);
        let metrics: Vec<_> = summary.sample_types.iter().map(metric).collect();
        let names: Vec<_> = metrics.iter().map(|metric| metric.name.clone()).collect();
        let name_bytes: usize = names.iter().chain(&summary.program).map(|name| size_of::<String>() + name.len()).sum();
        retained_bytes += name_bytes;
        if !recorder.retain(name_bytes) {
            break;
        }
        for metric in &metrics {
            if metric.is_running_total() {
                roles[index].totals_apart.push(metric.name.clone());
            } else if metric.accumulates_in_go() {
                summed.insert(metric.name.clone());
            }
        }
        if metrics.iter().any(|metric| metric.kind == MetricKind::Snapshot) {
            let picture = Picture { index, file, time_unix_ns: summary.time_unix_ns, program: summary.program };
            pictures_by_metrics.entry(names).or_default().push(picture);
        }
    }
    for role in &mut roles {
        role.totals_apart.retain(|name| summed.contains(name));
        if let Some(name) = role.totals_apart.first() {
            let message = format!(
                "it has running totals where another file has a window or a difference, and the two cannot be added, so \
                 its {name} is the metric {name}_total"
            );
            role.notes.push(Diagnostic::warning(DiagnosticCode::MixedProfiles, message));
        }
    }
    for pictures in pictures_by_metrics.into_values().filter(|pictures| pictures.len() > 1) {
        let note = |index: usize, note| roles[index].notes.push(note);
        let processes = processes::tell_apart(pictures, recorder, note)?;
        join_pictures(processes, &mut roles);
    }
    recorder.release(retained_bytes);
    Ok(roles)
}

/// `None` for a file that cannot be read, which is reported when it is read in earnest.
fn summarise(file: &UploadedFile, recorder: &Recorder) -> io::Result<Option<Summary>> {
    let (mut input, scratch) = dry_run::open(file, recorder, Extent::Whole)?;
    let summary = with_whole_message(&mut input, &scratch, |input| {
        Profile::index(input.buffered(), &scratch).summary().map_err(ReadError::Unreadable)
    });
    Ok(summary.ok())
}

/// The last profiles of all the processes make one picture, at the time of the latest. So do the last but one, and so on.
fn join_pictures(mut processes: Vec<Vec<Picture>>, roles: &mut [Role]) {
    while !processes.is_empty() {
        let parts: Vec<_> = processes.iter_mut().filter_map(Vec::pop).collect();
        let time_unix_ns = parts.iter().filter_map(|part| part.time_unix_ns).max();
        for part in parts {
            roles[part.index].time_unix_ns = time_unix_ns;
            roles[part.index].file_label = Some(part.file.name().to_owned());
        }
        processes.retain(|pictures| !pictures.is_empty());
    }
}
