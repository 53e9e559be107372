// A session in a few words, for its row in the list and for its title.

import { projectsWith } from "../lib/api.js";
import { h, svg } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href, selectorOf } from "../lib/url.js";
import { muted } from "../lib/widgets.js";

/** A whole commit id or UUID would push the other labels out of sight. */
const HASH = /^([0-9a-f]{40,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$/;
const SHORT_HASH_LENGTH = 8;
const FIRST_LABELS = ["kept", "service_name", "branch", "commit"];
const LAST_LABELS = ["host", "run_id", "recording_id"];
const MAX_CHIPS = 6;
const PIN_OUTLINE = "M5 1h6v1.5l-1 .5v4l3 2.5V11H8.7L8 15.5 7.3 11H3V9.5L6 7V3l-1-.5z";

/** What a session may hold, the most telling first. A stored sample is a stack, which stands for many that were taken. */
const CONTENTS = /** @type {const} */ ([
  ["spans", "span", "spans"],
  ["dispatches", "dispatch", "dispatches"],
  ["steps", "step", "steps"],
  ["samples", "stack", "stacks"],
  ["frames", "frame", "frames"],
  ["allocations", "allocation", "allocations"],
  ["messages", "message", "messages"],
  ["counter_points", "counter point", "counter points"],
  ["open_spans", "open span", "open spans"],
]);

/**
 * @param {{counts: Session["counts"]}} session
 * @param {number | null} [samplesTaken] The profiler's own count, where the caller has asked for it.
 */
export function contents({ counts }, samplesTaken = null) {
  const [kind, one, many] = CONTENTS.find(([kind]) => counts[kind] > 0) ?? [];
  if (!kind) return "";
  const first = `${format.number(counts[kind])} ${counts[kind] === 1 ? one : many}`;
  if (samplesTaken === null) return first;
  const samples = format.plural(samplesTaken, "sample");
  return kind === "samples" ? samples : `${first} · ${samples}`;
}

/** @param {string} title */
export function pin(title) {
  const icon = svg("svg", { viewBox: "0 0 16 16" }, svg("path", { d: PIN_OUTLINE }));
  return h("span", { class: "pin", role: "img", "aria-label": title, title }, icon);
}

/** What goes beside a session's name: its number in a recording, and its pin. @param {Session} session */
export function marks({ part, pinned }) {
  return [part && h("span", { class: "part muted" }, `part ${part.number}`), pinned && pin("Pinned")];
}

/** @param {string} value */
const shortened = (value) => (HASH.test(value) ? value.slice(0, SHORT_HASH_LENGTH) : value);

/**
 * A label, as a link to the sessions that share it.
 * @param {string} key @param {string} value @param {string} project That of its session.
 */
export function labelChip(key, value, project, shown = shortened(value)) {
  const url = projectsWith("read").includes(project) && href("", { q: selectorOf(key, value) });
  return h("a", { class: "label", href: url, title: `${key}=${value}` }, muted(`${key}=`), shown);
}

/**
 * A session's labels, the most informative first. Those that do not fit are a link to its Overview, which has them all.
 * @param {Pick<Session, "id" | "name" | "project" | "labels">} session
 * @param {(key: string) => boolean} [isCommon] Whether the sessions around it have the same, so that it says little.
 */
export function labelChips({ id, name, project, labels }, isCommon = () => false) {
  /** @param {string} key */
  function rank(key) {
    if (FIRST_LABELS.includes(key)) return FIRST_LABELS.indexOf(key) - FIRST_LABELS.length;
    return LAST_LABELS.includes(key) ? 2 + LAST_LABELS.indexOf(key) : Number(isCommon(key));
  }
  const keys = Object.keys(labels)
    .filter((key) => key !== "service_name" || labels[key] !== name)
    .sort((a, b) => rank(a) - rank(b));
  const rest = keys.length > MAX_CHIPS ? keys.splice(MAX_CHIPS - 1) : [];
  const overview = href(`sessions/${id}`, { view: "overview" }) + location.hash;
  const title = rest.map((key) => `${key}=${labels[key]}`).join("\n");
  return [
    keys.map((key) => labelChip(key, labels[key], project)),
    rest.length > 0 && h("a", { class: "label", href: overview, title }, muted(`${rest.length} more`)),
  ];
}

/** The labels that all these sessions have, with the same value. @param {Session[]} sessions */
export function commonLabels([first, ...others]) {
  const isShared = (/** @type {[string, string]} */ [key, value]) => others.every((it) => it.labels[key] === value);
  return Object.fromEntries(Object.entries(first.labels).filter(isShared));
}
