// Sessions of one protobuf batch, for the events that JSON cannot hold. The schema is proto/tracedock/v1/batch.proto.

import { send } from "./server.mjs";

const WIRE = { varint: 0, bytes: 2 };
const INTERVAL_KINDS = ["frame", "lock_wait", "lock_hold"];

/** @param {number} value @returns {number[]} */
const varint = (value) => (value < 128 ? [value] : [128 + (value % 128), ...varint(Math.floor(value / 128))]);

/** A `sint64` that is not negative. @param {number} value */
const signed = (value) => value * 2;

/** @typedef {number | string | Fields} Value */
/** @typedef {{[field: number]: Value | Value[] | undefined}} Fields A message's values, by the numbers of their fields. */

/** @param {Fields} fields @returns {number[]} */
function encode(fields) {
  return Object.entries(fields).flatMap(([field, values]) =>
    [values ?? []].flat().flatMap((value) => {
      if (typeof value === "number") return [...varint(Number(field) * 8 + WIRE.varint), ...varint(value)];
      const bytes = typeof value === "string" ? [...Buffer.from(value)] : encode(value);
      return [...varint(Number(field) * 8 + WIRE.bytes), ...varint(bytes.length), ...bytes];
    }),
  );
}

export class Batch {
  /** @type {Record<number, Fields[]>} */
  #lists = {};
  /** @type {Map<string, number>} */
  #ids = new Map();

  /** @param {number} list @param {Fields} fields */
  #add(list, fields) {
    (this.#lists[list] ??= []).push(fields);
  }

  /** @param {number} list @param {string} name @param {Fields} fields */
  #define(list, name, fields = {}) {
    const key = `${list} ${name}`;
    if (!this.#ids.has(key)) {
      this.#ids.set(key, this.#ids.size + 1);
      this.#add(list, { 1: this.#ids.size, 2: name, ...fields });
    }
    return this.#ids.get(key);
  }

  /** @param {string | null} name */
  #track = (name) => (name === null ? undefined : this.#define(2, name));

  /** @param {string} name @param {string} [file] @param {number} [line] */
  site = (name, file, line) => Number(this.#define(3, name, { 4: file, 5: line }));

  /** @param {string} name @param {string} track @param {number} start_ns @param {number} duration_ns */
  span(name, track, start_ns, duration_ns) {
    this.#add(7, { 1: this.#track(track), 2: this.site(name), 3: signed(start_ns), 4: duration_ns });
  }

  /** @param {string} kind @param {string} name @param {string | null} track @param {number} start_ns @param {number} duration_ns */
  interval(kind, name, track, start_ns, duration_ns) {
    const which = { 1: INTERVAL_KINDS.indexOf(kind), 2: this.site(name), 3: this.#track(track) };
    this.#add(11, { ...which, 4: signed(start_ns), 5: duration_ns });
  }

  /** One that never ends. @param {string} kind @param {string} name @param {string} track @param {number} start_ns */
  openInterval(kind, name, track, start_ns) {
    this.#add(24, { 1: INTERVAL_KINDS.indexOf(kind), 2: this.site(name), 3: this.#track(track), 4: signed(start_ns) });
  }

  /** A block that is never freed. @param {number} time_ns @param {number} bytes @param {number[]} stack Sites, leaf first. */
  leak(time_ns, bytes, stack) {
    this.#add(12, {
      1: this.#define(4, "memory.default", { 3: "bytes" }),
      2: signed(time_ns),
      4: time_ns,
      5: bytes,
      7: stack,
    });
  }

  /** @param {string} name @param {string} track @param {number} start_ns @param {number} duration_ns */
  dispatch(name, track, start_ns, duration_ns) {
    this.#add(15, { 1: this.site(name), 2: this.#track(track), 3: signed(start_ns), 4: duration_ns });
  }

  /** @param {string} session @param {number} number */
  put(session, number) {
    // The server reads what is open only from a batch that says that it replaces it.
    const bytes = encode({ 1: 1, 17: this.#lists[24] && 1, ...this.#lists });
    return send("PUT", `${session}/batches/${number}`, new Blob([new Uint8Array(bytes)]));
  }

  /** Stores it as an ended session, and gives the session's path. @param {string} name */
  async record(name) {
    const session = await send("POST", "sessions", { name });
    await this.put(session, 0);
    await send("POST", `${session}/finish`, { batches: 1 });
    return session;
  }
}
