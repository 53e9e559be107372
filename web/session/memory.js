// Each pool of memory over time, and the call stacks of what was never freed.

import { columnChart, timeAxis } from "../lib/columns.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { truncationNote } from "../lib/table.js";
import { liveLoader } from "../lib/tasks.js";
import { param, replaceParams } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { timelineHref } from "../timeline/links.js";
import { figures } from "./parts.js";
import { allocationStack, foldedCount } from "./stack.js";

const MAX_STACKS = 50;
const CHART_COLUMNS = 400;

/** The size holds from each change to the next, and a peak within a column gets a line of its own. @param {Pool} pool @param {Series} series */
function usageChart(pool, series) {
  const { ticks, shareOf } = timeAxis(series);
  const columns = series.items.flatMap(({ time_ns, max, last }, index) => {
    const url = timelineHref({ track: null, start_ns: time_ns, duration_ns: null });
    /** @param {number} value @param {string} text @param {number} end_ns */
    const column = (value, text, end_ns) => {
      const lines = [format.bytes(value), `${text} ${format.offset(time_ns)}`];
      return { value, lines, url, from: shareOf(time_ns), to: shareOf(end_ns) };
    };
    const held = column(last, "from", series.items[index + 1]?.time_ns ?? series.to_ns);
    return max > last ? [column(max, "peak at", time_ns), held] : [held];
  });
  const chart = columnChart(`Bytes in use in the pool ${pool.name}`, columns, ticks, { unit: "bytes" });
  return h("div", { class: "solid" }, chart);
}

/** @param {Context} context @param {Pool} pool @param {string} kept */
function leakList(context, { leaks, live_blocks, live_bytes }, kept) {
  if (live_blocks === 0) return h("p", { class: "muted" }, "Every block was freed.");
  if (leaks.every(({ stack }) => stack.length === 0))
    return h(
      "p",
      { class: "muted" },
      "These allocations were recorded without call stacks. With Tracy, use TracyAllocS.",
    );
  const items = leaks.map(({ bytes, blocks, stack }) =>
    h(
      "li",
      {},
      h("div", {}, ui.meter(format.bytes(bytes), bytes / live_bytes), ui.muted(format.plural(blocks, "block"))),
      h(
        "div",
        {},
        stack.length > 0 ? allocationStack(context, stack, param("unfold") !== "") : ui.muted("No call stack"),
      ),
    ),
  );
  const unlisted = live_blocks - leaks.reduce((sum, { blocks }) => sum + blocks, 0);
  return [
    h("h3", {}, `${kept}, by call stack`),
    h("ol", { class: "leaks" }, items),
    unlisted > 0 &&
      ui.emptyNote(`These are the ${leaks.length} largest stacks. Others hold ${format.plural(unlisted, "block")}.`),
  ];
}

/** @param {Context} context @param {Pool} pool */
async function poolSection(context, pool) {
  const { session, signal, get } = context;
  const series =
    pool.peak_bytes === null ? null : await get("counters/series", { name: pool.counter, width: CHART_COLUMNS });
  const kept = session.state === "live" ? "In use" : "Never freed";
  return ui.section(
    `Pool ${pool.name}`,
    leads(session, { name: pool.counter, kind: "pool" }, { signal, except: "memory" }),
    figures({
      Peak: format.bytes(pool.peak_bytes),
      Allocated: format.bytes(pool.allocated_bytes),
      Allocations: format.number(pool.allocations),
      Frees: format.number(pool.frees),
      [kept]: `${format.bytes(pool.live_bytes)} in ${format.plural(pool.live_blocks, "block")}`,
    }),
    series && usageChart(pool, series),
    leakList(context, pool, kept),
  );
}

/** @param {Context} context */
export function memoryView(context) {
  const { element, reload } = liveLoader(context, "scroll prose", async () => {
    const page = await context.get("memory", { stacks: MAX_STACKS });
    controls.hidden = !page.items.some(({ leaks }) => leaks.some(({ stack }) => foldedCount(stack) > 0));
    if (page.items.length === 0) return ui.emptyNote("The program reported no allocation.");
    return [
      await Promise.all(page.items.map((pool) => poolSection(context, pool))),
      truncationNote(page, "first pools"),
    ];
  });
  const onchange = () => {
    replaceParams({ unfold: unfold.checked });
    void reload();
  };
  const unfold = h("input", { type: "checkbox", checked: param("unfold") !== "", onchange });
  const controls = ui.toolbar(h("label", {}, unfold, "Show the profiler's and the allocator's frames"));
  controls.hidden = true;
  return [controls, element];
}
