// Asynchronous work, and what the user sees while it runs and when it fails.

import { fill, h } from "./dom.js";
import { hasStatus } from "./errors.js";
import { canRecover, outagePauseMs, retryWhenBack, sleep } from "./recovery.js";
import { go } from "./url.js";

/** The wait for a click needs a timeout, because a press that opens a menu ends with no event. */
const CLICK_TIMEOUT_MS = 2000;

/** Resolves once the click that is under way has been delivered. Replacing its target sooner would swallow it. */
let click = Promise.resolve();
addEventListener("pointerdown", () => {
  click = new Promise((resolve) => {
    const signal = AbortSignal.timeout(CLICK_TIMEOUT_MS);
    signal.addEventListener("abort", () => resolve());
    for (const type of ["click", "change", "pointercancel"])
      addEventListener(type, () => setTimeout(resolve), { signal });
  });
});

/** @param {unknown} error */
export const isAbort = (error) => error instanceof DOMException && error.name === "AbortError";

/** @param {unknown} error */
export function describe(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * A notice of an error. If an outage made a read fail, `retry` is also called once the server is back, so it must not
 * repeat a change that came before that read.
 * @param {unknown} error @param {() => void} retry
 */
export function failure(error, retry) {
  const recovers = canRecover(error);
  const text = h("span", {}, describe(error), recovers && ". This page goes on by itself once the server is back.");
  const button = hasStatus(error, 401)
    ? h("button", { onclick: () => go(location.href) }, "Sign in again")
    : h("button", { "data-key": "try again", onclick: () => retry() }, "Try again");
  const notice = h("div", { class: "notice error", role: "alert" }, text, button);
  if (recovers) retryWhenBack(notice, retry);
  return notice;
}

/**
 * Wraps `work` so that its runs never overlap. Calls during a run merge into one more run, so requests never pile up.
 * @param {() => Promise<void>} work @param {(error: unknown) => void} onError
 */
export function coalesce(work, onError) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    while (isWanted) {
      isWanted = false;
      await work().catch((error) => isAbort(error) || onError(error));
    }
    isRunning = false;
  };
}

/**
 * An element that shows what `render` gives, or its error. What it shows stays until a reload has its answer.
 * @param {string} className @param {() => Promise<Child>} render
 */
export function loader(className, render) {
  const element = h("div", { class: className });
  const run = coalesce(
    async () => {
      const content = await render();
      if (element.matches(":active")) await click;
      fill(element, content);
    },
    (error) => fill(element, failure(error, reload)),
  );
  let waiting = 0;
  async function reload() {
    element.ariaBusy = String(++waiting > 0);
    await run();
    element.ariaBusy = String(--waiting > 0);
  }
  void reload();
  return { element, reload };
}

/**
 * A loader that keeps up with a live session.
 * @param {Context} context @param {string} className @param {() => Promise<Child>} render
 */
export function liveLoader(context, className, render) {
  const made = loader(className, render);
  context.onChange(made.reload);
  return made;
}

/**
 * Repeats `work` while the tab is visible. To spare the server it pauses at least as long as it worked, and longer
 * during an outage, which does not end it.
 * @param {AbortSignal} signal @param {number} pauseMs @param {() => Promise<void>} work
 */
export async function poll(signal, pauseMs, work) {
  for (let workedMs = 0; ;) {
    await sleep(Math.max(pauseMs, workedMs, outagePauseMs()));
    if (signal.aborted) return;
    const began = performance.now();
    if (!document.hidden) await work().catch((error) => isAbort(error) || canRecover(error) || Promise.reject(error));
    workedMs = performance.now() - began;
  }
}
