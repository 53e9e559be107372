//! The one shape that a row or event of any of rocprofiler's formats is turned into.

use std::borrow::Cow;

use serde_json::Value;
use tracedock_model::CounterId;

use crate::Recorder;
use crate::common::numbers::amd_counters;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    #[default]
    Call,
    /// A ROCTx range, or a mark if it has no length.
    Marker,
    Kernel,
    /// A packet on a queue that runs no kernel.
    Barrier,
    Copy,
    /// An allocation or a free.
    Memory,
}

impl Kind {
    /// The kind of a row that may be any work on a device, as in v1's `OPS` and v2's `hcc_ops`.
    pub fn of_operation(name: &str) -> Self {
        let is_copy = ["CopyHostTo", "CopyDeviceTo", "CopyBuffer", "CopyImage"].iter().any(|it| name.starts_with(it));
        match name {
            "Marker" | "Barrier" | "BARRIER" | "<barrier packet>" => Self::Barrier,
            "FillBuffer" | "FillImage" | "COPY" | "async-copy" => Self::Copy,
            _ if is_copy && !name.contains('(') => Self::Copy,
            _ => Self::Kernel,
        }
    }

    /// The kind of a record on a thread. The other marker domains trace calls such as `roctxProfilerPause`.
    pub fn of_domain(domain: &str) -> Self {
        let domain = domain.to_ascii_uppercase();
        if domain.starts_with("MARKER_CORE") || domain.starts_with("ROCTX") { Self::Marker } else { Self::Call }
    }

    pub fn is_on_host(self) -> bool {
        matches!(self, Self::Call | Self::Marker)
    }
}

/// Nanoseconds on the host's clock, as the file has them.
#[derive(Clone, Debug, Default)]
pub enum Times {
    #[default]
    Absent,
    Between(i64, i64),
    /// The text that stands in place of a time.
    Unreadable(String),
}

impl Times {
    pub fn new(start_ns: Option<i64>, end_ns: Option<i64>) -> Self {
        start_ns.zip(end_ns).map_or(Self::Absent, |(start_ns, end_ns)| Self::Between(start_ns, end_ns))
    }

    /// The start and the end, if they can be believed. A start of 0 would stretch the session back to boot.
    pub fn valid(&self) -> Option<(i64, i64)> {
        match *self {
            Self::Between(start_ns, end_ns) if 0 < start_ns && start_ns <= end_ns => Some((start_ns, end_ns)),
            _ => None,
        }
    }
}

/// What a call and the device work that it caused have in common, within one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    Correlation(i64),
    /// v1 may number HSA calls apart from HIP calls.
    HsaCorrelation(i64),
    /// In v1 a kernel's `DispatchNs` is the time of an `hsa_dispatch` call.
    DispatchedAt(i64),
}

impl Link {
    /// An id of 0 means none.
    pub fn correlation(id: Option<i64>) -> Option<Self> {
        id.filter(|&id| id != 0).map(Self::Correlation)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HardwareCounter {
    pub id: CounterId,
    /// Whether readings from the parts of a device are averaged. Those of other counters are added.
    pub is_percentage: bool,
}

impl HardwareCounter {
    pub fn named(name: &str, recorder: &Recorder) -> Self {
        let counter = amd_counters::counter(name);
        Self { id: recorder.counter(&counter), is_percentage: counter.unit == "percent" }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    pub kind: Kind,
    pub name: String,
    /// The API of a call.
    pub domain: String,
    pub pid: Option<i64>,
    /// For device work, the thread that launched it.
    pub tid: Option<i64>,
    pub times: Times,
    pub link: Option<Link>,
    /// The device as the tool writes it, such as `Agent 2` or `GPU 0`. Empty if unknown.
    pub device: String,
    pub queue: String,
    pub dispatch_id: Option<i64>,
    pub grid: Vec<i64>,
    pub workgroup: Vec<i64>,
    pub counters: Vec<(HardwareCounter, f64)>,
    /// The record's table has counters, even if none of this row's could be read.
    pub is_from_counter_table: bool,
    /// Other rows of the same file may hold more counters of this dispatch.
    pub is_part: bool,
    pub attributes: Vec<(Cow<'static, str>, Value)>,
}

impl Record {
    /// Whether the record's run collected counters, so that other rows or files may add some to it.
    pub fn may_gain_counters(&self) -> bool {
        self.is_from_counter_table || self.is_part || !self.counters.is_empty()
    }

    /// Adds an attribute, unless the value is null.
    pub fn set(&mut self, key: &'static str, value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            self.attributes.push((key.into(), value));
        }
    }

    /// Puts a copy on its device's track, and names both of its ends in the attributes.
    pub fn set_copy_ends(&mut self, source: String, destination: String) {
        self.device = copy_device(&self.name, &source, &destination);
        self.set("source", source);
        self.set("destination", destination);
    }
}

/// v3's default name for a device, by its logical node id.
pub fn agent_name(logical_node_id: i64) -> String {
    format!("Agent {logical_node_id}")
}

/// The device whose copy track shows a copy: the destination, unless that is the host.
pub fn copy_device(direction: &str, source: &str, destination: &str) -> String {
    if direction.ends_with("DEVICE_TO_HOST") { source } else { destination }.to_owned()
}
