// Links into the timeline.

import { href, viewHref } from "../lib/url.js";

/**
 * A span or an interval as the API gives it. The more of it is known, the surer the timeline is to find it.
 * @typedef {object} TimedEvent
 * @property {string | null} track
 * @property {number} start_ns
 * @property {number | null} duration_ns
 * @property {number | null} [elapsed_ns]
 * @property {string | null} [name]
 * @property {number | null} [depth]
 * @property {string} [kind] That of an interval. A span has none.
 * @property {number} [nth] Its place among the spans that are alike in all of the above, counting from 0.
 */

/** How much time is shown around an event that has no length. */
const INSTANT_VIEW_NS = 1e6;
const MIN_MARGIN_NS = 50;
/** The same for one whose length is zero, which is how a coarse clock records a short call. */
const ZERO_VIEW_NS = 20_000;

/** The range in which an event takes the middle half. @param {TimedEvent} event */
export function rangeAround({ start_ns, duration_ns, elapsed_ns }) {
  const length = duration_ns ?? elapsed_ns;
  const margin = Math.ceil(Math.max(((length ?? INSTANT_VIEW_NS) || ZERO_VIEW_NS) / 2, MIN_MARGIN_NS));
  return { from_ns: start_ns - margin, to_ns: start_ns + (length ?? 0) + margin };
}

/** The parameters that select an event, or that drop the selection. @param {TimedEvent | null} event */
export function selectionQuery(event) {
  const { kind, track, start_ns, duration_ns, name, depth, nth } = event ?? {};
  return { kind, track, start_ns, duration_ns, span: name, depth, nth: nth || null, at_ns: null, span_id: null };
}

/**
 * The URL of the open session's timeline around an event.
 * @param {TimedEvent} event
 */
export function timelineHref(event, select = false) {
  return viewHref("timeline", { ...rangeAround(event), ...(select ? selectionQuery(event) : { track: event.track }) });
}

/**
 * The URL of any session's timeline, with an event selected.
 * @param {string} id @param {TimedEvent} event
 */
export function sessionTimelineHref(id, event) {
  return href(`sessions/${id}`, { view: "timeline", ...rangeAround(event), ...selectionQuery(event) });
}

/**
 * The URL that selects the span at one end of a flow: the one with that id, or else the innermost at that time.
 * @param {{track: string, time_ns: number, span_id?: string | null}} end
 */
export function flowEndHref({ track, time_ns, span_id }) {
  return viewHref("timeline", { track, at_ns: time_ns, span_id });
}
