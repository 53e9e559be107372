// Saves a file that the page holds.

import { h } from "./dom.js";

/** How long the browser is given to start saving a file before its memory is freed. */
const SAVE_MS = 60_000;

/** @param {Blob} file @param {string} name */
export function save(file, name) {
  const url = URL.createObjectURL(file);
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), SAVE_MS);
}
