"""The tables of the current format. `migrations.py` brings older stores to the same shape.

Every `desk` column holds the desk's key, which is its name in lower case. `midturn_desks` has a row
for each log: its last seq and hash, and the name as it was first spelled. A desk from format 1 has
no spelling, and matches in any case.
"""

FORMAT = 2

_TABLES = """
CREATE TABLE midturn_store (format INTEGER NOT NULL, secret TEXT NOT NULL);
CREATE TABLE midturn_desks (
    desk TEXT PRIMARY KEY, seq BIGINT NOT NULL, hash TEXT NOT NULL DEFAULT '', name TEXT
) {clustered};
CREATE TABLE midturn_events (
    position {integer} PRIMARY KEY, desk TEXT NOT NULL, seq BIGINT NOT NULL,
    trigger_id TEXT, hash TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (desk, seq)
);
CREATE INDEX midturn_events_by_trigger ON midturn_events (trigger_id, desk)
    WHERE trigger_id IS NOT NULL;
CREATE TABLE midturn_line (
    desk TEXT, writer TEXT, since DOUBLE PRECISION NOT NULL, expires_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (desk, writer)
);
CREATE TABLE midturn_work (
    desk TEXT PRIMARY KEY, has_work BOOLEAN NOT NULL, owner TEXT, due_at DOUBLE PRECISION
);
CREATE INDEX midturn_work_to_do ON midturn_work (has_work) WHERE has_work;
CREATE INDEX midturn_work_due ON midturn_work (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE midturn_snapshots (desk TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE midturn_origins (desk TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE midturn_blobs (
    desk TEXT, sha256 TEXT, seq BIGINT NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (desk, sha256)
);
CREATE TABLE midturn_leases (
    runner TEXT PRIMARY KEY, expires_at DOUBLE PRECISION NOT NULL, process TEXT
);
CREATE TABLE midturn_cursors (name TEXT, desk TEXT, done BIGINT NOT NULL, PRIMARY KEY (name, desk));
CREATE TABLE midturn_transcripts (
    id {serial} PRIMARY KEY, project TEXT NOT NULL, session TEXT NOT NULL, subpath TEXT NOT NULL,
    mtime BIGINT NOT NULL, entries TEXT NOT NULL
);
CREATE INDEX midturn_transcripts_by_key ON midturn_transcripts (project, session, subpath, id);
CREATE TABLE midturn_folders (
    desk TEXT, config TEXT, temporary TEXT, PRIMARY KEY (desk, config, temporary)
);
"""

SQLITE_NOW = "unixepoch('subsec')"
POSTGRES_NOW = "extract(epoch FROM clock_timestamp())"

SQLITE_APPENDING = f"""
CREATE VIEW midturn_append (desk, name, prev_hash, has_turn, seq, trigger_id, hash, body) AS
    SELECT '', '', '', false, 0, '', '', '' WHERE false;
CREATE TRIGGER midturn_chained INSTEAD OF INSERT ON midturn_append
WHEN new.prev_hash = coalesce((SELECT hash FROM midturn_desks WHERE desk = new.desk), '')
    AND (new.has_turn OR NOT EXISTS (
        SELECT 1 FROM midturn_line WHERE desk = new.desk AND expires_at > {SQLITE_NOW}
    ))
BEGIN
    INSERT INTO midturn_desks VALUES (new.desk, new.seq, new.hash, new.name)
        ON CONFLICT (desk) DO UPDATE SET seq = new.seq, hash = new.hash;
    INSERT INTO midturn_events (desk, seq, trigger_id, hash, body)
        VALUES (new.desk, new.seq, new.trigger_id, new.hash, new.body);
END;
CREATE TRIGGER midturn_no_older_writer BEFORE INSERT ON midturn_events
WHEN new.hash IS NOT (SELECT hash FROM midturn_desks WHERE desk = new.desk)
BEGIN SELECT raise(ABORT, 'it has a newer format now: upgrade midturn'); END;
"""
"""Rows put into the view join their log, or are skipped. So a batch is one statement."""

SQLITE = (
    _TABLES.format(integer="INTEGER", serial="INTEGER", bytes="BLOB", clustered="WITHOUT ROWID")
    + SQLITE_APPENDING
)

# Every table has a key, since a publication refuses to update a table without one.
POSTGRES = (
    _TABLES.format(
        integer="BIGINT", serial="BIGINT GENERATED ALWAYS AS IDENTITY", bytes="BYTEA", clustered=""
    )
    + """
ALTER TABLE midturn_store ADD PRIMARY KEY (secret);
CREATE TABLE midturn_clock (last_position BIGINT NOT NULL, id INTEGER PRIMARY KEY DEFAULT 1);
INSERT INTO midturn_clock VALUES (0);
"""
)
