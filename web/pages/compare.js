// Two sessions, or two groups of them, side by side: as a table and as a differential flame graph.

import { get } from "../lib/api.js";
import { tint } from "../lib/canvas.js";
import { fill, h } from "../lib/dom.js";
import { MAX_NODES, estimateNote, flameGraph } from "../lib/flame.js";
import * as format from "../lib/format.js";
import { amount, table, truncationNote } from "../lib/table.js";
import { loader } from "../lib/tasks.js";
import { go, href, param, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { stateSummary } from "../session/overview.js";

const RED = 25;
const BLUE = 250;
/** A change smaller than this is not coloured, since two runs of one program differ by as much. */
const NOISE = 0.02;
const sides = () => ({ base: param("base"), head: param("head"), metric: param("metric"), project: param("project") });

/**
 * @param {string} title
 * @param {(row: Difference) => number | null} value
 * @returns {import("../lib/table.js").Column<Difference>}
 */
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

/**
 * A line that names the metric and the sessions behind the figures.
 * @param {{metric: string, base: Side, head: Side}} answer
 */
function basisLine({ metric, base, head }) {
  const side = (/** @type {string} */ label, /** @type {Side} */ { used, other_services, unfinished }) =>
    `${label}: ${format.plural(used, "session")}${other_services ? " of other services" : ""}` +
    (unfinished > 0 ? `, ${format.number(unfinished)} with unfinished spans` : "");
  return h("div", { class: "status" }, [`Metric: ${metric}`, side("Base", base), side("Head", head)].join("  ·  "));
}

/** @param {Comparison} comparison */
function differences(comparison) {
  const { items, unit, kind } = comparison;
  const matches = ui.searchTest();
  const ofSpans = [
    amount("Base median", (/** @type {Difference} */ row) => row.base_p50, unit),
    amount("Head median", (/** @type {Difference} */ row) => row.head_p50, unit),
    changeColumn("Median change", (row) => row.p50_change),
    amount("Base count", (/** @type {Difference} */ row) => row.base_count),
    amount("Head count", (/** @type {Difference} */ row) => row.head_count),
  ];
  /** @type {import("../lib/table.js").Column<Difference>} */
  const file = { title: "File", kind: "name", value: (row) => row.file, show: (row) => ui.muted(row.file) };
  return [
    basisLine(comparison),
    table(
      items.filter(({ name }) => matches(name)),
      [
        { title: kind === "span" ? "Span" : "Function", kind: "name", value: (row) => row.name },
        amount("Base total", (row) => row.base_total, unit),
        amount("Head total", (row) => row.head_total, unit),
        amount("Difference", difference, unit),
        changeColumn("Total change", (row) => row.total_change),
        changeColumn("Self change", (row) => row.self_change),
        ...(kind === "span" ? ofSpans : [file]),
      ],
      { sortParam: "sort" },
    ),
    truncationNote(comparison, "largest changes"),
  ];
}

/** @param {AbortSignal} signal */
function tableView(signal) {
  /** @type {Comparison | undefined} */
  let comparison;
  const { element } = loader("scroll", async () => {
    comparison = await get("compare", { ...sides(), limit: 5000 }, signal);
    return differences(comparison);
  });
  const search = ui.searchBox("Filter names", () => comparison && fill(element, differences(comparison)));
  return [ui.toolbar(search, ui.spacer(), ui.hint("Totals and counts are means per session")), element];
}

/** @param {AbortSignal} signal */
function flameView(signal) {
  const graph = flameGraph(signal);
  const { element } = loader("fill", async () => {
    const answer = await get("compare/flamegraph", { ...sides(), max_nodes: MAX_NODES }, signal);
    const { items, unit } = answer;
    if (items.length < 2) return ui.emptyNote("These sessions have no stacks to compare.");
    graph.show(
      items.map(({ base_total: base, head_total: head, ...node }) => {
        const fraction = node.unfinished && head < base ? 0 : (head - base) / Math.abs(base);
        const strength = Math.abs(fraction) > NOISE ? Math.min(2, 0.3 + 3 * Math.abs(fraction)) : 0;
        const finished = base === 0 ? "Appeared" : head === 0 ? "Vanished" : format.change(fraction);
        const change = node.unfinished ? "Unfinished" : finished;
        return {
          ...node,
          color: () => tint(fraction > 0 ? RED : BLUE, strength),
          lines: () => [change, `Base ${format.quantity(base, unit)}`, `Head ${format.quantity(head, unit)}`],
        };
      }),
    );
    return [basisLine(answer), estimateNote(answer), graph.parts];
  });
  const legend = ui.hint("Red costs more in head, blue less · width is base plus head");
  return [ui.toolbar(ui.searchBox("Search functions", graph.refresh), ui.spacer(), legend), element];
}

/**
 * The session that a side names, unless it is a selector or names none.
 * @param {string} side @param {AbortSignal} signal @returns {Promise<Session | undefined>}
 */
async function sessionOf(side, signal) {
  if (!/^[0-9a-f-]{36}$/i.test(side)) return undefined;
  const { items } = await get("sessions", { id_prefix: side }, signal);
  return items.at(0);
}

/**
 * Warns of a side that is not complete, since the events that it lacks would look like a change.
 * @param {string} label @param {Session | undefined} session
 */
function incompleteWarning(label, session) {
  if (!session || session.state === "complete") return null;
  const why = session.state === "live" ? "The capture is still running." : stateSummary(session).text;
  return h("div", { class: "notice warning" }, h("span", {}, `${label} is ${session.state}. ${why}`));
}

/** @param {AbortSignal} signal */
export async function comparePage(signal) {
  const { base, head } = sides();
  const [{ items: recent }, baseSession, headSession] = await Promise.all([
    get("sessions", { limit: 100 }, signal),
    sessionOf(base, signal),
    sessionOf(head, signal),
  ]);
  const choices = recent.map(({ id, name, created_at }) =>
    h("option", { value: id }, `${name}, ${format.ago(created_at)}`),
  );
  /** @param {string} label @param {string} name @param {Session | undefined} known */
  const side = (label, name, known) => {
    const properties = { list: "recent", required: true, class: "wide", placeholder: 'A session, or {branch="main"}' };
    const session = known && ui.link(href(`sessions/${known.id}`), known.name);
    return h("div", { class: "row group" }, ui.field(label, name, properties), session);
  };
  const form = ui.urlForm(
    side("Base", "base", baseSession),
    side("Head", "head", headSession),
    ui.field("Metric", "metric", { placeholder: "default", size: 10 }),
    ui.projectField(),
    h("datalist", { id: "recent" }, choices),
    h("button", { class: "primary" }, "Compare"),
    base && head && ui.button("Swap", "Exchange base and head", () => go(urlWith({ base: head, head: base }))),
  );
  if (!base || !head) {
    return [
      form,
      ui.emptyNote(
        "Choose two sessions, or tick two in the list. A selector stands for its newest 20 complete sessions.",
      ),
    ];
  }
  const view = param("view") === "flame" ? "flame" : "table";
  const entries = Object.entries({ table: "Table", flame: "Flame graph" }).map(([name, title]) => {
    return { name, title, url: () => urlWith({ view: name }) };
  });
  const warnings = [incompleteWarning("Base", baseSession), incompleteWarning("Head", headSession)];
  return [form, warnings, ui.tabs("Views", entries, view), view === "flame" ? flameView(signal) : tableView(signal)];
}
