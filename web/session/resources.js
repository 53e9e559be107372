// What the program used: frames, memory, locks and GPU kernels.

import { surface } from "../lib/canvas.js";
import { columnChart } from "../lib/columns.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { TIME_COLUMNS, amount, table, truncationNote } from "../lib/table.js";
import { liveLoader } from "../lib/tasks.js";
import { range } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { drawSeries } from "../timeline/draw.js";
import { eventTable } from "./stats.js";
import { timelineHref } from "../timeline/links.js";

const MAX_CHARTED_FRAMES = 600;

/** A row of headline figures. @param {Record<string, string>} values */
function figures(values) {
  const each = Object.entries(values).map(([name, value]) => h("div", {}, ui.muted(name), h("strong", {}, value)));
  return h("div", { class: "figures" }, each);
}

/** @param {Context} context @param {FrameSet} set */
async function frameSet({ get }, set) {
  const page = await get("intervals", {
    kind: "frame",
    name: set.name,
    order: "latest",
    range: "starts",
    limit: MAX_CHARTED_FRAMES,
    ...range(),
  });
  const frames = page.items.toReversed();
  const columns = frames.map((frame) => ({
    value: frame.duration_ns ?? 0,
    lines: [format.duration(frame.duration_ns), `at ${format.offset(frame.start_ns)}`],
    url: timelineHref(frame),
  }));
  const which = page.next_cursor ? `The last ${frames.length} frames` : "Each frame's time";
  const axis = [format.offset(frames.at(0)?.start_ns), which, format.offset(frames.at(-1)?.start_ns)];
  return ui.section(
    set.name,
    figures({
      Frames: format.number(set.count),
      Mean: format.duration(set.mean_ns),
      Median: format.duration(set.p50_ns),
      p90: format.duration(set.p90_ns),
      p99: format.duration(set.p99_ns),
      Max: format.duration(set.max_ns),
    }),
    h(
      "div",
      { class: "beside" },
      columnChart(`Frame times of ${set.name}`, columns, axis),
      h("div", {}, h("h3", {}, "Slowest"), eventTable(set.slowest)),
    ),
  );
}

/** @param {Context} context */
export function framesView(context) {
  const { element } = liveLoader(context, "scroll prose", async () => {
    const { items } = await context.get("frames", { slowest: 5, ...range() });
    return items.length > 0 ? Promise.all(items.map((set) => frameSet(context, set))) : ui.emptyNote("No frames here.");
  });
  return [range() && ui.toolbar(ui.rangeChip()), element];
}

/** @param {AbortSignal} signal @param {Pool} pool @param {Series} series */
function usageChart(signal, pool, series) {
  const { from_ns, to_ns } = series;
  const { element } = surface(signal, `Size of the pool ${pool.name} over time`, (paint) => {
    const xOf = (/** @type {number} */ ns) => ((ns - from_ns) / (to_ns - from_ns)) * paint.width;
    drawSeries(paint, series, { min: 0, max: pool.peak_bytes ?? 0 }, xOf, {
      top: 2,
      height: paint.height - 2,
      endNs: to_ns,
    });
  });
  const axis = [format.offset(from_ns), "Bytes in use", format.offset(to_ns)].map((text) => h("span", {}, text));
  return h("figure", {}, element, h("figcaption", {}, axis));
}

/** @param {Context} context */
export function memoryView(context) {
  let charts = new AbortController();
  return liveLoader(context, "scroll prose", async () => {
    const { items } = await context.get("memory", { stacks: 20 });
    const series = await Promise.all(
      items.map((pool) => (pool.peak_bytes === null ? null : context.get("counters/series", { name: pool.counter }))),
    );
    charts.abort();
    charts = new AbortController();
    const kept = context.session.state === "live" ? "In use" : "Never freed";
    return items.map((pool, index) =>
      ui.section(
        `Pool ${pool.name}`,
        figures({
          Peak: format.bytes(pool.peak_bytes),
          Allocated: format.bytes(pool.allocated_bytes),
          Allocations: format.number(pool.allocations),
          Frees: format.number(pool.frees),
          [kept]: `${format.bytes(pool.live_bytes)} in ${format.plural(pool.live_blocks, "block")}`,
        }),
        series[index] && usageChart(AbortSignal.any([context.signal, charts.signal]), pool, series[index]),
        pool.leaks.some((leak) => leak.stack.length > 0) &&
          table(pool.leaks, [
            amount(kept, (row) => row.bytes, "bytes"),
            amount("Blocks", (row) => row.blocks),
            {
              title: "Allocated at",
              kind: "wrap",
              value: () => null,
              show: (row) => (row.stack.length > 0 ? ui.stack(row.stack) : ui.muted("no call stack")),
            },
          ]),
      ),
    );
  }).element;
}

/** The threads that still hold or wait for a lock, which shows a deadlock. @param {LockStats[]} locks */
function openLocksTable(locks) {
  const rows = locks.flatMap((lock) => [
    ...lock.open_holds.map((open) => ({ ...open, state: "holds" })),
    ...lock.open_waits.map((open) => ({ ...open, state: "waits for" })),
  ]);
  return (
    rows.length > 0 &&
    table(rows, [
      { title: "Thread", kind: "name", value: (row) => row.track },
      { title: "Still", kind: "text", value: (row) => row.state },
      { title: "Lock", kind: "name", value: (row) => row.name },
      amount("So far", (row) => row.elapsed_ns, "ns"),
      {
        title: "Since",
        value: (row) => row.start_ns,
        show: (row) => ui.link(timelineHref({ ...row, duration_ns: row.elapsed_ns }), format.offset(row.start_ns)),
      },
    ])
  );
}

/** @param {Context} context */
export function locksView(context) {
  const side = ui.sidePanel(context, async (name) => {
    const { items } = await context.get("locks", { name, slowest: 10, ...range() });
    return items.map((lock) => [
      ui.muted(format.place(lock)),
      ui.section("Longest waits", eventTable(lock.longest_waits)),
      ui.section("Longest holds", eventTable(lock.longest_holds)),
    ]);
  });
  const list = ui.searchable(context, "Filter locks", async () => {
    const page = await context.get("locks", { slowest: 1, limit: 1000, ...range() });
    return (matches) => [
      table(
        page.items.filter(({ name }) => matches(name)),
        [
          { title: "Lock", kind: "name", value: (row) => row.name },
          amount("Waits", (row) => row.waits.count),
          amount("Waited", (row) => row.waits.total_ns, "ns"),
          amount("Longest wait", (row) => row.waits.max_ns, "ns"),
          amount("Still waiting", (row) => row.waits.open),
          amount("Holds", (row) => row.holds.count),
          amount("Held", (row) => row.holds.total_ns, "ns"),
          amount("Longest hold", (row) => row.holds.max_ns, "ns"),
          amount("Still holding", (row) => row.holds.open),
        ],
        { sortParam: "sort", ...side.rows },
      ),
      truncationNote(page, "locks most waited for"),
      openLocksTable(page.items.filter(({ name }) => matches(name))),
    ];
  });
  return [
    ui.toolbar(list.search, ui.rangeChip(), ui.spacer(), ui.hint("Click a row for its longest waits and holds")),
    h("div", { class: "split" }, list.element, side.element),
  ];
}

/** @param {Kernel} kernel */
function kernelDetails({ shapes, counters, attributes }) {
  const shapeTable = table(shapes, [
    { title: "Grid", kind: "name", value: (row) => row.grid.join(" × ") || "unknown" },
    { title: "Workgroup", kind: "name", value: (row) => row.workgroup.join(" × ") || "unknown" },
    amount("Calls", (row) => row.calls),
  ]);
  const counterTable = table(counters, [
    { title: "Counter", kind: "name", value: (row) => row.name },
    { title: "Mean", value: (row) => format.quantity(row.mean, row.unit) },
    { title: "Min", value: (row) => format.quantity(row.min, row.unit) },
    { title: "Max", value: (row) => format.quantity(row.max, row.unit) },
  ]);
  return [
    ui.section("Launch shapes", shapeTable),
    counters.length > 0 && ui.section("Hardware counters", counterTable),
    Object.keys(attributes).length > 0 && ui.section("First dispatch", ui.facts(ui.pairs(attributes))),
  ];
}

/** @param {Context} context */
export function kernelsView(context) {
  const side = ui.sidePanel(context, async (name) => {
    const { items } = await context.get("kernels", { name, ...range() });
    return items.map(kernelDetails);
  });
  const list = ui.searchable(context, "Filter kernels", async () => {
    const page = await context.get("kernels", { limit: 1000, ...range() });
    const share = (/** @type {number | null} */ ns) =>
      ui.meter(format.duration(ns), (ns ?? 0) / (page.items[0].total_ns ?? 0));
    return (matches) => [
      table(
        page.items.filter(({ name }) => matches(name)),
        [
          { title: "Kernel", kind: "name", value: (row) => row.name },
          amount("Calls", (row) => row.calls),
          { title: "Total", value: (row) => row.total_ns, show: (row) => share(row.total_ns) },
          ...TIME_COLUMNS,
        ],
        { sortParam: "sort", ...side.rows },
      ),
      truncationNote(page, "kernels with the most time"),
    ];
  });
  return [
    ui.toolbar(list.search, ui.rangeChip(), ui.spacer(), ui.hint("Click a row for its launch shapes and counters")),
    h("div", { class: "split" }, list.element, side.element),
  ];
}
