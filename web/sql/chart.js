// An answer as a chart: lines over numbers and times, and bars for text.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { lineChart } from "../lib/line-chart.js";
import { lineColor } from "../lib/line-plot.js";
import { table } from "../lib/table.js";
import { param, replaceParams } from "../lib/url.js";
import { emptyNote, muted, picker, toolbar } from "../lib/widgets.js";
import { isNumber, isTime, magnitude, readable, typeName, unitOf } from "./values.js";

/** @import { Chart } from "../lib/line-plot.js" */
/** @import { Column } from "../lib/table.js" */
/** @import { Rows } from "./answer.js" */
/** @import { Cell, Field } from "./parser.js" */
/** @typedef {{x: Field, y: Field, series?: Field}} Axes */
/** @typedef {{x: Cell, y: Cell, series: string}} Datum */

/** More colours than this cannot be told apart. */
const MAX_LINES = 20;
const MAX_LABEL_LENGTH = 500;
const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TIME_STEPS = [SECOND, MINUTE]
  .flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit))
  .concat([1, 2, 3, 6, 12].map((count) => count * HOUR));

/** The columns that the URL names, or else likely ones. @param {Field[]} fields @returns {Axes | null} */
function chooseAxes(fields) {
  const named = (/** @type {string} */ parameter, among = fields) =>
    among.find(({ name }) => name === param(parameter));
  const numbers = fields.filter(isNumber);
  const x = named("x") ?? fields.find(({ name }) => name !== "session_id") ?? fields[0];
  const y = named("y", numbers) ?? numbers.find((field) => field !== x) ?? numbers.at(0);
  return y ? { x, y, series: named("series") } : null;
}

/** @param {number} ms @param {number} step */
function timeText(ms, step) {
  const [day, time] = new Date(ms).toISOString().split("T");
  if (step >= DAY) return day;
  return step >= MINUTE ? `${day.slice(5)} ${time.slice(0, 5)}` : time.slice(0, step >= SECOND ? 8 : 12);
}

/** @param {number} roughMs */
function timeStep(roughMs) {
  if (roughMs < SECOND) return format.roundStep(Math.max(1, roughMs));
  return TIME_STEPS.find((step) => step >= roughMs) ?? DAY * format.roundStep(Math.max(1, roughMs / DAY));
}

/** @param {Field} field @returns {Pick<Chart, "formatX" | "stepX">} */
function xAxis(field) {
  if (isTime(field)) return { formatX: timeText, stepX: timeStep };
  const stepX = (/** @type {number} */ rough) => format.roundStep(Math.max(1, rough));
  if (unitOf(field)) return { formatX: (ns, step) => format.offset(ns, step || 1), stepX };
  return typeName(field) === "integer" ? { stepX } : {};
}

/** @param {Axes} axes @param {Datum[]} data */
function lines({ x, y }, data) {
  const points = data.flatMap((datum) => {
    const at = magnitude(x, datum.x);
    const lines = () => [`${y.name} ${readable(y, datum.y)}`, datum.series, `${x.name} ${readable(x, datum.x)}`];
    return at === null ? [] : [{ x: at, y: magnitude(y, datum.y), lines, series: datum.series }];
  });
  const all = [...Map.groupBy(points, ({ series }) => series)];
  const series = all.slice(0, MAX_LINES).map(([name, own]) => ({ name, points: own.sort((a, b) => a.x - b.x) }));
  const repeats = series.some(({ points }) => points.some((point, at) => point.x === points[at - 1]?.x));
  const notes = [
    isTime(x) && "Times are in UTC.",
    all.length > MAX_LINES && `Only the first ${MAX_LINES} of ${format.number(all.length)} series are drawn.`,
    points.length < data.length && `Left out: ${format.plural(data.length - points.length, "row")} with no ${x.name}.`,
    repeats && `Some rows share their ${x.name}. Choose a series, or GROUP BY it.`,
  ];
  return [
    lineChart({ label: `${y.name} by ${x.name}`, series, unit: unitOf(y), ...xAxis(x) }),
    h("p", {}, muted(notes.filter(Boolean).join(" "))),
  ];
}

/** The bars lie on their sides, so that long names can be read. @param {Axes} axes @param {Datum[]} data */
function bars({ x, y, series }, data) {
  const values = data.map((datum) => magnitude(y, datum.y) ?? 0);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const share = (/** @type {number} */ value) => `${(100 * value) / (high - low || 1)}%`;
  const colors = new Map([...new Set(data.map((datum) => datum.series))].map((name, at) => [name, lineColor(at)]));
  /** @param {Datum} datum */
  function bar(datum) {
    const value = magnitude(y, datum.y) ?? 0;
    const element = h("div", { class: "bar" });
    const place = { marginLeft: share(Math.min(0, value) - low), width: share(Math.abs(value)) };
    Object.assign(element.style, place, { background: colors.get(datum.series) });
    return element;
  }
  /** @param {string} title @param {(datum: Datum) => string} textOf @returns {Column<Datum>} */
  const label = (title, textOf) => ({
    title,
    kind: "text",
    value: (datum) => textOf(datum).slice(0, MAX_LABEL_LENGTH),
    show: (datum) => h("div", { class: "cell", title: textOf(datum) }, textOf(datum).slice(0, MAX_LABEL_LENGTH)),
  });
  return table([...Map.groupBy(data, (datum) => datum.x).values()].flat(), [
    label(x.name, (datum) => readable(x, datum.x)),
    ...(series ? [label(series.name, (datum) => datum.series)] : []),
    { title: y.name, value: (datum) => datum.y, show: (datum) => h("span", { title: datum.y }, readable(y, datum.y)) },
    { title: "", kind: "wrap", value: () => null, show: bar },
  ]);
}

/** @param {Rows} answer @param {Axes} axes */
function figure({ fields, rows }, axes) {
  const [x, y, series] = [axes.x, axes.y, axes.series].map((field) => (field ? fields.indexOf(field) : -1));
  const data = rows.map((row) => ({ x: row[x], y: row[y], series: series < 0 ? "" : (row[series] ?? "null") }));
  return (isNumber(axes.x) || isTime(axes.x) ? lines : bars)(axes, data);
}

/** @param {Rows} answer */
export function chart(answer) {
  const { fields } = answer;
  const axes = chooseAxes(fields);
  if (!axes) return emptyNote("A chart needs a column of numbers. Select one, such as count(*).");
  const drawing = h("div", { class: "sql-chart" }, figure(answer, axes));
  /** @param {string} label @param {keyof Axes} axis @param {string[]} names */
  const axisPicker = (label, axis, names) =>
    picker(
      label,
      names.map((name) => [name, name || "none"]),
      axes[axis]?.name ?? "",
      (name) => {
        Object.assign(axes, { [axis]: fields.find((field) => field.name === name) });
        replaceParams({ x: axes.x.name, y: axes.y.name, series: axes.series?.name });
        fill(drawing, figure(answer, axes));
      },
    );
  const [names, numbers] = [fields, fields.filter(isNumber)].map((some) => some.map(({ name }) => name));
  const pickers = [axisPicker("X", "x", names), axisPicker("Y", "y", numbers)];
  return [toolbar(pickers, axisPicker("Series", "series", ["", ...names])), drawing];
}
