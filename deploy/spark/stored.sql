-- The whole sessions of the bucket, and the names of their ids.
--
-- A session is identified by `session` and `key` together, because an id can be deleted and used again.
--
-- Every view that is the right side of a LEFT JOIN, here and in the other files, is grouped by the columns of that
-- join. Spark then knows that the join adds no rows, and leaves it out of a query that reads none of its columns.
-- Every window is partitioned by `session`, so that a filter on the session reaches the files.

CREATE OR REPLACE TEMPORARY FUNCTION tracedock_hex(id BIGINT) RETURNS STRING
RETURN lpad(lower(hex(id)), 16, '0');

-- A stack's digest stands in for it while its frames are on rows of their own.
CREATE OR REPLACE TEMPORARY FUNCTION tracedock_digest(ids ARRAY<INT>) RETURNS STRING
RETURN sha2(array_join(CAST(ids AS ARRAY<STRING>), ','), 256);

-- Spark writes the escape of a control character in upper case, and the server in lower case. Escaped backslashes are
-- set aside meanwhile, as a character that JSON text cannot hold.
CREATE OR REPLACE TEMPORARY FUNCTION tracedock_lower_escapes(json STRING) RETURNS STRING
RETURN replace(
    aggregate(
        array('0B', '0E', '0F', '1A', '1B', '1C', '1D', '1E', '1F'),
        replace(json, r'\\', chr(0)),
        (text, code) -> replace(text, r'\u00' || code, r'\u00' || lower(code))),
    chr(0), r'\\');

CREATE OR REPLACE TEMPORARY VIEW stored_sessions AS
SELECT * FROM (SELECT *, max(key) OVER (PARTITION BY session) AS latest_key FROM bucket_sessions)
WHERE IF(key < latest_key, false, coalesce(is_settled, raise_error(
    'session ' || session || ' was exported without the fields that these views need; see docs/spark.md')));

-- The spans and intervals that were running when their source last reported are in no block. They come after the blocks.
CREATE OR REPLACE TEMPORARY VIEW stored_spans AS
SELECT * EXCEPT (open), coalesce(open, false) AS open, seq IS NULL AS is_running,
    IF(open, 9223372036854775807, coalesce(try_add(coalesce(start_ns, 0), coalesce(duration_ns, 0)), 9223372036854775807))
        AS end_ns,
    coalesce(seq, 9223372036854775807) AS block
FROM (
    SELECT * FROM bucket_spans
    UNION ALL
    SELECT span.*, session, session AS path_session, key, NULL AS seq, row_index
    FROM bucket_sessions LATERAL VIEW posexplode(open_spans) AS row_index, span);

CREATE OR REPLACE TEMPORARY VIEW stored_intervals AS
SELECT * EXCEPT (seq, row_index) FROM bucket_intervals
UNION ALL
SELECT inline(open_intervals), session, session AS path_session, key FROM bucket_sessions;

CREATE OR REPLACE TEMPORARY VIEW stored_sites AS
SELECT session, key, site, nullif(first(name), '') AS site_name, nullif(first(function), '') AS function,
    nullif(first(file), '') AS file, nullif(first(line), 0) AS line, nullif(first(category), '') AS category
FROM bucket_sites GROUP BY session, key, site;

CREATE OR REPLACE TEMPORARY VIEW stored_tracks AS
SELECT session, key, track, nullif(first(name), '') AS track_name, nullif(first(process), '') AS process,
    first(pid) AS pid, first(tid) AS tid
FROM bucket_tracks GROUP BY session, key, track;

CREATE OR REPLACE TEMPORARY VIEW stored_counters AS
SELECT session, key, counter, nullif(first(name), '') AS counter_name, nullif(first(unit), '') AS unit
FROM bucket_counters GROUP BY session, key, counter;

CREATE OR REPLACE TEMPORARY VIEW stored_metrics AS
SELECT session, key, metric, nullif(first(name), '') AS metric_name, nullif(first(unit), '') AS unit, first(kind) AS kind
FROM bucket_metrics GROUP BY session, key, metric;

-- The frames that each site stands for in a stack: itself, then those that it was inlined into, up to 256 in all.
-- Site ids are dense, so they index the sorted array.
CREATE OR REPLACE TEMPORARY VIEW stored_site_frames AS
WITH catalogs AS (
    SELECT session, key, sort_array(collect_list(struct(site, inlined_into))) AS sites
    FROM bucket_sites GROUP BY session, key
), chains AS (
    SELECT session, key, explode(transform(sites, leaf -> IF(
        leaf.inlined_into IS NULL,
        array(leaf.site),
        aggregate(sequence(2, 256), array(leaf.site), (chain, step) -> IF(
            size(chain) < step - 1 OR sites[element_at(chain, -1)].inlined_into IS NULL,
            chain,
            array_append(chain, sites[element_at(chain, -1)].inlined_into)))))) AS chain
    FROM catalogs
)
SELECT session, key, leaf AS site, inlining, name
FROM (SELECT session, key, chain[0] AS leaf, posexplode(chain) AS (inlining, site) FROM chains)
JOIN bucket_sites USING (session, key, site);

-- Each distinct stack as JSON. A filter on `source` keeps the other kinds from being read.
CREATE OR REPLACE TEMPORARY VIEW stored_stacks AS
WITH stacks AS (
    SELECT DISTINCT * FROM (
        SELECT 'spans' AS source, path_session AS session, key, stack FROM stored_spans
        UNION ALL SELECT 'messages', path_session, key, stack FROM bucket_messages
        UNION ALL SELECT 'samples', path_session, key, stack FROM bucket_samples
        UNION ALL SELECT 'allocations', path_session, key, stack FROM bucket_allocations)
    WHERE size(stack) > 0
), frames AS (
    SELECT source, session, key, digest, posexplode(stack) AS (position, site)
    FROM (SELECT *, tracedock_digest(stack) AS digest FROM stacks)
), lists AS (
    SELECT source, session, key, digest, sort_array(collect_list(struct(position, inlining, name))).name AS names
    FROM frames JOIN stored_site_frames USING (session, key, site)
    GROUP BY source, session, key, digest
)
SELECT source, session, key, digest, tracedock_lower_escapes(to_json(names)) AS json FROM lists;
