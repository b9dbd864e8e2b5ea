-- Keys each sync's state by its config file, name and destination, and what is known of records by
-- their server and base.

CREATE TABLE syncs (
    id INTEGER PRIMARY KEY,
    -- NULL for a sync of a version 1 journal, until a config claims it.
    config_file TEXT,
    -- Where that file was last seen, which tells a renamed config from a second one.
    config_path TEXT,
    name TEXT NOT NULL,
    -- These three are empty while the destination is not known.
    server TEXT NOT NULL,
    base TEXT NOT NULL,
    table_name TEXT NOT NULL,
    UNIQUE (config_file, name, server, base, table_name)
) STRICT;

INSERT INTO syncs (name, server, base, table_name)
SELECT sync, server, base, coalesce(targets.target ->> '$.tables[0].id', '')
FROM parts JOIN targets ON targets.id = parts.target
GROUP BY 1, 2, 3, 4 ORDER BY max(parts.id);

INSERT INTO syncs (name, server, base, table_name)
SELECT sync, '', '', '' FROM (
    SELECT sync FROM standings UNION SELECT sync FROM pauses UNION SELECT sync FROM alerts
    UNION SELECT sync FROM calls UNION SELECT sync FROM formats UNION SELECT sync FROM asked
) WHERE sync NOT IN (SELECT name FROM syncs);

-- State that was kept by name alone goes to the sync of that name that ran last.
CREATE TEMP TABLE heirs AS SELECT name AS sync, max(id) AS id FROM syncs GROUP BY name;

ALTER TABLE parts ADD COLUMN sync_id INTEGER REFERENCES syncs (id);
-- Whether a person approved a held plan. Version 1 did not say, so its runs all count as approved.
ALTER TABLE parts ADD COLUMN approved INTEGER NOT NULL DEFAULT 1;
-- How many of the planned creates are linked records, and so no rows of the sync.
ALTER TABLE parts ADD COLUMN linked_creates INTEGER NOT NULL DEFAULT 0;
UPDATE parts SET sync_id = (
    SELECT syncs.id FROM syncs, targets
    WHERE targets.id = parts.target AND name = parts.sync AND syncs.server = parts.server
    AND syncs.base = parts.base AND table_name = coalesce(targets.target ->> '$.tables[0].id', '')
);
DROP INDEX parts_by_sync;
CREATE INDEX parts_by_sync ON parts (sync_id);

-- What the last unattended pass found.
CREATE TABLE health (
    sync INTEGER PRIMARY KEY REFERENCES syncs (id),
    state TEXT NOT NULL DEFAULT 'ok',
    detail TEXT NOT NULL DEFAULT '',
    last_pass TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    plan TEXT,
    announced TEXT,
    -- A JSON list of what the last alert reported beside the state.
    reported TEXT NOT NULL DEFAULT '[]',
    -- When the sync was resumed, or first seen by the scheduler.
    scheduled_at TEXT
) STRICT;
INSERT INTO health (sync, state, detail, last_pass, failures, plan, announced)
SELECT id, state, detail, last_pass, failures, plan, announced FROM standings JOIN heirs USING (sync);
DROP TABLE standings;

-- A pause stopped every sync of its name, and still does.
ALTER TABLE pauses RENAME TO old;
CREATE TABLE pauses (
    sync INTEGER PRIMARY KEY REFERENCES syncs (id),
    reason TEXT NOT NULL
) STRICT;
INSERT INTO pauses SELECT id, reason FROM old JOIN syncs ON name = sync;
DROP TABLE old;

-- The alerts that are not yet sent.
ALTER TABLE alerts RENAME TO old;
CREATE TABLE alerts (
    sync INTEGER NOT NULL REFERENCES syncs (id),
    channel TEXT NOT NULL,
    alert TEXT NOT NULL,
    claimed_at INTEGER,
    PRIMARY KEY (sync, channel)
) STRICT;
INSERT INTO alerts SELECT id, channel, alert, claimed_at FROM old JOIN heirs USING (sync);
DROP TABLE old;

ALTER TABLE calls RENAME TO old;
CREATE TABLE calls (
    sync INTEGER NOT NULL REFERENCES syncs (id),
    month TEXT NOT NULL,
    calls INTEGER NOT NULL,
    PRIMARY KEY (sync, month)
) STRICT;
INSERT INTO calls SELECT id, month, calls FROM old JOIN heirs USING (sync);
DROP TABLE old;

-- When `for_each` last sent a request for a record.
CREATE TABLE lookups (
    sync INTEGER NOT NULL REFERENCES syncs (id),
    record TEXT NOT NULL,
    requested_at TEXT NOT NULL,
    -- The hash of the request, if the response had no data.
    empty_request TEXT,
    PRIMARY KEY (sync, record)
) STRICT, WITHOUT ROWID;
INSERT INTO lookups SELECT id, record, asked_at, unanswered FROM asked JOIN heirs USING (sync);
DROP TABLE asked;

-- What the sync's applied plans have shown of its source, as JSON.
CREATE TABLE learned (
    sync INTEGER PRIMARY KEY REFERENCES syncs (id),
    learned TEXT NOT NULL
) STRICT;
INSERT INTO learned
SELECT id, json_object(
    'formats', json((
        SELECT json_group_object(field, json_array(shown_by, way)) FROM formats
        WHERE sync = name AND server != '' AND syncs.id IN (SELECT id FROM heirs)
    )),
    'key', json((
        SELECT targets.target -> '$.tables[0].key.fields'
        FROM parts JOIN targets ON targets.id = parts.target JOIN runs ON seq = run
        WHERE sync_id = syncs.id AND reverts IS NULL ORDER BY parts.id DESC LIMIT 1
    )),
    'had_rows', json(iif(server = '', 'false', 'true'))
) FROM syncs;
DROP TABLE formats;
DROP TABLE heirs;

-- A duplicated base has the ids of its original, so the next three tables get the base's address.
-- It is empty in rows of version 1, which hold for every base that has no row of its own.

-- Where each attachment that a sync wants came from.
ALTER TABLE origins RENAME TO old;
CREATE TABLE origins (
    address TEXT NOT NULL,
    field TEXT NOT NULL,
    attachment TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    PRIMARY KEY (address, field, attachment)
) STRICT, WITHOUT ROWID;
INSERT INTO origins SELECT '', * FROM old;
DROP TABLE old;

-- What the server stored where that was not what it was sent.
ALTER TABLE rewrites RENAME TO old;
CREATE TABLE rewrites (
    address TEXT NOT NULL,
    field TEXT NOT NULL,
    sent_hash TEXT NOT NULL,
    stored TEXT NOT NULL,
    PRIMARY KEY (address, field, sent_hash)
) STRICT;
INSERT INTO rewrites SELECT '', * FROM old;
DROP TABLE old;

-- The id that each name of a table, or of a field of the table `owner`, last stood for.
ALTER TABLE names RENAME TO old;
CREATE TABLE names (
    address TEXT NOT NULL,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    PRIMARY KEY (address, owner, name)
) STRICT, WITHOUT ROWID;
INSERT INTO names SELECT '', * FROM old;
DROP TABLE old;

-- The attachments that the server was asked to fetch, and that have not been seen to arrive.
CREATE TABLE fetches (
    address TEXT NOT NULL,
    field TEXT NOT NULL,
    record TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    sent_at TEXT NOT NULL,
    PRIMARY KEY (address, field, record, fingerprint)
) STRICT, WITHOUT ROWID;
