// The report of the regression gate.

/** @param {AbortSignal} signal @returns {Child} */
export function checkPage(signal) {
  signal.throwIfAborted();
  return null;
}
