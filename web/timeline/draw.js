// Paints the timeline.

import { colorOf, label } from "../lib/canvas.js";
import * as format from "../lib/format.js";
import { searchTest } from "../lib/widgets.js";
import { ROW, covers, rowTop } from "./lanes.js";
import { RULER } from "./scene.js";

/** @import { Paint } from "../lib/canvas.js" */
/** @import { Bars, FrameLane, Lane, MessageLane, SpanLane } from "./lanes.js" */
/** @import { Scene } from "./scene.js" */

/** @param {Paint} paint @param {Scene} scene */
export function drawTimeline(paint, scene) {
  const { pen, width, height } = paint;
  const lanes = scene.lanes.between(scene.scrollTop, scene.scrollTop + height);
  const ticks = ticksOf(scene);
  pen.fillStyle = paint.line;
  pen.globalAlpha = 0.5;
  for (const { x } of ticks) pen.fillRect(x, 0, 1, height);
  pen.globalAlpha = 1;
  for (const lane of lanes) {
    if (lane.kind === "spans") drawSpans(paint, scene, lane);
    else if (lane.kind !== "counter") drawMarks(paint, scene, lane);
    else if (lane.series) {
      const box = { top: scene.y(lane.top) + 4, height: lane.height - 8, endNs: scene.endNs };
      drawSeries(paint, lane.series, lane.counter, (ns) => scene.x(ns), box);
    }
  }
  for (const flow of scene.flows) drawFlow(paint, scene, flow);

  pen.fillStyle = paint.panel;
  pen.fillRect(0, 0, scene.gutter, height);
  for (const lane of lanes) drawTitle(paint, scene, lane);
  pen.fillStyle = paint.panel;
  pen.fillRect(0, 0, width, RULER);
  pen.fillStyle = paint.line;
  pen.fillRect(0, RULER - 1, width, 1);
  pen.fillRect(scene.gutter - 1, 0, 1, height);
  for (const { x } of ticks) pen.fillRect(x, 0, 1, RULER);
  pen.fillStyle = paint.muted;
  for (const { x, text } of ticks)
    if (x + 5 + pen.measureText(text).width <= width) pen.fillText(text, x + 5, RULER / 2);
  const shown = scene.brush ?? scene.view;
  const verb = scene.brush ? "selected" : "in view";
  pen.fillText(`${format.duration(Math.abs(shown.to_ns - shown.from_ns))} ${verb}`, 10, RULER / 2);
  if (scene.brush) {
    pen.fillStyle = paint.accent;
    pen.globalAlpha = 0.18;
    pen.fillRect(scene.x(shown.from_ns), 0, scene.x(shown.to_ns) - scene.x(shown.from_ns), height);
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

/** @param {Paint} paint @param {Scene} scene @param {Lane} lane */
function drawTitle({ pen, width, line, text, muted }, scene, lane) {
  const top = scene.y(lane.top);
  pen.fillStyle = line;
  pen.fillRect(0, top + lane.height - 1, width, 1);
  // The title of a tall lane stays in sight while the lane scrolls by.
  const y = Math.min(Math.max(top, RULER), top + Math.max(0, lane.height - 40)) + 13;
  const room = scene.gutter - 28;
  pen.fillStyle = text;
  label(pen, lane.title, 22, y, room);
  pen.fillStyle = muted;
  if (lane.kind === "spans" && lane.rows > 1) pen.fillText(scene.lanes.folded.has(lane.id) ? "▸" : "▾", 9, y);
  if (lane.kind === "counter") {
    const { min, max, unit } = lane.counter;
    const ends = [...new Set([min, max])].map((value) => format.quantity(value, unit));
    label(pen, ends.join(" to "), 22, y + 13, room);
  } else if (lane.height >= 2 * ROW) {
    label(pen, lane.note, 22, y + 14, room);
  } else {
    const used = pen.measureText(lane.title).width + 6;
    label(pen, lane.note, 22 + used, y, room - used);
  }
}

/** @param {Paint} paint @param {Scene} scene @param {SpanLane} lane */
function drawSpans(paint, scene, lane) {
  const { fine, coarse } = lane;
  if (!fine || !coarse) return;
  const left = Math.max(scene.gutter, scene.x(fine.from_ns));
  const right = Math.min(scene.width, scene.x(fine.to_ns));
  drawBars(paint, scene, lane, fine, left, right);
  if (covers(fine, scene.view)) return;
  // Until the next tile comes, the widest tile so far fills in the part that has just come into view.
  drawBars(paint, scene, lane, coarse, scene.gutter, Math.min(left, scene.width));
  drawBars(paint, scene, lane, coarse, Math.max(right, scene.gutter), scene.width);
}

/**
 * @param {Paint} paint
 * @param {Scene} scene
 * @param {SpanLane} lane
 * @param {Bars} bars
 * @param {number} from
 * @param {number} to
 */
function drawBars(paint, scene, lane, { names, rows }, from, to) {
  if (from >= to) return;
  const { pen } = paint;
  const [colors, bold] = [false, true].map((isBold) => names.map((name) => colorOf(name, isBold)));
  const matches = names.map(searchTest());
  const choice = scene.choice?.track === lane.id ? scene.choice : null;
  /** @type {{bar: Bar, x: number, y: number, width: number}[]} */
  const placed = [];
  rows.slice(0, scene.lanes.rowsOf(lane)).forEach((bars, row) => {
    const y = scene.y(rowTop(lane, row));
    if (y < 0 || y > paint.height) return;
    for (const bar of bars) {
      const start = scene.x(bar.start_ns);
      const end = scene.x(scene.endOf(bar));
      if (end < from || start > to) continue;
      const x = Math.max(start, from);
      placed.push({ bar, x, y, width: Math.max(1, Math.min(end, to) - x - (end - start > 4 ? 0.5 : 0)) });
    }
  });
  // Setting a colour costs more than filling a bar does.
  for (const [color, alike] of Map.groupBy(placed, ({ bar, width }) => (width < 3 ? bold : colors)[bar.name])) {
    pen.fillStyle = color;
    for (const { bar, x, y, width } of alike) {
      const density = bar.count > 1 && width >= 3 ? Math.min(1, 0.5 + bar.busy_ns / (bar.duration_ns || 1) / 2) : 1;
      pen.globalAlpha = matches[bar.name] ? density : 0.18;
      // Merged spans are lower than single ones, so that a run of them is not taken for one long span.
      if (bar.count > 1) pen.fillRect(x, y + 3, width, ROW - 7);
      else pen.fillRect(x, y, width, ROW - 1);
    }
  }
  pen.fillStyle = paint.text;
  for (const { bar, x, y, width } of placed) {
    if (bar.count > 1) continue;
    pen.globalAlpha = matches[bar.name] ? 1 : 0.4;
    if (width > 24) label(pen, bar.open ? `${names[bar.name]} (open)` : names[bar.name], x + 4, y + ROW / 2, width - 8);
    const isChosen =
      choice?.start_ns === bar.start_ns &&
      choice.duration_ns === bar.duration_ns &&
      (choice.name ?? names[bar.name]) === names[bar.name];
    if (!isChosen && !bar.open) continue;
    pen.setLineDash(isChosen ? [] : [3, 3]);
    pen.lineWidth = isChosen ? 2 : 1;
    pen.strokeStyle = isChosen ? paint.text : paint.bad;
    pen.strokeRect(x + 0.5, y + 0.5, Math.max(1, width - 1), ROW - 2);
  }
  pen.setLineDash([]);
  pen.globalAlpha = pen.lineWidth = 1;
}

/** @param {Paint} paint @param {Scene} scene @param {FrameLane | MessageLane} lane */
function drawMarks(paint, scene, lane) {
  const { pen } = paint;
  const y = scene.y(rowTop(lane, 0));
  if (lane.page?.next_cursor) {
    pen.fillStyle = paint.muted;
    pen.fillText(`Zoom in to see the ${lane.kind}`, scene.gutter + 8, y + ROW / 2);
  } else if (lane.kind === "messages") {
    for (const { time_ns, level } of lane.page?.items ?? []) {
      const x = scene.x(time_ns ?? 0);
      pen.fillStyle =
        level === "error" || level === "fatal" ? paint.bad : level === "warning" ? paint.warning : paint.accent;
      pen.beginPath();
      pen.moveTo(x - 4, y + 4);
      pen.lineTo(x + 4, y + 4);
      pen.lineTo(x, y + ROW - 5);
      pen.fill();
    }
  } else {
    for (const { start_ns, duration_ns } of lane.page?.items ?? []) {
      const x = Math.max(scene.x(start_ns), scene.gutter - 2);
      const width = Math.min(scene.x(duration_ns === null ? scene.endNs : start_ns + duration_ns), scene.width) - x;
      pen.fillStyle = paint.line;
      pen.fillRect(x, y, Math.max(1, width - 1), ROW - 1);
      pen.fillStyle = paint.muted;
      pen.fillRect(x, y, 1, ROW - 1);
      if (width > 55) label(pen, format.duration(duration_ns), x + 5, y + ROW / 2, width - 8);
    }
  }
}

/**
 * A counter as steps, with a stroke from the least to the greatest value of each pixel so that no spike is lost.
 * @param {Paint} paint @param {Series} series @param {{min: number, max: number}} bounds
 * @param {(ns: number) => number} xOf @param {{top: number, height: number, endNs: number}} box
 */
export function drawSeries({ pen, accent, width }, series, bounds, xOf, { top, height, endNs }) {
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

/** @param {Paint} paint @param {Scene} scene @param {Flow} flow */
function drawFlow({ pen, text }, scene, flow) {
  const from = scene.anchor(flow.from);
  const to = scene.anchor(flow.to);
  if (!from || !to) return;
  pen.strokeStyle = pen.fillStyle = text;
  pen.beginPath();
  pen.moveTo(from.x, from.y);
  pen.bezierCurveTo(from.x + 30, from.y, to.x - 30, to.y, to.x, to.y);
  pen.stroke();
  pen.beginPath();
  pen.arc(from.x, from.y, 2, 0, 2 * Math.PI);
  pen.moveTo(to.x, to.y);
  pen.lineTo(to.x - 7, to.y - 4);
  pen.lineTo(to.x - 7, to.y + 4);
  pen.fill();
}
