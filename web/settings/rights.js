// What the visitor may do in the settings.

import { access, get, projectsWith } from "../lib/api.js";
import { hasStatus } from "../lib/errors.js";
import { selectField } from "../lib/form.js";
import { param } from "../lib/url.js";

/** Whether the visitor is an admin of a project: by default of the chosen one, or of any if none is chosen. */
export const isAdmin = (project = param("project")) =>
  projectsWith("admin").some((name) => !project || name === project);

let rulesServer = false;

export async function loadRights() {
  const refused = (/** @type {unknown} */ error) => (hasStatus(error, 403) ? false : Promise.reject(error));
  rulesServer = access.scopes.includes("admin") && Boolean(await get("people", { limit: 1 }).catch(refused));
}

/** Whether the visitor is an admin of every project, also of those that come later. */
export const isServerAdmin = () => rulesServer;

/** The field that says in which of an admin's projects something is made. @param {[string, string][]} others */
export function projectChoice(...others) {
  const names = projectsWith("admin");
  /** @type {[string, string][]} */
  const options = [...names.map((name) => /** @type {[string, string]} */ ([name, name])), ...others];
  const field = selectField("Project", "project", options, param("project") || "default");
  field.hidden = options.length < 2;
  return field;
}
