// Several sessions on one clock.

/** @param {AbortSignal} signal @returns {Child} */
export function timelinePage(signal) {
  signal.throwIfAborted();
  return null;
}
