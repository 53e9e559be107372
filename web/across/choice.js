// Turns what a person types for sessions (a name, the start of an id, labels or a selector) into what the API takes.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { param, selectorOf, urlWith } from "../lib/url.js";
import { link } from "../lib/widgets.js";
import { idInUrl, readMatchers, withQuotes, writeSelector } from "../lib/matchers.js";
import { couldStartHash, labelsMeant } from "./labels.js";
import { serviceOf, sessionTable, shortId } from "./sessions.js";

/**
 * @typedef {object} Choice
 * @property {string} value A selector, or the ids of sessions with commas between them.
 * @property {Session} [session] The session, if it is a single one.
 * @property {Session[]} [several] The sessions, if several were given by their ids.
 * @property {string} [rule] How it was chosen, where the text could mean something else. The page must show it.
 */

/** A word such as "add" is far more often a name than the start of an id. */
const ID_START = /^[0-9a-f][0-9a-f-]{3,35}$/i;
const MAX_CANDIDATES = 1000;

/** The text means no session or several. It is the user's to mend, so it is shown with no offer to try again. */
export class Unresolved extends Error {
  /** @param {string} message @param {Child} [candidates] */
  constructor(message, candidates) {
    super(message);
    this.candidates = candidates;
  }
}

/** Shows an `Unresolved`, and throws any other error on. @param {unknown} error */
export function showUnresolved(error) {
  if (!(error instanceof Unresolved)) throw error;
  const notice = h("div", { class: "notice warning", role: "alert" }, h("span", {}, error.message));
  return h("div", { class: "scroll" }, notice, error.candidates);
}

/** " in the project NAME", if one is chosen. */
export const inProject = () => (param("project") ? ` in the project ${param("project")}` : "");

/** Lists sessions of the chosen project. @param {QueryOf<Routes["sessions"]>} query @param {AbortSignal} signal */
export const listSessions = (query, signal) => get("sessions", { project: param("project"), ...query }, signal);

/** @param {string} parameter @param {string} problem @param {[text: string, selector: string][]} choices */
function chooseAmong(parameter, problem, choices) {
  const entries = choices.map(([text, selector]) => h("li", {}, link(urlWith({ [parameter]: selector }), text)));
  return new Unresolved(`${problem} Choose one:`, h("ul", {}, entries));
}

/**
 * Gives a matcher the whole hash, if its value is the start of one.
 * @param {import("../lib/matchers.js").Matcher} matcher @param {AbortSignal} signal
 */
async function withWholeHash(matcher, signal) {
  const { name, operator, value } = matcher;
  if (!["=", "!="].includes(operator) || !couldStartHash(value)) return matcher;
  const selector = writeSelector([{ name, operator: "=~", value: `${value}.*` }]);
  const { items } = await listSessions({ selector, limit: MAX_CANDIDATES }, signal);
  const [first, second] = labelsMeant(items, value, name);
  if (second)
    throw new Unresolved(
      `Several values of ${name} start with “${value}”, such as ${first.value} and ${second.value}.`,
    );
  return { ...matcher, value: first?.value ?? value };
}

/**
 * The selector for labels as chips show them, such as `branch=main commit=9f2c1e7a`. A service's name may go with them.
 * @param {string} text @param {AbortSignal} signal @returns {Promise<Choice | null>}
 */
async function labelled(text, signal) {
  const { matchers, words } = readMatchers(text, { valuesHaveSpaces: true });
  if (matchers.length === 0 || (words && !(await service(words, signal)))) return null;
  if (words) matchers.push({ name: "service_name", operator: "=", value: words });
  return { value: writeSelector(await Promise.all(matchers.map((matcher) => withWholeHash(matcher, signal)))) };
}

/**
 * The selector of the label whose value was given alone, as a commit or a branch often is.
 * @param {string} parameter @param {AbortSignal} signal @returns {Promise<Choice | null>}
 */
async function labelWithValue(parameter, signal) {
  const text = param(parameter);
  const { items } = await listSessions({ search: text, limit: MAX_CANDIDATES }, signal);
  /** @type {[string, string][]} */
  const labels = labelsMeant(items, text).map(({ name, value }) => [`${name}=${value}`, selectorOf(name, value)]);
  if (labels.length > 1) throw chooseAmong(parameter, `“${text}” fits ${labels.length} labels.`, labels);
  return labels.length > 0 ? { value: labels[0][1], rule: `the label ${labels[0][0]}` } : null;
}

/** The sessions that have this name or whose id starts so, newest first. @param {string} text @param {AbortSignal} signal */
async function lookUp(text, signal) {
  const id = idInUrl(text) ?? text;
  const query = { id_prefix: id.toLowerCase(), limit: MAX_CANDIDATES };
  const byId = ID_START.test(id) ? (await listSessions(query, signal)).items : [];
  if (byId[0]?.id === query.id_prefix) return { byId, named: [], isCut: false };
  const found = await listSessions({ search: text, limit: MAX_CANDIDATES }, signal);
  const named = found.items.filter(({ name }) => name === text);
  return { byId, named, isCut: found.next_cursor !== null };
}

/** @param {string} parameter @param {Session[]} candidates */
function ambiguous(parameter, candidates) {
  return new Unresolved(
    `“${param(parameter)}” fits ${format.plural(candidates.length, "session")}. Choose the ${parameter === "selector" ? "one that you mean" : parameter}:`,
    sessionTable(candidates, [], ({ id }) => urlWith({ [parameter]: id })),
  );
}

/** @param {string} text */
function unknown(text) {
  const advice =
    'Give a name, the start of an id, a commit, labels such as branch=main, or a selector such as {host=~"ci-.*"}.';
  return new Unresolved(`No session${inProject()} has the name or id “${text}”. ${advice}`);
}

/** The selector of the service that has this name, if there is one. @param {string} text @param {AbortSignal} signal */
async function service(text, signal) {
  const value = selectorOf("service_name", text);
  const { items } = await listSessions({ selector: value, limit: 1 }, signal);
  return items.length > 0 ? { value, rule: `the service ${text}` } : null;
}

/**
 * The one session that a parameter of the URL names, or null if it names none. A name stands for its newest session.
 * @param {string} parameter @param {AbortSignal} signal
 * @param {Session} [rival] The other side of a comparison, which a name stands for only if no other session has it.
 * @returns {Promise<Choice & {session: Session} | null>}
 */
async function single(parameter, signal, rival) {
  const text = param(parameter);
  const { byId, named, isCut } = await lookUp(text, signal);
  const all = [...byId, ...named.filter(({ id }) => !byId.some((other) => other.id === id))];
  if (all.length === 0) return null;
  if (all.length === 1) return { value: all[0].id, session: all[0] };
  if (byId.length > 0 || named.some(({ project }) => project !== named[0].project)) throw ambiguous(parameter, all);
  const others = named.filter(({ id }) => id !== rival?.id);
  const count = `${isCut ? "at least " : ""}${format.number(named.length)}`;
  const rule = `the newest of ${count} named ${text}${others[0] === named[0] ? "" : " apart from the head"}`;
  return { value: others[0].id, session: others[0], rule };
}

/** The sessions that a list of ids names, newest first. @param {string[]} ids @param {AbortSignal} signal */
async function listed(ids, signal) {
  const found = ids.map(async (id) => {
    const { items } = await listSessions({ id_prefix: id.toLowerCase(), limit: 2 }, signal);
    if (items.length > 1)
      throw new Unresolved(`Several ids start with “${id}”, such as ${items[0].id} and ${items[1].id}.`);
    if (items.length === 0) throw unknown(id);
    return items[0];
  });
  const unique = new Map((await Promise.all(found)).map((session) => [session.id, session]));
  const several = [...unique.values()].sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
  return { value: several.map(({ id }) => id).join(","), several };
}

/**
 * A side of a comparison.
 * @param {string} parameter @param {AbortSignal} signal @param {Session} [rival] @returns {Promise<Choice>}
 */
export async function chooseSide(parameter, signal, rival) {
  const text = param(parameter);
  if (text.startsWith("{")) return { value: withQuotes(text) };
  const ids = text.split(/\s*,\s*/);
  if (ids.length > 1 && ids.every((id) => ID_START.test(id))) return listed(ids, signal);
  const choice =
    (await single(parameter, signal, rival)) ??
    (await labelled(text, signal)) ??
    (await service(text, signal)) ??
    (await labelWithValue(parameter, signal));
  if (!choice) throw unknown(text);
  return choice;
}

/**
 * One session. Labels and selectors stand for their newest.
 * @param {string} parameter @param {AbortSignal} signal @returns {Promise<Choice & {session: Session}>}
 */
export async function chooseSession(parameter, signal) {
  const { value, session, several, rule } = await chooseSide(parameter, signal);
  if (several) throw ambiguous(parameter, several);
  if (session) return { value, session, rule };
  const [newest] = (await listSessions({ selector: value, limit: 1 }, signal)).items;
  if (!newest) throw new Unresolved(`No session${inProject()} matches ${value}.`);
  return { value: newest.id, session: newest, rule: `the newest that matches ${value}` };
}

/**
 * A selector. A session's name or id stands for all the sessions of its service.
 * @param {string} parameter @param {AbortSignal} signal @returns {Promise<Choice>}
 */
export async function chooseSelector(parameter, signal) {
  const text = param(parameter);
  if (text === "" || text.startsWith("{")) return { value: withQuotes(text) };
  const [own, { byId, named }] = await Promise.all([service(text, signal), lookUp(text, signal)]);
  if (own) return own;
  const all = [...byId, ...named];
  if (all.length === 0) {
    const choice = (await labelled(text, signal)) ?? (await labelWithValue(parameter, signal));
    if (!choice) throw unknown(text);
    return choice;
  }
  if (byId.length > 0 && all.length > 1) throw ambiguous(parameter, all);
  const services = [...new Set(all.map(serviceOf))];
  if (services.length > 1) throw severalServices(parameter, services);
  const rule = `the service ${services[0]}, to which ${byId.length > 0 ? shortId(all[0].id) : text} belongs`;
  return { value: selectorOf("service_name", services[0]), rule };
}

/** @param {string} parameter @param {string[]} services */
function severalServices(parameter, services) {
  const problem = `The sessions named “${param(parameter)}” are of ${services.length} services.`;
  return chooseAmong(
    parameter,
    problem,
    services.map((name) => [name, selectorOf("service_name", name)]),
  );
}
