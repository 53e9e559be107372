// Where a name leads: the other views of its session, and the pages that span several.

import { get, projectsWith, sessionGetter } from "./api.js";
import { fill, h } from "./dom.js";
import { placesOf } from "./places.js";
import { describe, isAbort } from "./tasks.js";
import { href, param, range, selectorOf, viewHref } from "./url.js";
import { link, muted } from "./widgets.js";

/**
 * @typedef {object} Subject
 * @property {string} name A pool goes by the name of its counter.
 * @property {Schemas["Subject"]} kind
 * @property {string | null} [file]
 * @property {number | null} [line]
 * @property {string | null} [metric]
 */

/** @typedef {{title: string, url: string}} Lead */

const MAX_REMEMBERED = 100;
/** The leads that were last found, which keeps the links in place while a live view redraws. @type {Map<string, Lead[]>} */
const remembered = new Map();

/** @param {Session} session */
const isOpen = ({ id }) => location.pathname === new URL(href(`sessions/${id}`)).pathname;

/** @param {Session} session @param {Subject} subject @param {AbortSignal} signal @returns {Promise<Lead[]>} */
async function acrossSessions(session, { name, kind, file, metric }, signal) {
  const readable = projectsWith("read");
  if (!readable.includes(session.project)) return [];
  const selector = selectorOf("service_name", session.labels.service_name ?? session.name);
  const project = readable.length > 1 ? session.project : null;
  const ofFunction = kind === "function" ? { metric, file } : {};
  const trend = { title: "Trend", url: href("trend", { selector, name, kind, ...ofFunction, project }) };
  if (kind !== "span" && kind !== "function") return [trend];
  const query = { selector, project, state: "complete", to: session.created_at, limit: 2 };
  const earlier = (await get("sessions", query, signal)).items.filter(({ id }) => id !== session.id);
  const url = href("compare", { head: session.id, name, metric: ofFunction.metric, project });
  return earlier.length > 0 ? [trend, { title: "Compare", url }] : [trend];
}

/**
 * @param {Session} session @param {Subject} subject @param {{signal: AbortSignal, except?: string}} options
 * @returns {Promise<Lead[]>}
 */
async function findLeads(session, subject, { signal, except }) {
  const kept = isOpen(session) ? { range: range(), metric: param("metric") } : { range: null, metric: null };
  /** @param {string} view @param {Query} query */
  const urlOf = (view, query) =>
    isOpen(session)
      ? viewHref(view, { ...kept.range, metric: kept.metric, ...query })
      : href(`sessions/${session.id}`, { view, ...query });
  const scope = { session, get: sessionGetter(session.id, signal), range: kept.range };
  const { places, measured } = await placesOf(scope, { ...subject, metric: subject.metric || kept.metric });
  return [
    ...places
      .filter(({ view }) => view !== except)
      .map(({ title, view, query }) => ({ title, url: urlOf(view, query) })),
    ...(measured ? await acrossSessions(session, measured, signal) : []),
  ];
}

/**
 * The links from a name in a session. Each appears once the server has confirmed that it will show something.
 * In the open session they keep the range, the metric and a share link's secret.
 * @param {Session} session @param {Subject} subject
 * @param {{signal?: AbortSignal, except?: string}} options `except` is a view to leave out, such as the caller's own.
 */
export function leads(session, subject, { signal = new AbortController().signal, except } = {}) {
  const element = h("nav", { class: "leads", "aria-label": `Follow ${subject.name}`, "aria-busy": "true" });
  const key = JSON.stringify([session.id, subject, except, location.href]);
  const draw = (/** @type {Lead[]} */ found) =>
    fill(
      element,
      found.map(({ title, url }) => link(url, title)),
    );
  const known = remembered.get(key);
  draw(known ?? []);

  /** @param {Lead[]} found */
  function update(found) {
    if (remembered.size >= MAX_REMEMBERED) remembered.clear();
    remembered.set(key, found);
    if (JSON.stringify(found) !== JSON.stringify(known)) draw(found);
  }

  void findLeads(session, subject, { signal, except })
    .then(update, (error) => isAbort(error) || fill(element, muted(`No links for now. ${describe(error)}`)))
    .finally(() => (element.ariaBusy = "false"));
  return element;
}
