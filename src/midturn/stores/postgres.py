"""The PostgreSQL store, for desks on several hosts.

Every write is one statement, so a frozen client never holds a lock and PgBouncer's transaction mode
needs nothing special. An append locks the one row of `midturn_clock` until it commits. Positions
thus appear in order, which a sequence cannot promise, and a reader of all desks misses nothing.
"""

from collections.abc import Callable, Sequence
from urllib.parse import parse_qs, urlsplit

from midturn.base.errors import InvalidInputError, NotFoundError, StoreFormatError
from midturn.base.tasks import Background
from midturn.stores import base
from midturn.stores.base import Append, BatchResult, Row, Rows, Store
from midturn.stores.notifier import Notifier
from midturn.stores.pool import Pool

_WON = "WHERE desk IN (SELECT desk FROM won)"
_WORK = f"SELECT * FROM unnest($6::text[], $7::bool[], $8::text[]) w (desk) {_WON}"
_SNAPSHOTS = f"SELECT * FROM unnest($9::text[], $10::text[]) s (desk) {_WON}"
_BLOBS = (
    f"SELECT * FROM unnest($11::text[], $12::text[], $13::int8[], $14::bytea[]) b (desk) {_WON}"
)
_APPEND = f"""
WITH clock AS (
    UPDATE midturn_clock SET position = position + cardinality($1::text[])
    WHERE current_setting('synchronous_commit') != 'off'
        OR set_config('synchronous_commit', 'on', true) = 'on'
    RETURNING position - cardinality($1::text[]) AS start
), entries AS (
    SELECT start + n AS position, desk, seq, trigger_id, hash, body
    FROM clock, unnest($1::text[], $2::int8[], $3::text[], $4::text[], $5::text[])
        WITH ORDINALITY e (desk, seq, trigger_id, hash, body, n)
), heads AS (
    SELECT desk, min(seq) - 1 AS expected, max(seq) AS seq FROM entries GROUP BY desk
), moved AS (
    UPDATE midturn_desks d SET seq = h.seq FROM heads h
    WHERE d.desk = h.desk AND d.seq = expected RETURNING d.desk
), begun AS (
    INSERT INTO midturn_desks SELECT desk, seq FROM heads WHERE expected = 0
    ON CONFLICT DO NOTHING RETURNING desk
), won AS (TABLE moved UNION ALL TABLE begun),
events AS (INSERT INTO midturn_events SELECT * FROM entries {_WON}),
work AS ({base.PUT_WORK.format(_WORK)}),
snapshots AS ({base.PUT_SNAPSHOTS.format(_SNAPSHOTS)}),
blobs AS ({base.PUT_BLOBS.format(_BLOBS)})
TABLE won"""
_WIDTHS = (5, 3, 2, 4)  # of each table's rows


class PostgresStore(Store):
    NOW = "extract(epoch FROM clock_timestamp())"

    def __init__(self, url: str) -> None:
        self._commits = Background()
        try:
            parts = urlsplit(url)
            parse_qs(parts.query, strict_parsing=True)
            if "@" in parts.path + parts.fragment or url.count("@") != ("@" in parts.netloc):
                raise ValueError  # part of the password would be taken for the host, and shown
        except ValueError:
            raise InvalidInputError(
                "The PostgreSQL URL is malformed. Percent-encode any @ / ? # & [ ] in its password."
            ) from None
        self.name = f"postgresql://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._pool = Pool(url, self.name)
        self.bell: Notifier = Notifier(self._pool)

    async def open(self, *, create: bool) -> None:
        await self._pool.open()
        sql = "SELECT to_regclass('midturn_store'), current_setting('server_encoding')"
        ((exists, encoding),) = await self.read(sql)
        if encoding not in ("UTF8", "SQL_ASCII"):  # the latter takes any bytes
            raise InvalidInputError(f"{self.name} is in {encoding}. Messages need a UTF8 database.")
        if not exists:
            if not create:
                raise NotFoundError("store at", self.name)
            await self.write(_creation())
        if (version := (await self.read("SELECT format FROM midturn_store"))[0][0]) > base.FORMAT:
            raise StoreFormatError(self.name, version)

    async def close(self) -> None:
        await self._commits.finish()
        await self.bell.close()
        await self._pool.close()

    async def read(self, sql: str, *args: object) -> Sequence[Row]:
        return await self._pool.fetch(sql, *args)

    async def write(self, sql: str, *args: object) -> None:
        await self.read(sql, *args)

    def append(self, batch: Sequence[Append], done: Callable[[BatchResult], None]) -> None:
        async def commit() -> None:
            outcome: BatchResult = RuntimeError("The commit was cancelled.")
            try:
                outcome = await self._append(batch)
            except Exception as error:
                outcome = error
            finally:
                done(outcome)

        self._commits.start(commit())

    async def _append(self, batch: Sequence[Append]) -> set[str]:
        tables = zip(Rows.of(batch), _WIDTHS, strict=True)
        columns = [[row[n] for row in rows] for rows, width in tables for n in range(width)]
        won = await self.read(_APPEND, *columns)
        self.bell.ring()
        return {a.desk for a in batch} - {row[0] for row in won}

    async def scrub(self) -> None:
        """PostgreSQL's own VACUUM and WAL recycling decide when deleted rows leave the disk."""


def _creation() -> str:
    types = {"integer": "BIGINT", "serial": "BIGINT GENERATED ALWAYS AS IDENTITY", "bytes": "BYTEA"}
    return f"""DO $$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('midturn'));
        {base.SCHEMA.format(**types, clustered="")}
        CREATE TABLE midturn_clock AS SELECT 0::bigint AS position;
        INSERT INTO midturn_store VALUES ({base.FORMAT}, gen_random_uuid());
    EXCEPTION WHEN duplicate_table OR unique_violation THEN -- another process was first
    END $$"""
