//! What Go's runtime profiles mean but do not say: which values are running totals, and which kind of wait they count.

use crate::{Catalog, DiagnosticCode, Labels, Metric, MetricKind, RECORDING_ID, RUN_ID, Session};

/// Go counts these from the start of the process. A profile that has a duration holds their growth during it instead.
const RUNNING_TOTALS: [&str; 4] = ["alloc_objects", "alloc_space", "contentions", "delay"];

/// The metric `NAME_total` keeps a running total as it was sent, and `NAME` keeps its growth.
const TOTAL_SUFFIX: &str = "_total";
/// The usual extensions of Go's profile files.
const FILE_EXTENSIONS: [&str; 6] = [".gz", ".pb", ".pprof", ".prof", ".out", ".zst"];

/// The two profiles that share the sample types `contentions` and `delay`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contention {
    /// The time that goroutines waited, by where they waited.
    Block,
    /// The time that others waited for a lock, by where it was released.
    Mutex,
}

impl Contention {
    pub const ALL: [Self; 2] = [Self::Block, Self::Mutex];

    pub fn name(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::Mutex => "mutex",
        }
    }

    /// Tells the two profiles apart by their functions. A mutex profile's stacks release a lock, and a release never waits,
    /// so any release decides.
    pub fn of_functions(functions: impl IntoIterator<Item = impl AsRef<str>>) -> Option<Self> {
        let mut found = None;
        for function in functions {
            let function = function.as_ref();
            let is_sync = function.starts_with("sync.") || function.starts_with("internal/sync.");
            if (is_sync && function.ends_with("Unlock"))
                || function.starts_with("runtime.unlock")
                || function == "runtime._LostContendedRuntimeLock"
            {
                return Some(Self::Mutex);
            }
            if is_sync || function.starts_with("runtime.chan") || function.starts_with("runtime.select") {
                found = Some(Self::Block);
            }
        }
        found
    }

    /// Whether both profiles have a sample type of this name.
    pub fn is_shared_type(name: &str) -> bool {
        matches!(name, "contentions" | "delay")
    }

    /// Puts `block_` or `mutex_` before the name of a metric that both profiles have, so that queries keep the two apart.
    pub fn qualify(self, metric: &mut Metric) {
        if Self::is_shared_type(&metric.name) {
            metric.name = format!("{}_{}", self.name(), metric.name);
        }
    }
}

impl Metric {
    /// The name that the profile gave it, which is `delay` for `mutex_delay`.
    pub fn sample_type(&self) -> &str {
        let unqualified = |kind: Contention| self.name.strip_prefix(kind.name())?.strip_prefix('_');
        let of_contention = || Contention::ALL.into_iter().find_map(unqualified);
        self.profile_type.split(':').nth(1).or_else(of_contention).unwrap_or(&self.name)
    }

    /// The index of the metric that a request means by `name`, which may be its sample type.
    pub fn find(metrics: &[Self], name: &str) -> Option<usize> {
        let by_sample_type = || metrics.iter().position(|metric| metric.sample_type() == name);
        metrics.iter().position(|metric| metric.name == name).or_else(by_sample_type)
    }

    /// Whether Go's runtime keeps it as a running total.
    pub fn accumulates_in_go(&self) -> bool {
        let sample_type = self.sample_type();
        RUNNING_TOTALS.contains(&sample_type.strip_suffix(TOTAL_SUFFIX).unwrap_or(sample_type))
    }

    /// The name of the running total that goes with this metric.
    pub fn total_name(&self) -> String {
        format!("{}{TOTAL_SUFFIX}", self.name)
    }

    /// Whether each snapshot of the metric counts from the start of a process.
    pub fn is_running_total(&self) -> bool {
        self.kind == MetricKind::Snapshot && self.accumulates_in_go()
    }

    /// Makes one of Go's running totals a snapshot. Call it for a profile that has no duration and is no difference of two.
    pub fn count_from_process_start(&mut self) {
        if self.accumulates_in_go() {
            self.kind = MetricKind::Snapshot;
        }
    }
}

impl Session {
    /// The labels that identify the profiled process. The session's name is left out if it is only a file's name,
    /// and so are the labels that no two runs share.
    pub fn process(&self) -> Labels {
        let is_named_after_file =
            self.series.is_none() && FILE_EXTENSIONS.iter().any(|ending| self.name.ends_with(ending));
        let mut labels = if is_named_after_file { self.labels.clone() } else { self.effective_labels() };
        // An agent's labels are its own choice, and each set of them is a process.
        if self.series.is_none() {
            labels.retain(|name, _| name != RUN_ID && name != RECORDING_ID);
        }
        labels
    }
}

/// Version 0.1 stored the running totals of a pprof file as sums, and block and mutex profiles under the same names.
/// These methods give such a session the metrics that the reader gives now.
impl Session {
    /// The metrics in the session's record. `None` if the catalog is needed to tell a block profile from a mutex profile.
    pub fn listed_metrics(&self) -> Option<Vec<Metric>> {
        let mut metrics = self.totals.samples.metrics.clone();
        metrics.iter_mut().for_each(|metric| self.correct_kind(metric));
        (!self.may_need_qualifying()).then_some(metrics)
    }

    pub fn correct_metrics(&self, catalog: &mut Catalog) {
        if !self.is_pprof() {
            return;
        }
        let functions = || catalog.sites().map(|(_, site)| &site.name);
        let contention = if self.may_need_qualifying() { Contention::of_functions(functions()) } else { None };
        catalog.edit_metrics(|metric| {
            self.correct_kind(metric);
            if let Some(contention) = contention {
                contention.qualify(metric);
            }
        });
    }

    /// Only a session of one profile qualifies. Among several, the functions of one would pass for those of another.
    fn may_need_qualifying(&self) -> bool {
        self.is_pprof()
            && self.totals.range.bounds().is_none_or(|(first_ns, last_ns)| first_ns == last_ns)
            && self.totals.samples.metrics.iter().all(|metric| Contention::is_shared_type(&metric.name))
    }

    fn correct_kind(&self, metric: &mut Metric) {
        let is_difference =
            self.totals.diagnostics.iter().any(|diagnostic| diagnostic.code == DiagnosticCode::DifferenceProfile);
        if self.is_pprof() && self.totals.duration_ns.is_none() && !is_difference {
            metric.count_from_process_start();
        }
    }

    fn is_pprof(&self) -> bool {
        self.format == "pprof"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, MetricId, Site, SiteId, SourceIds};

    fn corrected(format: &str, duration_ns: Option<i64>, function: &str, metric: &str) -> Metric {
        let mut session = Session { format: format.to_owned(), ..Session::default() };
        session.totals.duration_ns = duration_ns;
        session.totals.samples.metrics.push(Metric::sum(metric, "ns"));
        let mut batch = Batch {
            sites: vec![(SiteId(0), Site::named(function))],
            metrics: vec![(MetricId(0), Metric::sum(metric, "ns"))],
            ..Batch::default()
        };
        let mut catalog = Catalog::default();
        catalog.adopt(&mut batch, &mut SourceIds::default());
        session.correct_metrics(&mut catalog);
        catalog.metric(MetricId(0)).clone()
    }

    #[test]
    fn a_stored_pprof_file_gets_the_metrics_that_the_reader_gives() {
        assert_eq!(corrected("pprof", None, "sync.(*RWMutex).RUnlock", "delay"), Metric::snapshot("mutex_delay", "ns"));
        assert_eq!(corrected("pprof", Some(5), "runtime.chanrecv1", "delay"), Metric::sum("block_delay", "ns"));
        assert_eq!(corrected("pprof", None, "SpinLock::Unlock", "delay"), Metric::snapshot("delay", "ns"));
        assert_eq!(corrected("pprof", None, "sync.(*Mutex).Unlock", "cpu"), Metric::sum("cpu", "ns"));
        assert_eq!(corrected("pyroscope", None, "main", "alloc_space"), Metric::sum("alloc_space", "ns"));
    }
}
