-- The SQLite migration must make the same changes.

-- 1 if the link also reads the command, the output and the original.
ALTER TABLE shares ADD COLUMN include_private BIGINT NOT NULL DEFAULT 0;

-- Set for the parts of recordings. `chain` is the recording's id and owner, and `program` the owner and service name.
-- `standing` says whether the part has been judged, and what may delete it.
ALTER TABLE sessions ADD COLUMN chain TEXT COLLATE "C";
ALTER TABLE sessions ADD COLUMN program TEXT COLLATE "C";
ALTER TABLE sessions ADD COLUMN part_number BIGINT;
ALTER TABLE sessions ADD COLUMN standing TEXT;
CREATE INDEX parts_by_number ON sessions (chain, part_number, key) WHERE chain IS NOT NULL;
CREATE INDEX parts_by_standing ON sessions (chain, standing, part_number, stored_bytes) WHERE chain IS NOT NULL;
CREATE INDEX parts_by_program ON sessions (program, standing, key, stored_bytes) WHERE program IS NOT NULL;
CREATE INDEX parts_to_judge ON sessions (key) WHERE standing = 'unjudged';

-- For a program on the server's own machine, the sockets that it listened on, which tell it from its next run.
ALTER TABLE tracy_left_alone ADD COLUMN listeners TEXT;

-- Long reads that are under way. Each keeps the replaced blocks of its `session`, or of all if that is null.
CREATE TABLE readers (
    id TEXT PRIMARY KEY,
    session BIGINT,
    expires_ms BIGINT NOT NULL
);

-- Go services whose profiles are fetched. No two have the same `endpoint`, which is the host, port and path of the
-- profiles, or the same `series` of sessions.
CREATE TABLE scrape_targets (
    id TEXT PRIMARY KEY,
    endpoint TEXT NOT NULL UNIQUE,
    series TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL,
    status TEXT NOT NULL
);

-- Storage version 1 recorded these losses as plain warnings: a result file that was empty, zeroed or not read, and events
-- that the profiler dropped. Of a file that was not recognised, only the message can show that it was a result.
-- The record is edited as text, since the JSON functions refuse a string that holds \u0000.
-- An empty side file is no loss, and neither is the empty file of a task under strace -ff.
WITH loss (is_strace, pattern) AS (
    SELECT is_strace, '(?i)("code":"(?:'
        || '(?:producer_lost_data|buffer_overflow)","message":"'
        || '|empty_file","message":"(?!the run left (?:'
            || '(?:[^"]*/)?(?:readme|notes?|licen[cs]e|changelog|stdout|stderr|build|console)(?:\.txt|\.log)?'
            || '|(?:[^"]*[/.])?(?:input|sysinfo|hsa_handles)\.txt'
            || '|[^"]*\.(?:md|rst|svg|toml|ya?ml|sh|py|js|go|rs|c|cc|cpp|h|gitignore|gitkeep)'
            || CASE WHEN is_strace THEN '|[^"]*\.[0-9][^"]*[0-9]' ELSE '' END
        || ') empty;)'
        || '|unknown_file","message":"(?:[^"\\]|\\.)*(?:: the file is |\\\\x00|\.json: |\.csv: )'
        || ')(?:[^"\\]|\\.)*","count":\d+,"data_lost":)false'
    FROM (VALUES (true), (false)) AS formats (is_strace)
)
UPDATE sessions SET
    record = regexp_replace(record, pattern, '\1true', 'g'),
    state = CASE state WHEN 'complete' THEN 'partial' ELSE state END
FROM loss
WHERE is_strace = (record LIKE '%"format":"strace"%') AND record ~ pattern;

-- The names in a blob store gain the fields that Spark's views need, and show the states that changed above.
UPDATE sessions SET exported = 0 WHERE exported <> 0;
