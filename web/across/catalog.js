// The metrics and the names that sessions have, for the lists and suggestions of a form.

import { sessionGetter } from "../lib/api.js";
import { SPAN_METRICS } from "../lib/metrics.js";

/** @typedef {Schemas["Subject"]} Kind */
/** @typedef {SessionAnswer<"metrics">["items"][number]} Metric */

/** A selector may match thousands of sessions, so only the newest few of each sort are asked. */
const PER_SORT = 3;
/** Names take several requests for each session. */
const PER_SORT_FOR_NAMES = 2;
const MAX_ASKED = 12;
const MAX_NAMES = 300;

/** @param {Session[]} sessions Newest first. */
function representatives(sessions, perSort = PER_SORT) {
  const useful = sessions.filter(({ state }) => state !== "empty");
  const sorts = [
    ...Map.groupBy(useful, ({ name, format, counts }) => `${format} ${counts.samples > 0} ${name}`).values(),
  ];
  const rounds = Array.from({ length: perSort }, (_, index) => sorts.flatMap((sort) => sort.slice(index, index + 1)));
  return rounds.flat().slice(0, MAX_ASKED);
}

/**
 * Asks several things at once. One that fails adds nothing, since suggestions must not keep the answer from showing.
 * @template T @param {(Promise<T[]> | false)[]} requests
 */
async function gather(requests) {
  const results = await Promise.allSettled(requests);
  return results.flatMap((result) => (result.status === "fulfilled" && result.value) || []);
}

/**
 * The names of the sessions' metrics.
 * @param {Session[]} sessions @param {AbortSignal} signal @param {{isSampled?: boolean}} options
 */
export async function metricsOf(sessions, signal, { isSampled = false } = {}) {
  /** @param {Session} session */
  async function ask({ id, counts }) {
    const { items } = await sessionGetter(id, signal)("metrics", { limit: MAX_NAMES });
    const isOfSpans = (/** @type {Metric} */ { name }) => counts.spans > 0 && SPAN_METRICS.includes(name);
    return items.filter((metric) => !isSampled || !isOfSpans(metric)).map(({ name }) => name);
  }
  const asked = representatives(sessions.filter(({ counts }) => !isSampled || counts.samples > 0));
  return [...new Set(await gather(asked.map(ask)))];
}

/** @param {Session} session @param {AbortSignal} signal */
function namesIn({ id, counts }, signal) {
  const get = sessionGetter(id, signal);
  const limit = MAX_NAMES;
  /** @param {Kind} kind */
  const as = (kind) => (/** @type {{items: {name: string}[]}} */ page) =>
    page.items.map(({ name }) => ({ name, kind }));
  const pools = (/** @type {SessionAnswer<"memory">} */ { items }) =>
    as("pool")({ items: items.map(({ counter }) => ({ name: counter })) });
  return gather([
    counts.spans > 0 && get("stats", { limit }).then(as("span")),
    counts.samples > 0 && get("top", { limit, sort: "total" }).then(as("function")),
    get("counters", { limit }).then(as("counter")),
    counts.frames > 0 && get("frames", { limit, slowest: 0 }).then(as("frame")),
    counts.lock_waits > 0 && get("locks", { limit, slowest: 0 }).then(as("lock")),
    counts.allocations > 0 && get("memory", { limit, stacks: 0 }).then(pools),
  ]);
}

/**
 * The costliest names of the newest sessions, each with what it is the name of.
 * @param {Session[]} sessions @param {AbortSignal} signal @returns {Promise<Map<string, Kind[]>>}
 */
export async function namesOf(sessions, signal) {
  const found = await gather(representatives(sessions, PER_SORT_FOR_NAMES).map((session) => namesIn(session, signal)));
  const byName = Map.groupBy(
    [...found, { name: "duration", kind: /** @type {Kind} */ ("session") }],
    ({ name }) => name,
  );
  return new Map([...byName].map(([name, all]) => [name, [...new Set(all.map(({ kind }) => kind))]]));
}
