// Small parts that several views of a session share.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { go, param, pushParams, range, urlWith } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { timelineHref } from "../timeline/links.js";

/**
 * @template T
 * @typedef {(rows: T[], columns: import("../lib/table.js").Column<T>[]) => Child} DrawList
 */

/** A row of headline figures. @param {Record<string, string>} values */
export function figures(values) {
  const each = Object.entries(values).map(([name, value]) => h("div", {}, ui.muted(name), h("strong", {}, value)));
  return h("div", { class: "figures" }, each);
}

/** Says that a view is empty, and how to widen it if a range narrows it. @param {string} what Such as "No span starts". */
export function nothingNote(what) {
  if (!range()) return ui.emptyNote(`${what} in this session.`);
  const whole = ui.link(urlWith({ from_ns: null, to_ns: null }), "Show the whole session");
  return ui.emptyNote(`${what} in this range of time. `, whole);
}

/**
 * A table of the rows whose names match the search, one of which may be open in a side panel.
 * @template {{name: string}} T
 * @param {T[]} rows @param {import("../lib/table.js").Column<NoInfer<T>>[]} columns
 * @param {{onOpen: (row: T) => void, isOpen: (row: T) => boolean, revealsOpen?: boolean}} options
 */
function nameTable(rows, columns, options) {
  const matches = ui.searchTest();
  const found = rows.filter(({ name }) => matches(name));
  if (found.length === 0) return ui.emptyNote(`No name contains “${param("q")}”.`);
  return table(found, columns, { sortParam: "sort", ...options });
}

/**
 * A searchable list beside the panel of the URL's `name`. The list scrolls to that name when the view opens.
 * @template {{name: string}} T
 * @param {Context} context
 * @param {object} parts
 * @param {string} parts.label That of the search.
 * @param {(name: string) => Promise<Child>} parts.describe
 * @param {(row: T) => Query} [parts.paramsOf] What the URL holds of an open row besides its name.
 * @param {(row: T) => boolean} [parts.isOpen] Tells apart rows of one name.
 * @param {(draw: DrawList<T>) => Promise<() => Child>} parts.load Gives the function that draws the list.
 */
export function listWithPanel(context, { label, describe, load, paramsOf, isOpen }) {
  const side = ui.sidePanel(context, describe);
  let isFirstDraw = true;
  /** @type {DrawList<T>} */
  const draw = (rows, columns) => {
    const revealsOpen = isFirstDraw;
    isFirstDraw = false;
    return nameTable(rows, columns, {
      revealsOpen,
      isOpen: (row) => side.rows.isOpen(row) && (isOpen?.(row) ?? true),
      onOpen(row) {
        pushParams({ name: row.name, ...paramsOf?.(row) });
        side.rows.onOpen(row);
      },
    });
  };
  const list = ui.searchable(context, label, () => load(draw));
  return { search: list.search, element: h("div", { class: "split" }, list.element, side.element) };
}

/** A link that selects a span or an interval on the timeline. @param {Span | Interval} event */
export function startLink(event) {
  const { start_ns } = event;
  return start_ns !== null && ui.link(timelineHref({ ...event, start_ns }, true), format.offset(start_ns));
}

/** The threads that held the lock during a wait, longest first. @param {Interval} wait */
export const holdersOf = ({ held_by }) => (held_by ?? []).map(({ track }) => track).join(", ");

/** @param {Span | Interval} event */
const durationText = ({ duration_ns, elapsed_ns }) =>
  duration_ns === null ? `${format.duration(elapsed_ns)} so far` : format.duration(duration_ns);

/**
 * Spans or intervals, each with a link to its place on the timeline.
 * @param {(Span | Interval)[]} events
 */
export function eventTable(events) {
  const holders = (/** @type {Span | Interval} */ event) => ("kind" in event && holdersOf(event)) || null;
  /** @type {import("../lib/table.js").Column<Span | Interval>[]} */
  const columns = [
    { title: "Duration", value: durationText },
    { title: "Start", value: (row) => row.start_ns, show: startLink },
    { title: "Track", kind: "name", value: (row) => row.track },
    { title: "Held by", kind: "name", value: holders },
  ];
  return table(
    events,
    columns.filter(({ value }) => events.some((event) => value(event) !== null)),
  );
}

/**
 * A picker for the URL's `metric`.
 * @param {Context} context @param {string} [usual] The view's default, if that is not the session's.
 */
export async function metricPicker({ get }, usual) {
  const { items } = await get("metrics", { limit: 1000 });
  const chosen = param("metric") || (usual ?? items.find((metric) => metric.is_default)?.name ?? "");
  // A metric that the session lacks is listed too, or else the picker would name another and could not choose that one.
  const names = new Set([...items.map(({ name }) => name), chosen]);
  const show = (/** @type {string} */ metric) => go(urlWith({ metric, zoom: null }));
  return ui.picker(
    "Metric",
    [...names].map((name) => [name, name]),
    chosen,
    show,
  );
}

/** A chip that shows that a view counts only the URL's `track`. */
export const trackChip = () =>
  param("track") !== "" && ui.chip(`Only ${param("track")}`, "Show all tracks", { track: null, zoom: null });
