// The field in which a query is written, and the errors that point into it.

import { h } from "../lib/dom.js";
import { describe } from "../lib/tasks.js";
import { button } from "../lib/widgets.js";
import { queryInUrl } from "./address.js";

const PLACE = /^line (\d+), column (\d+): /;
const TOKEN = /^(?:[\p{L}\p{N}_.]+|"[^"\n]*"|.)?/u;
/** How many characters of a long line are quoted on each side of a mistake. */
const EXCERPT_LENGTH = 60;

/** Text that has not been run, with the URL's query at the time. It outlasts a look at another page or project. */
let draft = { of: "", text: "" };

export function queryEditor() {
  const field = h("textarea", {
    class: "code",
    rows: 7,
    placeholder: "SELECT name, count(*) FROM spans GROUP BY name",
    spellcheck: "false",
    autocapitalize: "off",
    "aria-label": "Query",
    "data-key": "query",
    oninput: () => (draft = { of: queryInUrl(), text: field.value }),
  });
  field.value = (draft.of === queryInUrl() && draft.text) || queryInUrl();

  /** Replaces the selection. @param {string} text */
  function insert(text) {
    field.focus();
    // Only this command leaves a step that Ctrl+Z undoes.
    if (!document.execCommand("insertText", false, text))
      field.setRangeText(text, field.selectionStart, field.selectionEnd, "end");
  }

  return {
    field,
    /** @param {string} name */
    insertName: (name) => insert(/[\w*)'"]$/.test(field.value.slice(0, field.selectionStart)) ? ` ${name}` : name),
    /** @param {string} text */
    replace(text) {
      field.select();
      insert(text);
      field.scrollIntoView({ block: "nearest" });
    },
    /** The text, which from now on is the URL's to keep. */
    take() {
      draft = { of: "", text: "" };
      return field.value;
    },
  };
}

/** The word that an error's line and column point at. A column counts code points. @param {string} query @param {string} message */
function placeOf(query, message) {
  const [line, column] = PLACE.exec(message)?.slice(1).map(Number) ?? [];
  const lines = query.split("\n");
  if (!line || line > lines.length) return null;
  const before = [...lines[line - 1]].slice(0, column - 1).join("");
  const rest = lines[line - 1].slice(before.length);
  const word = TOKEN.exec(rest)?.[0] ?? "";
  const start = lines.slice(0, line - 1).reduce((sum, { length }) => sum + length + 1, before.length);
  return { start, before, word, after: rest.slice(word.length) };
}

/**
 * A notice of a mistake in a query, which quotes its place. The editor selects that place too.
 * @param {Error} error @param {string} query @param {HTMLTextAreaElement} field
 */
export function mistake(error, query, field) {
  const notice = h("div", { class: "notice error", role: "alert" }, h("span", {}, describe(error)));
  const place = placeOf(query, error.message);
  if (!place) return notice;
  const { start, before, word, after } = place;
  const select = () => field.value === query && field.setSelectionRange(start, start + word.length);
  select();
  const show = button("Show", "Go to this place in the query", () => {
    select();
    field.focus();
  });
  notice.append(show);
  const excerpt = [before.slice(-EXCERPT_LENGTH), h("mark", {}, word || " "), after.slice(0, EXCERPT_LENGTH)];
  return [notice, h("pre", { class: "excerpt" }, excerpt)];
}
