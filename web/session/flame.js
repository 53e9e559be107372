// Where the cost is, by call stack.

import { colorOf, tint } from "../lib/canvas.js";
import { fill, h } from "../lib/dom.js";
import { FLAME_HELP, MAX_NODES, estimateNote, flameGraph } from "../lib/flame.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { liveLoader } from "../lib/tasks.js";
import { go, param, range, urlWith, viewHref } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { metricPicker, nothingNote, trackChip } from "./parts.js";

const CHOOSE_HINT = "Choose a box to see where its function leads.";

/** What narrows a profile, as the URL has it. */
export const profileScope = () => ({ metric: param("metric"), track: param("track"), ...range() });

/** Links to the flame graphs of what calls a function and of what it calls. @param {Frame} frame */
export function focusLinks({ name, file }) {
  const focus = { ...profileScope(), focus: name, focus_file: file };
  return [
    ui.link(viewHref("flame", { ...focus, invert: true }), "Callers"),
    ui.link(viewHref("flame", focus), "Callees"),
  ];
}

/** The bar that shows the leads of the chosen box. @param {Context} context */
function leadsBar(context) {
  const element = h("div", { class: "box-leads" }, ui.muted(CHOOSE_HINT));
  let search = new AbortController();
  /** @param {FlameNode | null} box */
  function show(box) {
    search.abort();
    search = new AbortController();
    if (!box) return fill(element, ui.muted(CHOOSE_HINT));
    const { name, file } = box;
    const options = {
      signal: AbortSignal.any([context.signal, search.signal]),
      except: "flame",
      more: focusLinks(box),
    };
    fill(element, leads(context.session, { name, file, kind: "function" }, options));
  }
  return { element, show };
}

/** @param {SessionAnswer<"flamegraph">} answer */
function boxesOf({ items, unit }) {
  const cost = (/** @type {number} */ value) =>
    `${format.quantity(value, unit)} (${format.percent(value / items[0].width)})`;
  return items.map((node) => ({
    ...node,
    color: () => (node.folded || node.parent === null || node.total < 0 ? tint(0, 0) : colorOf(node.name)),
    lines: () => [`Total ${cost(node.total)}`, `Self ${cost(node.self)}`],
  }));
}

/** @param {Context} context */
export async function flameView(context) {
  const chosen = leadsBar(context);
  const graph = flameGraph(context.signal, chosen.show);
  const focus = param("focus");
  const invert = param("invert") === "true";
  const query = { ...profileScope(), focus, focus_file: param("focus_file"), invert, max_nodes: MAX_NODES };
  const { element } = liveLoader(context, "fill", async () => {
    const answer = await context.get("flamegraph", query);
    const { items, metric } = answer;
    if (items.length < 2) return nothingNote(`No stack ${focus ? `with ${focus} ` : ""}has a cost in ${metric}`);
    graph.show(boxesOf(answer));
    const isFlat = !focus && items.every(({ depth }) => depth <= 1);
    const flatNote = isFlat && h("div", { class: "status" }, `The metric ${metric} has no calls within calls here.`);
    return [estimateNote(answer), flatNote, graph.parts, chosen.element];
  });
  const onchange = () => go(urlWith({ invert: !invert, zoom: null }));
  const unfocused = { focus: null, focus_file: null, zoom: null };
  const controls = ui.toolbar(
    ui.searchBox("Search functions", graph.refresh),
    await metricPicker(context),
    h("label", {}, h("input", { type: "checkbox", checked: invert, "data-key": "invert", onchange }), "Leaves first"),
    focus && ui.chip(`${invert ? "Callers" : "Callees"} of ${focus}`, "Show all functions", unfocused),
    trackChip(),
    ui.rangeChip(),
    ui.spacer(),
    ui.hint(FLAME_HELP),
  );
  return [controls, element];
}
