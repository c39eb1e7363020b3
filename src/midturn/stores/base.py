"""What a store does, and every query on the log that the two databases share.

A method that takes a desk takes its name as the caller spelled it, and refuses a wrong spelling.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

from midturn.base.errors import InvalidInputError
from midturn.base.names import FLOOR, desk_key
from midturn.stores.bell import Bell
from midturn.stores.home import Home
from midturn.stores.pages import PAGE_BYTES, LogEnd, Page
from midturn.values.events import AnyEvent, Event

# Each takes its rows as `VALUES …` or `SELECT …`.
PUT_WORK = """INSERT INTO midturn_work {} ON CONFLICT (desk) DO UPDATE
    SET has_work = excluded.has_work, owner = excluded.owner, due_at = excluded.due_at"""
PUT_SNAPSHOTS = (
    "INSERT INTO midturn_snapshots {} ON CONFLICT (desk) DO UPDATE SET state = excluded.state"
)
PUT_BLOBS = (
    "INSERT INTO midturn_blobs {} ON CONFLICT (desk, sha256) DO UPDATE SET seq = excluded.seq"
)
LEAVE_LINE = "DELETE FROM midturn_line WHERE (desk, writer) IN ({})"

Row = Sequence[Any]
BatchResult = set[str] | Exception
"""Of a batch: the keys of the desks whose append lost to another writer, or why all failed."""


class Work(NamedTuple):
    """What workers need to know of a desk."""

    has_work: bool
    owner: str | None
    due_at: float | None
    """When a timer will give it work, in seconds since 1970."""


@dataclass(slots=True)
class Append:
    """Entries for one desk, to be stored with all that goes with them, or not at all.

    They are stored if the first continues the log's chain, and no other writer has the turn.
    """

    key: str
    entries: Sequence[Event]
    work: Work | None
    """None if these entries do not change it."""
    snapshot: str | None
    blobs: Mapping[str, bytes]
    writer: str | None
    """Its writer's name in the desk's line, if it has waited there for its turn."""


class SideRows(NamedTuple):
    """What a batch stores beside its events, table by table."""

    work: list[Row]
    snapshots: list[Row]
    blobs: list[Row]
    places: list[Row]

    @classmethod
    def of(cls, batch: Sequence[Append]) -> "SideRows":
        return cls(
            [(a.key, *a.work) for a in batch if a.work],
            [(a.key, a.snapshot) for a in batch if a.snapshot],
            [(a.key, sha, a.entries[-1].seq, b) for a in batch for sha, b in a.blobs.items()],
            [(a.key, a.writer) for a in batch if a.writer],
        )


class Store(ABC):
    """Any method may raise `StoreUnavailableError`."""

    NOW: ClassVar[str]
    """SQL for the database's clock, in seconds, so that hosts need not agree on the time."""

    IN_JSON: ClassVar[str]
    """SQL that is true if a text is in a JSON array."""
    bell: Bell

    def __init__(self, name: str) -> None:
        self.name = name
        """Safe to show: it holds no password."""
        self.home = Home()

    @abstractmethod
    async def open(self, *, create: bool) -> None:
        """Connect, and upgrade a store of an older format."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def read(self, sql: str, *args: object) -> Sequence[Row]: ...

    @abstractmethod
    async def write(self, sql: str, *args: object) -> None: ...

    @abstractmethod
    def append(self, batch: Sequence[Append], done: Callable[[BatchResult], None]) -> None:
        """Commit durably, at most one append for each desk. A future would cost a loop's turn."""

    @abstractmethod
    async def scrub(self) -> None:
        """Leave no copy of deleted rows in the store's files, as far as the database allows."""

    async def secret(self) -> str:
        return str((await self.read("SELECT secret FROM midturn_store"))[0][0])

    async def position(self) -> int:
        return int((await self.read("SELECT max(position) FROM midturn_events"))[0][0] or 0)

    async def desks(self) -> list[str]:
        sql = "SELECT desk, coalesce(name, desk) FROM midturn_desks WHERE desk != $1"
        return [name for _, name in sorted(map(tuple, await self.read(sql, FLOOR)))]

    async def spelling(self, typed: str) -> str | None:
        """The name of the desk that `typed` matches in any case, if there is one."""
        sql = "SELECT coalesce(name, desk) FROM midturn_desks WHERE desk = $1"
        rows = await self.read(sql, desk_key(typed))
        return str(rows[0][0]) if rows else None

    # One desk

    async def _about(self, desk: str, query: str, *args: object) -> tuple[LogEnd, list[Row]]:
        """Where a log ends, and at that moment the rows of a query that has the key as `$1`."""
        rows = await self.read(
            "SELECT d.name, d.seq, d.hash, found.* FROM midturn_desks AS d "
            f"LEFT JOIN ({query}) AS found ON true WHERE d.desk = $1",
            *(key := desk_key(desk), *args),
        )
        if not rows:
            return LogEnd(desk), []
        name, seq, hash_, found, *_ = rows[0]
        if name not in (None, desk):
            raise InvalidInputError(
                f"desk: {desk!r} differs only by case from the desk {name!r}. "
                "Use that spelling if you mean that desk, and another name if you do not."
            )
        return LogEnd(name or key, seq, hash_), [] if found is None else [row[3:] for row in rows]

    async def head(self, desk: str) -> int:
        return (await self._about(desk, "SELECT 1"))[0].seq

    async def page(self, desk: str | None, after: int, limit: int) -> Page:
        """A desk's events after a seq or, with no desk, all events after a position."""
        if desk is None:
            end, rows = (
                LogEnd(""),
                await self.read(_paged("position > $1", "position", limit), after),
            )
        else:
            end, rows = await self._about(
                desk, _paged("desk = $1 AND seq > $2", "seq", limit), after
            )
        full = len(rows) == limit or sum(len(row[2].encode()) for row in rows) >= PAGE_BYTES
        return Page(self.name, sorted(rows, key=itemgetter(0)), full, end)

    async def events(self, desk: str | None, after: int, limit: int) -> list[AnyEvent]:
        """A page, parsed. Large events make it short, so only an empty one is the end."""
        return list(await self.page(desk, after, limit))

    async def events_before(self, desk: str, before: int | None, limit: int) -> list[AnyEvent]:
        """A page of a desk's events before a seq, or its last ones. The newest comes first."""
        query = _paged("desk = $1 AND seq < $2", "seq DESC", limit)
        return (await self._events(desk, query, 2**63 - 1 if before is None else before))[::-1]

    async def events_about(self, desk: str, trigger_id: str) -> list[AnyEvent]:
        return await self._events(
            desk, f"{_EVENTS} WHERE trigger_id = $2 AND desk = $1", trigger_id
        )

    async def _events(self, desk: str, query: str, *args: object) -> list[AnyEvent]:
        _, rows = await self._about(desk, query, *args)
        return list(Page(self.name, sorted(rows, key=itemgetter(0))))

    async def snapshot(self, desk: str) -> str | None:
        _, rows = await self._about(desk, "SELECT state FROM midturn_snapshots WHERE desk = $1")
        return str(rows[0][0]) if rows else None

    async def origin(self, desk: str) -> str | None:
        """The last snapshot in format 1 of a desk that was pruned then."""
        _, rows = await self._about(desk, "SELECT state FROM midturn_origins WHERE desk = $1")
        return str(rows[0][0]) if rows else None

    async def blob(self, desk: str, sha256: str) -> bytes | None:
        query = "SELECT data FROM midturn_blobs WHERE desk = $1 AND sha256 = $2"
        _, rows = await self._about(desk, query, sha256)
        return bytes(rows[0][0]) if rows else None


_EVENTS = "SELECT position, hash, body FROM midturn_events"


def _paged(where: str, order: str, limit: int) -> str:
    """Neither database reads a body to learn its size, so those left out cost little."""
    return f"""{_EVENTS} WHERE position IN (
        SELECT position FROM (
            SELECT position, sum(size) OVER (ORDER BY {order}) - size AS ahead FROM (
                SELECT position, seq, octet_length(body) AS size FROM midturn_events
                WHERE {where} ORDER BY {order} LIMIT {limit:d}
            ) AS next
        ) AS sized WHERE ahead < {PAGE_BYTES}
    )"""
