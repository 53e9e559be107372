// Sends a query, and takes its answer as rows or as a CSV file.

import { request } from "../lib/api.js";
import { RequestError } from "../lib/errors.js";
import { AnswerParser } from "./parser.js";

/** @import { Cell, Field } from "./parser.js" */
/** @typedef {{fields: Field[], rows: Cell[][], isCut: boolean}} Rows */

/** The page stops a query once it has this much, since more would make the tab slow. */
const MAX_ROWS = 10_000;
const MAX_CELLS = 100_000;
const MAX_BYTES = 16 << 20;
/** The server ends an answer that failed midway with the reason, which is shorter than this. */
const TAIL_BYTES = 16 << 10;
const REASON = /[\n"]the answer broke off: ([^"]*)\n$/;

/** @param {string} query @param {Query} parameters @param {AbortSignal} signal */
async function post(query, parameters, signal) {
  try {
    const response = await request("sql", parameters, { method: "POST", body: query, signal });
    return /** @type {ReadableStream<Uint8Array<ArrayBuffer>>} */ (response.body).getReader();
  } catch (error) {
    if (error instanceof RequestError) error.isRepeatable = true;
    throw error;
  }
}

/** @param {Blob} received */
const tailOf = (received) => received.slice(-TAIL_BYTES).text();

/** A browser may drop the last bytes of a broken transfer, and the reason with them. @param {Blob} received */
async function brokeOff(received) {
  const reason = REASON.exec(await tailOf(received))?.[1] ?? "the query failed or the connection was lost";
  return new Error(`the answer broke off part-way, so none of it is used: ${reason}`);
}

/**
 * Reads an answer to its end, or until `take` wants no more.
 * @param {string} query @param {Query} parameters @param {AbortSignal} signal
 * @param {(bytes: Uint8Array) => boolean} take
 */
async function receive(query, parameters, signal, take) {
  const reader = await post(query, parameters, signal);
  /** A browser can move blobs to disk, so a file may be larger than the tab's memory. @type {Blob[]} */
  const parts = [];
  for (;;) {
    const next = await reader.read().catch(() => null);
    signal.throwIfAborted();
    if (!next) throw await brokeOff(new Blob(parts));
    if (next.done) break;
    parts.push(new Blob([next.value]));
    if (take(next.value)) continue;
    // Hanging up stops the query. It fails only if the transfer has broken beyond the part that is wanted.
    await reader.cancel().catch(() => {});
    break;
  }
  return new Blob(parts, { type: "text/csv" });
}

/** @param {string} query @param {Query} scope @param {AbortSignal} signal @returns {Promise<Rows>} */
export async function fetchRows(query, scope, signal) {
  const parser = new AnswerParser();
  const decoder = new TextDecoder();
  const maxRows = () => Math.min(MAX_ROWS, Math.floor(MAX_CELLS / (parser.fields?.length ?? 1)));
  let size = 0;
  const isFull = () => parser.rows.length > maxRows() || (size > MAX_BYTES && !parser.isComplete);
  const received = await receive(query, scope, signal, (bytes) => {
    size += bytes.length;
    parser.add(decoder.decode(bytes, { stream: true }));
    return !isFull();
  });
  // A proxy may pass on a broken transfer as a whole one, so the text itself must show that it has ended well.
  const isBroken = REASON.test(await tailOf(received)) || !(parser.isComplete || isFull());
  if (isBroken || !parser.fields) throw await brokeOff(received);
  return { fields: parser.fields, rows: parser.rows.slice(0, maxRows()), isCut: isFull() };
}

/**
 * The whole answer as the server writes it, which is safe to open in a spreadsheet.
 * @param {string} query @param {Query} scope @param {AbortSignal} signal
 */
export async function fetchCsv(query, scope, signal) {
  const file = await receive(query, { ...scope, format: "csv" }, signal, () => true);
  const tail = await tailOf(file);
  if (REASON.test(tail) || !tail.endsWith("\r\n")) throw await brokeOff(file);
  return file;
}
