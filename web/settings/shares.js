// The share links of all sessions.

import { get, getSession } from "../lib/api.js";
import { hasStatus } from "../lib/errors.js";
import * as format from "../lib/format.js";
import { isForDownload } from "../session/share.js";
import { past, projectColumn, prose, sessionLink, status, words } from "./columns.js";
import { pagedList } from "./list.js";
import { isAdmin } from "./rights.js";

/** @import { ColumnsOf } from "./columns.js" */

/** A session may be deleted between the two requests. @param {string} id @param {AbortSignal} signal */
const nameOf = (id, signal) =>
  getSession(id, signal).then(
    ({ name }) => name,
    (error) => (hasStatus(error, 404) ? id : Promise.reject(error)),
  );

/** @param {AbortSignal} signal */
export function sharesTab(signal) {
  /** A link has only its session's id. @type {Map<string, string>} */
  const names = new Map();

  /** @param {Query} query */
  async function load(query) {
    const page = await get("shares", query, signal);
    const items = page.items.filter((share) => !isForDownload(share));
    const unnamed = new Set(items.map(({ session }) => session).filter((id) => !names.has(id)));
    await Promise.all([...unnamed].map(async (id) => names.set(id, await nameOf(id, signal))));
    return { ...page, items };
  }

  return pagedList(signal, {
    name: "shares",
    title: isAdmin() ? "Share links" : "Your share links",
    about: "A link opens one session with no token. The server keeps only its hash, so it cannot be copied from here.",
    load,
    columns: /** @type {ColumnsOf<"shares">} */ ([
      prose("Session", (row) => sessionLink(row.session, names.get(row.session))),
      projectColumn(),
      prose("Made by", (row) => [
        row.made_by,
        !row.works && [" ", status("warning", "has no role, so it does not work")],
      ]),
      words("Shows", (row) => (row.include_private ? "also the command and output" : "only the profile")),
      words("Created", (row) => row.created_at && past(row.created_at)),
      words("Expires", (row) => format.date(row.expires_at)),
    ]),
    empty: "There is no share link. To make one, open a session and choose Share.",
    remove: {
      verb: "Withdraw",
      what: (row) => `the link to ${names.get(row.session)}`,
      consequence: () => "Whoever has it can no longer open the session.",
      route: (row) => `shares/${row.id}`,
    },
  }).element;
}
