// Finds the span that a bar, a link or the URL stands for. Most spans have no id, so one is known by its track, times,
// name and depth, and by its place among its twins, which are alike in all of those.

import * as format from "../lib/format.js";
import { MAX_PAGE, allPages } from "../lib/paging.js";
import { isSameTime, preferring } from "./tiles.js";

/** @import { Choice } from "./scene.js" */
/** @import { Member, Outline, Source } from "./source.js" */
/** @typedef {Span & {start_ns: number}} TimedSpan */

/**
 * @typedef {object} Found
 * @property {Member} member
 * @property {TimedSpan} span In its session's own times.
 * @property {Choice} choice
 * @property {TimedSpan[]} twins It is one of them.
 */

/** @param {Span} span @returns {span is TimedSpan} */
export const isTimed = (span) => span.start_ns !== null;

/** @param {Member} member @param {QueryOf<SessionRoutes["spans"]>} query */
export async function allSpans({ get }, query) {
  return (await allPages((cursor) => get("spans", { ...query, limit: MAX_PAGE, cursor }))).items.filter(isTimed);
}

/** The query for what starts at a time. @param {number} ns */
export const startingAt = (ns, roundingNs = 0) => ({
  from_ns: ns - roundingNs,
  to_ns: ns + roundingNs + 1,
  range: "starts",
});

/** All that tells two spans apart, without what changes while a session is live. @param {Span} span */
export const fingerprint = (span) => JSON.stringify({ ...span, elapsed_ns: undefined, self_ns: undefined });

/** @param {Span} a @param {Span} b */
export const isTwin = (a, b) =>
  a.start_ns === b.start_ns &&
  a.duration_ns === b.duration_ns &&
  a.name === b.name &&
  a.depth === b.depth &&
  a.track === b.track;

/** A span on the axis. @param {Member} member @param {TimedSpan} span @returns {Promise<Choice>} */
export async function choiceOf(
  { session, toAxis, laneIds },
  { track, start_ns, duration_ns, elapsed_ns, name, depth },
) {
  const start = toAxis(start_ns);
  const duration = duration_ns === null ? null : toAxis(start_ns + duration_ns) - start;
  return {
    track: (await laneIds()).get(track) ?? track,
    start_ns: start,
    duration_ns: duration,
    elapsed_ns,
    isCutOff: session.cut && typeof elapsed_ns === "number",
    name,
    depth,
  };
}

/** @param {Member} member @param {TimedSpan} span @param {TimedSpan[]} neighbours They include it. @returns {Promise<Found>} */
export async function foundAmong(member, span, neighbours) {
  const twins = neighbours.filter((other) => isTwin(other, span));
  return { member, span, twins, choice: { ...(await choiceOf(member, span)), nth: twins.indexOf(span) } };
}

/**
 * The sessions that may hold a lane's span, each with its own id for the track. A span is in the part of a recording in
 * which it ends, so the last part that has begun by then comes first.
 * @param {Source} source @param {Outline} outline @param {string} lane @param {number} endNs
 */
async function* ownersOf(source, { members, roundingNs }, lane, endNs) {
  const owners = members.filter((member) => source.mayOwn(member, lane));
  const index = Math.max(
    0,
    owners.findLastIndex(({ toAxis }) => toAxis(0) <= endNs + roundingNs),
  );
  for (const member of [owners[index], owners[index - 1], ...owners.slice(index + 1)].filter(Boolean)) {
    const [track] = [...(await member.laneIds())].find(([, id]) => id === lane) ?? [];
    if (track !== undefined) yield { member, track };
  }
}

/** @param {TimedSpan[]} spans Those that start with the choice. @param {Choice} choice @param {Member} member @param {number} roundingNs */
function pick(spans, { name, duration_ns, depth, nth = 0 }, { toAxis }, roundingNs) {
  // A bar's name is cut short, and in a large session it is that of the span's site.
  const isNamed = (/** @type {Span} */ span) => !name || span.name.startsWith(name) || span.site_name === name;
  /** @param {TimedSpan} span */
  const lasts = ({ start_ns: start, duration_ns: own }) =>
    isSameTime(own === null ? null : toAxis(start + own) - toAxis(start), duration_ns, 2 * roundingNs);
  // A choice with no duration may be a span that has ended since.
  let left = spans.filter((span) => (isNamed(span) && duration_ns === null) || lasts(span));
  if (name) left = preferring(preferring(left, isNamed), (span) => span.name === name);
  left = preferring(
    preferring(left, (span) => span.depth === depth),
    lasts,
  );
  left.sort((a, b) => (a.depth ?? 0) - (b.depth ?? 0));
  return left[nth] ?? left.at(0);
}

/** @param {Source} source @param {Outline} outline @param {Choice} choice @returns {Promise<Found | undefined>} */
export async function findSpan(source, outline, choice) {
  const { track: lane, start_ns, duration_ns } = choice;
  for await (const { member, track } of ownersOf(source, outline, lane ?? "", start_ns + (duration_ns ?? 0))) {
    // What was still running where a part of a recording ends is listed only among the open spans.
    for (const open of duration_ns === null ? [null, true] : [null]) {
      const query = { track, open, ...startingAt(member.toOwn(start_ns), outline.roundingNs) };
      const spans = (await allSpans(member, query)).filter((span) => span.track === track);
      const span = pick(spans, choice, member, outline.roundingNs);
      if (span) return foundAmong(member, span, spans);
    }
  }
  return undefined;
}

/** The spans of a track that last through a time, outermost first. @param {Member} member @param {string} track @param {number} ns */
export async function spansAt(member, track, ns) {
  const touching = (await allSpans(member, { track, from_ns: ns - 1, to_ns: ns + 1 })).filter(
    (span) => span.track === track && (span.open || span.start_ns + (span.duration_ns ?? 0) >= ns),
  );
  // A span that ends at that very time counts only if no other is there.
  const spans = preferring(
    touching,
    (span) => span.start_ns === ns || span.start_ns + (span.duration_ns ?? Infinity) > ns,
  );
  return spans.sort((a, b) => (a.depth ?? 0) - (b.depth ?? 0));
}

/**
 * The span at a flow's end: the one with that id, or else the innermost.
 * @param {Source} source @param {Outline} outline @param {FlowEnd} end @returns {Promise<Found | undefined>}
 */
export async function findSpanAt(source, outline, { track: lane, time_ns, span_id }) {
  for await (const { member, track } of ownersOf(source, outline, lane, time_ns)) {
    const spans = await spansAt(member, track, member.toOwn(time_ns));
    const span = spans.find(({ id }) => id === span_id) ?? spans.at(-1);
    if (span) return foundAmong(member, span, spans);
  }
  return undefined;
}

/** @param {string} what @param {string | null} track @param {number} ns */
export const noneAt = (what, track, ns) =>
  `There is no ${what} at ${format.offset(ns, 1)}${track ? ` on ${track}` : ""}.`;
