// What the panel under the timeline says of a frame, a lock wait or a lock hold.

import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { MAX_PAGE } from "../lib/paging.js";
import { viewHref } from "../lib/url.js";
import { emptyNote, facts, link, muted, pairs, section } from "../lib/widgets.js";
import { lengthOf, panelLeads } from "./details.js";
import { foundAmong, noneAt, spansAt, startingAt } from "./spans.js";
import { preferring } from "./tiles.js";

/** @import { Choice } from "./scene.js" */
/** @import { Describer, Description } from "./selection.js" */
/** @import { Member } from "./source.js" */

/** Each holder takes two requests, so only the longest are described. */
const MAX_DESCRIBED_HOLDERS = 4;
/** @type {Record<string, string | undefined>} */
const TITLES = { lock_wait: "Wait for ", lock_hold: "Hold of " };

/** @param {Interval} interval */
const endOf = ({ start_ns, duration_ns, elapsed_ns }) => start_ns + (duration_ns ?? elapsed_ns ?? 0);

/** @param {Member} member @param {Choice} choice @returns {Promise<Interval | undefined>} */
async function findInterval({ get }, { kind, name, track, start_ns, duration_ns }) {
  const { items } = await get("intervals", { kind, name, track, ...startingAt(start_ns), limit: MAX_PAGE });
  const [interval] = preferring(items, (each) => each.duration_ns === duration_ns);
  if (interval?.kind !== "lock_wait") return interval;
  // A tile is what names a wait's holders.
  const query = { kind, name: interval.name, track, from_ns: start_ns, to_ns: start_ns + 1, width: 1 };
  const wait = (await get("timeline/intervals", query)).items.at(0)?.columns.at(0)?.longest;
  return wait?.start_ns === start_ns ? wait : interval;
}

/** Links to the spans that a thread was in at a time, from the outermost. @param {Describer} describer @param {Member} member @param {string} track @param {number} ns */
async function activity({ linkTo }, member, track, ns) {
  const spans = await spansAt(member, track, ns);
  const found = await Promise.all(spans.map((span) => foundAmong(member, span, spans)));
  const links = found.map(({ choice }, index) => [index > 0 && " › ", linkTo(choice, choice.name)]);
  return links.length > 0 ? links : muted("no span");
}

/**
 * One holder of a lock during a wait, and what it did in the middle of its longest hold.
 * @param {Describer} describer @param {Member} member @param {Interval} wait @param {{track: string, duration_ns: number}} holder
 */
async function describeHolder(describer, member, wait, { track, duration_ns }) {
  const during = { from_ns: wait.start_ns, to_ns: endOf(wait) + 1 };
  const { items } = await member.get("intervals", {
    kind: "lock_hold",
    name: wait.name,
    track,
    ...during,
    limit: MAX_PAGE,
  });
  const overlaps = items.map((hold) => {
    const [from_ns, to_ns] = [Math.max(hold.start_ns, wait.start_ns), Math.min(endOf(hold), endOf(wait))];
    return { hold, from_ns, to_ns };
  });
  const [longest] = overlaps.sort((a, b) => b.to_ns - b.from_ns - (a.to_ns - a.from_ns));
  const { hold, from_ns, to_ns } = longest ?? during;
  const { spans, open_spans, samples } = member.session.counts;
  const flame = viewHref("flame", { track, from_ns, to_ns: Math.max(to_ns, from_ns + 1) });
  const content = section(
    `Held by ${track}`,
    facts([
      ["For", `${format.duration(duration_ns)} of the wait`],
      ["Longest hold", hold && describer.linkTo(hold, `${lengthOf(hold)}, from ${format.offset(hold.start_ns)}`)],
      ["Midway in", await activity(describer, member, track, Math.floor((from_ns + to_ns) / 2))],
      ["Meanwhile", spans + open_spans + samples > 0 && link(flame, `Flame graph of ${track}`)],
    ]),
  );
  return { content, arrow: { from: { track, time_ns: to_ns }, to: { track: wait.track ?? "", time_ns: endOf(wait) } } };
}

/** @param {Describer} describer @param {Member} member @param {Interval} wait */
async function describeHolders(describer, member, wait) {
  const all = wait.held_by ?? [];
  const first = all.slice(0, MAX_DESCRIBED_HOLDERS);
  const described = await Promise.all(first.map((holder) => describeHolder(describer, member, wait, holder)));
  const rest = all.slice(MAX_DESCRIBED_HOLDERS);
  const content = [
    wait.held_by?.length === 0 && section("Holder", muted("The capture has no hold by another thread in this time.")),
    described.map(({ content }) => content),
    rest.length > 0 && section("Also held by", facts(rest.map((it) => [it.track, format.duration(it.duration_ns)]))),
  ];
  return { content, arrows: described.map(({ arrow }) => arrow) };
}

/** Only the timeline of one session has these. @param {Describer} describer @param {Choice} choice @returns {Promise<Description>} */
export async function describeInterval(describer, choice) {
  const [member] = describer.scene.outline.members;
  const interval = await findInterval(member, choice);
  if (!interval)
    return { content: emptyNote(noneAt(format.fromSnakeCase(choice.kind ?? ""), choice.track, choice.start_ns)) };
  const { kind, name, track, start_ns, attributes } = interval;
  const [holders, doing] = await Promise.all([
    describeHolders(describer, member, interval),
    track && activity(describer, member, track, Math.floor((start_ns + endOf(interval)) / 2)),
  ]);
  const versusTypical = viewHref("frames", { name, frame: start_ns });
  const content = [
    section(
      (TITLES[kind] ?? "") + name,
      kind !== "section" && panelLeads(describer, member.session, { name, kind: kind === "frame" ? "frame" : "lock" }),
      facts([
        ["Duration", lengthOf(interval)],
        ["Start", format.offset(start_ns, 1)],
        ["Track", track],
        [kind === "lock_wait" ? "In" : "Midway in", doing],
        ...pairs(attributes),
      ]),
      kind === "frame" &&
        interval.duration_ns !== null &&
        h("p", {}, link(versusTypical, "What differs from a typical frame")),
    ),
    holders.content,
  ];
  return { content, choice: interval, arrows: holders.arrows };
}
