-- docs/storage.md describes these tables. The Postgres migration must define the same ones.

-- `record` is the session; the other columns repeat what is searched for.
CREATE TABLE sessions (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    first_ms BIGINT NOT NULL,
    last_ms BIGINT NOT NULL,
    stored_bytes BIGINT NOT NULL,
    writer BIGINT,
    due_ms BIGINT,
    idle_ms BIGINT,
    exported BIGINT NOT NULL DEFAULT 0,
    record TEXT NOT NULL,
    metadata TEXT NOT NULL,
    series TEXT
);
CREATE INDEX sessions_by_state ON sessions (state, key);
CREATE INDEX sessions_by_writer ON sessions (writer) WHERE writer IS NOT NULL;
CREATE INDEX sessions_by_due ON sessions (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX sessions_by_idle ON sessions (idle_ms) WHERE idle_ms IS NOT NULL;
CREATE INDEX sessions_to_export ON sessions (key) WHERE exported = 0;

CREATE TABLE labels (
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (session, name)
) WITHOUT ROWID;
CREATE INDEX labels_by_value ON labels (name, value, session);

-- Every batch that was ever acknowledged, so that a retry is recognised after compaction too.
CREATE TABLE batches (
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number BIGINT NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (session, number)
) WITHOUT ROWID;

-- Batches as received, until they become blocks.
CREATE TABLE tail (
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    arrival BIGINT NOT NULL,
    number BIGINT NOT NULL,
    weight BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (session, arrival)
);

CREATE TABLE catalogs (
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    revision BIGINT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (session, revision)
);

-- An ended session has a `digest`. It comes first, so that reading it does not walk the pages of `data`.
CREATE TABLE summaries (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    digest BLOB,
    data BLOB NOT NULL
);

-- Blocks outlive their session until they are purged, a few at a time. One with `expires_ms` is not part of the session.
CREATE TABLE blocks (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    kind TEXT NOT NULL,
    version BIGINT NOT NULL,
    checksum BIGINT NOT NULL,
    bytes BIGINT NOT NULL,
    row_count BIGINT NOT NULL,
    first_position BIGINT NOT NULL,
    last_position BIGINT NOT NULL,
    end_ns BIGINT NOT NULL,
    max_duration_ns BIGINT NOT NULL,
    first_track BIGINT NOT NULL,
    last_track BIGINT NOT NULL,
    expires_ms BIGINT,
    PRIMARY KEY (session, seq)
) WITHOUT ROWID;
CREATE INDEX blocks_by_expiry ON blocks (expires_ms) WHERE expires_ms IS NOT NULL;

-- A block's bytes, or their key in the blob store once they have moved there.
CREATE TABLE blobs (
    session BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    object TEXT,
    data BLOB,
    PRIMARY KEY (session, seq)
);

-- One row if the database has a blob store. `owner` and `turn` are repeated there.
CREATE TABLE blob_store (
    one BIGINT PRIMARY KEY CHECK (one = 1),
    url TEXT NOT NULL,
    owner TEXT NOT NULL,
    turn BIGINT NOT NULL
);

-- The servers that are alive. A lease whose holder is not here is free.
CREATE TABLE servers (
    id BIGINT PRIMARY KEY,
    seen_ms BIGINT NOT NULL
);

CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    server BIGINT NOT NULL
);

CREATE TABLE tracy_targets (
    id TEXT PRIMARY KEY,
    address TEXT NOT NULL UNIQUE,
    record TEXT NOT NULL,
    status TEXT NOT NULL
);

-- Captures that were told to stop, perhaps through another server than the one that makes them.
CREATE TABLE tracy_stops (
    session BIGINT PRIMARY KEY REFERENCES sessions ON DELETE CASCADE
);

-- Running programs that targets and discovery must not capture again.
CREATE TABLE tracy_left_alone (
    client TEXT PRIMARY KEY,
    since_ms BIGINT NOT NULL
);

-- `digest` is the secret's SHA-256. A revoked token stays, so that revoking the last one does not open the server.
CREATE TABLE tokens (
    digest TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    scopes TEXT NOT NULL,
    created_ms BIGINT NOT NULL,
    revoked_ms BIGINT
);

-- Share links. `maker` is the digest of the token that made one.
CREATE TABLE shares (
    digest TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    maker TEXT NOT NULL,
    expires_ms BIGINT NOT NULL
);
CREATE INDEX shares_by_session ON shares (session);

-- For a rolling session, the hash of its label set.
CREATE UNIQUE INDEX sessions_by_series ON sessions (series) WHERE series IS NOT NULL AND state = 'live';

-- Every push that was acknowledged, so that a repeat is recognised after its rolling session has ended too.
CREATE TABLE pushes (
    digest BLOB PRIMARY KEY,
    session BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX pushes_by_session ON pushes (session);
