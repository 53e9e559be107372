// The sessions around one: the others of its run, and the other parts of its recording.

import { get, projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { allPages } from "../lib/paging.js";
import { href, param, selectorOf } from "../lib/url.js";
import { facts, link, muted, section } from "../lib/widgets.js";
import { familyBy, familyListHref, familyTimelineHref } from "../list/groups.js";

/** The next part is created at about the time that one ends. */
const NEXT_PART_WITHIN_MS = 60_000;
const PARTS_A_PAGE = 200;

/** @type {Record<Schemas["KeepReason"], string>} */
export const KEEP_REASONS = {
  keep_if: "It meets the condition",
  crash: "It is in the last window before a crash",
  stall: "The program stalled in it",
  keep_if_failed: "The condition could not be judged on it",
  before_keep_if: "It comes before a part that the condition kept",
  before_stall: "It comes before a stall",
  request: "Someone asked to keep it",
};

/** A share link reads one session, and none around it. @param {Session} session */
export const readsAround = (session) => projectsWith("read").includes(session.project);

/**
 * The nearest parts on either side, among those created before a time.
 * @param {Session} session @param {Schemas["Part"]} part @param {number | null} to @param {AbortSignal} signal
 */
async function nearestParts({ project }, { recording_id, number }, to, signal) {
  const query = { selector: selectorOf("recording_id", recording_id), project, to, limit: PARTS_A_PAGE };
  const { items } = await allPages(
    (cursor) => get("sessions", { ...query, cursor }, signal),
    (sessions) => sessions.some(({ part }) => part && part.number < number),
  );
  const parts = items.flatMap(({ id, part }) => (part ? [{ id, number: part.number }] : []));
  parts.sort((a, b) => a.number - b.number);
  return { before: parts.findLast((it) => it.number < number), after: parts.find((it) => it.number > number) };
}

/** Links to the same view of the parts before and after. Those between may have been deleted. @param {Context} context */
async function neighbourLinks({ session, signal }) {
  const { part, ended_at, cut } = session;
  if (!part) return {};
  const soon = ended_at === null ? null : Date.parse(ended_at) + NEXT_PART_WITHIN_MS;
  const near = await nearestParts(session, part, soon, signal);
  const { before, after } = cut && !near.after ? await nearestParts(session, part, null, signal) : near;
  /** @param {string} side @param {{id: string, number: number}} other */
  const linkTo = (side, { id, number }) => {
    const missing = Math.abs(number - part.number) - 1;
    const gap = missing > 0 && muted(` (${missing} between ${missing === 1 ? "is" : "are"} missing)`);
    return link(href(`sessions/${id}`, { view: param("view") }), `${side} part, ${number}`, gap);
  };
  return { before: before && linkTo("Previous", before), after: after && linkTo("Next", after) };
}

/** @param {Session} session @param {"run_id" | "recording_id"} label @param {string} noun */
function familyLinks(session, label, noun) {
  const family = familyBy(session, label);
  if (!family) return [];
  return [
    link(familyTimelineHref(family), `The whole ${noun} on one clock`),
    link(familyListHref(family), label === "run_id" ? "All sessions of the run" : "All parts"),
  ];
}

/** The entries of the menu that leads from a session to the pages about several. @param {Context} context */
export async function relatedEntries(context) {
  const { session } = context;
  const { before, after } = await neighbourLinks(context);
  return [
    link(href("check", { session: session.id }), "Check for regressions"),
    link(href("compare", { head: session.id }), "Compare with earlier runs"),
    link(href("sql", { session: session.id }), "Query with SQL"),
    familyLinks(session, "run_id", "run"),
    familyLinks(session, "recording_id", "recording"),
    before,
    after,
  ];
}

/** What Overview says about a part of a recording. @param {Context} context */
export async function recordingSection(context) {
  const { part, cut, kept, state } = context.session;
  if (!part) return null;
  const isReader = readsAround(context.session);
  const { before, after } = isReader ? await neighbourLinks(context) : {};
  const ending = cut ? "At a cut, and the program went on" : state !== "live" && "Not at a cut";
  const notStored = isReader && muted("None is stored");
  return section(
    "Recording",
    facts([
      ["Part", [part.number, muted(", counted from 0")]],
      ["Before it", before ?? (part.number > 0 && notStored)],
      ["After it", after ?? (cut && notStored)],
      ["Ended", ending],
      ["Kept because", kept?.map((reason) => KEEP_REASONS[reason]).join("\n")],
      ["Condition", part.keep_if],
      ["Window", part.keep_seconds && format.duration(part.keep_seconds * 1e9)],
      ["See also", isReader && h("div", { class: "links" }, familyLinks(context.session, "recording_id", "recording"))],
    ]),
  );
}
