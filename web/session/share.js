// Links that open one session without a token.

import { request } from "../lib/api.js";

/**
 * @param {Session} session @param {number} seconds
 * @param {boolean} includePrivate Whether the link also reads the command, the output and the original.
 * @returns {Promise<Schemas["CreatedShare"]>}
 */
export async function share({ id }, seconds, includePrivate) {
  /** @type {Schemas["NewShare"]} */
  const link = { expires_in_seconds: seconds, include_private: includePrivate };
  const body = new Blob([JSON.stringify(link)], { type: "application/json" });
  return (await request(`sessions/${id}/shares`, {}, { method: "POST", body })).json();
}
