"""The PostgreSQL store, for desks on several hosts.

Every write is one statement, so a frozen client never holds a lock and PgBouncer's transaction mode
needs nothing special. An append locks the one row of `midturn_clock` until it commits. Positions
thus appear in order, which a sequence cannot promise, and a reader of all desks misses nothing.
"""

from collections.abc import Callable, Sequence

from midturn.base.errors import InvalidInputError, NotFoundError, StoreFormatError
from midturn.base.tasks import Scope
from midturn.stores import base, migrations, schema
from midturn.stores.base import Append, BatchResult, Row, SideRows, Store
from midturn.stores.notifier import Notifier
from midturn.stores.pool import Pool
from midturn.stores.urls import parse_url

_CREATE = f"""DO $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('midturn'));
    {schema.POSTGRES}
    INSERT INTO midturn_store VALUES ({schema.FORMAT}, gen_random_uuid());
EXCEPTION WHEN duplicate_table OR unique_violation THEN -- another process was first
END $$"""


_EVENT = ("text", "int8", "text", "text", "text")
_HEAD = ("text", "int8", "text", "text", "text", "bool")
_AS_THEY_ARE = ("text", "bytea")
"""Other types are sent as text. Looking up an array type costs a connection eight round trips."""


def _unnest(first: int, types: Sequence[str]) -> str:
    """The rows that the parameters from `first` on hold, a column each."""
    casts = (f"{t}[]" if t in _AS_THEY_ARE else f"text[]::{t}[]" for t in types)
    return f"unnest({', '.join(f'${n}::{cast}' for n, cast in enumerate(casts, first))})"


def _columns(rows: Sequence[Row], types: Sequence[str]) -> list[Row]:
    return [
        column if type_ in _AS_THEY_ARE else [None if v is None else str(v) for v in column]
        for type_, column in zip(types, zip(*rows, strict=True), strict=True)
    ]


_APPEND = f"""
WITH clock AS (
    UPDATE midturn_clock SET last_position = last_position + cardinality($1::text[])
    WHERE current_setting('synchronous_commit') != 'off'
        OR set_config('synchronous_commit', 'on', true) = 'on'
    RETURNING last_position - cardinality($1::text[]) AS start
), heads AS (
    SELECT h.* FROM clock, {_unnest(6, _HEAD)} h (desk, seq, hash, name, prev_hash, has_turn)
    WHERE has_turn OR desk NOT IN (
        SELECT desk FROM midturn_line WHERE expires_at > {schema.POSTGRES_NOW}
    )
), moved AS (
    UPDATE midturn_desks d SET seq = h.seq, hash = h.hash FROM heads h
    WHERE d.desk = h.desk AND d.hash = prev_hash RETURNING d.desk
), begun AS (
    INSERT INTO midturn_desks SELECT desk, seq, hash, name FROM heads WHERE prev_hash = ''
    ON CONFLICT DO NOTHING RETURNING desk
), won AS (TABLE moved UNION ALL TABLE begun),
events AS (
    INSERT INTO midturn_events SELECT start + n, desk, seq, trigger_id, hash, body
    FROM clock, {_unnest(1, _EVENT)} WITH ORDINALITY e (desk, seq, trigger_id, hash, body, n)
    WHERE desk IN (TABLE won)
)"""
_SIDE_STATEMENTS = (
    (base.PUT_WORK, ("text", "bool", "text", "float8")),
    (base.PUT_SNAPSHOTS, ("text", "text")),
    (base.PUT_BLOBS, ("text", "text", "int8", "bytea")),
    (base.LEAVE_LINE, ("text", "text")),
)


class PostgresStore(Store):
    NOW = schema.POSTGRES_NOW
    IN_JSON = "{} IN (SELECT json_array_elements_text({}::text::json))"

    def __init__(self, url: str) -> None:
        address = parse_url(url)
        super().__init__(address.name)
        self._pool, self._commits = Pool(address), Scope()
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
            await self.write(_CREATE)
        if await self._format() == 1:
            await self._upgrade()

    async def _format(self) -> int:
        version: int = (await self.read("SELECT format FROM midturn_store"))[0][0]
        if version > schema.FORMAT:
            raise StoreFormatError(self.name, version)
        return version

    async def _upgrade(self) -> None:
        async with self._pool.apart() as connection:  # without the pool's time limit
            await connection.execute(migrations.POSTGRES)
        if await self._format() == 1:
            runners = await self.read(migrations.LIVE_RUNNERS.format(now=self.NOW))
            raise migrations.in_use(self.name, [runner for (runner,) in runners])

    async def close(self) -> None:
        self.home.check()
        await self._commits.finish()
        await self.bell.close()
        await self._pool.close()

    async def read(self, sql: str, *args: object) -> Sequence[Row]:
        self.home.check()
        return await self._pool.fetch(sql, *args)

    async def write(self, sql: str, *args: object) -> None:
        await self.read(sql, *args)

    async def scrub(self) -> None:
        """PostgreSQL's own VACUUM and WAL recycling decide when deleted rows leave the disk."""

    def append(self, batch: Sequence[Append], done: Callable[[BatchResult], None]) -> None:
        async def commit() -> None:
            outcome: BatchResult = RuntimeError("The commit was cancelled.")
            try:
                if won := await self.read(*_statement(batch)):
                    self.bell.ring()
                outcome = {a.key for a in batch} - {key for (key,) in won}
            except Exception as error:
                outcome = error
            finally:
                done(outcome)

        self._commits.start(commit())


def _statement(batch: Sequence[Append]) -> tuple[str, *tuple[object, ...]]:
    """SQL and its arguments. It names only the tables that it needs, which is quicker to plan."""
    events = [
        (a.key, e.seq, e.payload.get("trigger_id"), e.hash, e.body)
        for a in batch
        for e in a.entries
    ]
    heads = [
        (a.key, last.seq, last.hash, last.desk, a.entries[0].prev_hash, bool(a.writer))
        for a in batch
        for last in a.entries[-1:]
    ]
    sql, columns = _APPEND, _columns(events, _EVENT) + _columns(heads, _HEAD)
    for (statement, types), rows in zip(_SIDE_STATEMENTS, SideRows.of(batch), strict=True):
        if rows:
            first = len(columns) + 1
            of_winners = f"SELECT * FROM {_unnest(first, types)} r (desk) WHERE desk IN (TABLE won)"
            sql += f", side{first} AS ({statement.format(of_winners)})"
            columns += _columns(rows, types)
    return f"{sql} TABLE won", *columns
