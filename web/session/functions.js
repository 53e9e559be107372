// Where the cost is, by function. A row opens its callers and callees.

import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { filePath } from "../lib/path.js";
import { table, truncationNote } from "../lib/table.js";
import { param, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { focusLinks, profileScope } from "./flame.js";
import { listWithPanel, metricPicker, nothingNote, trackChip } from "./parts.js";

/** @typedef {SessionAnswer<"top">["items"][number]} FunctionCost */

const MAX_CALLS = 1000;

/** @param {SessionAnswer<"calls">} calls @param {string} relation @param {string} title */
function relatives({ items, unit, total }, relation, title) {
  const rows = items.filter((item) => item.relation === relation);
  return (
    rows.length > 0 &&
    table(rows, [
      {
        title,
        kind: "name",
        value: (row) => row.name,
        show: ({ name, file }) => ui.link(urlWith({ name, file }), name),
      },
      {
        title: "Cost",
        value: (row) => row.value,
        show: (row) => ui.meter(format.quantity(row.value, unit), row.value / total),
      },
    ])
  );
}

/** @param {Context} context @param {string} name */
async function functionDetails({ get, session, signal }, name) {
  const { items } = await get("top", { name, limit: 1, ...profileScope() });
  if (items.length === 0) return nothingNote("This function has no cost in the metric");
  const calls = await get("calls", { name, file: param("file"), limit: MAX_CALLS, ...profileScope() });
  const { file, metric } = calls;
  const options = { signal, except: "functions", more: focusLinks({ name, file }) };
  return [
    ui.muted(filePath(file)),
    leads(session, { name, file, metric, kind: "function" }, options),
    relatives(calls, "caller", "Called by"),
    relatives(calls, "callee", "Calls"),
    truncationNote(calls, "costliest callers and callees"),
  ];
}

/** @param {SessionAnswer<"top">} top @returns {import("../lib/table.js").Column<FunctionCost>[]} */
function columnsOf({ unit, width }) {
  const share = (/** @type {number} */ value) =>
    ui.meter([format.quantity(value, unit), ui.muted(format.percent(value / width))], value / width);
  return [
    { title: "Function", kind: "name", value: (row) => row.name },
    { title: "Self", value: (row) => row.self, show: (row) => share(row.self) },
    { title: "Total", value: (row) => row.total, show: (row) => share(row.total) },
    { title: "File", kind: "name", value: (row) => row.file ?? null, show: (row) => ui.muted(filePath(row.file)) },
  ];
}

/** @param {Context} context */
export async function functionsView(context) {
  const list = listWithPanel(context, {
    label: "Filter functions",
    describe: (name) => functionDetails(context, name),
    paramsOf: ({ file }) => ({ file }),
    isOpen: ({ file }) => !param("file") || file === param("file"),
    /** @param {import("./parts.js").DrawList<FunctionCost>} draw */
    async load(draw) {
      const top = await context.get("top", { limit: 5000, ...profileScope() });
      if (top.items.length === 0) return () => nothingNote(`No function has a cost in ${top.metric}`);
      return () => [draw(top.items, columnsOf(top)), truncationNote(top, "functions that cost most")];
    },
  });
  const help = ui.hint("Click a row for its callers, its callees and where it leads");
  const controls = [list.search, await metricPicker(context), trackChip(), ui.rangeChip(), ui.spacer(), help];
  return [ui.toolbar(controls), list.element];
}
