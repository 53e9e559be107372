// How each session of a combined timeline got its place, and the way to give it another by hand.

import { get } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { form, textField, typed } from "../lib/form.js";
import * as format from "../lib/format.js";
import { table } from "../lib/table.js";
import { go, href, param, replaceParams, urlWith } from "../lib/url.js";
import { badge, button, link } from "../lib/widgets.js";
import { selectionQuery } from "./links.js";

/** @import { Aligned, Axis, Wanted } from "./combined-source.js" */

/** @type {Record<Aligned["alignment"], string>} */
const METHODS = {
  reference: "the reference",
  recording: "by its recording",
  timer: "by the machine's timer",
  likely_timer: "by what is likely the same timer",
  uptime: "by the machine's uptime",
  wall_clock: "by the time of day",
  by_hand: "placed by hand",
  none: "not placed",
};
/** The alignments that are no measurement, and so have no error. */
const GIVEN = ["reference", "by_hand", "none"];
const MAX_NAMED = 3;

/** The part of a process by which it was placed. @param {Aligned[]} parts */
const anchorOf = (parts) => parts.find(({ alignment }) => alignment !== "recording") ?? parts[0];

/** @param {Aligned} aligned @param {Axis} axis */
function accuracyOf({ alignment, error_ns, aligned_to, host }, axis) {
  if (GIVEN.includes(alignment)) return "";
  const other = axis.sessions.find(({ id }) => id === aligned_to);
  const bound = error_ns === null ? "to an unknown accuracy" : `within ${format.duration(error_ns)}`;
  const mayBeApart = alignment === "wall_clock" && (host === null || host !== other?.host);
  return `${bound}${other ? ` of ${other.process}` : ""}${mayBeApart ? ", if the machines' clocks agree" : ""}`;
}

/** @param {Aligned[]} parts Those of one process. @param {Axis} axis */
export function alignmentNote(parts, axis) {
  const anchor = anchorOf(parts);
  const how = [METHODS[anchor.alignment], accuracyOf(anchor, axis)].filter(Boolean).join(", ");
  return parts.length > 1 ? `${how} · ${format.plural(parts.length, "part")}` : how;
}

/** @param {Aligned[]} parts @param {Wanted} wanted */
function placeByHand(parts, wanted) {
  const isOwn = (/** @type {string} */ offset) => parts.some(({ id }) => offset.startsWith(`${id}:`));
  const [{ id, process }] = parts;
  /** @param {FormData} data @param {() => void} close */
  async function place(data, close) {
    const value = typed(data, "offset").replaceAll(" ", "").replace("µ", "u");
    const offset = [...wanted.offset.filter((each) => !isOwn(each)), ...(value ? [`${id}:${value}`] : [])];
    // The server judges the offset while the dialog can still show what is wrong with it.
    await get("timeline", { ...wanted, offset, from_ns: 0, to_ns: 1, width: 1, limit: 1 });
    close();
    // The range and the selection are times of the old axis.
    go(urlWith({ offset, from_ns: null, to_ns: null, ...selectionQuery(null) }));
  }
  const value = wanted.offset.find(isOwn)?.slice(id.length + 1);
  const help = "Where its time 0 lies on the axis, such as 1.5s or -250ms. Leave it empty to go by its clock.";
  dialog(`Place ${process}`, (close) =>
    form(textField("Offset", "offset", { value, autofocus: true }, help), "Place", (data) => place(data, close), close),
  );
}

/** @param {Aligned[][]} processes @param {Axis} axis @param {Wanted} wanted */
function alignmentTable(processes, axis, wanted) {
  /** @param {Aligned[]} parts */
  function placer(parts) {
    const control = button("Place…", "Give it an offset by hand", () => placeByHand(parts, wanted));
    control.ariaLabel = control.dataset.key = `Place ${parts[0].process}`;
    return control;
  }
  /** @param {Aligned[]} parts */
  const stateOf = (parts) => (parts.findLast(({ state }) => state !== "complete") ?? parts[0]).state;
  return table(processes, [
    {
      title: "Process",
      kind: "name",
      value: ([{ process }]) => process,
      show: ([{ id, process }]) => link(href(`sessions/${id}`), process),
    },
    { title: "", kind: "text", value: () => "", show: placer },
    { title: "Starts at", value: ([first]) => first.offset_ns, show: ([first]) => format.offset(first.offset_ns) },
    { title: "Aligned", kind: "text", value: (parts) => alignmentNote(parts, axis) },
    { title: "Host", kind: "text", value: ([{ host }]) => host },
    { title: "State", kind: "text", value: stateOf, show: (parts) => badge(stateOf(parts)) },
  ]);
}

/** @param {Aligned[][]} processes */
function namesOf(processes) {
  const names = processes.slice(0, MAX_NAMED).map(([{ process }]) => process);
  const rest = processes.length - names.length;
  return new Intl.ListFormat("en").format(rest > 0 ? [...names, `${rest} more`] : names);
}

/** What the timeline lacks, and why. @param {Aligned[][]} processes @param {Axis} axis @param {Wanted} wanted */
function warningsOf(processes, axis, wanted) {
  const unplaced = processes.filter(([{ id }]) => axis.unaligned.includes(id));
  const partial = processes.filter((parts) => parts.some(({ state }) => state === "partial"));
  /** @param {string} text @param {Child} [action] */
  const warning = (text, action) => h("div", { class: "notice warning" }, h("span", {}, text), action);
  return [
    unplaced.length > 0 &&
      warning(
        `Not drawn, for lack of a clock in common with the others: ${namesOf(unplaced)}.`,
        button("Place by hand", `Place ${namesOf(unplaced.slice(0, 1))}`, () => placeByHand(unplaced[0], wanted)),
      ),
    axis.gaps.length > 0 &&
      warning(`Parts of a recording are missing in ${format.plural(axis.gaps.length, "place")}. They are shaded.`),
    partial.length > 0 && warning(`Some events may be missing from ${namesOf(partial)}, whose capture is partial.`),
  ];
}

/** The warnings, and a table that the URL's `clocks` opens. @param {Wanted} wanted */
export function alignmentPanel(wanted) {
  const warnings = h("div");
  const summary = h("summary");
  const rows = h("div", { class: "scroll" });
  const details = h("details", { class: "clocks", open: param("clocks") !== "" }, summary, rows);
  details.addEventListener("toggle", () => details.isConnected && replaceParams({ clocks: details.open && 1 }));
  let drawn = "";

  /** @param {Axis} axis */
  function update(axis) {
    // A live session gives a new axis each second, and drawing the same again would swallow clicks.
    const state = JSON.stringify([axis.sessions, axis.gaps]);
    if (state === drawn) return;
    drawn = state;
    const processes = [...Map.groupBy(axis.sessions, ({ process_id }) => process_id).values()];
    const start = axis.started_at ? ` · time 0 is ${format.date(axis.started_at)}` : "";
    summary.textContent = `Alignment of ${format.plural(axis.sessions.length, "session")}${start}`;
    details.hidden = processes.length === 0;
    fill(warnings, warningsOf(processes, axis, wanted));
    fill(rows, alignmentTable(processes, axis, wanted));
  }

  return { element: [warnings, details], update };
}
