// How the pages that span several sessions name and list them.

import { projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { href } from "../lib/url.js";
import { badge, link, muted } from "../lib/widgets.js";

/** @typedef {Pick<Session, "id" | "name" | "labels" | "state" | "created_at"> & {project?: string}} Listed */

const SHORT_ID_LENGTH = 8;
const ROWS_AT_ONCE = 25;

/** @param {string} id */
export const shortId = (id) => id.slice(0, SHORT_ID_LENGTH);

/** @param {string} id */
export const sessionHref = (id) => href(`sessions/${id}`);

/** @param {Pick<Session, "name" | "labels">} session */
export const serviceOf = ({ name, labels }) => labels.service_name ?? name;

/** A hash is shortened. Any other text stays whole, since its end may be what tells it apart. @param {string} text */
export const shortHash = (text) => (/^[0-9a-f]{12,}$/i.test(text) ? shortId(text) : text);

/** @param {Pick<Session, "labels">} session */
export const commitOf = ({ labels }) => (labels.commit ? shortHash(labels.commit) : null);

/** A link with what tells a session from others of its name. @param {Listed} session */
export function sessionLink(session) {
  const commit = commitOf(session);
  const details = [shortId(session.id), commit && `commit ${commit}`, format.ago(session.created_at)];
  return h("span", {}, link(sessionHref(session.id), session.name), " ", muted(details.filter(Boolean).join(", ")));
}

/**
 * @template {Listed} T
 * @param {T[]} sessions @param {import("../lib/table.js").Column<T>[]} columns They follow the name.
 * @param {(session: T) => string} urlOf
 */
export function sessionTable(sessions, columns = [], urlOf = ({ id }) => sessionHref(id)) {
  const hasProjects = projectsWith("read").length > 1 && sessions.some(({ project }) => project);
  /** @type {(import("../lib/table.js").Column<T> | false)[]} */
  const all = [
    { title: "Session", kind: "name", value: (row) => row.name, show: (row) => link(urlOf(row), row.name) },
    ...columns,
    sessions.some(commitOf) && { title: "Commit", kind: "text", value: commitOf },
    { title: "Id", kind: "text", value: (row) => shortId(row.id) },
    hasProjects && { title: "Project", kind: "text", value: (row) => row.project ?? null },
    { title: "State", kind: "text", value: (row) => row.state, show: (row) => badge(row.state) },
    { title: "Created", value: (row) => format.date(row.created_at) },
  ];
  const shown = all.filter((column) => column !== false);
  return h("div", { class: "sideways" }, table(sessions, shown, { rowsAtOnce: ROWS_AT_ONCE }));
}
