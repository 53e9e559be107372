// Asks SQL of the sessions.

/** @param {AbortSignal} signal @returns {Child} */
export function sqlPage(signal) {
  signal.throwIfAborted();
  return null;
}
