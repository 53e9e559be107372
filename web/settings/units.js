// Lengths of time and sizes as people type them, such as 30d and 80GiB.

import { typed } from "../lib/form.js";
import * as format from "../lib/format.js";

/** @typedef {{units: [name: string, size: number][], aliases?: [RegExp, number][], examples: string}} Scale Its units go from the largest down. Its aliases are read, and never written. */

/** In seconds. @type {Scale} */
export const TIME = {
  units: [
    ["d", 86_400],
    ["h", 3600],
    ["m", 60],
    ["s", 1],
  ],
  aliases: [
    [/^(w|weeks?)$/i, 7 * 86_400],
    [/^days?$/i, 86_400],
    [/^(hours?|hrs?)$/i, 3600],
    [/^min(ute)?s?$/i, 60],
    [/^sec(ond)?s?$/i, 1],
  ],
  examples: "30d, 12h, 10m or 45s",
};

/** The units of time in words. @type {Record<string, string>} */
const TIME_WORDS = { d: "day", h: "hour", m: "minute", s: "second" };

/** In bytes. @type {Scale} */
export const SIZE = {
  units: [
    ["TiB", 2 ** 40],
    ["TB", 1e12],
    ["GiB", 2 ** 30],
    ["GB", 1e9],
    ["MiB", 2 ** 20],
    ["MB", 1e6],
    ["KiB", 2 ** 10],
    ["kB", 1e3],
    ["B", 1],
  ],
  examples: "80GiB, 500MiB or 2TB",
};

/**
 * A number with no unit is refused, because a wrong guess at an age or a size would delete sessions.
 * @param {string} text @param {Scale} scale
 */
export function parse(text, { units, aliases = [], examples }) {
  const [, digits, unit] = /^(\d+(?:\.\d+)?) *([a-z]+)$/i.exec(text) ?? [];
  // 6M might mean months, so only the names of several letters are taken in any case.
  const found = units.find(
    ([name]) => name === unit || (name.length > 1 && name.toLowerCase() === unit?.toLowerCase()),
  );
  const [, size] = found ?? aliases.find(([words]) => words.test(unit ?? "")) ?? [];
  const value = size ? Number(digits) * size : 0;
  if (value <= 0) throw new Error(`cannot use “${text}”; write an amount above 0 with its unit, such as ${examples}`);
  return value;
}

/** Text that `parse` reads as exactly this value. @param {number | null | undefined} value @param {Scale} scale */
export function write(value, { units }) {
  if (!value) return "";
  const [name, size] = units.find(([, size]) => value % size === 0) ?? units[units.length - 1];
  return `${value / size}${name}`;
}

/** A time in words, since 6m may have been meant as months. @param {number} seconds A whole number. */
export function spell(seconds) {
  const text = write(seconds, TIME);
  return format.plural(parseInt(text), TIME_WORDS[text.slice(-1)]);
}

/** A field's amount, or null if it is empty. @param {FormData} data @param {string} name @param {Scale} scale */
export const amountIn = (data, name, scale) => (typed(data, name) ? parse(typed(data, name), scale) : null);

/** The same for a field that the API takes as a whole number. @type {typeof amountIn} */
export function wholeAmountIn(data, name, scale) {
  const value = amountIn(data, name, scale);
  return value && Math.ceil(value);
}
