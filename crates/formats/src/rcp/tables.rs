//! The counter table and the occupancy table. Each has a row for every dispatch, and neither has start times.

use tracedock_model::{Attributes, CounterId, DiagnosticCode, Dispatch, Metric, Sample, Site};

use super::dispatches::Dispatches;
use super::fields::{dimensions, record_setting, unescape};
use crate::common::csv::{Header, Row, Table};
use crate::common::numbers::{amd_counters, decimal};
use crate::{Input, ReadError, Recorder};

const NAME: &[&str] = &["method", "kernelname"];
const THREAD: &[&str] = &["threadid"];
const GRID: &[&str] = &["globalworksize"];
const WORKGROUP: &[&str] = &["workgroupsize", "groupworksize"];
const TIME_MS: &[&str] = &["time", "kerneltime"];
const OCCUPANCY: &[&str] = &["kerneloccupancy"];

/// Columns that describe the launch, with the attribute that each becomes.
const ATTRIBUTES: &[(&str, &[&str])] = &[
    ("dispatch_id", &["executionorder"]),
    ("thread_id", THREAD),
    ("call_index", &["callindex"]),
    ("device", &["devicename"]),
    ("lds_bytes", &["localmemsize", "localmem", "amountofldsused"]),
    ("vgprs", &["vgprs", "numberofvgprused"]),
    ("sgprs", &["sgprs", "numberofsgprused"]),
    ("gprs", &["gprs"]),
    ("scratch_registers", &["scratchregs"]),
    ("flow_control_stacks", &["fcstacks"]),
    ("bytes", &["memtransfersize", "datatransfersize"]),
    ("wave_size", &["sizeofwavefront"]),
    ("compute_units", &["numberofcomputeunits"]),
    ("max_waves_per_compute_unit", &["maxnumberofwavefrontspercu"]),
    ("waves_limited_by_vgprs", &["nbrvgprlimitedwaves"]),
    ("waves_limited_by_sgprs", &["nbrsgprlimitedwaves"]),
    ("waves_limited_by_lds", &["nbrldslimitedwaves"]),
    ("waves_limited_by_workgroup", &["nbrofwglimitedwaves"]),
];

pub fn is_header(header: &Header) -> bool {
    (header.has(&["method"]) && header.has(&["executionorder"])) || is_occupancy(header)
}

pub fn is_occupancy(header: &Header) -> bool {
    header.has(&["kernelname"]) && header.has(OCCUPANCY)
}

pub fn read(input: &mut Input, recorder: &Recorder, dispatches: &mut Dispatches) -> Result<(), ReadError> {
    let file = input.name().unwrap_or("the file").to_owned();
    let Some(mut table) = Table::open(input, recorder, is_header)? else {
        return read_header_alone(input, recorder);
    };
    table.preamble.iter().for_each(|line| record_setting(line, recorder));
    let columns = Columns::of(&table, recorder);
    table.expect_time_unit(&[columns.time_ms], "ms")?;
    let announced = setting(&table, "KernelCount").and_then(|count| count.parse::<u64>().ok());
    let mut rows = 0;
    while let Some(row) = table.next_row() {
        rows += 1;
        if !row.is_labelled_total() || !row.is_missing(columns.grid) {
            columns.record(row, &file, recorder, dispatches);
        }
    }
    if let Some(announced) = announced.filter(|&announced| rows < announced) {
        let message = format!("{file} has {rows} of the {announced} rows it announces");
        recorder.report(DiagnosticCode::Truncated.loss(message));
    }
    Ok(())
}

/// Reads a file that has no row of column names. A run in which no kernel ran may leave only the `#` settings.
fn read_header_alone(input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
    let mut line = Vec::new();
    while input.next_line(&mut line).is_some() {
        if line.trim_ascii().first().is_some_and(|&first| first != b'#') {
            return Err(ReadError::unreadable(format!(
                "the line that ends at byte {} is not rcprof's row of column names, which starts with \"Method, \
                 ExecutionOrder\" or \"Thread ID,Kernel Name\"",
                input.offset()
            )));
        }
        record_setting(&String::from_utf8_lossy(&line), recorder);
    }
    Ok(())
}

fn setting<'a>(table: &'a Table, key: &str) -> Option<&'a str> {
    let mut settings = table.preamble.iter().filter_map(|line| line.split_once('='));
    settings.find(|(name, _)| name.trim_start_matches('#').trim() == key).map(|(_, value)| value.trim())
}

struct Columns {
    name: Option<usize>,
    thread: Option<usize>,
    grid: Option<usize>,
    workgroup: Option<usize>,
    time_ms: Option<usize>,
    attributes: Vec<(&'static str, usize)>,
    counters: Vec<(CounterId, usize)>,
    is_counter_table: bool,
    is_hsa: bool,
}

impl Columns {
    fn of(table: &Table, recorder: &Recorder) -> Self {
        let header = &table.header;
        let is_counter_table = !is_occupancy(header);
        let is_counter = |key: &str| {
            let known = [NAME, GRID, WORKGROUP, TIME_MS].into_iter().chain(ATTRIBUTES.iter().map(|(_, keys)| *keys));
            if is_counter_table { !key.is_empty() && !known.flatten().any(|k| *k == key) } else { key == OCCUPANCY[0] }
        };
        let counter = |column: usize| (recorder.counter(&amd_counters::counter(&header.names[column])), column);
        let counter_columns = (0..header.keys.len()).filter(|&column| is_counter(&header.keys[column]));
        Self {
            name: header.column(NAME),
            thread: header.column(THREAD),
            grid: header.column(GRID),
            workgroup: header.column(WORKGROUP),
            time_ms: header.column(TIME_MS),
            attributes: ATTRIBUTES.iter().filter_map(|(name, keys)| Some((*name, header.column(keys)?))).collect(),
            counters: counter_columns.map(counter).collect(),
            is_counter_table,
            is_hsa: setting(table, "API").map_or(header.has(THREAD) && !header.has(&["callindex"]), |api| api == "HSA"),
        }
    }

    fn record(&self, row: &Row, file: &str, recorder: &Recorder, dispatches: &mut Dispatches) {
        let check = |column: Option<usize>, is_read: bool| {
            if !is_read && !row.is_missing(column) {
                let message = format!("line {} of {file} has {:?} in place of a number", row.line, row.text(column));
                recorder.report(DiagnosticCode::BadValue.warning(message));
            }
        };
        let duration_ns =
            row.decimal(self.time_ms).and_then(|ms| decimal::scaled(&*ms, decimal::MILLISECONDS)).filter(|&ns| ns >= 0);
        check(self.time_ms, duration_ns.is_some());
        let mut counters = Vec::new();
        for &(counter, column) in &self.counters {
            let value = row.number(column);
            check(Some(column), value.is_some());
            counters.extend(value.map(|value| (counter, value)));
        }

        // The oldest tables list copies among the kernels, with no launch shape.
        let is_copy = row.is_missing(self.grid) && counters.is_empty() && self.thread.is_none();
        let (name, device) = self.split_name(row.text(self.name));
        let category = if is_copy { "copy" } else { "kernel" }.to_owned();
        let site = recorder.site(&Site { category, ..Site::named(unescape(name)) });
        if let Some(duration_ns) = duration_ns {
            let gpu_time = recorder.metric(&Metric::sum("gpu_time", "ns").shown_by_default());
            recorder.push(Sample { stack: vec![site], values: vec![(gpu_time, duration_ns)], ..Sample::default() });
        }
        if is_copy {
            return;
        }

        let mut attributes = device.map_or_else(Attributes::new, |device| Attributes::new().with("device", device));
        for &(name, column) in &self.attributes {
            if let Some(value) = row.value(column) {
                attributes.push(name, value);
            }
        }
        let grid = dimensions(row.text(self.grid));
        let workgroup = dimensions(row.text(self.workgroup));
        let dispatch = Dispatch { site, duration_ns, grid, workgroup, counters, attributes, ..Dispatch::default() };
        dispatches.add(row.integer(self.thread), dispatch, recorder);
    }

    /// A counter table's name is `<kernel>__k<n>_<device>` for OpenCL and `<kernel>_<device>` for HSA.
    fn split_name<'a>(&self, method: &'a str) -> (&'a str, Option<&'a str>) {
        let open_cl = |(index, _): (usize, &str)| {
            let (number, device) = method[index + 3..].split_once('_')?;
            number.parse::<u32>().is_ok().then_some((&method[..index], device))
        };
        let parts = match (self.is_counter_table, self.is_hsa) {
            (false, _) => None,
            (true, false) => method.rmatch_indices("__k").find_map(open_cl),
            (true, true) => method.rsplit_once('_'),
        };
        parts.map_or((method, None), |(name, device)| (name, Some(device)))
    }
}
