// The table of sessions, in which a group is one row until it is opened.

import { projectsWith } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { href, param, params, replaceParams } from "../lib/url.js";
import { badge, link, muted } from "../lib/widgets.js";
import { fullName } from "./changes.js";
import { isFiltered } from "./filter.js";
import { familyTimelineHref, isGroup } from "./groups.js";
import { commonLabels, contents, labelChips, marks, pin } from "./summary.js";

/** @typedef {import("./groups.js").Group} Group */
/** @typedef {import("./ticks.js").Ticks} Ticks */
/** @typedef {Record<"tick" | "name" | "project" | "state" | "labels" | "format" | "holds" | "duration" | "stored" | "created", Child>} Row */

/** @type {[title: string, cell: keyof Row, kind?: "text" | "wrap"][]} */
const COLUMNS = [
  ["", "tick", "text"],
  ["Name", "name", "wrap"],
  ["Project", "project", "text"],
  ["State", "state", "text"],
  ["Labels", "labels", "wrap"],
  ["Format", "format", "text"],
  ["Holds", "holds"],
  ["Duration", "duration"],
  ["Stored", "stored"],
  ["Created", "created"],
];
const MAX_NAMES_OF_GROUP = 3;

/** @template T @param {T[]} values */
const distinct = (values) => [...new Set(values)];

/** @param {string} time */
const age = (time) => h("time", { datetime: time, title: format.date(time) }, format.ago(time));

/** @param {Session} session @param {Ticks} ticks @param {Record<string, string>} common @param {Group} [group] @returns {Row} */
function sessionRow(session, ticks, common, group) {
  const { id, name, state, end_reason: why } = session;
  // What the whole group has is on the group's own row.
  const labels = Object.entries(session.labels).filter(([key]) => !group || !Object.hasOwn(common, key));
  const chips = labelChips({ ...session, labels: Object.fromEntries(labels) }, (key) => Object.hasOwn(common, key));
  return {
    tick: ticks.box(`Tick ${fullName(session)}`, [session], id),
    name: h("div", { class: group ? "naming member" : "naming" }, link(href(`sessions/${id}`), name), marks(session)),
    project: session.project,
    state: [badge(state), why && why !== "finished" && h("div", {}, muted(format.fromSnakeCase(why)))],
    labels: h("div", { class: "labels" }, chips),
    format: session.format,
    holds: contents(session),
    duration: session.duration_ns !== null && format.duration(session.duration_ns),
    stored: format.bytes(session.stored_bytes),
    created: age(session.created_at),
  };
}

/** The sums of a group. Durations are left out, since its sessions may overlap. @param {Session[]} sessions */
function totals(sessions) {
  const counts = { ...sessions[0].counts };
  for (const kind of /** @type {CountName[]} */ (Object.keys(counts))) {
    counts[kind] = sessions.reduce((sum, session) => sum + session.counts[kind], 0);
  }
  const stored = sessions.reduce((sum, session) => sum + session.stored_bytes, 0);
  return { holds: contents({ counts }), stored: format.bytes(stored) };
}

/** Each state in a group, with its number where they differ. @param {Group} group */
function states({ sessions, isCut }) {
  const byState = [...Map.groupBy(sessions, ({ state }) => state)];
  const count = (/** @type {Session[]} */ some) => muted(` ${format.number(some.length)}${isCut ? "+" : ""}`);
  return byState.map(([state, some]) => h("div", {}, badge(state), (byState.length > 1 || isCut) && count(some)));
}

/** @param {Group} group @param {boolean} isOpen @param {() => void} onToggle */
function groupName(group, isOpen, onToggle) {
  const { key, sessions, isCut } = group;
  const names = distinct(sessions.map(({ name }) => name));
  const title = names.slice(0, MAX_NAMES_OF_GROUP).join(", ") + (names.length > MAX_NAMES_OF_GROUP ? ", …" : "");
  const [kind, noun] = group.label === "run_id" ? ["run", "sessions"] : ["recording", "parts"];
  const count = `${format.number(sessions.length)}${isCut ? " or more" : ""} ${isFiltered() ? "matching " : ""}${noun}`;
  const pinned = sessions.filter((session) => session.pinned).length;
  const toggle = { class: "expander", "aria-expanded": String(isOpen), "data-key": `open ${key}`, onclick: onToggle };
  const timeline = { href: familyTimelineHref(group), "data-key": key, title: `The whole ${kind} on one timeline` };
  return h(
    "div",
    { class: "naming" },
    h("button", toggle, title, " ", muted(`${kind}, ${count}`)),
    pinned > 0 && pin(`${format.number(pinned)} pinned`),
    h("a", timeline, "One clock"),
  );
}

/** @param {Group} group @param {Ticks} ticks @param {boolean} isOpen @param {() => void} onToggle @returns {Row[]} */
function groupRows(group, ticks, isOpen, onToggle) {
  const { sessions, isCut } = group;
  const [newest] = sessions;
  const common = commonLabels(sessions);
  const formats = distinct(sessions.map((session) => session.format));
  const row = {
    tick: ticks.box(`Tick the group of ${newest.name}`, sessions, group.key),
    name: groupName(group, isOpen, onToggle),
    project: group.project,
    state: states(group),
    labels: h("div", { class: "labels" }, labelChips({ ...newest, labels: common })),
    format: formats.length === 1 ? formats[0] : muted("several"),
    ...(isCut ? { holds: null, stored: null } : totals(sessions)),
    duration: null,
    created: age(newest.created_at),
  };
  return [row, ...(isOpen ? sessions.map((session) => sessionRow(session, ticks, common, group)) : [])];
}

/** The arrows move to the same control of the next row. @param {KeyboardEvent} event */
function moveFocus(event) {
  const cell = event.target instanceof Element && event.target.closest("td");
  const row = cell && cell.parentElement;
  const next = row && { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (!next) return;
  event.preventDefault();
  const control = next.children[cell.cellIndex].querySelector("input, button, a") ?? next.querySelector("button, a");
  if (control instanceof HTMLElement) control.focus();
}

/**
 * @param {(Session | Group)[]} entries @param {Session[]} sessions Those of all the entries. @param {Ticks} ticks
 * @param {() => void} redraw
 */
export function sessionTable(entries, sessions, ticks, redraw) {
  const common = commonLabels(sessions);
  // A group that is all there is to see starts open.
  const exceptions = entries.length === 1 ? "closed" : "open";
  const toggled = params(exceptions);
  const rows = entries.flatMap((entry) => {
    if (!isGroup(entry)) return [sessionRow(entry, ticks, common)];
    const isToggled = toggled.includes(entry.key);
    return groupRows(entry, ticks, isToggled === (exceptions === "open"), () => {
      replaceParams({ [exceptions]: isToggled ? toggled.filter((key) => key !== entry.key) : [...toggled, entry.key] });
      redraw();
    });
  });
  const showsProject = projectsWith("read").length > 1 && !param("project");
  /** @type {import("../lib/table.js").Column<Row>[]} */
  const columns = COLUMNS.filter(([, cell]) => cell !== "project" || showsProject).map(([title, cell, kind]) => ({
    title,
    kind,
    value: () => null,
    show: (row) => row[cell],
  }));
  const element = table(rows, columns, { rowsAtOnce: rows.length });
  element.querySelector("th")?.append(ticks.box("Tick all", sessions, null));
  element.addEventListener("keydown", moveFocus);
  return element;
}
