// Paints the lanes that do not hold spans: frames, lock waits, samples and messages.

import { colorOf, label } from "../lib/canvas.js";
import * as format from "../lib/format.js";
import { DIMMED } from "./draw-spans.js";
import { holderNames } from "./hits.js";
import { ROW, rowTop } from "./lanes.js";
import { firstFrom } from "./tiles.js";

/** @import { Paint } from "../lib/canvas.js" */
/** @import { IntervalColumn, IntervalLane, MessageLane, SampleLane } from "./lanes.js" */
/** @import { Scene } from "./scene.js" */

const MIN_LABELLED = 40;
/** A frame narrower than this many pixels has no line to part it from the next. */
const MIN_PARTED = 4;
const TICK_HEIGHT = 4;
/** Columns are fetched for half as much again as the view, so one may be up to this many pixels from the next. */
const MIN_WIDTH = 2;

/**
 * The pixels of the items that are in sight.
 * @template {{start_ns: number, end_ns: number}} T
 * @param {Scene} scene @param {T[] | undefined} items @param {(item: T) => boolean} isOpen
 */
function boxesOf(scene, items = [], isOpen = () => false) {
  const visible = items.slice(
    Math.max(0, firstFrom(items, scene.view.from_ns) - 1),
    firstFrom(items, scene.ns(scene.width)),
  );
  return visible.flatMap((item) => {
    const x = Math.round(Math.max(scene.x(item.start_ns), scene.gutter - MIN_WIDTH));
    const end = Math.round(Math.min(scene.x(isOpen(item) ? scene.openEndNs : item.end_ns), scene.width + MIN_WIDTH));
    return end < x ? [] : [{ item, x, width: Math.max(MIN_WIDTH, end - x) }];
  });
}

/** @param {IntervalColumn} column */
const isOpen = ({ longest }) => longest.duration_ns === null;

/** @param {IntervalColumn} column */
const longestNs = ({ longest }) => longest.duration_ns ?? longest.elapsed_ns ?? 0;

/**
 * A frame is as high as it is slow, against the slowest in sight, so a hitch stands out at any zoom.
 * @param {Paint} paint @param {Scene} scene @param {IntervalLane} lane
 */
export function drawFrames({ pen, accent, text }, scene, lane) {
  const boxes = boxesOf(scene, lane.columns, isOpen);
  const slowest = boxes.reduce((most, { item }) => Math.max(most, longestNs(item)), 1);
  const bottom = Math.round(scene.y(lane.top)) + lane.height - 4;
  pen.fillStyle = accent;
  for (const { item, x, width } of boxes) {
    const height = Math.max(2, Math.round(((lane.height - 8) * longestNs(item)) / slowest));
    pen.globalAlpha = width < MIN_PARTED ? 0.6 : 0.25;
    pen.fillRect(x, bottom - height, width < MIN_PARTED ? width : width - 1, height);
  }
  pen.globalAlpha = 1;
  pen.fillStyle = text;
  for (const { item, x, width } of boxes) {
    if (width > 55) label(pen, isOpen(item) ? "open" : format.duration(longestNs(item)), x + 5, bottom - 8, width - 8);
  }
}

/**
 * A wait is red if another thread held the lock. Taking a free lock is a wait too, and gets only a low grey mark.
 * @param {Paint} paint @param {Scene} scene @param {IntervalLane} lane
 */
export function drawWaits({ pen, bad, muted, text }, scene, lane) {
  const y = Math.round(scene.y(rowTop(lane, 0)));
  const boxes = boxesOf(scene, lane.columns, isOpen);
  const { held = [], free = [] } = Object.groupBy(boxes, ({ item }) =>
    item.longest.held_by?.length || isOpen(item) ? "held" : "free",
  );
  pen.fillStyle = muted;
  pen.globalAlpha = 0.5;
  for (const { x, width } of free) pen.fillRect(x, y + 6, width, ROW - 13);
  pen.fillStyle = pen.strokeStyle = bad;
  for (const { x, width } of held) {
    pen.globalAlpha = width < MIN_PARTED ? 0.8 : 0.3;
    pen.fillRect(x, y, width < MIN_PARTED ? width : width - 1, ROW - 1);
  }
  pen.globalAlpha = 1;
  pen.fillStyle = text;
  pen.setLineDash([3, 3]);
  for (const { item, x, width } of held) {
    if (isOpen(item)) pen.strokeRect(x + 0.5, y + 0.5, width - 1, ROW - 2);
    if (width < MIN_LABELLED) continue;
    const holders = holderNames(item.longest);
    label(pen, item.longest.name + (holders && `, held by ${holders}`), x + 4, y + ROW / 2, width - 8);
  }
  pen.setLineDash([]);
}

/**
 * A tick marks each sample, and a band joins those in a row that found one function.
 * @param {Paint} paint @param {Scene} scene @param {SampleLane} lane
 */
export function drawSamples({ pen, text, muted }, scene, lane) {
  const y = Math.round(scene.y(rowTop(lane, 0)));
  const runs = boxesOf(scene, lane.runs);
  const isLit = (/** @type {string | null} */ name) => scene.highlight?.hasName(name) ?? true;
  const styled = runs.map((run) => ({ ...run, color: colorOf(run.item.name ?? "", run.width < MIN_PARTED) }));
  // Setting a colour costs more than filling a box does.
  for (const [color, alike] of Map.groupBy(styled, ({ color }) => color)) {
    pen.fillStyle = color;
    for (const { item, x, width } of alike) {
      pen.globalAlpha = isLit(item.name) ? 1 : DIMMED;
      pen.fillRect(x, y - 2, width, ROW - 1);
    }
  }
  pen.globalAlpha = 1;
  pen.fillStyle = muted;
  for (const { x } of boxesOf(scene, lane.columns)) pen.fillRect(x, y + ROW - 1, 1, TICK_HEIGHT);
  pen.fillStyle = text;
  for (const { item, x, width } of runs) {
    if (width >= MIN_LABELLED) label(pen, item.name ?? "No stack", x + 4, y - 2 + ROW / 2, width - 8);
  }
}

/** @param {Paint} paint @param {Scene} scene @param {MessageLane} lane */
export function drawMessages(paint, scene, lane) {
  const { pen } = paint;
  const y = scene.y(rowTop(lane, 0));
  if (lane.page?.next_cursor) {
    pen.fillStyle = paint.muted;
    return pen.fillText("Zoom in to see the messages", scene.gutter + 8, y + ROW / 2);
  }
  /** @type {Record<string, string | undefined>} */
  const colors = { error: paint.bad, fatal: paint.bad, warning: paint.warning };
  const byColor = Map.groupBy(lane.page?.items ?? [], ({ level }) => colors[level ?? ""] ?? paint.accent);
  for (const [color, messages] of byColor) {
    pen.fillStyle = color;
    pen.beginPath();
    for (const x of new Set(messages.map(({ time_ns }) => Math.round(scene.x(time_ns ?? 0))))) {
      pen.moveTo(x - 4, y + 4);
      pen.lineTo(x + 4, y + 4);
      pen.lineTo(x, y + ROW - 5);
    }
    pen.fill();
  }
}
