// The two sides of a comparison: which sessions each stands for, which of them were used, and why others were not.

import { getSession } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { href, integerParam, param, selectorOf, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { stateSummary } from "../session/overview.js";
import { Unresolved, chooseSide, inProject, listSessions } from "./choice.js";
import { commitOf, serviceOf, sessionLink, sessionTable } from "./sessions.js";

/** @typedef {import("./choice.js").Choice & {label: string, candidates: Session[]}} Chosen */
/** @typedef {Chosen & {coverage: Side, used: Session[]}} Used */
/** @typedef {{base: Used, head: Used}} Sides */

const DEFAULT_SESSIONS = 20;
const MORE_SESSIONS = 100;
const MAX_CANDIDATES = 200;
const LACKS_METRIC = "No such metric, or an older snapshot";

/**
 * @param {string} label @param {import("./choice.js").Choice} choice @param {Query} bounds @param {AbortSignal} signal
 * @returns {Promise<Chosen>}
 */
async function withCandidates(label, choice, bounds, signal) {
  const named = choice.session ? [choice.session] : choice.several;
  if (named) return { ...choice, label, candidates: named };
  const { items } = await listSessions({ selector: choice.value, limit: MAX_CANDIDATES, ...bounds }, signal);
  return { ...choice, label, candidates: items };
}

/** @param {Chosen} side */
function requireSessions({ label, value, candidates }) {
  if (candidates.length === 0) throw new Unresolved(`${label}: no session${inProject()} matches ${value}.`);
}

/** The base of a head that was given alone. @param {Chosen} head @param {AbortSignal} signal */
async function earlierThan({ session }, signal) {
  if (!session) throw new Unresolved("Give a base too. Only a single session is compared with earlier ones by itself.");
  const service = serviceOf(session);
  const choice = { value: selectorOf("service_name", service), rule: `earlier complete sessions of ${service}` };
  const base = await withCandidates("Base", choice, { to: session.created_at, project: session.project }, signal);
  if (base.candidates.some(({ state }) => state === "complete")) return base;
  throw new Unresolved(`No complete session of ${service} is older than this one. Give a base to compare it with.`);
}

/** The sides that the URL names, and the query that compares them. @param {AbortSignal} signal */
export async function chooseSides(signal) {
  const head = await withCandidates("Head", await chooseSide("head", signal), {}, signal);
  requireSessions(head);
  const base = param("base")
    ? await withCandidates("Base", await chooseSide("base", signal, head.session), {}, signal)
    : await earlierThan(head, signal);
  requireSessions(base);
  const base_to = param("base") ? null : head.session?.created_at;
  const rest = { metric: param("metric"), project: param("project"), max_sessions: param("max_sessions") };
  return { base, head, query: { base: base.value, head: head.value, base_to, ...rest } };
}

/** @typedef {Awaited<ReturnType<typeof chooseSides>>} Question */

/**
 * Adds to each side the sessions that an answer rests on.
 * @param {Question} question @param {{base: Side, head: Side}} answer @param {AbortSignal} signal @returns {Promise<Sides>}
 */
export async function usedSides(question, answer, signal) {
  /** @param {Chosen} side @param {Side} coverage */
  async function withUsed(side, coverage) {
    const known = new Map(side.candidates.map((session) => [session.id, session]));
    const used = await Promise.all(coverage.sessions.map(async (id) => known.get(id) ?? getSession(id, signal)));
    return { ...side, coverage, used };
  }
  const [base, head] = await Promise.all([withUsed(question.base, answer.base), withUsed(question.head, answer.head)]);
  return { base, head };
}

/** @param {Used} side @param {Session} session @param {Sides} sides */
function whyLeftOut(side, session, { head }) {
  if (side.several) return LACKS_METRIC;
  if (session.state !== "complete") return "It is not complete";
  if (side !== head && head.candidates.some(({ id }) => id === session.id)) return "It belongs to the head";
  if (!side.used.some(({ project }) => project === session.project)) return "It is in another project";
  if (!side.used.some((used) => serviceOf(used) === serviceOf(session))) return "Its service is not compared";
  if (side !== head && session.counts.open_spans > 0) return "No such metric, or unusually many open spans";
  return LACKS_METRIC;
}

/** The sessions that match a side and were passed over, but not those beyond its limit. @param {Used} side */
function leftOut({ candidates, coverage }) {
  const used = new Set(coverage.sessions);
  const end = coverage.truncated ? candidates.findLastIndex(({ id }) => used.has(id)) + 1 : candidates.length;
  return candidates.slice(0, end).filter(({ id }) => !used.has(id));
}

/** @param {Session[]} sessions Newest first. */
function commitRange(sessions) {
  const [newest, oldest] = [commitOf(sessions[0]), commitOf(sessions[sessions.length - 1])];
  if (sessions.length < 2 || !newest || !oldest) return null;
  if (newest !== oldest) return `commits ${oldest} to ${newest}`;
  return sessions.every((session) => commitOf(session) === newest) && `commit ${newest}`;
}

/** @param {Used} side */
function sideLine(side) {
  const { label, used, rule, coverage, session } = side;
  const listUrl = urlWith({ view: "sessions" });
  const passedOver = Math.max(leftOut(side).length, coverage.skipped);
  const notes = [
    rule,
    side.several && commitRange(used),
    coverage.other_services && h("span", { class: "bad" }, "of other services than the head's"),
    !session && coverage.incomplete > 0 && h("span", { class: "bad" }, `${coverage.incomplete} not complete`),
    coverage.unfinished > 0 && `${format.number(coverage.unfinished)} with unfinished spans`,
    !session && passedOver > 0 && ui.link(listUrl, `${format.number(passedOver)} left out`),
    coverage.truncated && "older ones are cut off",
  ];
  const which = used.length === 1 ? sessionLink(used[0]) : ui.link(listUrl, format.plural(used.length, "session"));
  const rest = notes.filter(Boolean).map((note) => [" · ", note]);
  return h("div", {}, h("strong", {}, label), " ", which, rest);
}

/** Warns of a side that is not complete, since the events that it lacks would look like a change. @param {Used} side */
function incompleteWarning({ label, session }) {
  if (!session || session.state === "complete") return null;
  const why = session.state === "live" ? "The capture is still running." : stateSummary(session).text;
  return h("div", { class: "notice warning" }, h("span", {}, `${label} is ${session.state}. ${why}`));
}

/** The gate judges one session against a selector. @param {Sides} sides */
function checkLink({ base, head }) {
  const url = href("check", { session: head.value, baseline: base.value });
  return head.session && !base.session && !base.several && ui.link(url, "Check for a regression");
}

/** Says what the figures rest on. @param {Sides} sides @param {string} metric */
export function basis({ base, head }, metric) {
  const lines = [
    sideLine(base),
    sideLine(head),
    h("div", {}, h("strong", {}, "Metric"), " ", metric),
    checkLink({ base, head }),
  ];
  return [h("div", { class: "basis" }, lines), incompleteWarning(base), incompleteWarning(head)];
}

/** @param {Used} side */
function cutNote({ coverage, candidates }) {
  const limit = integerParam("max_sessions") ?? DEFAULT_SESSIONS;
  const more = ui.link(urlWith({ max_sessions: MORE_SESSIONS }), `Take up to ${MORE_SESSIONS} a side`);
  if (coverage.truncated)
    return h("p", {}, "Older sessions match too, and are cut off. ", limit < MORE_SESSIONS && more);
  return candidates.length === MAX_CANDIDATES && h("p", {}, `Only the newest ${MAX_CANDIDATES} matches are listed.`);
}

/** @param {Sides} sides */
export function sessionsView(sides) {
  const sections = [sides.head, sides.base].map((side) => {
    const others = leftOut(side);
    /** @type {import("../lib/table.js").Column<Session>} */
    const why = { title: "Why", kind: "text", value: (row) => whyLeftOut(side, row, sides) };
    return [
      ui.section(`${side.label}: ${format.number(side.used.length)} used`, sessionTable(side.used), cutNote(side)),
      others.length > 0 && ui.section(`${side.label}: ${others.length} left out`, sessionTable(others, [why])),
    ];
  });
  return h("div", { class: "scroll prose" }, sections);
}

/**
 * The file to follow a name in, or null if it has only one. A file that has moved has the head's path in a comparison,
 * and the base would not know it.
 * @param {{name: string, file: string | null}} row @param {{name: string, file: string | null}[]} rows
 */
export const fileToFollow = ({ name, file }, rows) =>
  rows.some((other) => other.name === name && other.file !== file) ? file : null;

/**
 * The links from a name on one side. Of several sessions they go to the newest.
 * @param {Used} side @param {import("../lib/leads.js").Subject} subject @param {AbortSignal} signal
 */
export function sideLeads({ label, used }, subject, signal) {
  const title = used.length === 1 ? label : `Newest in ${label.toLowerCase()}`;
  const heading = h("div", {}, h("strong", {}, title), " ", sessionLink(used[0]));
  return h(
    "div",
    { class: "side-leads", role: "group", "aria-label": `In ${label.toLowerCase()}` },
    heading,
    leads(used[0], subject, { signal, except: "compare", whenNone: "That session does not have it." }),
  );
}
