//! Stacks merged by function name into a tree of bounded size. Nothing here recurses, since stacks can be very deep.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

/// A tree that grows past this folds itself to half of it.
const MAX_NODES: usize = 1 << 18;
/// Longer names are cut, so that the number of nodes bounds the memory.
const MAX_NAME_BYTES: usize = 1024;
/// The names that every tree has. They are not in the index of names, so a function called `other` stays apart.
const FIXED_NAMES: [&str; 2] = ["all", "other"];
const OTHER: u32 = 1;
/// A node, its entries in the indexes, and its part in a walk.
const NODE_BYTES: usize = 200;

/// What a node holds: one value, or one for each side of a comparison.
pub trait Weight: Copy + Default {
    fn plus(self, other: Self) -> Self;

    /// How much it deserves a node of its own.
    fn magnitude(self) -> u64;
}

impl Weight for i64 {
    fn plus(self, other: Self) -> Self {
        self.saturating_add(other)
    }

    fn magnitude(self) -> u64 {
        self.unsigned_abs()
    }
}

impl Weight for [i64; 2] {
    fn plus(self, other: Self) -> Self {
        [self[0].plus(other[0]), self[1].plus(other[1])]
    }

    fn magnitude(self) -> u64 {
        self[0].magnitude().saturating_add(self[1].magnitude())
    }
}

pub struct CallTree<W = i64> {
    /// The root is first, and every other node comes after its parent.
    nodes: Vec<Node<W>>,
    /// By parent and name.
    children: HashMap<(u32, u32), u32>,
    names: Vec<Arc<str>>,
    name_ids: HashMap<Arc<str>, u32>,
    name_bytes: usize,
    /// The nodes of the stack that was added last, until the tree folds.
    path: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
struct Node<W> {
    parent: u32,
    name: u32,
    own: W,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallNode<'a, W = i64> {
    pub name: &'a str,
    pub depth: usize,
    /// Its parent's place in the walk.
    pub parent: Option<usize>,
    pub own: W,
    pub total: W,
    /// It stands for the calls that were too small to keep.
    pub is_folded: bool,
}

impl<W: Weight> Default for CallTree<W> {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default()],
            children: HashMap::default(),
            names: FIXED_NAMES.map(Arc::from).into(),
            name_ids: HashMap::default(),
            name_bytes: 0,
            path: Vec::new(),
        }
    }
}

impl<W: Weight> CallTree<W> {
    /// `stack` is root first. The value of an empty one is the root's own.
    pub fn add<'a>(&mut self, stack: impl IntoIterator<Item = &'a str>, value: W) {
        self.add_sharing(0, stack, value);
    }

    /// For a stack that starts with the first `shared` frames of the one added last. Those are not looked up again.
    pub fn add_sharing<'a>(&mut self, shared: usize, stack: impl IntoIterator<Item = &'a str>, value: W) {
        self.path.truncate(shared);
        let mut leaf = self.path.last().copied().unwrap_or(0);
        for name in stack.into_iter().skip(self.path.len()) {
            let name = self.name_id(name);
            leaf = self.child(leaf, name);
            self.path.push(leaf);
        }
        self.credit(leaf, value);
        self.bound();
    }

    pub fn merge<V: Weight>(&mut self, other: &CallTree<V>, convert: impl Fn(V) -> W) {
        self.absorb(other, |_| true, convert);
        self.bound();
    }

    /// Keeps the largest nodes. What each of them loses goes into one child, `other`, so totals hold.
    pub fn fold(&mut self, max_nodes: usize) {
        if self.nodes.len() <= max_nodes {
            return;
        }
        let mut sizes: Vec<u64> = self.nodes.iter().map(|node| node.own.magnitude()).collect();
        let mut children_left = vec![0u32; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            sizes[node.parent as usize] = sizes[node.parent as usize].saturating_add(sizes[index]);
            children_left[node.parent as usize] += 1;
        }
        // The sort is stable, so a parent comes before a child of the same size.
        let mut by_size: Vec<usize> = (1..self.nodes.len()).collect();
        by_size.sort_by_key(|&index| Reverse(sizes[index]));

        let mut is_kept = vec![false; self.nodes.len()];
        // The kept nodes, and an `other` under each that still has children left out.
        let mut count = 2;
        for index in by_size {
            let parent = self.nodes[index].parent as usize;
            children_left[parent] -= 1;
            count += usize::from(children_left[index] > 0) + usize::from(children_left[parent] > 0);
            if count > max_nodes {
                break;
            }
            is_kept[index] = true;
        }
        let whole = std::mem::take(self);
        self.absorb(&whole, |index| is_kept[index], |value| value);
    }

    /// About how much memory it takes at most, which is while it folds into a second tree or is walked.
    pub fn weight(&self) -> usize {
        self.nodes.len() * NODE_BYTES + 2 * self.name_bytes
    }

    pub fn total(&self) -> W {
        self.nodes.iter().fold(W::default(), |total, node| total.plus(node.own))
    }

    /// Every node, depth first from the root. Siblings go by name, with `other` last.
    pub fn walk(&self) -> Vec<CallNode<'_, W>> {
        let name = |node: &Node<W>| &*self.names[node.name as usize];
        let mut totals: Vec<W> = self.nodes.iter().map(|node| node.own).collect();
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent as usize] = totals[node.parent as usize].plus(totals[index]);
            children[node.parent as usize].push(index);
        }

        let mut walk: Vec<CallNode<W>> = Vec::with_capacity(self.nodes.len());
        let mut pending = vec![(0, None::<usize>)];
        while let Some((index, parent)) = pending.pop() {
            let children = &mut children[index];
            children.sort_unstable_by_key(|&child| (self.nodes[child].name == OTHER, name(&self.nodes[child])));
            pending.extend(children.iter().rev().map(|&child| (child, Some(walk.len()))));
            let node = &self.nodes[index];
            walk.push(CallNode {
                name: name(node),
                depth: parent.map_or(0, |parent| walk[parent].depth + 1),
                parent,
                own: node.own,
                total: totals[index],
                is_folded: node.name == OTHER,
            });
        }
        walk
    }

    /// Adds the nodes of `source`. One that is not kept goes into `other`, and takes its descendants with it.
    fn absorb<V: Weight>(&mut self, source: &CallTree<V>, is_kept: impl Fn(usize) -> bool, convert: impl Fn(V) -> W) {
        let mut places = vec![0; source.nodes.len()];
        for (index, node) in source.nodes.iter().enumerate() {
            let parent = places[node.parent as usize];
            places[index] = if index == 0 || self.nodes[parent as usize].name == OTHER {
                parent
            } else if node.name == OTHER || !is_kept(index) {
                self.child(parent, OTHER)
            } else {
                let name = self.name_id(&source.names[node.name as usize]);
                self.child(parent, name)
            };
            self.credit(places[index], convert(node.own));
        }
    }

    fn bound(&mut self) {
        if self.nodes.len() > MAX_NODES {
            self.fold(MAX_NODES / 2);
        }
    }

    fn credit(&mut self, node: u32, value: W) {
        let own = &mut self.nodes[node as usize].own;
        *own = own.plus(value);
    }

    fn child(&mut self, parent: u32, name: u32) -> u32 {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node { parent, name, own: W::default() });
            self.nodes.len() as u32 - 1
        })
    }

    fn name_id(&mut self, name: &str) -> u32 {
        let name = shortened(name);
        if let Some(&id) = self.name_ids.get(&*name) {
            return id;
        }
        let (name, id) = (Arc::<str>::from(name), self.names.len() as u32);
        self.name_bytes += name.len();
        self.names.push(name.clone());
        self.name_ids.insert(name, id);
        id
    }
}

fn shortened(name: &str) -> Cow<'_, str> {
    if name.len() <= MAX_NAME_BYTES {
        return name.into();
    }
    format!("{}…", &name[..name.floor_char_boundary(MAX_NAME_BYTES - '…'.len_utf8())]).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn folding_keeps_the_total_of_every_node_that_stays(
            stacks in prop::collection::vec(
                (prop::collection::vec(prop::sample::select(&["a", "b", "other"][..]), 0..5), -5..50i64),
                0..30,
            ),
            max_nodes in 2..30usize,
        ) {
            let mut tree = CallTree::default();
            stacks.iter().for_each(|(stack, value)| tree.add(stack.iter().copied(), *value));
            tree.fold(max_nodes);
            let walk = tree.walk();
            prop_assert!(walk.len() <= max_nodes);
            let mut path = Vec::new();
            for (index, node) in walk.iter().enumerate().filter(|(_, node)| !node.is_folded) {
                path.truncate(node.depth);
                path.push(node.name);
                let beneath = stacks.iter().filter(|(stack, _)| stack.starts_with(&path[1..]));
                prop_assert_eq!(node.total, beneath.map(|(_, value)| value).sum::<i64>());
                let children = walk.iter().filter(|child| child.parent == Some(index));
                prop_assert_eq!(node.total, node.own + children.map(|child| child.total).sum::<i64>());
            }
        }
    }

    #[test]
    fn a_tree_that_outgrows_its_bound_keeps_its_total_and_its_large_nodes() {
        let names: Vec<_> = (0..600).map(|number| number.to_string()).collect();
        let mut tree = CallTree::default();
        tree.add(["large"], 1000);
        names.iter().for_each(|name| tree.add(std::iter::repeat_n(name.as_str(), 500), 1));
        assert!(tree.nodes.len() <= MAX_NODES);
        assert_eq!(tree.total(), 1600);
        assert!(tree.walk().iter().any(|node| (node.name, node.total) == ("large", 1000)));
    }
}
