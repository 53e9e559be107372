// Recordings: their parts, which of them a flight recorder has kept, and why.

import { change, get, projectsWith } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { amount } from "../lib/table.js";
import { failure } from "../lib/tasks.js";
import { href, param, replaceParams, selectorOf } from "../lib/url.js";
import { badge, button, emptyNote, link, muted, picker } from "../lib/widgets.js";
import { KEEP_REASONS } from "../session/relatives.js";
import { aside, past, projectColumn, prose, sessionLink, words } from "./columns.js";
import { pagedList } from "./list.js";
import { TIME, write } from "./units.js";

/** @import { ColumnsOf } from "./columns.js" */

/** A selector has at most 64 matchers, and so can leave out only this many recordings. */
const MOST_SKIPPED = 60;
const RECORDINGS_AT_ONCE = 20;

/** What a recording or a target keeps. @param {{keep_seconds: number | null, keep_if: string | null} | null} terms */
export function keeping(terms) {
  const conditions = terms?.keep_if
    ?.split("\n")
    .map((condition) => h("div", {}, "and parts where ", h("code", {}, condition)));
  if (!terms?.keep_seconds) return conditions ? ["the last 1m", conditions] : "everything";
  return [`the last ${write(terms.keep_seconds, TIME)}`, conditions];
}

/** @param {Session} part */
const recordingOf = (part) => String(part.labels.recording_id);

/**
 * The API lists only parts, the newest first, so a recording is known by the first of its parts that comes. Each
 * request leaves out the recordings that were just seen, since one of them may have thousands of parts.
 * @param {AbortSignal} signal @param {string[]} seen The ids of the recordings so far, which this adds to.
 * @param {{cursor: string | null}} query @returns {Promise<Page<Session>>}
 */
async function latestParts(signal, seen, { cursor, ...query }) {
  /** @type {Session[]} */
  const items = [];
  do {
    const skipped = ["", ...seen.slice(-MOST_SKIPPED)].map((id) => `recording_id!=${JSON.stringify(id)}`);
    const page = await get("sessions", { ...query, cursor, selector: `{${skipped.join(",")}}` }, signal);
    for (const part of page.items) {
      if (seen.includes(recordingOf(part))) continue;
      seen.push(recordingOf(part));
      items.push(part);
    }
    cursor = page.next_cursor;
  } while (cursor && items.length < RECORDINGS_AT_ONCE);
  return { items, next_cursor: cursor };
}

/** @param {AbortSignal} signal */
function recordings(signal) {
  /** @type {string[]} */
  let seen = [];
  return pagedList(signal, {
    name: "recordings",
    title: "Recordings",
    about:
      "A recording is a long capture in parts. A flight recorder keeps only its last parts and those that went wrong.",
    load: (query) => {
      if (!query.cursor) seen = [];
      return latestParts(signal, seen, query);
    },
    columns: /** @type {ColumnsOf<"sessions">} */ ([
      prose("Recording", (row) => link(href("settings", { tab: "recordings", recording: recordingOf(row) }), row.name)),
      projectColumn(),
      prose("Keeps", (row) => keeping(row.part)),
      words("Latest part", (row) => [sessionLink(row.id, `Part ${row.part?.number ?? 0}`), " ", badge(row.state)]),
      words("Part began", (row) => past(row.created_at)),
    ]),
    empty: [
      "There is no recording. Give a Tracy target a time to keep, or run ",
      h("code", {}, "tracedock run --keep 10m -- PROGRAM"),
    ],
  }).element;
}

/** @param {Session} part */
function whyKept({ kept = [], pinned, part }) {
  const reasons = kept.map((reason) => h("div", {}, KEEP_REASONS[reason]));
  if (reasons.length > 0 || pinned) return [reasons, aside(pinned && "pinned")];
  return Boolean(part?.keep_seconds || part?.keep_if) && muted("Only while it is in the window");
}

/** @param {string} id @param {HTMLElement} outcome @param {() => unknown} onKept */
function keepButton(id, outcome, onKept) {
  async function keep() {
    try {
      const { count } = await change("POST", `recordings/${encodeURIComponent(id)}/keep`, undefined, {
        project: param("project"),
      });
      const text = `Pinned ${format.plural(count, "part")}. Later parts follow the usual rules.`;
      fill(outcome, h("div", { class: "notice complete", role: "status" }, text));
      onKept();
    } catch (error) {
      fill(outcome, failure(error, keep));
    }
  }
  return button("Keep now", "Pin every part that the recording holds", keep);
}

/** @param {AbortSignal} signal @param {string} id */
async function recording(signal, id) {
  const all = selectorOf("recording_id", id);
  const back = link(href("settings", { tab: "recordings" }), "Recordings");
  const [latest] = (await get("sessions", { selector: all, project: param("project"), limit: 1 }, signal)).items;
  if (!latest) return emptyNote("No part of this recording is here. It was deleted, or is in another project. ", back);

  const outcome = h("div");
  const selector = () => (param("parts") === "kept" ? `{recording_id=${JSON.stringify(id)},kept!=""}` : all);
  /** @param {string} parts */
  const filter = (parts) => {
    replaceParams({ parts, parts_pages: null });
    void list.reload();
  };
  /** @type {{reload: () => unknown, element: Child}} */
  const list = pagedList(signal, {
    name: "parts",
    title: "Parts",
    about: h("span", { class: "keeping" }, "The newest first. It keeps ", keeping(latest.part)),
    controls: [
      link(href("timeline", { selector: all }), "Timeline of all parts"),
      picker(
        "Show",
        [
          ["", "all"],
          ["kept", "kept"],
        ],
        param("parts"),
        filter,
      ),
      projectsWith("edit").includes(latest.project) && keepButton(id, outcome, () => list.reload()),
    ],
    load: (query) => get("sessions", { ...query, selector: selector() }, signal),
    columns: /** @type {ColumnsOf<"sessions">} */ ([
      words("Part", (row) => sessionLink(row.id, `Part ${row.part?.number ?? 0}`)),
      words("State", (row) => badge(row.state)),
      prose("Kept", whyKept),
      words("Began", (row) => format.date(row.started_at)),
      amount("Duration", (row) => row.duration_ns, "ns"),
      amount("Stored", (row) => row.stored_bytes, "bytes"),
    ]),
    empty: "No part has been kept. One is when it meets a condition, after a crash or a stall, and by Keep now.",
    isLive: true,
  });
  return [h("h1", {}, back, " / ", latest.name), outcome, list.element];
}

/** @param {AbortSignal} signal */
export const recordingsTab = (signal) =>
  param("recording") ? recording(signal, param("recording")) : recordings(signal);
