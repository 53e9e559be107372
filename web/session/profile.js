// Where the cost is, by call stack and by function.

import { colorOf, tint } from "../lib/canvas.js";
import { h } from "../lib/dom.js";
import { FLAME_HELP, MAX_NODES, estimateNote, flameGraph } from "../lib/flame.js";
import * as format from "../lib/format.js";
import { table, truncationNote } from "../lib/table.js";
import { liveLoader } from "../lib/tasks.js";
import { go, param, range, urlWith, viewHref } from "../lib/url.js";
import * as ui from "../lib/widgets.js";

/** @param {string} metric */
const showMetric = (metric) => go(urlWith({ metric, zoom: null }));

/** @param {Context} context */
export async function flameView(context) {
  const graph = flameGraph(context.signal);
  const focus = param("focus");
  const invert = param("invert") === "true";
  const shape = { focus, focus_file: param("focus_file"), invert, max_nodes: MAX_NODES };
  const query = { metric: param("metric"), ...shape, ...range() };
  const { element } = liveLoader(context, "fill", async () => {
    const answer = await context.get("flamegraph", query);
    const { items, unit } = answer;
    if (items.length < 2) return ui.emptyNote("There are no stacks for this metric and range.");
    const cost = (/** @type {number} */ value) =>
      `${format.quantity(value, unit)} (${format.percent(value / items[0].width)})`;
    graph.show(
      items.map((node) => ({
        ...node,
        color: () => (node.folded || node.parent === null || node.total < 0 ? tint(0, 0) : colorOf(node.name)),
        lines: () => [`Total ${cost(node.total)}`, `Self ${cost(node.self)}`],
      })),
    );
    return [estimateNote(answer), graph.parts];
  });
  const onchange = () => go(urlWith({ invert: !invert, zoom: null }));
  const controls = ui.toolbar(
    ui.searchBox("Search functions", graph.refresh),
    await ui.metricPicker(context, showMetric),
    h("label", {}, h("input", { type: "checkbox", checked: invert, "data-key": "invert", onchange }), "Leaves first"),
    focus &&
      ui.chip(`${invert ? "Callers" : "Callees"} of ${focus}`, "Show all functions", {
        focus: null,
        focus_file: null,
        zoom: null,
      }),
    ui.rangeChip(),
    ui.spacer(),
    ui.hint(FLAME_HELP),
  );
  return [controls, element];
}

/** @param {Context} context */
export async function functionsView(context) {
  const metric = param("metric");
  const list = ui.searchable(context, "Filter functions", async () => {
    const top = await context.get("top", { metric, limit: 5000, ...range() });
    const share = (/** @type {number} */ value) =>
      ui.meter([format.quantity(value, top.unit), ui.muted(format.percent(value / top.width))], value / top.width);
    const flame = (/** @type {Frame} */ { name, file }, invert = false) =>
      viewHref("flame", { ...range(), metric, focus: name, focus_file: file, invert });
    return (matches) => [
      table(
        top.items.filter(({ name }) => matches(name)),
        [
          { title: "Function", kind: "name", value: (row) => row.name },
          { title: "Self", value: (row) => row.self, show: (row) => share(row.self) },
          { title: "Total", value: (row) => row.total, show: (row) => share(row.total) },
          { title: "File", kind: "name", value: (row) => row.file ?? null, show: (row) => ui.muted(row.file) },
          {
            title: "Flame graph",
            kind: "text",
            value: () => null,
            show: (row) => [ui.link(flame(row, true), "callers"), " · ", ui.link(flame(row), "callees")],
          },
        ],
        { sortParam: "sort" },
      ),
      truncationNote(top, "functions that cost most"),
    ];
  });
  return [ui.toolbar(list.search, await ui.metricPicker(context, showMetric), ui.rangeChip()), list.element];
}
