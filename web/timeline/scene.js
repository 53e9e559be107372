// Where things are on the timeline's canvas.

import { ROW, length, rowTop } from "./lanes.js";
import { barAt, barOf } from "./tiles.js";

/** @import { Lane, Lanes, Range } from "./lanes.js" */
/** @import { Highlight } from "./highlight.js" */
/** @import { Outline } from "./source.js" */

/**
 * What is selected, in the axis's times and the lanes' ids. It is a span, or else its `kind` is `frame`, `lock_wait`,
 * `lock_hold`, `section` or `samples`. A span is cut off if it was running where its part of a recording ends.
 * @typedef {import("./links.js").TimedEvent & {isCutOff?: boolean}} Choice
 */
/** @typedef {{track: string, time_ns: number}} Point */
/** @typedef {{from: Point, to: Point}} Arrow */
/** @typedef {{lane: Lane, row: number}} Place */

export const RULER = 24;
const MAX_GUTTER = 190;
const MAX_TAIL = 80;

export class Scene {
  /** The width of the lanes' names. */
  gutter = MAX_GUTTER;
  /** The pixels after the view's end. Open work runs on into them, so it shows even if it began at the last moment. */
  tail = 0;
  width = 1000;
  scrollTop = 0;
  /** @type {Choice | null} */
  choice = null;
  /** The flows of the chosen span, or the hand-over that ended the chosen wait. @type {Arrow[]} */
  arrows = [];
  /** The range that is being dragged out. @type {Range | null} */
  brush = null;
  /** What the search has found. @type {Highlight | null} */
  highlight = null;

  /** @param {Lanes} lanes @param {Outline} outline @param {Range} view */
  constructor(lanes, outline, view) {
    this.lanes = lanes;
    this.outline = outline;
    this.view = view;
  }

  /** @param {number} width */
  resize(width) {
    this.width = width;
    this.gutter = Math.min(MAX_GUTTER, Math.round(width / 4));
    // The tail stays while spans of a live session open and close, so that the scale does not flicker.
    if (this.outline.hasOpenWork || this.tail > 0) this.tail = Math.min(MAX_TAIL, Math.round(width / 12));
  }

  get nsPerPixel() {
    return length(this.view) / Math.max(1, this.width - this.gutter - this.tail);
  }

  /** The time up to which open work is drawn. */
  get openEndNs() {
    return this.outline.extent.to_ns + this.tail * this.nsPerPixel;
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

  /** @param {number} y @returns {Place | undefined} */
  placeAt(y) {
    const top = y - this.y(0);
    const lane = y < RULER ? undefined : this.lanes.between(top, top + 0.01).at(0);
    return lane && { lane, row: lane.kind === "spans" ? Math.floor((top - rowTop(lane, 0)) / ROW) : 0 };
  }

  /** @param {Bar} bar */
  endOf(bar) {
    return bar.open ? Math.max(this.openEndNs, bar.start_ns) : bar.start_ns + (bar.duration_ns ?? 0);
  }

  /** @param {Choice} choice */
  rangeOf({ start_ns, duration_ns, elapsed_ns, isCutOff }) {
    const isOpen = duration_ns === null && typeof elapsed_ns === "number" && !isCutOff;
    return { from_ns: start_ns, to_ns: isOpen ? this.openEndNs : start_ns + (duration_ns ?? elapsed_ns ?? 0) };
  }

  /** The lane and the row of a choice, although folding may hide them. @param {Choice} choice @returns {Place | undefined} */
  placeOf(choice) {
    const { lanes } = this;
    const id = choice.track ?? "";
    const own =
      (choice.kind === "frame" && lanes.find("frames", choice.name ?? "")) ||
      (choice.kind === "lock_wait" && lanes.find("waits", id)) ||
      (choice.kind === "samples" && lanes.find("samples", id));
    const lane = own || (lanes.find("spans", id) ?? lanes.find("waits", id) ?? lanes.find("samples", id));
    if (lane?.kind !== "spans" || choice.kind) return lane && { lane, row: 0 };
    const row = (lane.fine && barOf(lane.fine, choice, this.outline.roundingNs)?.row) ?? choice.depth ?? 0;
    return { lane, row: Math.min(row, lane.rows - 1) };
  }

  /** The middle of the innermost bar at one end of an arrow. @param {Point} point */
  anchor({ track, time_ns }) {
    const lane = this.lanes.find("spans", track) ?? this.lanes.find("waits", track);
    if (!lane || this.lanes.isHidden(lane)) return null;
    const rows = (lane.kind === "spans" && lane.fine?.rows.slice(0, this.lanes.rowsOf(lane))) || [];
    const row = rows.findLastIndex((bars) => barAt(bars, time_ns));
    return { x: this.x(time_ns), y: this.y(rowTop(lane, Math.max(0, row))) + ROW / 2 };
  }
}
