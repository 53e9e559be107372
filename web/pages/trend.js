// One figure across many sessions. Each point opens its session.

import { get } from "../lib/api.js";
import { tooltip } from "../lib/canvas.js";
import { fill, h, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { loader } from "../lib/tasks.js";
import { href, param } from "../lib/url.js";
import * as ui from "../lib/widgets.js";

const HEIGHT = 320;
const MARGIN = { left: 80, right: 24, top: 20, bottom: 44 };
const STATS = ["", "p50", "p90", "p95", "p99", "mean", "min", "max", "total", "self", "count", "peak", "leak"];

/** @param {number} index */
const groupColor = (index) => `oklch(0.62 0.15 ${(255 + index * 137.5) % 360})`;

/** Several projects make groups too. @param {TrendPoint[]} points */
const hasGroups = (points) => Boolean(param("group_by")) || points.some(({ group }) => group !== null);

/** @param {TrendPoint} point */
const sessionHref = ({ session }) => href(`sessions/${session}`);

/** @param {TrendPoint} point */
const isWhole = ({ state, unfinished }) => state === "complete" && !unfinished;

/** @param {TrendPoint} point @param {string} unit */
const valueText = ({ value, unfinished }, unit) => `${unfinished ? "at least " : ""}${format.quantity(value, unit)}`;

/**
 * Draws the sessions evenly spaced and not by time, since they come in bursts.
 * @param {Trend} trend @param {string} unit @param {number} width
 */
function chart({ items: all, shifts }, unit, width) {
  const items = all.flatMap(({ value, ...point }) => (value === null ? [] : [{ ...point, value }]));
  if (items.length === 0) return ui.emptyNote("This figure is not known for any of the sessions.");
  const values = items.map(({ value }) => value);
  const least = Math.min(0, ...values);
  const most = Math.max(0, ...values);
  const step = format.roundStep((most - least || 1) / 5);
  const low = Math.floor(least / step);
  const high = Math.ceil(most / step) || 1;
  const plot = { width: width - MARGIN.left - MARGIN.right, height: HEIGHT - MARGIN.top - MARGIN.bottom };
  const x = (/** @type {number} */ index) => MARGIN.left + (plot.width * (index + 0.5)) / items.length;
  const y = (/** @type {number} */ value) => MARGIN.top + (plot.height * (high - value / step)) / (high - low);

  const grid = Array.from({ length: high - low + 1 }, (_, index) => (low + index) * step).map((value) => [
    svg("line", { x1: MARGIN.left, x2: width - MARGIN.right, y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, format.quantity(value, unit)),
  ]);
  const ends = [
    svg("text", { x: MARGIN.left, y: HEIGHT - 24 }, format.date(items[0].time)),
    svg(
      "text",
      { x: width - MARGIN.right, y: HEIGHT - 24, "text-anchor": "end" },
      format.date(items[items.length - 1].time),
    ),
  ];
  const placed = items.map((point, index) => ({ ...point, cx: x(index), cy: y(point.value) }));
  const lines = [...Map.groupBy(placed, ({ group }) => group).values()].map((points, index) => {
    const color = groupColor(index);
    const dots = points.map((point) => {
      const lines = [valueText(point, unit), point.session_name, point.group ?? "", format.date(point.time)];
      const onpointermove = (/** @type {PointerEvent} */ event) => tooltip(event, lines);
      const paint = { stroke: color, fill: isWhole(point) ? color : "var(--page)" };
      return svg(
        "a",
        { href: sessionHref(point), "aria-label": lines.join(" "), onpointermove, onpointerleave: () => tooltip(null) },
        svg("circle", { cx: point.cx, cy: point.cy, r: items.length > 200 ? 2 : 4, ...paint }),
      );
    });
    return [svg("polyline", { points: points.map(({ cx, cy }) => `${cx},${cy}`).join(" "), stroke: color }), dots];
  });
  const shifted = new Set(shifts.map(({ session }) => session));
  const marks = placed
    .filter(({ session }) => shifted.has(session))
    .map(({ cx }) => svg("line", { class: "shift", x1: cx, x2: cx, y1: MARGIN.top, y2: MARGIN.top + plot.height }));
  return svg("svg", { class: "trend", width, height: HEIGHT, "aria-label": "Trend" }, grid, ends, marks, lines);
}

/** @param {AbortSignal} signal @param {Trend} trend */
function results(signal, trend) {
  const { items, sessions } = trend;
  const stat = trend.stat ?? "";
  const unit = trend.unit ?? "";
  if (items.length === 0) return ui.emptyNote(`No session that matches has ${trend.name}.`);
  const figure = h("div");
  const observer = new ResizeObserver(() => figure.clientWidth && fill(figure, chart(trend, unit, figure.clientWidth)));
  figure.style.height = `${HEIGHT}px`;
  observer.observe(figure);
  signal.addEventListener("abort", () => observer.disconnect());
  const legend = [...new Set(items.map(({ group }) => group))].map((group, index) => {
    const dot = svg("svg", { width: 10, height: 10 }, svg("circle", { cx: 5, cy: 5, r: 4, fill: groupColor(index) }));
    return hasGroups(items) && h("span", {}, dot, " ", group ?? "none");
  });
  const shifts = new Map(
    trend.shifts.map(({ session, before, after }) => [
      session,
      `${format.quantity(before, unit)} → ${format.quantity(after, unit)}`,
    ]),
  );
  const notes = [
    trend.file,
    trend.metric && `metric ${trend.metric}`,
    format.plural(items.length, "session"),
    sessions.skipped > 0 && `${format.number(sessions.skipped)} more lack the name`,
    shifts.size > 0 && "dashed lines are shifts",
    sessions.truncated && "older ones are left out",
    !items.every(isWhole) && "hollow points are not complete",
    trend.other_files.length > 0 && `the name is also in ${trend.other_files.join(", ")}`,
  ];
  return [
    h(
      "div",
      { class: "row" },
      h("h2", {}, `${stat} of ${trend.name}`),
      legend,
      ui.muted(notes.filter(Boolean).join(" · ")),
    ),
    figure,
    table(items.toReversed(), [
      {
        title: "Session",
        kind: "name",
        value: (row) => row.session_name,
        show: (row) => ui.link(sessionHref(row), row.session_name),
      },
      { title: param("group_by") || "Project", kind: "name", value: (row) => row.group },
      { title: "Commit", kind: "text", value: (row) => row.labels.commit?.slice(0, 8) ?? null },
      { title: "State", kind: "text", value: (row) => row.state, show: (row) => ui.badge(row.state) },
      { title: stat, value: (row) => row.value, show: (row) => valueText(row, unit) },
      { title: "Shift", kind: "text", value: (row) => shifts.get(row.session) ?? null },
      { title: "Created", value: (row) => format.date(row.time) },
    ]),
  ];
}

/** @param {AbortSignal} signal */
export function trendPage(signal) {
  const stats = STATS.map((value) => h("option", { value, selected: value === param("stat") }, value || "default"));
  const form = ui.urlForm(
    ui.field("Name", "name", { required: true, placeholder: "A span, function, Frame…", size: 26 }),
    ui.field("Sessions", "selector", { class: "wide", placeholder: 'All, or {branch="main"}' }),
    h("label", {}, ui.muted("Figure"), h("select", { name: "stat" }, stats)),
    ui.field("A line for each", "group_by", { placeholder: "label", size: 10 }),
    ui.projectField(),
    h("button", { class: "primary" }, "Show"),
  );
  if (!param("name"))
    return [form, ui.emptyNote("Name a span, function, counter, frame set or lock to see it across sessions.")];
  const names = ["name", "selector", "stat", "group_by", "kind", "metric", "file", "project"];
  const query = Object.fromEntries(names.map((name) => [name, param(name)]));
  return [form, loader("scroll prose", async () => results(signal, await get("trend", query, signal))).element];
}
