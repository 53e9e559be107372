// Links into the timeline.

import { viewHref } from "../lib/url.js";

/**
 * The URL of the timeline around a span or an interval.
 * @param {{track: string | null, start_ns: number, duration_ns: number | null}} event
 */
export function timelineHref({ track, start_ns, duration_ns }, select = false) {
  const margin = Math.ceil(Math.max((duration_ns ?? 1e6) / 2, 50));
  const around = { from_ns: start_ns - margin, to_ns: start_ns + (duration_ns ?? 0) + margin, track };
  return viewHref("timeline", select ? { ...around, start_ns, duration_ns } : around);
}
