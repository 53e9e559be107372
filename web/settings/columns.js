// Columns and cells that several lists of the settings have.

import { projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href } from "../lib/url.js";
import { link } from "../lib/widgets.js";

/** @template T @typedef {import("../lib/table.js").Column<T>} Column */

/**
 * The columns for the items of a route. A column that is `false` is left out.
 * @template {keyof Routes} R
 * @typedef {Answer<Routes[R]> extends Page<infer Row> ? (Column<Row> | false)[] : never} ColumnsOf
 */

/** A column of a few words. @template T @param {string} title @param {(row: T) => Child} show @returns {Column<T>} */
export const words = (title, show) => ({ title, kind: "text", value: () => null, show });

/** A column of text that may be long. @template T @param {string} title @param {(row: T) => Child} show @returns {Column<T>} */
export const prose = (title, show) => ({ title, kind: "wrap", value: () => null, show });

/** A second line of a cell. @param {Child} text */
export const aside = (text) => Boolean(text) && h("div", { class: "muted" }, text);

/** @param {string} time */
export const past = (time) => h("time", { title: format.date(time) }, format.ago(time));

/** @param {"complete" | "live" | "warning" | "error" | ""} tone @param {string} text */
export const status = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {string | null} id @param {Child} [text] */
export const sessionLink = (id, text) => id && link(href(`sessions/${id}`), text ?? h("code", {}, id.slice(0, 8)));

/** @param {Record<string, unknown>} values */
export const assignments = (values) =>
  Object.entries(values)
    .map(([name, value]) => `${name}=${format.text(value)}`)
    .join(", ");

/**
 * It is left out for a visitor who has only one project.
 * @param {string} none What a row with no project stands for.
 * @returns {Column<{project: string | null}> | false}
 */
export const projectColumn = (none = "") =>
  projectsWith("read").length > 1 && words("Project", (row) => row.project ?? none);
