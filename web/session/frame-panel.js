// One frame against typical ones. The URL's `thread` is the track that is taken to run the frames.

import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { amount, table } from "../lib/table.js";
import { loader } from "../lib/tasks.js";
import { param, pushParams, replaceParams } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { timelineHref } from "../timeline/links.js";
import { breakdown, differences, holdersIn, lengthOf, rangeOf, typicalCandidates, typicalFor } from "./frame-costs.js";

/** @import { Breakdown, Difference } from "./frame-costs.js" */
/** @typedef {SessionAnswer<"tracks">["items"][number]} Track */

const ROWS_AT_ONCE = 15;
const METHOD =
  "Times are self times within the frame, so a span that crosses its edge counts in part, and its call counts where it " +
  "starts. A wait is also part of the time of the span that waits.";

/** Tracy's frames name no thread. They are then taken to be the main thread's, or else the busiest one's. @param {Track[]} tracks @param {Interval} frame */
function threadOf(tracks, frame) {
  const named = tracks.find(({ id }) => id === param("thread")) ?? tracks.find(({ id }) => id === frame.track);
  const threads = tracks.filter(({ kind, spans }) => kind === "thread" && spans > 0).sort((a, b) => b.spans - a.spans);
  const main = threads.find(({ name, pid, tid }) => /^main\b/i.test(name) || (pid !== null && pid === tid));
  return (named ?? main ?? threads.at(0) ?? tracks.at(0))?.id ?? "";
}

/** @param {number} ns */
const signed = (ns) => `${ns > 0 ? "+" : ""}${format.duration(ns)}`;

/** @param {Difference} row @param {string} holders */
function titleOf({ kind, name }, holders) {
  if (kind === "outside") return h("em", {}, "Outside any span");
  return kind === "wait" ? [h("em", {}, "Waiting for "), name, holders && [h("em", {}, ", held by "), holders]] : name;
}

/** @param {Difference[]} rows @param {(row: Difference) => string} holders @returns {import("../lib/table.js").Column<Difference>[]} */
function columnsOf(rows, holders) {
  const largest = rows.reduce((most, row) => Math.max(most, Math.abs(row.difference_ns)), 0);
  const calls = (/** @type {Difference} */ row, /** @type {"slow" | "typical"} */ side) =>
    row.kind === "outside" ? null : (row[side]?.calls ?? 0);
  return [
    { title: "Name", kind: "wrap", value: (row) => row.name, show: (row) => titleOf(row, holders(row)) },
    {
      title: "Difference",
      value: (row) => row.difference_ns,
      show: (row) => ui.meter(signed(row.difference_ns), Math.abs(row.difference_ns) / largest),
    },
    amount("This frame", (row) => row.slow?.time_ns ?? 0, "ns"),
    amount("Typical", (row) => row.typical?.time_ns ?? 0, "ns"),
    amount("Calls", (row) => calls(row, "slow")),
    amount("Typical calls", (row) => calls(row, "typical")),
  ];
}

/** @param {Interval} frame @param {Interval[]} typical @param {number | null} median_ns */
function introduction(frame, typical, median_ns) {
  const length = `${format.duration(lengthOf(frame))}${frame.duration_ns === null ? " so far" : ""}`;
  const title = h("h2", {}, `The frame at ${format.offset(frame.start_ns)} took ${length}`);
  const heading = h(
    "div",
    { class: "frame-heading" },
    title,
    ui.link(timelineHref(frame, true), "Show on the timeline"),
  );
  if (typical.length === 0) return [heading, ui.emptyNote("No other frame of this set has ended, so none is typical.")];
  const mean_ns = typical.reduce((sum, each) => sum + lengthOf(each), 0) / typical.length;
  const which =
    typical.length === 1
      ? "another frame whose length is"
      : `the mean of ${typical.length} other frames whose lengths are`;
  const text =
    `That is ${signed(lengthOf(frame) - mean_ns)} against a typical frame of ${format.duration(mean_ns)}: ` +
    `${which} nearest to the session's median, ${format.duration(median_ns)}. `;
  return [heading, h("p", {}, text, ui.link(timelineHref(typical[0], true), "Show a typical one"))];
}

/**
 * A table of differences, with the leads of its open row. They take the frame as their range.
 * @param {Context} context @param {Interval} frame @param {Difference[]} rows @param {(row: Difference) => string} holders
 */
function differenceTable({ session, signal }, frame, rows, holders) {
  const chosen = h("div");
  const idOf = (/** @type {Difference} */ { kind, name, isOwn }) => `${isOwn ? "own" : "other"} ${kind} ${name}`;
  const isOpen = (/** @type {Difference} */ row) => idOf(row) === param("part");
  /** @param {Difference | undefined} row */
  function showLeads(row) {
    if (!row || row.kind === "outside") return fill(chosen);
    const options = { signal, range: row.slow ? rangeOf(frame) : null };
    const links = leads(session, { name: row.name, kind: row.kind === "wait" ? "lock" : "span" }, options);
    fill(chosen, h("div", { class: "box-leads" }, h("strong", { title: row.name }, row.name), links));
  }
  /** @param {Difference} row */
  function onOpen(row) {
    replaceParams({ part: idOf(row) });
    showLeads(row);
  }
  showLeads(rows.find(isOpen));
  const list = table(rows, columnsOf(rows, holders), { onOpen, isOpen, rowsAtOnce: ROWS_AT_ONCE });
  return [h("div", { class: "sideways" }, list), chosen];
}

/** Remembers the answers of a function, but not its failures. @template T */
class Answers {
  /** @type {Map<string, T>} */
  #known = new Map();

  /** @param {unknown} key @param {() => Promise<T>} fetch */
  async get(key, fetch) {
    const text = JSON.stringify(key);
    const answer = this.#known.get(text) ?? (await fetch());
    this.#known.set(text, answer);
    return answer;
  }
}

/** @param {Context} context */
export function framePanel(context) {
  const { get } = context;
  /** @type {{name: string, start_ns: number} | undefined} */
  let wanted;
  /** @type {Answers<Awaited<ReturnType<typeof typicalCandidates>>>} */
  const candidates = new Answers();
  /** @type {Answers<Breakdown>} */
  const baselines = new Answers();

  /** @param {Track[]} tracks @param {string} thread */
  function threadPicker(tracks, thread) {
    const options = tracks.map(({ id }) => /** @type {[string, string]} */ ([id, id]));
    return ui.picker("On the thread", options, thread, (thread) => {
      pushParams({ thread });
      void reload();
    });
  }

  /** @param {Interval} frame @param {Interval[]} typical */
  async function comparison(frame, typical) {
    const { items: tracks } = await get("tracks", { limit: 10000 });
    const thread = threadOf(tracks, frame);
    const [slow, usual] = await Promise.all([
      breakdown(context, [frame], thread),
      baselines.get([thread, typical], () => breakdown(context, typical, thread)),
    ]);
    const rows = differences(slow.costs, usual.costs);
    const heldBy = slow.costs.some(({ kind }) => kind === "wait") ? await holdersIn(context, frame, thread) : null;
    const holders = (/** @type {Difference} */ row) => (row.kind === "wait" && heldBy?.(row)) || "";
    const [own, others] = [true, false].map((isOwn) => rows.filter((row) => row.isOwn === isOwn));
    return [
      (slow.isCut || usual.isCut) &&
        h(
          "div",
          { class: "notice warning" },
          "A frame has too many names or waits to fetch. The smallest are left out.",
        ),
      h(
        "div",
        { class: "own-thread" },
        tracks.length > 0 && threadPicker(tracks, thread),
        differenceTable(context, frame, own, holders),
      ),
      others.length > 0 &&
        h(
          "div",
          { class: "other-threads" },
          h("h3", {}, "Meanwhile, on all other threads and queues together"),
          differenceTable(context, frame, others, holders),
        ),
      h("p", { class: "muted" }, METHOD),
    ];
  }

  const { element, reload } = loader("frame-panel", async () => {
    if (!wanted) return null;
    const { name, start_ns } = wanted;
    const [{ items }, { median_ns, frames }] = await Promise.all([
      get("intervals", {
        kind: "frame",
        name,
        range: "starts",
        from_ns: start_ns,
        to_ns: start_ns + 1,
        order: "slowest",
      }),
      // The median of a live session moves as its frames arrive.
      candidates.get([name, context.session.counts.frames], () => typicalCandidates(context, name)),
    ]);
    const frame = items.at(0);
    if (!frame)
      return ui.emptyNote(`No frame of ${name} starts at ${format.offset(start_ns, 1)}. Choose one in the chart.`);
    const typical = typicalFor(frames, frame);
    return [introduction(frame, typical, median_ns), typical.length > 0 && (await comparison(frame, typical))];
  });

  /** @param {string} name @param {number} start_ns */
  function show(name, start_ns) {
    if (wanted?.name === name && wanted.start_ns === start_ns) return;
    wanted = { name, start_ns };
    void reload();
  }
  return { element, show };
}
