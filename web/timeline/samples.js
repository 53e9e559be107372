// Groups a thread's samples into stretches that can be named and chosen.

/** @import { SampleColumn } from "./lanes.js" */
/** Samples in a row that found the thread in one function. @typedef {SampleColumn} Run */

/** A pause of more than this many usual intervals means that the thread was not sampled, and ends a run. */
const MAX_PAUSE = 2.5;

/** @param {SampleColumn[]} columns @returns {Run[]} */
export function runsOf(columns) {
  const pauses = Float64Array.from(columns.slice(1), ({ start_ns }, index) => start_ns - columns[index].start_ns);
  const usualNs = pauses.sort()[(pauses.length - 1) >> 1] ?? 0;
  /** @type {Run[]} */
  const runs = [];
  for (const column of columns) {
    const last = runs.at(-1);
    if (last?.name === column.name && column.start_ns - last.end_ns <= MAX_PAUSE * usualNs) {
      Object.assign(last, {
        end_ns: column.end_ns,
        count: last.count + column.count,
        value: last.value + column.value,
      });
    } else {
      runs.push({ ...column });
    }
  }
  return runs;
}
