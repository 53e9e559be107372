// What a column's type and name say about its values, and how a person reads them.

import * as format from "../lib/format.js";

/** @import { Cell, Field } from "./parser.js" */

/** The server adds a number to a name that repeats. An expression that merely ends in `_ns` may be a ratio. */
const NANOSECONDS = /^\w+_ns(_\d+)?$/;
const OFFSET = /^(start|end|time|from|to)_ns(_\d+)?$/;
/** @type {[RegExp, string][]} */
const TYPE_NAMES = [
  [/^U?Int\d/, "integer"],
  [/^(Float|Decimal)/, "number"],
  [/^(Large)?Utf8/, "text"],
  [/^(Timestamp|Date)/, "time"],
  [/^Boolean/, "boolean"],
  [/^Map/, "map"],
];

/** A plain word for a type of Arrow's. @param {Field} field */
export const typeName = ({ type }) => TYPE_NAMES.find(([pattern]) => pattern.test(type))?.[1] ?? type;

/** @param {Field} field */
export const isNumber = (field) => ["integer", "number"].includes(typeName(field));

/** @param {Field} field */
export const isTime = (field) => typeName(field) === "time";

/** @param {Field} field */
export const unitOf = (field) => (isNumber(field) && NANOSECONDS.test(field.name) ? "ns" : "");

/** An integer with no unit keeps its digits, since it may be an id. @param {Field} field @param {Cell} cell */
export function readable(field, cell) {
  if (cell === null) return "null";
  if (unitOf(field)) return OFFSET.test(field.name) ? format.offset(Number(cell)) : format.duration(Number(cell));
  return typeName(field) === "number" ? format.number(Number(cell)) : cell;
}

/** A number, or a time in milliseconds. A time with no zone is in UTC. @param {Field} field @param {Cell} cell */
export function magnitude(field, cell) {
  if (cell === null) return null;
  const value = isTime(field) ? Date.parse(/T[\d:.]+$/.test(cell) ? `${cell}Z` : cell) : Number(cell);
  return Number.isFinite(value) ? value : null;
}
