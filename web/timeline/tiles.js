// The lanes of tracks, the tiles of bars that fill them, and searches in a tile.

import { allPages } from "../lib/paging.js";
import { MAX_ROWS, blankLane, length } from "./lanes.js";

/** @import { Bars, Lane, Range, SpanLane } from "./lanes.js" */
/** @typedef {Pick<SessionAnswer<"timeline">, "items" | "names" | "next_cursor">} Tile */

/**
 * @param {SessionAnswer<"tracks">["items"][number]} track @param {string} title
 * @param {string | false | null} process The name to show for its process. @returns {SpanLane}
 */
export function spanLane({ id, kind, max_depth }, title, process) {
  const note = [kind === "gpu" ? "GPU" : kind !== "thread" && kind, process].filter(Boolean).join(" · ");
  return { ...blankLane(id, title, note), kind: "spans", rows: max_depth + 1 };
}

/**
 * @param {Lane[]} lanes @param {Range & {width: number}} zoom
 * @param {(query: Record<"track" | "rows" | "cursor", Query[string]>) => Promise<Tile>} getTile
 */
export async function loadBars(lanes, { from_ns, to_ns }, getTile) {
  const { items } = await allPages(async (cursor) => {
    const tile = await getTile({ track: lanes.map(({ id }) => id), rows: MAX_ROWS, cursor });
    return { ...tile, items: tile.items.map(({ id, rows }) => ({ id, rows, names: tile.names })) };
  });
  for (const lane of lanes.filter((lane) => lane.kind === "spans")) {
    const { names = [], rows = [] } = items.find(({ id }) => id === lane.id) ?? {};
    lane.fine = { from_ns, to_ns, names, rows };
    if (!lane.coarse || length(lane.fine) >= length(lane.coarse)) lane.coarse = lane.fine;
    // A lane does not shrink here, so that those below it stay still while the user pans.
    lane.rows = Math.max(lane.rows, rows.length);
  }
}

/**
 * The index of the first item that starts at or after a time.
 * @param {{start_ns: number}[]} items In time order. @param {number} ns
 */
export function firstFrom(items, ns) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (items[middle].start_ns < ns) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The bar of a row that lasts through a time. @param {Bar[]} row @param {number} ns */
export function barAt(row, ns, slackNs = 0) {
  const bar = row[firstFrom(row, ns + slackNs + 1) - 1];
  return bar && (bar.open || ns - slackNs <= bar.start_ns + (bar.duration_ns ?? 0)) ? bar : undefined;
}

/** The items that pass a test, or all of them if none does. @template T @param {T[]} items @param {(item: T) => boolean} test */
export function preferring(items, test) {
  const passed = items.filter(test);
  return passed.length > 0 ? passed : items;
}

/** @param {number | null} a @param {number | null} b @param {number} roundingNs */
export const isSameTime = (a, b, roundingNs) => (a === null || b === null ? a === b : Math.abs(a - b) <= roundingNs);

/**
 * The bar that shows a span, alone or merged with others. It is in the row of the span's depth or below it.
 * @param {Bars} bars @param {import("./links.js").TimedEvent} span @param {number} roundingNs
 * @returns {{bar: Bar, row: number} | undefined}
 */
export function barOf({ rows, names }, { start_ns, duration_ns, name, depth, nth = 0 }, roundingNs) {
  const placed = rows.flatMap((bars, row) => {
    if (row < Math.min(depth ?? 0, MAX_ROWS - 1)) return [];
    const starting = bars.slice(firstFrom(bars, start_ns - roundingNs), firstFrom(bars, start_ns + roundingNs + 1));
    const own = starting.find((bar) => bar.count === 1 && isSameTime(bar.duration_ns, duration_ns, 2 * roundingNs));
    const bar = own ?? barAt(bars, start_ns, roundingNs);
    return bar && (own || bar.count > 1) ? [{ bar, row }] : [];
  });
  const [first] = placed;
  // Where the depth is known, a merged bar in that row holds the span, whatever lies below it.
  if (first?.bar.count > 1 && first.row === depth) return first;
  const alone = preferring(placed, ({ bar }) => bar.count === 1);
  const named = preferring(alone, ({ bar }) => names[bar.name] === name);
  return named[nth] ?? named[0];
}
