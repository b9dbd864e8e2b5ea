CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    -- The newest run at the time this journal first saw the plan.
    seen_after INTEGER NOT NULL,
    document TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    plan TEXT NOT NULL,
    reverts TEXT,
    started_at TEXT NOT NULL,
    finished_at TEXT
) STRICT;
CREATE INDEX runs_by_reverts ON runs (reverts) WHERE reverts IS NOT NULL;

-- One sync's share of a run.
CREATE TABLE parts (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs (seq) ON DELETE CASCADE,
    sync TEXT NOT NULL,
    server TEXT NOT NULL,
    base TEXT NOT NULL,
    target TEXT NOT NULL,
    planned INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    api_calls INTEGER NOT NULL DEFAULT 0,
    error TEXT
) STRICT;
CREATE INDEX parts_by_run ON parts (run);
CREATE INDEX parts_by_sync ON parts (sync, server, base);

CREATE TABLE entries (
    part INTEGER NOT NULL REFERENCES parts (id) ON DELETE CASCADE,
    op_id INTEGER NOT NULL,
    state TEXT NOT NULL,
    action TEXT NOT NULL,
    -- For a create: the record that it made, and the deleted one that it brings back.
    created TEXT,
    restores TEXT,
    written_at TEXT NOT NULL,
    reason TEXT,
    op TEXT NOT NULL,
    stored TEXT NOT NULL,
    PRIMARY KEY (part, op_id)
) STRICT;
CREATE INDEX entries_by_state ON entries (part, state, action);
CREATE INDEX entries_in_doubt ON entries (part) WHERE state IN ('sending', 'uncertain');
CREATE INDEX entries_by_restores ON entries (restores) WHERE restores IS NOT NULL;

-- Servers that refused a large batch of creates.
CREATE TABLE small_batches (
    server TEXT NOT NULL,
    base TEXT NOT NULL,
    learned_at TEXT NOT NULL,
    PRIMARY KEY (server, base)
) STRICT;
