// The report's tables of budgets and of names. They have the columns that `tracedock check` prints.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";

/** @typedef {Answer<Routes["check"]>} Gate */
/** @typedef {Gate["items"][number]} Item */
/** @typedef {Gate["budgets"][number]} Budget */

const UNCOUNTED = ["pool", "counter", "session"];
/** A counter's limit may have any size, so the digits that decide must show. */
const COUNTER_DIGITS = 7;

/** The class and the meaning of each verdict. @type {Record<Item["verdict"] | Budget["verdict"], [string, string]>} */
const VERDICTS = {
  regressed: ["error", "It grew by more than is allowed"],
  unfinished: ["error", "A span of it never ended"],
  noisy: ["warning", "It grew by more than the threshold, but within the noise"],
  minor: ["", "It grew by more than the threshold, but adds too little"],
  improved: ["complete", "It shrank by more than the threshold"],
  unchanged: ["", "It is within the threshold"],
  appeared: ["", "No baseline has it"],
  vanished: ["", "The newest baseline has it, and the session does not"],
  unjudged: ["", "It has too few spans, or too short ones"],
  met: ["complete", "The session is within the budget"],
  broken: ["error", "The session is outside the budget"],
  missing: ["warning", "The session lacks the name"],
  unknown: ["warning", "The figure is not known"],
};

/** @param {{verdict: keyof typeof VERDICTS}} row */
const verdictBadge = ({ verdict }) =>
  h("span", { class: `badge ${VERDICTS[verdict][0]}`, title: VERDICTS[verdict][1] }, verdict);

/** @param {Item} item */
export const meaning = ({ verdict }) => VERDICTS[verdict][1];

/** @param {number | null} fraction */
const signed = (fraction) => (fraction === null ? "–" : `${fraction >= 0 ? "+" : ""}${format.percent(fraction)}`);

/** @param {Budget} budget */
function budgetValue({ value, unit }) {
  if (value === null || ["ns", "bytes", "count"].includes(unit ?? "")) return format.quantity(value, unit ?? "");
  if (unit === "percent") return `${value.toFixed(1)}%`;
  return `${Number(value.toPrecision(COUNTER_DIGITS))} ${unit ?? ""}`.trim();
}

/** @type {import("../lib/table.js").Column<Budget>[]} */
export const BUDGET_COLUMNS = [
  { title: "Verdict", kind: "text", value: (row) => row.verdict, show: verdictBadge },
  { title: "Session", value: budgetValue },
  {
    title: "Budget",
    kind: "wrap",
    value: (row) => row.budget,
    show: ({ budget, reason }) => [
      h("code", {}, budget),
      reason && h("div", { class: "muted" }, `It cannot be judged: ${reason}`),
    ],
  },
];

/** @type {import("../lib/table.js").Column<Item>[]} */
export const ITEM_COLUMNS = [
  { title: "Verdict", kind: "text", value: (row) => row.verdict, show: verdictBadge },
  { title: "Name", kind: "name", value: (row) => row.name },
  { title: "Change", value: (row) => row.change, show: (row) => signed(row.change) },
  { title: "Allowed", value: (row) => row.allowed, show: (row) => signed(row.allowed) },
  { title: "Figure", kind: "text", value: (row) => row.stat },
  { title: "Baseline", value: (row) => row.base, show: (row) => format.quantity(row.base, row.unit) },
  { title: "Session", value: (row) => row.head, show: (row) => format.quantity(row.head, row.unit) },
  {
    title: "Count",
    value: (row) => row.count,
    show: (row) => format.number(UNCOUNTED.includes(row.kind) ? null : row.count),
  },
];
