// Taking a session elsewhere: as a file, or into Perfetto.

import { access, request, sendsSecret, shareSecret } from "../lib/api.js";
import { h } from "../lib/dom.js";
import * as format from "../lib/format.js";
import { href, param, range } from "../lib/url.js";
import { button, muted } from "../lib/widgets.js";
import { downloadSecret } from "./share.js";

const PERFETTO = "https://ui.perfetto.dev";
const MAX_PERFETTO_PINGS = 600;
/** Perfetto holds a trace in a tab's memory, of which there is about 2 GB. */
const MAX_PERFETTO_SPANS = 10_000_000;
const PING_INTERVAL_MS = 100;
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
export async function download(session, query) {
  const needsSecret = access.token_required && sendsSecret();
  const secret = needsSecret ? (shareSecret() ?? (await downloadSecret(session))) : null;
  h("a", { href: href(`api/v1/sessions/${session.id}/download`, { ...query, share: secret }), download: true }).click();
}

/**
 * The trace goes from tab to tab, not over the network: perfetto.dev/docs/visualization/deep-linking-to-perfetto-ui
 * @param {Session} session
 */
export async function openInPerfetto(session) {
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

/** @param {Session} session */
export const suitsPerfetto = (session) => hasAny(session, EVENTS);

/** @param {Session} session @param {() => void} close @param {(error: unknown) => void} report */
export function downloadEntries(session, close, report) {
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
