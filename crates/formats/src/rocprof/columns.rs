//! Rows to records, by the names of their columns. v1's JSON and SQLite use the names of its CSV.

use std::borrow::Cow;

use tracedock_model::DiagnosticCode;

use super::record::{HardwareCounter, Kind, Link, Record, Times, agent_name};
use super::run::Run;
use crate::Recorder;
use crate::common::csv::{Header, Row};

const KERNEL_NAME: &[&str] = &["kernelname"];
const START: &[&str] = &["starttimestamp", "beginns", "timestamp"];
const END: &[&str] = &["endtimestamp", "stoptimestamp", "endns", "timestamp"];
/// Columns that are not kept: handles, values that follow from others, and the index that pandas adds (`Unnamed: 0`).
const HANDLES: &[&str] = &["guid", "kernelid", "sig", "obj", "fbar"];
const DERIVED: &[&str] = &["kind", "completens", "durationns", "duration", "section", "lane"];
const PANDAS_INDEX: &[&str] = &["", "unnamed0"];

/// Each attribute of a record, with the columns that it may come from.
const ATTRIBUTES: &[(&str, &[&str])] = &[
    ("stream", &["streamid"]),
    ("queue_index", &["queueindex"]),
    ("lds_bytes", &["lds", "ldsperworkgroup", "ldsblocksize", "groupsegmentsize"]),
    ("scratch_bytes", &["scr", "scratchperworkitem", "scratchsize", "privatesegmentsize"]),
    ("vgprs", &["vgpr", "archvgpr", "vgprcount"]),
    ("accum_vgprs", &["accumvgpr", "accumvgprcount"]),
    ("sgprs", &["sgpr", "sgprcount"]),
    ("wave_size", &["wavesize"]),
    ("bytes", &["allocationsize", "bytes", "size"]),
    ("address", &["address"]),
    ("flags", &["allocflags"]),
    ("arguments", &["args"]),
    ("data", &["data"]),
    ("range_id", &["roctxid"]),
    ("range", &["roctxrange"]),
];

/// What the rows of a table are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Totals,
    Agents,
    Calls,
    Markers,
    Kernels,
    /// Kernels, copies and barriers together.
    Operations,
    Copies,
    Memory,
}

impl Layout {
    pub fn of(header: &Header) -> Option<Self> {
        let has = |keys: &[&str]| keys.iter().all(|key| header.has(&[key]));
        let is_timed = header.has(START) && header.has(END);
        let identifies_kernels =
            header.has(&["dispatchid", "gpuid", "agentid"]) || header.keys == ["index", "kernelname"];
        Some(match () {
            () if has(&["name", "calls", "totaldurationns"]) => Self::Totals,
            () if has(&["nodeid", "agenttype"]) => Self::Agents,
            () if has(&["domain", "function"]) && is_timed => Self::Calls,
            () if has(&["domain", "roctxid"]) => Self::Markers,
            () if has(&["domain", "operation", "kernelname"]) && is_timed => Self::Operations,
            () if has(&["domain", "operation", "correlationid"]) && is_timed => Self::Copies,
            () if has(&["direction", "sourceagentid"]) && is_timed => Self::Copies,
            () if has(&["operation", "agentid"]) && is_timed => Self::Memory,
            () if header.has(KERNEL_NAME) && identifies_kernels => Self::Kernels,
            () => return None,
        })
    }
}

pub fn has_counters(header: &Header) -> bool {
    let (columns, unknown) = Columns::find(header, Layout::Kernels);
    columns.counter_name.is_some() || (columns.has_counter_columns() && !unknown.is_empty())
}

/// The index of each column that a table has.
pub struct Columns {
    layout: Layout,
    kernel_name: Option<usize>,
    name: Option<usize>,
    start: Option<usize>,
    end: Option<usize>,
    pid: Option<usize>,
    tid: Option<usize>,
    gpu: Option<usize>,
    agent: Option<usize>,
    source: Option<usize>,
    destination: Option<usize>,
    queue: Option<usize>,
    domain: Option<usize>,
    dispatch_id: Option<usize>,
    correlation: Option<usize>,
    dispatched: Option<usize>,
    grid: Vec<usize>,
    workgroup: Vec<usize>,
    counter_name: Option<usize>,
    counter_value: Option<usize>,
    has_parts: bool,
    counters: Vec<(HardwareCounter, usize)>,
    attributes: Vec<(Cow<'static, str>, usize)>,
}

impl Columns {
    pub fn new(header: &Header, layout: Layout, recorder: &Recorder) -> Self {
        let (mut columns, unknown) = Self::find(header, layout);
        for column in unknown {
            let name = &header.names[column];
            if columns.has_counter_columns() {
                columns.counters.push((HardwareCounter::named(name, recorder), column));
            } else {
                columns.attributes.push((name.clone().into(), column));
            }
        }
        columns
    }

    /// Finds the columns whose names are known. Also returns the others, which are counters or attributes.
    fn find(header: &Header, layout: Layout) -> (Self, Vec<usize>) {
        let mut unknown = Vec::from_iter(0..header.keys.len());
        let mut column = |keys: &[&str]| {
            unknown.retain(|&column| !keys.contains(&header.keys[column].as_str()));
            header.column(keys)
        };
        column(&[HANDLES, DERIVED, PANDAS_INDEX].concat());
        let mut shape = |axes: [&str; 3], product: &[&str]| {
            let dimensions: Option<Vec<_>> = axes.map(|axis| column(&[axis])).into_iter().collect();
            let product = Vec::from_iter(column(product));
            dimensions.unwrap_or(product)
        };
        let columns = Self {
            layout,
            grid: shape(["gridsizex", "gridsizey", "gridsizez"], &["gridsize", "grd"]),
            workgroup: shape(["workgroupsizex", "workgroupsizey", "workgroupsizez"], &["workgroupsize", "wgr"]),
            kernel_name: column(KERNEL_NAME),
            name: column(&["function", "message", "direction", "operation", "name"]),
            start: column(START),
            end: column(END),
            pid: column(&["procid", "processid", "pid"]),
            tid: column(&["threadid", "tid"]),
            gpu: column(&["gpuid", "devid"]),
            agent: column(&["agentid"]),
            source: column(&["sourceagentid"]),
            destination: column(&["destinationagentid"]),
            queue: column(&["queueid"]),
            domain: column(&["domain"]),
            dispatch_id: column(&["dispatchid", "index"]).filter(|_| layout == Layout::Kernels),
            correlation: column(&["correlationid"]),
            dispatched: column(&["dispatchns"]),
            counter_name: column(&["countername"]),
            counter_value: column(&["countervalue"]),
            has_parts: column(&["countername", "xccindex"]).is_some(),
            counters: Vec::new(),
            attributes: ATTRIBUTES.iter().filter_map(|(name, keys)| Some((Cow::from(*name), column(keys)?))).collect(),
        };
        (columns, unknown)
    }

    /// v1 and v2 give each counter a column. v3, which calls devices agents, gives it a row.
    fn has_counter_columns(&self) -> bool {
        self.kernel_name.is_some() && self.agent.is_none() && self.domain.is_none()
    }

    /// The column whose text the writers do not escape.
    pub fn text_column(&self) -> Option<usize> {
        self.kernel_name.or(self.name)
    }

    pub fn time_columns(&self) -> [Option<usize>; 3] {
        [self.start, self.end, self.dispatched]
    }

    pub fn record(&self, row: &Row, run: &Run) -> Record {
        let name = Some(row.text(self.kernel_name)).filter(|name| !name.is_empty()).unwrap_or(row.text(self.name));
        let domain = row.text(self.domain);
        let kind = match self.layout {
            Layout::Markers => Kind::Marker,
            Layout::Kernels => Kind::Kernel,
            Layout::Operations if self.kernel_name.is_some() && name == row.text(self.kernel_name) => Kind::Kernel,
            Layout::Operations => Kind::of_operation(name),
            Layout::Copies => Kind::Copy,
            Layout::Memory => Kind::Memory,
            Layout::Calls | Layout::Totals | Layout::Agents => Kind::of_domain(domain),
        };
        let shape = |columns: &[usize]| columns.iter().map(|&column| row.integer(column)).collect::<Option<_>>();
        let dispatched_ns = row.nanoseconds(self.dispatched).filter(|&time_ns| time_ns > 0);
        let mut record = Record {
            kind,
            name: name.to_owned(),
            domain: domain.to_owned(),
            pid: row.integer(self.pid),
            tid: row.integer(self.tid),
            times: self.times(row, run),
            link: Link::correlation(row.integer(self.correlation)).or(dispatched_ns.map(Link::DispatchedAt)),
            device: row.integer(self.gpu).map_or_else(|| agent(row, self.agent), |gpu| format!("GPU {gpu}")),
            queue: row.integer(self.queue).map(|queue| queue.to_string()).unwrap_or_default(),
            dispatch_id: row.integer(self.dispatch_id),
            grid: shape(&self.grid).unwrap_or_default(),
            workgroup: shape(&self.workgroup).unwrap_or_default(),
            counters: self.counters(row, run),
            is_from_counter_table: self.counter_name.is_some() || !self.counters.is_empty(),
            is_part: self.has_parts,
            attributes: self.attributes.iter().filter_map(|(key, at)| Some((key.clone(), row.value(*at)?))).collect(),
        };
        if self.source.is_some() {
            record.set_copy_ends(agent(row, self.source), agent(row, self.destination));
        }
        if let Some(((start_ns, _), dispatched_ns)) = record.times.valid().zip(dispatched_ns)
            && start_ns < dispatched_ns
        {
            let file = &run.file_name;
            let early_ns = dispatched_ns - start_ns;
            let message =
                format!("{file} has a kernel begin {early_ns} ns before its dispatch, so its duration is suspect");
            run.recorder.report(DiagnosticCode::BeginsBeforeDispatch.warning(message));
        }
        record
    }

    fn times(&self, row: &Row, run: &Run) -> Times {
        let times = Times::new(row.nanoseconds(self.start), row.nanoseconds(self.end));
        if row.may_be_cut && self.end.is_some() && times.valid().is_none() && row.nanoseconds(self.start) > Some(0) {
            let message = format!("line {} of {} breaks off in its times", row.line, run.file_name);
            run.recorder.report(DiagnosticCode::Truncated.loss(message));
        }
        let is_unreadable = |column: &Option<usize>| !row.is_missing(*column) && row.nanoseconds(*column).is_none();
        let unreadable = [self.start, self.end].into_iter().find(is_unreadable);
        unreadable.map_or(times, |column| Times::Unreadable(row.text(column).chars().take(40).collect()))
    }

    fn counters(&self, row: &Row, run: &Run) -> Vec<(HardwareCounter, f64)> {
        let named = self.counter_name.map(|column| HardwareCounter::named(row.text(column), &run.recorder));
        let mut counters = Vec::new();
        for (counter, column) in self.counters.iter().copied().chain(named.zip(self.counter_value)) {
            match row.number(column) {
                Some(value) => counters.push((counter, value)),
                None if row.is_missing(column) => {}
                None => {
                    let place = format!("column {} of {}", column + 1, run.file_name);
                    let message = format!("{place} has {:?} in place of a counter's value", row.text(column));
                    run.recorder.report(DiagnosticCode::BadValue.warning(message));
                }
            }
        }
        counters
    }
}

/// The name of the device in a cell, which holds `1`, `Agent 1` or `GPU 0`.
fn agent(row: &Row, column: Option<usize>) -> String {
    row.integer(column).map_or_else(|| row.text(column).chars().take(40).collect(), agent_name)
}
