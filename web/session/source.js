// Source code with the cost of each line.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { filePath } from "../lib/path.js";
import { table, truncationNote } from "../lib/table.js";
import { liveLoader } from "../lib/tasks.js";
import { integerParam, param, pushParams } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { pointAt, sourceReader } from "./listing.js";
import { metricPicker } from "./parts.js";

/** @typedef {SessionAnswer<"lines">} Lines */
/** @typedef {Lines["items"][number]} LineCost */

/** @param {Lines} profile @param {string[]} source @param {(line: number) => void} onChoose */
function costListing({ items, unit, width }, source, onChoose) {
  const costs = Map.groupBy(items, ({ line }) => line);
  const numbers = new Set([...source.map((_, index) => index + 1), ...costs.keys()]);
  const cell = (/** @type {number} */ value) =>
    h("td", { class: "number" }, value !== 0 && ui.meter(format.quantity(value, unit), value / width));

  /** @param {number} line */
  function row(line) {
    // Functions may share a line, as a lambda does with its caller. The outer one's total includes the other's.
    const here = costs.get(line) ?? [];
    const notes = here.flatMap(({ attributes }) => ui.pairs(attributes)).map(([name, value]) => `${name}: ${value}`);
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => key === "Enter" && onChoose(line);
    const choosing = here.length > 0 && {
      tabindex: 0,
      "data-key": `line ${line}`,
      onclick: () => onChoose(line),
      onkeydown,
    };
    return h(
      "tr",
      { "data-line": line, title: notes.join("\n"), ...choosing },
      cell(here.reduce((sum, cost) => sum + cost.self, 0)),
      cell(here.reduce((most, cost) => Math.max(most, cost.total), 0)),
      h("td", { class: "number muted" }, line),
      h("td", { class: "code" }, source[line - 1] ?? ui.muted(here.map((cost) => cost.function).join(", "))),
    );
  }

  const titles = ["Self", "Total", "Line"].map((title) => h("th", { class: "number" }, title));
  const last = h("th", {}, source.length > 0 ? "Source" : "Function (the capture does not hold this file's text)");
  const rows = [...numbers].sort((a, b) => a - b).map(row);
  return h("table", { class: "listing" }, h("thead", {}, h("tr", {}, titles, last)), h("tbody", {}, rows));
}

/** @param {Lines} costliest @param {(row: LineCost) => boolean} isOpen @param {(row: LineCost) => void} onOpen */
function costliestTable(costliest, isOpen, onOpen) {
  const { items, unit, width } = costliest;
  /** @type {import("../lib/table.js").Column<LineCost>[]} */
  const columns = [
    {
      title: "Costliest lines",
      kind: "name",
      value: format.place,
      show: (row) => [`${row.file.split(/[/\\]/).at(-1)}:${row.line} `, ui.muted(row.function)],
    },
    {
      title: "Self",
      value: (row) => row.self,
      show: (row) => ui.meter(format.quantity(row.self, unit), row.self / width),
    },
  ];
  return [table(items, columns, { isOpen, onOpen }), truncationNote(costliest, "costliest lines")];
}

/** The function that costs most on a line, and where it leads. @param {Context} context @param {Lines} profile @param {number} line */
function lineLeads({ session, signal }, { items, metric }, line) {
  const cost = items
    .filter((item) => item.line === line)
    .toSorted((a, b) => b.self - a.self)
    .at(0);
  if (!cost) return ui.muted(`Line ${line} has no cost in ${metric}.`);
  const { function: name, file } = cost;
  const kind = metric === "steps" ? "span" : "function";
  return [
    h("strong", { title: name }, name),
    leads(session, { name, kind, file, metric }, { signal, except: "source" }),
  ];
}

/** @param {Context} context */
export async function sourceView(context) {
  const { get, session } = context;
  // The server does the same, since steps know every line and a span only its first.
  const usual = session.counts.steps > 0 && session.counts.samples === 0 ? "steps" : undefined;
  const metric = param("metric");
  const [read, metrics] = await Promise.all([sourceReader(context), metricPicker(context, usual)]);
  const path = h("code", { class: "source-path" });
  const chosen = h("div", { class: "box-leads" });
  const side = h("div", { class: "side flush scroll" });
  let shownPlace = "";

  /** @param {Query} place */
  function choose(place) {
    pushParams(place);
    void listing.reload();
  }

  const listing = liveLoader(context, "scroll", async () => {
    const costliest = await get("lines", { metric, limit: 2000 });
    const file = param("file") || costliest.items.at(0)?.file;
    if (!file) return ui.emptyNote(`No line of source has a cost in ${costliest.metric}. Another metric may have.`);
    const [profile, source] = await Promise.all([get("lines", { metric, file, limit: 10000 }), read(file)]);
    const line = integerParam("line") ?? profile.items.toSorted((a, b) => b.self - a.self).at(0)?.line ?? 1;
    const isOpen = (/** @type {LineCost} */ row) => row.file === file && row.line === line;
    fill(path, filePath(file));
    fill(chosen, lineLeads(context, profile, line));
    fill(
      side,
      costliest.items.length > 0 && costliestTable(costliest, isOpen, ({ file, line }) => choose({ file, line })),
    );
    if (profile.items.length + source.length === 0)
      return ui.emptyNote(
        `The capture has neither the text of this file nor a line of it with a cost in ${profile.metric}.`,
      );
    const element = costListing(profile, source, (line) => choose({ file, line }));
    // A live session redraws the listing, which must not pull it back from where the user has scrolled.
    pointAt(element, line, shownPlace !== format.place({ file, line }));
    shownPlace = format.place({ file, line });
    return [element, truncationNote(profile, "first lines with a cost")];
  });
  return [ui.toolbar(metrics, path), h("div", { class: "split" }, listing.element, side), chosen];
}
