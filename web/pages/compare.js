// Two sessions, or two groups of them, side by side: as a table and as a differential flame graph.

import { metricsOf } from "../across/catalog.js";
import { Unresolved, showUnresolved } from "../across/choice.js";
import { flameView } from "../across/compare-flame.js";
import { basis, chooseSides, sessionsView, usedSides } from "../across/compare-sides.js";
import { fetchComparison, tableView } from "../across/compare-table.js";
import { metricField, sessionSuggestions, suggestingField } from "../across/fields.js";
import { serviceOf } from "../across/sessions.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { hasStatus } from "../lib/errors.js";
import { MAX_NODES } from "../lib/flame.js";
import { loader } from "../lib/tasks.js";
import { go, param, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";

/** @typedef {import("../across/compare-sides.js").Question} Question */
/** @typedef {import("../across/compare-sides.js").Sides} Sides */

const VIEWS = { table: "Table", flame: "Flame graph", sessions: "Sessions used" };
const INTRODUCTION =
  "Give each side a session's name, the start of its id, a commit, labels such as branch=main, or a selector. " +
  "Labels and selectors stand for their newest 20 complete sessions. " +
  "A head alone is compared with earlier sessions of its service.";

/** A base selector takes the head's services where it can, so those decide. @param {Question} question @param {AbortSignal} signal */
async function sideMetrics({ base, head }, signal) {
  const services = new Set(head.candidates.map(serviceOf));
  const alike = base.candidates.filter((session) => services.has(serviceOf(session)));
  const [ofBase, ofHead] = await Promise.all([
    metricsOf(alike.length > 0 ? alike : base.candidates, signal),
    metricsOf(head.candidates, signal),
  ]);
  return { base: ofBase, head: ofHead };
}

/**
 * The server's refusal of a metric does not say which side lacks it.
 * @param {unknown} error @param {{base: string[], head: string[]}} metrics
 */
function explained(error, { base, head }) {
  const wanted = param("metric");
  const isShared = (/** @type {string} */ name) => base.includes(name) && head.includes(name);
  const isAtFault = base.length > 0 && head.length > 0 && !(wanted ? [wanted] : head).some(isShared);
  if (!hasStatus(error, 404) || !isAtFault) return error;
  const problem = wanted ? `The metric ${wanted} is not on both sides.` : "The sides have no metric in common.";
  return new Unresolved(`${problem} The base has ${base.join(", ")}. The head has ${head.join(", ")}.`);
}

/** @param {AbortSignal} signal */
function compareForm(signal) {
  const base = suggestingField("Base", "base", { size: 32, placeholder: "Earlier ones of the head's service" });
  const head = suggestingField("Head", "head", {
    size: 32,
    required: true,
    placeholder: "A name, an id or branch=main",
  });
  const metric = metricField();
  const swap = ui.button("Swap", "Exchange base and head", () => go(urlWith({ ...swapped, zoom: null })));
  let swapped = { base: param("head"), head: param("base") };
  swap.hidden = !param("base") || !param("head");
  const submit = h("button", { class: "primary", "data-key": "compare" }, "Compare");
  const element = ui.urlForm(base.parts, head.parts, metric.element, submit, swap);
  void sessionSuggestions(signal).then(({ groups, singles }) => {
    for (const side of [base, head]) side.suggest([...groups, ...singles]);
  });

  /** Offers the metrics that both sides have. @param {Question} question */
  async function learn(question) {
    // A name may stand for another session once it is on the other side.
    swapped = { base: question.head.value, head: question.base.value };
    element.ariaBusy = "true";
    const metrics = await sideMetrics(question, signal);
    metric.offerMetrics(metrics.head.filter((name) => metrics.base.includes(name)));
    element.ariaBusy = "false";
    return metrics;
  }
  return { element, learn };
}

/** @param {string} view @param {Question["query"]} query @param {AbortSignal} signal */
async function fetchView(view, query, signal) {
  if (view === "flame") {
    const answer = await get("compare/flamegraph", { ...query, max_nodes: MAX_NODES }, signal);
    return { answer, draw: (/** @type {Sides} */ sides) => flameView(answer, sides, signal) };
  }
  if (view === "sessions") return { answer: await get("compare", { ...query, limit: 1 }, signal), draw: sessionsView };
  const answer = await fetchComparison(query, signal);
  return { answer, draw: (/** @type {Sides} */ sides) => tableView(answer, sides, signal) };
}

/** @param {ReturnType<typeof compareForm>} form @param {AbortSignal} signal */
async function results(form, signal) {
  const question = await chooseSides(signal);
  const metrics = form.learn(question);
  const view = Object.hasOwn(VIEWS, param("view")) ? param("view") : "table";
  const { answer, draw } = await fetchView(view, question.query, signal).catch(async (error) => {
    throw explained(error, await metrics);
  });
  const sides = await usedSides(question, answer, signal);
  const entries = Object.entries(VIEWS).map(([name, title]) => ({ name, title, url: () => urlWith({ view: name }) }));
  return [basis(sides, answer.metric), ui.tabs("Views", entries, view), draw(sides)];
}

/** @param {AbortSignal} signal */
export function comparePage(signal) {
  const form = compareForm(signal);
  const content = param("head")
    ? loader("fill", () => results(form, signal).catch(showUnresolved)).element
    : ui.emptyNote(INTRODUCTION);
  return h("div", { class: "fill across" }, form.element, content);
}
