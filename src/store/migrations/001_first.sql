CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    -- The newest run at the time this journal first saw the plan.
    seen_after INTEGER NOT NULL,
    stored_at TEXT NOT NULL,
    size INTEGER NOT NULL,
    -- JSON, compressed with Zstandard.
    document BLOB NOT NULL
) STRICT;

CREATE TABLE runs (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    plan TEXT NOT NULL,
    reverts TEXT,
    started_at TEXT NOT NULL,
    finished_at TEXT
) STRICT;
CREATE INDEX runs_by_plan ON runs (plan);
CREATE INDEX runs_by_reverts ON runs (reverts) WHERE reverts IS NOT NULL;

-- The tables of a sync as a run saw them. Most runs share theirs with the one before.
CREATE TABLE targets (
    id INTEGER PRIMARY KEY,
    target TEXT NOT NULL UNIQUE
) STRICT;

-- One sync's share of a run.
CREATE TABLE parts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs (seq) ON DELETE CASCADE,
    sync TEXT NOT NULL,
    server TEXT NOT NULL,
    base TEXT NOT NULL,
    target INTEGER NOT NULL REFERENCES targets (id),
    planned INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    api_calls INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    steps TEXT NOT NULL DEFAULT '[]',
    -- The count of its entries, from when it has finished until one of them changes.
    tally TEXT
) STRICT;
CREATE INDEX parts_by_run ON parts (run);
CREATE INDEX parts_by_sync ON parts (sync, server, base);

CREATE TABLE entries (
    -- Rises with each new state of an op.
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    part INTEGER NOT NULL REFERENCES parts (id) ON DELETE CASCADE,
    op_id INTEGER NOT NULL,
    state TEXT NOT NULL,
    action TEXT NOT NULL,
    -- For a create, the record that it made or found.
    record TEXT,
    -- For a create, the deleted record that it brings back.
    restores TEXT,
    written_at TEXT NOT NULL,
    reason TEXT,
    op TEXT NOT NULL,
    stored TEXT NOT NULL,
    UNIQUE (part, op_id)
) STRICT;
CREATE INDEX entries_by_state ON entries (part, state, action);
CREATE INDEX entries_in_doubt ON entries (part) WHERE state IN ('sending', 'uncertain');
CREATE INDEX entries_by_restores ON entries (restores) WHERE restores IS NOT NULL;
CREATE INDEX entries_by_deleted ON entries (record) WHERE action = 'delete';

-- The newest records of a table just before a part created some that have no key.
CREATE TABLE recent (
    part INTEGER NOT NULL REFERENCES parts (id) ON DELETE CASCADE,
    table_id TEXT NOT NULL,
    recent TEXT NOT NULL,
    PRIMARY KEY (part, table_id)
) STRICT;

-- The bytes of removed attachments, by their blake3 hash.
CREATE TABLE files (
    hash TEXT PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

CREATE TABLE saved_attachments (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL REFERENCES files (hash) ON DELETE CASCADE,
    saved_at TEXT NOT NULL
) STRICT;
CREATE INDEX saved_attachments_by_hash ON saved_attachments (hash);

-- Where each attachment that a sync wants came from.
CREATE TABLE origins (
    field TEXT NOT NULL,
    attachment TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (field, attachment)
) STRICT, WITHOUT ROWID;

-- What the server stored where that was not what it was sent.
CREATE TABLE rewrites (
    field TEXT NOT NULL,
    sent_hash TEXT NOT NULL,
    stored TEXT NOT NULL,
    PRIMARY KEY (field, sent_hash)
) STRICT;

-- How a column writes its dates or numbers.
CREATE TABLE formats (
    sync TEXT NOT NULL,
    field TEXT NOT NULL,
    shown_by TEXT NOT NULL,
    way TEXT NOT NULL,
    PRIMARY KEY (sync, field)
) STRICT;

-- Servers that refused a large batch of creates.
CREATE TABLE small_batches (
    server TEXT NOT NULL,
    base TEXT NOT NULL,
    learned_at TEXT NOT NULL,
    PRIMARY KEY (server, base)
) STRICT;

-- When `for_each` last asked about a record.
CREATE TABLE asked (
    sync TEXT NOT NULL,
    record TEXT NOT NULL,
    asked_at TEXT NOT NULL,
    -- The hash of the question, if the answer had no data.
    unanswered TEXT,
    PRIMARY KEY (sync, record)
) STRICT, WITHOUT ROWID;

-- What the last unattended pass found.
CREATE TABLE standings (
    sync TEXT PRIMARY KEY,
    state TEXT NOT NULL,
    detail TEXT NOT NULL,
    last_pass TEXT,
    failures INTEGER NOT NULL,
    plan TEXT,
    announced TEXT
) STRICT;

CREATE TABLE pauses (
    sync TEXT PRIMARY KEY,
    reason TEXT NOT NULL
) STRICT;

-- The alerts that are not yet sent.
CREATE TABLE alerts (
    sync TEXT NOT NULL,
    channel TEXT NOT NULL,
    alert TEXT NOT NULL,
    claimed_at INTEGER,
    PRIMARY KEY (sync, channel)
) STRICT;

CREATE TABLE calls (
    sync TEXT NOT NULL,
    month TEXT NOT NULL,
    calls INTEGER NOT NULL,
    PRIMARY KEY (sync, month)
) STRICT;

-- The change feed of a base, and what is known about its mirrors.
CREATE TABLE feeds (
    id INTEGER PRIMARY KEY,
    server TEXT NOT NULL,
    base TEXT NOT NULL,
    -- Rises with each change here or to the base's mirrored records.
    version INTEGER NOT NULL,
    following TEXT NOT NULL,
    UNIQUE (server, base)
) STRICT;

CREATE TABLE mirrored (
    feed INTEGER NOT NULL REFERENCES feeds (id) ON DELETE CASCADE,
    table_id TEXT NOT NULL,
    record TEXT NOT NULL,
    comments INTEGER,
    -- A list, in the order of the mirror's fields.
    cells TEXT NOT NULL,
    PRIMARY KEY (feed, table_id, record)
) STRICT, WITHOUT ROWID;

-- Tables that cannot be found by their names, from just before each was asked for.
CREATE TABLE made (
    server TEXT NOT NULL,
    name TEXT NOT NULL,
    made TEXT NOT NULL,
    PRIMARY KEY (server, name)
) STRICT;

-- The id that each name of a table, or of a field of the table `owner`, last stood for.
CREATE TABLE names (
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (owner, name)
) STRICT, WITHOUT ROWID;
