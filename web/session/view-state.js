// Remembers each view's parameters, so that its tab leads back to where the user left it.

import { param, range, viewHref } from "../lib/url.js";

/** These belong to the whole session, and every view takes them from the one before. */
const SHARED = ["view", "from_ns", "to_ns", "metric", "project"];
/** These are positions in an answer, which another range or metric changes. */
const POSITIONS = ["zoom", "offset"];

/** By session and view. @type {Map<string, {scope: string, own: [string, string][]}>} */
const states = new Map();

const sharedParams = () => ({ ...range(), metric: param("metric") });

/**
 * Watches the open view, and makes the function that gives the URL of a tab.
 * @param {AbortSignal} signal @param {string} id @param {string} openView
 */
export function tabUrls(signal, id, openView) {
  function remember() {
    // The user may have moved on while this view was loading.
    if (signal.aborted) return;
    const own = [...new URLSearchParams(location.search)].filter(([name]) => !SHARED.includes(name));
    states.set(`${id} ${openView}`, { scope: JSON.stringify(sharedParams()), own });
  }
  // Any click or key may leave the view, and by the time that the view hears of that, its URL is gone.
  for (const type of ["pointerdown", "click", "keydown"]) addEventListener(type, remember, { capture: true, signal });
  remember();

  return (/** @type {string} */ view) => {
    const { scope, own = [] } = states.get(`${id} ${view}`) ?? {};
    const isSameScope = scope === JSON.stringify(sharedParams());
    const url = new URL(viewHref(view, sharedParams()));
    for (const [name, value] of own) if (isSameScope || !POSITIONS.includes(name)) url.searchParams.append(name, value);
    return url.href;
  };
}
