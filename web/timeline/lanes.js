// The lanes of a timeline, and the data that they hold for the range in sight.

import { coalesce } from "../lib/tasks.js";
import { params, replaceParams } from "../lib/url.js";

/** @import { Run } from "./samples.js" */
/** @import { Source } from "./source.js" */

export const ROW = 18;
const PADDING = 5;
export const MAX_ROWS = 64;
const MAX_TILE_WIDTH = 8192;
/** Data is fetched this share of the view beyond each edge, so that a small pan needs no request. */
const MARGIN = 0.25;
/** The heights of the kinds of lane that have no rows. @type {Partial<Record<Lane["kind"], number>>} */
const HEIGHTS = { counter: 38, frames: 38, process: 24 };

/** @typedef {{from_ns: number, to_ns: number}} Range */
/** @typedef {Range & {names: string[], rows: Bar[][]}} Bars */
/** @typedef {SessionAnswer<"timeline/intervals">["items"][number]["columns"][number]} IntervalColumn */
/** @typedef {SessionAnswer<"timeline/samples">["items"][number]["columns"][number]} SampleColumn */

/**
 * @typedef {object} Common
 * @property {string} id That of its track or process, or the name of its counter or frame set.
 * @property {string} title
 * @property {string} note
 * @property {string} [parent] The id of the track or process that hides it when folded.
 * @property {number} top
 * @property {number} height
 * @property {Range & {revision: number}} [loaded]
 */
/** @typedef {Common & {kind: "spans", rows: number, gaps?: Range[], fine?: Bars, coarse?: Bars}} SpanLane */
/** @typedef {Common & {kind: "counter", counter: Counter, series?: Series}} CounterLane */
/** @typedef {Common & {kind: "frames" | "waits", columns?: IntervalColumn[]}} IntervalLane */
/** @typedef {Common & {kind: "samples", metric: string, unit: string, columns?: SampleColumn[], runs?: Run[]}} SampleLane */
/** @typedef {Common & {kind: "messages", page?: Page<Message>}} MessageLane */
/** @typedef {Common & {kind: "process"}} ProcessLane */
/** @typedef {SpanLane | CounterLane | IntervalLane | SampleLane | MessageLane | ProcessLane} Lane */

/** @param {Range} outer @param {Range} inner */
export const covers = (outer, inner) => outer.from_ns <= inner.from_ns && inner.to_ns <= outer.to_ns;

/** @param {Range} range */
export const length = ({ from_ns, to_ns }) => to_ns - from_ns;

/** @param {Pick<Session, "first_ns" | "last_ns">} session @returns {Range} */
export function fullRange({ first_ns, last_ns }) {
  return { from_ns: first_ns ?? 0, to_ns: Math.max((last_ns ?? 0) + 1, (first_ns ?? 0) + 10) };
}

/**
 * The top of a row, in pixels from the top of the first lane.
 * @param {Lane} lane @param {number} row
 */
export const rowTop = (lane, row) => lane.top + PADDING + row * ROW;

/** What all kinds of lane start with. @param {string} id */
export const blankLane = (id, title = id, note = "") => ({ id, title, note, top: 0, height: 0 });

/** @param {string} kind @param {string} id */
const keyOf = (kind, id) => `${kind} ${id}`;

export class Lanes {
  /** Those that no folded parent hides, from the top. @type {Lane[]} */
  shown = [];
  height = 0;
  /** The ids of the tracks and processes that the user has folded. */
  folded = new Set(params("fold"));
  /** @type {Map<string, Lane>} */
  #all = new Map();
  /** @type {Set<string | undefined>} */
  #parents = new Set();
  /** Incremented when a live session changes, which makes the loaded data stale. */
  #revision = 0;
  #wanted = { view: { from_ns: 0, to_ns: 1 }, width: 1, top: 0, bottom: 0 };
  /** Each kind loads by itself, so that a slow one does not hold up the others. @type {Map<string, () => unknown>} */
  #loaders = new Map();
  #source;
  #onData;
  #onError;

  /** @param {Source} source @param {() => void} onData @param {(error: unknown) => void} onError */
  constructor(source, onData, onError) {
    this.#source = source;
    this.#onData = onData;
    this.#onError = onError;
  }

  /**
   * Takes a new list of lanes. Those already known keep their data until newer arrives.
   * @param {import("./source.js").Outline} outline
   */
  update({ lanes, isLive }) {
    const entries = lanes.map((lane) => {
      const old = this.#all.get(keyOf(lane.kind, lane.id));
      // The rows that spans took while they were open are given back only once the session has ended.
      const kept = isLive && old?.kind === "spans" && lane.kind === "spans" && { rows: Math.max(old.rows, lane.rows) };
      return /** @type {const} */ ([keyOf(lane.kind, lane.id), Object.assign(old ?? lane, lane, kept)]);
    });
    this.#all = new Map(entries);
    this.#parents = new Set(lanes.map(({ parent }) => parent));
    this.#revision++;
    this.#layOut();
  }

  #layOut() {
    this.shown = [...this.#all.values()].filter((lane) => !this.isHidden(lane));
    this.height = 0;
    for (const lane of this.shown) {
      lane.top = this.height;
      lane.height = HEIGHTS[lane.kind] ?? this.rowsOf(lane) * ROW + 2 * PADDING;
      this.height += lane.height;
    }
    this.#onData();
  }

  /** @param {Lane} lane */
  rowsOf(lane) {
    return lane.kind === "spans" && !this.folded.has(lane.id) ? Math.min(lane.rows, MAX_ROWS) : 1;
  }

  /** @param {Lane} lane */
  isHidden({ parent }) {
    return parent !== undefined && this.folded.has(parent);
  }

  /** @param {Lane} lane */
  canFold(lane) {
    return lane.kind === "process" || (lane.kind === "spans" && (lane.rows > 1 || this.#parents.has(lane.id)));
  }

  /** @param {string} id */
  fold(id, isFolded = !this.folded.has(id)) {
    this.folded[isFolded ? "add" : "delete"](id);
    replaceParams({ fold: [...this.folded] });
    this.#layOut();
  }

  /** @param {Lane["kind"]} kind @param {string} id */
  find(kind, id) {
    return this.#all.get(keyOf(kind, id));
  }

  /** @param {number} top @param {number} bottom */
  between(top, bottom) {
    return this.shown.filter((lane) => lane.top < bottom && lane.top + lane.height > top);
  }

  /**
   * Starts to fetch the data that the visible lanes lack, and returns whether they lack any.
   * @param {Range} view @param {number} width @param {number} top @param {number} bottom
   */
  want(view, width, top, bottom) {
    this.#wanted = { view, width: Math.min(MAX_TILE_WIDTH, Math.max(1, Math.round(width))), top, bottom };
    const kinds = new Set(this.#stale().map(({ kind }) => kind));
    for (const kind of kinds) {
      const load = this.#loaders.get(kind) ?? coalesce(() => this.#load(kind), this.#onError);
      this.#loaders.set(kind, load);
      load();
    }
    return kinds.size > 0;
  }

  #stale() {
    const { view, top, bottom } = this.#wanted;
    const maxLoadedNs = length(view) * (1 + 2 * MARGIN) * 1.2 + 4;
    /** @param {Lane} lane */
    const isStale = ({ loaded }) =>
      !loaded || loaded.revision !== this.#revision || !covers(loaded, view) || length(loaded) > maxLoadedNs;
    return this.between(top, bottom).filter((lane) => lane.kind !== "process" && isStale(lane));
  }

  /** @param {Lane["kind"]} kind */
  async #load(kind) {
    const lanes = this.#stale().filter((lane) => lane.kind === kind);
    if (lanes.length === 0) return;
    const { view, width } = this.#wanted;
    const margin = length(view) * MARGIN;
    const range = { from_ns: Math.floor(view.from_ns - margin), to_ns: Math.ceil(view.to_ns + margin) };
    const loaded = { ...range, revision: this.#revision };
    try {
      await this.#source.load(lanes, { ...range, width });
    } finally {
      // Lanes count as loaded even after a failure, which would otherwise be retried in a loop.
      for (const lane of lanes) lane.loaded = loaded;
      this.#layOut();
    }
  }
}
