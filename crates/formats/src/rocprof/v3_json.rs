//! rocprofv3's JSON: for each process its tables of names, and then records that refer to them by number.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use foldhash::HashMap;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tracedock_model::DiagnosticCode;

use super::processes::Agent;
use super::record::{HardwareCounter, Kind, Link, Record, Times, agent_name};
use super::run::Run;
use crate::common::json::{self, Json};
use crate::{Input, ReadError};

pub const ROOT: &str = "rocprofiler-sdk-tool";
const ENTRY_BYTES: usize = 96;
/// The agent type of a GPU.
const GPU: i64 = 2;

/// An id, which is written bare or as `{"handle": n}`.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Handle {
    Bare(u64),
    Wrapped {
        #[serde(alias = "value")]
        handle: u64,
    },
}

impl Handle {
    fn get(self) -> u64 {
        let (Self::Bare(handle) | Self::Wrapped { handle }) = self;
        handle
    }
}

/// A record of any kind. One type serves all the arrays, since they share their field names.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    kind: usize,
    operation: usize,
    thread_id: Option<i64>,
    correlation_id: Correlation,
    start_timestamp: Option<i64>,
    end_timestamp: Option<i64>,
    stream_id: Option<Handle>,
    agent_id: Option<Handle>,
    src_agent_id: Option<Handle>,
    dst_agent_id: Option<Handle>,
    #[serde(alias = "allocation_size")]
    bytes: Option<u64>,
    args: Value,
    dispatch_info: Option<Launch>,
    dispatch_data: Option<Box<Entry>>,
    records: Vec<Reading>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Correlation {
    internal: Option<i64>,
}

#[derive(Deserialize)]
struct Launch {
    agent_id: Option<Handle>,
    queue_id: Option<Handle>,
    kernel_id: u64,
    dispatch_id: Option<i64>,
    private_segment_size: Option<i64>,
    group_segment_size: Option<i64>,
    workgroup_size: Option<Size>,
    grid_size: Option<Size>,
}

#[derive(Deserialize)]
struct Size {
    x: i64,
    y: i64,
    z: i64,
}

#[derive(Deserialize)]
struct Reading {
    counter_id: Handle,
    value: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Symbol {
    kernel_id: u64,
    kernel_name: String,
    formatted_kernel_name: String,
    arch_vgpr_count: Option<i64>,
    accum_vgpr_count: Option<i64>,
    sgpr_count: Option<i64>,
}

#[derive(Deserialize)]
struct Domain {
    kind: String,
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct MarkerText {
    key: i64,
    value: String,
}

#[derive(Deserialize)]
struct AgentEntry {
    id: Handle,
    #[serde(rename = "type")]
    kind: i64,
    logical_node_id: i64,
    name: String,
    #[serde(default)]
    product_name: String,
    cu_count: Option<i64>,
}

#[derive(Deserialize)]
struct CounterEntry {
    id: Handle,
    name: String,
}

pub fn read(input: &mut Input, run: &mut Run) -> Result<(), ReadError> {
    let mut json = Json::new(input);
    let mut scratch_result = Ok(());
    let result = json.each_member(|json, key| match key {
        ROOT => json.each_element(|json| {
            let mut process = Process::default();
            let result = json.each_member(|json, key| process.read_part(json, key, run));
            if let Err(error) = process.add_early_records(run) {
                scratch_result = Err(error);
            }
            result
        }),
        _ => json.skip(),
    });
    scratch_result?;
    result.or_else(|error| error.report_or_refuse(&run.recorder))
}

/// Reads a table that stays in memory while its process is read. `take` returns how many bytes of text it kept. An
/// entry of the wrong shape is skipped as a loss.
fn each_entry<T: DeserializeOwned>(
    json: &mut Json,
    run: &mut Run,
    mut take: impl FnMut(T, &mut Run) -> usize,
) -> json::Result<()> {
    json.each_element(|json| {
        if let Some(entry) = parse(json.raw()?, run) {
            let text_bytes = take(entry, run);
            run.recorder.retain(ENTRY_BYTES + text_bytes);
        }
        Ok(())
    })
}

fn parse<T: DeserializeOwned>(text: &str, run: &Run) -> Option<T> {
    let report = |error| {
        let message = format!("{} has a record that was skipped ({error}): {text:.120}", run.file_name);
        run.recorder.report(DiagnosticCode::BadRecord.loss(message));
    };
    serde_json::from_str(text).map_err(report).ok()
}

#[derive(Default)]
struct Process {
    pid: Option<i64>,
    agents: HashMap<u64, String>,
    counters: HashMap<u64, String>,
    symbols: HashMap<u64, Symbol>,
    domains: Vec<Domain>,
    marker_texts: HashMap<i64, String>,
    has_strings: bool,
    /// A temporary file of the records that came before the tables of names, as they do in JSON whose keys were sorted.
    /// Each line is an array's name and one of its records.
    early_records: Option<io::Result<BufWriter<std::fs::File>>>,
}

impl Process {
    fn read_part(&mut self, json: &mut Json, key: &str, run: &mut Run) -> json::Result<()> {
        match key {
            "metadata" => {
                let metadata: Value = parse(json.raw()?, run).unwrap_or_default();
                let command = metadata["command"].as_array().into_iter().flatten().filter_map(Value::as_str).join(" ");
                self.pid =
                    metadata["pid"].as_i64().inspect(|&pid| run.processes.set_command(pid, &command, &run.recorder));
                run.processes.set_host(metadata["node"]["hostname"].as_str().unwrap_or_default(), &run.recorder);
                Ok(())
            }
            "agents" => each_entry(json, run, |agent: AgentEntry, run| {
                let AgentEntry { logical_node_id: node, name, product_name: product, cu_count, .. } = agent;
                let kind = if agent.kind == GPU { "GPU" } else { "CPU" };
                run.processes.add_agent(Agent { node, kind, name, product, compute_units: cu_count }, &run.recorder);
                self.agents.insert(agent.id.get(), agent_name(node));
                0
            }),
            "counters" => each_entry(json, run, |counter: CounterEntry, _| {
                self.counters.entry(counter.id.get()).or_insert(counter.name).len()
            }),
            "kernel_symbols" => each_entry(json, run, |mut symbol: Symbol, _| {
                let mangled = std::mem::take(&mut symbol.kernel_name);
                if symbol.formatted_kernel_name.is_empty() {
                    symbol.formatted_kernel_name = mangled;
                }
                self.symbols.entry(symbol.kernel_id).or_insert(symbol).formatted_kernel_name.len()
            }),
            "strings" => {
                self.has_strings = true;
                json.each_member(|json, key| match key {
                    "buffer_records" => each_entry(json, run, |domain: Domain, _| {
                        let bytes = domain.operations.iter().map(|name| size_of::<String>() + name.len()).sum();
                        self.domains.push(domain);
                        bytes
                    }),
                    "marker_api" => each_entry(json, run, |text: MarkerText, _| {
                        self.marker_texts.entry(text.key).or_insert(text.value).len()
                    }),
                    _ => json.skip(),
                })
            }
            "buffer_records" | "callback_records" => {
                json.each_member(|json, array| self.read_records(json, array, key == "buffer_records", run))
            }
            _ => json.skip(),
        }
    }

    fn read_records(&mut self, json: &mut Json, array: &str, is_buffer: bool, run: &mut Run) -> json::Result<()> {
        if kind_of(array).is_none() || !(is_buffer || array == "counter_collection") {
            let mut count = 0;
            json.each_element(|json| json.skip().inspect(|()| count += 1))?;
            if count > 0 {
                let message = format!("the {count} records under {array} are of a kind that is not read");
                run.recorder.report(DiagnosticCode::UnreadRecords.warning(message));
            }
            return Ok(());
        }
        json.each_element(|json| {
            let text = json.raw()?;
            if self.has_strings {
                self.add(array, text, run);
            } else {
                let early = self.early_records.take().unwrap_or_else(|| tempfile::tempfile().map(BufWriter::new));
                self.early_records = Some(early.and_then(|mut file| writeln!(file, "{array} {text}").map(|()| file)));
            }
            Ok(())
        })
    }

    fn add_early_records(&mut self, run: &mut Run) -> io::Result<()> {
        let Some(early) = self.early_records.take() else { return Ok(()) };
        let mut file = early?.into_inner()?;
        // Counters go first, as they do in the tool's own order.
        for wants_counters in [true, false] {
            file.rewind()?;
            let recorder = run.recorder.clone();
            for line in BufReader::new(&file).lines().take_while(|_| recorder.stopped().is_none()) {
                let line = line?;
                if let Some((array, text)) = line.split_once(' ')
                    && (array == "counter_collection") == wants_counters
                {
                    self.add(array, text, run);
                }
            }
        }
        Ok(())
    }

    fn add(&self, array: &str, text: &str, run: &mut Run) {
        let (Some(kind), Some(mut entry)) = (kind_of(array), parse::<Entry>(text, run)) else { return };
        if let Some(dispatch) = entry.dispatch_data.take() {
            entry =
                Entry { thread_id: entry.thread_id, stream_id: entry.stream_id, records: entry.records, ..*dispatch };
        }
        let domain = self.domains.get(entry.kind);
        let operation = domain.and_then(|domain| domain.operations.get(entry.operation));
        let mut record = Record {
            kind,
            name: operation.cloned().unwrap_or_else(|| format!("{array} {}", entry.operation)),
            domain: domain.map_or(array, |domain| &domain.kind).to_owned(),
            pid: self.pid,
            tid: entry.thread_id,
            times: Times::new(entry.start_timestamp, entry.end_timestamp),
            link: Link::correlation(entry.correlation_id.internal),
            device: self.agent(entry.agent_id),
            ..Record::default()
        };
        record.set("bytes", entry.bytes);
        record.set("stream", entry.stream_id.map(Handle::get).filter(|_| kind != Kind::Call));
        match kind {
            Kind::Call if Kind::of_domain(&record.domain) == Kind::Marker => {
                record.kind = Kind::Marker;
                if let Some(text) = entry.correlation_id.internal.and_then(|id| self.marker_texts.get(&id)) {
                    record.name.clone_from(text);
                }
            }
            Kind::Call => record.set("arguments", arguments(&entry.args)),
            Kind::Copy => record.set_copy_ends(self.agent(entry.src_agent_id), self.agent(entry.dst_agent_id)),
            _ => {}
        }
        if let Some(launch) = entry.dispatch_info {
            self.describe_launch(launch, &mut record);
        }
        for Reading { counter_id, value } in entry.records {
            let name = self.counters.get(&counter_id.get()).cloned();
            let name = name.unwrap_or_else(|| format!("counter {}", counter_id.get()));
            match value {
                Some(value) => record.counters.push((HardwareCounter::named(&name, &run.recorder), value)),
                None => {
                    let message = format!("a reading of {name} is not a finite number and was left out");
                    run.recorder.report(DiagnosticCode::BadValue.warning(message));
                }
            }
        }
        run.add(record);
    }

    fn describe_launch(&self, launch: Launch, record: &mut Record) {
        let shape = |size: Option<Size>| size.map_or_else(Vec::new, |Size { x, y, z }| vec![x, y, z]);
        record.name = format!("kernel {}", launch.kernel_id);
        record.device = self.agent(launch.agent_id);
        record.queue = launch.queue_id.map(|queue| queue.get().to_string()).unwrap_or_default();
        record.dispatch_id = launch.dispatch_id;
        record.grid = shape(launch.grid_size);
        record.workgroup = shape(launch.workgroup_size);
        record.set("lds_bytes", launch.group_segment_size);
        record.set("scratch_bytes", launch.private_segment_size);
        if let Some(symbol) = self.symbols.get(&launch.kernel_id) {
            record.name.clone_from(&symbol.formatted_kernel_name);
            record.set("vgprs", symbol.arch_vgpr_count);
            record.set("accum_vgprs", symbol.accum_vgpr_count);
            record.set("sgprs", symbol.sgpr_count);
        }
    }

    fn agent(&self, id: Option<Handle>) -> String {
        id.and_then(|id| self.agents.get(&id.get())).cloned().unwrap_or_default()
    }
}

fn kind_of(array: &str) -> Option<Kind> {
    match array {
        "kernel_dispatch" | "counter_collection" => Some(Kind::Kernel),
        "memory_copy" => Some(Kind::Copy),
        "memory_allocation" | "scratch_memory" => Some(Kind::Memory),
        _ => (array.ends_with("_api") && !array.contains(char::is_whitespace)).then_some(Kind::Call),
    }
}

/// A call's arguments are a list of `{"type", "name", "value"}`.
fn arguments(list: &Value) -> Option<Map<String, Value>> {
    let pair = |argument: &Value| Some((argument["name"].as_str()?.to_owned(), argument["value"].clone()));
    Some(list.as_array()?.iter().filter_map(pair).collect::<Map<_, _>>()).filter(|arguments| !arguments.is_empty())
}
