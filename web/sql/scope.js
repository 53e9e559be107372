// The sessions that a query's tables hold.

import { chooseSelector, chooseSession, chooseSide, inProject } from "../across/choice.js";
import { sessionSuggestions, suggestingField } from "../across/fields.js";
import { sessionLink } from "../across/sessions.js";
import * as format from "../lib/format.js";
import { param, params, replaceParams } from "../lib/url.js";
import { badge } from "../lib/widgets.js";

/** @typedef {{parameters: Query, sessions: Session[], description: Child}} Scope */

/** @param {AbortSignal} signal */
export function scopeFields(signal) {
  // The API lets `session` repeat, and the field holds such a list with commas.
  const ids = params("session");
  if (ids.length > 1) replaceParams({ session: ids.join(",") });
  const session = suggestingField("Session", "session", { placeholder: "All, or a name or id", size: 20 });
  const selector = suggestingField("Selector", "selector", { placeholder: 'All, or {branch="main"}', size: 24 });
  void sessionSuggestions(signal).then(({ groups, singles }) => {
    session.suggest(singles);
    selector.suggest(groups);
  });
  return {
    parts: [session.parts, selector.parts],
    values: () => ({ session: session.input.value.trim(), selector: selector.input.value.trim() }),
  };
}

/** @param {AbortSignal} signal @returns {Promise<{sessions: Session[], rule?: string}>} */
async function namedSessions(signal) {
  if (!param("session")) return { sessions: [] };
  const side = await chooseSide("session", signal);
  if (side.several) return { sessions: side.several };
  if (side.session) return { sessions: [side.session], rule: side.rule };
  const { session, rule } = await chooseSession("session", signal);
  return { sessions: [session], rule };
}

/** @param {Session[]} sessions @param {string} selector @returns {Child} */
function describe(sessions, selector) {
  const matching = selector && ` that matches ${selector}`;
  if (sessions.length === 0) return `every session${inProject()}${matching}, live and partial ones too`;
  const unfinished = sessions.filter(({ state }) => state !== "complete").length;
  const named =
    sessions.length === 1
      ? [sessionLink(sessions[0]), unfinished > 0 && [" ", badge(sessions[0].state)]]
      : [format.plural(sessions.length, "session"), unfinished > 0 && ` (${unfinished} not complete)`];
  return [named, selector && `, as far as ${selector} matches`];
}

/** The scope that the URL asks for. @param {AbortSignal} signal @returns {Promise<Scope>} */
export async function chooseScope(signal) {
  const [{ sessions, rule }, selector] = await Promise.all([namedSessions(signal), chooseSelector("selector", signal)]);
  return {
    parameters: { session: sessions.map(({ id }) => id), selector: selector.value, project: param("project") },
    sessions,
    description: [describe(sessions, selector.value), [rule, selector.rule].map((text) => text && ` (${text})`)],
  };
}
