// The lanes of a timeline, and the data that they hold for the range in sight.

import { coalesce } from "../lib/tasks.js";

export const ROW = 18;
const PADDING = 5;
const COUNTER_HEIGHT = 38;
const MAX_ROWS = 64;
/** Frames and messages come one by one, not merged, so a lane holds no more than this. */
const MAX_MARKS = 2000;
/** Data is fetched this share of the view beyond each edge, so that a small pan needs no request. */
const MARGIN = 0.25;

/** @typedef {{from_ns: number, to_ns: number}} Range */
/** @typedef {Range & {names: string[], rows: Bar[][]}} Bars */
/** @typedef {{title: string, note: string, top: number, height: number, loaded?: Range & {revision: number}}} Common */
/** @typedef {Common & {kind: "spans", id: string, rows: number, fine?: Bars, coarse?: Bars}} SpanLane */
/** @typedef {Common & {kind: "counter", counter: Counter, series?: Series}} CounterLane */
/** @typedef {Common & {kind: "frames", page?: Page<Interval>}} FrameLane */
/** @typedef {Common & {kind: "messages", page?: Page<Message>}} MessageLane */
/** @typedef {SpanLane | CounterLane | FrameLane | MessageLane} Lane */

/** @param {Range} outer @param {Range} inner */
export const covers = (outer, inner) => outer.from_ns <= inner.from_ns && inner.to_ns <= outer.to_ns;

/** @param {Range} range */
export const length = ({ from_ns, to_ns }) => to_ns - from_ns;

/** @param {Session} session @returns {Range} */
export function fullRange({ first_ns, last_ns }) {
  return { from_ns: first_ns ?? 0, to_ns: Math.max((last_ns ?? 0) + 1, (first_ns ?? 0) + 10) };
}

/**
 * The top of a row, in pixels from the top of the first lane.
 * @param {Lane} lane @param {number} row
 */
export const rowTop = (lane, row) => lane.top + PADDING + row * ROW;

export class Lanes {
  /** @type {Lane[]} */
  all = [];
  height = 0;
  /** The ids of the tracks that the user has folded to one row. @type {Set<string>} */
  folded = new Set();
  /** Incremented when a live session changes, which makes the loaded data stale. */
  #revision = 0;
  #wanted = { view: { from_ns: 0, to_ns: 1 }, width: 1, top: 0, bottom: 0 };
  #context;
  #onData;
  #loaders;

  /** @param {Context} context @param {() => void} onData @param {(error: unknown) => void} onError */
  constructor(context, onData, onError) {
    this.#context = context;
    this.#onData = onData;
    this.#loaders = [() => this.#loadSpans(), () => this.#loadOthers()].map((work) => coalesce(work, onError));
  }

  /** Finds the session's lanes. Those already known keep their data until newer arrives. */
  async list() {
    const { get, session } = this.#context;
    const [tracks, counters, frames] = await Promise.all([
      get("tracks", { limit: 10000 }),
      get("counters", { limit: 1000 }),
      session.counts.frames > 0 && get("frames", { slowest: 1 }),
    ]);
    const blank = { note: "", top: 0, height: 0 };
    const hasProcesses = new Set(tracks.items.map((track) => track.process)).size > 1;
    /** @type {Lane[]} */
    const lanes = [];
    for (const { name } of frames ? frames.items : [])
      lanes.push({ ...blank, kind: "frames", title: name, note: "frames" });
    if (session.counts.messages > 0) lanes.push({ ...blank, kind: "messages", title: "Messages" });
    for (const { id, kind, process, spans, max_depth } of tracks.items) {
      if (spans === 0 && session.counts.open_spans === 0) continue;
      const note = [kind === "gpu" ? "GPU" : kind !== "thread" && kind, hasProcesses && process].filter(Boolean);
      lanes.push({ ...blank, kind: "spans", id, title: id, note: note.join(" · "), rows: max_depth + 1 });
    }
    for (const counter of counters.items) {
      if (!counter.hardware) lanes.push({ ...blank, kind: "counter", title: counter.name, counter });
    }
    const known = new Map(this.all.map((lane) => [`${lane.kind} ${lane.title}`, lane]));
    this.all = lanes.map((lane) => {
      const old = known.get(`${lane.kind} ${lane.title}`);
      // The rows that spans took while they were open are given back once the session has ended.
      const shrunk = lane.kind === "spans" && session.state !== "live" && { rows: lane.rows };
      return old ? Object.assign(old, lane.kind === "counter" && { counter: lane.counter }, shrunk) : lane;
    });
    this.#revision++;
    this.layOut();
  }

  layOut() {
    this.height = 0;
    for (const lane of this.all) {
      lane.top = this.height;
      lane.height = lane.kind === "counter" ? COUNTER_HEIGHT : this.rowsOf(lane) * ROW + 2 * PADDING;
      this.height += lane.height;
    }
    this.#onData();
  }

  /** @param {Lane} lane */
  rowsOf(lane) {
    return lane.kind === "spans" && !this.folded.has(lane.id) ? Math.min(lane.rows, MAX_ROWS) : 1;
  }

  /** @param {string} id */
  track(id) {
    return this.all.filter((lane) => lane.kind === "spans").find((lane) => lane.id === id);
  }

  /** @param {number} top @param {number} bottom */
  between(top, bottom) {
    return this.all.filter((lane) => lane.top < bottom && lane.top + lane.height > top);
  }

  /**
   * Starts to fetch the data that the visible lanes lack, and returns whether they lack any.
   * @param {Range} view @param {number} width @param {number} top @param {number} bottom
   */
  want(view, width, top, bottom) {
    this.#wanted = { view, width: Math.min(8192, Math.max(1, Math.round(width))), top, bottom };
    const isLacking = this.#stale().length > 0;
    if (isLacking) this.#loaders.forEach((load) => load());
    return isLacking;
  }

  #stale() {
    const { view, top, bottom } = this.#wanted;
    const maxLoadedNs = length(view) * (1 + 2 * MARGIN) * 1.2 + 4;
    return this.between(top, bottom).filter(
      ({ loaded }) =>
        !loaded || loaded.revision !== this.#revision || !covers(loaded, view) || length(loaded) > maxLoadedNs,
    );
  }

  /**
   * Waits for a request and marks the lanes as loaded. It does so even after a failure, which would otherwise be
   * retried in a loop.
   * @param {Lane[]} lanes @param {Promise<unknown>} request @param {Range} range
   */
  async #markLoaded(lanes, request, range) {
    const loaded = { ...range, revision: this.#revision };
    try {
      await request;
    } finally {
      for (const lane of lanes) lane.loaded = loaded;
      this.layOut();
    }
  }

  #range() {
    const { from_ns, to_ns } = this.#wanted.view;
    const margin = (to_ns - from_ns) * MARGIN;
    return { from_ns: Math.floor(from_ns - margin), to_ns: Math.ceil(to_ns + margin) };
  }

  async #loadSpans() {
    const lanes = this.#stale().filter((lane) => lane.kind === "spans");
    if (lanes.length === 0) return;
    const range = this.#range();
    const query = {
      ...range,
      width: this.#wanted.width,
      rows: MAX_ROWS,
      track: lanes.map(({ id }) => id),
      limit: 1000,
    };
    const request = this.#context.get("timeline", query).then(({ items, names }) => {
      for (const lane of lanes) {
        lane.fine = { ...range, names, rows: items.find(({ id }) => id === lane.id)?.rows ?? [] };
        if (!lane.coarse || length(range) >= length(lane.coarse)) lane.coarse = lane.fine;
        // A lane does not shrink here, so that those below it stay still while the user pans.
        lane.rows = Math.max(lane.rows, lane.fine.rows.length);
      }
    });
    await this.#markLoaded(lanes, request, range);
  }

  async #loadOthers() {
    const { get } = this.#context;
    const range = this.#range();
    const { width } = this.#wanted;
    /** @param {Lane} lane */
    const load = async (lane) => {
      if (lane.kind === "counter") lane.series = await get("counters/series", { ...range, name: lane.title, width });
      if (lane.kind === "messages") lane.page = await get("messages", { ...range, limit: MAX_MARKS });
      if (lane.kind !== "frames") return;
      lane.page = await get("intervals", { kind: "frame", name: lane.title, ...range, limit: MAX_MARKS });
    };
    const lanes = this.#stale().filter((lane) => lane.kind !== "spans");
    await Promise.all(lanes.map((lane) => this.#markLoaded([lane], load(lane), range)));
  }
}
