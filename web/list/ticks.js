// The ticked sessions. They stay ticked through a search, so that two far apart can be compared.

import { getSession } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { params, replaceParams } from "../lib/url.js";

/** More ids than this would make a URL that proxies refuse, so the URL then has none. */
const MAX_TICKS_IN_URL = 50;

export class Ticks {
  /** @type {Map<string, Session>} */
  #ticked = new Map();
  /** The boxes that are drawn, in order. @type {{input: HTMLInputElement, sessions: Session[]}[]} */
  #boxes = [];
  /** @type {Set<string>} */
  #listed = new Set();
  /** The row from which a click with Shift ticks a range. @type {string | null} */
  #lastRow = null;

  /** @param {AbortSignal} signal @param {() => void} onChange */
  constructor(signal, onChange) {
    this.signal = signal;
    this.onChange = onChange;
  }

  /** Oldest first. */
  get sessions() {
    return [...this.#ticked.values()].sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at));
  }

  /** How many of these the list does not show. @param {Session[]} sessions */
  countUnlisted(sessions) {
    return sessions.filter(({ id }) => !this.#listed.has(id)).length;
  }

  /** Ticks what the URL names, but for sessions that are gone. @param {Session[]} listed */
  async restore(listed) {
    const ids = params("tick").slice(0, MAX_TICKS_IN_URL);
    const find = async (/** @type {string} */ id) =>
      listed.find((it) => it.id === id) ?? getSession(encodeURIComponent(id), this.signal);
    const results = await Promise.allSettled(ids.map(find));
    this.signal.throwIfAborted();
    for (const result of results) if (result.status === "fulfilled") this.#ticked.set(result.value.id, result.value);
  }

  /**
   * Takes the sessions as they now are, and the boxes that `draw` makes in place of the earlier ones.
   * @template T @param {Session[]} listed @param {() => T} draw
   */
  redraw(listed, draw) {
    this.#listed = new Set(listed.map(({ id }) => id));
    this.update(listed);
    this.#boxes = [];
    const content = draw();
    this.#show();
    return content;
  }

  /** @param {Session[]} sessions */
  update(sessions) {
    for (const session of sessions) if (this.#ticked.has(session.id)) this.#ticked.set(session.id, session);
  }

  /** @param {Session[]} sessions @param {boolean} isTicked */
  set(sessions, isTicked) {
    for (const session of sessions) {
      if (isTicked) this.#ticked.set(session.id, session);
      else this.#ticked.delete(session.id);
    }
    // A deletion may end after the user has gone to another page.
    if (this.signal.aborted) return;
    replaceParams({ tick: this.#ticked.size <= MAX_TICKS_IN_URL && [...this.#ticked.keys()] });
    this.#show();
  }

  /** @param {string} label @param {Session[]} sessions @param {string | null} row Null for the box that ticks all. */
  box(label, sessions, row) {
    /** @param {MouseEvent} event */
    const onclick = ({ shiftKey }) => {
      const range = shiftKey && row && this.#lastRow ? this.#between(this.#lastRow, row) : [];
      this.#lastRow = row;
      this.set([...sessions, ...range], input.checked);
    };
    const naming = { "aria-label": label, "data-row": row, "data-key": `tick ${row}` };
    const input = h("input", { type: "checkbox", onclick, ...naming });
    this.#boxes.push({ input, sessions });
    return input;
  }

  /** @param {string[]} rows The two ends. An open group's own box is left out, since the range may end inside it. */
  #between(...rows) {
    const ends = rows.map((row) => this.#boxes.findIndex(({ input }) => input.dataset.row === row));
    const boxes = ends.includes(-1) ? [] : this.#boxes.slice(Math.min(...ends), Math.max(...ends) + 1);
    const isOpenGroup = (/** @type {Element} */ input) => input.closest("tr")?.querySelector("[aria-expanded=true]");
    return boxes.filter(({ input }) => !isOpenGroup(input)).flatMap(({ sessions }) => sessions);
  }

  #show() {
    for (const { input, sessions } of this.#boxes) {
      const count = sessions.filter(({ id }) => this.#ticked.has(id)).length;
      input.checked = count === sessions.length;
      input.indeterminate = count > 0 && count < sessions.length;
    }
    this.onChange();
  }
}
