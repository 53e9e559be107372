-- What follows from a span's place among the others: its self time, its parent, its frame, and recursion.
--
-- A span is identified by `session`, `key`, `block` and `row_index`. To find an earlier span without a join on a range,
-- a span is put on two rows: one as a possible parent at its own depth, and one as a child at the depth above. A window
-- over each level then carries the latest parent forward.
--
-- Joins of spans with spans have a MERGE hint. A block takes about three bytes a span, so Spark would take millions of
-- them for a small table, and broadcast it.

CREATE OR REPLACE TEMPORARY VIEW nesting_spans AS
SELECT * EXCEPT (session), path_session AS session FROM stored_spans;

-- The time of each span's children within its block, as "Self time" in docs/storage.md defines them.
CREATE OR REPLACE TEMPORARY VIEW nesting_children AS
WITH roles AS (
    SELECT *, IF(is_parent, depth, depth - 1) AS level
    FROM nesting_spans LATERAL VIEW explode(array(true, false)) AS is_parent
    WHERE duration_ns IS NOT NULL AND depth IS NOT NULL AND self_correction_ns IS NOT NULL
), paired AS (
    SELECT *,
        last(IF(is_parent, row_index, NULL), true) OVER so_far AS parent_row,
        last(IF(is_parent, end_ns, NULL), true) OVER so_far AS parent_end_ns
    FROM roles WHERE level >= 0
    WINDOW so_far AS (PARTITION BY block, level, track, key, session ORDER BY row_index ROWS UNBOUNDED PRECEDING)
)
SELECT session, key, block, parent_row AS row_index, sum(duration_ns) AS children_ns
FROM paired WHERE NOT is_parent AND end_ns <= parent_end_ns
GROUP BY session, key, block, parent_row;

CREATE OR REPLACE TEMPORARY VIEW nesting_self_times AS
SELECT /*+ MERGE(nesting_children) */ *, self_correction_ns + (duration_ns - coalesce(children_ns, 0)) AS self_ns
FROM stored_spans LEFT JOIN nesting_children USING (session, key, block, row_index);

-- The spans that nest by time. Their order on a track is by start, then longest first, then by depth.
CREATE OR REPLACE TEMPORARY VIEW nesting_timed_spans AS
SELECT *, coalesce(duration_ns, 9223372036854775807) AS length_ns
FROM nesting_spans
JOIN (SELECT session, key, track, nesting_is_inferred FROM bucket_tracks WHERE kind <> 'linked') USING (session, key, track)
WHERE start_ns IS NOT NULL;

-- An open span that began inside a span that ended has lost its end, and so have those that are open from the same moment.
-- Such a span is nobody's parent.
CREATE OR REPLACE TEMPORARY VIEW nesting_lost_ends AS
WITH levels AS (
    SELECT *, posexplode(CASE WHEN NOT open THEN array(depth) WHEN nesting_is_inferred THEN array(0)
        WHEN depth > 0 THEN sequence(0, depth - 1) ELSE array(-1) END) AS (copy, level)
    FROM nesting_timed_spans
), covered AS (
    SELECT *, start_ns < max(IF(open, NULL, end_ns)) OVER (
        PARTITION BY level, track, key, session ORDER BY start_ns, open DESC ROWS UNBOUNDED PRECEDING) AS is_covered
    FROM levels
), spread AS (
    SELECT *, open AND bool_or(open AND is_covered <=> true) OVER (
        PARTITION BY track, key, session ORDER BY start_ns RANGE BETWEEN CURRENT ROW AND CURRENT ROW) AS has_lost_end
    FROM covered
)
SELECT * EXCEPT (level) FROM spread WHERE copy = 0;

-- The flame graph keeps a stack of spans for each track, and a span's parent is the innermost one there that encloses it.
-- That stack holds the latest span of each depth, unless a span of less depth has come since. Beneath them all is the
-- latest open span of unknown depth.
CREATE OR REPLACE TEMPORARY VIEW nesting_parents_by_time AS
WITH kinds AS (
    SELECT *, IF(has_lost_end, NULL, depth) AS parent_depth, open AND depth IS NULL AND NOT has_lost_end AS is_base
    FROM nesting_lost_ends
), numbered AS (
    SELECT *,
        row_number() OVER in_order AS position,
        parent_depth > lag(parent_depth) IGNORE NULLS OVER in_order + 1 AS skips_a_depth
    FROM kinds
    WINDOW in_order AS (PARTITION BY track, key, session ORDER BY start_ns, length_ns DESC, depth, block, row_index)
), history AS (
    SELECT *,
        max(IF(skips_a_depth, position, 0)) OVER so_far AS skip_position,
        max(IF(parent_depth = 0, position, 0)) OVER so_far AS root_position,
        max(depth) OVER so_far AS max_depth,
        max(IF(depth IS NULL AND NOT open, start_ns, NULL)) OVER so_far AS depthless_start_ns,
        max(IF(depth IS NULL AND NOT open, position, NULL)) OVER so_far AS depthless_position,
        coalesce(max(IF(is_base, position, NULL)) OVER before, 0) AS base_position,
        last(IF(is_base, site, NULL), true) OVER before AS base_site
    FROM numbered
    WINDOW so_far AS (PARTITION BY track, key, session ORDER BY position ROWS UNBOUNDED PRECEDING),
        before AS (PARTITION BY track, key, session ORDER BY position ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
), roles AS (
    SELECT session, key, track, block, row_index, site, end_ns, position, base_position, is_parent,
        IF(has_lost_end, position, skip_position) AS skip_position,
        coalesce(depth - 1, max_depth, -1) AS innermost_level,
        IF(is_parent, depth, depth - 1) AS level,
        IF(nesting_is_inferred OR (root_position < base_position AND NOT depth <=> 0), base_site, NULL) AS base_site,
        -- A parent must end after `needed_end_ns`, or end just then and come after `needed_position`. A span with neither
        -- a depth nor a length takes those that end at its start off the stack.
        IF(is_base, end_ns, start_ns) AS needed_end_ns,
        CASE WHEN is_base THEN 0 WHEN depth IS NULL THEN position WHEN start_ns = depthless_start_ns THEN depthless_position
            ELSE 0 END AS needed_position
    FROM history LATERAL VIEW explode(array(true, false)) AS is_parent
    WHERE parent_depth IS NOT NULL OR NOT is_parent
), checked AS (
    -- Nearly always the parent is the latest span one level up, and no other level needs a look.
    SELECT *,
        last(IF(is_parent, position, NULL), true) OVER so_far >= greatest(skip_position, needed_position)
            AND last(IF(is_parent, end_ns, NULL), true) OVER so_far >= needed_end_ns AS is_one_level_up
    FROM roles
    WINDOW so_far AS (PARTITION BY level, track, key, session ORDER BY position ROWS UNBOUNDED PRECEDING)
), levels AS (
    SELECT * EXCEPT (level), explode(IF(is_parent OR is_one_level_up, array(level), sequence(-1, innermost_level))) AS level
    FROM checked
), candidates AS (
    SELECT *,
        last(IF(is_parent, position, NULL), true) OVER so_far AS parent_position,
        last(IF(is_parent, end_ns, NULL), true) OVER so_far AS parent_end_ns,
        last(IF(is_parent, site, NULL), true) OVER so_far AS parent_site
    FROM levels
    WINDOW so_far AS (PARTITION BY level, track, key, session ORDER BY position ROWS UNBOUNDED PRECEDING)
), stacked AS (
    SELECT *, parent_position > base_position AND parent_position = max(parent_position) OVER (
        PARTITION BY row_index, block, key, session ORDER BY level ROWS UNBOUNDED PRECEDING) AS is_on_stack,
        parent_end_ns > needed_end_ns OR (parent_end_ns = needed_end_ns AND parent_position > needed_position) AS lasts
    FROM candidates WHERE NOT is_parent AND coalesce(parent_site, base_site) IS NOT NULL
)
SELECT session, key, block, row_index,
    coalesce(max_by(parent_site, IF(is_on_stack AND lasts, level, NULL)), max(base_site)) AS timed_parent_site
FROM stacked GROUP BY session, key, block, row_index;

-- The spans that nest by parent id, each on one row under its own id and on one under its parent's.
CREATE OR REPLACE TEMPORARY VIEW nesting_links AS
SELECT *, IF(is_parent, id, parent_id) AS link,
    IF(attributes RLIKE r'"trace_id"\s*:\s*"',
        regexp_extract(lower(coalesce(get_json_object(attributes, '$.trace_id'), '')), r'^\+?0*([1-9a-f][0-9a-f]{0,31})\z'),
        '') AS trace
FROM nesting_spans
JOIN (SELECT session, key, track, nesting_is_inferred FROM bucket_tracks WHERE kind = 'linked') USING (session, key, track)
LATERAL VIEW explode(array(true, false)) AS is_parent;

-- Of several spans with one id, the one that was stored last is the parent.
CREATE OR REPLACE TEMPORARY VIEW nesting_parents_by_id AS
WITH paired AS (
    SELECT *, max(IF(is_parent, struct(block, row_index, site), NULL)) OVER (PARTITION BY link, trace, key, session) AS parent
    FROM nesting_links WHERE link IS NOT NULL
)
SELECT session, key, block, row_index, max(parent.site) AS linked_parent_site
FROM paired WHERE NOT is_parent AND NOT id <=> parent_id GROUP BY session, key, block, row_index;

-- Each trace as the tree that statistics use, with its spans numbered from 0. Here the last to start of several spans with
-- one id is the parent, and a loop of parents is cut.
CREATE OR REPLACE TEMPORARY VIEW nesting_trace_nodes AS
WITH numbered AS (
    SELECT *,
        dense_rank() OVER (PARTITION BY trace, key, session
            ORDER BY start_ns, IF(start_ns IS NULL, NULL, duration_ns) DESC NULLS FIRST, block, row_index) - 1 AS node,
        count_if(is_parent) OVER whole_trace AS nodes,
        -- The nesting pass has then cut each loop, and the stored depths say where.
        bool_and(nesting_is_inferred AND NOT is_running) OVER whole_trace AS has_true_depths
    FROM nesting_links
    WINDOW whole_trace AS (PARTITION BY trace, key, session)
), paired AS (
    SELECT *, max(IF(is_parent, node, NULL)) OVER (PARTITION BY link, trace, key, session) AS found FROM numbered
)
SELECT *, IF(has_true_depths, depth, least(nodes - 1, 4095)) AS max_ancestors,
    IF(link IS NOT NULL AND found <> node AND NOT (has_true_depths AND depth = 0), found, NULL) AS parent
FROM paired WHERE NOT is_parent;

-- The frames of each session's main set.
CREATE OR REPLACE TEMPORARY VIEW nesting_frames AS
WITH totalled AS (
    SELECT *, count(duration_ns) OVER frame_set AS ended,
        coalesce(try_sum(duration_ns) OVER frame_set, 9223372036854775807) AS total_ns
    FROM (SELECT * EXCEPT (session), path_session AS session FROM stored_intervals)
    LEFT JOIN stored_sites USING (session, key, site) WHERE kind = 0
    WINDOW frame_set AS (PARTITION BY site_name, key, session)
), ranked AS (
    SELECT *, rank() OVER (PARTITION BY key, session ORDER BY site_name <=> 'Frame' DESC, total_ns DESC, site_name DESC) AS place
    FROM totalled WHERE ended > 0
)
SELECT session, key, site_name, start_ns, duration_ns,
    row_number() OVER (PARTITION BY key, session ORDER BY start_ns, duration_ns NULLS LAST) - 1L AS frame
FROM ranked WHERE place = 1;

CREATE OR REPLACE TEMPORARY VIEW nesting_span_frames AS
WITH merged AS (
    SELECT session, key, start_ns, block, row_index, NULL AS frame, NULL AS end_ns FROM nesting_spans WHERE start_ns IS NOT NULL
    UNION ALL
    SELECT session, key, start_ns, NULL, NULL, frame, coalesce(try_add(start_ns, duration_ns), 9223372036854775807)
    FROM nesting_frames
), placed AS (
    SELECT *, last(frame, true) OVER so_far AS latest_frame, last(end_ns, true) OVER so_far AS frame_end_ns
    FROM merged
    WINDOW so_far AS (PARTITION BY key, session ORDER BY start_ns, frame NULLS LAST ROWS UNBOUNDED PRECEDING)
)
SELECT session, key, block, row_index, max(latest_frame) AS frame
FROM placed WHERE block IS NOT NULL AND start_ns < frame_end_ns
GROUP BY session, key, block, row_index;

-- The time of the spans that lie inside another of their name.
--
-- On a track, each span is either within the current outermost span of its name, and deeper, or takes its place. One that
-- ends later than all before it is surely outermost, and starts a run. Those that follow are within it until one is no
-- deeper, which takes spans that overlap without nesting. Only from there on is a run gone through one by one.
CREATE OR REPLACE TEMPORARY VIEW nesting_recursion AS
WITH numbered AS (
    SELECT *, row_number() OVER (PARTITION BY site_name, track, key, session
            ORDER BY start_ns, length_ns DESC, depth, block, row_index) AS position,
        coalesce(end_ns > max(end_ns) OVER (PARTITION BY site_name, track, key, session
            ORDER BY start_ns, length_ns DESC, depth, block, row_index
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), true) AS starts_run
    FROM nesting_timed_spans LEFT JOIN stored_sites USING (session, key, site) WHERE duration_ns IS NOT NULL
), runs AS (
    SELECT *, max(IF(starts_run, position, 0)) OVER so_far AS run,
        last(IF(starts_run, depth, NULL), true) OVER so_far AS run_depth
    FROM numbered
    WINDOW so_far AS (PARTITION BY site_name, track, key, session ORDER BY position ROWS UNBOUNDED PRECEDING)
), marked AS (
    SELECT *, bool_or(depth <= run_depth) OVER (
        PARTITION BY run, site_name, track, key, session ORDER BY position ROWS UNBOUNDED PRECEDING) AS is_tangled
    FROM runs WHERE NOT starts_run
), by_time AS (
    SELECT session, key, site_name, sum(IF(is_tangled, 0, duration_ns)) + aggregate(
        sort_array(collect_list(IF(is_tangled, struct(position, end_ns, depth, duration_ns), NULL))),
        named_struct('end_ns', CAST(NULL AS BIGINT), 'depth', 0, 'sum_ns', 0L),
        (state, span) -> IF(span.end_ns <= state.end_ns AND span.depth > state.depth,
            named_struct('end_ns', state.end_ns, 'depth', state.depth, 'sum_ns', state.sum_ns + span.duration_ns),
            named_struct('end_ns', span.end_ns, 'depth', span.depth, 'sum_ns', state.sum_ns)),
        state -> state.sum_ns) AS recursive_ns
    FROM marked GROUP BY session, key, track, site_name, run
), traces AS (
    -- In a trace, a span must be a descendant of the other as well as lie within it.
    SELECT session, key, sort_array(collect_list(struct(node, parent, max_ancestors, site_name,
        IF(duration_ns IS NULL, NULL, start_ns) AS start_ns, end_ns, duration_ns))) AS spans
    FROM nesting_trace_nodes LEFT JOIN stored_sites USING (session, key, site) GROUP BY session, key, trace
), by_id AS (
    SELECT session, key, explode(filter(spans, span -> span.parent IS NOT NULL AND aggregate(
        sequence(1, span.max_ancestors),
        named_struct('node', span.parent, 'is_inside', false),
        (state, step) -> IF(state.node IS NULL OR state.is_inside, state, named_struct(
            'node', spans[state.node].parent,
            'is_inside', coalesce(spans[state.node].site_name <=> span.site_name
                AND spans[state.node].start_ns <= span.start_ns AND span.end_ns <= spans[state.node].end_ns, false))),
        state -> state.is_inside))) AS span
    FROM traces
)
SELECT session, key, coalesce(site_name, '') AS name, sum(recursive_ns) AS recursive_ns
FROM (SELECT * FROM by_time UNION ALL SELECT session, key, span.site_name, span.duration_ns FROM by_id)
GROUP BY session, key, coalesce(site_name, '');
