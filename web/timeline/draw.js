// Paints the timeline: its ruler and titles, and each lane by its kind.

import { label, textWidth } from "../lib/canvas.js";
import * as format from "../lib/format.js";
import { drawFrames, drawMessages, drawSamples, drawWaits } from "./draw-marks.js";
import { drawSelection } from "./draw-selection.js";
import { drawSpans } from "./draw-spans.js";
import { ROW, length } from "./lanes.js";
import { RULER } from "./scene.js";

/** @import { Paint } from "../lib/canvas.js" */
/** @import { Lane, SpanLane } from "./lanes.js" */
/** @import { Scene } from "./scene.js" */

const TITLE_LEFT = 22;

/** @param {Paint} paint @param {Scene} scene */
export function drawTimeline(paint, scene) {
  const { pen, height } = paint;
  const lanes = scene.lanes.between(scene.scrollTop, scene.scrollTop + height);
  const ticks = ticksOf(scene);
  pen.fillStyle = paint.line;
  pen.globalAlpha = 0.5;
  for (const { x } of ticks) pen.fillRect(x, 0, 1, height);
  pen.globalAlpha = 1;
  const tracks = lanes.filter((lane) => lane.kind === "spans");
  drawSpans(paint, scene, tracks);
  for (const lane of lanes) drawLane(paint, scene, lane);
  drawSelection(paint, scene);

  pen.fillStyle = paint.panel;
  pen.fillRect(0, 0, scene.gutter, height);
  pen.fillStyle = paint.line;
  pen.fillRect(scene.gutter - 1, 0, 1, height);
  lanes.forEach((lane, index) => drawTitle(paint, scene, lane, lanes[index + 1]));
  drawRuler(paint, scene, ticks);
}

/** @param {Paint} paint @param {Scene} scene @param {Lane} lane */
function drawLane(paint, scene, lane) {
  if (lane.kind === "spans") drawGaps(paint, scene, lane);
  if (lane.kind === "frames") drawFrames(paint, scene, lane);
  if (lane.kind === "waits") drawWaits(paint, scene, lane);
  if (lane.kind === "samples") drawSamples(paint, scene, lane);
  if (lane.kind === "messages") drawMessages(paint, scene, lane);
  if (lane.kind === "counter" && lane.series) {
    const box = { top: scene.y(lane.top) + 4, height: lane.height - 8, endNs: scene.outline.extent.to_ns };
    drawSeries(paint, lane.series, lane.counter, (ns) => scene.x(ns), box);
  }
}

/** Shades the stretches for which a recording has no part. @param {Paint} paint @param {Scene} scene @param {SpanLane} lane */
function drawGaps({ pen, warning }, scene, lane) {
  const top = scene.y(lane.top);
  pen.fillStyle = warning;
  for (const { from_ns, to_ns } of lane.gaps ?? []) {
    const x = Math.max(scene.x(from_ns), 0);
    const width = Math.min(scene.x(to_ns), scene.width) - x;
    if (width < 0) continue;
    pen.globalAlpha = 0.18;
    pen.fillRect(x, top, Math.max(1, width), lane.height);
    pen.globalAlpha = 1;
    const left = Math.max(x, scene.gutter);
    label(pen, "parts missing", left + 6, top + lane.height - 13, x + width - left - 12);
  }
}

/** @param {Scene} scene */
function ticksOf(scene) {
  const { from_ns, to_ns } = scene.view;
  const step = format.roundStep(Math.max(1, 100 * scene.nsPerPixel));
  const first = Math.ceil(from_ns / step);
  return Array.from({ length: Math.floor(to_ns / step) - first + 1 }, (_, index) => {
    const ns = (first + index) * step;
    return { x: Math.round(scene.x(ns)), text: format.offset(ns, step, Math.max(-from_ns, to_ns)) };
  });
}

/** @param {Paint} paint @param {Scene} scene @param {ReturnType<typeof ticksOf>} ticks */
function drawRuler(paint, scene, ticks) {
  const { pen, width, height } = paint;
  pen.fillStyle = paint.panel;
  pen.fillRect(0, 0, width, RULER);
  pen.fillStyle = paint.line;
  pen.fillRect(0, RULER - 1, width, 1);
  for (const { x } of [{ x: scene.gutter - 1 }, ...ticks]) pen.fillRect(x, 0, 1, RULER);
  pen.fillStyle = paint.muted;
  for (const { x, text } of ticks) if (x + 5 + textWidth(pen, text) <= width) pen.fillText(text, x + 5, RULER / 2);
  const shown = scene.brush ?? scene.view;
  const size = `${format.duration(length(shown))} ${scene.brush ? "selected" : "in view"}`;
  label(pen, size, 6, RULER / 2, scene.gutter - 8);
  if (!scene.brush) return;
  pen.fillStyle = paint.accent;
  pen.globalAlpha = 0.18;
  pen.fillRect(scene.x(shown.from_ns), 0, scene.x(shown.to_ns) - scene.x(shown.from_ns), height);
}

/** @param {Lane} lane */
function noteOf(lane) {
  if (lane.kind !== "counter") return lane.note;
  const { min, max, unit } = lane.counter;
  return [...new Set([min, max])].map((value) => format.quantity(value, unit)).join(" to ");
}

/** @param {Paint} paint @param {Scene} scene @param {Lane} lane @param {Lane | undefined} next */
function drawTitle({ pen, width, line, panel, text, muted }, scene, lane, next) {
  const top = Math.round(scene.y(lane.top));
  const isProcess = lane.kind === "process";
  pen.fillStyle = panel;
  if (isProcess) pen.fillRect(0, top, width, lane.height);
  pen.fillStyle = line;
  // A thread's waits and samples have no title, and no line parts them from it.
  if (next?.title !== "") pen.fillRect(0, top + lane.height - 1, width, 1);
  // The title of a tall lane stays in sight while the lane scrolls by.
  const y = Math.min(Math.max(top, RULER), top + Math.max(0, lane.height - 40)) + 13;
  const room = (isProcess ? width : scene.gutter) - TITLE_LEFT - 6;
  const { font } = pen;
  pen.fillStyle = text;
  if (isProcess) pen.font = `600 ${font}`;
  label(pen, lane.title, TITLE_LEFT, y, room);
  const used = lane.title ? textWidth(pen, lane.title) + 8 : 0;
  if (isProcess) pen.font = font;
  pen.fillStyle = muted;
  if (scene.lanes.canFold(lane)) pen.fillText(scene.lanes.folded.has(lane.id) ? "▸" : "▾", 9, y);
  if (lane.height >= 2 * ROW) label(pen, noteOf(lane), TITLE_LEFT, y + 14, room);
  else label(pen, noteOf(lane), TITLE_LEFT + used, y, room - used);
}

/**
 * A counter as steps, with a stroke from the least to the greatest value of each pixel so that no spike is lost.
 * @param {Paint} paint @param {Series} series @param {{min: number, max: number}} bounds
 * @param {(ns: number) => number} xOf @param {{top: number, height: number, endNs: number}} box
 */
function drawSeries({ pen, accent, width }, series, bounds, xOf, { top, height, endNs }) {
  const low = Math.min(0, bounds.min);
  const high = Math.max(0, bounds.max);
  const yOf = (/** @type {number} */ value) => top + height * Math.max(0, 1 - (value - low) / (high - low || 1));
  const clamped = (/** @type {number} */ ns) => Math.min(width + 2, Math.max(-2, xOf(ns)));
  let value = series.before ?? series.items.at(0)?.last;
  if (value === undefined) return;
  const start = clamped(series.before === null ? series.items[0].time_ns : series.from_ns);
  const end = Math.max(start, clamped(Math.min(series.to_ns, endNs)));
  pen.beginPath();
  pen.moveTo(start, yOf(value));
  for (const { time_ns, min, max, last } of series.items) {
    for (const each of [value, min, max, last]) pen.lineTo(clamped(time_ns), yOf(each));
    value = last;
  }
  pen.lineTo(end, yOf(value));
  pen.strokeStyle = pen.fillStyle = accent;
  pen.stroke();
  pen.lineTo(end, yOf(0));
  pen.lineTo(start, yOf(0));
  pen.globalAlpha = 0.15;
  pen.fill();
  pen.globalAlpha = 1;
}
