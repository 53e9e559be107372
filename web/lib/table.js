// A sortable table.

import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { param, replaceParams } from "./url.js";

/** More rows than this make the page slow, so the rest wait for a click. */
const ROWS_AT_ONCE = 200;

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => string | number | null} value The sort key, which is also shown if there is no `show`.
 * @property {(row: T) => Child} [show]
 * @property {"name" | "text" | "wrap"} [kind] Numbers have no kind. Names share the width that is left over.
 */

/**
 * @template T
 * @param {string} title
 * @param {(row: T) => number | null} value
 * @param {string} unit
 * @returns {Column<T>}
 */
export function amount(title, value, unit = "") {
  return { title, value, show: (row) => format.quantity(value(row), unit) };
}

/** @type {Column<Times>[]} */
export const TIME_COLUMNS = /** @type {const} */ ([
  ["Mean", "mean_ns"],
  ["Min", "min_ns"],
  ["Median", "p50_ns"],
  ["p90", "p90_ns"],
  ["p99", "p99_ns"],
  ["Max", "max_ns"],
]).map(([title, key]) => amount(title, (/** @type {Times} */ row) => row[key], "ns"));

/**
 * @template T
 * @param {T[]} rows
 * @param {Column<NoInfer<T>>[]} columns
 * @param {object} options
 * @param {string} [options.sortParam] The URL's parameter for the order. Without one the rows stay as they are.
 * @param {(row: T) => void} [options.onOpen] Makes the rows clickable.
 * @param {(row: T) => boolean} [options.isOpen]
 * @param {boolean} [options.revealsOpen] Scrolls to the open row, however far down it is.
 * @param {number} [options.rowsAtOnce]
 */
export function table(rows, columns, { sortParam, onOpen, isOpen, revealsOpen, rowsAtOnce = ROWS_AT_ONCE } = {}) {
  const element = h("table");
  let shown = rowsAtOnce;
  const order = () => (sortParam ? param(sortParam) : "");

  function sorted() {
    const column = columns.find(({ title }) => title === order().replace(/^-/, ""));
    if (!column) return rows;
    const sign = order().startsWith("-") ? -1 : 1;
    return rows.toSorted((left, right) => {
      const a = column.value(left);
      const b = column.value(right);
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      return sign * (a < b ? -1 : Number(a > b));
    });
  }

  /** @param {Column<T>} column */
  function heading({ title, kind }) {
    if (!sortParam) return h("th", { class: kind ?? "number" }, title);
    const [first, second] = kind ? [title, `-${title}`] : [`-${title}`, title];
    const onclick = () => {
      replaceParams({ [sortParam]: order() === first ? second : first });
      draw();
    };
    const direction = order() === title ? "ascending" : order() === `-${title}` && "descending";
    const control = h("button", { onclick, "data-key": `sort ${title}` }, title);
    return h("th", { class: kind ?? "number", "aria-sort": direction }, control);
  }

  /** @param {T} row @param {number} index */
  function line(row, index) {
    const cells = columns.map(({ value, show = value, kind }) =>
      h("td", { class: kind ?? "number", title: kind === "name" && value(row) }, show(row)),
    );
    if (!onOpen) return h("tr", {}, cells);
    /** A link or a button in a row has its own job. @param {Event} event */
    const onclick = ({ target }) => {
      if (target instanceof Element && target.closest("a[href], button, input")) return;
      onOpen(row);
      draw();
    };
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const next = { ArrowDown: tr.nextElementSibling, ArrowUp: tr.previousElementSibling }[event.key];
      if (event.key === "Enter") onclick(event);
      if (!(next instanceof HTMLElement)) return;
      event.preventDefault();
      next.focus();
    };
    const current = Boolean(isOpen?.(row)) && "true";
    const tr = h("tr", { tabindex: 0, "data-key": `row ${index}`, "aria-current": current, onclick, onkeydown }, cells);
    return tr;
  }

  function draw() {
    const onclick = () => {
      shown *= 4;
      draw();
    };
    const more = h("button", { onclick }, `Show more of the ${format.number(rows.length)} rows`);
    fill(
      element,
      h("thead", {}, h("tr", {}, columns.map(heading))),
      h("tbody", {}, sorted().slice(0, shown).map(line)),
      rows.length > shown && h("tfoot", {}, h("tr", {}, h("td", { colspan: columns.length }, more))),
    );
  }

  const openAt = isOpen ? sorted().findIndex(isOpen) : -1;
  if (revealsOpen) shown = Math.max(shown, openAt + 1);
  draw();
  if (revealsOpen && openAt >= 0) reveal(element.tBodies[0].rows[openAt]);
  return element;
}

/**
 * Scrolls to an element as soon as it is laid out, since a view is built before it joins the page.
 * @param {Element} element
 */
export function reveal(element) {
  const observer = new ResizeObserver(() => {
    if (!element.isConnected) return;
    observer.disconnect();
    element.scrollIntoView({ block: "nearest", inline: "start" });
  });
  observer.observe(element);
}

/**
 * A note that appears if the server has more rows than were asked for.
 * @param {Page<unknown>} page @param {string} which
 */
export function truncationNote({ items, next_cursor }, which) {
  return next_cursor && h("p", { class: "nothing" }, `These are only the ${format.number(items.length)} ${which}.`);
}
