// Ways to put sessions on the server under test.

import assert from "node:assert/strict";
import { openAsBlob } from "node:fs";
import { fileURLToPath } from "node:url";

export const SERVER = `${process.env.SERVER?.replace(/\/$/, "")}/`;

/** @param {string} relative To the repository. */
export const path = (relative) => fileURLToPath(new URL(`../../../../${relative}`, import.meta.url));

/** @param {string} method @param {string} route @param {object} body @returns {Promise<string>} The session's path. */
export async function send(method, route, body) {
  const token = process.env.INGEST_TOKEN;
  const response = await fetch(`${SERVER}api/v1/${route}`, {
    method,
    headers: token ? { authorization: `Bearer ${token}` } : {},
    body: body instanceof Blob || body instanceof FormData ? body : JSON.stringify(body),
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text && `sessions/${JSON.parse(text).id}`;
}

/** @param {string[]} files Within the repository. */
export async function upload(...files) {
  const form = new FormData();
  for (const file of files) form.append("file", await openAsBlob(path(file)), file.split("/").at(-1));
  return send("POST", "uploads", form);
}

/** A span of a JSON batch. @param {string} name @param {number} start_ns @param {number} duration_ns */
export const span = (name, start_ns, duration_ns) => ({ name, track: "main", start_ns, duration_ns });

/**
 * An ended session of one JSON batch.
 * @param {object} creation @param {object} batch
 */
export async function record(creation, batch, ending = {}) {
  const session = await send("POST", "sessions", creation);
  await send("PUT", `${session}/batches/0`, batch);
  await send("POST", `${session}/finish`, { batches: 1, ...ending });
  return session;
}
