// The cause of a regression in a sentence. It has the words of `explain` in src/cli/read/check/report.rs.

import * as format from "../lib/format.js";

/** @typedef {NonNullable<Answer<Routes["check"]>["cause"]>} Cause */

/** @param {Cause} cause @param {string} base @param {string} head */
function growth({ stat, base: baseValue }, base, head) {
  if (baseValue === null) return "is new";
  if (stat === "p50") return `typically takes ${head}, up from ${base}`;
  if (stat === "self") return `itself costs ${head}, up from ${base}`;
  if (!stat.startsWith("p")) return `costs ${head} in all, up from ${base}`;
  return `has hitches: ${(100 - Number(stat.slice(1))).toFixed(1)}% take ${head} or more, up from ${base}`;
}

/** @param {Cause} cause */
function place({ is_own, kind }) {
  if (is_own) return kind === "frame" ? ", outside every span" : "";
  return kind === "session" ? ", spread over many names" : ", spread over what runs within it";
}

/** What follows the cause's name. @param {Cause} cause */
export function predicate(cause) {
  const [base, head, added] = [cause.base, cause.head, cause.added].map((value) => format.quantity(value, cause.unit));
  if (cause.verdict === "unfinished") return `never ended. It had run for ${head}.`;
  if (cause.stat === "peak" && cause.base === null) return `is new, and peaks at ${head}.`;
  if (cause.stat === "peak") return `peaks at ${head}, up from ${base}.`;
  if (cause.stat === "leak") return `leaks ${head}, up from ${base}.`;
  const whole = cause.is_per_frame ? "each frame" : "the run";
  return `${growth(cause, base, head)}. That adds about ${added} to ${whole}${place(cause)}.`;
}
