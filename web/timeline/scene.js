// Where things are on the timeline's canvas, and what is under the pointer.

import * as format from "../lib/format.js";
import { ROW, covers, length, rowTop } from "./lanes.js";

/** @import { Lane, Lanes, Range, SpanLane } from "./lanes.js" */
/** @typedef {{track: string, start_ns: number, duration_ns: number | null, name?: string}} Choice */
/** @typedef {{lines: string[], choice?: Choice, zoom?: Range}} Hit */

export const RULER = 24;
/** How many pixels the pointer may miss a thin thing by. */
const SLACK = 3;

export class Scene {
  /** The width of the lanes' names. */
  gutter = 170;
  width = 1000;
  scrollTop = 0;
  /** The time up to which a span that never ended is drawn. */
  endNs = 0;
  /** @type {Choice | null} */
  choice = null;
  /** The flows of the chosen span. @type {Flow[]} */
  flows = [];
  /** The range that is being dragged out. @type {Range | null} */
  brush = null;

  /** @param {Lanes} lanes @param {Range} view */
  constructor(lanes, view) {
    this.lanes = lanes;
    this.view = view;
  }

  get nsPerPixel() {
    return length(this.view) / Math.max(1, this.width - this.gutter);
  }

  /** @param {number} ns */
  x(ns) {
    return this.gutter + (ns - this.view.from_ns) / this.nsPerPixel;
  }

  /** @param {number} x */
  ns(x) {
    return this.view.from_ns + (x - this.gutter) * this.nsPerPixel;
  }

  /** @param {number} top Pixels from the top of the first lane. */
  y(top) {
    return top + RULER - this.scrollTop;
  }

  /** @param {number} y */
  laneAt(y) {
    const top = y - this.y(0);
    return y < RULER ? undefined : this.lanes.between(top, top + 0.01).at(0);
  }

  /** @param {Bar} bar */
  endOf(bar) {
    return bar.open ? Math.max(this.endNs, bar.start_ns) : bar.start_ns + (bar.duration_ns ?? 0);
  }

  /** The middle of the innermost bar at one end of a flow. @param {FlowEnd} end */
  anchor({ track, time_ns }) {
    const lane = this.lanes.track(track);
    if (!lane) return null;
    const rows = lane.fine?.rows.slice(0, this.lanes.rowsOf(lane)) ?? [];
    const row = rows.findLastIndex((bars) => bars.some((bar) => bar.start_ns <= time_ns && time_ns <= this.endOf(bar)));
    return { x: this.x(time_ns), y: this.y(rowTop(lane, Math.max(0, row))) + ROW / 2 };
  }

  /** @param {number} x @param {number} y @returns {Hit | undefined} */
  hit(x, y) {
    const lane = this.laneAt(y);
    if (!lane) return undefined;
    if (x < this.gutter) return { lines: [lane.title, lane.note] };
    const ns = this.ns(x);
    const slack = SLACK * this.nsPerPixel;
    if (lane.kind === "spans") return this.#hitSpan(lane, Math.floor((y - this.y(rowTop(lane, 0))) / ROW), ns, slack);
    if (lane.kind === "counter") {
      const point = lane.series?.items.findLast(({ time_ns }) => time_ns <= ns + slack);
      const show = (/** @type {number | null | undefined} */ value) => format.quantity(value, lane.counter.unit);
      const spread = point && point.min < point.max ? [`${show(point.min)} to ${show(point.max)} in this pixel`] : [];
      return { lines: [lane.title, show(point?.last ?? lane.series?.before), ...spread] };
    }
    if (lane.page?.next_cursor) return undefined;
    if (lane.kind === "messages") {
      const near = lane.page?.items.filter(({ time_ns }) => Math.abs((time_ns ?? Infinity) - ns) <= 2 * slack) ?? [];
      const lines = near.slice(0, 8).map(({ time_ns, text }) => `${format.offset(time_ns)}  ${text.slice(0, 200)}`);
      return near.length > 0 ? { lines: [format.plural(near.length, "message"), ...lines] } : undefined;
    }
    const frame = lane.page?.items.findLast(({ start_ns }) => start_ns <= ns);
    const to_ns = frame ? frame.start_ns + (frame.duration_ns ?? this.endNs - frame.start_ns) : -Infinity;
    if (!frame || ns > to_ns + slack) return undefined;
    return { lines: [frame.name, format.duration(frame.duration_ns)], zoom: { from_ns: frame.start_ns, to_ns } };
  }

  /** @param {SpanLane} lane @param {number} row @param {number} ns @param {number} slack @returns {Hit | undefined} */
  #hitSpan(lane, row, ns, slack) {
    const bars = lane.fine && covers(lane.fine, { from_ns: ns, to_ns: ns }) ? lane.fine : lane.coarse;
    const within = (/** @type {number} */ margin) =>
      bars?.rows[row]?.find((bar) => bar.start_ns - margin <= ns && ns <= this.endOf(bar) + margin);
    const bar = within(0) ?? within(slack);
    if (!bars || !bar || row >= this.lanes.rowsOf(lane)) return undefined;
    const { start_ns, duration_ns } = bar;
    const name = bars.names[bar.name];
    if (bar.count === 1) {
      const lines = [name, bar.open ? "Open: it has not ended" : format.duration(duration_ns)];
      return { lines, choice: { track: lane.id, start_ns, duration_ns, name } };
    }
    const lines = [format.plural(bar.count, "span"), `${format.duration(bar.busy_ns)} in all`, `Longest: ${name}`];
    const reach = length(this.view) / 20;
    const zoom = { from_ns: Math.max(start_ns, ns - reach), to_ns: Math.min(this.endOf(bar), ns + reach) };
    return { lines: [...lines, "Click to zoom in"], zoom };
  }
}
