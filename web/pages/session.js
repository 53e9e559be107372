// One session: its title and state, and the tabs of its views.

import { getSession, sessionGetter } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { failure, isAbort, poll } from "../lib/tasks.js";
import { go, param, replaceParams, viewHref } from "../lib/url.js";
import { badge, emptyNote, link, muted, spacer, tabs } from "../lib/widgets.js";
import { contents, labelChips, marks } from "../list/summary.js";
import { actions } from "../session/actions.js";
import { stateSummary } from "../session/overview.js";
import { tabUrls } from "../session/view-state.js";
import { OVERVIEW, VIEWS, hasSpans, viewsOf } from "../session/views.js";

/** @import { View } from "../session/views.js" */

const REFRESH_MS = 700;

/** The profiler's own count of samples, if it kept one. The session counts only their stacks. @param {Context} context */
async function countSamples({ session: { counts }, get }) {
  if (counts.samples === 0) return null;
  const { items } = await get("metrics", { limit: 1000 });
  if (!items.some(({ name, unit }) => name === "samples" && unit === "count")) return null;
  const { total, width } = await get("top", { metric: "samples", limit: 1 });
  // A profile of differences has negative counts, whose sum is no number of samples.
  return total === width ? total : null;
}

/** A URL may ask for a view that the session has no data for. @param {View} view @param {View} first @param {Session} session */
function missingNote(view, first, { state }) {
  const why = `This session has nothing for ${view.title} to show${state === "live" ? " yet" : ""}. `;
  return emptyNote(why, link(viewHref(first.name), `Go to ${first.title}`));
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
  let [views, samplesTaken] = await Promise.all([viewsOf(context), countSamples(context)]);
  const view = VIEWS.find(({ name }) => name === param("view")) ?? views.first;
  // The test for lines reads only a few spans, so Source is left to find out for itself.
  const hasData = () => views.all.includes(view) || (view.name === "source" && hasSpans(context.session));
  const isMissing = !hasData();
  const tabUrl = tabUrls(signal, id, view.name);
  const title = h("div", { class: "title" });
  const notice = h("div");
  const tabBar = h("div");

  function drawTitle() {
    const { session } = context;
    document.title = `${session.name} · Tracedock`;
    const about = [
      session.format,
      contents(session, samplesTaken),
      session.duration_ns && format.duration(session.duration_ns),
    ];
    const summary = muted([...about, format.date(session.created_at)].filter(Boolean).join(" · "));
    const name = h("h1", { title: session.name }, session.name);
    fill(title, name, marks(session), badge(session.state), summary, labelChips(session));
    const { text, needsNotice } = stateSummary(session);
    const more = link(viewHref("overview"), "Details and output");
    fill(
      notice,
      needsNotice && view !== OVERVIEW && h("div", { class: "notice warning" }, h("span", {}, text, " ", more)),
    );
  }

  function drawTabs() {
    const shown = VIEWS.filter((each) => each === view || views.all.includes(each));
    const entries = shown.map((each) => ({ ...each, url: () => tabUrl(each.name) }));
    fill(tabBar, tabs("Views", entries, view.name));
  }

  async function refresh() {
    if (context.session.state !== "live") return;
    const session = await getSession(id, signal);
    if (JSON.stringify(session) === JSON.stringify(context.session)) return drawTitle();
    const known = views;
    // The session is replaced only once all has been fetched, so that a failure leaves the change to the next try.
    const newer = { ...context, session };
    [views, samplesTaken] = await Promise.all([viewsOf(newer), countSamples(newer)]);
    context.session = session;
    drawTitle();
    // Someone who is waiting for the first events is taken to them.
    if ((known.all.length === 1 && views.all.length > 1) || (isMissing && hasData())) return go(location.href);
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
  const opened = isMissing ? missingNote(view, views.first, context.session) : view.open(context);
  const content = await Promise.resolve(opened).catch((error) => failure(error, () => go(location.href)));
  if (context.session.state === "live") void poll(signal, REFRESH_MS, tryRefresh);
  return [
    h("div", { class: "heading session-heading" }, title, spacer(), actions(context, report)),
    notice,
    tabBar,
    content,
  ];
}
