// Forms that make a change on the server. A form that only changes the URL is a `urlForm`.

import { h } from "./dom.js";
import { readMatchers } from "./matchers.js";
import { describe, isAbort } from "./tasks.js";

/** @typedef {import("./dom.js").Properties} Properties */

/**
 * A form that shows why `submit` failed, keeps what was typed, and cannot be sent twice at once.
 * @param {Child} fields @param {string} verb The label of its main button.
 * @param {(data: FormData) => Promise<unknown>} submit @param {() => void} [cancel]
 */
export function form(fields, verb, submit, cancel) {
  const problem = h("p", { class: "bad", role: "alert" });
  const buttons = h(
    "div",
    { class: "buttons" },
    cancel && h("button", { type: "button", onclick: cancel }, "Cancel"),
    h("button", { class: "primary" }, verb),
  );
  const element = h("form", { class: "form" }, fields, problem, buttons);
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy === "true") return;
    element.ariaBusy = "true";
    problem.textContent = "";
    try {
      await submit(new FormData(element));
    } catch (error) {
      if (!isAbort(error)) problem.textContent = describe(error);
    }
    element.ariaBusy = "false";
  });
  return element;
}

let helpCount = 0;

/** @param {string} label @param {HTMLElement} control @param {Child} help */
function labelled(label, control, help) {
  const note = help ? h("small", { class: "muted", id: `help-${++helpCount}` }, help) : null;
  if (note) control.setAttribute("aria-describedby", note.id);
  control.ariaLabel = label;
  return h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), note);
}

/** @param {string} label @param {string} name @param {Properties} properties @param {Child} [help] */
export const textField = (label, name, properties = {}, help) =>
  labelled(label, h("input", { name, autocomplete: "off", spellcheck: "false", ...properties }), help);

/** @param {string} label @param {string} name @param {Properties} properties @param {Child} [help] */
export const textArea = (label, name, { value, ...properties } = {}, help) =>
  labelled(label, h("textarea", { name, rows: 2, spellcheck: "false", ...properties }, String(value ?? "")), help);

/**
 * @param {string} label @param {string} name @param {[value: string, text: string][]} options
 * @param {string} [chosen] @param {Child} [help]
 */
export function selectField(label, name, options, chosen, help) {
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return labelled(label, h("select", { name }, choices), help);
}

/** @param {Child} label @param {string} name @param {Properties} properties */
export const checkField = (label, name, properties = {}) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, ...properties }), h("span", {}, label));

/** @param {string} legend @param {Child[]} fields */
export const fieldSet = (legend, ...fields) => h("fieldset", {}, h("legend", {}, legend), fields);

/** What was typed in a field, without the space around it. @param {FormData} data @param {string} name */
export const typed = (data, name) => String(data.get(name) ?? "").trim();

/** @param {string} line @returns {string[][]} */
function labelsIn(line) {
  const { matchers, words } = readMatchers(line.trim(), { valuesHaveSpaces: true });
  // An option such as `-DX=1` is part of a value.
  const isList = !words && matchers.every(({ name, operator }) => operator === "=" && !name.startsWith("-"));
  if (isList && matchers.length > line.split(",").length) {
    throw new Error(
      `“${line.trim()}” may be one label or several; put commas between labels, or quotes around a value`,
    );
  }
  if (isList) return matchers.map(({ name, value }) => [name, value]);
  // A label may have a name that a selector cannot, such as one with a slash.
  const [, name, value] = /^\s*([^=\s][^=]*)=(.*)$/.exec(line) ?? [];
  if (!name) throw new Error(`write “${line.trim()}” as name=value`);
  return [[name.trim(), value.trim()]];
}

/**
 * Reads `name=value` pairs with lines or commas between them. A value that holds such a pair needs quotes.
 * @param {string} text @returns {Record<string, string>}
 */
export const parseLabels = (text) => Object.fromEntries(text.split("\n").flatMap(labelsIn));
