// Numbers and times as people read them.

const NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const LARGE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SMALL_NUMBERS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const MISSING = "–";

/** @typedef {number | null | undefined} Maybe */

/**
 * Formats a value with three digits, in the largest unit that fits.
 * @param {number} value @param {number} base @param {string[]} units
 */
function scaled(value, base, units) {
  let index = 0;
  for (; Math.abs(value) >= 999.5 && index < units.length - 1; index++) value /= base;
  const size = Math.abs(value);
  return `${value.toFixed(index === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${units[index]}`;
}

/** @param {Maybe} value */
export function number(value) {
  if (value === null || value === undefined) return MISSING;
  const size = Math.abs(value);
  return (size < 1 ? SMALL_NUMBERS : size < 10_000 ? NUMBERS : LARGE_NUMBERS).format(value);
}

/** @param {Maybe} ns @returns {string} */
export function duration(ns) {
  if (ns === null || ns === undefined) return MISSING;
  if (ns < 0) return `-${duration(-ns)}`;
  const seconds = Math.round(ns / 1e9);
  if (seconds < 120) return scaled(ns, 1000, ["ns", "µs", "ms", "s"]);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${number(Math.floor(seconds / 3600))} h ${Math.floor(seconds / 60) % 60} min`;
}

/** An offset into a session, with enough digits to show a step of `stepNs`. @param {Maybe} ns */
export function offset(ns, stepNs = 1000, magnitudeNs = Math.abs(ns ?? 0)) {
  if (ns === null || ns === undefined) return MISSING;
  const power = Math.min(3, Math.floor(Math.log10(Math.max(magnitudeNs, 1)) / 3));
  const digits = Math.max(0, power * 3 - Math.floor(Math.log10(stepNs)));
  return `${(ns / 1000 ** power).toFixed(digits)} ${["ns", "µs", "ms", "s"][power]}`;
}

/** @param {Maybe} count */
export function bytes(count) {
  return count === null || count === undefined ? MISSING : scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

/** @param {Maybe} value @param {string} unit A unit as the API names it. */
export function quantity(value, unit) {
  if (unit === "ns") return duration(value);
  if (unit === "bytes") return bytes(value);
  if (value === null || value === undefined || unit === "" || unit === "count") return number(value);
  return unit === "percent" ? `${number(value)}%` : `${number(value)} ${unit}`;
}

/** @param {number} fraction */
export const percent = (fraction) => (Number.isFinite(fraction) ? `${(fraction * 100).toFixed(1)}%` : MISSING);

/** @param {number} fraction */
export const change = (fraction) => (fraction > 0 ? "+" : "") + percent(fraction);

/** @param {number} count @param {string} noun */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string | number} time */
export const date = (time) => DATES.format(new Date(time));

/** @param {string} time */
export function ago(time) {
  const minutes = Math.floor((Date.now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** @param {Place} place */
export const place = ({ file, line }) => (file ? (line ? `${file}:${line}` : file) : "");

/** @param {unknown} value An attribute's value. */
export const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Turns a snake_case name from the API into text. @param {string} name */
export const fromSnakeCase = (name) => name.replaceAll("_", " ");

/** The least of 1, 2, 5, 10, 20… that is at least `rough`, for the ticks of an axis. @param {number} rough */
export function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
}
