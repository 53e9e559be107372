//! Stacks that a file gives as a tree, in which each node names its parent.

use tracedock_model::SiteId;
use tracedock_model::limits::LimitExceeded;

use crate::Input;

/// The name of a frame whose own is missing from the file.
pub const UNKNOWN: &str = "(unknown)";

pub struct Node {
    pub parent: Option<usize>,
    /// `None` for a node that is not a frame, such as a root that only holds the tree together.
    pub site: Option<SiteId>,
}

/// The stack that ends at a node, leaf first, or `None` at a limit.
///
/// A small file can name a deep node many times, so what stacks expand to counts as inflated bytes. The limit on depth
/// also ends a loop of parents.
pub fn stack(nodes: &[Node], leaf: usize, input: &Input) -> Option<Vec<SiteId>> {
    let max_depth = input.recorder().limits().max_depth;
    let mut path = std::iter::successors(Some(&nodes[leaf]), |node| Some(&nodes[node.parent?]));
    let stack: Vec<_> = path.by_ref().take(max_depth.into()).filter_map(|node| node.site).collect();
    if path.next().is_some() {
        input.recorder().stop(LimitExceeded::count("the depth of a stack", max_depth.into(), "max-depth"));
        return None;
    }
    input.count_inflated(size_of_val(stack.as_slice()) as u64).then_some(stack)
}
