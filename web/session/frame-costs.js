// Where a frame's time went, and how that differs from typical frames.

import { holdersOf } from "./parts.js";

/**
 * One part of a frame. The server clips spans to the frame, and counts a call in the frame in which it starts.
 * @typedef {object} Cost
 * @property {"span" | "outside" | "wait"} kind
 * @property {string} name
 * @property {boolean} isOwn Whether it is on the thread that runs the frame, and not on the others.
 * @property {number} time_ns A span's self time, so that the parts of a thread add up to the frame.
 * @property {number | null} calls
 */
/** @typedef {Pick<Cost, "kind" | "name" | "isOwn"> & {slow: Cost | undefined, typical: Cost | undefined, difference_ns: number}} Difference */
/** @typedef {{costs: Cost[], isCut: boolean}} Breakdown */

const TYPICAL_FRAMES = 5;
const MAX_CANDIDATES = 2000;
const MAX_ROWS = 10000;
const MAX_NAMED_WAITS = 20;

/** @param {Interval} frame */
export const lengthOf = (frame) => frame.duration_ns ?? frame.elapsed_ns ?? 0;

/** @param {Interval} frame */
export const rangeOf = (frame) => ({ from_ns: frame.start_ns, to_ns: frame.start_ns + lengthOf(frame) });

/** @param {Pick<Cost, "kind" | "name" | "isOwn">} cost */
const keyOf = ({ kind, name, isOwn }) => JSON.stringify([kind, name, isOwn]);

/** Adds up the costs of one key, and drops those that come to nothing. @param {Cost[]} costs @returns {Cost[]} */
function summed(costs, divisor = 1) {
  const sums = [...Map.groupBy(costs, keyOf).values()].map((group) => ({
    ...group[0],
    time_ns: group.reduce((sum, { time_ns }) => sum + time_ns, 0) / divisor,
    calls: group[0].calls === null ? null : group.reduce((sum, { calls }) => sum + (calls ?? 0), 0) / divisor,
  }));
  return sums.filter(({ time_ns, calls }) => time_ns !== 0 || calls);
}

/** @param {Context} context @param {Interval} frame @param {string | null} track Null for all. */
async function spanCosts({ get }, frame, track) {
  const query = { track, limit: MAX_ROWS, ...rangeOf(frame) };
  const [time, calls] = await Promise.all(["time", "calls"].map((metric) => get("top", { ...query, metric })));
  const items = [
    ...time.items.map(({ name, self }) => ({ name, time_ns: self, calls: 0 })),
    ...calls.items.map(({ name, self }) => ({ name, time_ns: 0, calls: self })),
  ];
  return { items, total_ns: time.total, isCut: Boolean(time.next_cursor || calls.next_cursor) };
}

/** @param {Context} context @param {Interval} frame @param {string} thread @returns {Promise<Breakdown>} */
async function spansOf(context, frame, thread) {
  const { spans, open_spans } = context.session.counts;
  const none = { items: [], total_ns: 0, isCut: false };
  const hasSpans = spans + open_spans > 0;
  const [own, all] = await Promise.all(
    [thread, null].map((track) => (hasSpans ? spanCosts(context, frame, track) : none)),
  );
  const outside_ns = Math.max(0, lengthOf(frame) - own.total_ns);
  /** @type {Cost[]} */
  const costs = [
    { kind: "outside", name: "", isOwn: true, time_ns: outside_ns, calls: null },
    ...own.items.map((item) => ({ ...item, kind: /** @type {const} */ ("span"), isOwn: true })),
    // What the other threads did is the whole less this thread's part, which takes one request however many they are.
    ...[...all.items, ...own.items.map(({ name, time_ns, calls }) => ({ name, time_ns: -time_ns, calls: -calls }))].map(
      (item) => ({ ...item, kind: /** @type {const} */ ("span"), isOwn: false }),
    ),
  ];
  return { costs, isCut: own.isCut || all.isCut };
}

/** @param {Context} context @param {Interval} frame @param {string} thread @returns {Promise<Breakdown>} */
async function waitsOf({ get, session }, frame, thread) {
  if (session.counts.lock_waits + session.counts.lock_holds === 0) return { costs: [], isCut: false };
  const { from_ns, to_ns } = rangeOf(frame);
  const page = await get("intervals", { kind: "lock_wait", order: "slowest", from_ns, to_ns, limit: MAX_ROWS });
  const costs = page.items.map((wait) => ({
    kind: /** @type {const} */ ("wait"),
    name: wait.name,
    isOwn: wait.track === thread,
    time_ns: Math.max(0, Math.min(to_ns, rangeOf(wait).to_ns) - Math.max(from_ns, wait.start_ns)),
    calls: Number(wait.start_ns >= from_ns),
  }));
  return { costs, isCut: page.next_cursor !== null };
}

/** The mean costs of some frames. @param {Context} context @param {Interval[]} frames @param {string} thread @returns {Promise<Breakdown>} */
export async function breakdown(context, frames, thread) {
  const timed = frames.filter((frame) => lengthOf(frame) > 0);
  const parts = await Promise.all(
    timed.flatMap((frame) => [spansOf(context, frame, thread), waitsOf(context, frame, thread)]),
  );
  const costs = parts.flatMap((part) => part.costs);
  return { costs: summed(costs, frames.length), isCut: parts.some(({ isCut }) => isCut) };
}

/** Largest first, whatever the sign. @param {Cost[]} slow @param {Cost[]} typical @returns {Difference[]} */
export function differences(slow, typical) {
  const [slowByKey, typicalByKey] = [slow, typical].map((costs) => new Map(costs.map((cost) => [keyOf(cost), cost])));
  const rows = [...new Map([...typicalByKey, ...slowByKey])].map(([key, { kind, name, isOwn }]) => {
    const [slow, typical] = [slowByKey.get(key), typicalByKey.get(key)];
    return { kind, name, isOwn, slow, typical, difference_ns: (slow?.time_ns ?? 0) - (typical?.time_ns ?? 0) };
  });
  return rows.sort((a, b) => Math.abs(b.difference_ns) - Math.abs(a.difference_ns));
}

/**
 * The frames of a set that might be typical, nearest to its median first. Of a long session, only the stretch whose
 * mean is nearest to the median is read.
 * @param {Context} context @param {string} name
 */
export async function typicalCandidates({ get }, name) {
  const set = (await get("frames", { name, slowest: 1 })).items.at(0);
  const median_ns = set?.p50_ns ?? null;
  if (!set || median_ns === null) return { median_ns, frames: [] };
  const distance = (/** @type {number} */ ns) => Math.abs(ns - median_ns);
  let from_ns = null;
  if (set.count > MAX_CANDIDATES) {
    const { items } = await get("timeline/intervals", { kind: "frame", name, width: MAX_CANDIDATES / 4 });
    const stretches = items[0].columns.toSorted(
      (a, b) => distance(a.total_ns / a.count) - distance(b.total_ns / b.count),
    );
    from_ns = stretches[0].start_ns;
  }
  const { items } = await get("intervals", { kind: "frame", name, range: "starts", from_ns, limit: MAX_CANDIDATES });
  const ended = items.filter(({ duration_ns }) => duration_ns !== null);
  return { median_ns, frames: ended.sort((a, b) => distance(lengthOf(a)) - distance(lengthOf(b))) };
}

/** In a set of few frames, only the half nearest to the median is typical. @param {Interval[]} candidates @param {Interval} chosen */
export function typicalFor(candidates, chosen) {
  const others = candidates.filter(({ start_ns }) => start_ns !== chosen.start_ns);
  return others.slice(0, Math.min(TYPICAL_FRAMES, Math.ceil(others.length / 2)));
}

/**
 * Makes the function that tells who held a lock during the longest wait for it in a frame.
 * @param {Context} context @param {Interval} frame @param {string} thread
 */
export async function holdersIn({ get }, frame, thread) {
  const query = { slowest: MAX_NAMED_WAITS, limit: 1000, ...rangeOf(frame) };
  const pages = await Promise.all([get("locks", { ...query, track: thread }), get("locks", query)]);
  const waits = pages.flatMap(({ items }) => items).flatMap((lock) => [...lock.open_waits, ...lock.longest_waits]);
  return (/** @type {Difference} */ { name, isOwn }) => {
    const longest = waits.find((wait) => wait.name === name && (wait.track === thread) === isOwn);
    return longest ? holdersOf(longest) : "";
  };
}
