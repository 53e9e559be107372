//! AMD's rocprofiler: `rocprof` (v1), `rocprofv2` and `rocprofv3`, as CSV, JSON, SQLite or Perfetto files.
//!
//! One run is often written in several of these forms at once. Every reader here therefore turns its file into
//! [`record::Record`]s, and one [`Run`] records each of them once.

mod clocks;
mod columns;
mod csv;
mod database;
mod kernels;
mod links;
mod pftrace;
mod processes;
mod record;
mod rocpd;
mod run;
#[cfg(test)]
mod tests;
mod totals;
mod v1;
mod v3_json;

use std::cell::RefCell;
use std::rc::Rc;

use columns::Layout;
use itertools::Itertools;
use memchr::memmem;
use run::Run;
use tracedock_model::DiagnosticCode;

use crate::common::csv::Header;
use crate::common::{json, upload};
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub struct Rocprof;

/// The kinds of file, in the order in which they are read. Counters come before the traces that list their dispatches
/// again, the richer form of a trace before the poorer, and files that name their process before those that do not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FileKind {
    V1Stub,
    StatsOrAgentsCsv,
    CountersCsv,
    Rocpd,
    V3Json,
    V1Json,
    V1Database,
    CallsCsv,
    KernelsCsv,
    OperationsCsv,
    Pftrace,
}

impl FileKind {
    fn of(head: &Head) -> Option<Self> {
        let holds = |text: &str| memmem::find(head.bytes, text.as_bytes()).is_some();
        let start = head.bytes.trim_ascii_start();
        if head.bytes.starts_with(database::MAGIC) {
            let is_v1 = holds("BeginNs") || (holds("KernelName") && holds("gpu-id"));
            return if holds("rocpd_metadata") { Some(Self::Rocpd) } else { is_v1.then_some(Self::V1Database) };
        }
        if pftrace::is_pftrace(head) {
            return Some(Self::Pftrace);
        }
        if start.starts_with(b",{\"args\":{\"name\":") && holds("process_name") {
            return Some(Self::V1Stub);
        }
        if start.starts_with(b"{") {
            let is_v3 = holds(v3_json::ROOT) && json::top_level_keys(head).iter().any(|key| key == v3_json::ROOT);
            return if is_v3 { Some(Self::V3Json) } else { v1::is_json(head).then_some(Self::V1Json) };
        }
        let header = Header::find(head, |header| Layout::of(header).is_some())?;
        Some(match Layout::of(&header)? {
            Layout::Totals | Layout::Agents => Self::StatsOrAgentsCsv,
            Layout::Kernels if columns::has_counters(&header) => Self::CountersCsv,
            Layout::Kernels => Self::KernelsCsv,
            Layout::Calls | Layout::Markers => Self::CallsCsv,
            Layout::Operations | Layout::Copies | Layout::Memory => Self::OperationsCsv,
        })
    }
}

impl Format for Rocprof {
    fn name(&self) -> &'static str {
        "rocprof"
    }

    fn recognises(&self, head: &Head) -> bool {
        FileKind::of(head).is_some()
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let run = Rc::new(RefCell::new(Run::new(recorder, 1)));
        let result = read_file(input, &run);
        run.borrow_mut().finish(result)
    }

    /// No table stands for the run, but their names start with its process's id or with the name given to `-o`.
    fn name_run(&self, file_names: &[&str]) -> Option<String> {
        let mut names = file_names.iter().filter_map(|path| path.rsplit(['/', '\\']).next());
        let first = names.next().filter(|_| file_names.len() > 1)?;
        let starts = first.rmatch_indices(['_', '.']).map(|(at, _)| first.split_at(at).0);
        let is_shared = |start: &&str| {
            names.clone().all(|name| name.strip_prefix(start).is_some_and(|rest| rest.starts_with(['_', '.'])))
        };
        Some(format!("rocprof {}", starts.into_iter().find(is_shared).unwrap_or("run")))
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let (_, files) = upload::sort_by_kind(files, recorder, FileKind::of)?;
        let grouped = clocks::groups(self, &files, recorder)?.into_iter().zip(files.clone());
        let (groups, in_order): (Vec<_>, Vec<_>) = grouped.sorted_by_key(|(group, _)| *group).unzip();
        // For each file that starts a new group, the file that the group's clock is named after.
        let changes = groups.windows(2).map(|pair| (pair[0] != pair[1]).then(|| &files[pair[1]]));
        let mut new_clocks = std::iter::once(None).chain(changes);
        let run = Rc::new(RefCell::new(Run::new(recorder, files.len())));
        let result = upload::read_each_on_one_clock(&in_order, recorder, |input| {
            if let Some(first_timed) = new_clocks.next().flatten() {
                run.borrow_mut().end_clock();
                first_timed.begin_clock(recorder);
            }
            read_file(input, &run)
        });
        run.borrow_mut().finish(result)
    }
}

fn read_file(input: &mut Input, run: &Rc<RefCell<Run>>) -> Result<(), ReadError> {
    run.borrow_mut().begin_file(input.name());
    let kind = input.classify(FileKind::of);
    if kind == Some(FileKind::Pftrace) {
        return pftrace::read(input, run);
    }
    let run = &mut *run.borrow_mut();
    match kind {
        Some(FileKind::V1Stub) => {
            let message = format!(
                "{} is the stub that rocprof leaves when it traced no API; the kernels are in the run's .csv file, \
                 and --hip-trace or --hsa-trace gives a full trace",
                run.file_name
            );
            run.recorder.report(DiagnosticCode::NoApiTrace.info(message));
            Ok(())
        }
        Some(FileKind::Rocpd) => rocpd::read(input, run),
        Some(FileKind::V3Json) => v3_json::read(input, run),
        Some(FileKind::V1Json) => v1::read_json(input, run),
        Some(FileKind::V1Database) => v1::read_database(input, run),
        _ => csv::read(input, run),
    }
}
