// The panel under the timeline that describes the chosen span.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { viewHref } from "../lib/url.js";
import { facts, link, pairs, section, stack } from "../lib/widgets.js";
import { timelineHref } from "./links.js";

/**
 * A bar has no id, so its span is found by where it is.
 * @param {Context} context @param {import("./scene.js").Choice} choice
 */
export async function findSpan({ get, session }, { track, start_ns, duration_ns, name }) {
  const { items } = await get("spans", { track, from_ns: start_ns, to_ns: start_ns + 1, range: "starts", limit: 1000 });
  const onTrack = items.filter((span) => span.track === track);
  const alike = onTrack.filter((span) => span.duration_ns === duration_ns);
  // A span that was open when it was chosen may have ended since.
  const candidates = alike.length > 0 ? alike : onTrack;
  const span = candidates.find((each) => each.name === name || each.site_name === name) ?? candidates.at(0);
  if (!span) throw new Error(`no span starts at ${format.offset(start_ns, 1)} on the track ${track}`);
  if (session.counts.flows === 0) return { span, flows: [] };
  const to_ns = (span.duration_ns === null ? (session.last_ns ?? start_ns) : start_ns + span.duration_ns) + 1;
  const flows = await get("flows", { track, from_ns: start_ns, to_ns, limit: 100 });
  return { span, flows: flows.items };
}

/** @param {Span} span @param {Flow[]} flows */
export function spanDetails(span, flows) {
  const end = (/** @type {FlowEnd} */ { track, time_ns }) =>
    link(timelineHref({ track, start_ns: time_ns, duration_ns: null }), `${track} at ${format.offset(time_ns)}`);
  const statistics = link(viewHref("stats", { name: span.site_name ?? span.name }), "Histogram and slowest calls");
  return [
    section(
      span.name,
      facts([
        ["Duration", span.open ? "Open: it has not ended" : format.duration(span.duration_ns)],
        ["Self", span.self_ns !== null && format.duration(span.self_ns)],
        ["Start", format.offset(span.start_ns, 1)],
        ["Track", span.track],
        ["Category", span.category],
        ["Function", span.function],
        ["Source", format.place(span)],
        ["All calls", !span.open && statistics],
      ]),
    ),
    Object.keys(span.attributes).length > 0 && section("Attributes", facts(pairs(span.attributes))),
    flows.length > 0 &&
      section(
        "Flows",
        flows.map((flow) => h("div", {}, flow.name && `${flow.name}: `, end(flow.from), " → ", end(flow.to))),
      ),
    span.stack && section("Call stack", stack(span.stack)),
  ];
}
