// Several sessions on one clock.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { describe, failure, isAbort } from "../lib/tasks.js";
import { go, href, param, params, selectorOf } from "../lib/url.js";
import { emptyNote, field, link, muted, spacer } from "../lib/widgets.js";
import { alignmentPanel } from "../timeline/alignment.js";
import { combinedDownload } from "../timeline/combined-download.js";
import { combinedSource } from "../timeline/combined-source.js";
import { timelineOf } from "../timeline/view.js";

/** @import { Axis, Wanted } from "../timeline/combined-source.js" */

/** The labels that the sessions of a run, and the parts of a recording, share. */
const GROUP_LABELS = ["run_id", "recording_id"];
const SESSIONS_SEARCHED = 200;
const MAX_SUGGESTED = 10;

/** @returns {Wanted} */
function wantedInUrl() {
  return {
    selector: param("selector"),
    session: params("session"),
    offset: params("offset"),
    project: param("project"),
  };
}

/** A new selector drops all else in the URL, which is about the old sessions. @param {Wanted} wanted @param {Child} actions */
function chooser(wanted, actions) {
  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    go(href("timeline", { selector: String(new FormData(form).get("selector")).trim() }));
  }
  const input = field("Sessions", "selector", { placeholder: '{run_id="…"}' });
  const form = h("form", { onsubmit }, input, h("button", {}, "Show"));
  const byId = wanted.session.length > 0 && muted(`${format.plural(wanted.session.length, "session")} chosen by id`);
  return h("div", { class: "toolbar chooser" }, form, byId, spacer(), actions);
}

/** How to choose sessions, with the latest runs and recordings that have several. @param {AbortSignal} signal */
async function suggestions(signal) {
  const { items } = await get("sessions", { project: param("project"), limit: SESSIONS_SEARCHED }, signal);
  const groups = Map.groupBy(items, ({ labels }) => {
    const name = GROUP_LABELS.find((label) => Object.hasOwn(labels, label));
    return name && selectorOf(name, labels[name]);
  });
  const entries = [...groups].filter(([selector, sessions]) => selector && sessions.length > 1).slice(0, MAX_SUGGESTED);
  /** @param {(typeof entries)[number]} entry */
  function entry([selector, sessions]) {
    const names = [...new Set(sessions.map(({ name }) => name))].join(", ");
    return h("li", {}, link(href("timeline", { selector }), names), " ", muted(format.ago(sessions[0].created_at)));
  }
  return h(
    "div",
    { class: "scroll prose" },
    h(
      "p",
      { class: "lead" },
      "See a client and its server, the ranks of a job or the parts of a recording on one clock. Give a selector above, or tick them in ",
      link(href(""), "the list of sessions"),
      ".",
    ),
    entries.length > 0 && [h("h2", {}, "Recent runs and recordings"), h("ul", { class: "runs" }, entries.map(entry))],
  );
}

/** @param {AbortSignal} signal @returns {Promise<Child>} */
export async function timelinePage(signal) {
  const wanted = wantedInUrl();
  if (!wanted.selector && wanted.session.length === 0) return [chooser(wanted, null), await suggestions(signal)];
  const errors = h("div");
  const alignment = alignmentPanel(wanted);
  const reopen = () => go(location.href);
  /** @type {Axis | undefined} */
  let axis;
  const source = combinedSource(wanted, signal, (latest) => alignment.update((axis = latest)));
  let outline;
  try {
    outline = await source.outline();
  } catch (error) {
    if (isAbort(error)) throw error;
    return [chooser(wanted, null), failure(error, reopen)];
  }
  if (axis?.sessions.length === 0) {
    source.onChange(reopen);
    return [chooser(wanted, null), emptyNote("No session matches this selector. One that does will appear here.")];
  }
  /** @param {unknown} error */
  const report = (error) => fill(errors, h("div", { class: "notice error", role: "alert" }, describe(error)));
  const download = combinedDownload(wanted, () => axis, report);
  return [chooser(wanted, download), errors, alignment.element, timelineOf(source, outline)];
}
