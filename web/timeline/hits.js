// What is under the pointer: its tooltip, and what a click on it does.

import * as format from "../lib/format.js";
import { covers, length } from "./lanes.js";
import { firstFrom } from "./tiles.js";

/** @import { Bars, CounterLane, IntervalColumn, MessageLane, Range, SampleLane, SpanLane } from "./lanes.js" */
/** @import { Choice, Place, Scene } from "./scene.js" */
/** @typedef {{lines: string[], choice?: Choice, zoom?: Range}} Hit A click zooms if it can, and else chooses. */

/** How many pixels the pointer may miss a thin thing by. */
const SLACK = 3;
const MAX_MESSAGES = 8;
export const OPEN = "Open: it has not ended";

/**
 * The things of a row that can be chosen, in time order.
 * @typedef {{start_ns: number, end_ns: number, hit: (ns: number) => Hit}} Target
 * @param {Scene} scene @param {Place} place @param {number} ns The time whose tile to look in. @returns {Target[]}
 */
export function targetsOf(scene, { lane, row }, ns) {
  if (lane.kind === "spans") {
    const bars = lane.fine && covers(lane.fine, { from_ns: ns, to_ns: ns }) ? lane.fine : lane.coarse;
    if (!bars || row >= scene.lanes.rowsOf(lane)) return [];
    return (bars.rows[row] ?? []).map((bar) => ({
      start_ns: bar.start_ns,
      end_ns: scene.endOf(bar),
      hit: (at) => (bar.count === 1 ? spanHit(lane, bars, row, bar) : mergedHit(scene, lane, bars, row, bar, at)),
    }));
  }
  if (lane.kind === "samples") return (lane.runs ?? []).map((run) => ({ ...run, hit: () => runHit(lane, run) }));
  if (lane.kind !== "frames" && lane.kind !== "waits") return [];
  return (lane.columns ?? []).map((column) => ({
    start_ns: column.start_ns,
    end_ns: column.longest.duration_ns === null ? scene.openEndNs : column.end_ns,
    hit: () => intervalHit(column),
  }));
}

/** How far a time lies outside a target. @param {Target} target @param {number} ns */
const distance = ({ start_ns, end_ns }, ns) => Math.max(0, start_ns - ns, ns - end_ns);

/** @param {Target[]} targets @param {number} ns @returns {Target | undefined} */
export function nearest(targets, ns) {
  const next = firstFrom(targets, ns);
  return targets.slice(Math.max(0, next - 1), next + 1).sort((a, b) => distance(a, ns) - distance(b, ns))[0];
}

/** @param {Scene} scene @param {number} x @param {number} y @returns {Hit | undefined} */
export function hitAt(scene, x, y) {
  const place = scene.placeAt(y);
  if (!place) return undefined;
  const { lane } = place;
  if (x < scene.gutter || lane.kind === "process") return { lines: [lane.title || lane.id, lane.note] };
  const ns = scene.ns(x);
  const slack = SLACK * scene.nsPerPixel;
  if (lane.kind === "counter") return counterHit(lane, ns + slack);
  if (lane.kind === "messages") return messagesHit(lane, ns, 2 * slack);
  const target = nearest(targetsOf(scene, place, ns), ns);
  if (target && distance(target, ns) <= slack) return target.hit(ns);
  const gap = lane.kind === "spans" && lane.gaps?.find((gap) => covers(gap, { from_ns: ns, to_ns: ns }));
  return gap ? { lines: ["Parts missing", `${format.duration(length(gap))} of the recording`] } : undefined;
}

/** @param {SpanLane} lane @param {Bars} bars @param {number} row @param {Bar} bar @returns {Hit} */
function spanHit(lane, { names, rows }, row, bar) {
  const { start_ns, duration_ns } = bar;
  const name = names[bar.name];
  /** @param {Bar} other */
  const isTwin = (other) => other.start_ns === start_ns && other.duration_ns === duration_ns && other.name === bar.name;
  const nth = rows.slice(0, row).filter((above) => above.some(isTwin)).length;
  const lasted = format.duration(duration_ns);
  const lines = [name, bar.open ? OPEN : bar.cut_off ? `Cut off after ${lasted}, where its part ends` : lasted];
  return { lines, choice: { track: lane.id, start_ns, duration_ns: bar.cut_off ? null : duration_ns, name, nth } };
}

/**
 * @param {Scene} scene @param {SpanLane} lane @param {Bars} bars @param {number} row @param {Bar} bar
 * @param {number} ns @returns {Hit}
 */
function mergedHit(scene, lane, { names }, row, bar, ns) {
  const lines = [format.plural(bar.count, "span"), `${format.duration(bar.busy_ns)} in all`];
  lines.push(`Longest: ${names[bar.name]}`);
  const choice = { track: lane.id, start_ns: bar.start_ns, duration_ns: null, depth: row };
  const reach = length(scene.view) / 20;
  // No zoom parts the spans of one instant, or those that were merged because they lie too deep.
  if (bar.duration_ns === 0 || scene.nsPerPixel < 1) return { lines: [...lines, "Click for the first"], choice };
  const zoom = { from_ns: Math.max(bar.start_ns, ns - reach), to_ns: Math.min(scene.endOf(bar), ns + reach) };
  return { lines: [...lines, "Click to zoom in"], choice, zoom };
}

/** @param {Interval} wait */
export const holderNames = ({ held_by }) => (held_by ?? []).map(({ track }) => track).join(", ");

/** @param {IntervalColumn} column @returns {Hit} */
function intervalHit({ count, total_ns, longest }) {
  const isWait = longest.kind === "lock_wait";
  const { duration_ns, elapsed_ns } = longest;
  const lines = [
    isWait ? `Wait for ${longest.name}` : longest.name,
    duration_ns === null ? `${OPEN}, after ${format.duration(elapsed_ns)}` : format.duration(duration_ns),
  ];
  if (isWait) lines.push(holderNames(longest) ? `Held by ${holderNames(longest)}` : "No other thread held it");
  const noun = isWait ? "wait" : "frame";
  if (count > 1) lines.push(`The longest of ${format.plural(count, noun)}, which take ${format.duration(total_ns)}`);
  return { lines, choice: longest };
}

/** @param {SampleLane} lane @param {import("./samples.js").Run} run @returns {Hit} */
function runHit({ id, unit, metric }, { name, count, value, start_ns, end_ns }) {
  const cost = `${metric}: ${format.quantity(value, unit)}`;
  const lines = [name ?? "No stack", format.plural(count, "sample"), ...(value === count ? [] : [cost])];
  return { lines, choice: { kind: "samples", track: id || null, start_ns, duration_ns: end_ns - start_ns } };
}

/** @param {CounterLane} lane @param {number} ns @returns {Hit} */
function counterHit({ title, series, counter }, ns) {
  const point = series?.items.findLast(({ time_ns }) => time_ns <= ns);
  const show = (/** @type {number | null | undefined} */ value) => format.quantity(value, counter.unit);
  const spread = point && point.min < point.max ? [`${show(point.min)} to ${show(point.max)} in this pixel`] : [];
  return { lines: [title, show(point?.last ?? series?.before), ...spread] };
}

/** @param {MessageLane} lane @param {number} ns @param {number} slack @returns {Hit | undefined} */
function messagesHit({ page }, ns, slack) {
  if (!page || page.next_cursor) return undefined;
  const near = page.items.filter(({ time_ns }) => Math.abs((time_ns ?? Infinity) - ns) <= slack);
  const lines = near
    .slice(0, MAX_MESSAGES)
    .map(({ time_ns, text }) => `${format.offset(time_ns)}  ${text.slice(0, 200)}`);
  return near.length > 0 ? { lines: [format.plural(near.length, "message"), ...lines] } : undefined;
}
