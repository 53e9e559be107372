-- The Postgres migration must make the same changes.

-- 1 if the link also reads the command, the output and the original.
ALTER TABLE shares ADD COLUMN include_private BIGINT NOT NULL DEFAULT 0;
ALTER TABLE shares ADD COLUMN maker_name TEXT;
ALTER TABLE shares ADD COLUMN created_ms BIGINT;
CREATE INDEX shares_by_maker ON shares (maker);

-- The project `default` exists without a row. `retention_rules` is a JSON list.
CREATE TABLE projects (
    name TEXT PRIMARY KEY,
    created_ms BIGINT NOT NULL,
    retention_rules TEXT,
    retention_age_seconds BIGINT,
    retention_bytes BIGINT,
    quota_bytes BIGINT,
    quota_live_sessions BIGINT
);

ALTER TABLE sessions ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
CREATE INDEX sessions_by_project ON sessions (project, key);
ALTER TABLE labels ADD COLUMN project TEXT NOT NULL DEFAULT 'default';
CREATE INDEX labels_by_project ON labels (name, value, project, session);

-- Together these give a project's usage. The second has the live and the pinned, and no column that a batch changes.
DROP INDEX sessions_by_idle;
CREATE INDEX idle_sessions ON sessions (project, idle_ms, key, stored_bytes) WHERE idle_ms IS NOT NULL;
CREATE INDEX kept_sessions ON sessions (project, state) WHERE idle_ms IS NULL;

-- `projects` has names with commas between, or `*` for all.
ALTER TABLE tokens ADD COLUMN projects TEXT NOT NULL DEFAULT '*';
ALTER TABLE tokens ADD COLUMN expires_ms BIGINT;
ALTER TABLE tokens ADD COLUMN used_ms BIGINT;

-- A personal token has its owner's id, and their name when it was made.
ALTER TABLE tokens ADD COLUMN person TEXT;
ALTER TABLE tokens ADD COLUMN person_name TEXT;

-- The personal tokens that were approved and not yet fetched. `digest` is that of the code.
CREATE TABLE login_codes (
    digest TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    challenge TEXT NOT NULL,
    terms TEXT NOT NULL,
    expires_ms BIGINT NOT NULL
);

-- Who deleted, shared or granted what. `project` is null for a change that touches all.
CREATE TABLE audit (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT,
    action TEXT NOT NULL,
    actor TEXT NOT NULL,
    subject TEXT NOT NULL,
    time_ms BIGINT NOT NULL,
    record TEXT NOT NULL
);
CREATE INDEX audit_by_project ON audit (project, key);
CREATE INDEX audit_by_subject ON audit (subject, key);

-- `project` is a name, or `*` for all. `terms` says who gets what.
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    terms TEXT NOT NULL,
    created_ms BIGINT NOT NULL
);

-- `version` rises with each change to any row. Of someone who was removed, only it and `id` are left.
CREATE TABLE people (
    id TEXT PRIMARY KEY,
    issuer TEXT,
    subject TEXT,
    record TEXT,
    version BIGINT NOT NULL,
    UNIQUE (issuer, subject)
);
CREATE INDEX people_by_version ON people (version);

CREATE TABLE sign_ins (
    digest TEXT PRIMARY KEY,
    person TEXT NOT NULL,
    expires_ms BIGINT NOT NULL
);
CREATE INDEX sign_ins_by_person ON sign_ins (person, expires_ms);
CREATE INDEX sign_ins_by_end ON sign_ins (expires_ms);

-- Set for the parts of recordings. `chain` is the recording's id and sender, and `program` the sender and service name.
-- `standing` says whether the part has been judged, and what may delete it.
ALTER TABLE sessions ADD COLUMN chain TEXT;
ALTER TABLE sessions ADD COLUMN program TEXT;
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
    project TEXT NOT NULL,
    endpoint TEXT NOT NULL UNIQUE,
    series TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL,
    status TEXT NOT NULL
);

-- Storage version 1 recorded these losses as plain warnings: a result file that was empty, zeroed or not read, and events
-- that the profiler dropped. Of a file that was not recognised, only the message can show that it was a result.
-- An empty side file is no loss, and neither is the empty file of a task under strace -ff.
CREATE TEMPORARY TABLE losses AS
WITH side_file (ending) AS (
    SELECT '/' || stem.value || extension.value
    FROM json_each('["readme","note","notes","licence","license","changelog","stdout","stderr","build","console"]') AS stem,
        json_each('["",".txt",".log"]') AS extension
    UNION ALL
    SELECT mark.value || name.value || '.txt'
    FROM json_each('["/","."]') AS mark, json_each('["input","sysinfo","hsa_handles"]') AS name
    UNION ALL
    SELECT '.' || value
    FROM json_each('["md","rst","svg","toml","yml","yaml","sh","py","js","go","rs","c","cc","cpp","h","gitignore","gitkeep"]')
)
SELECT sessions.key AS session, diagnostic.key AS position
FROM sessions, json_each(iif(json_valid(record), record, '{}'), '$.totals.diagnostics') AS diagnostic
WHERE NOT value ->> 'data_lost' AND (
    value ->> 'code' IN ('producer_lost_data', 'buffer_overflow')
    OR value ->> 'code' = 'empty_file'
        AND NOT EXISTS (
            SELECT 1 FROM side_file
            WHERE instr(lower(replace(diagnostic.value ->> 'message', 'the run left ', '/')), ending || ' empty;')
        )
        AND NOT (record ->> 'format' = 'strace' AND value ->> 'message' GLOB '*.[0-9]*[0-9] empty;*')
    OR value ->> 'code' = 'unknown_file' AND (
        instr(value ->> 'message', ': the file is ')
        OR instr(value ->> 'message', '\x00')
        OR instr(value ->> 'message', '.json: ')
        OR instr(value ->> 'message', '.csv: ')
    )
);
CREATE INDEX losses_by_session ON losses (session, position);

UPDATE sessions SET
    record = json_set(record, '$.totals.diagnostics', json((
        SELECT json_group_array(json(iif(
            EXISTS (SELECT 1 FROM losses WHERE session = sessions.key AND position = diagnostic.key),
            json_set(value, '$.data_lost', json('true')),
            value
        )))
        FROM json_each(record, '$.totals.diagnostics') AS diagnostic
    ))),
    state = iif(state = 'complete', 'partial', state)
WHERE key IN (SELECT session FROM losses);

DROP TABLE losses;

-- The names in a blob store gain the fields that Spark's views need, and show the states that changed above.
UPDATE sessions SET exported = 0 WHERE exported <> 0;
