// The timeline of one session, whose axis is its own.

import { MAX_PAGE, allPages } from "../lib/paging.js";
import { param } from "../lib/url.js";
import { blankLane, fullRange } from "./lanes.js";
import { runsOf } from "./samples.js";
import { endOfRun } from "./source.js";
import { loadBars, spanLane } from "./tiles.js";

/** @import { Lane, Range } from "./lanes.js" */
/** @import { Outline, Source } from "./source.js" */

/** Messages come one by one, not merged, so their lane holds no more than this. */
const MAX_MESSAGES = 2000;
/** A tile of one pixel tells which lanes have anything. */
const CENSUS = { width: 1, limit: MAX_PAGE };
/** The id of the lane of the samples that name no thread. */
export const NO_TRACK = "";

/**
 * Which threads have samples, in the URL's metric if any have it and else in the session's default.
 * @param {Context} context
 */
async function sampledTracks({ get }) {
  const metric = param("metric");
  const isKnown = metric && (await get("metrics", { limit: MAX_PAGE })).items.some(({ name }) => name === metric);
  const chosen = isKnown ? await get("timeline/samples", { ...CENSUS, metric }) : undefined;
  return chosen?.items.length ? chosen : get("timeline/samples", CENSUS);
}

/** Asks only about the kinds of event that the session has, since each answer takes a scan. @param {Context} context */
async function census(context) {
  const { get, session } = context;
  const [tracks, counters, frames, waits, samples] = await Promise.all([
    allPages((cursor) => get("tracks", { limit: MAX_PAGE, cursor })),
    allPages((cursor) => get("counters", { limit: MAX_PAGE, cursor })),
    session.counts.frames > 0 ? get("timeline/intervals", { ...CENSUS, kind: "frame" }) : undefined,
    session.counts.lock_waits > 0 ? get("timeline/intervals", { ...CENSUS, kind: "lock_wait" }) : undefined,
    session.counts.samples > 0 ? sampledTracks(context) : undefined,
  ]);
  return { tracks: tracks.items, counters: counters.items, frames: frames?.items, waits: waits?.items, samples };
}

/** Each track's spans, with its lock waits and samples under them. @param {Session} session @param {Awaited<ReturnType<typeof census>>} found */
function trackLanes({ counts }, { tracks, waits = [], samples }) {
  const hasProcesses = new Set(tracks.map((track) => track.process)).size > 1;
  const waiting = new Set(waits.map(({ track }) => track));
  const sampled = new Set(samples?.items.map(({ track }) => track));
  const { metric = "", unit = "" } = samples ?? {};
  /** @type {Lane[]} */
  const lanes = [];
  for (const track of tracks) {
    const { id } = track;
    const hasSpans = track.spans > 0 || counts.open_spans > 0;
    const under = (/** @type {string} */ what) =>
      hasSpans ? { ...blankLane(id, "", what), parent: id } : blankLane(id, id, what);
    if (hasSpans) lanes.push(spanLane(track, id, hasProcesses && track.process));
    if (waiting.has(id)) lanes.push({ ...under("lock waits"), kind: "waits" });
    if (sampled.has(id)) lanes.push({ ...under("samples"), kind: "samples", metric, unit });
  }
  if (sampled.has(null)) lanes.push({ ...blankLane(NO_TRACK, "Samples"), kind: "samples", metric, unit });
  return lanes;
}

/** @param {Context} context @returns {Promise<Outline>} */
async function outline(context) {
  const { session } = context;
  const found = await census(context);
  /** @type {Lane[]} */
  const lanes = [];
  for (const { name } of found.frames ?? [])
    lanes.push({ ...blankLane(name ?? "", name ?? "", "frames"), kind: "frames" });
  if (session.counts.messages > 0) lanes.push({ ...blankLane("Messages"), kind: "messages" });
  lanes.push(...trackLanes(session, found));
  for (const counter of found.counters) {
    if (!counter.hardware) lanes.push({ ...blankLane(counter.name), kind: "counter", counter });
  }
  const waitsOn = found.waits?.some(({ columns }) => columns.some(({ longest }) => longest.duration_ns === null));
  const hasOpenWork = session.counts.open_spans > 0 || Boolean(waitsOn);
  const last_ns = hasOpenWork ? Math.max(session.last_ns ?? 0, endOfRun(session)) : session.last_ns;
  const same = (/** @type {number} */ ns) => ns;
  const ids = new Map(found.tracks.map(({ id }) => [id, id]));
  return {
    lanes,
    extent: fullRange({ first_ns: session.first_ns, last_ns }),
    members: [{ ...context, session, toAxis: same, toOwn: same, laneIds: async () => ids }],
    isLive: session.state === "live",
    hasOpenWork,
    roundingNs: 0,
  };
}

/** @param {Context["get"]} get @param {Lane[]} lanes @param {Range & {width: number}} zoom */
async function loadWaits(get, lanes, zoom) {
  const query = { ...zoom, kind: "lock_wait", track: lanes.map(({ id }) => id) };
  const { items } = await allPages((cursor) => get("timeline/intervals", { ...query, cursor }));
  for (const lane of lanes) {
    if (lane.kind === "waits") lane.columns = items.find(({ track }) => track === lane.id)?.columns;
  }
}

/** @param {Context["get"]} get @param {Lane[]} lanes @param {Range & {width: number}} zoom */
async function loadSamples(get, lanes, zoom) {
  const sampled = lanes.filter((lane) => lane.kind === "samples");
  const ids = sampled.map(({ id }) => id);
  // No filter can ask for the samples that name no thread.
  const query = { ...zoom, metric: sampled[0].metric, track: ids.includes(NO_TRACK) ? null : ids };
  const { items } = await allPages((cursor) => get("timeline/samples", { ...query, cursor }));
  for (const lane of sampled) {
    lane.columns = items.find(({ track }) => (track ?? NO_TRACK) === lane.id)?.columns ?? [];
    lane.runs = runsOf(lane.columns);
  }
}

/** Loads a lane of a kind that takes a request for each. @param {Context["get"]} get @param {Lane} lane @param {Range & {width: number}} zoom */
async function loadAlone(get, lane, zoom) {
  const { from_ns, to_ns } = zoom;
  if (lane.kind === "counter") lane.series = await get("counters/series", { ...zoom, name: lane.id });
  if (lane.kind === "messages") lane.page = await get("messages", { from_ns, to_ns, limit: MAX_MESSAGES });
  if (lane.kind === "frames") {
    lane.columns = (await get("timeline/intervals", { ...zoom, kind: "frame", name: lane.id })).items.at(0)?.columns;
  }
}

/** @param {Context} context @returns {Source} */
export function sessionSource(context) {
  const { get, signal, onChange } = context;
  /** @type {Source["load"]} */
  function load(lanes, zoom) {
    const [{ kind }] = lanes;
    if (kind === "spans") return loadBars(lanes, zoom, (query) => get("timeline", { ...zoom, ...query }));
    if (kind === "waits") return loadWaits(get, lanes, zoom);
    if (kind === "samples") return loadSamples(get, lanes, zoom);
    return Promise.all(lanes.map((lane) => loadAlone(get, lane, zoom)));
  }
  return { signal, onChange, load, outline: () => outline(context), mayOwn: () => true };
}
