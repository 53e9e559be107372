// An answer as a table.

import { sessionHref, shortId } from "../across/sessions.js";
import { h } from "../lib/dom.js";
import { filePath } from "../lib/path.js";
import { table } from "../lib/table.js";
import { integerParam, param } from "../lib/url.js";
import { link, muted } from "../lib/widgets.js";
import { isNumber, readable } from "./values.js";

/** @import { Column } from "../lib/table.js" */
/** @import { Rows } from "./answer.js" */
/** @import { Cell, Field } from "./parser.js" */

const SESSION_ID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const SESSION_COLUMN = /^(session_)?id(_\d+)?$/;
/** More text than this is shown only among the exact values. */
const MAX_TEXT_LENGTH = 5000;
const MAX_ROWS_AT_ONCE = 200;
const CELLS_AT_ONCE = 5000;

/** @param {Field} field @param {Cell} cell @param {boolean} isExact */
function show(field, cell, isExact) {
  if (cell === null) return muted(h("i", {}, "null"));
  if (SESSION_COLUMN.test(field.name) && SESSION_ID.test(cell))
    return link(sessionHref(cell), h("span", { class: "code", title: cell }, isExact ? cell : shortId(cell)));
  if (isNumber(field)) return isExact ? cell : h("span", { title: cell }, readable(field, cell));
  if (isExact) return h("div", { class: "cell whole" }, cell);
  const text = cell.length > MAX_TEXT_LENGTH ? `${cell.slice(0, MAX_TEXT_LENGTH)}…` : cell;
  if (text.includes("\n")) return h("div", { class: "code lines" }, text);
  return h("div", { class: "cell", title: text }, field.name === "file" ? filePath(text) : text);
}

/** @param {Rows} answer @param {((index: number) => void) | null} open Opens a row on the timeline, if rows can be. */
export function grid({ fields, rows }, open) {
  const isExact = Boolean(param("exact"));
  /** @type {Column<number>[]} */
  const columns = fields.map((field, at) => ({
    title: field.name,
    kind: isNumber(field) ? undefined : "text",
    value: (index) => rows[index][at],
    show: (index) => show(field, rows[index][at], isExact),
  }));
  // An empty last column takes the width that is left over, so that the others stay together.
  return table([...rows.keys()], [...columns, { title: "", kind: "wrap", value: () => null }], {
    rowsAtOnce: Math.min(MAX_ROWS_AT_ONCE, Math.ceil(CELLS_AT_ONCE / fields.length)),
    // A drag that selects text ends with a click too.
    onOpen: open ? (index) => getSelection()?.type !== "Range" && open(index) : undefined,
    isOpen: (index) => index === integerParam("row"),
    revealsOpen: true,
  });
}
