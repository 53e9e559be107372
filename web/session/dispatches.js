// The dispatches of one kernel, a page at a time. The URL's `offset` is the number of those before the page.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { MAX_PAGE } from "../lib/paging.js";
import { amount, table } from "../lib/table.js";
import { loader } from "../lib/tasks.js";
import { integerParam, pushParams, range } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { flowEndHref, timelineHref } from "../timeline/links.js";

/** @typedef {SessionAnswer<"dispatches">["items"][number]} Dispatch */
/** @typedef {Dispatch & {number: number, launch: FlowEnd | undefined}} Row */

const PAGE_SIZE = 20;

/** @param {number[]} sizes */
export const shapeText = (sizes) => sizes.join(" × ") || null;

/**
 * Makes the function that fetches the page at an offset. The API has only cursors, so it keeps those that it has met.
 * @param {Context} context @param {string} name
 */
function pageFetcher({ get }, name) {
  /** @type {Map<number, string | null>} */
  const cursors = new Map([[0, null]]);
  /** @param {number} at @param {number} limit */
  async function read(at, limit) {
    const page = await get("dispatches", { name, range: "starts", ...range(), cursor: cursors.get(at), limit });
    if (page.next_cursor) cursors.set(at + page.items.length, page.next_cursor);
    return page;
  }
  return async (/** @type {number} */ offset) => {
    let at = Math.max(...[...cursors.keys()].filter((known) => known <= offset));
    while (at < offset) {
      const skipped = await read(at, Math.min(MAX_PAGE, offset - at));
      if (!skipped.next_cursor) return { items: [], next_cursor: null };
      at += skipped.items.length;
    }
    return read(offset, PAGE_SIZE);
  };
}

/**
 * Where the flow begins that ends at a dispatch's start.
 * @param {Context} context @param {Dispatch} dispatch
 */
async function launchOf({ get, session }, { track, start_ns }) {
  if (session.counts.flows === 0 || track === null || start_ns === null) return undefined;
  const { items } = await get("flows", { track, from_ns: start_ns, to_ns: start_ns + 1, limit: MAX_PAGE });
  return items.find(({ from, to }) => to.track === track && to.time_ns === start_ns && from.track !== track)?.from;
}

/** @param {Row} row */
function launchLink({ launch, start_ns }) {
  if (!launch || start_ns === null) return ui.muted("–");
  const lead = start_ns - launch.time_ns;
  const anchor = ui.link(flowEndHref(launch), `${format.duration(Math.abs(lead))} ${lead < 0 ? "after" : "before"}`);
  anchor.title = `The launch on ${launch.track}`;
  return anchor;
}

/** The columns for which any row has a value. @param {Context} context @param {Kernel} kernel @param {Row[]} rows */
function columnsOf({ session }, kernel, rows) {
  /** @param {Row} row */
  const start = ({ name, track, start_ns, duration_ns }) => {
    const text = format.offset(start_ns);
    const isDrawn = start_ns !== null && session.counts.spans > 0;
    return isDrawn ? ui.link(timelineHref({ name, track, start_ns, duration_ns }, true), text) : text;
  };
  const counter = (/** @type {Row} */ { counters }, /** @type {string} */ name) =>
    Object.hasOwn(counters, name) ? counters[name] : null;
  /** @type {import("../lib/table.js").Column<Row>[]} */
  const columns = [
    amount("#", (row) => row.number),
    { title: "Start", value: (row) => row.start_ns, show: start },
    amount("Duration", (row) => row.duration_ns, "ns"),
    { title: "Launch", value: (row) => row.launch?.time_ns ?? null, show: launchLink },
    { title: "Grid", kind: "text", value: (row) => shapeText(row.grid) },
    { title: "Workgroup", kind: "text", value: (row) => shapeText(row.workgroup) },
    { title: "Queue", kind: "text", value: (row) => row.track },
    ...kernel.counters.map(({ name, unit }) => amount(name, (/** @type {Row} */ row) => counter(row, name), unit)),
  ];
  return columns.filter(({ value }) => rows.some((row) => value(row) !== null));
}

/** @param {Context} context @param {Kernel} kernel */
export function dispatchList(context, kernel) {
  const fetchPage = pageFetcher(context, kernel.name);

  /** @param {string} label @param {number | null} offset Null if there is no such page. */
  function turn(label, offset) {
    const onclick = () => {
      if (offset === null) return;
      pushParams({ offset: offset || null });
      void list.reload();
    };
    // A disabled button would drop the keyboard's focus on the last page.
    return h("button", { "aria-disabled": offset === null && "true", "data-key": label, onclick }, label);
  }

  async function render() {
    const offset = Math.max(0, integerParam("offset") ?? 0);
    const { items, next_cursor } = await fetchPage(offset);
    if (items.length === 0) return ui.emptyNote("The list ends before this page. ", turn("First", 0));
    const launches = await Promise.all(items.map((dispatch) => launchOf(context, dispatch)));
    const rows = items.map((dispatch, index) => ({ ...dispatch, number: offset + index + 1, launch: launches[index] }));
    const end = offset + items.length;
    const pager = h(
      "div",
      { class: "row pager" },
      turn("Previous", offset > 0 ? Math.max(0, offset - PAGE_SIZE) : null),
      turn("Next", next_cursor && end < kernel.calls ? end : null),
      ui.muted(`${format.number(offset + 1)} to ${format.number(end)} of ${format.number(kernel.calls)}`),
    );
    return [
      (offset > 0 || end < kernel.calls) && pager,
      h("div", { class: "sideways" }, table(rows, columnsOf(context, kernel, rows))),
      !launches.some(Boolean) &&
        h("p", { class: "muted" }, "The capture does not link these to their launches on the CPU."),
    ];
  }

  const list = loader("dispatches", render);
  return list.element;
}
