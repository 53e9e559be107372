// A comparison as a differential flame graph, with the links from the box under its cursor.

import { tint } from "../lib/canvas.js";
import { fill, h } from "../lib/dom.js";
import { estimateNote, flameGraph } from "../lib/flame.js";
import * as format from "../lib/format.js";
import * as ui from "../lib/widgets.js";
import { fileToFollow, sideLeads } from "./compare-sides.js";
import { NOISE } from "./compare-table.js";

/** @typedef {Answer<Routes["compare/flamegraph"]>} FlameDiff */
/** @typedef {FlameDiff["items"][number]} Node */

const RED = 25;
const BLUE = 250;

/** @param {Node} node @param {string} unit */
function box(node, unit) {
  const { base_total: base, head_total: head, unfinished } = node;
  const fraction = unfinished && head < base ? 0 : (head - base) / Math.abs(base);
  const strength = Math.abs(fraction) > NOISE ? Math.min(2, 0.3 + 3 * Math.abs(fraction)) : 0;
  const finished = base === 0 ? "Appeared" : head === 0 ? "Vanished" : format.change(fraction);
  const change = unfinished ? "Unfinished" : finished;
  return {
    ...node,
    color: () => tint(fraction > 0 ? RED : BLUE, strength),
    lines: () => [change, `Base ${format.quantity(base, unit)}`, `Head ${format.quantity(head, unit)}`],
  };
}

/** @param {FlameDiff} answer @param {import("./compare-sides.js").Sides} sides @param {AbortSignal} signal */
export function flameView(answer, sides, signal) {
  const { items, unit, metric } = answer;
  if (items.length < 2) return ui.emptyNote(`These sessions have no stacks with a cost in ${metric}.`);
  const links = h("div", { class: "box-leads" });
  let lookUp = new AbortController();

  /** @param {FlameNode | null} node */
  function follow(node) {
    lookUp.abort();
    lookUp = new AbortController();
    if (!node) return fill(links, ui.muted("Choose a box to follow its function on either side."));
    const { name, file } = node;
    const same = items.filter((other) => other.name === name && other.file === file);
    const having = [
      same.some(({ head_total }) => head_total !== 0) && sides.head,
      same.some(({ base_total }) => base_total !== 0) && sides.base,
    ];
    const subject = { name, file: fileToFollow(node, items), metric, kind: /** @type {const} */ ("function") };
    const until = AbortSignal.any([signal, lookUp.signal]);
    fill(
      links,
      having.map((side) => side && sideLeads(side, subject, until)),
    );
  }

  follow(null);
  const graph = flameGraph(signal, follow);
  graph.show(items.map((node) => box(node, unit)));
  const legend = ui.hint("Red costs more in head, blue less · width is base plus head");
  const bar = ui.toolbar(ui.searchBox("Search functions", graph.refresh), ui.spacer(), legend);
  return [bar, estimateNote(answer), graph.parts, links];
}
