//! Profiles that know each function's callers, and not its stacks.
//!
//! Only what was measured is recorded. A line's own cost is a sample of one frame, and what its calls cost goes in the
//! metrics of [`MetricKind::Callees`](tracedock_model::MetricKind::Callees).

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use tracedock_model::{Metric, MetricId, Sample, Site, SiteId, TrackId};

use crate::Recorder;

/// About what a place or a call takes, here and while it is recorded, beside its values.
const ENTRY_BYTES: usize = 256;

/// A function, a line of it, or all its code from another file.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place(usize);

pub struct CallGraph {
    recorder: Recorder,
    metrics: Vec<Metric>,
    /// The metric that counts calls, in which a function's total does not include its callees.
    count_column: Option<usize>,
    /// A place comes after the one that contains it.
    places: IndexMap<SiteId, Node, RandomState>,
    /// The cost of the calls from one place to another, with all that they called in turn.
    calls: IndexMap<(Place, Place), Vec<i64>, RandomState>,
    retained_bytes: usize,
}

struct Node {
    parent: Option<usize>,
    function: usize,
    own: Vec<i64>,
    /// Its cost with that of its callees, if the profiler gives it.
    total: Option<Vec<i64>>,
}

impl CallGraph {
    /// Each list of values has one for each of `metrics`, or fewer if the rest are 0.
    pub fn new(recorder: &Recorder, metrics: Vec<Metric>, count_column: Option<usize>) -> Self {
        Self {
            recorder: recorder.clone(),
            metrics,
            count_column,
            places: IndexMap::default(),
            calls: IndexMap::default(),
            retained_bytes: 0,
        }
    }

    /// A line of a function. Line 0 is the function as a whole. `inlined_from` is the line's file, if that is another.
    pub fn place(&mut self, name: &str, file: &str, inlined_from: Option<&str>, line: u32) -> Place {
        let mut site = Site::at(name, file, 0);
        let (mut place, function) = self.intern(&site, None);
        if let Some(file) = inlined_from {
            site = Site { inlined_into: Some(function), ..Site::at(name, file, 0) };
            (place, _) = self.intern(&site, Some(place));
        }
        Place(self.intern(&Site { line, ..site }, Some(place)).0)
    }

    fn intern(&mut self, site: &Site, parent: Option<usize>) -> (usize, SiteId) {
        let id = self.recorder.site(site);
        if let Some(index) = self.places.get_index_of(&id) {
            return (index, id);
        }
        self.retain_entry();
        let index = self.places.len();
        let function = parent.map_or(index, |parent| self.places[parent].function);
        self.places.insert(id, Node { parent, function, own: vec![0; self.metrics.len()], total: None });
        (index, id)
    }

    fn retain_entry(&mut self) {
        let bytes = ENTRY_BYTES + 2 * self.metrics.len() * size_of::<i64>();
        self.retained_bytes += bytes;
        self.recorder.retain(bytes);
    }

    pub fn add_own(&mut self, place: Place, values: &[i64]) {
        add_all(&mut self.places[place.0].own, values);
    }

    /// For a profiler that measures totals itself. Otherwise they are worked out from the calls.
    pub fn add_total(&mut self, place: Place, values: &[i64]) {
        add_all(self.places[place.0].total.get_or_insert_with(|| vec![0; self.metrics.len()]), values);
    }

    pub fn add_call(&mut self, caller: Place, callee: Place, values: &[i64]) {
        if !self.calls.contains_key(&(caller, callee)) {
            self.retain_entry();
        }
        add_all(self.calls.entry((caller, callee)).or_insert_with(|| vec![0; self.metrics.len()]), values);
    }

    pub fn record(mut self, track: Option<TrackId>) {
        let cycles = self.cycles();
        let corrections: Vec<_> = (0..self.metrics.len()).map(|column| self.correct(column, &cycles)).collect();
        let Self { recorder, metrics, places, calls, .. } = &self;
        recorder.site(&Site::named(Site::ESTIMATED));
        let of_own: Vec<_> = metrics.iter().map(|metric| recorder.metric(metric)).collect();
        let of_callees: Vec<_> = metrics.iter().map(|metric| recorder.metric(&metric.of_callees())).collect();
        let push = |stack: &[usize], ids: &[MetricId], values: &mut dyn Iterator<Item = i64>| {
            let values: Vec<_> = ids.iter().copied().zip(values).filter(|(_, value)| *value != 0).collect();
            if !values.is_empty() {
                let stack = stack.iter().map(|&place| places.keys()[place]).collect();
                recorder.push(Sample { track, stack, values, ..Sample::default() });
            }
        };
        for (place, node) in places.values().enumerate() {
            push(&[place], &of_own, &mut node.own.iter().copied());
            push(&[place], &of_callees, &mut corrections.iter().map(|column| column[place]));
        }
        for ((caller, callee), values) in calls {
            push(&[callee.0, caller.0], &of_callees, &mut values.iter().copied());
        }
        recorder.release(self.retained_bytes);
    }

    fn functions_of(&self, (caller, callee): (Place, Place)) -> (usize, usize) {
        (self.places[caller.0].function, self.places[callee.0].function)
    }

    /// Numbers each function, so that those which call each other, directly or not, have the same number.
    fn cycles(&self) -> Vec<usize> {
        let graph = DiGraph::<(), (), usize>::from_edges(self.calls.keys().map(|&call| self.functions_of(call)));
        let mut cycles = Vec::from_iter(0..self.places.len());
        for members in kosaraju_scc(&graph) {
            members.iter().for_each(|member| cycles[member.index()] = members[0].index());
        }
        cycles
    }

    /// Returns what must be added to each place's own cost and calls to give its total.
    fn correct(&mut self, column: usize, cycles: &[usize]) -> Vec<i64> {
        let is_count = self.count_column == Some(column);
        let totals = self.function_totals(column, cycles);
        if !is_count {
            self.cap_recursive_calls(column, cycles, &totals);
        }
        // What each place counts so far: its own cost, the totals of the places within it, and its calls.
        let mut within: Vec<_> = self.places.values().map(|node| node.own[column]).collect();
        let mut of_calls = vec![0; self.places.len()];
        self.calls.iter().for_each(|((caller, _), values)| add(&mut of_calls[caller.0], values[column]));
        let mut corrections = vec![0; self.places.len()];
        for (place, node) in self.places.values().enumerate().rev() {
            let counted = within[place].saturating_add(of_calls[place]);
            let Total { value: of_function, is_recursive } = totals[node.function];
            let total = match (node.parent, &node.total) {
                _ if is_count => within[place],
                (None, _) => of_function,
                (Some(_), Some(total)) => total[column],
                (Some(_), None) if is_recursive => counted.min(of_function),
                (Some(_), None) => counted,
            };
            corrections[place] = total.saturating_sub(counted);
            if let Some(parent) = node.parent {
                add(&mut within[parent], total);
            }
        }
        corrections
    }

    /// The total of each function, at its place's index.
    ///
    /// In a cycle of calls, a sum counts the same work at each level. What the cycle costs as a whole is known, and no
    /// member can cost more. That is exact for a function that calls only itself, and an upper bound for others.
    fn function_totals(&self, column: usize, cycles: &[usize]) -> Vec<Total> {
        let mut of_functions = vec![0; self.places.len()];
        let mut of_cycles = vec![0; self.places.len()];
        let mut of_callers = vec![0; self.places.len()];
        let mut is_recursive = vec![false; self.places.len()];
        // The sum and the largest of the totals that the profiler gives. Several of its functions may share a name.
        let mut given = HashMap::<usize, (i64, i64)>::default();
        for node in self.places.values() {
            add(&mut of_functions[node.function], node.own[column]);
            add(&mut of_cycles[cycles[node.function]], node.own[column]);
            if let Some(total) = &node.total {
                let (sum, largest) = given.entry(node.function).or_insert((0, i64::MIN));
                add(sum, total[column]);
                *largest = total[column].max(*largest);
            }
        }
        for (&call, values) in &self.calls {
            let (caller, callee) = self.functions_of(call);
            if caller != callee {
                add(&mut of_functions[caller], values[column]);
            }
            if cycles[caller] == cycles[callee] {
                is_recursive[caller] = true;
            } else {
                add(&mut of_cycles[cycles[caller]], values[column]);
                add(&mut of_callers[callee], values[column]);
            }
        }
        let total = |function: usize| {
            // Xdebug's callers measure a little more than their callees do, and viewers show the callers' figure.
            let least = Some(of_callers[function]).filter(|&cost| cost > 0).unwrap_or(i64::MIN);
            let (sum, least) = given.get(&function).copied().unwrap_or((of_functions[function], least));
            let is_recursive = is_recursive[function];
            let value = if is_recursive { sum.min(of_cycles[cycles[function]]) } else { sum };
            Total { value: value.max(least), is_recursive }
        };
        (0..self.places.len()).map(total).collect()
    }

    /// Scales down the calls within a cycle, where they add up to more than the caller or the callee costs in all.
    fn cap_recursive_calls(&mut self, column: usize, cycles: &[usize], totals: &[Total]) {
        let pairs: Vec<_> = self.calls.keys().map(|&call| self.functions_of(call)).collect();
        let mut sums = HashMap::<_, i64>::default();
        for (&(caller, callee), values) in pairs.iter().zip(self.calls.values()) {
            if cycles[caller] == cycles[callee] {
                add(sums.entry((caller, callee)).or_default(), values[column]);
            }
        }
        for (&(caller, callee), values) in pairs.iter().zip(self.calls.values_mut()) {
            let cap = totals[caller].value.min(totals[callee].value).max(0);
            if let Some(&sum) = sums.get(&(caller, callee)).filter(|&&sum| sum > cap) {
                values[column] = (i128::from(values[column]) * i128::from(cap) / i128::from(sum)) as i64;
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Total {
    value: i64,
    is_recursive: bool,
}

fn add(sum: &mut i64, value: i64) {
    *sum = sum.saturating_add(value);
}

pub fn add_all(sums: &mut [i64], values: &[i64]) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| add(sum, value));
}
