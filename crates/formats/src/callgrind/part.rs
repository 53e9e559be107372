//! One part of a Callgrind file: the costs and calls that follow one `events:` line.

use foldhash::HashMap;
use tracedock_model::{Metric, TrackId};

use super::names::{Name, Names};
use crate::Recorder;
use crate::common::call_graph::{CallGraph, Place, add_all};

/// The metric that is added to the file's own events.
const CALLS: &str = "calls";
/// Xdebug's time, which is also given as `time` in nanoseconds.
const TENS_OF_NS: &str = "Time_(10ns)";
/// About what an entry of [`Part::places`] takes, with the table's spare room.
const PLACE_BYTES: usize = 160;

/// Where a cost arose, or where a call went.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Position {
    pub object: Name,
    pub function: Name,
    pub function_file: Name,
    /// It differs from the function's file in inlined code.
    pub file: Name,
    pub line: u32,
}

pub struct Part {
    graph: CallGraph,
    places: HashMap<Position, Place>,
    /// The sum of the own costs in each event.
    pub totals: Vec<i64>,
    /// The column of [`TENS_OF_NS`].
    time_column: Option<usize>,
    has_calls_metric: bool,
    recorder: Recorder,
}

impl Part {
    pub fn new(events: &[&str], recorder: &Recorder) -> Self {
        let mut metrics: Vec<_> = events.iter().map(|event| Metric::sum(*event, unit(event))).collect();
        let time_column = events.iter().position(|event| *event == TENS_OF_NS).filter(|_| !events.contains(&"time"));
        metrics.extend(time_column.map(|_| Metric::sum("time", "ns")));
        metrics[time_column.map_or(0, |_| events.len())].is_default = true;
        let has_calls_metric = !events.contains(&CALLS);
        let count_column = has_calls_metric.then_some(metrics.len());
        metrics.extend(has_calls_metric.then(|| Metric::sum(CALLS, "count")));
        Self {
            graph: CallGraph::new(recorder, metrics, count_column),
            places: HashMap::default(),
            totals: vec![0; events.len()],
            time_column,
            has_calls_metric,
            recorder: recorder.clone(),
        }
    }

    /// `costs` is used as scratch space, here and in [`Self::add_calls`].
    pub fn add_cost(&mut self, position: Position, costs: &mut Vec<i64>, names: &Names) {
        let place = self.place(position, names);
        self.complete(costs);
        self.graph.add_own(place, costs);
        add_all(&mut self.totals, costs);
    }

    pub fn add_calls(&mut self, from: Position, to: Position, count: i64, costs: &mut Vec<i64>, names: &Names) {
        let caller = self.place(from, names);
        let callee = self.place(to, names);
        self.complete(costs);
        let cost_columns = costs.len();
        costs.extend(self.has_calls_metric.then_some(count));
        self.graph.add_call(caller, callee, costs);
        costs[..cost_columns].fill(0);
        self.graph.add_own(callee, costs);
    }

    /// Adds the zeros that a line leaves out, and the time in nanoseconds.
    fn complete(&self, costs: &mut Vec<i64>) {
        costs.resize(self.totals.len(), 0);
        if let Some(column) = self.time_column {
            costs.push(costs[column].saturating_mul(10));
        }
    }

    fn place(&mut self, position: Position, names: &Names) -> Place {
        *self.places.entry(position).or_insert_with(|| {
            self.recorder.retain(PLACE_BYTES);
            let Position { object, function, function_file, file, line } = position;
            // Without debug information, only the object tells functions of one name apart.
            let text = |file: Name| names.text(file.or(object)).unwrap_or_default();
            let inlined_from = (file != function_file).then(|| text(file));
            self.graph.place(names.text(function).unwrap_or("???"), text(function_file), inlined_from, line)
        })
    }

    pub fn record(self, track: Option<TrackId>) {
        self.graph.record(track);
        self.recorder.release(self.places.len() * PLACE_BYTES);
    }
}

/// Xdebug and pprof put an event's unit in its name, as in `Time_(10ns)`. pyprof2calltree names its event `ns`, and
/// Valgrind's trees of allocations count bytes in the events that end in `B`.
fn unit(event: &str) -> &str {
    match event.strip_suffix(')').and_then(|event| event.rsplit_once('(')) {
        Some((_, "B")) => "bytes",
        Some((_, unit)) if !unit.is_empty() => unit,
        _ if event == "ns" => "ns",
        _ if ["curB", "totB", "totFdB"].contains(&event) => "bytes",
        _ => "count",
    }
}
