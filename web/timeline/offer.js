// Whether a session has anything to put on a timeline.

/** @type {CountName[]} */
const TIMED = ["spans", "open_spans", "counter_points", "frames", "lock_waits"];

/**
 * Only events that have a time give a session its `first_ns`. Samples that all share one time are a snapshot.
 * @param {Session} session
 */
export function hasTimeline({ counts, first_ns, last_ns }) {
  if (first_ns === null || last_ns === null) return false;
  return TIMED.some((kind) => counts[kind] > 0) || (counts.samples > 0 && first_ns < last_ns);
}
