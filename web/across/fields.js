// Fields of a `urlForm` whose choices arrive after the form is shown.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { param } from "../lib/url.js";
import { field, muted } from "../lib/widgets.js";
import { listSessions } from "./choice.js";
import { commitOf, serviceOf, shortId } from "./sessions.js";

/** @typedef {[value: string, text: string][]} Options */

const RECENT_SESSIONS = 100;
const MAX_LABELS = 60;

/**
 * A text field with suggestions.
 * @param {string} label @param {string} name @param {import("../lib/dom.js").Properties} properties
 */
export function suggestingField(label, name, properties) {
  const list = h("datalist", { id: `suggestions-${name}` });
  const element = field(label, name, { list: list.id, autocomplete: "off", ...properties });
  const input = /** @type {HTMLInputElement} */ (element.querySelector("input"));
  /** @param {Options} options */
  const suggest = (options) =>
    fill(
      list,
      options.map(([value, text]) => h("option", { value, label: text || null })),
    );
  return { parts: [element, list], input, suggest };
}

/** A list that sends its form when it changes. @param {string} label @param {string} name */
export function listField(label, name) {
  const onchange = () => select.form?.requestSubmit();
  const select = h("select", { name, "aria-label": label, "data-key": name, onchange });
  const element = h("label", {}, muted(label), select);
  /** @param {Options} options @param {string} chosen If it is not among them, the first is chosen. */
  const offer = (options, chosen) =>
    fill(
      select,
      options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
    );
  return { element, select, offer };
}

/** The default, then the values. @param {string[]} values @param {string} fallback @returns {Options} */
export const withDefault = (values, fallback = "default") => [
  ["", fallback],
  ...[...new Set(values)].filter(Boolean).map((value) => /** @type {[string, string]} */ ([value, value])),
];

/** A list of metrics that always holds the URL's, so that the form never shows another than the answer's. */
export function metricField() {
  const { element, offer } = listField("Metric", "metric");
  /** @param {string[]} metrics */
  const offerMetrics = (metrics) => offer(withDefault([...metrics, param("metric")]), param("metric"));
  offerMetrics([]);
  return { element, offerMetrics };
}

/** The labels that several sessions share, as `name=value`, most common first. @param {Session[]} sessions */
function commonLabels(sessions) {
  const labels = sessions.flatMap(({ labels }) => Object.entries(labels).map(([name, value]) => `${name}=${value}`));
  const shared = [...Map.groupBy(labels, (label) => label).values()].filter((same) => same.length > 1);
  return shared.sort((a, b) => b.length - a.length).map(([label]) => label);
}

/**
 * Suggestions for a field that takes a group of sessions, and for one that takes a single session.
 * @param {AbortSignal} signal @returns {Promise<{groups: Options, singles: Options}>}
 */
export async function sessionSuggestions(signal) {
  const { items } = await listSessions({ limit: RECENT_SESSIONS }, signal).catch(() => ({ items: [] }));
  const groups = [...new Set(items.map(serviceOf)), ...commonLabels(items).slice(0, MAX_LABELS)];
  /** @param {Session} session */
  const describe = (session) => [session.name, commitOf(session), format.ago(session.created_at)].filter(Boolean);
  return {
    groups: groups.map((value) => [value, ""]),
    singles: items.map((session) => [shortId(session.id), describe(session).join(", ")]),
  };
}
