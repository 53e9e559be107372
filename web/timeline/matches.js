// The spans that a search finds, in the order of their starts, then of the sessions, and then of the server's lists.

import { sessionGetter } from "../lib/api.js";
import { allSpans, choiceOf, fingerprint, foundAmong, isTimed, startingAt } from "./spans.js";

/** @import { Member } from "./source.js" */
/** @import { Found, TimedSpan } from "./spans.js" */

/** How many matches are fetched to be counted and lit up. `nextMatch` reaches the others too. */
export const MAX_LISTED = 1000;

/**
 * Spans that nothing tells apart are known by how many such come before them, in whichever list they are.
 * @param {TimedSpan[]} spans @param {TimedSpan} span
 */
const repeatOf = (spans, span) => copiesOf(spans, span).indexOf(span);

/** @param {TimedSpan[]} spans @param {TimedSpan} span */
function copiesOf(spans, span) {
  const print = fingerprint(span);
  return spans.filter((other) => other.start_ns === span.start_ns && fingerprint(other) === print);
}

/** The index of a found span in a list of its session's spans, or -1. @param {TimedSpan[]} spans @param {Found} found */
const indexIn = (spans, { span, twins }) => spans.indexOf(copiesOf(spans, span)[repeatOf(twins, span)]);

/** @param {Member} member @param {TimedSpan} match @param {number} repeat Negative counts from the last copy. */
async function locate(member, match, repeat) {
  const spans = await allSpans(member, { track: match.track, ...startingAt(match.start_ns) });
  // An open span may have ended between the two requests.
  const span = copiesOf(spans, match).at(repeat);
  return span ? foundAmong(member, span, spans) : foundAmong(member, match, [match]);
}

/**
 * The first match from a bound on, or the last before it.
 * @param {Member[]} members @param {string} text @param {boolean} isBackward
 * @param {(member: Member) => number | undefined} boundOf In the member's own times.
 */
async function firstMatch(members, text, isBackward, boundOf) {
  const firsts = await Promise.all(
    members.map(async (member) => {
      const bound = boundOf(member);
      // A range leaves out the spans that have no time.
      const from_ns = Math.min(member.session.first_ns ?? 0, bound ?? Infinity);
      const scope = isBackward ? { from_ns, to_ns: bound, order: "latest" } : { from_ns: bound ?? from_ns };
      const { items } = await member.get("spans", { text, range: "starts", limit: 1, ...scope });
      return items.filter(isTimed).map((span) => ({ member, span, ns: member.toAxis(span.start_ns) }));
    }),
  );
  const first = firsts
    .flat()
    .sort((a, b) => a.ns - b.ns)
    .at(isBackward ? -1 : 0);
  return first && locate(first.member, first.span, isBackward ? -1 : 0);
}

/**
 * The match after or before a span or a time. It starts over at the end.
 * @param {Member[]} members @param {string} text @param {Found | number | undefined} from @param {boolean} isBackward
 */
export async function nextMatch(members, text, from, isBackward) {
  const anywhere = () => firstMatch(members, text, isBackward, () => undefined);
  if (from === undefined) return anywhere();
  if (typeof from === "number") {
    return (await firstMatch(members, text, isBackward, ({ toOwn }) => toOwn(from))) ?? anywhere();
  }
  const ties = await allSpans(from.member, { text, ...startingAt(from.span.start_ns) });
  const index = indexIn(ties, from);
  const tie = index < 0 ? ties.at(isBackward ? -1 : 0) : ties[index + (isBackward ? -1 : 1)];
  if (tie) return locate(from.member, tie, repeatOf(ties, tie));
  const { member: own, span, choice } = from;
  const ownIndex = members.findIndex(({ session }) => session.id === own.session.id);
  /** @param {Member} member */
  function boundOf(member) {
    if (member === members[ownIndex]) return span.start_ns + (isBackward ? 0 : 1);
    return member.toOwn(choice.start_ns + (members.indexOf(member) < ownIndex ? 1 : 0));
  }
  return (await firstMatch(members, text, isBackward, boundOf)) ?? anywhere();
}

/** The first matches of each session. @param {Member[]} members @param {string} text @param {AbortSignal} signal */
export async function listMatches(members, text, signal) {
  // The many parts of a recording share a budget.
  const limit = Math.min(MAX_LISTED, Math.ceil((10 * MAX_LISTED) / members.length));
  const lists = await Promise.all(
    members.map(async (member) => {
      const query = { text, from_ns: member.session.first_ns ?? 0, range: "starts", limit };
      const { items, next_cursor } = await sessionGetter(member.session.id, signal)("spans", query);
      const spans = items.filter(isTimed);
      const choices = await Promise.all(spans.map((span) => choiceOf(member, span)));
      return { id: member.session.id, spans, choices, isCut: next_cursor !== null };
    }),
  );
  const choices = lists.flatMap((list) => list.choices).sort((a, b) => a.start_ns - b.start_ns);
  /** The number of a span among the matches, from 1, or 0. @param {Found} found */
  function numberOf(found) {
    const list = lists.find(({ id }) => id === found.member.session.id);
    return list ? choices.indexOf(list.choices[indexIn(list.spans, found)]) + 1 : 0;
  }
  return { choices, numberOf, isCut: lists.some(({ isCut }) => isCut) };
}
