// The gate's answer: its verdict, the cause, the budgets, the names and the baselines.

import { copyButton } from "../lib/copy.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { filePath } from "../lib/path.js";
import { table } from "../lib/table.js";
import { href } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { predicate } from "./check-cause.js";
import { commandFor } from "./check-question.js";
import { BUDGET_COLUMNS, ITEM_COLUMNS, meaning } from "./check-tables.js";
import { rowPanel } from "./chosen.js";
import { sessionLink, sessionTable } from "./sessions.js";

/** @typedef {import("./check-tables.js").Gate} Gate */
/** @typedef {import("./check-tables.js").Item} Item */
/** @typedef {import("./check-question.js").Question & {gate: Gate, baselines: Session[], signal: AbortSignal}} Report */

const DEFAULT_BASELINES = 10;
const ROWS_AT_ONCE = 50;
const VERDICTS = {
  pass: { title: "Pass", tone: "complete", status: 0 },
  regression: { title: "Regression", tone: "error", status: 1 },
  cannot_tell: { title: "Cannot tell", tone: "warning", status: 2 },
};

/** @param {Report} report @param {Item} [item] */
function comparisonLink({ query, baselines }, item) {
  const { baseline: base, session: head, metric, last } = query;
  const name = (item?.kind === "span" || item?.kind === "function") && item.name;
  const row = { name, metric: item?.kind !== "span" && metric };
  const url = href("compare", { base, head, ...row, max_sessions: last || DEFAULT_BASELINES });
  return baselines.length > 0 && ui.link(url, "Compare with the baselines");
}

/** A name that has vanished leads into the newest baseline. @param {Report} report @param {Item} item */
function itemLeads(report, item) {
  const { name, kind, file, verdict } = item;
  const session = verdict === "vanished" ? report.baselines.at(0) : report.session;
  const subject = { name, kind, file, metric: kind === "function" ? report.query.metric : null };
  const found = session && kind !== "session" && leads(session, subject, { signal: report.signal, except: "compare" });
  return h("div", { class: "item-leads" }, comparisonLink(report, item), found);
}

/** @param {Report} report */
function verdict(report) {
  const { gate, session, rule } = report;
  const { title, tone } = VERDICTS[gate.verdict];
  const { cause } = gate;
  const name =
    cause?.kind === "session"
      ? "The work"
      : [h("code", {}, cause?.name), cause?.file && [" in ", filePath(cause.file)]];
  return h(
    "section",
    { class: `verdict ${tone}` },
    h("h1", {}, h("strong", {}, title), `: ${gate.reason}`),
    h("p", {}, sessionLink(session), rule && ui.muted(` · ${rule}`)),
    cause && h("p", { class: "cause" }, h("strong", {}, "Cause: "), name, " ", predicate(cause)),
    cause ? itemLeads(report, cause) : comparisonLink(report),
  );
}

/** @param {Report} report */
function budgets({ gate, session, signal }) {
  if (gate.budgets.length === 0) return null;
  const box = h("div", { class: "sideways budgets" });
  /** @param {Gate["budgets"][number]} budget */
  const describe = ({ name, kind, file, metric }) =>
    kind ? leads(session, { name, kind, file, metric }, { signal }) : h("p", {}, "The session does not have it.");
  const draw = () => fill(box, table(gate.budgets, BUDGET_COLUMNS, panel.rows));
  const panel = rowPanel(signal, gate.budgets, { describe, onClose: draw, keys: ["budget"], prefix: "chosen_" });
  draw();
  return ui.section("Budgets", box, panel.element);
}

/** @param {Report} report */
function names(report) {
  const { items, next_cursor } = report.gate;
  if (items.length === 0) return null;
  const box = h("div", { class: "sideways judged" });
  /** @param {Item} item */
  const describe = (item) => [
    h("p", {}, `${meaning(item)}. It is in ${format.plural(item.baselines, "baseline")}.`),
    itemLeads(report, item),
  ];
  const options = { sortParam: "sort", revealsOpen: true, rowsAtOnce: ROWS_AT_ONCE };
  const draw = () => fill(box, table(items, ITEM_COLUMNS, { ...options, ...panel.rows }));
  const panel = rowPanel(report.signal, items, { describe, onClose: draw, keys: ["file", "kind", "stat"] });
  draw();
  const cut = next_cursor && h("p", {}, "More names were judged than fit in one answer. The verdict rests on all.");
  return ui.section("Names", box, cut, panel.element);
}

/** @param {Report} report */
function baselineList({ baselines, baseline, session }) {
  if (!baseline.value) return ui.section("Baselines", ui.muted("None was given, so only the budgets are judged."));
  const later = baselines.filter(({ created_at }) => Date.parse(created_at) > Date.parse(session.created_at)).length;
  const source = [h("code", {}, baseline.value), baseline.rule && ` (${baseline.rule})`];
  if (baselines.length === 0)
    return ui.section("Baselines", h("p", {}, "No other complete session of ", source, " is like this one."));
  const note = h(
    "p",
    { class: "muted" },
    [`The newest ${format.plural(baselines.length, "complete session")} of `, source, "."],
    later > 0 && ` Of these, ${format.number(later)} came after the session.`,
  );
  return ui.section("Baselines", note, sessionTable(baselines));
}

/** @param {Report} report */
function command(report) {
  const text = commandFor(report, report.gate.items.length);
  const note = ui.muted(`It gives this answer, and exits with ${VERDICTS[report.gate.verdict].status}.`);
  return ui.section("Command", h("pre", { class: "command" }, text), h("p", { class: "row" }, copyButton(text), note));
}

/** @param {Report} report */
export const checkReport = (report) => [
  verdict(report),
  budgets(report),
  names(report),
  baselineList(report),
  command(report),
];
