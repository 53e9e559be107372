// A trend's chart and its list of shifts.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { lineChart } from "../lib/line-chart.js";
import { href, param } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { commitOf, sessionHref, shortHash, shortId } from "./sessions.js";

/** @typedef {Trend["shifts"][number] & {last: TrendPoint, first: TrendPoint}} Shift With the points on either side. */

const TICK_DATES = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "numeric",
});
const MAX_TICK_LETTERS = 16;
/** The server finds no level that lasts fewer sessions. */
const SHORTEST_LEVEL = 4;

/** Several projects make groups too. @param {Trend} trend */
export const hasGroups = ({ items }) => Boolean(param("group_by")) || items.some(({ group }) => group !== null);

/** @param {string | null} group */
export const groupName = (group) => group?.split("/").map(shortHash).join("/") ?? `no ${param("group_by")}`;

/** @param {TrendPoint} point */
export const isWhole = ({ state, unfinished }) => state === "complete" && !unfinished;

/** @param {TrendPoint} point @param {string} unit */
export const valueText = ({ value, unfinished }, unit) =>
  `${unfinished ? "at least " : ""}${format.quantity(value, unit)}`;

/** @param {Trend} trend @returns {Shift[]} */
function shiftsOf({ items, shifts }) {
  const points = new Map(items.map((point) => [point.session, point]));
  return shifts.flatMap((shift) => {
    const [last, first] = [points.get(shift.previous_session), points.get(shift.session)];
    return last && first ? [{ ...shift, last, first }] : [];
  });
}

/** @param {Trend["shifts"][number]} shift */
export const changeText = ({ change }) => (change === null ? "from 0" : format.change(change));

/** @param {Shift} shift @param {Trend} trend */
const levelsText = ({ before, after }, { unit }) =>
  `${format.quantity(before, unit ?? "")} → ${format.quantity(after, unit ?? "")}`;

/**
 * The comparison of the runs on either side of a shift, since two single runs may differ more by noise than by the
 * shift. Only a span or a function has a row there.
 * @param {Shift} shift @param {Trend} trend
 */
function comparisonHref({ group, first }, { items, name, kind, metric }) {
  const counted = items.filter((point) => point.group === group && isWhole(point) && point.value !== null);
  const ids = counted.map(({ session }) => session);
  const at = counted.indexOf(first);
  const base = ids.slice(0, at).slice(-SHORTEST_LEVEL).join(",");
  const head = ids.slice(at, at + SHORTEST_LEVEL).join(",");
  const row = { name: (kind === "span" || kind === "function") && name, metric: kind === "function" && metric };
  return href("compare", { base, head, ...row });
}

/**
 * The labels of the x axis: commits where the sessions have any, and otherwise times. Those that matter most come
 * first, since the chart drops a label that lacks room.
 * @param {Trend} trend @param {Shift[]} shifts
 */
function ticks({ items }, shifts) {
  const hasCommits = items.some(commitOf);
  const texts = items.map((point) => (hasCommits ? commitOf(point) : TICK_DATES.format(new Date(point.time))));
  const starts = [...texts.keys()].filter((x) => texts[x] !== texts[x - 1]);
  const order = [...shifts.map(({ first }) => items.indexOf(first)), ...starts.slice(-1), ...starts];
  /** @param {string} text */
  const cut = (text) => (hasCommits && text.length > MAX_TICK_LETTERS ? `…${text.slice(1 - MAX_TICK_LETTERS)}` : text);
  return order.flatMap((x) => (texts[x] ? [{ x, text: cut(texts[x]) }] : []));
}

/** The median between each shift and the next of its group. @param {Trend} trend @param {Shift[]} shifts */
function levels({ items }, shifts) {
  return [...Map.groupBy(shifts, ({ group }) => group)].flatMap(([group, own]) => {
    const counts = (/** @type {TrendPoint} */ point) => point.group === group && isWhole(point);
    const starts = [items.findIndex(counts), ...own.map(({ first }) => items.indexOf(first))];
    const ends = [...own.map(({ last }) => items.indexOf(last)), items.findLastIndex(counts)];
    const medians = [own[0].before, ...own.map(({ after }) => after)];
    return medians.map((y, index) => ({ from: starts[index], to: ends[index], y }));
  });
}

/** @param {TrendPoint} point @param {Trend} trend */
function pointLines(point, trend) {
  const commit = commitOf(point);
  const hasOwnGroup = hasGroups(trend) && point.group !== point.labels.commit;
  return [
    valueText(point, trend.unit ?? ""),
    commit ? `commit ${commit}` : "",
    `${point.session_name} ${shortId(point.session)}${point.state === "complete" ? "" : `, ${point.state}`}`,
    hasOwnGroup ? groupName(point.group) : "",
    format.date(point.time),
  ];
}

/** Draws the sessions evenly spaced and not by time, since they come in bursts. @param {Trend} trend */
export function trendChart(trend) {
  const { items } = trend;
  if (items.every(({ value }) => value === null)) return ui.emptyNote("This figure is not yet known for any session.");
  const shifts = shiftsOf(trend);
  const series = [...Map.groupBy(items.entries(), ([, { group }]) => group)].map(([group, members]) => ({
    name: hasGroups(trend) ? groupName(group) : trend.name,
    points: members.map(([x, point]) => {
      const lines = () => pointLines(point, trend);
      return { x, y: point.value, url: sessionHref(point.session), isHollow: !isWhole(point), lines };
    }),
  }));
  const marks = shifts.map((shift) => ({
    x: items.indexOf(shift.first) - 0.5,
    text: changeText(shift),
    title: `Compare across the shift ${levelsText(shift, trend)}`,
    url: comparisonHref(shift, trend),
  }));
  const annotations = { ticks: ticks(trend, shifts), marks, levels: levels(trend, shifts) };
  return lineChart({ label: "Trend", unit: trend.unit ?? "", series, hasLegend: hasGroups(trend), ...annotations });
}

/** @param {Shift} shift */
function between({ last, first }) {
  const [before, after] = [commitOf(last), commitOf(first)];
  const isOfCommits = before && after && last.labels.commit !== first.labels.commit;
  /** @param {TrendPoint} point */
  const end = (point) => ui.link(sessionHref(point.session), isOfCommits ? commitOf(point) : shortId(point.session));
  const same = !isOfCommits && before && after && `, both of commit ${before}`;
  return h("span", {}, `between ${isOfCommits ? "commits" : "sessions"} `, end(last), " and ", end(first), same);
}

/** @param {Trend} trend */
export function shiftList(trend) {
  // Whether a counter's growth is good or bad is not known.
  const tone = (/** @type {Shift} */ { before, after }) =>
    trend.kind !== "counter" && (after > before ? "bad" : "good");
  const entries = shiftsOf(trend).map((shift) =>
    h(
      "li",
      {},
      h("strong", { class: tone(shift) }, changeText(shift)),
      h("span", {}, levelsText(shift, trend)),
      hasGroups(trend) && h("span", { class: "label" }, groupName(shift.group)),
      between(shift),
      ui.muted(format.date(shift.time)),
      ui.link(comparisonHref(shift, trend), "Compare across it"),
    ),
  );
  const scope = hasGroups(trend) ? " of one line" : "";
  const none = ui.muted(
    `None. A shift is a change of level with at least ${SHORTEST_LEVEL} complete sessions${scope} on each side.`,
  );
  return ui.section("Shifts", entries.length > 0 ? h("ul", { class: "shifts" }, entries.reverse()) : none);
}
