// The report of the regression gate, beside the form of its parameters.

import { metricsOf } from "../across/catalog.js";
import { checkForm } from "../across/check-form.js";
import { readQuestion } from "../across/check-question.js";
import { checkReport } from "../across/check-report.js";
import { showUnresolved } from "../across/choice.js";
import { get, getSession } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { loader } from "../lib/tasks.js";
import { param } from "../lib/url.js";
import { emptyNote } from "../lib/widgets.js";

const INTRODUCTION =
  "Name a session to see whether it is slower than a baseline or breaks a budget, as tracedock check does in CI. " +
  "With neither, the baseline is the session's own service.";

/** @param {ReturnType<typeof checkForm>} form @param {AbortSignal} signal */
async function results(form, signal) {
  const question = await readQuestion(signal);
  const [gate] = await Promise.all([
    get("check", question.query, signal),
    metricsOf([question.session], signal, { isSampled: true }).then(form.offerMetrics),
  ]);
  const baselines = await Promise.all(gate.baselines.map((id) => getSession(id, signal)));
  return checkReport({ ...question, gate, baselines, signal });
}

/** @param {AbortSignal} signal */
export function checkPage(signal) {
  const form = checkForm(signal);
  const report = param("session")
    ? loader("scroll prose", () => results(form, signal).catch(showUnresolved)).element
    : h("div", { class: "scroll" }, emptyNote(INTRODUCTION));
  return h("div", { class: "across gate" }, report, form.element);
}
