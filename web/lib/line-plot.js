// The scales and the SVG of a line chart. The chart itself, with its legend and keys, is in line-chart.js.

import { svg } from "./dom.js";
import * as format from "./format.js";

export const HEIGHT = 300;
const MARGIN = { right: 12, top: 24, bottom: 28 };
/** Keeps the first and the last point off the plot's edges. */
const INSET = 12;
/** About the width of a letter of a label, which cannot be measured before it is in the page. */
const LETTER = 6.8;
const LABEL_GAP = 14;
const Y_TICKS = 5;
const X_TICK_WIDTH = 110;
/** With fewer pixels than this for each point, dots would merge into a thick line. */
const DOT_ROOM = 5;

/**
 * @typedef {object} Point
 * @property {number} x
 * @property {number | null} y Null leaves a gap in the line.
 * @property {() => string[]} [lines] Its tooltip. The default has its value, its line's name and its `x`.
 * @property {string} [url] Where a click or Enter leads.
 * @property {boolean} [isHollow]
 */

/**
 * @typedef {object} Chart
 * @property {string} label
 * @property {{name: string, points: Point[]}[]} series Each line joins its points in the order given.
 * @property {string} [unit] That of `y`, as the API names it.
 * @property {(y: number) => string} [formatY] The default is a quantity of `unit`.
 * @property {(x: number, step: number) => string} [formatX] `step` is that of the ticks, or 0 in a tooltip.
 * @property {(rough: number) => number} [stepX] Rounds the step between ticks up.
 * @property {{x: number, text: string}[]} [ticks] Replaces the round ticks. Of two that overlap, the first is drawn.
 * @property {{x: number, text: string, title: string, url: string}[]} [marks] Upright lines whose labels are links.
 * @property {{from: number, to: number, y: number}[]} [levels] Level lines behind the points.
 * @property {boolean} [hasLegend] The default is to have one if there are several lines.
 */

/** @typedef {Point & {y: number, line: number}} Dot A point that has a value, with the index of its line. */
/** @typedef {ReturnType<typeof scales>} Scales */

/** Steps by the golden angle keep the hues of neighbouring lines far apart. @param {number} index */
export const lineColor = (index) => `oklch(0.62 0.15 ${(255 + index * 137.5) % 360})`;

/** @param {Chart} chart @param {number} y */
export const yText = ({ formatY, unit = "" }, y) => formatY?.(y) ?? format.quantity(y, unit);

/** @param {Chart} chart @param {number} x */
export const xText = ({ formatX }, x, step = 0) => formatX?.(x, step) ?? format.number(x);

/** @param {number[]} values */
const extent = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

/** @param {number} first @param {number} last @param {number} step */
const multiples = (first, last, step) => Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);

/** Round values that enclose zero and all the dots. @param {Dot[]} dots @param {string} [unit] */
function yTicks(dots, unit) {
  const [least, most] = extent([0, ...dots.map(({ y }) => y)]);
  const rough = (most - least || 1) / Y_TICKS;
  const round = unit === "bytes" ? 2 ** Math.ceil(Math.log2(rough)) : format.roundStep(rough);
  const step = unit === "bytes" || unit === "ns" ? Math.max(1, round) : round;
  return multiples(Math.floor(least / step), Math.ceil(most / step) || Number(least === 0), step);
}

/** @param {Chart} chart @param {Dot[]} dots @param {number} width */
export function scales(chart, dots, width) {
  const ticks = yTicks(dots, chart.unit);
  const [low, high] = extent(ticks);
  const [first, last] = extent(chart.series.flatMap(({ points }) => points.map(({ x }) => x)));
  const left = 10 + LETTER * Math.max(...ticks.map((y) => yText(chart, y).length));
  const [right, top, bottom] = [width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const share = (/** @type {number} */ x) => (first === last ? 0.5 : (x - first) / (last - first));
  return {
    ...{ ticks, first, last, width, left, right, top, bottom },
    x: (/** @type {number} */ x) => left + INSET + (right - left - 2 * INSET) * share(x),
    y: (/** @type {number} */ y) => bottom - ((bottom - top) * (y - low)) / (high - low),
  };
}

/** @param {Chart} chart @param {Scales} scale */
function roundTicks(chart, { first, last, left, right }) {
  if (first === last) return [{ x: first, text: xText(chart, first) }];
  const step = (chart.stepX ?? format.roundStep)((last - first) / Math.max(3, (right - left) / X_TICK_WIDTH));
  const ticks = multiples(Math.ceil(first / step), Math.floor(last / step), step);
  return (ticks.length > 0 ? ticks : [first, last]).map((x) => ({ x, text: xText(chart, x, step) }));
}

/**
 * Makes the function that puts labels in one row. It gives null for a label that would overlap an earlier one.
 * @param {Scales} scale @param {number} y
 */
function labelRow(scale, y) {
  /** @type {{x: number, half: number}[]} */
  const taken = [];
  return (/** @type {{x: number, text: string}} */ label) => {
    const half = (label.text.length * LETTER) / 2;
    const x = Math.max(half, Math.min(scale.width - half, scale.x(label.x)));
    if (taken.some((other) => Math.abs(other.x - x) < other.half + half + LABEL_GAP)) return null;
    taken.push({ x, half });
    return svg("text", { x, y, "text-anchor": "middle" }, label.text);
  };
}

/** @param {Chart} chart @param {Scales} scale */
function axes(chart, scale) {
  const { left, right, bottom } = scale;
  const grid = scale.ticks.map((value) => [
    svg("line", { x1: left, x2: right, y1: scale.y(value), y2: scale.y(value) }),
    svg("text", { x: left - 6, y: scale.y(value) + 4, "text-anchor": "end" }, yText(chart, value)),
  ]);
  const place = labelRow(scale, bottom + 18);
  const ticks = (chart.ticks ?? roundTicks(chart, scale)).map((tick) => {
    const [text, x] = [place(tick), scale.x(tick.x)];
    return text && [svg("line", { x1: x, x2: x, y1: bottom, y2: bottom + 5 }), text];
  });
  return [svg("g", { class: "y-axis" }, grid), svg("g", { class: "x-axis" }, ticks)];
}

/** @param {Chart} chart @param {Scales} scale */
function annotations({ marks = [], levels = [] }, scale) {
  const place = labelRow(scale, scale.top - 10);
  const links = marks.map((mark) => {
    const [x, text] = [scale.x(mark.x), place(mark)];
    const upright = svg("line", { x1: x, x2: x, y1: scale.top - 6, y2: scale.bottom });
    // A link with no label would lie over its neighbour's, and take the clicks that are meant for that one.
    if (!text) return svg("g", { class: "mark" }, upright);
    const properties = { class: "mark", href: mark.url, "aria-label": mark.title };
    return svg("a", properties, svg("title", {}, mark.title), upright, text);
  });
  const bars = levels.map(({ from, to, y }) =>
    svg("line", { class: "level", x1: scale.x(from), x2: scale.x(to), y1: scale.y(y), y2: scale.y(y) }),
  );
  return [bars, links];
}

/** @param {Point[]} points @param {string} color @param {Scales} scale @param {boolean} isCrowded */
function line(points, color, scale, isCrowded) {
  const isGap = (/** @type {number} */ index) => (points[index]?.y ?? null) === null;
  const steps = points.map(({ x, y }, index) =>
    y === null ? "" : `${isGap(index - 1) ? "M" : "L"}${scale.x(x).toFixed(1)},${scale.y(y).toFixed(1)}`,
  );
  const dots = points.map(({ x, y, isHollow }, index) => {
    const isAlone = isGap(index - 1) && isGap(index + 1);
    if (y === null || (isCrowded && !isHollow && !isAlone)) return null;
    const fill = isHollow ? "var(--page)" : color;
    return svg("circle", { cx: scale.x(x), cy: scale.y(y), r: isCrowded ? 2 : 3, fill });
  });
  return svg("g", { class: "line", stroke: color }, svg("path", { d: steps.join("") }), dots);
}

/** @param {Chart} chart @param {Dot[]} dots @param {Scales} scale */
export function plot(chart, dots, scale) {
  const isCrowded = new Set(dots.map(({ x }) => x)).size * DOT_ROOM > scale.right - scale.left;
  const lines = chart.series.map(({ points }, index) => line(points, lineColor(index), scale, isCrowded));
  return [axes(chart, scale), annotations(chart, scale), lines];
}
