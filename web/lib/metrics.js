// What the page knows of metrics without asking the server.

/** The metrics that are worked out from spans. The first is the default. */
export const SPAN_METRICS = ["time", "calls"];
