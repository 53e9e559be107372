// Where a name leads: the other views of its session, and the pages that span several.

import { access } from "./api.js";
import { h } from "./dom.js";
import { href, selectorOf } from "./url.js";
import { link } from "./widgets.js";

/**
 * @typedef {object} Subject
 * @property {string} name
 * @property {Schemas["Subject"]} kind
 * @property {string | null} [file]
 * @property {number | null} [line]
 * @property {string | null} [metric]
 */

/**
 * The links from a name in a session.
 * @param {Session} session @param {Subject} subject
 */
export function leads(session, { name, kind }) {
  const selector = selectorOf("service_name", session.labels.service_name ?? session.name);
  const trend = access.scopes.includes("read") && link(href("trend", { selector, name, kind }), "Trend");
  return h("nav", { class: "leads", "aria-label": `Follow ${name}` }, trend);
}
