//! rocpd, the SQLite database that rocprofv3 writes by default since ROCm 7.0.
//!
//! Every table's name ends in the id of the process that wrote it, and a merged file has several such sets.

use foldhash::HashMap;
use rusqlite::Statement;
use serde::Deserialize;
use serde_json::Map;
use tracedock_model::DiagnosticCode;

use super::database::{Cell, Database, cells};
use super::processes::Agent;
use super::record::{HardwareCounter, Kind, Link, Record, Times, agent_name};
use super::run::Run;
use crate::{Input, ReadError, Recorder};

const ENTRY_BYTES: usize = 64;
const MAX_ARGUMENTS: usize = 64;

pub fn read(input: &mut Input, run: &mut Run) -> Result<(), ReadError> {
    let database = Database::open(input, &run.recorder)?;
    let suffixes: Vec<_> = database.tables.iter().filter_map(|name| name.strip_prefix("rocpd_info_process")).collect();
    if suffixes.is_empty() {
        return Err(ReadError::unreadable(if database.tables.contains("rocpd_op") {
            "this is a database of rocmProfileData, not of rocprofv3; convert it with rpd2tracing.py and upload the JSON"
        } else {
            "the SQLite file has no table rocpd_info_process, which every database of rocprofv3 has"
        }));
    }
    for &suffix in &suffixes {
        if suffixes.len() > 1 {
            run.processes.enter_folder(suffix);
        }
        let mut tables = Tables::load(&database, suffix, run);
        tables.read_regions(run);
        tables.read_marks(run);
        tables.read_kernels(run);
        tables.read_copies(run);
        tables.read_allocations(run);
    }
    database.finish()
}

#[derive(Deserialize)]
struct MarkerData {
    message: String,
}

struct Symbol {
    name: String,
    registers: [Option<i64>; 3],
}

/// One process's tables, with the small ones in memory.
struct Tables<'a> {
    database: &'a Database,
    suffix: &'a str,
    recorder: Recorder,
    strings: HashMap<i64, String>,
    pids: HashMap<i64, Option<i64>>,
    tids: HashMap<i64, Option<i64>>,
    agents: HashMap<i64, String>,
    event_by_id: Option<Statement<'a>>,
    /// How much more text may be read from the event table. Each row has an event of its own, so in a valid file that
    /// adds up to less than the file's size. Rows that share a large event would take unbounded time.
    event_bytes_left: u64,
}

impl<'a> Tables<'a> {
    fn load(database: &'a Database, suffix: &'a str, run: &mut Run) -> Self {
        let event_columns = ["id", "category_id", "stack_id", "extdata"];
        let mut tables = Self {
            database,
            suffix,
            recorder: run.recorder.clone(),
            strings: HashMap::default(),
            pids: HashMap::default(),
            tids: HashMap::default(),
            agents: HashMap::default(),
            event_by_id: database.select(&format!("rocpd_event{suffix}"), &event_columns, "WHERE _rowid_ = ?1"),
            event_bytes_left: database.bytes.saturating_mul(2),
        };
        tables.each("metadata", ["tag", "value"], |[tag, value]| {
            if tag.text() == "schema_version" && value.text().split('.').next() != Some("3") {
                let message = format!("the database has schema version {}; only 3 is known here", value.text());
                run.recorder.report(DiagnosticCode::UnknownVersion.warning(message));
            }
        });
        tables.each("info_node", ["hostname"], |[host]| run.processes.set_host(&host.text(), &run.recorder));
        tables.strings = tables.index("string", ["id", "string"], |[_, text]| text.text().into_owned());
        tables.tids = tables.index("info_thread", ["id", "tid"], |[_, tid]| tid.integer());
        // This table also holds the process's whole environment, which is never selected.
        tables.pids = tables.index("info_process", ["id", "pid", "command"], |[_, pid, command]| {
            pid.integer().inspect(|&pid| run.processes.set_command(pid, &command.text(), &run.recorder))
        });
        let columns = ["id", "logical_index", "type", "name", "product_name"];
        tables.agents = tables.index("info_agent", columns, |[id, index, kind, name, product]| {
            let node = index.integer().or(id.integer()).unwrap_or_default();
            let kind = if kind.text() == "GPU" { "GPU" } else { "CPU" };
            let [name, product] = [name, product].map(|cell| cell.text().into_owned());
            run.processes.add_agent(Agent { node, kind, name, product, compute_units: None }, &run.recorder);
            agent_name(node)
        });
        tables
    }

    fn table(&self, name: &str) -> String {
        format!("rocpd_{name}{}", self.suffix)
    }

    fn each<const N: usize>(&self, table: &str, columns: [&str; N], visit: impl FnMut([Cell; N])) {
        self.database.each(&self.table(table), columns, visit);
    }

    /// Loads a table into memory, keyed by its first column.
    fn index<const N: usize, T>(
        &self,
        table: &str,
        columns: [&str; N],
        mut value: impl FnMut([Cell; N]) -> T,
    ) -> HashMap<i64, T> {
        let mut index = HashMap::default();
        self.each(table, columns, |cells| {
            if let Some(id) = cells[0].integer()
                && self.recorder.retain(ENTRY_BYTES + cells.iter().map(|cell| cell.text().len()).sum::<usize>())
            {
                index.insert(id, value(cells));
            }
        });
        index
    }

    fn string(&self, id: Cell) -> String {
        look_up(&self.strings, id).cloned().unwrap_or_else(|| format!("string {}", id.text()))
    }

    fn agent(&self, id: Cell) -> String {
        look_up(&self.agents, id).cloned().unwrap_or_default()
    }

    /// Makes a record from the columns that every timed row has, and from its row in the event table.
    fn record(&mut self, kind: Kind, name: String, [pid, tid, start, end, event_id]: [Cell; 5]) -> Record {
        let mut record = Record {
            kind,
            name,
            pid: look_up(&self.pids, pid).copied().flatten(),
            tid: look_up(&self.tids, tid).copied().flatten(),
            times: Times::new(start.integer(), end.integer()),
            ..Record::default()
        };
        let Some(statement) = &mut self.event_by_id else { return record };
        let found = statement.query([event_id.integer()]).and_then(|mut rows| {
            let row = rows.next()?.map(cells::<4>);
            let Some([_, category, stack_id, extra]) = row.filter(|[id, ..]| id.integer() == event_id.integer()) else {
                return Ok(());
            };
            self.event_bytes_left = self.event_bytes_left.saturating_sub(extra.text().len() as u64);
            // `stack_id` is what the other forms call the correlation id.
            record.link = Link::correlation(stack_id.integer());
            if kind.is_on_host() {
                record.domain = look_up(&self.strings, category).map_or("", String::as_str).chars().take(64).collect();
                if Kind::of_domain(&record.domain) == Kind::Marker {
                    record.kind = Kind::Marker;
                    if let Ok(MarkerData { message }) = serde_json::from_str(&extra.text()) {
                        record.name = message;
                    }
                }
            }
            Ok(())
        });
        self.database.check(&self.table("event"), found);
        if self.event_bytes_left == 0 {
            self.event_by_id = None;
            let message = "the database's rows share their events, so later ones lack flows and marker texts";
            self.recorder.report(DiagnosticCode::DamagedTable.loss(message));
        }
        record
    }

    /// Walks the table of arguments beside that of calls. Both are written in the order of their events.
    fn read_regions(&mut self, run: &mut Run) {
        let database = self.database;
        let table = self.table("arg");
        let mut statement = database.select(&table, &["event_id", "name", "value"], "");
        let mut rows = statement.as_mut().map(Statement::raw_query);
        let next_argument = || {
            let [event, name, value] = cells(database.check(&table, rows.as_mut()?.next())??);
            Some((event.integer().unwrap_or_default(), name.text().into_owned(), value.text().into_owned()))
        };
        let mut unread = std::iter::from_fn(next_argument).peekable();
        let mut arguments_of = |event: i64| {
            let mut arguments = Map::new();
            while let Some((of, name, value)) = unread.next_if(|(of, ..)| *of <= event) {
                if of == event && arguments.len() < MAX_ARGUMENTS {
                    arguments.insert(name, value.into());
                }
            }
            (!arguments.is_empty()).then_some(arguments)
        };
        let columns = ["pid", "tid", "start", "end", "event_id", "name_id"];
        database.each(&self.table("region"), columns, |[common @ .., name]: [Cell; 6]| {
            let mut record = self.record(Kind::Call, self.string(name), common);
            record.set("arguments", common[4].integer().and_then(&mut arguments_of));
            run.add(record);
        });
    }

    /// Reads the records of no length, which rocpd keeps apart as samples on a track.
    fn read_marks(&mut self, run: &mut Run) {
        let tracks = self.index("track", ["id", "pid", "tid", "name_id"], |[_, pid, tid, name]| {
            (pid.integer(), tid.integer(), name.integer())
        });
        self.database.each(&self.table("sample"), ["track_id", "timestamp", "event_id"], |[track, time, event]| {
            let (pid, tid, name) = look_up(&tracks, track).copied().unwrap_or_default();
            let [pid, tid, name] = [pid, tid, name].map(Cell::from);
            run.add(self.record(Kind::Marker, self.string(name), [pid, tid, time, time, event]));
        });
    }

    fn read_kernels(&mut self, run: &mut Run) {
        let columns = ["id", "display_name", "kernel_name", "arch_vgpr_count", "accum_vgpr_count", "sgpr_count"];
        let symbols = self.index("info_kernel_symbol", columns, |[_, shown, mangled, registers @ ..]| Symbol {
            name: if shown.text().is_empty() { mangled } else { shown }.text().into_owned(),
            registers: registers.map(Cell::integer),
        });
        let queues =
            self.index("info_queue", ["id", "name"], |[_, name]| name.text().replace("Queue", "").trim().to_owned());
        let mut counters = self.load_counters();
        #[rustfmt::skip]
        let columns = [
            "pid", "tid", "start", "end", "event_id", "kernel_id", "agent_id", "queue_id", "stream_id", "dispatch_id",
            "group_segment_size", "private_segment_size", "grid_size_x", "grid_size_y", "grid_size_z",
            "workgroup_size_x", "workgroup_size_y", "workgroup_size_z",
        ];
        self.database.each(&self.table("kernel_dispatch"), columns, |cells| {
            let [pid, tid, start, end, event, kernel, agent, queue, stream, dispatch, lds, scratch, sizes @ ..] = cells;
            let symbol = look_up(&symbols, kernel);
            let name = symbol.map_or_else(|| format!("kernel {}", kernel.text()), |symbol| symbol.name.clone());
            let shape = |sizes: &[Cell]| sizes.iter().map(|size| size.integer()).collect::<Option<_>>();
            let mut record = Record {
                device: self.agent(agent),
                queue: look_up(&queues, queue).cloned().unwrap_or_else(|| queue.text().into_owned()),
                dispatch_id: dispatch.integer(),
                grid: shape(&sizes[..3]).unwrap_or_default(),
                workgroup: shape(&sizes[3..]).unwrap_or_default(),
                counters: event.integer().and_then(|event| counters.remove(&event)).unwrap_or_default(),
                ..self.record(Kind::Kernel, name, [pid, tid, start, end, event])
            };
            record.set("stream", stream.integer());
            record.set("lds_bytes", lds.integer());
            record.set("scratch_bytes", scratch.integer());
            let registers = symbol.map(|symbol| symbol.registers).unwrap_or_default();
            for (key, count) in ["vgprs", "accum_vgprs", "sgprs"].into_iter().zip(registers) {
                record.set(key, count);
            }
            run.add(record);
        });
    }

    /// The readings by event. A counter has a row for each part of the device, and those rows follow each other.
    fn load_counters(&self) -> HashMap<i64, Vec<(HardwareCounter, f64)>> {
        let names = self.index("info_pmc", ["id", "name"], |[_, name]| name.text().into_owned());
        let mut used = HashMap::default();
        let mut counters = HashMap::<i64, Vec<(HardwareCounter, f64)>>::default();
        self.each("pmc_event", ["event_id", "pmc_id", "value"], |[event, pmc, value]| {
            let (Some(event), Some(name), Some(value)) = (event.integer(), look_up(&names, pmc), value.number()) else {
                let message = format!("a value of counter {} has no dispatch, no name or no number", pmc.text());
                return self.recorder.report(DiagnosticCode::BadValue.loss(message));
            };
            let counter = *used.entry(pmc.integer()).or_insert_with(|| HardwareCounter::named(name, &self.recorder));
            let readings = counters.entry(event).or_default();
            match readings.last_mut() {
                Some((last, sum)) if *last == counter && !counter.is_percentage => *sum += value,
                _ if self.recorder.retain(ENTRY_BYTES) => readings.push((counter, value)),
                _ => {}
            }
        });
        counters
    }

    fn read_copies(&mut self, run: &mut Run) {
        let columns =
            ["pid", "tid", "start", "end", "event_id", "name_id", "src_agent_id", "dst_agent_id", "stream_id", "size"];
        self.database.each(&self.table("memory_copy"), columns, |cells| {
            let [common @ .., name, from, to, stream, bytes] = cells;
            let mut record = self.record(Kind::Copy, self.string(name), common);
            record.set("stream", stream.integer());
            record.set("bytes", bytes.integer());
            record.set_copy_ends(self.agent(from), self.agent(to));
            run.add(record);
        });
    }

    fn read_allocations(&mut self, run: &mut Run) {
        let columns = ["pid", "tid", "start", "end", "event_id", "level", "type", "agent_id", "address", "size"];
        self.database.each(&self.table("memory_allocate"), columns, |cells| {
            let [common @ .., level, kind, agent, address, bytes] = cells;
            // The names that the CSV and the JSON use.
            let name = match (&*level.text(), &*kind.text()) {
                ("SCRATCH", "RECLAIM") => "SCRATCH_MEMORY_ASYNC_RECLAIM".to_owned(),
                ("SCRATCH", kind) => format!("SCRATCH_MEMORY_{kind}"),
                ("VIRTUAL", "ALLOC") => "MEMORY_ALLOCATION_VMEM_ALLOCATE".to_owned(),
                ("VIRTUAL", kind) => format!("MEMORY_ALLOCATION_VMEM_{kind}"),
                (_, "ALLOC") => "MEMORY_ALLOCATION_ALLOCATE".to_owned(),
                (_, kind) => format!("MEMORY_ALLOCATION_{kind}"),
            };
            let mut record = Record { device: self.agent(agent), ..self.record(Kind::Memory, name, common) };
            record.set("bytes", bytes.integer());
            record.set("address", address.integer().map(|address| format!("{address:#018x}")));
            run.add(record);
        });
    }
}

fn look_up<'a, T>(index: &'a HashMap<i64, T>, id: Cell) -> Option<&'a T> {
    index.get(&id.integer()?)
}
