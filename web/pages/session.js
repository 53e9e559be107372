// One session: its state, and the views that it has data for.

import { getSession, sessionGetter } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { failure, isAbort, poll } from "../lib/tasks.js";
import { go, param, range, replaceParams, viewHref } from "../lib/url.js";
import { badge, link, muted, spacer, tabs } from "../lib/widgets.js";
import { actions } from "../session/actions.js";
import { flameView, functionsView } from "../session/profile.js";
import { messagesView } from "../session/messages.js";
import { overviewView, stateSummary } from "../session/overview.js";
import { framesView, kernelsView, locksView, memoryView } from "../session/resources.js";
import { sourceView, stepsView } from "../session/source.js";
import { statsView } from "../session/stats.js";
import { timelineView } from "../timeline/view.js";
import { contents, labelChips } from "./sessions.js";

const REFRESH_MS = 700;
const TIMED = ["spans", "open_spans", "counter_points", "frames"];
/** The formats whose spans are pauses or markers beside the samples. */
const SAMPLED_FORMATS = ["jfr", "firefox"];

/** A view is offered if the session has any of what it `needs`. The first one offered opens by default. */
const VIEWS = [
  { name: "timeline", title: "Timeline", open: timelineView, needs: TIMED },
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
];
const OVERVIEW = { name: "overview", title: "Overview", open: overviewView };

/**
 * Whether a session has costs by line, by its id and state. The server scans to answer this, so it is asked once.
 * @type {Map<string, boolean>}
 */
const HAS_LINES = new Map();

/** @param {Context} context */
async function viewsOf({ session, get }) {
  const { counts, first_ns, last_ns } = session;
  const key = `${session.id} ${session.state}`;
  if (counts.samples + counts.steps > 0 && !HAS_LINES.has(key)) {
    const lines = await get("lines", { limit: 1 });
    HAS_LINES.set(key, lines.items.length > 0);
  }
  /** @type {Record<string, number>} */
  const has = { ...counts, lines: Number(HAS_LINES.get(key)) };
  const hasClock = first_ns !== null && last_ns !== null;
  const offered = VIEWS.filter(({ needs }) => needs.some((kind) => has[kind] > 0) && (needs !== TIMED || hasClock));
  const hasSideSpans = SAMPLED_FORMATS.includes(session.format);
  // Without spans a timeline is only counters, which say less than a profile does.
  const isProfile = counts.samples > 0 && (counts.spans + counts.open_spans === 0 || hasSideSpans);
  const first = offered.find(({ name }) => name === (counts.steps > 0 ? "steps" : isProfile && "flame"));
  return { all: [...offered, OVERVIEW], first: first ?? offered.at(0) ?? OVERVIEW };
}

/** @param {AbortSignal} signal @param {string} id */
export async function sessionPage(signal, id) {
  /** @type {(() => unknown)[]} */
  const listeners = [];
  /** @type {Context} */
  const context = {
    session: await getSession(id, signal),
    signal,
    get: sessionGetter(id, signal),
    onChange: (listener) => void listeners.push(listener),
  };
  let views = await viewsOf(context);
  const view = views.all.find(({ name }) => name === param("view")) ?? views.first;
  const title = h("div", { class: "title" });
  const notice = h("div");
  const tabBar = h("div");

  function drawTitle() {
    const { session } = context;
    document.title = `${session.name} · Tracedock`;
    const about = [session.format, contents(session), session.duration_ns && format.duration(session.duration_ns)];
    const summary = muted([...about, format.date(session.created_at)].filter(Boolean).join(" · "));
    fill(title, h("h1", { title: session.name }, session.name), badge(session.state), summary, labelChips(session));
    const { text, needsNotice } = stateSummary(session);
    const more = link(viewHref("overview"), "Details and output");
    fill(notice, needsNotice && view !== OVERVIEW && h("div", { class: "notice warning" }, h("span", {}, text), more));
  }

  function drawTabs() {
    const url = (/** @type {string} */ name) => viewHref(name, { ...range(), metric: param("metric") });
    const entries = views.all.map((each) => ({ ...each, url: () => url(each.name) }));
    fill(tabBar, tabs("Views", entries, view.name));
  }

  async function refresh() {
    if (context.session.state !== "live") return;
    const before = JSON.stringify(context.session);
    context.session = await getSession(id, signal);
    const known = views;
    views = await viewsOf(context);
    drawTitle();
    if (JSON.stringify(context.session) === before) return;
    // Someone who is waiting for the first events is taken to them.
    if (known.all.length === 1 && views.all.length > 1) return go(location.href);
    if (views.all.length !== known.all.length) drawTabs();
    if (views.first !== view) replaceParams({ view: view.name });
    await Promise.all(listeners.map((listener) => listener()));
  }

  const tryRefresh = () => refresh().catch(report);
  /** @param {unknown} error */
  function report(error) {
    if (!isAbort(error))
      fill(
        notice,
        failure(error, () => go(location.href)),
      );
  }

  drawTitle();
  drawTabs();
  const content = await Promise.resolve(view.open(context)).catch((error) => failure(error, () => go(location.href)));
  if (context.session.state === "live") void poll(signal, REFRESH_MS, tryRefresh);
  return [h("div", { class: "heading" }, title, spacer(), actions(context, report)), notice, tabBar, content];
}
