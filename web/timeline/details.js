// What the panel under the timeline says of a span.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { leads } from "../lib/leads.js";
import { MAX_PAGE, allPages } from "../lib/paging.js";
import { filePath } from "../lib/path.js";
import { table, truncationNote } from "../lib/table.js";
import { emptyNote, facts, pairs, section } from "../lib/widgets.js";
import { callStack } from "../session/stack.js";
import { OPEN } from "./hits.js";
import { findSpan, findSpanAt, noneAt } from "./spans.js";

/** @import { Choice } from "./scene.js" */
/** @import { Describer, Description } from "./selection.js" */
/** @import { Found } from "./spans.js" */

/** @param {{duration_ns: number | null, elapsed_ns?: number | null, isCutOff?: boolean}} event */
export function lengthOf({ duration_ns, elapsed_ns, isCutOff }) {
  if (isCutOff) return `Still running where its part ends, after ${format.duration(elapsed_ns)}`;
  return typeof elapsed_ns === "number"
    ? `${OPEN}, after ${format.duration(elapsed_ns)}`
    : format.duration(duration_ns);
}

/**
 * The links from a name in the panel. They are for the whole session, because the view moves while the panel stays.
 * @param {Describer} describer @param {Session} session @param {import("../lib/leads.js").Subject} subject
 */
export const panelLeads = ({ source }, session, subject) =>
  leads(session, subject, { signal: source.signal, except: "timeline", range: null });

/** @param {Describer} describer @param {string | null} id */
const titleOf = ({ scene }, id) => scene.lanes.find("spans", id ?? "")?.title ?? id;

/** @param {Describer} describer @param {Choice} choice @returns {Promise<Description>} */
export async function describeSpan(describer, choice) {
  const found = await findSpan(describer.source, describer.scene.outline, choice);
  if (found) return describeFound(describer, found);
  return { content: emptyNote(noneAt("such span", titleOf(describer, choice.track), choice.start_ns)) };
}

/** @param {Describer} describer @param {FlowEnd} end @returns {Promise<Description>} */
export async function describeSpanAt(describer, end) {
  const found = await findSpanAt(describer.source, describer.scene.outline, end);
  if (found) return describeFound(describer, found);
  const choice = { track: end.track, start_ns: end.time_ns, duration_ns: 0 };
  return { choice, content: emptyNote(noneAt("span", titleOf(describer, end.track), end.time_ns)) };
}

/** The flows that leave or reach a span or its children, on the axis. @param {Found} found @returns {Promise<Page<Flow>>} */
async function flowsOf({ member, span }) {
  if (member.session.counts.flows === 0) return { items: [], next_cursor: null };
  const { track, start_ns } = span;
  const end_ns = start_ns + (span.duration_ns ?? span.elapsed_ns ?? 0);
  const query = { track, from_ns: start_ns, to_ns: end_ns + 1, limit: MAX_PAGE };
  const page = await allPages(
    (cursor) => member.get("flows", { ...query, cursor }),
    (flows) => flows.length >= MAX_PAGE,
  );
  /** A flow that arrives just as the span ends is for the next. @param {Flow} flow */
  const isForNext = ({ from, to }) =>
    Boolean(span.duration_ns) && to.time_ns === end_ns && (from.track !== track || from.time_ns < start_ns);
  const lanes = await member.laneIds();
  /** @param {FlowEnd} end */
  const onAxis = (end) => ({ ...end, track: lanes.get(end.track) ?? end.track, time_ns: member.toAxis(end.time_ns) });
  const own = page.items.filter((flow) => !(flow.to.track === track && isForNext(flow)));
  return { ...page, items: own.map(({ name, from, to }) => ({ name, from: onAxis(from), to: onAxis(to) })) };
}

/** @param {Describer} describer @param {Page<Flow>} flows */
function flowList(describer, flows) {
  /** @param {"from" | "to"} key @param {string} title @returns {import("../lib/table.js").Column<Flow>} */
  const column = (key, title) => ({
    title,
    kind: "wrap",
    value: (flow) => flow[key].time_ns,
    show: ({ [key]: end }) =>
      describer.linkTo(end, `${titleOf(describer, end.track)} at ${format.offset(end.time_ns)}`),
  });
  const rows = table(flows.items, [
    { title: "Name", kind: "text", value: ({ name }) => name },
    column("from", "From"),
    column("to", "To"),
  ]);
  const title = flows.next_cursor ? "Flows" : format.plural(flows.items.length, "flow");
  return h("section", { class: "flows" }, h("h2", {}, title), rows, truncationNote(flows, "earliest flows"));
}

/** @param {Describer} describer @param {Found} found */
function twinLinks({ linkTo }, { choice, twins }) {
  const { nth = 0 } = choice;
  const next = linkTo({ ...choice, nth: (nth + 1) % twins.length }, "Next");
  return twins.length > 1 && [`${nth + 1} of ${format.number(twins.length)} with this name and these times. `, next];
}

/** @param {Describer} describer @param {Found} found @returns {Promise<Description>} */
async function describeFound(describer, found) {
  const { home } = describer.source;
  const { member, span, choice } = found;
  const flows = await flowsOf(found);
  const subject = { name: span.site_name ?? span.name, file: span.file, line: span.line };
  const content = [
    section(
      span.name,
      panelLeads(describer, member.session, { ...subject, kind: "span" }),
      facts([
        ["Session", home?.(member, { ...span, nth: choice.nth })],
        ["Duration", lengthOf({ ...span, isCutOff: choice.isCutOff })],
        ["Self", span.self_ns !== null && format.duration(span.self_ns)],
        ["Start", format.offset(choice.start_ns, 1)],
        ["Track", span.track],
        ["Category", span.category],
        ["Function", span.function],
        ["Source", filePath(format.place(span))],
        ["Alike", twinLinks(describer, found)],
      ]),
    ),
    flows.items.length > 0 && flowList(describer, flows),
    Object.keys(span.attributes).length > 0 && section("Attributes", facts(pairs(span.attributes))),
    span.stack && section("Call stack", callStack(member, span.stack)),
  ];
  return { content, choice, found, arrows: flows.items };
}
