// Marks what is chosen, and draws its arrows.

import { ROW, rowTop } from "./lanes.js";

/** @import { Paint } from "../lib/canvas.js" */
/** @import { Arrow, Choice, Scene } from "./scene.js" */

/** The outline is at least this many pixels wide, so that it also shows a span that is merged into a bar. */
const MIN_OUTLINE = 4;
/** More arrows than this hide what they point at. The panel lists them all. */
const MAX_ARROWS = 300;
/** How far outside the canvas a shape is cut. A canvas misdraws coordinates of many millions. */
const OVERHANG = 10_000;

/** @param {Paint} paint @param {Scene} scene */
export function drawSelection(paint, scene) {
  if (scene.choice) drawChoice(paint, scene, scene.choice);
  const { from_ns, to_ns } = scene.view;
  /** @param {Arrow} arrow */
  const isInSight = ({ from, to }) =>
    Math.max(from.time_ns, to.time_ns) >= from_ns && Math.min(from.time_ns, to.time_ns) <= to_ns;
  for (const arrow of scene.arrows.filter(isInSight).slice(0, MAX_ARROWS)) drawArrow(paint, scene, arrow);
}

/** @param {Scene} scene @param {number} x */
const cut = (scene, x) => Math.max(-OVERHANG, Math.min(scene.width + OVERHANG, x));

/** @param {Paint} paint @param {Scene} scene @param {Choice} choice */
function drawChoice({ pen, text, accent, height }, scene, choice) {
  const { from_ns, to_ns } = scene.rangeOf(choice);
  const [start, end] = [from_ns, to_ns].map((ns) => Math.round(cut(scene, scene.x(ns))));
  const width = Math.max(MIN_OUTLINE, end - start);
  const x = Math.round((start + end - width) / 2);
  if (choice.kind) {
    // What went on meanwhile, on any thread, is the reason to look at a frame or a wait.
    pen.fillStyle = accent;
    pen.globalAlpha = 0.1;
    pen.fillRect(x, 0, width, height);
    pen.globalAlpha = 1;
  }
  const place = scene.placeOf(choice);
  if (!place || scene.lanes.isHidden(place.lane) || place.row >= scene.lanes.rowsOf(place.lane)) return;
  const { lane, row } = place;
  pen.strokeStyle = text;
  pen.lineWidth = 2;
  if (choice.kind) pen.strokeRect(x, Math.round(scene.y(lane.top)) + 2, width, lane.height - 4);
  else pen.strokeRect(x, Math.round(scene.y(rowTop(lane, row))), width, ROW - 1);
  pen.lineWidth = 1;
}

/** @param {Paint} paint @param {Scene} scene @param {Arrow} arrow */
function drawArrow({ pen, text }, scene, arrow) {
  const from = scene.anchor(arrow.from);
  const to = scene.anchor(arrow.to);
  if (!from || !to) return;
  const [left, right] = [cut(scene, from.x), cut(scene, to.x)];
  pen.strokeStyle = pen.fillStyle = text;
  pen.beginPath();
  pen.moveTo(left, from.y);
  pen.bezierCurveTo(left + 30, from.y, right - 30, to.y, right, to.y);
  pen.stroke();
  pen.beginPath();
  pen.arc(left, from.y, 2, 0, 2 * Math.PI);
  pen.moveTo(right, to.y);
  pen.lineTo(right - 7, to.y - 4);
  pen.lineTo(right - 7, to.y + 4);
  pen.fill();
}
