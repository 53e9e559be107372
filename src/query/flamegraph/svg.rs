//! A call tree as an interactive SVG, drawn by inferno from folded lines.

use inferno::flamegraph::{Options, from_lines};

use crate::error::Result;
use crate::model::{CallNode, CallTree, Metric, Weight};
use crate::query::Account;

/// In a folded line, a semicolon ends a frame and a number after a space is a value. Within names these two control
/// characters stand in for them, and are swapped back in the finished SVG.
const SEMICOLON: u8 = 1;
const SPACE: u8 = 2;
/// Each line spells out its whole stack, so a deep tree of long names is folded further until it fits in this.
const MAX_TEXT_BYTES: usize = 32 << 20;
/// A name is held in the lines, and twice in the drawing, whose buffer grows by doubling.
const TEXT_COPIES: usize = 4;
/// About what the markup of a frame takes.
const FRAME_BYTES: usize = 600;
/// inferno adds and multiplies values without checking, so larger totals are scaled down to this.
const MAX_TOTAL: i128 = 1 << 53;
const NOTHING: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60"><text x="50%" y="34" text-anchor="middle" font-family="monospace">There are no stacks to draw</text></svg>"#;

/// The numbers that end a folded line. The last is the frame's width.
pub trait Columns: Weight {
    fn columns(&self) -> &[i64];
}

impl Columns for i64 {
    fn columns(&self) -> &[i64] {
        std::slice::from_ref(self)
    }
}

impl Columns for [i64; 2] {
    fn columns(&self) -> &[i64] {
        self
    }
}

/// A negative value has no width.
pub fn draw<W: Columns>(
    memory: &Account,
    mut tree: CallTree<W>,
    metric: &Metric,
    subtitle: Option<String>,
) -> Result<Vec<u8>> {
    let mut nodes = tree.walk();
    while text_bytes(&nodes) > MAX_TEXT_BYTES {
        let fewer = nodes.len() / 2;
        tree.fold(fewer);
        nodes = tree.walk();
    }
    memory.keep(TEXT_COPIES * text_bytes(&nodes) + FRAME_BYTES * nodes.len())?;
    let total: i128 = nodes.iter().flat_map(|node| node.own.columns()).map(|&value| i128::from(value.max(0))).sum();
    let scale = (total / MAX_TOTAL + 1) as i64;
    if !nodes.iter().filter_map(|node| node.own.columns().last()).any(|&width| width >= scale) {
        return Ok(NOTHING.into());
    }

    let mut options = Options::default();
    options.title = text(&metric.name);
    options.subtitle = subtitle;
    options.count_name = text(&metric.unit);
    options.factor = scale as f64;
    options.deterministic = true;
    // Sorting lines as text would part `a` from `a;b` by `a1`. A flame chart keeps their order, but reversed.
    options.flame_chart = true;
    let mut svg = Vec::new();
    from_lines(&mut options, lines(&nodes, scale).iter().rev().map(String::as_str), &mut svg)?;
    for byte in &mut svg {
        match *byte {
            SEMICOLON => *byte = b';',
            SPACE => *byte = b' ',
            _ => {}
        }
    }
    Ok(svg)
}

fn text_bytes<W>(nodes: &[CallNode<W>]) -> usize {
    let mut lengths: Vec<usize> = Vec::with_capacity(nodes.len());
    for node in nodes {
        lengths.push(node.parent.map_or(0, |parent| lengths[parent]) + node.name.len() + 1);
    }
    lengths.iter().sum()
}

/// A parent's line comes before its children's, since inferno takes a frame's change from the line that opens it.
fn lines<W: Columns>(nodes: &[CallNode<W>], scale: i64) -> Vec<String> {
    let mut path: Vec<String> = Vec::new();
    let mut lines = Vec::new();
    for node in nodes {
        if node.depth > 0 {
            path.truncate(node.depth - 1);
            path.push(if node.name.is_empty() { text("(no name)") } else { text(node.name) });
        }
        if node.own.magnitude() > 0 {
            let stack = if path.is_empty() { text("(no stack)") } else { path.join(";") };
            lines
                .push(node.own.columns().iter().fold(stack, |line, value| format!("{line} {}", value.max(&0) / scale)));
        }
    }
    lines
}

/// inferno escapes markup, and passes on the characters that XML forbids.
fn text(name: &str) -> String {
    let safe = |c: char| match c {
        ';' => SEMICOLON.into(),
        c if c.is_whitespace() => SPACE.into(),
        c if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    name.chars().map(safe).collect()
}
