//! A call tree as an interactive SVG, drawn by inferno from folded lines.

use inferno::flamegraph::{Options, from_lines};
use tracedock_model::{Metric, Site};

use super::graph::{Bar, Graph, bars};
use crate::error::Result;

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
const EMPTY_SVG: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="60"><text x="50%" y="34" text-anchor="middle" font-family="monospace">There are no stacks to draw</text></svg>"#;

/// In a comparison, the head gives the widths.
pub fn draw<const SIDES: usize>(
    graph: &Graph<SIDES>,
    mut max_nodes: usize,
    metric: &Metric,
    subtitle: Option<String>,
) -> Result<Vec<u8>> {
    let bars = loop {
        let nodes = graph.nodes(max_nodes)?;
        let bars = bars(&nodes);
        if text_bytes(&bars) <= MAX_TEXT_BYTES {
            break bars;
        }
        max_nodes = nodes.len() / 2;
    };
    graph.memory.keep(TEXT_COPIES * text_bytes(&bars) + FRAME_BYTES * bars.len())?;
    let total: i128 = bars.iter().flat_map(|bar| bar.rest).map(i128::from).sum();
    let scale = (total / MAX_TOTAL + 1) as i64;
    if bars.iter().all(|bar| bar.rest[SIDES - 1] < scale) {
        return Ok(EMPTY_SVG.into());
    }

    let mut options = Options::default();
    options.title = text(&metric.name);
    if graph.is_estimated {
        options.title += &format!(" {}", Site::ESTIMATED);
    }
    options.subtitle = subtitle;
    options.count_name = text(&metric.unit);
    options.factor = scale as f64;
    options.deterministic = true;
    // Sorting the lines as text would put `a1` between `a` and `a;b`. A flame chart keeps their order, but reversed.
    options.flame_chart = true;
    let mut svg = Vec::new();
    from_lines(&mut options, lines(&bars, scale).iter().rev().map(String::as_str), &mut svg)?;
    for byte in &mut svg {
        match *byte {
            SEMICOLON => *byte = b';',
            SPACE => *byte = b' ',
            _ => {}
        }
    }
    Ok(svg)
}

fn text_bytes<const SIDES: usize>(bars: &[Bar<SIDES>]) -> usize {
    let mut line_bytes = Vec::new();
    let line = |bar: &Bar<SIDES>| {
        line_bytes.truncate(bar.depth);
        line_bytes.push(line_bytes.last().unwrap_or(&0) + bar.label.len() + 1);
        line_bytes[bar.depth]
    };
    bars.iter().map(line).sum()
}

/// A parent's line comes before its children's, since inferno takes a frame's change from the line that opens it.
fn lines<const SIDES: usize>(bars: &[Bar<SIDES>], scale: i64) -> Vec<String> {
    let mut path: Vec<String> = Vec::new();
    let mut lines = Vec::new();
    for bar in bars {
        path.truncate(bar.depth.saturating_sub(1));
        if bar.depth > 0 {
            path.push(if bar.label.is_empty() { text("(no name)") } else { text(&bar.label) });
        }
        if bar.rest != [0; SIDES] {
            let stack = if path.is_empty() { text("(no stack)") } else { path.join(";") };
            lines.push(bar.rest.iter().fold(stack, |line, value| format!("{line} {}", value / scale)));
        }
    }
    lines
}

/// Makes a name safe for a folded line. inferno escapes markup, but passes on the characters that XML forbids.
fn text(name: &str) -> String {
    let safe = |c: char| match c {
        ';' => SEMICOLON.into(),
        c if c.is_whitespace() => SPACE.into(),
        c if c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}') => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    name.chars().map(safe).collect()
}
