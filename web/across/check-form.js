// The gate's parameters as a form. Each has the name of the command's flag.

import { h } from "../lib/dom.js";
import { go, param, urlWith } from "../lib/url.js";
import { field, muted } from "../lib/widgets.js";
import { listParam } from "./check-question.js";
import { metricField, sessionSuggestions, suggestingField } from "./fields.js";

const LISTS = ["budget", "span", "ignore"];
const RARE = ["span", "ignore", "min_count", "min_duration"];
const MAX_BASELINES = 100;
const MAX_ROWS = 8;

/** A field with one value on each line. @param {string} label @param {string} name @param {string} placeholder */
function linesField(label, name, placeholder) {
  const lines = listParam(name);
  const rows = Math.min(MAX_ROWS, Math.max(2, lines.length + 1));
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && area.form?.requestSubmit();
  const properties = { name, rows, placeholder, onkeydown, "aria-label": label, "data-key": name, spellcheck: "false" };
  const area = h("textarea", { class: "code", ...properties }, lines.join("\n"));
  return h("label", { class: "whole" }, muted(label), area);
}

/** A file of budgets may be pasted with its comments. @param {string} name @param {string} text */
function valueOf(name, text) {
  if (!LISTS.includes(name)) return text.trim();
  const lines = text.split("\n").map((line) => line.trim());
  return lines.filter((line) => line && !(name === "budget" && line.startsWith("#")));
}

function rareFields() {
  const fields = [
    linesField("Judge only these names", "span", "One on each line"),
    linesField("Ignore these names", "ignore", "One on each line"),
    field("Min count", "min_count", {
      type: "number",
      min: 0,
      placeholder: "5",
      title: "Fewer spans are not judged",
    }),
    field("Min duration", "min_duration", { placeholder: "0ns", title: "Shorter spans are not judged" }),
  ];
  const summary = h("summary", {}, "Which names are judged");
  return h("details", { class: "whole", open: RARE.some(param) }, summary, h("div", { class: "gate-fields" }, fields));
}

/** @param {AbortSignal} signal */
export function checkForm(signal) {
  const session = suggestingField("Session", "session", { required: true, placeholder: "A name or an id" });
  const baseline = suggestingField("Baseline", "baseline", { placeholder: "branch=main, or a selector" });
  const metric = metricField();
  const element = h(
    "form",
    { class: "gate-fields", "aria-label": "The gate's parameters" },
    h("div", { class: "whole" }, session.parts),
    h("div", { class: "whole" }, baseline.parts),
    linesField("Budgets", "budget", "p99(Frame) < 16ms\nOne on each line"),
    field("Max regression", "max_regression", { placeholder: "10%", title: "How much a figure may grow" }),
    field("Min share", "min_share", { placeholder: "1%", title: "How much of the frame or run a change must add" }),
    field("Newest baselines", "last", { type: "number", min: 1, max: MAX_BASELINES, placeholder: "10" }),
    metric.element,
    rareFields(),
    h("button", { class: "primary whole", "data-key": "check" }, "Check"),
  );
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = [...new FormData(element)].map(([name, value]) => [name, valueOf(name, String(value))]);
    go(urlWith(Object.fromEntries(values)));
  });
  void sessionSuggestions(signal).then(({ groups, singles }) => {
    session.suggest(singles);
    baseline.suggest(groups);
  });
  return { element, offerMetrics: metric.offerMetrics };
}
