//! Stacks merged by function into a tree, of which the largest calls are kept with their exact costs.
//!
//! A call that is small so far may grow, so nothing is dropped before the end. A tree that outgrows its memory is
//! written to a sorter, each call under the hash of its stack, and begun again. Nothing here recurses, since stacks can
//! be very deep.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::io;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};
use tracedock_model::FunctionId;
use tracedock_sort::{Sorter, Spill};

/// A tree with more nodes than this spills to the sorter.
const MAX_NODES: usize = 1 << 18;
const SORT_BYTES: usize = 24 << 20;
/// The memory of a node's entry in the index of children, including the hash table's spare room.
const INDEX_BYTES: usize = 32;

/// The sums of the values of some stacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cost {
    own: i64,
    total: i64,
    /// The sum of the absolute values, in which a decrease does not cancel an increase.
    width: i64,
}

/// One [`Cost`] for each side of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Costs<const SIDES: usize>(#[serde(with = "serde_big_array::BigArray")] [Cost; SIDES]);

impl<const SIDES: usize> Costs<SIDES> {
    const ZERO: Self = Self([Cost { own: 0, total: 0, width: 0 }; SIDES]);

    fn zip(self, other: Self, join: impl Fn(i64, i64) -> i64) -> Self {
        Self(std::array::from_fn(|side| {
            let [left, right] = [self.0[side], other.0[side]];
            let own = join(left.own, right.own);
            Cost { own, total: join(left.total, right.total), width: join(left.width, right.width) }
        }))
    }

    fn plus(self, other: Self) -> Self {
        self.zip(other, i64::saturating_add)
    }

    fn minus(self, other: Self) -> Self {
        self.zip(other, i64::saturating_sub)
    }

    fn has_width(&self) -> bool {
        self.0.iter().any(|cost| cost.width > 0)
    }
}

pub struct CallTree<const SIDES: usize = 1> {
    /// The root is first, and every other node comes after its parent.
    nodes: Vec<Node<SIDES>>,
    /// Each node's index, by its parent and function.
    children: HashMap<(u32, FunctionId), u32>,
    /// The nodes of the stack that was added last, which the next one mostly shares.
    last_stack: Vec<u32>,
    spilled: Option<Sorter<Call<SIDES>>>,
}

struct Node<const SIDES: usize> {
    parent: u32,
    function: FunctionId,
    here: Costs<SIDES>,
}

/// A node that is identified by its stack and not by an index, so that it can be sorted and merged outside its tree.
#[derive(Serialize, Deserialize)]
struct Call<const SIDES: usize> {
    /// The hash of its stack. With 128 bits, two stacks never share one by chance.
    id: u128,
    parent_id: u128,
    function: FunctionId,
    depth: usize,
    here: Costs<SIDES>,
    beneath: Costs<SIDES>,
}

impl<const SIDES: usize> Default for CallTree<SIDES> {
    fn default() -> Self {
        let root = Node { parent: 0, function: FunctionId(0), here: Costs::ZERO };
        Self { nodes: vec![root], children: HashMap::default(), last_stack: Vec::new(), spilled: None }
    }
}

impl<const SIDES: usize> CallTree<SIDES> {
    /// `stack` is root first. The value of an empty one is the root's own.
    pub fn add(&mut self, side: usize, stack: impl Iterator<Item = FunctionId>, value: i64) -> io::Result<()> {
        let last = self.add_total(side, stack, value)?;
        self.add_own(side, last, value);
        Ok(())
    }

    /// `stack` is a function and its callers, so only its first frame can have a cost of its own. `is_leaf` says if it has.
    pub fn add_inverted(
        &mut self,
        side: usize,
        stack: impl Iterator<Item = FunctionId>,
        value: i64,
        is_leaf: bool,
    ) -> io::Result<()> {
        self.add_total(side, stack, value)?;
        if is_leaf {
            self.add_own(side, self.last_stack.first().copied().unwrap_or(0), value);
        }
        Ok(())
    }

    /// Adds the value to the total of the stack's last node, and gives that node.
    fn add_total(&mut self, side: usize, stack: impl Iterator<Item = FunctionId>, value: i64) -> io::Result<u32> {
        if self.nodes.len() > MAX_NODES {
            self.spill()?;
        }
        let mut node = 0;
        let mut depth = 0;
        for function in stack {
            if self.last_stack.get(depth).is_none_or(|&shared| self.nodes[shared as usize].function != function) {
                let child = self.child(node, function);
                self.last_stack.truncate(depth);
                self.last_stack.push(child);
            }
            node = self.last_stack[depth];
            depth += 1;
        }
        self.last_stack.truncate(depth);
        let cost = &mut self.nodes[node as usize].here.0[side];
        cost.total = cost.total.saturating_add(value);
        cost.width = cost.width.saturating_add(value.saturating_abs());
        Ok(node)
    }

    fn add_own(&mut self, side: usize, node: u32, value: i64) {
        let own = &mut self.nodes[node as usize].here.0[side].own;
        *own = own.saturating_add(value);
    }

    fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        *self.children.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(Node { parent, function, here: Costs::ZERO });
            self.nodes.len() as u32 - 1
        })
    }

    /// A lower bound on the number of calls in the tree.
    pub fn size(&self) -> usize {
        if self.spilled.is_some() { MAX_NODES } else { self.nodes.len() }
    }

    /// About how much memory the tree takes at its peak, while its nodes become calls.
    pub fn weight(&self) -> usize {
        let sorter_bytes = if self.spilled.is_some() { 2 * SORT_BYTES } else { 0 };
        self.nodes.len() * (size_of::<Node<SIDES>>() + INDEX_BYTES + size_of::<Call<SIDES>>()) + sorter_bytes
    }

    fn spill(&mut self) -> io::Result<()> {
        let calls = self.calls();
        let mut sorter = std::mem::take(self).spilled.unwrap_or_else(|| Sorter::new(SORT_BYTES));
        calls.iter().try_for_each(|call| sorter.push(call))?;
        self.spilled = Some(sorter);
        Ok(())
    }

    fn calls(&self) -> Vec<Call<SIDES>> {
        let hashers = [1, 2].map(FixedState::with_seed);
        let mut calls: Vec<Call<SIDES>> = Vec::with_capacity(self.nodes.len());
        for &Node { parent, function, here } in &self.nodes {
            let (parent_id, depth) = calls.get(parent as usize).map_or((0, 0), |parent| (parent.id, parent.depth + 1));
            let [high, low] = hashers.each_ref().map(|hasher| u128::from(hasher.hash_one((parent_id, function))));
            calls.push(Call { id: high << 64 | low, parent_id, function, depth, here, beneath: Costs::ZERO });
        }
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let whole = calls[index].whole();
            let parent = &mut calls[node.parent as usize];
            parent.beneath = parent.beneath.plus(whole);
        }
        calls
    }

    /// The `count` widest calls. A side's widths are divided by its entry in `sessions`, so that means are compared.
    pub fn widest(mut self, count: usize, sessions: [usize; SIDES]) -> io::Result<Widest<SIDES>> {
        let mut widest = Widest { calls: Vec::new(), sessions };
        if self.spilled.is_none() {
            widest.calls = self.calls();
        } else {
            self.spill()?;
        }
        if let Some(sorter) = self.spilled {
            for call in sorter.finish()? {
                widest.push(call?, count);
            }
        }
        widest.keep_widest(count);
        widest.calls.shrink_to_fit();
        Ok(widest)
    }
}

impl<const SIDES: usize> Call<SIDES> {
    fn whole(&self) -> Costs<SIDES> {
        self.here.plus(self.beneath)
    }
}

impl<const SIDES: usize> Spill for Call<SIDES> {
    type Key = u128;

    fn key(&self) -> u128 {
        self.id
    }
}

/// The widest calls of a tree. A parent is at least as wide as its child, so they form a tree themselves.
pub struct Widest<const SIDES: usize> {
    /// Widest first, and a parent before its children.
    calls: Vec<Call<SIDES>>,
    sessions: [usize; SIDES],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    Root,
    Function(FunctionId),
    /// The calls that were too small to keep.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallNode<const SIDES: usize = 1> {
    pub frame: Frame,
    pub depth: usize,
    /// Its parent's place in the walk.
    pub parent: Option<usize>,
    pub own: [i64; SIDES],
    pub total: [i64; SIDES],
    /// The part of the total that is in none of its children. It differs from `own` in an inverted tree.
    pub rest: [i64; SIDES],
    /// The total, with negative values counted as positive.
    pub width: [i64; SIDES],
}

impl<const SIDES: usize> Widest<SIDES> {
    /// Takes calls in the order of their ids, and adds up the parts of one call that were spilled at different times.
    fn push(&mut self, call: Call<SIDES>, count: usize) {
        if let Some(last) = self.calls.last_mut().filter(|last| last.id == call.id) {
            last.here = last.here.plus(call.here);
            last.beneath = last.beneath.plus(call.beneath);
            return;
        }
        if self.calls.len() >= 2 * count {
            self.keep_widest(count);
        }
        self.calls.push(call);
    }

    fn keep_widest(&mut self, count: usize) {
        let sessions = self.sessions.map(|sessions| sessions.max(1) as i128);
        let common: i128 = sessions.iter().product();
        self.calls.sort_by_cached_key(|call| {
            let widths = call.whole().0.into_iter().zip(sessions);
            let width: i128 = widths.map(|(cost, sessions)| i128::from(cost.width) * (common / sessions)).sum();
            (Reverse(width), call.depth, call.function, call.id)
        });
        self.calls.truncate(count);
    }

    /// Lists at most `max_nodes`, depth first. A node's hidden calls become its last child, [`Frame::Other`], so totals
    /// hold.
    pub fn walk<K: Ord>(&self, max_nodes: usize, order: impl Fn(FunctionId) -> K) -> Vec<CallNode<SIDES>> {
        let (mut children, hidden) = self.fold(max_nodes);
        let mut walk: Vec<CallNode<SIDES>> = Vec::new();
        let mut pending = vec![(0, false, None::<usize>)];
        while let Some((index, is_other, parent)) = pending.pop() {
            let call = &self.calls[index];
            let (frame, here, whole) = match (is_other, index) {
                (true, _) => (Frame::Other, hidden[index], hidden[index]),
                (false, 0) => (Frame::Root, call.here, call.whole()),
                (false, _) => (Frame::Function(call.function), call.here, call.whole()),
            };
            if !is_other {
                let place = Some(walk.len());
                pending.extend(hidden[index].has_width().then_some((index, true, place)));
                children[index].sort_unstable_by_key(|&child| order(self.calls[child].function));
                pending.extend(children[index].iter().rev().map(|&child| (child, false, place)));
            }
            walk.push(CallNode {
                frame,
                depth: parent.map_or(0, |parent| walk[parent].depth + 1),
                parent,
                own: here.0.map(|cost| cost.own),
                total: whole.0.map(|cost| cost.total),
                rest: here.0.map(|cost| cost.total),
                width: whole.0.map(|cost| cost.width),
            });
        }
        walk
    }

    /// For each call that is shown, gives the children that are shown and the cost of the hidden ones.
    fn fold(&self, max_nodes: usize) -> (Vec<Vec<usize>>, Vec<Costs<SIDES>>) {
        let root = &self.calls[0];
        let mut places = HashMap::from_iter([(root.id, 0)]);
        let mut children = vec![Vec::new()];
        let mut hidden = vec![root.beneath];
        let others = |hidden: &Costs<SIDES>| usize::from(hidden.has_width());
        let mut count = 1 + others(&root.beneath);
        for (index, call) in self.calls.iter().enumerate().skip(1) {
            let parent = places[&call.parent_id];
            let rest = hidden[parent].minus(call.whole());
            count = count + 1 + others(&call.beneath) + others(&rest) - others(&hidden[parent]);
            if count > max_nodes {
                break;
            }
            places.insert(call.id, index);
            hidden[parent] = rest;
            hidden.push(call.beneath);
            children[parent].push(index);
            children.push(Vec::new());
        }
        (children, hidden)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    fn ids(stack: &[u32]) -> impl Iterator<Item = FunctionId> {
        stack.iter().copied().map(FunctionId)
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(300))]

        #[test]
        fn every_shown_call_is_exact_and_no_hidden_one_is_wider(
            stacks in prop::collection::vec((prop::collection::vec(0..3u32, 0..5), -5..50i64, any::<bool>()), 0..30),
            max_nodes in 2..30usize,
        ) {
            let mut tree = CallTree::<1>::default();
            let mut exact = BTreeMap::from([(&[][..], [0; 3])]);
            for (stack, value, spills) in &stacks {
                tree.add(0, ids(stack), *value).unwrap();
                if *spills {
                    tree.spill().unwrap();
                }
                for depth in 0..=stack.len() {
                    let [own, total, width] = exact.entry(&stack[..depth]).or_default();
                    *own += if depth == stack.len() { *value } else { 0 };
                    *total += value;
                    *width += value.abs();
                }
            }
            let fits = exact.len() <= max_nodes;
            let walk = tree.widest(max_nodes, [1]).unwrap().walk(max_nodes, |function| function);
            prop_assert!(walk.len() <= max_nodes);
            let mut path = Vec::new();
            let mut narrowest = i64::MAX;
            for (index, node) in walk.iter().enumerate().filter(|(_, node)| node.frame != Frame::Other) {
                if let Frame::Function(function) = node.frame {
                    path.truncate(node.depth - 1);
                    path.push(function.0);
                }
                prop_assert_eq!(Some([node.own[0], node.total[0], node.width[0]]), exact.remove(&path[..]));
                let children = walk.iter().filter(|child| child.parent == Some(index));
                prop_assert_eq!(node.total[0], node.own[0] + children.map(|child| child.total[0]).sum::<i64>());
                narrowest = narrowest.min(node.width[0]);
            }
            prop_assert!(exact.values().all(|[_, _, width]| !fits && *width <= narrowest));
        }
    }

    #[test]
    fn a_call_that_grows_slowly_among_very_many_is_exact() {
        let mut tree = CallTree::<1>::default();
        for round in 0..1200 {
            tree.add(0, ids(&[round + 1; 500]), 40).unwrap();
            tree.add(0, ids(&[0]), i64::from(round % 20 == 0)).unwrap();
            assert!(tree.nodes.len() <= MAX_NODES + 500);
        }
        assert!(tree.spilled.is_some());
        let walk = tree.widest(3, [1]).unwrap().walk(3, |function| function);
        let totals: Vec<_> = walk.iter().map(|node| (node.frame, node.total[0])).collect();
        assert_eq!(totals, [(Frame::Root, 48_060), (Frame::Function(FunctionId(0)), 60), (Frame::Other, 48_000)]);
    }

    #[test]
    fn a_side_of_many_sessions_does_not_crowd_out_a_side_of_one() {
        let mut tree = CallTree::<2>::default();
        tree.add(0, ids(&[0]), 100).unwrap();
        tree.add(0, ids(&[1]), 90).unwrap();
        tree.add(1, ids(&[2]), 30).unwrap();
        let walk = tree.widest(3, [10, 1]).unwrap().walk(3, |function| function);
        assert_eq!(walk[1].frame, Frame::Function(FunctionId(2)));
    }
}
