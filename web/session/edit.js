// The form that renames, labels and pins one session or several.

import { h } from "../lib/dom.js";
import { checkField, fieldSet, form, parseLabels, textArea, textField, typed } from "../lib/form.js";

/** @typedef {import("../list/changes.js").Update} Update */

/** The server sets these, and a recording needs them to stay as they are. */
const LABELS_OF_PARTS = ["recording_id", "kept"];

/** The value that all have, or undefined if they differ. @template T @param {T[]} values */
const shared = (values) => (values.every((value) => value === values[0]) ? values[0] : undefined);

/**
 * A label that is there already. Its `change` is undefined if it is untouched, and null if it is to be removed.
 * @param {string} key @param {string | undefined} value
 */
function labelRow(key, value) {
  const placeholder = value === undefined && "differs";
  const input = h("input", { value, placeholder, spellcheck: "false", "aria-label": `Value of ${key}` });
  // A field drops line breaks, so what it holds at first may differ from the label.
  const untouched = input.value;
  function onclick() {
    input.disabled = !input.disabled;
    remove.ariaPressed = String(input.disabled);
  }
  const naming = { "aria-label": `Remove ${key}`, "aria-pressed": "false", title: "Remove this label" };
  const remove = h("button", { type: "button", onclick, ...naming }, "×");
  return {
    key,
    element: h("div", { class: "label-row" }, h("span", { title: key }, key), input, remove),
    change: () => (input.disabled ? null : input.value === untouched ? undefined : input.value.trim()),
  };
}

/** @param {Session[]} sessions */
function labelRows(sessions) {
  const hasParts = sessions.some(({ part }) => part);
  const keys = [...new Set(sessions.flatMap(({ labels }) => Object.keys(labels)))].sort();
  /** @param {string} key */
  const valuesOf = (key) => sessions.map(({ labels }) => (Object.hasOwn(labels, key) ? labels[key] : undefined));
  return keys
    .filter((key) => !hasParts || !LABELS_OF_PARTS.includes(key))
    .map((key) => labelRow(key, shared(valuesOf(key))));
}

/**
 * It gives only what was changed here, so that it undoes nobody else's change.
 * @param {Session[]} sessions @param {(update: Update) => Promise<void>} save
 */
export function editForm(sessions, save) {
  const name = shared(sessions.map((session) => session.name));
  const pinned = shared(sessions.map((session) => session.pinned));
  const rows = labelRows(sessions);
  const isNamedService = sessions.some(({ labels }) => !labels.service_name);
  const nameHelp = isNamedService && "Trend and Compare find earlier runs by this, unless there is a service_name.";
  const pinField = checkField("Pinned, which keeps it from being deleted", "pinned", { checked: pinned });
  const pinBox = /** @type {HTMLInputElement} */ (pinField.control);
  pinBox.indeterminate = pinned === undefined;

  /** @param {FormData} data */
  function submit(data) {
    const changed = rows.map(({ key, change }) => [key, change()]).filter(([, value]) => value !== undefined);
    const newName = typed(data, "name");
    return save({
      name: newName === "" || newName === name?.trim() ? undefined : newName,
      labels: { ...Object.fromEntries(changed), ...parseLabels(typed(data, "labels")) },
      pinned: pinBox.indeterminate || pinBox.checked === pinned ? undefined : pinBox.checked,
    });
  }

  const naming = name === undefined ? { placeholder: "differs" } : { value: name, required: true };
  const fields = [
    textField("Name", "name", naming, nameHelp),
    rows.length > 0 && fieldSet("Labels", ...rows.map(({ element }) => element)),
    textArea("New labels", "labels", { placeholder: "branch=main, one on each line" }),
    pinField,
  ];
  return form(fields, sessions.length > 1 ? `Save to all ${sessions.length}` : "Save", submit);
}
