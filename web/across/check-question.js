// What the gate is asked, as the API's query and as the command that gives the same answer.

import { projectsWith } from "../lib/api.js";
import { ROOT, param, params, selectorOf } from "../lib/url.js";
import { Unresolved, chooseSelector, chooseSession } from "./choice.js";
import { serviceOf } from "./sessions.js";

/** @type {Record<string, number>} */
const NS_PER_UNIT = { ns: 1, us: 1e3, µs: 1e3, ms: 1e6, s: 1e9 };
/** The command prints this many rows unless it is given `--limit`. */
const COMMAND_ROWS = 30;

/** The values of a parameter that may repeat. @param {string} name */
export const listParam = (name) => params(name).filter((value) => value.trim());

/** Reads `10%` or `0.1` as the command does. A bare 10 is refused, since it is surely not 1000%. @param {string} name */
function fractionParam(name) {
  if (!param(name)) return null;
  const [, digits, percent] = /^(\d+\.?\d*|\.\d+) ?(%?)$/.exec(param(name)) ?? [];
  if (percent) return Number(digits) / 100;
  if (Number(digits) < 1) return Number(digits);
  throw new Unresolved(`“${param(name)}” is no percentage. Write it like 10%.`);
}

/** @param {string} name */
function durationParam(name) {
  if (!param(name)) return null;
  const [, digits, unit] = /^(\d+\.?\d*) ?(ns|us|µs|ms|s)$/.exec(param(name)) ?? [];
  if (!unit) throw new Unresolved(`“${param(name)}” is no time. Write it with ns, us, ms or s, like 1us.`);
  return Math.round(Number(digits) * NS_PER_UNIT[unit]);
}

/** @param {AbortSignal} signal */
export async function readQuestion(signal) {
  const { session, rule } = await chooseSession("session", signal);
  const budget = listParam("budget");
  const ownService = { value: selectorOf("service_name", serviceOf(session)), rule: "its own service, by default" };
  const baseline = param("baseline") || budget.length > 0 ? await chooseSelector("baseline", signal) : ownService;
  const query = {
    session: session.id,
    project: param("project"),
    baseline: baseline.value,
    budget,
    max_regression: fractionParam("max_regression"),
    min_share: fractionParam("min_share"),
    last: param("last"),
    name: listParam("span"),
    ignore: listParam("ignore"),
    min_count: param("min_count"),
    min_duration_ns: durationParam("min_duration"),
    metric: param("metric"),
  };
  return { session, rule, baseline, query };
}

/** @typedef {Awaited<ReturnType<typeof readQuestion>>} Question */

/** Quotes a word for a POSIX shell. @param {string} word */
const quoted = (word) => (/^[\w%+,./:@-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`);

/** A value that starts with a dash would be taken for a flag if it stood alone. @param {string} name @param {string} value */
const flag = (name, value) => `--${name}${value.startsWith("-") ? "=" : " "}${quoted(value)}`;

/** @param {Question} question @param {number} rows How many names the report has. */
export function commandFor({ session, query }, rows) {
  /** @type {Record<string, string | string[] | false>} */
  const flags = {
    url: ROOT.href.replace(/\/$/, ""),
    project: projectsWith("read").length > 1 && session.project,
    baseline: query.baseline,
    budget: query.budget,
    "max-regression": param("max_regression").replace(" ", ""),
    "min-share": param("min_share").replace(" ", ""),
    last: query.last,
    span: query.name,
    ignore: query.ignore,
    "min-count": query.min_count,
    "min-duration": query.min_duration_ns !== null && `${query.min_duration_ns}ns`,
    metric: query.metric,
    limit: rows > COMMAND_ROWS && String(rows),
  };
  const words = Object.entries(flags).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [flag(name, value)] : [])),
  );
  return ["tracedock check", session.id, ...words].join(" ");
}
