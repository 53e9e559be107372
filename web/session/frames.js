// The times of each set of frames, and under one of them what sets a chosen frame apart.
// The URL's `name` is that set, and `frame` the start of that frame. Without them the slowest frame is chosen.

import { columnChart, timeAxis } from "../lib/columns.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { amount, table, truncationNote } from "../lib/table.js";
import { liveLoader } from "../lib/tasks.js";
import { integerParam, param, pushParams, range, replaceParams } from "../lib/url.js";
import * as ui from "../lib/widgets.js";
import { timelineHref } from "../timeline/links.js";
import { lengthOf } from "./frame-costs.js";
import { framePanel } from "./frame-panel.js";
import { figures, nothingNote, startLink } from "./parts.js";

/** @typedef {SessionAnswer<"timeline/intervals">} Tile */
/** @typedef {Tile["items"][number]["columns"][number]} Pixel */

const MAX_SETS = 50;
const MAX_COLUMNS = 1200;
/** Beyond this many medians, one frame would flatten all others on a linear scale. */
const MAX_LINEAR_RATIO = 100;
const HELP = "Click a frame to compare it · ← → move · ↑ ↓ slower and faster · Enter opens the timeline";

/** @param {Pixel} pixel */
function describe({ longest, count }) {
  const length = `${format.duration(lengthOf(longest))}${longest.duration_ns === null ? " so far" : ""}`;
  return [
    length,
    `at ${format.offset(longest.start_ns)}`,
    ...(count > 1 ? [`the slowest of ${format.number(count)}`] : []),
  ];
}

/** @param {FrameSet} set @param {Tile} tile @param {number | null} chosenNs @param {(frame: Interval) => void} onChoose */
function frameChart(set, tile, chosenNs, onChoose) {
  const pixels = tile.items.find(({ name }) => name === set.name)?.columns ?? [];
  const { ticks, shareOf } = timeAxis(tile);
  const columns = pixels.map((pixel) => ({
    value: lengthOf(pixel.longest),
    lines: describe(pixel),
    url: timelineHref(pixel.longest, true),
    from: shareOf(pixel.start_ns),
    to: shareOf(pixel.end_ns),
  }));
  const isLog = (set.max_ns ?? 0) > MAX_LINEAR_RATIO * (set.p50_ns ?? Infinity);
  const chart = columnChart(`Frame times of ${set.name}`, columns, ticks, {
    unit: "ns",
    isLog,
    chosen: pixels.findIndex(({ longest }) => longest.start_ns === chosenNs),
    onChoose: (index) => onChoose(pixels[index].longest),
  });
  const what = pixels.some(({ count }) => count > 1) ? "The slowest frame of each pixel" : "Each frame's time";
  return h("div", {}, h("h3", {}, `${what}${isLog ? ", on a log scale" : ""}`), chart, ui.hint(HELP));
}

/** @param {FrameSet} set */
function summary({ count, open, mean_ns, p50_ns, p90_ns, p99_ns, max_ns }) {
  const times = Object.entries({ Mean: mean_ns, Median: p50_ns, p90: p90_ns, p99: p99_ns, Max: max_ns });
  return figures({
    Frames: format.number(count),
    ...Object.fromEntries(times.map(([name, ns]) => [name, format.duration(ns)])),
    ...(open > 0 && { "Not ended": format.number(open) }),
  });
}

/** @param {FrameSet} set @param {number | null} chosenNs @param {(frame: Interval) => void} onOpen */
function slowestTable({ slowest }, chosenNs, onOpen) {
  /** @type {import("../lib/table.js").Column<Interval>[]} */
  const columns = [
    amount("Duration", lengthOf, "ns"),
    { title: "Start", value: (row) => row.start_ns, show: startLink },
  ];
  const isOpen = (/** @type {Interval} */ row) => row.start_ns === chosenNs;
  return h("div", {}, h("h3", {}, "Slowest"), table(slowest, columns, { onOpen, isOpen }));
}

/**
 * A set's section. It is updated in place, so that a live session does not take the focus from the panel in it.
 * @param {Context} context @param {string} name @param {(frame: Interval, record: (changes: Query) => void) => void} choose
 */
function setSection({ session, signal }, name, choose) {
  const [totals, charts, below] = [h("div"), h("div", { class: "beside" }), h("div")];
  const links = leads(session, { name, kind: "frame" }, { signal, except: "frames" });
  /** @param {FrameSet} set @param {Tile} tile @param {number | null} chosenNs @param {Element} panel */
  function draw(set, tile, chosenNs, panel) {
    // Arrow keys pass many frames, which would fill the history.
    const chart = frameChart(set, tile, chosenNs, (frame) => choose(frame, replaceParams));
    const slowest = slowestTable(set, chosenNs, (frame) => choose(frame, pushParams));
    fill(totals, summary(set));
    fill(charts, chart, slowest);
    fill(below, chosenNs !== null && panel);
  }
  return { element: ui.section(name, links, totals, charts, below), draw };
}

/** @param {Context} context */
export function framesView(context) {
  const panel = framePanel(context);
  /** @type {{set: FrameSet, tile: Tile, section: ReturnType<typeof setSection>}[]} */
  let shown = [];
  let chosen = { name: param("name"), start_ns: integerParam("frame") };

  function draw() {
    const { name, start_ns } = chosen;
    for (const { set, tile, section } of shown)
      section.draw(set, tile, set.name === name ? start_ns : null, panel.element);
    if (start_ns !== null) panel.show(name, start_ns);
  }

  /** @param {Interval} frame @param {(changes: Query) => void} record */
  function choose({ name, start_ns }, record) {
    chosen = { name, start_ns };
    record({ name, frame: start_ns });
    draw();
  }

  /** @param {FrameSet} set */
  async function load(set) {
    const { name } = set;
    const width = Math.min(MAX_COLUMNS, innerWidth);
    const tile = await context.get("timeline/intervals", { kind: "frame", name, width, ...range() });
    const section = shown.find((each) => each.set.name === name)?.section ?? setSection(context, name, choose);
    return { set, tile, section };
  }

  const { element } = liveLoader(context, "scroll prose", async () => {
    const page = await context.get("frames", { slowest: 5, limit: MAX_SETS, ...range() });
    if (page.items.length === 0) return nothingNote("No frame starts");
    shown = await Promise.all(page.items.map(load));
    const set = page.items.find(({ name }) => name === chosen.name) ?? page.items[0];
    const isKept = chosen.start_ns !== null && (chosen.name === "" || chosen.name === set.name);
    chosen = { name: set.name, start_ns: isKept ? chosen.start_ns : (set.slowest.at(0)?.start_ns ?? null) };
    draw();
    return [shown.map(({ section }) => section.element), truncationNote(page, "first sets of frames")];
  });
  return [range() && ui.toolbar(ui.rangeChip()), element];
}
