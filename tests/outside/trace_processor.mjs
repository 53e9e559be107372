// Loads a trace into Perfetto's trace processor and prints the answer to a query that gives one text.
//
//   node trace_processor.mjs FOLDER TRACE SQL
//
// FOLDER has the WebAssembly build that Perfetto's web page runs in a worker. The field numbers are those of
// protos/perfetto/trace_processor/trace_processor.proto.

import { createReadStream, readFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { setTimeout } from "node:timers/promises";

const [folder = "", trace = "", sql = ""] = process.argv.slice(2);
const METHOD = { append: 1, finalize: 2, query: 3 };

/** @type {(value: number) => number[]} */
const varint = (value) => (value < 128 ? [value] : [(value & 127) | 128, ...varint(value >>> 7)]);
/** @type {(field: number, value: number) => Buffer} */
const numberField = (field, value) => Buffer.from([...varint(field << 3), ...varint(value)]);
/** @type {(field: number, value: Buffer) => Buffer} */
const bytesField = (field, value) =>
  Buffer.concat([Buffer.from([...varint((field << 3) | 2), ...varint(value.length)]), value]);

/**
 * The length-delimited values at a path of field numbers. The replies have only those and varints.
 * @param {Buffer} message
 * @param {number[]} path
 * @returns {Buffer[]}
 */
function valuesAt(message, [wanted, ...rest]) {
  if (wanted === undefined) return [message];
  const found = [];
  let at = 0;
  /** @type {() => number} */
  const readVarint = () => {
    const byte = message.readUInt8(at++);
    return byte < 128 ? byte : byte - 128 + 128 * readVarint();
  };
  while (at < message.length) {
    const [key, value] = [readVarint(), readVarint()];
    if ((key & 7) !== 2) continue;
    if (key >> 3 === wanted) found.push(...valuesAt(message.subarray(at, at + value), rest));
    at += value;
  }
  return found;
}

/** @type {{location: {href: string}, onmessage?: (event: {data: unknown}) => void}} */
const worker = { location: { href: "file:///engine_bundle.js" } };
class WasmRequest {
  status = 200;
  response = new Uint8Array(readFileSync(join(folder, "trace_processor.wasm"))).buffer;
  open() {}
  send() {}
}
const bundle = readFileSync(join(folder, "engine_bundle.js"), "utf8");
const quiet = { log() {}, warn: console.error, error: console.error };
const runBundle = new Function("self", "WorkerGlobalScope", "process", "XMLHttpRequest", "console", bundle);
runBundle(worker, class {}, undefined, WasmRequest, quiet);
// The module is compiled at once, and finishes starting on the next turn of the event loop.
await setTimeout(0);

/** @type {Buffer[]} */
const replies = [];
/** @type {{postMessage: (bytes: Uint8Array) => void, onmessage?: (event: {data: Uint8Array}) => void}} */
const port = { postMessage: (bytes) => void replies.push(Buffer.from(bytes)) };
worker.onmessage?.({ data: port });

let sequence = 0;
/** @type {(method: number, argument: Buffer) => Buffer} */
function call(method, argument) {
  const request = Buffer.concat([numberField(1, sequence++), numberField(2, method), argument]);
  port.onmessage?.({ data: new Uint8Array(bytesField(1, request)) });
  return Buffer.concat(replies.splice(0));
}

const answers = [];
for await (const chunk of createReadStream(trace, { highWaterMark: 1 << 20 })) {
  answers.push(call(METHOD.append, bytesField(101, chunk)));
}
const appended = Buffer.concat(answers);
call(METHOD.finalize, Buffer.alloc(0));
const answer = call(METHOD.query, bytesField(103, bytesField(1, Buffer.from(sql))));
const error = [...valuesAt(appended, [1, 201, 2]), ...valuesAt(answer, [1, 203, 2])].join("");
if (error) throw new Error(error);
console.log(valuesAt(answer, [1, 203, 3, 5]).join("").replaceAll("\0", ""));
