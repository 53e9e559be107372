//! A flame graph for the drawings that cannot show a negative width: the SVG and Grafana's.

use super::graph::Node;

/// Negative values are drawn by their size, in a copy of the tree under a frame of this name.
const DECREASE: &str = "(decrease)";

/// One frame of a drawing. A list of bars is depth first, and starts with the root.
pub struct Bar<const SIDES: usize = 1> {
    pub label: String,
    pub depth: usize,
    /// The part of its width that none of its children covers. It is never negative.
    pub rest: [i64; SIDES],
}

pub fn bars<const SIDES: usize>(nodes: &[Node<SIDES>]) -> Vec<Bar<SIDES>> {
    let bar = |node: &Node<SIDES>, sign: i64, depth: usize| {
        let mut rest = node.call.rest.map(|value| value.saturating_mul(sign).max(0));
        // An unfinished call must not be coloured as if it had shrunk.
        if node.is_unfinished {
            rest[0] = rest[0].min(rest[SIDES - 1]);
        }
        Bar { label: node.label(), depth, rest }
    };
    let mut bars: Vec<_> = nodes.iter().map(|node| bar(node, 1, node.call.depth)).collect();
    if nodes.iter().flat_map(|node| node.call.rest).any(i64::is_negative) {
        bars.extend(nodes.iter().map(|node| bar(node, -1, node.call.depth + 1)));
        bars[nodes.len()].label = DECREASE.to_owned();
    }
    bars
}
