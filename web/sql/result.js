// What a query answered, as a table or a chart, and its download.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { save } from "../lib/save.js";
import { describe, isAbort } from "../lib/tasks.js";
import { go, param, pushParams, replaceParams } from "../lib/url.js";
import { button, emptyNote, muted, spacer, toolbar } from "../lib/widgets.js";
import { fetchCsv } from "./answer.js";
import { chart } from "./chart.js";
import { advice, missingColumns, timelineUrl } from "./events.js";
import { grid } from "./grid.js";

/** @import { Rows } from "./answer.js" */
/** @import { Scope } from "./scope.js" */
/** @typedef {Rows & {query: string, scope: Scope, tookMs: number, time: Date}} Result */

/** @param {Result} result @param {AbortSignal} signal @param {(error?: unknown) => void} report */
function csvButton({ query, scope }, signal, report) {
  const label = "Download CSV";
  /** @type {AbortController | null} */
  let download = null;
  async function start() {
    download = new AbortController();
    element.textContent = "Cancel the download";
    report();
    try {
      const file = await fetchCsv(query, scope.parameters, AbortSignal.any([signal, download.signal]));
      save(file, "query.csv");
    } finally {
      download = null;
      element.textContent = label;
    }
  }
  const element = button(label, "Run the query again and save all of its rows", () =>
    download ? download.abort() : void start().catch(report),
  );
  return element;
}

/** @param {Result} result */
function summary({ rows, isCut, scope, tookMs, time }) {
  const count = `${isCut ? "The first " : ""}${format.plural(rows.length, "row")}`;
  const when = ` in ${format.duration(tookMs * 1e6)} at ${time.toLocaleTimeString()}, from `;
  return h("span", { class: "summary", role: "status" }, count, muted(when, scope.description));
}

/** @param {Result} result */
function cutNote({ rows, isCut }) {
  const text = `The answer is cut: the table and the chart have only its first ${format.plural(rows.length, "row")}. The CSV has all of it.`;
  return isCut && h("div", { class: "notice warning" }, h("span", {}, text));
}

/** @param {Result} result @param {AbortSignal} signal Aborted when another result takes its place. */
export function resultView(result, signal) {
  const { fields, rows, scope } = result;
  const [controls, problem, body] = [toolbar(), h("div"), h("div", { class: "scroll sql-rows" })];

  /** @param {unknown} [error] None clears the last one. */
  function report(error) {
    const isShown = error !== undefined && !isAbort(error);
    fill(problem, isShown && h("div", { class: "notice error", role: "alert" }, h("span", {}, describe(error))));
  }

  /** @param {number} index */
  function open(index) {
    replaceParams({ row: index });
    report();
    timelineUrl(fields, rows[index], scope, signal).then(go, report);
  }

  /** @param {string} title @param {string} view */
  function viewButton(title, view) {
    const onclick = () => {
      pushParams({ view });
      draw();
    };
    const isChosen = (param("view") === "chart") === (view === "chart");
    return h("button", { "aria-pressed": String(isChosen), "data-key": `view ${title}`, onclick }, title);
  }

  function exactBox() {
    const onchange = () => {
      replaceParams({ exact: box.checked });
      draw();
    };
    const box = h("input", { type: "checkbox", checked: Boolean(param("exact")), "data-key": "exact", onchange });
    return h("label", {}, box, "Exact values");
  }

  function content() {
    if (rows.length === 0)
      return !result.isCut && emptyNote("No row matches. Loosen the query's conditions, or choose other sessions.");
    if (param("view") === "chart") return chart(result);
    return grid(result, missingColumns(fields, scope).length === 0 ? open : null);
  }

  const csv = csvButton(result, signal, report);
  function draw() {
    const isTable = param("view") !== "chart" && rows.length > 0;
    const views = h("span", { class: "views" }, viewButton("Table", ""), viewButton("Chart", "chart"));
    fill(controls, views, isTable && [exactBox(), muted(advice(fields, scope))], spacer(), csv);
    fill(body, content());
  }

  draw();
  return [controls, cutNote(result), problem, body, h("div", { class: "sql-status" }, summary(result))];
}
