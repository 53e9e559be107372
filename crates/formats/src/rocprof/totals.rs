//! The stats files, which give calls and time by name. A name that no trace has becomes a sample. For the others the
//! files only check the trace's count.

use std::collections::BTreeMap;

use tracedock_model::{DiagnosticCode, Metric, Sample, Site};

use crate::Recorder;

#[derive(Default)]
pub struct Totals(BTreeMap<String, Total>);

#[derive(Default)]
struct Total {
    name: String,
    calls: i64,
    time_ns: i64,
    traced_calls: i64,
}

impl Totals {
    pub fn add(&mut self, name: &str, calls: i64, time_ns: i64, recorder: &Recorder) {
        let total = self.0.entry(comparable(name).to_owned()).or_insert_with(|| {
            recorder.retain(2 * (size_of::<Total>() + name.len()));
            Total { name: name.to_owned(), ..Total::default() }
        });
        total.calls = total.calls.saturating_add(calls);
        total.time_ns = total.time_ns.saturating_add(time_ns);
    }

    pub fn count_traced(&mut self, name: &str) {
        if let Some(total) = self.0.get_mut(comparable(name)) {
            total.traced_calls += 1;
        }
    }

    pub fn finish(&self, has_trace: bool, recorder: &Recorder) {
        let has_details = has_trace || self.0.keys().any(|name| !is_domain(name));
        for Total { name, calls, time_ns, traced_calls } in self.0.values() {
            if *traced_calls == 0 && !(has_details && is_domain(name)) {
                let values = vec![
                    (recorder.metric(&Metric::sum("time", "ns").shown_by_default()), *time_ns),
                    (recorder.metric(&Metric::sum("calls", "count")), *calls),
                ];
                recorder.push(Sample { stack: vec![recorder.site(&Site::named(name))], values, ..Sample::default() });
            } else if (1..*calls).contains(traced_calls) {
                let message = format!("the stats files count {calls} calls and the trace has {traced_calls} of {name}");
                recorder.report(DiagnosticCode::StatsDiffer.warning(message));
            }
        }
    }
}

/// The name without the endings that the files of one run add to a kernel's name.
fn comparable(name: &str) -> &str {
    [" [clone .kd]", " (.kd)", ".kd"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

/// Whether the name is that of a row of `domain_stats`, which sums the other stats files.
fn is_domain(name: &str) -> bool {
    let is_api = name.ends_with("_API") && !name.contains(char::is_lowercase);
    is_api || matches!(name, "KERNEL_DISPATCH" | "MEMORY_COPY" | "MEMORY_ALLOCATION" | "SCRATCH_MEMORY")
}
