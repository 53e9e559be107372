// The timeline of several sessions, which the server has put on one axis.

import { get, getSession, sessionGetter } from "../lib/api.js";
import { MAX_PAGE, allPages } from "../lib/paging.js";
import { isAbort, poll } from "../lib/tasks.js";
import { link } from "../lib/widgets.js";
import { alignmentNote } from "./alignment.js";
import { blankLane, fullRange } from "./lanes.js";
import { sessionTimelineHref } from "./links.js";
import { endOfRun } from "./source.js";
import { loadBars, spanLane } from "./tiles.js";

/** @import { Lane } from "./lanes.js" */
/** @import { Member, Outline, Source } from "./source.js" */
/** @typedef {Answer<Routes["timeline"]>} Axis */
/** @typedef {Axis["sessions"][number]} Aligned */
/** @typedef {{selector: string, session: string[], offset: string[], project: string}} Wanted */
/** @typedef {Pick<Context, "signal" | "onChange">} Visit */

const LIVE_PAUSE_MS = 1000;
/** Once all have ended, a selector is asked only every so many pauses whether another session has joined. */
const IDLE_PAUSES = 5;
const MAX_SESSIONS = 1000;
/** The server scales times in whole numbers, and this page in floating point. */
const ROUNDING_NS = 2;

/** @param {Wanted} wanted @param {AbortSignal} signal */
async function sessionsOf({ selector, session, project }, signal) {
  if (session.length > 0) return Promise.all(session.map((id) => getSession(id, signal)));
  const getPage = (/** @type {string | null} */ cursor) =>
    get("sessions", { selector, project, limit: MAX_SESSIONS, cursor }, signal);
  return (await allPages(getPage, (sessions) => sessions.length >= MAX_SESSIONS)).items;
}

/**
 * A thread goes on through the parts of a recording by its id, since a part may name and number it differently.
 * @param {Context["get"]} getOwn @param {Aligned} aligned @param {Axis} axis
 */
async function laneIdsOf(getOwn, { process_id, part }, axis) {
  const lanes = axis.items.filter((track) => track.process_id === process_id);
  const { items } = await allPages((cursor) => getOwn("tracks", { limit: MAX_PAGE, cursor }));
  /** @param {(typeof items)[number]} track */
  function laneOf({ id, name, tid, pid, kind }) {
    const alike =
      part === null
        ? []
        : lanes.filter(
            (it) => it.tid === tid && it.pid === pid && it.kind === kind && (tid !== null || it.name === name),
          );
    return alike.length === 1 ? alike[0].id : `${process_id}/${id}`;
  }
  return new Map(items.map((track) => [track.id, laneOf(track)]));
}

/** @param {Session} session @param {Aligned} aligned @param {Axis} axis @param {Visit} visit @returns {Member} */
function memberOf(session, aligned, axis, visit) {
  const [offset, rate] = [aligned.offset_ns ?? 0, aligned.rate ?? 1];
  const getOwn = sessionGetter(session.id, visit.signal);
  const toAxis = (/** @type {number} */ ns) => offset + Math.floor(ns * rate);
  /** @type {Promise<Map<string, string>> | undefined} */
  let ids;
  /** @param {number} ns */
  function toOwn(ns) {
    let own = Math.floor((ns - offset) / rate) - 1;
    // A few steps undo the rounding. They are counted, because adding one does not change a very large number.
    for (let steps = 0; steps < 4 && toAxis(own) < ns; steps++) own++;
    return own;
  }
  /** @param {unknown} error */
  function forget(error) {
    ids = undefined;
    return Promise.reject(error);
  }
  return {
    ...visit,
    session,
    get: getOwn,
    toAxis,
    toOwn,
    laneIds: () => (ids ??= laneIdsOf(getOwn, aligned, axis).catch(forget)),
  };
}

/** A heading for each process, and under it its tracks. @param {Axis} axis @param {Map<string, Session>} sessions */
function lanesOf(axis, sessions) {
  const tracks = Map.groupBy(axis.items, ({ process_id }) => process_id);
  /** @type {Lane[]} */
  const lanes = [];
  for (const [id, parts] of Map.groupBy(axis.sessions, ({ process_id }) => process_id)) {
    if (parts[0].offset_ns === null) continue;
    const { process } = parts[0];
    const hasOpenSpans = parts.some((part) => part.part !== null || sessions.get(part.id)?.counts.open_spans);
    const own = (tracks.get(id) ?? []).filter(({ spans }) => spans > 0 || hasOpenSpans);
    const gaps = axis.gaps.flatMap(({ process_id, from_ns, to_ns }) =>
      process_id === id && from_ns !== null && to_ns !== null ? [{ from_ns, to_ns }] : [],
    );
    const note = [alignmentNote(parts, axis), own.length === 0 && "no spans"].filter(Boolean).join(" · ");
    lanes.push({ ...blankLane(id, process, note), kind: "process" });
    for (const track of own) {
      const lane = spanLane(track, track.id.slice(id.length + 1), track.process !== process && track.process);
      lanes.push({ ...lane, parent: id, gaps });
    }
  }
  return lanes;
}

/** @param {Axis} axis @param {Map<string, Session>} sessions @param {Visit} visit @returns {Outline} */
function outlineOf(axis, sessions, visit) {
  const members = axis.sessions.flatMap((aligned) => {
    const session = sessions.get(aligned.id);
    return session && aligned.offset_ns !== null ? [memberOf(session, aligned, axis, visit)] : [];
  });
  const unfinished = members.filter(({ session }) => session.counts.open_spans > 0);
  const last_ns = Math.max(axis.to_ns - 1, ...unfinished.map(({ session, toAxis }) => toAxis(endOfRun(session))));
  return {
    lanes: lanesOf(axis, sessions),
    extent: fullRange({ first_ns: axis.from_ns, last_ns }),
    members,
    isLive: axis.sessions.some(({ state }) => state === "live"),
    hasOpenWork: unfinished.length > 0,
    roundingNs: axis.sessions.some(({ rate }) => (rate ?? 1) !== 1) ? ROUNDING_NS : 0,
  };
}

/**
 * @param {Wanted} wanted @param {AbortSignal} signal @param {(axis: Axis) => void} onAxis Is told of each new axis.
 * @returns {Source}
 */
export function combinedSource(wanted, signal, onAxis) {
  /** The sessions as they were for the last outline. @type {Session[]} */
  let known = [];
  /** @type {Map<string, Aligned>} */
  let placed = new Map();

  async function outline() {
    // The sessions are read first, so that a change during the next request shows as a change at the next poll.
    const sessions = await sessionsOf(wanted, signal);
    const axis = await allPages((cursor) =>
      get("timeline", { ...wanted, width: 1, rows: 1, limit: MAX_PAGE, cursor }, signal),
    );
    known = sessions;
    placed = new Map(axis.sessions.map((aligned) => [aligned.id, aligned]));
    onAxis(axis);
    return outlineOf(axis, new Map(sessions.map((session) => [session.id, session])), { signal, onChange });
  }

  /** @type {(() => unknown)[]} */
  const listeners = [];
  /** @param {() => unknown} listener */
  function onChange(listener) {
    if (listeners.push(listener) === 1) watch();
  }

  function watch() {
    let pauses = 0;
    void poll(signal, LIVE_PAUSE_MS, async () => {
      const isDue = known.some(({ state }) => state === "live") || (wanted.selector && ++pauses % IDLE_PAUSES === 0);
      if (!isDue) return;
      // After a failure the listeners ask again, since it is they that can show the error.
      const latest = await sessionsOf(wanted, signal).catch((error) => (isAbort(error) ? known : null));
      if (JSON.stringify(latest) !== JSON.stringify(known)) await Promise.all(listeners.map((listener) => listener()));
    });
  }

  return {
    signal,
    outline,
    onChange,
    load: (lanes, zoom) => loadBars(lanes, zoom, (query) => get("timeline", { ...wanted, ...zoom, ...query }, signal)),
    mayOwn: ({ session }, lane) => lane.startsWith(`${placed.get(session.id)?.process_id}/`),
    home({ session }, event) {
      const { process = session.name, part = null } = placed.get(session.id) ?? {};
      return link(sessionTimelineHref(session.id, event), part === null ? process : `${process}, part ${part}`);
    },
  };
}
