// Paints the bars of spans. The work of a frame follows the pixels in sight, not the size of the tiles.

import { colorOf, label } from "../lib/canvas.js";
import { ROW, covers, rowTop } from "./lanes.js";
import { RULER } from "./scene.js";
import { Strips, pixelOf, withOpacity } from "./strips.js";
import { firstFrom } from "./tiles.js";

/** @import { Paint } from "../lib/canvas.js" */
/** @import { Bars, SpanLane } from "./lanes.js" */
/** @import { Scene } from "./scene.js" */
/** @typedef {{bars: Bars, from: number, to: number, isLit?: (bar: Bar) => boolean}} Part A tile, and the pixels that it fills. */
/** @typedef {{bar: Bar, name: string, x: number, y: number, width: number, isLit: boolean}} Caption */

/** A bar narrower than this many pixels gets a bolder colour. */
const THIN = 3;
const MIN_LABELLED = 24;
/** The opacity of what the search does not match. */
export const DIMMED = 0.18;
/** Merged spans are lower than single ones, so that a run of them is not taken for one long span. */
const MERGED_INSET = 3;
const strips = new Strips();

/** Each tile's colours, by the index of the name. @type {WeakMap<string[], {scheme: string, pale: number[], bold: number[]}>} */
const PALETTES = new WeakMap();

/** @param {string[]} names @param {string} scheme Anything that changes with the colour scheme. */
function paletteOf(names, scheme) {
  let palette = PALETTES.get(names);
  if (palette?.scheme !== scheme) {
    const [pale, bold] = [false, true].map((isBold) => names.map((name) => pixelOf(colorOf(name, isBold))));
    PALETTES.set(names, (palette = { scheme, pale, bold }));
  }
  return palette;
}

/** @param {Scene} scene @param {SpanLane} lane @returns {Part[]} */
function partsOf(scene, { id, fine, coarse }) {
  if (!fine || !coarse) return [];
  const { gutter, width } = scene;
  const clamp = (/** @type {number} */ ns) => Math.min(width, Math.max(gutter, scene.x(ns)));
  const [left, right] = covers(fine, scene.view) ? [gutter, width] : [clamp(fine.from_ns), clamp(fine.to_ns)];
  // Until the next tile comes, the widest tile so far fills in the part that has just come into view.
  const parts = [
    { bars: coarse, from: gutter, to: left },
    { bars: fine, from: left, to: right },
    { bars: coarse, from: right, to: width },
  ];
  return parts
    .filter(({ from, to }) => from < to)
    .map((part) => ({ ...part, isLit: scene.highlight?.testFor(id, part.bars) }));
}

/**
 * Writes one row of a tile into its strips, and adds the bars that need a name or an outline to `captions`.
 * @param {Paint} paint @param {Scene} scene @param {Part} part
 * @param {{row: number, y: number, single: Int32Array, merged: Int32Array}} target @param {Caption[]} captions
 */
function fillRow(paint, scene, { bars, from, to, isLit: test }, { row, y, single, merged }, captions) {
  const { pale, bold } = paletteOf(bars.names, paint.page);
  const items = bars.rows[row] ?? [];
  const { gutter, view, openEndNs } = scene;
  const scale = 1 / scene.nsPerPixel;
  const ratio = devicePixelRatio;
  const last = firstFrom(items, scene.ns(to));
  for (let index = Math.max(0, firstFrom(items, scene.ns(from)) - 1); index < last; index++) {
    const bar = items[index];
    const start = gutter + (bar.start_ns - view.from_ns) * scale;
    const end = start + (bar.open ? openEndNs - bar.start_ns : (bar.duration_ns ?? 0)) * scale;
    if (end < from) continue;
    const x = Math.max(start, from);
    const width = Math.min(end, to) - x;
    const isThin = width < THIN;
    const isLit = !test || test(bar);
    const density = bar.count > 1 && !isThin ? Math.min(1, 0.5 + bar.busy_ns / (bar.duration_ns || 1) / 2) : 1;
    const pixel = withOpacity((isThin ? bold : pale)[bar.name], isLit ? density : DIMMED);
    const strip = bar.count > 1 ? merged : single;
    const first = Math.floor(x * ratio);
    // A wide bar leaves its last pixel free, which parts it from the next.
    const stop = Math.max(
      first + Math.ceil(ratio),
      width > 4 && end <= to ? Math.floor(end * ratio) - 1 : Math.ceil((x + width) * ratio),
    );
    // A match stays visible where it shares a pixel with a bar that is dimmed.
    for (let at = first; at < stop; at++) if (isLit || strip[at] === 0) strip[at] = pixel;
    if (bar.open || bar.cut_off || (bar.count === 1 && width > MIN_LABELLED)) {
      captions.push({ bar, name: bars.names[bar.name], x, y, width, isLit });
    }
  }
}

/** @param {Paint} paint @param {Caption[]} captions */
function drawCaptions({ pen, text, bad }, captions) {
  pen.fillStyle = text;
  pen.strokeStyle = bad;
  pen.setLineDash([3, 3]);
  for (const { bar, name, x, y, width, isLit } of captions) {
    const state = bar.open ? " (open)" : bar.cut_off ? " (cut off)" : "";
    pen.globalAlpha = isLit ? 1 : 0.4;
    if (bar.count === 1) label(pen, name + state, x + 4, y + ROW / 2, width - 8);
    if (state) pen.strokeRect(Math.round(x) + 0.5, y + 0.5, Math.max(1, Math.round(width) - 1), ROW - 2);
  }
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}

/** @param {Paint} paint @param {Scene} scene @param {SpanLane[]} lanes */
export function drawSpans(paint, scene, lanes) {
  /** @type {Caption[]} */
  const captions = [];
  strips.clear(paint.pen.canvas.width, 2 * (Math.ceil(paint.height / ROW) + 1));
  for (const lane of lanes) {
    const parts = partsOf(scene, lane);
    for (let row = 0; row < scene.lanes.rowsOf(lane); row++) {
      const y = Math.round(scene.y(rowTop(lane, row)));
      if (y + ROW < RULER || y > paint.height) continue;
      const merged = strips.add(y + MERGED_INSET, ROW - 1 - 2 * MERGED_INSET);
      const single = strips.add(y, ROW - 1);
      for (const part of parts) fillRow(paint, scene, part, { row, y, single, merged }, captions);
    }
  }
  strips.paint(paint.pen);
  drawCaptions(paint, captions);
}
