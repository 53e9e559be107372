// The sessions that pass a filter, kept current without fetching them all again and again.

import { get } from "../lib/api.js";
import { familyOf, grouped, isGroup } from "./groups.js";

/** @typedef {import("./groups.js").Group} Group */

export const PAGE_SIZE = 100;
export const MAX_PAGE_SIZE = 1000;
/** More sessions than this make the page slow, so the list then starts afresh where it ended. */
export const MAX_SESSIONS = 3000;
/** Sessions past the first page seldom change, so they are fetched again only this often. */
const RELOAD_MS = 60_000;
/** This keeps a request's URL within what proxies take. */
const MAX_PATTERN_LENGTH = 1500;

/** @param {string} text */
const asPattern = (text) => text.replace(/[\\.+*?()|[\]{}^$]/g, "\\$&");

/** Splits groups into batches that one selector can ask for. @param {Group[]} groups */
function batches(groups) {
  let length = 0;
  const numberOf = (/** @type {Group} */ { value }) => Math.floor((length += value.length) / MAX_PATTERN_LENGTH);
  return Map.groupBy(groups, (group) => `${group.label} ${numberOf(group)}`).values();
}

export class Listing {
  /** @type {Session[]} */
  #sessions = [];
  /** The members of each group that lie outside those sessions. @type {Map<string, Pick<Group, "sessions" | "isCut">>} */
  #outside = new Map();
  #loadedAt = -Infinity;
  /** Leads to older sessions, if there are any. @type {string | null} */
  nextCursor = null;

  /** @param {import("./filter.js").Filter} filter @param {string} start A cursor, or empty. @param {AbortSignal} signal */
  constructor(filter, start, signal) {
    this.filter = filter;
    this.start = start;
    this.signal = signal;
  }

  get length() {
    return this.#sessions.length;
  }

  /** Makes the next refresh fetch everything. */
  invalidate() {
    this.#loadedAt = -Infinity;
    this.#outside = new Map();
  }

  /** @param {number} count How many sessions to have at least. @returns {Promise<(Session | Group)[]>} */
  async refresh(count) {
    const isFresh = performance.now() - this.#loadedAt < RELOAD_MS;
    if (!isFresh || !(await this.#refreshNewest())) await this.#reload(count);
    if (this.nextCursor && this.length < count) {
      const { items, next_cursor } = await this.#read(count - this.length, this.nextCursor);
      this.#sessions.push(...items);
      this.nextCursor = next_cursor;
    }
    return this.#withWholeGroups();
  }

  /** A page may end early, so this follows the cursor. @param {number} count @param {string} cursor @param {Query} more */
  async #read(count, cursor, more = {}) {
    /** @type {Page<Session>} */
    const all = { items: [], next_cursor: cursor };
    while (all.next_cursor !== null && all.items.length < count) {
      const limit = Math.min(count - all.items.length, MAX_PAGE_SIZE);
      const page = await get("sessions", { ...this.filter, ...more, limit, cursor: all.next_cursor }, this.signal);
      all.items.push(...page.items);
      all.next_cursor = page.next_cursor;
    }
    return all;
  }

  /** @param {number} count */
  async #reload(count) {
    this.#outside = new Map();
    this.#loadedAt = performance.now();
    try {
      ({ items: this.#sessions, next_cursor: this.nextCursor } = await this.#read(count, this.start));
    } catch (error) {
      this.invalidate();
      throw error;
    }
  }

  /** Replaces the first page. It is false if so much has changed that this page no longer joins the rest. */
  async #refreshNewest() {
    const { items, next_cursor } = await this.#read(PAGE_SIZE, this.start);
    if (next_cursor === null) {
      [this.#sessions, this.nextCursor] = [items, null];
      return true;
    }
    const joint = this.#sessions.findIndex(({ id }) => id === items.at(-1)?.id);
    if (joint >= 0) this.#sessions = [...items, ...this.#sessions.slice(joint + 1)];
    return joint >= 0;
  }

  /** A group may go on past either end of the list, and its count and totals must cover that too. */
  async #withWholeGroups() {
    const entries = grouped(this.#sessions);
    if (!this.nextCursor && !this.start) return entries;
    const listed = new Set(this.#sessions.map(({ id }) => id));
    const outside = this.#outside;
    const unknown = entries.filter(isGroup).filter(({ key }) => !outside.has(key));
    for (const batch of batches(unknown)) {
      const { items, next_cursor } = await this.#readMembers(batch);
      const others = items.filter(({ id }) => !listed.has(id));
      const byGroup = Map.groupBy(others, (session) => familyOf(session)?.key);
      for (const { key } of batch) outside.set(key, { sessions: byGroup.get(key) ?? [], isCut: next_cursor !== null });
    }
    for (const group of entries.filter(isGroup)) {
      const { sessions = [], isCut = false } = outside.get(group.key) ?? {};
      group.sessions.push(...sessions.filter(({ id }) => !listed.has(id)));
      group.sessions.sort((a, b) => Date.parse(b.created_at) - Date.parse(a.created_at));
      group.isCut = isCut;
    }
    return entries;
  }

  /** @param {Group[]} groups All by one label. */
  #readMembers(groups) {
    const pattern = JSON.stringify(groups.map(({ value }) => asPattern(value)).join("|"));
    const selector = `{${groups[0].label}=~${pattern},${this.filter.selector?.slice("{".length) ?? "}"}`;
    // With the newest sessions in the list, only the older ones can be missing.
    return this.#read(MAX_PAGE_SIZE, this.start ? "" : (this.nextCursor ?? ""), { selector });
  }
}
