// A chart of columns, for histograms and frame times.

import { tooltip } from "./canvas.js";
import { h } from "./dom.js";

/**
 * @param {string} label
 * @param {{value: number, lines: string[], url?: string}[]} columns
 * @param {string[]} axis Labels to spread under the chart, from its left end to its right.
 */
export function columnChart(label, columns, axis) {
  const tallest = columns.reduce((most, { value }) => Math.max(most, value), 0);
  const bars = columns.map(({ value, lines, url }) => {
    const onpointermove = (/** @type {PointerEvent} */ event) => tooltip(event, lines);
    const bar = h(url ? "a" : "span", { href: url, tabindex: url && -1, onpointermove });
    bar.style.setProperty("--share", value > 0 ? `max(2px, ${(value / tallest) * 100}%)` : "0%");
    return bar;
  });
  const kind = columns.length > 150 ? "columns dense" : "columns";
  return h(
    "figure",
    { role: "img", "aria-label": label, onpointerleave: () => tooltip(null) },
    h("div", { class: kind }, bars),
    h(
      "figcaption",
      {},
      axis.map((text) => h("span", {}, text)),
    ),
  );
}
