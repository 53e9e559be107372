-- The tables of the server's SQL, with the same columns in the same order.

CREATE OR REPLACE TEMPORARY VIEW sessions AS
SELECT session AS id, name, labels, format, state, CAST(created_at AS TIMESTAMP) AS created_at,
    CAST(started_at AS TIMESTAMP) AS started_at, duration_ns, coalesce(project, 'default') AS project, sent_by
FROM stored_sessions;

CREATE OR REPLACE TEMPORARY VIEW spans AS
WITH placed AS (
    SELECT /*+ MERGE(nesting_parents_by_time, nesting_parents_by_id, nesting_span_frames) */
        *, coalesce(timed_parent_site, linked_parent_site) AS parent_site, tracedock_digest(stack) AS digest
    FROM nesting_self_times
    LEFT JOIN nesting_parents_by_time USING (session, key, block, row_index)
    LEFT JOIN nesting_parents_by_id USING (session, key, block, row_index)
    LEFT JOIN nesting_span_frames USING (session, key, block, row_index)
)
SELECT session AS session_id, site_name AS name, start_ns, duration_ns, self_ns, CAST(depth AS BIGINT) AS depth, open,
    track_name AS track, process, pid, tid, function, file, line, category, nullif(placed.name, '') AS own_name, attributes,
    stack_json AS stack, tracedock_hex(id) AS id, tracedock_hex(parent_id) AS parent_id, parent, frame
FROM placed
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_sites USING (session, key, site)
LEFT JOIN stored_tracks USING (session, key, track)
LEFT JOIN (SELECT session, key, site AS parent_site, site_name AS parent FROM stored_sites) USING (session, key, parent_site)
LEFT JOIN (SELECT session, key, digest, first(json) AS stack_json FROM stored_stacks WHERE source = 'spans' GROUP BY ALL)
    USING (session, key, digest);

CREATE OR REPLACE TEMPORARY VIEW messages AS
SELECT session AS session_id, nullif(text, '') AS text, time_ns,
    get(array('trace', 'debug', 'info', 'warning', 'error', 'fatal'), level) AS level,
    coalesce(is_output, false) AS is_output, track_name AS track, process, pid, tid, attributes, stack_json AS stack
FROM (SELECT *, tracedock_digest(stack) AS digest FROM bucket_messages)
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_tracks USING (session, key, track)
LEFT JOIN (SELECT session, key, digest, first(json) AS stack_json FROM stored_stacks WHERE source = 'messages' GROUP BY ALL)
    USING (session, key, digest);

CREATE OR REPLACE TEMPORARY VIEW counters AS
SELECT session AS session_id, counter_name AS name, time_ns, value, unit, coalesce(builtin, false) AS builtin
FROM bucket_points
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_counters USING (session, key, counter);

CREATE OR REPLACE TEMPORARY VIEW samples AS
SELECT session AS session_id, site_name AS name, time_ns, metric_name AS metric, value, unit, kind, track_name AS track,
    process, pid, tid, file, line, stack_json AS stack, labels
FROM (
    SELECT *, get(stack, 0) AS site, tracedock_digest(stack) AS digest, inline(arrays_zip(metrics, values)) AS (metric, value)
    FROM bucket_samples)
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_sites USING (session, key, site)
LEFT JOIN stored_metrics USING (session, key, metric)
LEFT JOIN stored_tracks USING (session, key, track)
LEFT JOIN (SELECT session, key, digest, first(json) AS stack_json FROM stored_stacks WHERE source = 'samples' GROUP BY ALL)
    USING (session, key, digest);

CREATE OR REPLACE TEMPORARY VIEW intervals AS
SELECT session AS session_id, array('frame', 'lock_wait', 'lock_hold', 'section')[kind] AS kind, site_name AS name, start_ns,
    duration_ns, track_name AS track, process, pid, tid, attributes
FROM stored_intervals
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_sites USING (session, key, site)
LEFT JOIN stored_tracks USING (session, key, track);

CREATE OR REPLACE TEMPORARY VIEW allocations AS
SELECT session AS session_id, counter_name AS pool, time_ns, bytes, coalesce(is_free, false) AS is_free,
    tracedock_hex(address) AS address, track_name AS track, process, pid, tid, stack_json AS stack
FROM (SELECT *, pool AS counter, tracedock_digest(stack) AS digest FROM bucket_allocations)
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_counters USING (session, key, counter)
LEFT JOIN stored_tracks USING (session, key, track)
LEFT JOIN (SELECT session, key, digest, first(json) AS stack_json FROM stored_stacks WHERE source = 'allocations' GROUP BY ALL)
    USING (session, key, digest);

CREATE OR REPLACE TEMPORARY VIEW dispatches AS
WITH listed AS (
    SELECT *, posexplode(counters) AS (position, counter)
    FROM (SELECT DISTINCT path_session AS session, key, counters FROM bucket_dispatches)
), named AS (
    -- Of two counters with one name, the later counts.
    SELECT session, key, counters, name, max(position) AS position
    FROM listed JOIN bucket_counters USING (session, key, counter) GROUP BY ALL
), quoted AS (
    SELECT *, tracedock_lower_escapes(to_json(array(name))) AS json FROM named
), layouts AS (
    SELECT session, key, counters,
        sort_array(collect_list(struct(name, substr(json, 2, length(json) - 2) AS json, position))) AS members
    FROM quoted GROUP BY session, key, counters
)
SELECT session AS session_id, site_name AS name, start_ns, duration_ns, track_name AS track, process, pid, tid,
    nullif(to_json(grid), '[]') AS grid, nullif(to_json(workgroup), '[]') AS workgroup,
    -- Java writes an exponent outside 0.001 to 1e7, and the server outside 0.00001 to 1e16.
    '{' || concat_ws(',', transform(members, member -> member.json || ':' || CASE
        WHEN abs(values[member.position]) >= 1e-5 AND abs(values[member.position]) < 1e16
        THEN regexp_replace(CAST(CAST(values[member.position] AS DECIMAL(38, 22)) AS STRING), r'(\.\d+?)0*$', '$1')
        ELSE replace(regexp_replace(CAST(values[member.position] AS STRING), r'(\.0)?E', 'e+'), '+-', '-')
    END)) || '}' AS counters,
    attributes
FROM bucket_dispatches
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_sites USING (session, key, site)
LEFT JOIN stored_tracks USING (session, key, track)
LEFT JOIN layouts USING (session, key, counters);

CREATE OR REPLACE TEMPORARY VIEW flows AS
SELECT session AS session_id, nullif(name, '') AS name,
    from_name AS from_track, from_tid, from_time_ns AS from_ns, tracedock_hex(from_span_id) AS from_span_id,
    to_name AS to_track, to_tid, to_time_ns AS to_ns, tracedock_hex(to_span_id) AS to_span_id
FROM bucket_flows
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN (SELECT session, key, track AS from_track, track_name AS from_name, tid AS from_tid FROM stored_tracks)
    USING (session, key, from_track)
LEFT JOIN (SELECT session, key, track AS to_track, track_name AS to_name, tid AS to_tid FROM stored_tracks)
    USING (session, key, to_track);

CREATE OR REPLACE TEMPORARY VIEW steps AS
SELECT session AS session_id, index, time_ns, site_name AS name, file, line, CAST(depth AS BIGINT) AS depth,
    track_name AS track, process, pid, tid, variables
FROM bucket_steps
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN stored_sites USING (session, key, site)
LEFT JOIN stored_tracks USING (session, key, track);

CREATE OR REPLACE TEMPORARY VIEW frames AS
SELECT session AS session_id, frame, site_name AS name, start_ns, duration_ns
FROM nesting_frames LEFT SEMI JOIN stored_sessions USING (session, key);

CREATE OR REPLACE TEMPORARY VIEW span_stats AS
WITH ranked AS (
    SELECT session, key, name, duration_ns, self_ns, depth,
        row_number() OVER (PARTITION BY name, key, session ORDER BY duration_ns NULLS LAST) AS rank,
        count(duration_ns) OVER (PARTITION BY name, key, session) AS durations
    FROM (
        SELECT * EXCEPT (name), coalesce(site_name, '') AS name
        FROM nesting_self_times LEFT JOIN stored_sites USING (session, key, site) WHERE NOT open)
), rounded AS (
    -- The server's histogram keeps up to 64 durations exactly, and beyond that gives the middle of a bucket, of which there
    -- are 64 for each power of two.
    SELECT *, IF(durations <= 64, 1, shiftleft(1L, length(bin(duration_ns | 64)) - 7)) AS width_ns,
        duration_ns - duration_ns % width_ns + width_ns DIV 2 AS rounded_ns
    FROM ranked
), sums AS (
    SELECT session, key, name, count(*) AS count, count(duration_ns) AS durations,
        IF(count(duration_ns) > 0, coalesce(try_sum(self_ns), 9223372036854775807), NULL) AS self_ns,
        IF(count(duration_ns) > 0, coalesce(try_sum(duration_ns), 9223372036854775807), NULL) AS total_ns,
        min(duration_ns) AS min_ns, max(duration_ns) AS max_ns,
        max(IF(rank = ceil(0.5D * durations - 1e-9), rounded_ns, NULL)) AS p50_ns,
        max(IF(rank = ceil(0.9D * durations - 1e-9), rounded_ns, NULL)) AS p90_ns,
        max(IF(rank = ceil(0.99D * durations - 1e-9), rounded_ns, NULL)) AS p99_ns,
        count(depth) = count(*) AND min(depth) = max(depth) AS is_at_one_depth
    FROM rounded GROUP BY session, key, name
)
SELECT session AS session_id, nullif(name, '') AS name, count, self_ns, total_ns, total_ns DIV nullif(durations, 0) AS mean_ns,
    min_ns, max_ns, least(greatest(p50_ns, min_ns), max_ns) AS p50_ns, least(greatest(p90_ns, min_ns), max_ns) AS p90_ns,
    least(greatest(p99_ns, min_ns), max_ns) AS p99_ns,
    total_ns - IF(is_at_one_depth OR self_ns = total_ns, 0, coalesce(recursive_ns, 0)) AS inclusive_ns
FROM sums
LEFT SEMI JOIN stored_sessions USING (session, key)
LEFT JOIN nesting_recursion USING (session, key, name);
