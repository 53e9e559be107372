// A chart of columns with a scale, for histograms, frame times and memory. The pointer or the keys choose a column.

import { tooltip } from "./canvas.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { go } from "./url.js";

/**
 * @typedef {object} Column
 * @property {number} value
 * @property {string[]} lines
 * @property {string} [url] Where Enter leads, and a click too unless the chart has `onChoose`.
 * @property {number} [from] Its left edge, as a share of the chart's width. Without it the columns share that evenly.
 * @property {number} [to]
 */
/** @typedef {{at: number, text: string}} Tick `at` is a share of the axis. */

const SCALE_STEPS = 5;
const TIME_TICKS = 8;
/** A thin column is hard to hit, so the pointer takes the tallest of those that are this near. */
const REACH_PX = 3;

/** @param {number} share */
const percent = (share) => `${share * 100}%`;

/** @param {number} tallest @param {string} unit */
function linearScale(tallest, unit) {
  const rough = Math.max(1, tallest / SCALE_STEPS);
  const step = unit === "bytes" ? 2 ** Math.ceil(Math.log2(rough)) : format.roundStep(rough);
  const steps = Math.max(1, Math.ceil(tallest / step));
  const values = Array.from({ length: steps + 1 }, (_, index) => index * step);
  return { values, shareOf: (/** @type {number} */ value) => value / (steps * step) };
}

/** @param {number} least @param {number} tallest */
function logScale(least, tallest) {
  const [low, high] = [Math.ceil(Math.log10(least)) - 1, Math.ceil(Math.log10(tallest))];
  const values = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
  return { values, shareOf: (/** @type {number} */ value) => (Math.log10(value) - low) / (high - low) };
}

/** Round times within a range, and the share of the range at which a time lies. @param {{from_ns: number, to_ns: number}} range */
export function timeAxis({ from_ns, to_ns }) {
  const length = Math.max(1, to_ns - from_ns);
  const shareOf = (/** @type {number} */ ns) => Math.min(1, Math.max(0, (ns - from_ns) / length));
  const step = format.roundStep(Math.max(1, length / TIME_TICKS));
  const magnitude = Math.max(Math.abs(from_ns), Math.abs(to_ns));
  /** @type {Tick[]} */
  const ticks = [];
  for (let index = Math.ceil(from_ns / step); index * step <= to_ns; index++)
    ticks.push({ at: shareOf(index * step), text: format.offset(index * step, step, magnitude) });
  return { ticks, shareOf };
}

/** @param {(string | Tick)[]} axis */
function axisLabels(axis) {
  return axis.map((entry, index) => {
    const { at, text } = typeof entry === "string" ? { at: index / Math.max(1, axis.length - 1), text: entry } : entry;
    const label = h("span", {}, text);
    // The labels near the ends lean inwards, so that they stay within the chart.
    Object.assign(label.style, { left: percent(at), translate: at < 0.05 ? "0" : at > 0.95 ? "-100%" : "-50%" });
    return label;
  });
}

/**
 * The index to which a key moves. Up and down go to the next taller and the next lower column.
 * @param {Column[]} columns @param {number} from Negative if none is chosen. @param {string} key
 */
function moved(columns, from, key) {
  const byHeight = [...columns.keys()].sort((a, b) => columns[a].value - columns[b].value);
  const rank = byHeight.indexOf(from);
  return {
    ArrowLeft: Math.max(0, from - 1),
    ArrowRight: Math.min(columns.length - 1, from + 1),
    ArrowUp: from < 0 ? byHeight.at(-1) : (byHeight[rank + 1] ?? from),
    ArrowDown: from < 0 ? byHeight.at(-1) : (byHeight[rank - 1] ?? from),
    Home: 0,
    End: columns.length - 1,
  }[key];
}

/**
 * @param {string} label
 * @param {Column[]} columns
 * @param {(string | Tick)[]} axis The labels under the chart. Plain texts are spread from its left end to its right.
 * @param {object} options
 * @param {string} [options.unit] That of the values, as the API names it.
 * @param {boolean} [options.isLog] Gives the values a logarithmic scale.
 * @param {number} [options.chosen] An index.
 * @param {(index: number) => void} [options.onChoose]
 */
export function columnChart(label, columns, axis, { unit = "", isLog = false, chosen = -1, onChoose } = {}) {
  const values = columns.map(({ value }) => value).filter((value) => value > 0);
  const tallest = values.reduce((a, b) => Math.max(a, b), 1);
  const least = values.reduce((a, b) => Math.min(a, b), tallest);
  const scale = isLog ? logScale(least, tallest) : linearScale(tallest, unit);
  const edges = columns.map(({ from, to }, index) => [
    from ?? index / columns.length,
    to ?? (index + 1) / columns.length,
  ]);

  const bars = columns.map(({ value }, index) => {
    const [from, to] = edges[index];
    const bar = h("span", { "aria-current": index === chosen && "true" });
    Object.assign(bar.style, { left: percent(from), width: percent(to - from) });
    bar.style.setProperty("--share", value > 0 ? `max(2px, ${percent(scale.shareOf(value))})` : "0%");
    return bar;
  });
  const levels = scale.values.map((value) => {
    const level = h("div", {}, h("span", {}, value === 0 ? "0" : format.quantity(value, unit)));
    level.style.bottom = percent(scale.shareOf(value));
    return level;
  });
  const readout = h("div", { class: "column-readout", role: "status" }, columns[chosen]?.lines.join(" · "));
  const properties = {
    class: "columns",
    tabindex: 0,
    role: "group",
    "aria-label": label,
    "data-key": `chart ${label}`,
  };
  const plot = h("div", properties, levels, bars);

  /** @param {number} index */
  function choose(index) {
    bars[chosen]?.removeAttribute("aria-current");
    bars[(chosen = index)].setAttribute("aria-current", "true");
    fill(readout, columns[index].lines.join(" · "));
    onChoose?.(index);
  }

  /** @param {MouseEvent} event */
  function indexAt({ clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    const at = (clientX - left) / width;
    const reach = (/** @type {number[]} */ [from, to]) => Math.max(0, REACH_PX / width - (to - from) / 2);
    const isNear = (/** @type {number[]} */ edge) => edge[0] - reach(edge) <= at && at <= edge[1] + reach(edge);
    const near = [...edges.keys()].filter((index) => isNear(edges[index]));
    return near.reduce((best, index) => (best < 0 || columns[index].value > columns[best].value ? index : best), -1);
  }

  plot.addEventListener("pointermove", (event) => {
    const column = columns[indexAt(event)];
    plot.style.cursor = column && (onChoose || column.url) ? "pointer" : "";
    tooltip(event.pointerType === "touch" ? null : event, column?.lines);
  });
  plot.addEventListener("pointerleave", () => tooltip(null));
  plot.addEventListener("click", (event) => {
    const index = indexAt(event);
    const url = columns[index]?.url;
    if (url && !onChoose) go(url);
    else if (index >= 0) choose(index);
  });
  plot.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || columns.length === 0) return;
    const url = columns[chosen]?.url;
    if (event.key === "Enter" && url) return go(url);
    const index = moved(columns, chosen, event.key);
    if (index === undefined) return;
    event.preventDefault();
    choose(index);
  });
  return h("figure", { class: "column-chart" }, plot, h("div", { class: "axis" }, axisLabels(axis)), readout);
}
