// Statistics of spans by name. A row opens its histogram and its slowest calls.

import { access } from "../lib/api.js";
import { columnChart } from "../lib/columns.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { TIME_COLUMNS, amount, table, truncationNote } from "../lib/table.js";
import { href, range, selectorOf } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { timelineHref } from "../timeline/links.js";

/**
 * Spans or intervals, each with a link to its place on the timeline.
 * @param {(Span | Interval)[]} events
 */
export function eventTable(events) {
  /** @param {Span | Interval} event */
  const start = (event) => {
    const { start_ns } = event;
    return start_ns !== null && ui.link(timelineHref({ ...event, start_ns }, "open" in event), format.offset(start_ns));
  };
  return table(events, [
    {
      title: "Duration",
      value: (row) => (row.duration_ns === null ? "never ended" : format.duration(row.duration_ns)),
    },
    { title: "Start", value: (row) => row.start_ns, show: start },
    { title: events.some(({ track }) => track) ? "Track" : "", kind: "name", value: (row) => row.track },
  ]);
}

/** @param {Context} context @param {string} name */
async function callsOf({ get, session }, name) {
  const [histogram, slowest] = await Promise.all([
    get("histogram", { name, buckets: 48, ...range() }),
    get("spans", { name, order: "slowest", range: "starts", open: false, limit: 20, ...range() }),
  ]);
  const columns = histogram.items.map(({ from_ns, to_ns, count }) => ({
    value: count,
    lines: [format.plural(count, "call"), `${format.duration(from_ns)} to ${format.duration(to_ns)}`],
  }));
  const middle = histogram.items.length > 2 ? histogram.items[histogram.items.length >> 1].from_ns : null;
  const axis = [histogram.min_ns, middle, histogram.max_ns].filter((ns) => ns !== null).map(format.duration);
  const selector = selectorOf("service_name", session.labels.service_name ?? session.name);
  const project = access.projects.length > 1 ? session.project : "";
  const trend =
    access.scopes.includes("read") && ui.link(href("trend", { selector, name, project }), "Trend across sessions");
  return [
    columns.length > 0 && ui.section("Durations, on a log scale", columnChart("Histogram", columns, axis)),
    ui.section("Slowest calls", eventTable(slowest.items.filter((span) => span.duration_ns !== null))),
    h("p", {}, trend),
  ];
}

/** @param {Context} context */
export function statsView(context) {
  const side = ui.sidePanel(context, (name) => callsOf(context, name));
  const list = ui.searchable(context, "Filter spans", async () => {
    const page = await context.get("stats", { sort: "inclusive", limit: 5000, ...range() });
    if (page.items.length === 0) return () => ui.emptyNote("No span starts in this range.");
    const most = page.items[0].inclusive_ns ?? page.items[0].total_ns ?? 0;
    const share = (/** @type {number | null} */ ns) => ui.meter(format.duration(ns), (ns ?? 0) / most);
    return (matches) => [
      table(
        page.items.filter(({ name }) => matches(name)),
        [
          { title: "Name", kind: "name", value: (row) => row.name },
          amount("Count", (row) => row.count),
          { title: "Inclusive", value: (row) => row.inclusive_ns, show: (row) => share(row.inclusive_ns) },
          { title: "Self", value: (row) => row.self_ns, show: (row) => share(row.self_ns) },
          amount("Total", (row) => row.total_ns, "ns"),
          ...TIME_COLUMNS,
        ],
        { sortParam: "sort", ...side.rows },
      ),
      truncationNote(page, "names with the most time"),
    ];
  });
  return [
    ui.toolbar(list.search, ui.rangeChip(), ui.spacer(), ui.hint("Click a row for its histogram and slowest calls")),
    h("div", { class: "split" }, list.element, side.element),
  ];
}
