// What the two views of source code share: the text of files, and the mark on a line.

import { reveal } from "../lib/table.js";

/** Makes a function that returns a file's lines, or none if the session lacks it. @param {Context} context */
export async function sourceReader({ get }) {
  const { items } = await get("sources", { limit: 10000 });
  /** @type {Map<string, string[]>} */
  const read = new Map();
  return async (/** @type {string} */ file) => {
    if (!read.has(file) && items.some((held) => held.file === file)) {
      const { text } = await get("source", { file });
      read.set(file, text.replace(/\n$/, "").split("\n"));
    }
    return read.get(file) ?? [];
  };
}

/**
 * Marks a line of a listing and scrolls to it.
 * @param {Element} listing @param {number} line
 */
export function pointAt(listing, line, scrolls = true) {
  listing.querySelector("[aria-current]")?.removeAttribute("aria-current");
  const row = listing.querySelector(`[data-line="${line}"]`);
  row?.setAttribute("aria-current", "true");
  if (row && scrolls) reveal(row);
}
