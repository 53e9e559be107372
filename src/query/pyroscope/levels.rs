//! A call tree as the levels of a Pyroscope flame graph.
//!
//! Grafana finds a node's parent by containment and checks nothing: a child that sticks out drops the rest of its
//! level, and a node of no width may get the wrong parent.

use foldhash::HashMap;

use super::divisor;
use crate::query::across::flamegraph::Bar;

/// Grafana numbers the names in 16 bits.
pub const MAX_NODES: usize = 60_000;

/// A comparison has two sides.
#[derive(Debug)]
pub struct Levels<const SIDES: usize = 1> {
    /// The first name is the root's.
    pub names: Vec<String>,
    /// For each node from the left: each side's gap since the node before on that level, total and self, and then the
    /// index of its name.
    pub levels: Vec<Vec<i64>>,
    /// Their sum fits an `i64` too.
    pub totals: [i64; SIDES],
    pub max_self: i64,
}

impl<const SIDES: usize> Levels<SIDES> {
    /// With nothing to draw, it has a root of no width.
    pub fn of(bars: &[Bar<SIDES>]) -> Self {
        let mut room = i64::MAX;
        let mut fit = |own: i64| {
            let own = own.min(room);
            room -= own;
            own
        };
        let owns: Vec<_> = bars.iter().map(|bar| bar.rest.map(&mut fit)).collect();
        let mut totals = owns.clone();
        // At each depth, the sum of the bars whose parent has not been reached yet.
        let mut waiting = vec![[0; SIDES]; bars.len() + 1];
        for (bar, total) in bars.iter().zip(&mut totals).rev() {
            for (side, total) in total.iter_mut().enumerate() {
                *total += std::mem::take(&mut waiting[bar.depth + 1][side]);
                waiting[bar.depth][side] += *total;
            }
        }

        let mut graph = Self { names: Vec::new(), levels: Vec::new(), totals: totals[0], max_self: 0 };
        let mut indexes = HashMap::default();
        // Where the last node of each level ends, and where the next node starts: a node's self comes before its children.
        let mut ends = Vec::new();
        let mut start = [0; SIDES];
        for ((node, own), total) in bars.iter().zip(owns).zip(totals) {
            if node.depth > 0 && total == [0; SIDES] {
                continue;
            }
            let name = if node.depth == 0 { "total" } else { &node.label };
            let index = *indexes.entry(name).or_insert_with(|| {
                graph.names.push(name.to_owned());
                graph.names.len() as i64 - 1
            });
            if node.depth == ends.len() {
                ends.push([0; SIDES]);
                graph.levels.push(Vec::new());
            }
            for side in 0..SIDES {
                graph.levels[node.depth].extend([start[side] - ends[node.depth][side], total[side], own[side]]);
                graph.max_self = graph.max_self.max(own[side]);
                ends[node.depth][side] = start[side] + total[side];
                start[side] += own[side];
            }
            graph.levels[node.depth].push(index);
        }
        graph
    }
}

impl Levels {
    /// Converts to a profile type's unit, in which values must still be whole numbers. `None` if nothing is left to draw.
    ///
    /// It rounds the edges of the nodes and not their widths. So each node still lies within its parent, and each value
    /// is off by less than one, however many small nodes lie below it.
    pub fn in_unit_of(mut self, profile_type: &str) -> Option<Self> {
        let divisor = divisor(profile_type);
        let round = |edge: i64| edge / divisor + i64::from(2 * (edge % divisor) >= divisor);
        self.totals = self.totals.map(round);
        self.max_self = 0;
        for level in &mut self.levels {
            let mut end = 0;
            let mut rounded_end = 0;
            for &[gap, total, own, name] in std::mem::take(level).as_chunks().0 {
                let start = end + gap;
                end = start + total;
                let rounded_start = round(start);
                if round(end) > rounded_start {
                    let own = round(start + own) - rounded_start;
                    level.extend([rounded_start - rounded_end, round(end) - rounded_start, own, name]);
                    rounded_end = round(end);
                    self.max_self = self.max_self.max(own);
                }
            }
        }
        self.levels.retain(|level| !level.is_empty());
        (self.totals != [0]).then_some(self)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    /// Each stack's self value, with parents found as Grafana finds them.
    fn rebuild(graph: &Levels) -> BTreeMap<Vec<&str>, i64> {
        assert_eq!(graph.levels[0], [0, graph.totals[0], graph.levels[0][2], 0]);
        let mut stacks = BTreeMap::from([(Vec::new(), graph.levels[0][2])]);
        let mut parents = vec![(0, graph.totals[0], Vec::new())];
        for level in &graph.levels[1..] {
            let mut nodes = Vec::new();
            let mut end = 0;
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

    #[test]
    fn small_nodes_still_add_up_to_their_parent() {
        let levels = vec![vec![0, 2400, 400, 0], [[400, 400, 400, 1], [0, 400, 400, 2], [0, 1200, 1200, 3]].concat()];
        let graph = Levels { names: Vec::new(), levels, totals: [2400], max_self: 1200 };
        let graph = graph.in_unit_of("spans:time:µs::").unwrap();
        assert_eq!(graph.levels, [vec![0, 2, 0, 0], vec![0, 1, 1, 1, 0, 1, 1, 3]]);
        assert_eq!((graph.totals, graph.max_self), ([2], 1));
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(300))]

        #[test]
        fn grafana_rebuilds_the_tree_that_went_in(
            stacks in prop::collection::btree_map(
                prop::collection::vec(prop::sample::select(&["a", "b", "c", "total"][..]), 0..5), 0..9i64, 0..30),
        ) {
            let mut tree = BTreeMap::from([(&[][..], 0)]);
            for (stack, value) in &stacks {
                (0..stack.len()).for_each(|depth| *tree.entry(&stack[..depth]).or_default() += 0);
                tree.insert(stack, *value);
            }
            let bar = |(stack, value): (&[&str], i64)| {
                Bar { label: stack.last().unwrap_or(&"all").to_string(), depth: stack.len(), rest: [value] }
            };
            let levels = Levels::of(&tree.into_iter().map(bar).collect::<Vec<_>>());
            let mut expected = stacks.clone();
            expected.retain(|_, value| *value > 0);
            prop_assert_eq!(rebuild(&levels), expected);
        }
    }
}
