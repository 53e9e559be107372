// Which sessions the list shows: the controls, and the API's parameters that follow from the URL.

import { h } from "../lib/dom.js";
import { param, replaceParams } from "../lib/url.js";
import { chip, muted, picker, searchBox } from "../lib/widgets.js";
import { idInUrl, readMatchers, withQuotes, writeSelector } from "../lib/matchers.js";

const STATES = ["live", "complete", "partial", "empty"];
const DAY = /^\d{4}-\d{2}-\d{2}$/;
/** The server's times end in the year 2262. */
const LAST_DAY = "2200-12-31";

/** The parameters that narrow the list, but for the project, which belongs to every page. */
export const FILTER_PARAMS = ["q", "state", "from", "to", "cursor"];

/**
 * @typedef {object} Filter
 * @property {string} [selector]
 * @property {string} [search]
 * @property {string} state
 * @property {string} project
 * @property {number | null} from
 * @property {number | null} to
 */

/**
 * The visitor's midnight at the start of a day, or of one after it. Not every day has 24 hours.
 * @param {string} day @param {number} daysLater
 */
function midnight(day, daysLater) {
  if (!DAY.test(day)) return null;
  const date = new Date(`${day < LAST_DAY ? day : LAST_DAY}T12:00`);
  date.setDate(date.getDate() + daysLater);
  const time = date.setHours(0);
  // A year that is still being typed lies before 1970.
  return Number.isNaN(time) ? null : Math.max(0, time);
}

/** The server's search also finds a label by its shortened hash, but it has no other operator and no escapes. @param {import("../lib/matchers.js").Matcher} matcher */
const suitsSearch = ({ operator, value, quote }) => operator === "=" && !quote && !value.includes('"');

/** @param {string} text @returns {Pick<Filter, "selector" | "search">} */
function readSearch(text) {
  if (text.startsWith("{")) {
    const [, selector = text, words = ""] = /^(\{.*\})([^"'{]*)$/s.exec(text) ?? [];
    return { selector: withQuotes(selector), search: words.trim() };
  }
  const { matchers, words } = readMatchers(idInUrl(text) ?? text, { valuesHaveSpaces: false });
  const labels = matchers.filter(suitsSearch).map(({ name, value }) => `${name}="${value}"`);
  const others = matchers.filter((matcher) => !suitsSearch(matcher));
  return {
    selector: others.length > 0 ? writeSelector(others) : undefined,
    search: [...labels, words].join(" ").trim(),
  };
}

/** @returns {Filter} */
export function currentFilter() {
  return {
    ...readSearch(param("q").trim()),
    state: param("state"),
    project: param("project"),
    from: midnight(param("from"), 0),
    to: midnight(param("to"), 1),
  };
}

export const isFiltered = () => FILTER_PARAMS.some((name) => param(name).trim());

/** Why a filter cannot match anything yet, if it cannot. @param {Filter} filter */
export function mistakeIn({ selector, from, to }) {
  if (selector && !selector.endsWith("}")) return 'A selector looks like {branch="main"}.';
  return from !== null && to !== null && param("from") > param("to") ? "The first day is after the last." : null;
}

/** @param {() => void} onChange */
export function filterControls(onChange) {
  const older = param("cursor") !== "" && chip("Older sessions", "Show the newest", { cursor: null, rows: null });

  /** @param {Query} changes */
  function change(changes) {
    replaceParams({ ...changes, cursor: null, rows: null });
    if (older) older.remove();
    onChange();
  }

  /** @param {string} label @param {string} name */
  function dayField(label, name) {
    const onchange = () => change({ [name]: input.value });
    const input = h("input", { type: "date", value: param(name), max: LAST_DAY, onchange });
    return h("label", {}, muted(label), input);
  }

  /** @type {[string, string][]} */
  const states = ["", ...STATES].map((state) => [state, state || "any"]);
  return [
    searchBox('Name, branch=main, format, id or {a="b"}', () => change({})),
    h("div", { class: "days" }, dayField("From", "from"), dayField("To", "to")),
    picker("State", states, param("state"), (state) => change({ state })),
    older,
  ];
}
