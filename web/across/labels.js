// Finds the labels that a person means by a value alone, or by a hash that is shortened as the page shows it.

/** @typedef {import("../lib/matchers.js").Matcher} Matcher */

/** Git shortens a hash to at least this many digits. */
const HASH_START = /^[0-9a-f]{7,}$/;
const HASH = /^[0-9a-f-]+$/;

/** @param {string} text */
export const couldStartHash = (text) => HASH_START.test(text);

/**
 * The labels of these sessions whose value is the text. If there is none, those whose hash starts with it.
 * @param {Session[]} sessions @param {string} text @param {string} [onlyName] @returns {Matcher[]}
 */
export function labelsMeant(sessions, text, onlyName) {
  const all = sessions.flatMap(({ labels }) => Object.entries(labels)).filter(([name]) => name === (onlyName ?? name));
  const exact = all.filter(([, value]) => value === text);
  const longer = all.filter(([, value]) => couldStartHash(text) && HASH.test(value) && value.startsWith(text));
  const distinct = new Map((exact.length > 0 ? exact : longer).map((label) => [label.join("="), label]));
  return [...distinct.values()].map(([name, value]) => ({ name, operator: "=", value }));
}
