// Where a name leads: the other views of its session, and the pages that span several.

import { get, projectsWith, sessionGetter } from "./api.js";
import { fill, h } from "./dom.js";
import { placesOf } from "./places.js";
import { describe, isAbort } from "./tasks.js";
import { href, param, range as rangeInUrl, selectorOf, sessionInUrl, viewHref } from "./url.js";
import { link, muted } from "./widgets.js";

/**
 * @typedef {object} Subject
 * @property {string} name A pool goes by the name of its counter.
 * @property {Schemas["Subject"]} kind
 * @property {string | null} [file]
 * @property {number | null} [line]
 * @property {string | null} [metric]
 * @property {string | null} [stat] What its trend shows, if not the usual statistic.
 */

/** @import { Scope } from "./places.js" */
/** @typedef {{view: string, title: string, url: string}} Lead `view` is a view of the session, or a page. */

const MAX_REMEMBERED = 100;
/** The leads that were last found, which keeps the links in place while a live view redraws. @type {Map<string, Lead[]>} */
const remembered = new Map();

/** @param {Session} session */
const isOpen = ({ id }) => sessionInUrl() === id;

/** @param {Session} session @param {Subject} subject @param {AbortSignal} signal @returns {Promise<Lead[]>} */
async function acrossSessions(session, { name, kind, file, metric, stat }, signal) {
  const readable = projectsWith("read");
  if (!readable.includes(session.project)) return [];
  const selector = selectorOf("service_name", session.labels.service_name ?? session.name);
  const project = readable.length > 1 ? session.project : null;
  const ofFunction = kind === "function" ? { metric, file } : {};
  const trend = {
    view: "trend",
    title: "Trend",
    url: href("trend", { selector, name, kind, stat, ...ofFunction, project }),
  };
  if (kind !== "span" && kind !== "function") return [trend];
  const query = { selector, project, state: "complete", to: session.created_at, limit: 2 };
  const earlier = (await get("sessions", query, signal)).items.filter(({ id }) => id !== session.id);
  const url = href("compare", { head: session.id, name, ...ofFunction, project });
  return earlier.length > 0 ? [trend, { view: "compare", title: "Compare", url }] : [trend];
}

/**
 * @param {Session} session @param {Subject} subject @param {{signal: AbortSignal, except?: string, range: Scope["range"]}} options
 * @returns {Promise<Lead[]>}
 */
async function findLeads(session, subject, { signal, except, range }) {
  const metric = isOpen(session) ? param("metric") : null;
  /** @param {string} view @param {Query} query */
  const urlOf = (view, query) =>
    isOpen(session)
      ? viewHref(view, { ...range, metric, ...query })
      : href(`sessions/${session.id}`, { view, ...range, ...query });
  const scope = { session, get: sessionGetter(session.id, signal), range };
  const { places, measured } = await placesOf(scope, { ...subject, metric: subject.metric || metric });
  const found = [
    ...places.map(({ view, title, query }) => ({ view, title, url: urlOf(view, query) })),
    ...(measured ? await acrossSessions(session, measured, signal) : []),
  ];
  return found.filter(({ view }) => view !== except);
}

/**
 * The links from a name in a session. Each appears once the server has confirmed that it will show something.
 * In the open session they keep the range, the metric and a share link's secret.
 * @param {Session} session @param {Subject} subject
 * @param {object} options
 * @param {AbortSignal} [options.signal]
 * @param {string} [options.except] A view or a page to leave out, such as the caller's own.
 * @param {Scope["range"]} [options.range] Takes the place of the URL's range.
 * @param {Child} [options.more] The caller's own links, which follow the others.
 * @param {string} [options.whenNone] What to say if the name leads nowhere.
 */
export function leads(session, subject, options = {}) {
  const { signal = new AbortController().signal, except, more, whenNone } = options;
  const { range = isOpen(session) ? rangeInUrl() : null } = options;
  const element = h("nav", { class: "leads", "aria-label": `Follow ${subject.name}`, "aria-busy": "true" });
  const key = JSON.stringify([
    session.id,
    subject,
    except,
    range,
    param("metric"),
    param("project"),
    location.pathname,
    location.hash,
  ]);
  const draw = (/** @type {Lead[]} */ found) =>
    fill(
      element,
      found.map(({ title, url }) => link(url, title)),
      more,
    );
  const known = remembered.get(key);
  draw(known ?? []);

  /** @param {Lead[]} found */
  function update(found) {
    if (remembered.size >= MAX_REMEMBERED) remembered.clear();
    remembered.set(key, found);
    if (JSON.stringify(found) !== JSON.stringify(known)) draw(found);
    if (found.length === 0 && whenNone) fill(element, muted(whenNone));
  }

  void findLeads(session, subject, { signal, except, range })
    .then(update, (error) => isAbort(error) || fill(element, muted(`No links for now. ${describe(error)}`)))
    .finally(() => (element.ariaBusy = "false"));
  return element;
}
