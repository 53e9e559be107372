// From a row of an answer to its span, frame or lock wait on the timeline.

import { sessionGetter } from "../lib/api.js";
import * as format from "../lib/format.js";
import { sessionTimelineHref } from "../timeline/links.js";
import { MAX_PAGE, allPages } from "../lib/paging.js";
import { startingAt } from "../timeline/spans.js";

/** @import { TimedEvent } from "../timeline/links.js" */
/** @import { Cell, Field } from "./parser.js" */
/** @import { Scope } from "./scope.js" */
/** @typedef {Record<string, Cell | undefined>} Row */
/** @typedef {TimedEvent & {site_name?: string | null, attributes: Attributes}} Candidate */

const TRACK_COLUMNS = ["track", "process", "pid", "tid"];
const TELLING_COLUMNS = ["name", "duration_ns", "depth", ...TRACK_COLUMNS];
const LIST = new Intl.ListFormat("en");

/** @param {Field[]} fields @param {string[]} names */
const lacking = (fields, names) => names.filter((name) => !fields.some((field) => field.name === name));

/** The columns without which a row cannot be found on a timeline. @param {Field[]} fields @param {Scope} scope */
export const missingColumns = (fields, { sessions }) =>
  lacking(fields, sessions.length === 1 ? ["start_ns"] : ["session_id", "start_ns"]);

/** Says what to select, if the rows look like single events but cannot be opened. @param {Field[]} fields @param {Scope} scope */
export function advice(fields, scope) {
  const missing = missingColumns(fields, scope);
  const looksLikeEvents = lacking(fields, ["start_ns", "duration_ns"]).length < 2;
  const isOfSessions = lacking(fields, ["created_at"]).length === 0;
  if (missing.length === 0) return "A row opens on the timeline.";
  return looksLikeEvents && !isOfSessions && `Select ${LIST.format(missing)} too, to open a span on the timeline.`;
}

/** A row says nothing with a column that it lacks, or with a null that a live session may have filled since. @param {Cell | undefined} cell @param {unknown[]} values */
const agrees = (cell, ...values) => cell === undefined || cell === null || values.map(String).includes(cell);

/** @param {Row} row @param {Candidate} event */
const describes = (row, { name, site_name, duration_ns, depth, kind }) =>
  agrees(row.name, name, site_name) &&
  agrees(row.duration_ns, duration_ns) &&
  agrees(row.depth, depth) &&
  agrees(row.kind, kind);

/**
 * SQL has a track's name, which several tracks may share, while the timeline needs its id.
 * @param {Context["get"]} get @param {Row} row @returns {Promise<(event: Candidate) => boolean>}
 */
async function trackTest(get, row) {
  if (TRACK_COLUMNS.every((name) => !row[name])) return () => true;
  const { items } = await allPages((cursor) => get("tracks", { limit: MAX_PAGE, cursor }));
  const tracks = items.filter(
    ({ name, process, pid, tid }) =>
      agrees(row.track, name) && agrees(row.process, process) && agrees(row.pid, pid) && agrees(row.tid, tid),
  );
  return (event) => tracks.some(({ id }) => id === event.track);
}

/** @param {Context["get"]} get @param {Row} row @returns {Promise<Candidate[]>} */
async function candidates(get, row) {
  const start_ns = Number(row.start_ns);
  const query = { ...startingAt(start_ns), limit: MAX_PAGE };
  const [spans, intervals, isOnTrack] = await Promise.all([
    allPages((cursor) => get("spans", { ...query, cursor })),
    allPages((cursor) => get("intervals", { ...query, cursor })),
    trackTest(get, row),
  ]);
  /** @param {Candidate[]} events */
  const fitting = (events) => events.filter((event) => describes(row, event) && isOnTrack(event));
  const found = fitting(spans.items.map((span) => ({ ...span, start_ns })));
  return found.length > 0 ? found : fitting(intervals.items);
}

/** Only their attributes can tell apart spans that are alike in all else. @param {Row} row @param {Candidate[]} found */
function twinOf({ attributes }, found) {
  const twins = found.filter(({ depth }) => depth === found[0].depth);
  /** @param {Candidate} twin */
  const hasThem = (twin) =>
    Object.entries(twin.attributes).every(([name, value]) =>
      [",", "}"].some((end) => attributes?.includes(`${JSON.stringify(name)}:${JSON.stringify(value)}${end}`)),
    );
  return Math.max(0, twins.findIndex(hasThem));
}

/** @param {Field[]} fields @param {Cell[]} cells @param {Scope} scope @param {AbortSignal} signal */
export async function timelineUrl(fields, cells, scope, signal) {
  /** @type {Row} */
  const row = Object.fromEntries(fields.map(({ name }, index) => [name, cells[index]]));
  const id = row.session_id ?? (scope.sessions.length === 1 ? scope.sessions[0].id : null);
  if (!id || !/^-?\d+$/.test(row.start_ns ?? "")) throw new Error("this row has no session or no start to go to");
  const found = await candidates(sessionGetter(encodeURIComponent(id), signal), row);
  if (found.length === 0)
    throw new Error(`nothing that fits this row starts at ${format.offset(Number(row.start_ns), 1)} in its session`);
  const telling = lacking(fields, TELLING_COLUMNS);
  const kinds = new Set(found.map(({ track, name, duration_ns }) => JSON.stringify([track, name, duration_ns])));
  if (kinds.size > 1 && telling.length > 0)
    throw new Error(`${found.length} spans fit this row. Select ${LIST.format(telling)} too, to tell them apart`);
  return sessionTimelineHref(id, { ...found[0], nth: twinOf(row, found) });
}
