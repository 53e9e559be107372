// The row of a table that the URL's `name` chooses, and the panel that describes it.

import { fill, h, onKeys } from "../lib/dom.js";
import { filePath } from "../lib/path.js";
import { param, pushParams } from "../lib/url.js";

/**
 * @template {{name: string, file: string | null}} T
 * @param {AbortSignal} signal @param {T[]} rows
 * @param {object} options
 * @param {(row: T) => Child} options.describe
 * @param {() => void} options.onClose Draws the table again, with no row chosen.
 * @param {(keyof T & string)[]} options.keys The fields that go into the URL too where several rows have the name.
 * @param {string} [options.prefix] That of the URL's parameters, for a page's second table.
 */
export function rowPanel(signal, rows, { describe, onClose, keys, prefix = "" }) {
  const element = h("div", { class: "side scroll" });
  const fits = (/** @type {T} */ row) => keys.every((key) => !param(prefix + key) || row[key] === param(prefix + key));
  const named = rows.filter(({ name }) => name === param(`${prefix}name`));
  let current = named.find(fits) ?? named.at(0);

  function draw() {
    const closer = h("button", { "aria-label": "Close", onclick: close }, "×");
    const heading = current && [h("div", { class: "row" }, h("h2", {}, current.name), closer), filePath(current.file)];
    fill(element, heading, current && describe(current));
  }

  /** @param {T} [row] */
  function onOpen(row) {
    const isShared = rows.some((other) => other !== row && other.name === row?.name);
    const details = keys.map((key) => [prefix + key, isShared && row?.[key]]);
    pushParams({ [`${prefix}name`]: row?.name, ...Object.fromEntries(details) });
    current = row;
    draw();
  }

  function close() {
    if (!current) return;
    onOpen();
    onClose();
  }

  onKeys(signal, { Escape: close });
  draw();
  return { element, rows: { onOpen, isOpen: (/** @type {T} */ row) => row === current } };
}
