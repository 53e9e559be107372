//! Groups an upload's profiles by process. The format has no process id, but a process keeps its binary, and its
//! running totals never fall.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::io;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tracedock_model::{Diagnostic, DiagnosticCode, Sample};

use super::profile::with_whole_message;
use super::samples::read_samples;
use super::summary::{Summary, ValueType, uploaded_metric};
use crate::common::upload::dry_run::{self, Extent};
use crate::{Recorder, UploadedFile};

/// The memory that an entry of [`Totals`] takes, including the spare capacity of a growing table.
const TOTAL_BYTES: usize = 48;

/// A profile that has a snapshot metric.
pub struct Snapshot<'a> {
    /// The position of the file among the upload's profiles.
    pub index: usize,
    pub file: &'a UploadedFile,
    pub time_unix_ns: Option<i64>,
    pub program: Option<String>,
}

/// A profile's running totals, by the hash of the stack and the metric. Empty if it has none or they are unknown.
type Totals = HashMap<u64, i64>;

struct Process<'a> {
    /// In the order of time, and never empty.
    snapshots: Vec<Snapshot<'a>>,
    /// The running totals of the last snapshot.
    totals: Totals,
}

impl Process<'_> {
    fn last(&self) -> &Snapshot<'_> {
        self.snapshots.last().expect("a process has a snapshot")
    }

    /// Gives the reason why `next` must be of another process, if there is one. `next` is never earlier.
    fn difference_from(&self, next: &Snapshot, totals: &Totals) -> Option<&'static str> {
        let last = self.last();
        if last.program.as_ref().zip(next.program.as_ref()).is_some_and(|(last, next)| last != next) {
            return Some("its binary or that binary's address differs");
        }
        if last.time_unix_ns == next.time_unix_ns {
            return Some("it is no later");
        }
        if self.totals.is_empty() || totals.is_empty() {
            return (folder(last.file) != folder(next.file)).then_some("it is in another folder");
        }
        let has_fallen = self.totals.iter().any(|(key, before)| totals.get(key).unwrap_or(&0) < before);
        has_fallen.then_some("one of its running totals is lower")
    }
}

fn folder(file: &UploadedFile) -> &str {
    file.name().rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Returns each process's snapshots in order of time. `note` gets the decision about each file but the first.
pub fn group_by_process<'a>(
    mut snapshots: Vec<Snapshot<'a>>,
    recorder: &Recorder,
    mut note: impl FnMut(usize, Diagnostic),
) -> io::Result<Vec<Vec<Snapshot<'a>>>> {
    snapshots.sort_by_key(|snapshot| snapshot.time_unix_ns);
    // One recorder gives a function the same id in every file.
    let scratch = dry_run::scratch(recorder, Extent::Whole);
    // Expanded stacks count against the upload's limit in the real read, so this trial read has its own count.
    let bytes_left = Cell::new(Some(scratch.limits().max_inflated_size));
    let mut processes = Vec::<Process>::new();
    for snapshot in snapshots {
        let totals = read_totals(snapshot.file, &scratch, &bytes_left)?;
        let continued = processes.iter_mut().filter(|process| process.difference_from(&snapshot, &totals).is_none());
        // Of the processes that the snapshot could continue, the one with the highest totals is the closest.
        let reach = |process: &&mut Process| process.totals.values().map(|total| i128::from(*total)).sum::<i128>();
        if let Some(process) = continued.max_by_key(reach) {
            note(snapshot.index, describe_successor(process, &totals));
            scratch.release(TOTAL_BYTES * process.totals.len());
            process.snapshots.push(snapshot);
            process.totals = totals;
            continue;
        }
        if let Some(other) = processes.last() {
            let reason = other.difference_from(&snapshot, &totals).expect("it continues no process");
            let message = format!(
                "it is taken to be of another process than {}, since {reason}; their snapshots are added, at the time \
                 of the later one",
                other.last().file.name()
            );
            note(snapshot.index, DiagnosticCode::SeveralProcesses.warning(message));
        }
        processes.push(Process { snapshots: vec![snapshot], totals });
    }
    Ok(processes.into_iter().map(|process| process.snapshots).collect())
}

fn describe_successor(process: &Process, totals: &Totals) -> Diagnostic {
    let earlier = process.last().file.name();
    if process.totals.is_empty() || totals.is_empty() {
        let message = format!(
            "nothing tells whether it is of the same process as {earlier}, so it replaces that snapshot as a later one \
             does; to add them, put each process's files in a folder of its own"
        );
        return DiagnosticCode::AmbiguousProcess.warning(message);
    }
    let message = format!("its running totals continue those of {earlier}, so it replaces that snapshot");
    DiagnosticCode::LaterSnapshot.info(message)
}

fn read_totals(file: &UploadedFile, scratch: &Recorder, bytes_left: &Cell<Option<u64>>) -> io::Result<Totals> {
    let mut totals = Totals::default();
    let running = RefCell::new(Vec::new());
    let metric = |profile: &Summary, sample_type: &ValueType| {
        let metric = uploaded_metric(Some(file.name()), profile, sample_type);
        running.borrow_mut().push(metric.is_running_total());
        metric
    };
    let add = |sample: Sample| {
        let running = running.borrow();
        for (column, (_, value)) in sample.values.iter().enumerate().filter(|(column, _)| running[*column]) {
            let total = totals.entry(FixedState::default().hash_one((&sample.stack, column))).or_insert_with(|| {
                scratch.retain(TOTAL_BYTES);
                0
            });
            *total = total.saturating_add(*value);
        }
    };
    let admits = |bytes| {
        bytes_left.set(bytes_left.get().and_then(|bytes_left| bytes_left.checked_sub(bytes)));
        bytes_left.get().is_some()
    };
    let read = with_whole_message(&mut file.open(scratch)?, scratch, |input| {
        read_samples(input.buffered(), scratch, metric, admits, add)
    });
    let is_whole = read.is_ok() && scratch.stopped().is_none() && bytes_left.get().is_some();
    Ok(if is_whole { totals } else { Totals::default() })
}
