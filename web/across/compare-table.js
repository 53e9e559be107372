// A comparison as a table of changes, with a panel for the chosen row.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { filePath } from "../lib/path.js";
import { amount, table, truncationNote } from "../lib/table.js";
import { param, replaceParams } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { rowPanel } from "./chosen.js";
import { fileToFollow, sideLeads } from "./compare-sides.js";

/** @typedef {import("../lib/table.js").Column<Difference>} Column */

/** A change smaller than this is not coloured, since two runs of one program differ by as much. */
export const NOISE = 0.02;
const MAX_ROWS = 5000;

const MAX_SUGGESTIONS = 300;

/** @param {string} title @param {(row: Difference) => number | null} value @returns {Column} */
function changeColumn(title, value) {
  /** @param {Difference} row */
  const show = (row) => {
    const fraction = value(row);
    if (fraction === null) return ui.muted(row.status === "both" ? "–" : row.status);
    const text = `${row.status === "unfinished" ? "at least " : ""}${format.change(fraction)}`;
    return h("span", { class: fraction > NOISE ? "bad" : fraction < -NOISE ? "good" : "muted" }, text);
  };
  return { title, value, show };
}

/**
 * Head's total less base's. A name that one side lacks costs nothing there. The result is null if a total is unknown,
 * or is only a lower bound that proves no change.
 * @param {Difference} row
 */
function difference({ status, base_total: base, head_total: head, total_change }) {
  if (status === "appeared") return head;
  if (status === "vanished") return base === null ? null : -base;
  return base === null || head === null || (status === "unfinished" && total_change === null) ? null : head - base;
}

/** @param {Comparison} comparison @returns {Column[]} */
function columns({ unit, kind }) {
  /** @type {Column[]} */
  const ofSpans = [
    amount("Base median", (row) => row.base_p50, unit),
    amount("Head median", (row) => row.head_p50, unit),
    changeColumn("Median change", (row) => row.p50_change),
    amount("Base count", (row) => row.base_count),
    amount("Head count", (row) => row.head_count),
  ];
  /** @type {Column} */
  const file = { title: "File", kind: "name", value: (row) => row.file, show: (row) => ui.muted(filePath(row.file)) };
  return [
    { title: kind === "span" ? "Span" : "Function", kind: "name", value: (row) => row.name },
    changeColumn("Total change", (row) => row.total_change),
    amount("Difference", difference, unit),
    amount("Base total", (row) => row.base_total, unit),
    amount("Head total", (row) => row.head_total, unit),
    changeColumn("Self change", (row) => row.self_change),
    ...(kind === "span" ? ofSpans : [file]),
  ];
}

/** @param {Difference} row @param {string} unit */
function figures(row, unit) {
  const all = [
    { title: "Total", base: row.base_total, head: row.head_total, unit },
    { title: "Self", base: row.base_self, head: row.head_self, unit },
    { title: "Count", base: row.base_count, head: row.head_count, unit: "" },
    { title: "Median", base: row.base_p50, head: row.head_p50, unit },
    { title: "p90", base: row.base_p90, head: row.head_p90, unit },
    { title: "p99", base: row.base_p99, head: row.head_p99, unit },
  ];
  return table(
    all.filter(({ base, head }) => base !== null || head !== null),
    [
      { title: "Figure", kind: "text", value: ({ title }) => title },
      { title: "Base", value: ({ base, unit }) => format.quantity(base, unit) },
      { title: "Head", value: ({ head, unit }) => format.quantity(head, unit) },
    ],
  );
}

/**
 * Fetches the comparison, and sees that it has the row that the URL names. That row may lie beyond the limit, be
 * written without its line, or have a cost only in another metric than the default.
 * @param {import("./compare-sides.js").Question["query"]} query @param {AbortSignal} signal @returns {Promise<Comparison>}
 */
export async function fetchComparison(query, signal) {
  const name = param("name");
  const whole = await get("compare", { ...query, limit: MAX_ROWS }, signal);
  if (!name || whole.items.some((row) => row.name === name)) return whole;
  const { items, metric, kind } = await get("compare", { ...query, name }, signal);
  if (items.length === 0) return whole;
  replaceParams({ name: items[0].name });
  if (!query.metric && (metric !== whole.metric || kind !== whole.kind)) {
    replaceParams({ metric });
    return fetchComparison({ ...query, metric }, signal);
  }
  const isListed = whole.items.some((row) => row.name === items[0].name);
  return isListed ? whole : { ...whole, items: [...whole.items, ...items] };
}

/** @param {Comparison} comparison @param {import("./compare-sides.js").Sides} sides @param {AbortSignal} signal */
export function tableView(comparison, sides, signal) {
  const { items, kind, unit, metric } = comparison;
  const box = h("div", { class: "scroll changes" });

  /** @param {Difference} row */
  function describe(row) {
    const subject = {
      name: row.name,
      file: fileToFollow(row, items),
      kind,
      metric: kind === "function" ? metric : null,
    };
    return [
      row.status === "unfinished" && h("p", {}, "It did not finish in every session, so its figures are lower bounds."),
      row.status === "vanished" ? h("p", {}, "The head does not have it.") : sideLeads(sides.head, subject, signal),
      row.status === "appeared" ? h("p", {}, "The base does not have it.") : sideLeads(sides.base, subject, signal),
      figures(row, unit),
    ];
  }

  function draw() {
    const matches = ui.searchTest();
    const rows = items.filter(({ name }) => matches(name));
    const why = items.length > 0 ? `No name contains “${param("q")}”.` : `Nothing has a cost in ${metric}.`;
    const options = { sortParam: "sort", revealsOpen: true, ...panel.rows };
    const content = rows.length > 0 ? table(rows, columns(comparison), options) : ui.emptyNote(why);
    fill(box, content, truncationNote(comparison, "largest changes"));
  }

  const panel = rowPanel(signal, items, { describe, onClose: draw, keys: ["file"] });
  const search = ui.searchBox("Filter names", draw);
  const names = [...new Set(items.slice(0, MAX_SUGGESTIONS).map(({ name }) => name))];
  const options = names.map((value) => h("option", { value }));
  const suggestions = h("datalist", { id: "suggestions-q" }, options);
  search.setAttribute("list", suggestions.id);
  draw();

  const isMissing = param("name") !== "" && !items.some(panel.rows.isOpen);
  const missing = isMissing && ui.chip(`Neither side has ${param("name")}`, "Dismiss", { name: null, file: null });
  return [
    ui.toolbar(search, suggestions, missing, ui.spacer(), ui.hint("Totals and counts are means per session")),
    h("div", { class: "split" }, box, panel.element),
  ];
}
