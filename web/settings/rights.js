// What the visitor may do in the settings.

import { access, projectsWith } from "../lib/api.js";
import { selectField } from "../lib/form.js";
import { param } from "../lib/url.js";

/** Whether the visitor is an admin of a project: by default of the chosen one, or of any if none is chosen. */
export const isAdmin = (project = param("project")) =>
  projectsWith("admin").some((name) => !project || name === project);

/** Whether the visitor is an admin of every project, also of those that come later. */
export const isServerAdmin = () => access.scopes_everywhere.includes("admin");

/** The field that says in which of an admin's projects something is made. @param {[string, string][]} others */
export function projectChoice(...others) {
  const names = projectsWith("admin");
  /** @type {[string, string][]} */
  const options = [...names.map((name) => /** @type {[string, string]} */ ([name, name])), ...others];
  const field = selectField("Project", "project", options, param("project") || "default");
  field.hidden = options.length < 2;
  return field;
}
