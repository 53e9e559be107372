//! v1's whole trace, as Chrome-like JSON or as SQLite. Both hold the rows of the same tables.

use std::collections::BTreeMap;

use foldhash::HashMap;
use memchr::memmem;
use tracedock_model::FlowEnd;

use super::columns::{Columns, Layout};
use super::database::{Cell, Database};
use super::record::{Kind, Link, Record};
use super::run::Run;
use crate::common::csv::{Header, Row};
use crate::common::json::{self, Json};
use crate::{Head, Input, ReadError};

/// Each table with the domain of its calls. `A` holds the kernels where there is no `KERN`.
const TABLES: &[(&str, Layout, &str)] = &[
    ("KERN", Layout::Kernels, ""),
    ("A", Layout::Kernels, ""),
    ("OPS", Layout::Operations, ""),
    ("COPY", Layout::Copies, ""),
    ("HIP", Layout::Calls, "HIP"),
    ("HSA", Layout::Calls, "HSA"),
    ("KFD", Layout::Calls, "KFD"),
    ("rocTX", Layout::Markers, ""),
];
/// The JSON's `pid` is a lane: five for markers, copies and calls, and from 6 on one for each GPU.
const LANES: i64 = 6 + 64;
const MAX_ARGUMENTS: usize = 4096;

/// Whether this is v1's JSON. Unlike other Chrome traces, it has `BeginNs` in its first event with a duration.
pub fn is_json(head: &Head) -> bool {
    memmem::find(head.bytes, b"\"BeginNs\"").is_some_and(|at| {
        let before = &head.bytes[..at];
        memmem::find(before, b"\"traceEvents\"").is_some() && memmem::find_iter(before, b"\"dur\"").count() <= 1
    })
}

fn can_launch(call: &str) -> bool {
    let call = call.to_ascii_lowercase();
    ["launch", "memcpy", "memset", "async_copy", "hsa_dispatch"].iter().any(|word| call.contains(word))
}

/// Corrects what v1 writes differently from the later versions.
///
/// Up to ROCm 4 `pid` holds the lane, and `is_lane` says whether it does here. Only device rows then have the real pid,
/// in `proc-id`, and their `tid` is not a thread.
fn normalise(record: &mut Record, domain: &str, has_proc_id: bool, is_lane: bool) {
    if is_lane && !has_proc_id {
        record.pid = None;
    }
    if (is_lane || has_proc_id) && !record.kind.is_on_host() {
        record.tid = None;
    }
    if let Some(name) = record.name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
        record.name = name.to_owned();
    }
    if record.name == "hsa_dispatch" {
        record.link = record.times.valid().map(|(start_ns, _)| Link::DispatchedAt(start_ns));
    }
    domain.clone_into(&mut record.domain);
}

pub fn read_database(input: &mut Input, run: &mut Run) -> Result<(), ReadError> {
    let database = Database::open(input, &run.recorder)?;
    if !TABLES.iter().any(|(table, ..)| database.tables.contains(*table)) {
        return Err(ReadError::unreadable("the SQLite file has none of rocprof's tables, such as KERN, HIP or HSA"));
    }
    let mut row = Row::default();
    for &(table, layout, domain) in TABLES {
        let header = Header::new(database.columns(table));
        let columns = Columns::new(&header, layout, &run.recorder);
        let index = header.column(&["index"]);
        let pid = header.column(&["pid"]);
        let has_proc_id = header.has(&["procid"]);
        let has_lanes = layout != Layout::Kernels && !header.has(&["section"]);
        let names: Vec<_> = header.names.iter().map(String::as_str).collect();
        database.each_row(table, &names, |cells| {
            row.clear();
            (0..names.len()).for_each(|column| row.push(&Cell::at(cells, column).text()));
            let mut record = columns.record(&row, run);
            // Outside the kernel tables, `Index` is the correlation id.
            if layout != Layout::Kernels && (!record.kind.is_on_host() || can_launch(&record.name)) {
                let is_hsa = domain == "HSA" || record.name == "async-copy";
                record.link = row.integer(index).map(if is_hsa { Link::HsaCorrelation } else { Link::Correlation });
            }
            let is_lane = has_lanes && row.integer(pid).is_some_and(|pid| pid < LANES);
            normalise(&mut record, domain, has_proc_id, is_lane);
            run.add(record);
        });
    }
    database.finish()
}

pub fn read_json(input: &mut Input, run: &mut Run) -> Result<(), ReadError> {
    let mut trace = Trace::default();
    let mut json = Json::new(input);
    let result = json.each_member(|json, key| match key {
        "traceEvents" => json.each_element(|json| trace.read_event(json, run)),
        _ => json.skip(),
    });
    result.or_else(|error| error.report_or_refuse(&run.recorder))
}

/// A lane and a thread.
type Place = (i64, i64);

#[derive(Default)]
struct Trace {
    lane_names: HashMap<i64, String>,
    keys: Vec<String>,
    row: Row,
    /// Events of one table follow each other, so their columns are worked out once.
    last_table: Option<(Header, Layout, Columns)>,
    /// The calls that can launch device work, by their start in microseconds, with their end. A flow event finds its
    /// call here, since it names only a place and a microsecond.
    launches: HashMap<Place, BTreeMap<i64, (i64, FlowEnd)>>,
    work: HashMap<(Place, i64), FlowEnd>,
    /// The id and the call of the last flow start, which is written just before that flow's end.
    flow_start: Option<(i64, FlowEnd)>,
}

#[derive(Default)]
struct Event {
    phase: u8,
    place: Place,
    id: i64,
    time_us: i64,
    duration_us: i64,
}

impl Trace {
    fn read_event(&mut self, json: &mut Json, run: &mut Run) -> json::Result<()> {
        let mut event = Event::default();
        self.keys.clear();
        self.row.clear();
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                "ph" => event.phase = json.scalar()?.and_then(|phase| phase.bytes().next()).unwrap_or_default(),
                "pid" => event.place.0 = json.integer()?.unwrap_or_default(),
                "tid" => event.place.1 = json.integer()?.unwrap_or_default(),
                "id" => event.id = json.integer()?.unwrap_or_default(),
                "ts" => event.time_us = json.integer()?.unwrap_or_default(),
                "dur" => event.duration_us = json.integer()?.unwrap_or_default(),
                "args" => self.read_arguments(json, run)?,
                _ => json.skip()?,
            }
        }
        match event.phase {
            b'M' if self.keys == ["name"] && run.recorder.retain(64 + self.row.text(0).len()) => {
                self.lane_names.insert(event.place.0, self.row.text(0).to_owned());
            }
            b'X' => self.add_span(&event, run),
            b's' => self.flow_start = self.launch_at(&event).map(|call| (event.id, call)),
            b't' | b'f' => {
                let work = self.work.get(&(event.place, event.time_us));
                if let Some(((_, call), work)) = self.flow_start.filter(|(id, _)| *id == event.id).zip(work) {
                    run.links.connect(call, *work, &run.recorder);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_arguments(&mut self, json: &mut Json, run: &Run) -> json::Result<()> {
        let mut bytes_left = run.recorder.limits().max_record_size;
        json.begin_object()?;
        while let Some(key) = json.next_key()?.map(str::to_owned) {
            let value = json.scalar()?.unwrap_or_default();
            bytes_left = bytes_left.saturating_sub((key.len() + value.len()) as u64);
            if self.keys.len() < MAX_ARGUMENTS && bytes_left > 0 {
                self.row.push(value);
                self.keys.push(key);
            }
        }
        Ok(())
    }

    fn add_span(&mut self, event: &Event, run: &mut Run) {
        let lane = event.place.0;
        let (layout, domain) = self.table_of(lane);
        let last_table = self.last_table.take().filter(|last| last.0.names == self.keys && last.1 == layout);
        let (header, _, columns) = self.last_table.insert(last_table.unwrap_or_else(|| {
            let header = Header::new(self.keys.clone());
            let columns = Columns::new(&header, layout, &run.recorder);
            (header, layout, columns)
        }));
        let mut record = columns.record(&self.row, run);
        let is_lane = self.row.integer(header.column(&["pid"])) == Some(lane);
        normalise(&mut record, domain, header.has(&["procid"]), is_lane);
        let kind = record.kind;
        let is_launch = can_launch(&record.name);
        let Some(span) = run.add(record) else { return };
        if kind == Kind::Call && is_launch && run.recorder.retain(96) {
            let end_us = event.time_us.saturating_add(event.duration_us);
            self.launches.entry(event.place).or_default().insert(event.time_us, (end_us, span));
        } else if !kind.is_on_host() && run.recorder.retain(96) {
            self.work.insert((event.place, event.time_us), span);
        }
    }

    /// The layout and the domain of a lane's events. The lanes were renumbered between versions, so a lane's name
    /// overrules its number.
    fn table_of(&self, lane: i64) -> (Layout, &'static str) {
        let lanes = [
            ("Markers", Layout::Markers, ""),
            ("COPY", Layout::Copies, ""),
            ("HIP", Layout::Calls, "HIP"),
            ("HSA", Layout::Calls, "HSA"),
            ("KFD", Layout::Calls, "KFD"),
        ];
        let known = match self.lane_names.get(&lane) {
            Some(name) => lanes.iter().find(|(word, ..)| name.contains(word)),
            None => usize::try_from(lane).ok().and_then(|index| lanes.get(index)),
        };
        match known {
            Some(&(_, layout, domain)) => (layout, domain),
            None if self.keys.iter().any(|key| key == "KernelName") => (Layout::Kernels, ""),
            None => (Layout::Operations, ""),
        }
    }

    /// The call that a flow starts from. A flow starts in the middle of its call or at its end, and both are rounded to
    /// a microsecond.
    fn launch_at(&self, event: &Event) -> Option<FlowEnd> {
        let (_, &(end_us, call)) = self.launches.get(&event.place)?.range(..=event.time_us).next_back()?;
        (event.time_us <= end_us.saturating_add(1)).then_some(call)
    }
}
