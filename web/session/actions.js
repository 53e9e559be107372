// What can be done with a session besides looking at it: download, open in Perfetto, share, edit.

import { access, projectsWith, request, sendsSecret, shareSecret } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { menu } from "../lib/menu.js";
import { href, param, range } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";
import { editForm } from "./edit.js";
import { share } from "./share.js";

const PERFETTO = "https://ui.perfetto.dev";
const MAX_PERFETTO_PINGS = 600;
/** Perfetto holds a trace in a tab's memory, of which there is about 2 GB. */
const MAX_PERFETTO_SPANS = 10_000_000;
const PING_INTERVAL_MS = 100;
const SHARE_SECONDS = 7 * 24 * 3600;
/** @type {CountName[]} */
const EVENTS = ["spans", "open_spans", "messages", "counter_points", "flows"];
/** @type {CountName[]} */
const STACKS = ["spans", "open_spans", "samples"];
/** @type {CountName[]} */
const ROWS = [...EVENTS, "samples", "steps", "dispatches"];

/** Each format's name and title, and the kinds of event that it can carry. @type {[string, string, CountName[]][]} */
const FORMATS = [
  ["perfetto", "Perfetto trace", EVENTS],
  ["chrome-json", "Chrome trace JSON", EVENTS],
  ["tracy", "Tracy", ["spans", "open_spans"]],
  ["speedscope", "speedscope", STACKS],
  ["pprof", "pprof", STACKS],
  ["folded", "Folded stacks", STACKS],
  ["parquet", "Parquet", ROWS],
  ["csv", "CSV", ROWS],
];

/** @param {Session} session @param {CountName[]} kinds */
const hasAny = ({ counts }, kinds) => kinds.some((kind) => counts[kind] > 0);

/**
 * Downloads through a link, so that the browser saves the answer as it streams. A link sends no token, so for someone who uses one
 * it carries a short-lived share secret.
 * @param {Session} session @param {Query} query
 */
async function download(session, query) {
  const secret =
    access.token_required && sendsSecret() ? (shareSecret() ?? (await share(session, 60, true)).secret) : null;
  h("a", { href: href(`api/v1/sessions/${session.id}/download`, { ...query, share: secret }), download: true }).click();
}

/**
 * The trace goes from tab to tab, not over the network: perfetto.dev/docs/visualization/deep-linking-to-perfetto-ui
 * @param {Session} session
 */
async function openInPerfetto(session) {
  if (session.counts.spans > MAX_PERFETTO_SPANS && !range()) {
    throw new Error(
      `${format.plural(session.counts.spans, "span")} are too many for Perfetto; zoom in on the timeline first`,
    );
  }
  // A browser lets a window open only during the click, so this comes before the download.
  const viewer = window.open(PERFETTO);
  if (!viewer) throw new Error("the browser blocked Perfetto's window; allow pop-ups for this page");
  let isReady = false;
  const listening = new AbortController();
  /** @param {MessageEvent} event */
  const listen = ({ source, origin, data }) =>
    (isReady ||= source === viewer && origin === PERFETTO && data === "PONG");
  addEventListener("message", listen, { signal: listening.signal });
  try {
    const response = await request(`sessions/${session.id}/download`, { format: "perfetto", ...range() });
    const buffer = await response.arrayBuffer();
    for (let pings = 0; !isReady; pings++) {
      if (viewer.closed) return;
      if (pings === MAX_PERFETTO_PINGS)
        throw new Error(`${PERFETTO} did not answer; download the Perfetto trace instead`);
      // The window has no origin of its own until it has loaded, and the ping reveals nothing.
      viewer.postMessage("PING", "*");
      await new Promise((resolve) => setTimeout(resolve, PING_INTERVAL_MS));
    }
    viewer.postMessage({ perfetto: { buffer, title: session.name } }, PERFETTO, [buffer]);
  } finally {
    listening.abort();
  }
}

/** @param {Context} context @param {(error: unknown) => void} report */
export function actions(context, report) {
  /** @param {() => void} close */
  function downloads(close) {
    const { session } = context;
    const part = range();
    /** @param {string} title @param {Query} query */
    const entry = (title, query) =>
      button(title, "", () => {
        close();
        download(session, query).catch(report);
      });
    const conversions = FORMATS.filter(([, , needs]) => hasAny(session, needs)).map(([name, title, needs]) =>
      entry(title, { format: name, ...part, metric: needs === STACKS && param("metric") }),
    );
    const scope = part ? `The ${format.duration(part.to_ns - part.from_ns)} in view, as` : "The whole session as";
    return [
      session.has_original && entry("Original file", { format: "original" }),
      conversions.length > 0 ? [muted(scope), conversions] : muted("No events to convert"),
    ];
  }

  async function sharing() {
    const input = h("input", { readonly: true, "aria-label": "Link", onfocus: () => input.select() });
    const includePrivate = h("input", { type: "checkbox", onchange: () => void makeLink().catch(report) });
    async function makeLink() {
      const wanted = includePrivate.checked;
      // The link that is shown must never give more than the box says, also while the next one is on its way.
      input.value = "";
      const url = new URL(href((await share(context.session, SHARE_SECONDS, wanted)).path));
      url.search = location.search;
      if (wanted === includePrivate.checked) input.value = url.href;
    }
    await makeLink();
    return [
      muted("Anyone with this link can read this session for 7 days"),
      input,
      h("label", {}, includePrivate, "Include the command, the output and the original file"),
    ];
  }

  const perfetto = () => void openInPerfetto(context.session).catch(report);
  return [
    projectsWith("edit").includes(context.session.project) &&
      menu("Edit", () => editForm(context.session, report), report),
    access.token_required && access.scopes.includes("read") && menu("Share", sharing, report),
    hasAny(context.session, EVENTS) &&
      button("Open in Perfetto", "Hand the range in view to ui.perfetto.dev", perfetto),
    menu("Download", downloads, report),
  ];
}
