//! A call tree as the levels of a Pyroscope flame graph.
//!
//! Grafana finds a node's parent by containment and checks nothing: a child that sticks out drops the rest of its
//! level, and a node of no width may get the wrong parent.

use foldhash::HashMap;

use crate::model::CallTree;

/// Grafana numbers the names in 16 bits.
const MAX_NODES: usize = 60_000;

#[derive(Debug, Default)]
pub struct Levels {
    /// The root's is first.
    pub names: Vec<String>,
    /// For each node from the left: the gap since the node before on that level, total, self, and its name's index.
    pub levels: Vec<Vec<i64>>,
    pub total: i64,
    pub max_self: i64,
}

impl Levels {
    /// `None` if there is nothing to draw. Negative values cannot be drawn, and count as 0.
    pub fn of(mut tree: CallTree, max_nodes: usize) -> Option<Self> {
        tree.fold(max_nodes.clamp(2, MAX_NODES));
        let nodes = tree.walk();
        let mut room = i64::MAX;
        let mut fit = |own: i64| {
            let own = own.clamp(0, room);
            room -= own;
            own
        };
        let owns: Vec<i64> = nodes.iter().map(|node| fit(node.own)).collect();
        let mut totals = owns.clone();
        for (index, node) in nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                totals[parent] += totals[index];
            }
        }

        let mut graph = Self { total: totals[0], ..Self::default() };
        let mut indexes = HashMap::default();
        // Where the last node of each level ends, and where the next node starts: a node's self comes before its children.
        let (mut ends, mut start) = (Vec::new(), 0);
        for ((node, own), total) in nodes.iter().zip(owns).zip(totals).filter(|(_, total)| *total > 0) {
            let name = if node.parent.is_none() { "total" } else { node.name };
            let index = *indexes.entry(name).or_insert_with(|| {
                graph.names.push(name.to_owned());
                graph.names.len() as i64 - 1
            });
            if node.depth == ends.len() {
                ends.push(0);
                graph.levels.push(Vec::new());
            }
            graph.levels[node.depth].extend([start - ends[node.depth], total, own, index]);
            graph.max_self = graph.max_self.max(own);
            ends[node.depth] = start + total;
            start += own;
        }
        (graph.total > 0).then_some(graph)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    /// Each stack's self value, with parents found as Grafana finds them.
    fn rebuild(graph: &Levels) -> BTreeMap<Vec<&str>, i64> {
        assert_eq!(graph.levels[0], [0, graph.total, graph.levels[0][2], 0]);
        let mut stacks = BTreeMap::from([(Vec::new(), graph.levels[0][2])]);
        let mut parents = vec![(0, graph.total, Vec::new())];
        for level in &graph.levels[1..] {
            let (mut nodes, mut end) = (Vec::new(), 0);
            for &[gap, total, own, name] in level.as_chunks().0 {
                assert!(gap >= 0 && total > 0 && (0..=graph.max_self).contains(&own));
                let start = end + gap;
                end = start + total;
                let (_, _, above) = parents.iter().find(|(from, to, _)| *from <= start && end <= *to).unwrap();
                let stack = [&above[..], &[&*graph.names[name as usize]]].concat();
                *stacks.entry(stack.clone()).or_default() += own;
                nodes.push((start, end, stack));
            }
            parents = nodes;
        }
        stacks.retain(|_, own| *own > 0);
        stacks
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn grafana_rebuilds_the_tree_that_went_in(
            stacks in prop::collection::btree_map(
                prop::collection::vec(prop::sample::select(&["a", "b", "c", "total"][..]), 0..5), -2..9i64, 0..30),
            max_nodes in 2..20usize,
        ) {
            let tree = |least: i64| {
                let mut tree = CallTree::default();
                stacks.iter().for_each(|(stack, value)| tree.add(stack.iter().copied(), least.max(*value)));
                tree
            };
            let mut expected = stacks.clone();
            expected.retain(|_, value| *value > 0);
            let whole = Levels::of(tree(i64::MIN), MAX_NODES);
            prop_assert_eq!(&whole.as_ref().map(rebuild).unwrap_or_default(), &expected);

            if let Some(folded) = Levels::of(tree(0), max_nodes) {
                prop_assert_eq!(rebuild(&folded).values().sum::<i64>(), expected.values().sum::<i64>());
                prop_assert!(folded.levels.iter().map(|level| level.len() / 4).sum::<usize>() <= max_nodes);
            }
        }
    }
}
