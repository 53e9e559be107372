// Asks the server which views of a session have something to show for a name.

import { rangeAround, selectionQuery } from "../timeline/links.js";
import { hasTimeline } from "../timeline/offer.js";
import { SPAN_METRICS } from "./metrics.js";

/** @import { Subject } from "./leads.js" */
/** @import { TimedEvent } from "../timeline/links.js" */

/** @typedef {{session: Session, get: Context["get"], range: {from_ns: number, to_ns: number} | null}} Scope */
/** @typedef {{title: string, view: string, query: Query}} ViewPlace */
/**
 * @typedef {object} Found
 * @property {ViewPlace[]} places
 * @property {Subject | null} measured The name as a trend or a comparison knows it, if the session has figures for it.
 */

const MAX_LINES = 10000;
const SAMPLE_COLUMNS = 2000;
/** Each guess at a stretch of samples takes a request. */
const MAX_GUESSES = 6;

/** @param {string} title @param {string} view @param {Query} query @returns {ViewPlace} */
const place = (title, view, query = {}) => ({ title, view, query });

/** @param {unknown[]} places Those that are not places are dropped. */
const present = (places) => /** @type {ViewPlace[]} */ (places.filter(Boolean));

/** The timeline with an event selected. It keeps the range if there is one. @param {Scope} scope @param {TimedEvent} event */
const onTimeline = ({ range }, event, query = {}) =>
  place("Timeline", "timeline", { ...(range ?? rangeAround(event)), ...selectionQuery(event), ...query });

/** The first span of a name in the range, and the first that statistics count. @param {Scope} scope @param {string} name */
async function spansNamed({ session, get, range }, name) {
  if (session.counts.spans + session.counts.open_spans === 0) return {};
  const first = (await get("spans", { name, limit: 1, ...range })).items.at(0);
  if (!first || (!first.open && (first.start_ns ?? 0) >= (range?.from_ns ?? -Infinity)))
    return { first, counted: first };
  // A URL leaves out a parameter that is false, so `open` is given as text.
  const { items } = await get("spans", { name, limit: 1, open: "false", range: "starts", ...range });
  return { first, counted: items.at(0) };
}

/** @param {Scope} scope @param {Subject} subject @param {string | null | undefined} metric */
async function functionNamed({ get, range }, { name, file }, metric) {
  const top = await get("top", { name, metric, sort: "total", ...range });
  const found = file ? top.items.find((item) => item.file === file) : top.items.at(0);
  return found && { file: found.file, metric: top.metric };
}

/** The given line if it has a cost, or else the function's costliest. @param {Scope} scope @param {Subject} subject */
async function sourceOf({ get }, { name, file, line, metric }) {
  if (!file) return null;
  const { items } = await get("lines", { file, metric, limit: MAX_LINES });
  const own = items.filter((item) => item.function === name).toSorted((a, b) => b.self - a.self || b.total - a.total);
  const found = own.find((item) => item.line === line) ?? own.at(0);
  return found && place("Source", "source", { file, line: found.line, metric });
}

/** @typedef {SessionAnswer<"timeline/samples">["items"][number]["columns"][number] & {track: string | null}} Stretch */

/**
 * A stretch whose leaf a function calls. Others may call the same leaves, so the server confirms each guess.
 * @param {Scope} scope @param {Stretch[]} stretches @param {Subject} subject
 */
async function stretchUnder({ get, range }, stretches, { name, file, metric }) {
  const callees = await get("flamegraph", { focus: name, focus_file: file, metric, ...range });
  const leaves = callees.items.filter(({ self }) => self > 0).sort((a, b) => b.self - a.self);
  const byLeaf = Map.groupBy(stretches, (stretch) => stretch.name);
  const guesses = [...new Set(leaves.map((leaf) => leaf.name))].flatMap((leaf) => {
    const own = byLeaf.get(leaf);
    return own ? [own[0], own[own.length >> 1], own[own.length - 1]] : [];
  });
  for (const guess of [...new Set(guesses)].slice(0, MAX_GUESSES)) {
    const { track, start_ns, end_ns } = guess;
    const { items } = await get("top", { name, metric, track, from_ns: start_ns, to_ns: end_ns + 1 });
    if (items.length > 0) return guess;
  }
  return undefined;
}

/**
 * A stretch of time in which a function was sampled. The timeline knows a stretch only by its costliest leaf.
 * @param {Scope} scope @param {Subject} subject
 */
async function samplesOf(scope, subject) {
  if (!hasTimeline(scope.session)) return null;
  const { name, metric } = subject;
  const { items } = await scope.get("timeline/samples", { metric, width: SAMPLE_COLUMNS, ...scope.range });
  const stretches = items.flatMap(({ track, columns }) => columns.map((column) => ({ track, ...column })));
  if (stretches.length === 0) return null;
  const found = stretches.find((stretch) => stretch.name === name) ?? (await stretchUnder(scope, stretches, subject));
  if (!found) return null;
  const { track, start_ns, end_ns } = found;
  const selection = selectionQuery({ kind: "samples", track, start_ns, duration_ns: end_ns - start_ns });
  return place("Timeline", "timeline", { ...selection, metric });
}

/** @param {Scope} scope @param {string} name */
async function stepsAndKernelsOf({ session, get, range }, name) {
  const [steps, dispatches] = await Promise.all([
    session.counts.steps > 0 ? get("steps", { function: name, limit: 1 }) : null,
    session.counts.dispatches > 0 ? get("dispatches", { name, limit: 1, range: "starts", ...range }) : null,
  ]);
  const step = steps?.items.at(0);
  return [
    step && place("Steps", "steps", { step: step.index }),
    dispatches?.items.at(0) && place("Dispatches", "kernels", { name }),
  ];
}

/** @param {Scope} scope @param {Subject} subject @returns {Promise<Found>} */
async function spanPlaces(scope, subject) {
  const { session } = scope;
  const [{ first, counted }, others] = await Promise.all([
    spansNamed(scope, subject.name),
    stepsAndKernelsOf(scope, subject.name),
  ]);
  if (!first) return { places: present(others), measured: null };
  const name = first.site_name ?? first.name;
  const { start_ns } = first;
  const { file, line } = subject.file && subject.line ? subject : first;
  const metric = SPAN_METRICS.find((each) => each === subject.metric) ?? SPAN_METRICS[0];
  // Samples may have a metric of the same name, which then hides that of the spans. An open span may fit in no stack.
  const hasStacks =
    (counted && session.counts.samples === 0) || (await functionNamed(scope, { name, kind: "span" }, metric));
  // Source counts steps by default, which says more than the one line that a span knows.
  const lineMetric = session.counts.steps > 0 && session.counts.samples === 0 ? null : metric;
  const places = [
    start_ns !== null && hasTimeline(session) && onTimeline(scope, { ...first, start_ns }, { q: subject.name }),
    hasStacks && place("Flame graph", "flame", { focus: name, metric }),
    counted && place("Statistics", "stats", { name }),
    hasStacks && file && line && place("Source", "source", { file, line, metric: lineMetric }),
    ...others,
  ];
  // A trace may hold calls without their durations, and then a trend can only count them.
  const stat = first.duration_ns === null && !first.open ? "count" : null;
  return { places: present(places), measured: { name, kind: "span", stat } };
}

/** A function's name may be that of samples, of spans or of both. @param {Scope} scope @param {Subject} subject */
async function functionPlaces(scope, subject) {
  const { name } = subject;
  const [ofSpans, sampled] = await Promise.all([
    spanPlaces(scope, subject),
    scope.session.counts.samples > 0 ? functionNamed(scope, subject, subject.metric) : null,
  ]);
  // In a metric of spans the server lists them as functions too, but a trend knows them only as spans.
  if (!sampled || (ofSpans.measured && SPAN_METRICS.includes(sampled.metric))) return ofSpans;
  const { file, metric } = sampled;
  const [timeline, source] = await Promise.all([
    ofSpans.measured
      ? ofSpans.places.find(({ view }) => view === "timeline")
      : samplesOf(scope, { ...subject, file, metric }),
    sourceOf(scope, { ...subject, file, metric }),
  ]);
  const places = present([
    timeline,
    place("Flame graph", "flame", { focus: name, focus_file: file, metric }),
    place("Functions", "functions", { name, file, metric }),
    source,
  ]);
  const more = ofSpans.places.filter(({ view }) => !places.some((each) => each.view === view));
  return { places: [...places, ...more], measured: { ...subject, file, metric } };
}

/** @param {Scope} scope @param {string} name */
async function slowestFrame({ get, range }, name) {
  return (await get("intervals", { kind: "frame", name, order: "slowest", limit: 1, ...range })).items.at(0);
}

/** A lock's longest wait, or else its longest hold. One that has not ended counts, as in a deadlock. @param {Scope} scope @param {string} name */
async function longestOfLock({ get, range }, name) {
  const { items } = await get("locks", { name, slowest: 1, ...range });
  const waits = items.flatMap((lock) => [...lock.open_waits, ...lock.longest_waits]);
  const holds = items.flatMap((lock) => [...lock.open_holds, ...lock.longest_holds]);
  const lengthOf = (/** @type {Interval} */ each) => each.duration_ns ?? each.elapsed_ns ?? 0;
  return (waits.length > 0 ? waits : holds).sort((a, b) => lengthOf(b) - lengthOf(a)).at(0);
}

/** @param {Scope} scope @param {Subject} subject */
async function intervalPlaces(scope, subject) {
  const { name } = subject;
  const isFrame = subject.kind === "frame";
  const found = await (isFrame ? slowestFrame : longestOfLock)(scope, name);
  const own = isFrame ? place("Frames", "frames") : place("Locks", "locks", { name });
  return { places: found ? [onTimeline(scope, found), own] : [], measured: subject };
}

/** @param {Scope} scope @param {Subject} subject @returns {Promise<Found>} */
export async function placesOf(scope, subject) {
  const { kind } = subject;
  if (kind === "span") return spanPlaces(scope, subject);
  if (kind === "function") return functionPlaces(scope, subject);
  if (kind === "frame" || kind === "lock") return intervalPlaces(scope, subject);
  const places = [
    kind !== "session" && hasTimeline(scope.session) && place("Timeline", "timeline"),
    kind === "pool" && place("Memory", "memory"),
  ];
  return { places: present(places), measured: subject };
}
