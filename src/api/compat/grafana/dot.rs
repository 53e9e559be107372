//! Merged stacks as a call graph in Graphviz's DOT. Profiles Drilldown hands one to a language model to explain.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::error::Result;
use crate::query::Reader;
use crate::query::pyroscope::{self, LineProfile, StackQuery};

const DEFAULT_FUNCTIONS: usize = 100;
/// About what a node or an edge takes in its table and as text, without names.
const ENTRY_BYTES: usize = 256;

/// The query's `max_nodes` is the most functions to draw, by their totals. With no stacks the text is empty.
pub fn call_graph(reader: &Reader, mut query: StackQuery) -> Result<String> {
    let max_functions = query.max_nodes.take().unwrap_or(DEFAULT_FUNCTIONS);
    let LineProfile { functions, places, stacks } = pyroscope::line_profile(reader, &query)?;
    if stacks.is_empty() {
        return Ok(String::new());
    }
    reader.memory.keep((functions.len() + places.len()) * ENTRY_BYTES)?;
    let add = |sum: &mut i64, value: i64| *sum = sum.saturating_add(value);
    let function_at = |place: &usize| places[*place].0;
    let mut total = 0;
    let mut owns = vec![0; functions.len()];
    let mut totals = vec![0; functions.len()];
    let mut edges = BTreeMap::new();
    let mut held = reader.memory.hold(0)?;
    for (stack, value) in &stacks {
        add(&mut total, *value);
        if let Some(leaf) = stack.first() {
            add(&mut owns[function_at(leaf)], *value);
        }
        // Sets make a recursive function or call count once.
        let on_stack: HashSet<_> = stack.iter().map(function_at).collect();
        on_stack.into_iter().for_each(|function| add(&mut totals[function], *value));
        let calls: HashSet<_> = stack.windows(2).map(|pair| (function_at(&pair[1]), function_at(&pair[0]))).collect();
        calls.into_iter().for_each(|call| add(edges.entry(call).or_default(), *value));
        held.raise_to(edges.len() * ENTRY_BYTES)?;
    }

    let mut shown: Vec<_> = (0..functions.len()).collect();
    shown.sort_by_key(|function| Reverse(totals[*function].unsigned_abs()));
    shown.truncate(max_functions);
    let share = |value: i64| format!("{value} ({:.2}%)", 100.0 * value as f64 / total.saturating_abs().max(1) as f64);
    let unit = pyroscope::stored_unit(&query.profile_type);
    let title = format!("{}\nTotal: {total} {unit}\n{} of {} functions", query.profile_type, shown.len(), totals.len());
    let mut text = format!("digraph profile {{\nlabel={}\nnode [shape=box]\n", quoted(&title));
    for &function in &shown {
        let (name, file) = &functions[function];
        let label = format!("{name}\n{file}\nself {}\ntotal {}", share(owns[function]), share(totals[function]));
        text += &format!("N{function} [label={}]\n", quoted(&label));
    }
    let shown: HashSet<_> = shown.into_iter().collect();
    for ((caller, callee), value) in edges {
        if shown.contains(&caller) && shown.contains(&callee) {
            text += &format!("N{caller} -> N{callee} [label=\"{value}\"]\n");
        }
    }
    Ok(text + "}\n")
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
