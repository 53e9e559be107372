-- The Postgres migration must make the same changes.

-- 1 if the link also reads the command, the output and the original.
ALTER TABLE shares ADD COLUMN include_private BIGINT NOT NULL DEFAULT 0;

-- For a program on the server's own machine, the sockets that it listened on, which tell it from its next run.
ALTER TABLE tracy_left_alone ADD COLUMN listeners TEXT;

-- Long reads that are under way. Each keeps the replaced blocks of its `session`, or of all if that is null.
CREATE TABLE readers (
    id TEXT PRIMARY KEY,
    session BIGINT,
    expires_ms BIGINT NOT NULL
);
