// A section of the settings: a list that pages, with a form that adds a row and a button that removes one.

import { change } from "../lib/api.js";
import { confirmed, dialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { form } from "../lib/form.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { failure, loader, poll } from "../lib/tasks.js";
import { integerParam, param, replaceParams } from "../lib/url.js";
import { emptyNote, spacer } from "../lib/widgets.js";

const PAGE_SIZE = 100;
const REFRESH_MS = 2000;

/** @template T @typedef {import("../lib/table.js").Column<T>} Column */

/**
 * @typedef {object} Editor A form in a dialog.
 * @property {string} title Also the label of the button that opens it.
 * @property {string} verb
 * @property {() => Child} fields
 * @property {(data: FormData) => Promise<unknown>} submit The dialog stays open if this throws or gives `false`.
 */

/**
 * @template T
 * @typedef {object} Removal
 * @property {string} verb
 * @property {(row: T) => string} what Names the row, as in "the token ci".
 * @property {(row: T) => Child} consequence
 * @property {(row: T) => string} route
 * @property {(row: T) => boolean} [isAllowed]
 */

/**
 * @template T
 * @typedef {object} List
 * @property {string} name The URL's parameter `NAME_pages` says how many pages are shown.
 * @property {string} title
 * @property {Child} about
 * @property {(query: {limit: number, cursor: string | null, project: string}) => Promise<Page<T>>} load
 *   It is asked for each page in turn, from the first.
 * @property {(Column<NoInfer<T>> | false)[]} columns
 * @property {Child} empty Says why there is no row, and what would make one.
 * @property {Child} [controls]
 * @property {Editor | false} [add]
 * @property {Removal<NoInfer<T>> | false} [remove]
 * @property {boolean} [isLive] Whether the rows change by themselves.
 */

/** @param {Editor} editor @param {() => unknown} onDone */
export function editorButton({ title, verb, fields, submit }, onDone) {
  /** @param {() => void} close */
  function content(close) {
    /** @param {FormData} data */
    async function send(data) {
      if ((await submit(data)) === false) return;
      close();
      onDone();
    }
    return form(fields(), verb, send, close);
  }
  return h("button", { "data-key": title, onclick: () => dialog(title, content) }, title);
}

/** @param {string} title @param {Child} about @param {Child} controls @param {Child[]} children */
export function panel(title, about, controls, ...children) {
  const heading = h("div", { class: "row" }, h("h2", {}, title), spacer(), controls);
  const properties = { class: "panel", "aria-label": title, tabindex: -1 };
  return h("section", properties, heading, about && h("p", { class: "muted" }, about), children);
}

/** At phone width a row becomes a card, in which each cell needs its column's title. @template T @param {Column<T>} column */
function withLabel(column) {
  const { title, value, show = value } = column;
  return { ...column, show: (/** @type {T} */ row) => h("div", { "data-label": title }, show(row)) };
}

/** @template T @param {T[]} rows @param {(Column<NoInfer<T>> | false)[]} columns */
export function cards(rows, columns) {
  const shown = columns.filter((column) => column !== false).map(withLabel);
  return h("div", { class: "cards" }, table(rows, shown, { rowsAtOnce: rows.length }));
}

/** @template T @param {List<T>} list @param {number} pages @returns {Promise<Page<T>>} */
async function loadPages({ load }, pages) {
  /** @type {T[]} */
  const rows = [];
  /** @type {string | null} */
  let cursor = null;
  do {
    const page = await load({ limit: PAGE_SIZE, cursor, project: param("project") });
    rows.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && --pages > 0);
  return { items: rows, next_cursor: cursor };
}

/** @template T @param {Removal<T>} removal @param {(route: string) => void} remove @returns {Column<T>} */
function removalColumn({ verb, what, consequence, route, isAllowed }, remove) {
  /** @param {T} row */
  function show(row) {
    const onclick = async () =>
      (await confirmed(`${verb} ${what(row)}?`, consequence(row), verb)) && remove(route(row));
    const naming = { "aria-label": `${verb} ${what(row)}`, "data-key": route(row) };
    return isAllowed?.(row) !== false && h("button", { onclick, ...naming }, verb);
  }
  return { title: "", value: () => null, show };
}

/** @template T @param {AbortSignal} signal @param {List<T>} list */
export function pagedList(signal, list) {
  const pagesParam = `${list.name}_pages`;
  const pages = () => Math.max(1, integerParam(pagesParam) ?? 1);
  const problem = h("div");
  const columns = list.columns.concat(list.remove ? removalColumn(list.remove, remove) : []);

  /** @param {string} route */
  async function remove(route) {
    fill(problem);
    await change("DELETE", route).catch((error) => {
      fill(
        problem,
        failure(error, () => remove(route)),
      );
      problem.scrollIntoView({ block: "nearest" });
    });
    // The button that had the focus goes with its row.
    element.focus({ preventScroll: true });
    await rows.reload();
  }

  function showMore() {
    replaceParams({ [pagesParam]: pages() + 1 });
    void rows.reload();
  }

  /** @param {Page<T>} page */
  function draw({ items, next_cursor }) {
    if (items.length === 0 && !next_cursor) return emptyNote(list.empty);
    const more = h("button", { "data-key": "more", onclick: showMore }, "Show more");
    return [
      cards(items, columns),
      next_cursor && emptyNote(`These are the first ${format.number(items.length)}. `, more),
    ];
  }

  /** Drawing the same rows again would drop the text that the user has selected. @type {{key: string, content: Child}} */
  let drawn = { key: "", content: null };
  const rows = loader("rows", async () => {
    const page = await loadPages(list, pages());
    // Rows tell times as minutes ago, so they change with the clock too.
    const key = JSON.stringify([page, new Date().getMinutes()]);
    if (key !== drawn.key) drawn = { key, content: draw(page) };
    return drawn.content;
  });
  if (list.isLive) void poll(signal, REFRESH_MS, rows.reload);

  const controls = [list.controls, list.add && editorButton(list.add, rows.reload)];
  const element = panel(list.title, list.about, controls, problem, rows.element);
  return { element, reload: rows.reload };
}
