// Trend's form. Its lists follow the name, so that it offers only the statistics and metrics that the name can have.

import { h } from "../lib/dom.js";
import { param } from "../lib/url.js";
import { urlForm } from "../lib/widgets.js";
import { metricsOf, namesOf } from "./catalog.js";
import { listField, sessionSuggestions, suggestingField, withDefault } from "./fields.js";

/** @typedef {import("./catalog.js").Kind} Kind */

const OF_DURATIONS = ["p50", "p90", "p95", "p99", "p99.9", "mean", "min", "max", "total", "count"];

/** The statistics of each kind, with its default first. @type {Record<Kind, string[]>} */
const STATS = {
  span: [...OF_DURATIONS, "self"],
  function: ["total", "self"],
  counter: ["mean", "min", "max", "total", "count"],
  frame: OF_DURATIONS,
  lock: ["total", ...OF_DURATIONS],
  pool: ["peak", "leak"],
  session: ["total"],
};
const KINDS = /** @type {Kind[]} */ (Object.keys(STATS));

/** @param {AbortSignal} signal */
export function trendForm(signal) {
  const name = suggestingField("Name", "name", { required: true, placeholder: "A span, function, Frame…", size: 22 });
  const sessions = suggestingField("Sessions", "selector", { placeholder: "All, a name or branch=main", size: 26 });
  const group = suggestingField("A line for each", "group_by", { placeholder: "label", size: 10 });
  const [kind, stat, metric] = [
    listField("Kind", "kind"),
    listField("Statistic", "stat"),
    listField("Metric", "metric"),
  ];
  const file = h("input", { type: "hidden", name: "file" });
  /** @type {Map<string, Kind[]>} */
  let names = new Map();
  /** @type {string[]} */
  let metrics = [];
  /** @type {Kind | null} */
  let answeredKind = null;

  /** Fits the lists to the name that is typed. What the URL says stays on offer until the name is changed. */
  function fit() {
    const typed = name.input.value.trim();
    const kept = (/** @type {string} */ key) => (typed === param("name") ? param(key) : "");
    const known = [...(names.get(typed) ?? []), typed === param("name") && answeredKind, kept("kind")];
    const kinds = KINDS.filter((each) => known.includes(each));
    kind.offer(withDefault(kinds, "any"), param("kind"));
    kind.element.hidden = kinds.length < 2 && (!kept("kind") || answeredKind !== null);
    const chosen = kinds.filter((each) => !kind.select.value || each === kind.select.value);
    const stats = (chosen.length > 0 ? chosen : KINDS).flatMap((each) => STATS[each]);
    const fallback = chosen.length > 0 ? `default (${stats[0]})` : "default";
    stat.offer(withDefault([...stats, kept("stat")], fallback), param("stat"));
    const offered = chosen.length === 0 || chosen.includes("function") ? metrics : [];
    metric.offer(withDefault([...offered, kept("metric")]), chosen.length > 0 ? param("metric") : kept("metric"));
    metric.element.hidden = metric.select.length < 2;
    file.value = kept("file");
  }

  /** @param {Session[]} matching Newest first. */
  async function learn(matching) {
    const labels = new Set(matching.flatMap((session) => Object.keys(session.labels)));
    group.suggest([...labels.add("service_name")].sort().map((label) => [label, ""]));
    element.ariaBusy = "true";
    [names, metrics] = await Promise.all([namesOf(matching, signal), metricsOf(matching, signal, { isSampled: true })]);
    name.suggest([...names].map(([each, kinds]) => [each, kinds.join(", ")]));
    fit();
    element.ariaBusy = "false";
    return names;
  }

  /** @param {Trend} trend */
  function answered(trend) {
    answeredKind = trend.items.length > 0 ? trend.kind : null;
    fit();
  }

  const lists = [kind.element, stat.element, metric.element];
  const show = h("button", { class: "primary", "data-key": "show" }, "Show");
  const element = urlForm(name.parts, sessions.parts, lists, group.parts, file, show);
  name.input.addEventListener("input", fit);
  // This runs before the list sends the form, since one kind's statistic, metric and file do not suit another.
  kind.element.addEventListener("change", () => (stat.select.value = metric.select.value = file.value = ""), true);
  fit();
  void sessionSuggestions(signal).then(({ groups }) => sessions.suggest(groups));
  return { element, learn, answered };
}
