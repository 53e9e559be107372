// Changing and deleting sessions.

import { change, projectsWith } from "../lib/api.js";
import { confirmed } from "../lib/dialog.js";
import { hasStatus } from "../lib/errors.js";
import * as format from "../lib/format.js";

/** @typedef {{name?: string, labels?: Record<string, string | null>, pinned?: boolean}} Update A null removes a label. */

const MAX_NAMES_IN_QUESTION = 5;
const PINNED = "it is pinned; unpin it to delete it";

/** The parts of a recording share one name. @param {Session} session */
export const fullName = ({ name, part }) => (part ? `${name} (part ${part.number})` : name);

/** @param {Session} session */
export const mayEdit = (session) => projectsWith("edit").includes(session.project);

/** @param {Session} session @param {Update} update @returns {Promise<Session>} */
export const updateSession = ({ id }, update) => change("PATCH", `sessions/${id}`, update);

/** It never forces, so the server also refuses a session that was pinned a moment ago. @param {Session} session */
export async function deleteSession({ id, pinned }) {
  if (pinned) throw new Error(PINNED);
  await change("DELETE", `sessions/${id}`).catch((error) => {
    throw hasStatus(error, 409) ? new Error(PINNED) : error;
  });
}

/** @param {Session[]} sessions @param {(string | false)[]} remarks */
export function confirmDeletion(sessions, ...remarks) {
  const isOne = sessions.length === 1;
  const names = sessions.slice(0, MAX_NAMES_IN_QUESTION).map(fullName);
  const others = sessions.length - names.length;
  const explanation = [
    !isOne && `${names.join(", ")}${others > 0 ? ` and ${format.number(others)} more` : ""}.`,
    "This cannot be undone.",
    sessions.some(({ state }) => state === "live") && "A capture that is still running stops.",
    ...remarks,
  ];
  const what = isOne ? names[0] : format.plural(sessions.length, "session");
  return confirmed(`Delete ${what}?`, explanation.filter(Boolean).join(" "), "Delete");
}
