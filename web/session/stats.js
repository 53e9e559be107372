// Statistics of spans by name. A row opens its histogram and its slowest calls.

import { columnChart } from "../lib/columns.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { TIME_COLUMNS, amount, truncationNote } from "../lib/table.js";
import { range } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { eventTable, listWithPanel, nothingNote } from "./parts.js";

/** @typedef {SessionAnswer<"stats">["items"][number]} NameStats */

/** @param {SessionAnswer<"histogram">} histogram */
function histogramChart({ items, min_ns, max_ns }) {
  const columns = items.map(({ from_ns, to_ns, count }) => ({
    value: count,
    lines: [format.plural(count, "call"), `${format.duration(from_ns)} to ${format.duration(to_ns)}`],
  }));
  const middle = items.length > 2 ? items[items.length >> 1].from_ns : null;
  const axis = [min_ns, middle, max_ns].filter((ns) => ns !== null).map(format.duration);
  return columnChart("Histogram", columns, axis);
}

/** @param {Context} context @param {string} name */
async function callsOf({ get, session, signal }, name) {
  // A URL leaves out a parameter that is false, so `open` is given as text.
  const [histogram, slowest] = await Promise.all([
    get("histogram", { name, buckets: 48, ...range() }),
    get("spans", { name, order: "slowest", range: "starts", open: "false", limit: 20, ...range() }),
  ]);
  const timed = slowest.items.filter((span) => span.duration_ns !== null);
  return [
    leads(session, { name, kind: "span" }, { signal, except: "stats" }),
    histogram.items.length > 0 && ui.section("Calls, over a log scale of durations", histogramChart(histogram)),
    timed.length > 0
      ? ui.section("Slowest calls", eventTable(timed))
      : nothingNote("No timed call of this name starts"),
  ];
}

/** @param {number} most @returns {import("../lib/table.js").Column<NameStats>[]} */
function columnsUpTo(most) {
  const share = (/** @type {number | null} */ ns) => ui.meter(format.duration(ns), (ns ?? 0) / most);
  return [
    { title: "Name", kind: "name", value: (row) => row.name },
    amount("Count", (row) => row.count),
    { title: "Inclusive", value: (row) => row.inclusive_ns, show: (row) => share(row.inclusive_ns) },
    { title: "Self", value: (row) => row.self_ns, show: (row) => share(row.self_ns) },
    amount("Total", (row) => row.total_ns, "ns"),
    ...TIME_COLUMNS,
  ];
}

/** @param {Context} context */
export function statsView(context) {
  const list = listWithPanel(context, {
    label: "Filter spans",
    describe: (name) => callsOf(context, name),
    /** @param {import("./parts.js").DrawList<NameStats>} draw */
    async load(draw) {
      const page = await context.get("stats", { sort: "inclusive", limit: 5000, ...range() });
      if (page.items.length === 0) return () => nothingNote("No span that has ended starts");
      const columns = columnsUpTo(page.items[0].inclusive_ns ?? page.items[0].total_ns ?? 0);
      return () => [draw(page.items, columns), truncationNote(page, "names with the most time")];
    },
  });
  const help = ui.hint("Click a row for its histogram, its slowest calls and where it leads");
  return [ui.toolbar(list.search, ui.rangeChip(), ui.spacer(), help), list.element];
}
