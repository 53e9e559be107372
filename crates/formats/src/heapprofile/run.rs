//! Decides how the heap profiles of one upload combine. Those of different threads or processes add up, and of several
//! pictures of one heap only the last counts. The format has no time and no process id to tell them apart by.

use std::io;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use tracedock_model::DiagnosticCode;

use super::each_part;
use crate::common::json::{Json, Retained};
use crate::common::upload::dry_run::{self, Extent};
use crate::{Recorder, UploadedFile};

/// How many of the latest heaps a file is compared with, which keeps thousands of files from taking quadratic time.
const MAX_COMPARED: usize = 256;

/// A sampled object that is still alive. V8 numbers them as they are allocated.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "camelCase")]
struct Object {
    ordinal: u64,
    node_id: u64,
    size: u64,
}

struct Snapshot<'a> {
    file: &'a UploadedFile,
    /// Sorted, and empty if they are not all known.
    objects: Vec<Object>,
}

impl Snapshot<'_> {
    /// Whether this is a later picture of the same heap: it has objects as old as those of `earlier`, and no such
    /// object is new.
    fn continues(&self, earlier: &Self) -> bool {
        let Some(newest) = earlier.objects.last() else { return false };
        let old = &self.objects[..self.objects.partition_point(|object| object.ordinal <= newest.ordinal)];
        folder(self.file) == folder(earlier.file)
            && !old.is_empty()
            && old.iter().all(|object| earlier.objects.binary_search(object).is_ok())
    }
}

fn folder(file: &UploadedFile) -> &str {
    file.name().rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `node --heap-prof` writes `Heap.DATE.TIME.PID.THREAD.NUMBER.heapprofile` once for each thread, as it ends.
fn is_named_by_node(file: &UploadedFile) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[/\\])Heap(\.[0-9]+){5}\.heapprofile").expect("the pattern is valid"));
    NAME.is_match(file.name())
}

/// Leaves out the files that a later one replaces, and reports what was decided.
pub fn latest_of_each_heap(files: &[UploadedFile], recorder: &Recorder) -> io::Result<Vec<UploadedFile>> {
    let (of_threads, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_named_by_node(file));
    if others.len() < 2 {
        return Ok(files.to_vec());
    }
    let mut retained = Retained::new(recorder);
    let mut snapshots = Vec::new();
    for file in others {
        let objects = read_objects(file, recorder, &mut retained)?;
        snapshots.push(Snapshot { file, objects });
    }
    // Of two with the same newest object, the later one has lost some to the collector.
    snapshots.sort_by_key(|it| (it.objects.last().map(|newest| newest.ordinal), std::cmp::Reverse(it.objects.len())));

    let mut latest = Vec::<Snapshot>::new();
    for mut snapshot in snapshots {
        let mut compared = latest.iter_mut().rev().take(MAX_COMPARED);
        let Some(other) = compared.find(|other| snapshot.continues(other) || other.continues(&snapshot)) else {
            latest.push(snapshot);
            continue;
        };
        if snapshot.continues(other) {
            std::mem::swap(other, &mut snapshot);
        }
        let message = format!(
            "{} has the same sampled objects and replaces it, as a later picture of the same heap; to add them, put \
             each process's files in a folder of its own",
            other.file.name()
        );
        recorder.report(DiagnosticCode::LaterSnapshot.info(message).in_file(Some(snapshot.file.name())));
    }
    if latest.len() > 1 {
        let message =
            format!("{} heap profiles are taken to be of different threads or processes, and are added", latest.len());
        recorder.report(DiagnosticCode::SeveralProcesses.warning(message));
    }
    Ok(of_threads.into_iter().chain(latest.iter().map(|snapshot| snapshot.file)).cloned().collect())
}

fn read_objects(file: &UploadedFile, recorder: &Recorder, retained: &mut Retained) -> io::Result<Vec<Object>> {
    let (mut input, _) = dry_run::open(file, recorder, Extent::Whole)?;
    let mut objects = Vec::new();
    let parsed = each_part(&mut Json::new(&mut input), |json, key| match key {
        "samples" => json.each_element(|json| {
            if recorder.stopped().is_some() {
                return json.skip();
            }
            retained.add(size_of::<Object>());
            json.deserialize().map(|object| objects.push(object))
        }),
        _ => json.skip(),
    });
    objects.sort();
    objects.dedup();
    // Damage is ignored here, since the real read reports it.
    Ok(if parsed.is_ok() { objects } else { Vec::new() })
}
