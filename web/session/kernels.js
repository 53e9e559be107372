// The time of each GPU kernel. A row opens its launch shapes, its counters and its dispatches.

import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { TIME_COLUMNS, amount, table, truncationNote } from "../lib/table.js";
import { range } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { dispatchList, shapeText } from "./dispatches.js";
import { listWithPanel, nothingNote } from "./parts.js";

/** @param {Kernel} kernel */
function kernelSummary({ shapes, counters, attributes }) {
  const shapeTable = table(shapes, [
    { title: "Grid, in work items", kind: "name", value: (row) => shapeText(row.grid) ?? "unknown" },
    { title: "Workgroup", kind: "name", value: (row) => shapeText(row.workgroup) ?? "unknown" },
    amount("Calls", (row) => row.calls),
  ]);
  const counterTable = table(counters, [
    { title: "Counter", kind: "name", value: (row) => row.name },
    { title: "Mean", value: (row) => format.quantity(row.mean, row.unit) },
    { title: "Min", value: (row) => format.quantity(row.min, row.unit) },
    { title: "Max", value: (row) => format.quantity(row.max, row.unit) },
  ]);
  return [
    shapes.some(({ grid, workgroup }) => grid.length + workgroup.length > 0) && ui.section("Launch shapes", shapeTable),
    counters.length > 0 && ui.section("Hardware counters", counterTable),
    Object.keys(attributes).length > 0 && ui.section("First dispatch", ui.facts(ui.pairs(attributes))),
  ];
}

/** @param {Context} context @param {string} name */
async function kernelDetails(context, name) {
  const { get, session, signal } = context;
  const kernel = (await get("kernels", { name, ...range() })).items.at(0);
  if (!kernel) return nothingNote("No dispatch of this kernel starts");
  return [
    leads(session, { name, kind: "span" }, { signal, except: "kernels" }),
    ui.section("Dispatches", dispatchList(context, kernel)),
    kernelSummary(kernel),
  ];
}

/** @param {number} most @returns {import("../lib/table.js").Column<Kernel>[]} */
function columnsUpTo(most) {
  const share = (/** @type {number | null} */ ns) => ui.meter(format.duration(ns), (ns ?? 0) / most);
  return [
    { title: "Kernel", kind: "name", value: (row) => row.name },
    amount("Calls", (row) => row.calls),
    { title: "Total", value: (row) => row.total_ns, show: (row) => share(row.total_ns) },
    ...TIME_COLUMNS,
  ];
}

/** @param {Context} context */
export function kernelsView(context) {
  const list = listWithPanel(context, {
    label: "Filter kernels",
    describe: (name) => kernelDetails(context, name),
    paramsOf: () => ({ offset: null }),
    /** @param {import("./parts.js").DrawList<Kernel>} draw */
    async load(draw) {
      const page = await context.get("kernels", { limit: 1000, ...range() });
      if (page.items.length === 0) return () => nothingNote("No kernel starts");
      const columns = columnsUpTo(page.items[0].total_ns ?? 0);
      return () => [draw(page.items, columns), truncationNote(page, "kernels with the most time")];
    },
  });
  list.element.classList.add("even");
  const help = ui.hint("Click a row for its dispatches, launch shapes and counters");
  return [ui.toolbar(list.search, ui.rangeChip(), ui.spacer(), help), list.element];
}
