// Queries to start from. Each runs on any server, though it may find nothing there.

/** @typedef {{title: string, query: string, settings?: Query}} Example `settings` are parameters of the page's URL. */

/** @type {Example[]} */
export const EXAMPLES = [
  {
    title: "The slowest spans",
    query: `SELECT name, duration_ns, self_ns, track, start_ns, session_id
FROM spans
ORDER BY duration_ns DESC LIMIT 100`,
  },
  {
    title: "Where the time goes",
    query: `SELECT name, sum(self_ns) AS self_ns, sum(count) AS calls
FROM span_stats
GROUP BY name ORDER BY 2 DESC, name LIMIT 25`,
    settings: { view: "chart" },
  },
  {
    title: "Who calls what",
    query: `SELECT parent, name, count(*) AS calls, sum(duration_ns) AS total_ns
FROM spans WHERE parent IS NOT NULL
GROUP BY parent, name ORDER BY total_ns DESC LIMIT 100`,
  },
  {
    title: "Spans that never ended",
    query: `SELECT name, track, s.duration_ns - start_ns AS open_for_ns, start_ns, session_id
FROM spans JOIN sessions s ON s.id = session_id
WHERE open
ORDER BY open_for_ns DESC LIMIT 100`,
  },
  {
    title: "Frame times",
    query: `SELECT frame, duration_ns, concat(s.name, ' ', left(s.id, 8)) AS run, start_ns, session_id
FROM frames JOIN sessions s ON s.id = session_id
ORDER BY s.created_at DESC, frame`,
    settings: { view: "chart", x: "frame", y: "duration_ns", series: "run" },
  },
  {
    title: "Frame times by commit",
    query: `SELECT s.labels['commit'] AS commit, median(duration_ns) AS median_ns,
       max(duration_ns) AS worst_ns, count(*) AS frames
FROM frames JOIN sessions s ON s.id = session_id
WHERE s.state = 'complete'
GROUP BY 1 ORDER BY min(s.created_at)`,
  },
  {
    title: "The longest waits for a lock",
    query: `SELECT name, duration_ns, track, kind, start_ns, session_id
FROM intervals WHERE kind = 'lock_wait'
ORDER BY duration_ns DESC LIMIT 100`,
  },
  {
    title: "Functions by CPU time",
    query: `SELECT name, sum(value) AS self_ns, 100.0 * sum(value) / sum(sum(value)) OVER () AS percent, file
FROM samples WHERE metric = 'cpu' AND unit = 'ns'
GROUP BY name, file ORDER BY 2 DESC, name LIMIT 25`,
  },
  {
    title: "Memory that was never freed",
    query: `SELECT pool, sum(CASE WHEN is_free THEN -bytes ELSE bytes END) AS leaked_bytes, session_id
FROM allocations
GROUP BY session_id, pool ORDER BY leaked_bytes DESC LIMIT 100`,
  },
  {
    title: "The length of each run",
    query: `SELECT created_at, duration_ns, name, labels['commit'] AS commit, id AS session_id
FROM sessions WHERE state = 'complete'
ORDER BY created_at DESC LIMIT 1000`,
    settings: { view: "chart", x: "created_at", y: "duration_ns", series: "name" },
  },
];
