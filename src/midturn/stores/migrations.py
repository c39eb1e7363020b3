"""From format 1 to format 2, in one transaction that changes no event.

It waits for the runners of format 1 to go, since they could not record what their calls did. A
process of format 1 that still has the store open can read it afterwards, but not append.
"""

from midturn.base.errors import StoreFormatError
from midturn.stores import schema

LIVE_RUNNERS = "SELECT runner FROM midturn_leases WHERE expires_at > {now} ORDER BY runner"

# Snapshots of format 1 have no checksum, so they make way for the log. Only where the log was
# pruned does one stay, as the desk's origin: nothing else is left of the events that were dropped.
_SHARED = """
ALTER TABLE midturn_desks ADD COLUMN hash TEXT NOT NULL DEFAULT '';
ALTER TABLE midturn_desks ADD COLUMN name TEXT;
UPDATE midturn_desks AS d SET hash = e.hash FROM midturn_events AS e
    WHERE e.desk = d.desk AND e.seq = d.seq;
CREATE TABLE midturn_line (
    desk TEXT, writer TEXT, since DOUBLE PRECISION NOT NULL, expires_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (desk, writer)
);
ALTER TABLE midturn_work ADD COLUMN due_at DOUBLE PRECISION;
CREATE INDEX midturn_work_due ON midturn_work (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE midturn_origins (desk TEXT PRIMARY KEY, state TEXT NOT NULL);
INSERT INTO midturn_origins SELECT desk, '1 ' || {checksum} || ' ' || state
    FROM midturn_snapshots AS s
    WHERE NOT EXISTS (SELECT 1 FROM midturn_events WHERE desk = s.desk AND seq = 1);
DELETE FROM midturn_snapshots;
ALTER TABLE midturn_leases ADD COLUMN process TEXT;
DROP INDEX midturn_transcripts_by_key;
CREATE INDEX midturn_transcripts_by_key ON midturn_transcripts (project, session, subpath, id);
CREATE TABLE midturn_folders (
    desk TEXT, config TEXT, temporary TEXT, PRIMARY KEY (desk, config, temporary)
);
UPDATE midturn_store SET format = 2;
"""

SQLITE = f"""
DROP TRIGGER midturn_gapless;
{_SHARED.format(checksum="sha256_hex(state)")}
{schema.SQLITE_APPENDING}
PRAGMA user_version = 2;
"""

# The clock's column gets a new name, so that the statement by which format 1 appends fails.
POSTGRES = f"""DO $$ BEGIN
    SET LOCAL lock_timeout = '10s';
    PERFORM pg_advisory_xact_lock(hashtext('midturn'));
    IF (SELECT format FROM midturn_store) != 1 THEN RETURN; END IF;
    LOCK midturn_clock, midturn_leases;
    IF EXISTS ({LIVE_RUNNERS.format(now=schema.POSTGRES_NOW)}) THEN RETURN; END IF;
    ALTER TABLE midturn_clock RENAME position TO last_position;
    ALTER TABLE midturn_clock ALTER last_position SET NOT NULL,
        ADD COLUMN id INTEGER PRIMARY KEY DEFAULT 1;
    ALTER TABLE midturn_store ADD PRIMARY KEY (secret);
    {_SHARED.format(checksum="encode(sha256(convert_to(state, 'UTF8')), 'hex')")}
END $$"""


def in_use(store: str, runners: list[str]) -> StoreFormatError:
    who = f" ({', '.join(runners[:3])})" if runners else ""
    return StoreFormatError(
        store,
        1,
        problem=f"has format 1, and cannot be upgraded while an older midturn runs on it{who}. "
        "Stop its runners and workers, and try again. One that was killed counts for 6 s more.",
    )
