// A chart of lines that follows its box's width. The pointer, a tap or the arrow keys choose a point.

import { tooltip } from "./canvas.js";
import { fill, h, svg } from "./dom.js";
import { HEIGHT, lineColor, plot, scales, xText, yText } from "./line-plot.js";
import { go } from "./url.js";
import { emptyNote, link, muted } from "./widgets.js";

/** @typedef {import("./line-plot.js").Chart} Chart */
/** @typedef {import("./line-plot.js").Dot} Dot */

/** A click further than this from every point leads nowhere. */
const REACH_PX = 24;

/** @param {Chart} chart */
function legend({ series, hasLegend = series.length > 1 }) {
  const entries = series.map(({ name }, index) => {
    const swatch = h("span", { class: "swatch" });
    swatch.style.background = lineColor(index);
    return h("li", { title: name }, swatch, name);
  });
  return hasLegend && h("ul", { class: "chart-legend", "aria-label": "Legend" }, entries);
}

/** The points that have a value, from left to right. @param {Chart} chart @returns {Dot[]} */
function dotsOf({ series }) {
  const dots = series.flatMap(({ points }, line) =>
    points.flatMap(({ y, ...point }) => (y === null ? [] : [{ ...point, y, line }])),
  );
  return dots.sort((a, b) => a.x - b.x);
}

/** @param {Dot[]} dots @param {(dot: Dot) => number} distance */
const nearest = (dots, distance) => dots.reduce((best, dot) => (distance(dot) < distance(best) ? dot : best));

/**
 * The dot to which a key moves. Left and right follow a line and go on to another where it ends, and up and down
 * change the line.
 * @param {Dot[]} dots @param {Dot | undefined} from @param {string} key
 */
function moved(dots, from, key) {
  if (key === "Home") return dots[0];
  if (key === "End" || !from) return dots[dots.length - 1];
  if (key === "ArrowLeft" || key === "ArrowRight") {
    const at = dots.indexOf(from);
    const ahead = key === "ArrowRight" ? dots.slice(at + 1) : dots.slice(0, at).reverse();
    return ahead.find(({ line }) => line === from.line) ?? ahead.find(({ x }) => x !== from.x) ?? from;
  }
  const lines = [...new Set(dots.map(({ line }) => line))].sort((a, b) => a - b);
  const next = lines.at((lines.indexOf(from.line) + (key === "ArrowDown" ? 1 : -1)) % lines.length);
  const candidates = dots.filter(({ line }) => line === next);
  return nearest(candidates, ({ x }) => Math.abs(x - from.x));
}

/** @param {Chart} chart Every `x` and `y` must be finite. */
export function lineChart(chart) {
  const dots = dotsOf(chart);
  if (dots.length === 0) return emptyNote("There is no value to draw.");
  let scale = scales(chart, dots, 0);
  /** @type {Dot | undefined} */
  let chosen;
  const ring = svg("circle", { class: "ring", r: 6, visibility: "hidden" });
  const drawing = svg("svg", { height: HEIGHT });
  const area = h("div", { class: "plot", tabindex: 0, role: "group", "aria-label": chart.label }, drawing);
  const help = [
    "← → choose a point",
    chart.series.length > 1 && "↑ ↓ a line",
    dots.some(({ url }) => url) && "Enter opens it",
  ];
  const readout = h("div", { class: "readout", role: "status" }, muted(help.filter(Boolean).join(" · ")));

  /** @param {Dot} dot */
  const describe = ({ lines, x, y, line }) =>
    (lines?.() ?? [yText(chart, y), chart.series[line].name, xText(chart, x)]).filter(Boolean);

  /** @param {Dot} dot */
  function choose(dot) {
    chosen = dot;
    const place = { cx: scale.x(dot.x), cy: scale.y(dot.y), stroke: lineColor(dot.line), visibility: "visible" };
    for (const [name, value] of Object.entries(place)) ring.setAttribute(name, String(value));
    const text = describe(dot).join(" · ");
    fill(readout, dot.url ? link(dot.url, text) : text);
  }

  /** Chooses the dot that is nearest to the pointer, and gives the URL that a click would open. @param {MouseEvent} event */
  function point(event) {
    const { left, top } = area.getBoundingClientRect();
    /** @param {Dot} dot */
    const distance = ({ x, y }) => Math.hypot(left + scale.x(x) - event.clientX, top + scale.y(y) - event.clientY);
    const dot = nearest(dots, distance);
    choose(dot);
    return { dot, url: distance(dot) <= REACH_PX ? dot.url : undefined };
  }

  const isOnLink = (/** @type {Event} */ { target }) => target instanceof Element && target.closest("a") !== null;
  let isTouch = false;
  area.addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"));
  area.addEventListener("pointerleave", () => tooltip(null));
  area.addEventListener("pointermove", (event) => {
    if (isOnLink(event) || event.pointerType === "touch") return tooltip(null);
    const { dot, url } = point(event);
    area.style.cursor = url ? "pointer" : "";
    tooltip(event, describe(dot));
  });
  area.addEventListener("click", (event) => {
    const url = !isOnLink(event) && point(event).url;
    // A finger cannot hover, so a tap only chooses the point, and the link under the chart opens it.
    if (!url || isTouch) return;
    if (event.ctrlKey || event.metaKey) open(url);
    else go(url);
  });
  area.addEventListener("keydown", (event) => {
    if (isOnLink(event) || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" && chosen?.url) return go(chosen.url);
    if (!/^(Arrow|Home$|End$)/.test(event.key)) return;
    event.preventDefault();
    choose(moved(dots, chosen, event.key));
  });

  const observer = new ResizeObserver(() => {
    if (area.clientWidth === 0) return;
    scale = scales(chart, dots, area.clientWidth);
    fill(drawing, plot(chart, dots, scale), ring);
    if (chosen) choose(chosen);
  });
  observer.observe(area);
  return h("figure", { class: "line-chart" }, legend(chart), area, readout);
}
