//! Decides how the profiles of one upload combine.
//!
//! Of a snapshot metric, queries show only the samples that have the latest time. The profiles of different processes
//! should add up, so they are given one time.

use std::collections::{BTreeMap, HashSet};
use std::io;

use tracedock_model::{Diagnostic, DiagnosticCode, Metric, MetricKind, Sample};

use super::processes::{self, Snapshot};
use super::profile::{Profile, with_whole_message};
use super::summary::{Summary, uploaded_metric};
use crate::common::upload::dry_run::{self, Extent};
use crate::{ReadError, Recorder, UploadedFile};

/// The label that tells which of several files a sample of a snapshot is from.
const FILE_LABEL: &str = "profile_file";

/// How the reading of one file changes because of the upload's other files. The default changes nothing.
#[derive(Default)]
pub struct Adjustments {
    /// The time that the file's samples share with those of the other processes.
    time_unix_ns: Option<i64>,
    file_label: Option<String>,
    /// The file's running totals that need another name, because another file has a sum of the same name.
    renamed_totals: Vec<String>,
    pub notes: Vec<Diagnostic>,
}

impl Adjustments {
    pub fn name_metric(&self, metric: Metric) -> Metric {
        if self.renamed_totals.contains(&metric.name) { Metric { name: metric.total_name(), ..metric } } else { metric }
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

/// Returns the adjustments for each file, in the order of `files`.
pub fn adjustments(files: &[UploadedFile], recorder: &Recorder) -> io::Result<Vec<Adjustments>> {
    let mut by_file: Vec<_> = files.iter().map(|_| Adjustments::default()).collect();
    if files.len() < 2 {
        return Ok(by_file);
    }
    let mut summed = HashSet::new();
    let mut snapshots_by_metrics = BTreeMap::<Vec<String>, Vec<Snapshot>>::new();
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
                by_file[index].renamed_totals.push(metric.name.clone());
            } else if metric.accumulates_in_go() {
                summed.insert(metric.name.clone());
            }
        }
        if metrics.iter().any(|metric| metric.kind == MetricKind::Snapshot) {
            let snapshot = Snapshot { index, file, time_unix_ns: summary.time_unix_ns, program: summary.program };
            snapshots_by_metrics.entry(names).or_default().push(snapshot);
        }
    }
    for adjustments in &mut by_file {
        adjustments.renamed_totals.retain(|name| summed.contains(name));
        if let Some(name) = adjustments.renamed_totals.first() {
            let message = format!(
                "it has running totals where another file has a window or a difference, and the two cannot be added, so \
                 its {name} is the metric {name}_total"
            );
            adjustments.notes.push(DiagnosticCode::MixedProfiles.warning(message));
        }
    }
    for snapshots in snapshots_by_metrics.into_values().filter(|snapshots| snapshots.len() > 1) {
        let note = |index: usize, note| by_file[index].notes.push(note);
        let processes = processes::group_by_process(snapshots, recorder, note)?;
        align_snapshots(processes, &mut by_file);
    }
    recorder.release(retained_bytes);
    Ok(by_file)
}

/// Returns `None` for an unreadable file, whose fault the real read reports.
fn summarise(file: &UploadedFile, recorder: &Recorder) -> io::Result<Option<Summary>> {
    let (mut input, scratch) = dry_run::open(file, recorder, Extent::Whole)?;
    let summary = with_whole_message(&mut input, &scratch, |input| {
        Profile::index(input.buffered(), &scratch).summary().map_err(ReadError::Unreadable)
    });
    Ok(summary.ok())
}

/// Gives the last snapshots of all the processes the time of the latest one, then the last but one, and so on.
fn align_snapshots(mut processes: Vec<Vec<Snapshot>>, by_file: &mut [Adjustments]) {
    while !processes.is_empty() {
        let parts: Vec<_> = processes.iter_mut().filter_map(Vec::pop).collect();
        let time_unix_ns = parts.iter().filter_map(|part| part.time_unix_ns).max();
        for part in parts {
            by_file[part.index].time_unix_ns = time_unix_ns;
            by_file[part.index].file_label = Some(part.file.name().to_owned());
        }
        processes.retain(|snapshots| !snapshots.is_empty());
    }
}
