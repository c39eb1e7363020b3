"""The tables, and every query that the two databases share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from midturn.stores.bell import Bell
from midturn.stores.pages import PAGE_BYTES, Page
from midturn.values.events import AnyEvent, Event

FORMAT = 1

SCHEMA = """
CREATE TABLE midturn_store (format INTEGER NOT NULL, secret TEXT NOT NULL);
CREATE TABLE midturn_desks (desk TEXT PRIMARY KEY, seq BIGINT NOT NULL, name TEXT) {clustered};
CREATE TABLE midturn_work (
    desk TEXT PRIMARY KEY, has_work BOOLEAN NOT NULL, owner TEXT, due_at DOUBLE PRECISION
);
CREATE INDEX midturn_work_due ON midturn_work (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX midturn_work_to_do ON midturn_work (has_work) WHERE has_work;
CREATE TABLE midturn_events (
    position {integer} PRIMARY KEY, desk TEXT NOT NULL, seq BIGINT NOT NULL,
    trigger_id TEXT, hash TEXT NOT NULL, body TEXT NOT NULL, UNIQUE (desk, seq)
);
CREATE INDEX midturn_events_by_trigger ON midturn_events (trigger_id, desk)
    WHERE trigger_id IS NOT NULL;
CREATE TABLE midturn_snapshots (desk TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE midturn_blobs (
    desk TEXT, sha256 TEXT, seq BIGINT NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (desk, sha256)
);
CREATE TABLE midturn_leases (
    runner TEXT PRIMARY KEY, expires_at DOUBLE PRECISION NOT NULL, process TEXT
);
CREATE TABLE midturn_origins (desk TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE TABLE midturn_folders (
    desk TEXT, config TEXT, temporary TEXT, PRIMARY KEY (desk, config, temporary)
);
CREATE TABLE midturn_cursors (name TEXT, desk TEXT, done BIGINT NOT NULL, PRIMARY KEY (name, desk));
CREATE TABLE midturn_transcripts (
    id {serial} PRIMARY KEY, project TEXT NOT NULL, session TEXT NOT NULL, subpath TEXT NOT NULL,
    mtime BIGINT NOT NULL, entries TEXT NOT NULL
);
CREATE INDEX midturn_transcripts_by_key ON midturn_transcripts (project, session, subpath, id);
"""

# Each takes its rows as `VALUES …` or `SELECT …`.
PUT_WORK = """INSERT INTO midturn_work (desk, has_work, owner) {} ON CONFLICT (desk) DO UPDATE
    SET has_work = excluded.has_work, owner = excluded.owner"""
PUT_SNAPSHOTS = (
    "INSERT INTO midturn_snapshots {} ON CONFLICT (desk) DO UPDATE SET state = excluded.state"
)
PUT_BLOBS = (
    "INSERT INTO midturn_blobs {} ON CONFLICT (desk, sha256) DO UPDATE SET seq = excluded.seq"
)

Row = Sequence[Any]
BatchResult = set[str] | Exception
"""Of a batch: the desks whose log had moved on, and so was left alone, or why all failed."""


@dataclass(slots=True)
class Append:
    """Entries for one desk, to be stored with all that goes with them, or not at all."""

    desk: str
    entries: Sequence[Event]
    work: tuple[bool, str | None] | None
    """Whether the desk has work, and its owner, if these entries change either."""
    snapshot: str | None
    blobs: Mapping[str, bytes]


class Rows(NamedTuple):
    """A batch of appends, table by table."""

    events: list[Row]
    work: list[Row]
    snapshots: list[Row]
    blobs: list[Row]

    @classmethod
    def of(cls, batch: Sequence[Append]) -> "Rows":
        return cls(
            [
                (a.desk, e.seq, e.payload.get("trigger_id"), e.hash, e.body)
                for a in batch
                for e in a.entries
            ],
            [(a.desk, *a.work) for a in batch if a.work],
            [(a.desk, a.snapshot) for a in batch if a.snapshot],
            [(a.desk, sha, a.entries[-1].seq, b) for a in batch for sha, b in a.blobs.items()],
        )


class Store(ABC):
    """Any method may raise `StoreUnavailableError`."""

    NOW: ClassVar[str]
    """SQL for the database's clock, in seconds, so that hosts need not agree on the time."""

    name: str
    """Safe to show: it holds no password."""
    bell: Bell

    @abstractmethod
    async def open(self, *, create: bool) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def read(self, sql: str, *args: object) -> Sequence[Row]: ...

    @abstractmethod
    async def write(self, sql: str, *args: object) -> None: ...

    @abstractmethod
    def append(self, batch: Sequence[Append], done: Callable[[BatchResult], None]) -> None:
        """Commit a batch durably. A callback, since a future would cost a turn of the loop."""

    @abstractmethod
    async def scrub(self) -> None:
        """Leave no copy of deleted rows in the store's files, as far as the database allows."""

    async def secret(self) -> str:
        return str((await self.read("SELECT secret FROM midturn_store"))[0][0])

    # The log

    async def _page(self, where: str, order: str, limit: int, *args: object) -> Page:
        """Neither database reads a body to learn its size, so those left out cost little."""
        rows = await self.read(
            "SELECT position, hash, body FROM midturn_events JOIN "
            f"(SELECT position, sum(size) OVER (ORDER BY {order}) - size AS ahead FROM "
            "(SELECT position, seq, octet_length(body) AS size FROM midturn_events "
            f"WHERE {where} ORDER BY {order} LIMIT {limit:d}) AS next) AS sized USING (position) "
            f"WHERE ahead < {PAGE_BYTES} ORDER BY ahead",
            *args,
        )
        full = len(rows) == limit or sum(len(row[2].encode()) for row in rows) >= PAGE_BYTES
        return Page(self.name, rows, full)

    async def page(self, desk: str | None, after: int, limit: int) -> Page:
        """A desk's events after a seq or, with no desk, all events after a position."""
        if desk is None:
            return await self._page("position > $1", "position", limit, after)
        return await self._page("desk = $1 AND seq > $2", "seq", limit, desk, after)

    async def events_before(self, desk: str, before: int | None, limit: int) -> list[AnyEvent]:
        """A page of a desk's events before a seq, or its last ones. The newest comes first."""
        before = 2**63 - 1 if before is None else before
        return list(await self._page("desk = $1 AND seq < $2", "seq DESC", limit, desk, before))

    async def _events(self, where: str, *args: object) -> list[AnyEvent]:
        rows = await self.read(f"SELECT position, hash, body FROM midturn_events {where}", *args)
        return list(Page(self.name, rows))

    async def events(self, desk: str | None, after: int, limit: int) -> list[AnyEvent]:
        """A desk's events after a seq or, with no desk, all events after a position."""
        if desk is None:
            return await self._events(
                "WHERE position > $1 ORDER BY position LIMIT $2", after, limit
            )
        where = "WHERE desk = $1 AND seq > $2 ORDER BY seq LIMIT $3"
        return await self._events(where, desk, after, limit)

    async def events_about(self, desk: str, trigger_id: str) -> list[AnyEvent]:
        where = "WHERE trigger_id = $1 AND desk = $2 ORDER BY position"
        return await self._events(where, trigger_id, desk)

    async def position(self) -> int:
        return int((await self.read("SELECT max(position) FROM midturn_events"))[0][0] or 0)

    async def changes(self, after: int) -> Sequence[Row]:
        """The desk, last seq and last position of each log that grew after a position."""
        return await self.read(
            "SELECT desk, max(seq), max(position) FROM "
            "(SELECT desk, seq, position FROM midturn_events WHERE position > $1 "
            "ORDER BY position LIMIT 10000) AS recent GROUP BY desk",
            after,
        )

    async def desks(self) -> list[str]:
        return sorted(row[0] for row in await self.read("SELECT desk FROM midturn_desks"))

    async def head(self, desk: str) -> int:
        rows = await self.read("SELECT seq FROM midturn_desks WHERE desk = $1", desk)
        return int(rows[0][0]) if rows else 0

    async def snapshot(self, desk: str) -> str | None:
        rows = await self.read("SELECT state FROM midturn_snapshots WHERE desk = $1", desk)
        return str(rows[0][0]) if rows else None

    async def blob(self, desk: str, sha256: str) -> bytes | None:
        sql = "SELECT data FROM midturn_blobs WHERE desk = $1 AND sha256 = $2"
        rows = await self.read(sql, desk, sha256)
        return bytes(rows[0][0]) if rows else None
