// Loads again what failed during an outage, once the server is back.

import { get } from "./api.js";
import { RequestError } from "./errors.js";

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 8000;
const PAUSE_GROWTH = 1.5;
/** A notice may be made well before the page that holds it is shown, so the watch outlasts the latest one. */
const WATCH_MS = 60_000;

/** Only the notices in the document count, so leaving a view is all that it takes to end its retries. */
const NOTICES = "[data-recovers]";
/** @type {WeakMap<Element, () => void>} */
const retries = new WeakMap();
let pauseMs = FIRST_PAUSE_MS;
let watchUntil = 0;
let isWatching = false;

const waitingNotices = () => [...document.querySelectorAll(NOTICES)];

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Whether the failed request can be repeated, and may then succeed. @param {unknown} error */
export const canRecover = (error) => error instanceof RequestError && error.isRepeatable && error.isOutage;

/** How long repeated requests should pause. It is 0 unless the page shows an outage. */
export const outagePauseMs = () => (waitingNotices().length > 0 ? pauseMs : 0);

/** A cheap request goes first, because a retry that fails may replace a view which still shows something. */
const isServerBack = () =>
  get("access", {}, AbortSignal.timeout(LONGEST_PAUSE_MS)).then(
    () => true,
    (error) => error instanceof RequestError && !error.isOutage,
  );

function retryAll() {
  const notices = waitingNotices();
  for (const notice of notices) notice.removeAttribute("data-recovers");
  for (const retry of new Set(notices.map((notice) => retries.get(notice)))) retry?.();
}

async function watch() {
  isWatching = true;
  while (performance.now() < watchUntil || waitingNotices().length > 0) {
    await sleep(pauseMs);
    const isWaiting = waitingNotices().length > 0;
    pauseMs = isWaiting ? Math.min(pauseMs * PAUSE_GROWTH, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    if (isWaiting && !document.hidden && (await isServerBack())) retryAll();
  }
  isWatching = false;
}

/**
 * Calls `retry` once when the server answers again, if `notice` is still shown then.
 * @param {Element} notice @param {() => void} retry
 */
export function retryWhenBack(notice, retry) {
  notice.setAttribute("data-recovers", "");
  retries.set(notice, retry);
  watchUntil = performance.now() + WATCH_MS;
  if (!isWatching) void watch();
}
