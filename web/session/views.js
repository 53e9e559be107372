// The views of a session, and which of them it has data for.

import { hasTimeline } from "../timeline/offer.js";
import { timelineView } from "../timeline/view.js";
import { flameView } from "./flame.js";
import { framesView } from "./frames.js";
import { functionsView } from "./functions.js";
import { kernelsView } from "./kernels.js";
import { locksView } from "./locks.js";
import { memoryView } from "./memory.js";
import { messagesView } from "./messages.js";
import { overviewView } from "./overview.js";
import { sourceView } from "./source.js";
import { statsView } from "./stats.js";
import { stepsView } from "./steps.js";

/**
 * @typedef {object} View
 * @property {string} name
 * @property {string} title
 * @property {(context: Context) => Child | Promise<Child>} open
 * @property {(CountName | "times" | "lines")[]} needs It is offered if the session has any of these.
 */

/** The formats whose spans are pauses or markers beside the samples. */
const SAMPLED_FORMATS = ["jfr", "firefox"];

/** @type {View} */
export const OVERVIEW = { name: "overview", title: "Overview", open: overviewView, needs: [] };

/** @type {View[]} */
export const VIEWS = [
  { name: "timeline", title: "Timeline", open: timelineView, needs: ["times"] },
  { name: "flame", title: "Flame graph", open: flameView, needs: ["spans", "open_spans", "samples"] },
  { name: "stats", title: "Statistics", open: statsView, needs: ["spans"] },
  { name: "functions", title: "Functions", open: functionsView, needs: ["samples"] },
  { name: "steps", title: "Steps", open: stepsView, needs: ["steps"] },
  { name: "source", title: "Source", open: sourceView, needs: ["lines"] },
  { name: "kernels", title: "Kernels", open: kernelsView, needs: ["dispatches"] },
  { name: "frames", title: "Frames", open: framesView, needs: ["frames"] },
  { name: "memory", title: "Memory", open: memoryView, needs: ["allocations"] },
  { name: "locks", title: "Locks", open: locksView, needs: ["lock_waits", "lock_holds"] },
  { name: "messages", title: "Messages", open: messagesView, needs: ["messages"] },
  OVERVIEW,
];

/**
 * Whether a session has costs by line, by its id and state. The server scans to answer this, so it is asked once.
 * @type {Map<string, boolean>}
 */
const HAS_LINES = new Map();

/** A program that hangs at once has only open spans. @param {Session} session */
export const hasSpans = ({ counts }) => counts.spans + counts.open_spans > 0;

/** @param {Context} context */
async function findLines({ session, get }) {
  const { counts } = session;
  if (counts.samples + counts.steps > 0 && (await get("lines", { limit: 1 })).items.length > 0) return true;
  // The lines of spans take a pass over them all, so the first few spans stand for the rest.
  return hasSpans(session) && (await get("spans", { limit: 20 })).items.some(({ file, line }) => file && line);
}

/** @param {Context} context */
async function hasLines(context) {
  const { id, state, counts } = context.session;
  const key = [id, state, counts.samples > 0, counts.steps > 0, hasSpans(context.session)].join(" ");
  if (!HAS_LINES.has(key)) HAS_LINES.set(key, await findLines(context));
  return HAS_LINES.get(key);
}

/** The names of the views that say most about a session, best first. @param {Session} session */
function preferred({ counts, format }) {
  // Without spans a timeline is only counters and samples, which say less than a profile does.
  const isProfile = counts.samples > 0 && (counts.spans + counts.open_spans === 0 || SAMPLED_FORMATS.includes(format));
  // Scalene measures lines and not stacks.
  return ["steps", format === "scalene" && "source", isProfile && "flame"];
}

/** The views that a session has data for, and the one that it opens on. @param {Context} context */
export async function viewsOf(context) {
  const { session } = context;
  const has = { ...session.counts, times: Number(hasTimeline(session)), lines: Number(await hasLines(context)) };
  const all = VIEWS.filter((view) => view === OVERVIEW || view.needs.some((kind) => has[kind] > 0));
  const [first = all[0]] = preferred(session).flatMap((name) => all.filter((view) => view.name === name));
  return { all, first };
}
