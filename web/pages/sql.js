// Asks SQL of the sessions. The URL holds the query that ran last, its scope, and how its answer is shown.

import { Unresolved, showUnresolved } from "../across/choice.js";
import { access } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { RequestError } from "../lib/errors.js";
import { failure } from "../lib/tasks.js";
import { param } from "../lib/url.js";
import { button, emptyNote, hint, toolbar } from "../lib/widgets.js";
import { pushQuery, queryInUrl } from "../sql/address.js";
import { fetchRows } from "../sql/answer.js";
import { mistake, queryEditor } from "../sql/editor.js";
import { reference } from "../sql/reference.js";
import { resultView } from "../sql/result.js";
import { chooseScope, scopeFields } from "../sql/scope.js";

/** @import { Example } from "../sql/examples.js" */
/** @import { Result } from "../sql/result.js" */

const INTRODUCTION = "Write a query and press Ctrl+Enter, or start from an example.";
const TOO_LONG = "This query is too long for a URL, so a link to this page does not hold it.";

/** The last result, so that coming back from one of its rows does not run a slow query again. @type {{key: string, result: Result} | null} */
let kept = null;

/** @param {string} query */
const keyOf = (query) => JSON.stringify([query, access.name, ...["session", "selector", "project"].map(param)]);

/** @param {string} query @param {AbortSignal} signal @returns {Promise<Result>} */
async function ask(query, signal) {
  const key = keyOf(query);
  kept = null;
  const scope = await chooseScope(signal);
  const began = performance.now();
  const rows = await fetchRows(query, scope.parameters, signal);
  signal.throwIfAborted();
  kept = { key, result: { ...rows, query, scope, tookMs: performance.now() - began, time: new Date() } };
  return kept.result;
}

/** The place of the answer, which runs one query at a time. @param {AbortSignal} signal @param {HTMLTextAreaElement} field */
function runner(signal, field) {
  const element = h("div", { class: "fill sql-result" });
  const cancelButton = button("Cancel", "Stop the query (Esc)", cancel);
  let current = new AbortController();

  /** @param {Child} content */
  function show(content, isRunning = false) {
    element.ariaBusy = String(isRunning);
    cancelButton.disabled = !isRunning;
    fill(element, content);
  }

  function cancel() {
    if (cancelButton.disabled) return;
    current.abort();
    show(emptyNote("The query was cancelled."));
    field.focus();
  }

  /** @param {unknown} error @param {string} query */
  function explain(error, query) {
    if (error instanceof Unresolved) return showUnresolved(error);
    if (error instanceof RequestError && error.status === 400) return mistake(error, query, field);
    return failure(error, () => void run(query));
  }

  /** @param {string} query @param {Result} [known] */
  async function run(query, known) {
    current.abort();
    if (query.trim() === "") return show(emptyNote(INTRODUCTION));
    const own = AbortSignal.any([signal, (current = new AbortController()).signal]);
    show(emptyNote("Running…"), true);
    try {
      show(resultView(known ?? (await ask(query, own)), own));
    } catch (error) {
      if (!own.aborted) show(explain(error, query));
    }
  }

  return { element, cancelButton, cancel, run };
}

/** @param {AbortSignal} signal @returns {Child} */
export function sqlPage(signal) {
  const editor = queryEditor();
  const scope = scopeFields(signal);
  const { element, cancelButton, cancel, run } = runner(signal, editor.field);
  const tooLong = h("div", { class: "notice warning", hidden: true }, h("span", {}, TOO_LONG));

  /** @param {Query} settings */
  function submit(settings = {}) {
    const query = editor.take();
    tooLong.hidden = pushQuery(query, { ...scope.values(), row: null, ...settings });
    void run(query);
  }

  /** @param {Example} example */
  function openExample({ query, settings }) {
    editor.replace(query);
    submit({ view: null, x: null, y: null, series: null, ...settings });
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (event.key === "Escape") cancel();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    submit();
  }

  const runButton = h("button", { class: "primary", title: "Run the query (Ctrl+Enter)" }, "Run");
  const form = h("form", {}, editor.field, toolbar(runButton, cancelButton, scope.parts, hint("Ctrl+Enter runs")));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  document.addEventListener("keydown", onKey, { signal });
  void run(queryInUrl(), kept?.key === keyOf(queryInUrl()) ? kept.result : undefined);
  const work = h("div", { class: "fill sql-work" }, form, tooLong, element);
  return h("div", { class: "sql" }, work, reference(signal, editor.insertName, openExample));
}
