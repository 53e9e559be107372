// Tokens, targets and the other things that are not sessions.

/** @param {AbortSignal} signal @returns {Child} */
export function settingsPage(signal) {
  signal.throwIfAborted();
  return null;
}
